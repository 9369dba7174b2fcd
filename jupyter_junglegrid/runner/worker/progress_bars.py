"""Gives ``tqdm.auto`` and ``tqdm.notebook`` a bar that suits the job that it runs in.

It is a widget where a notebook shows those, and otherwise one line of text: a terminal's nested
bars move the cursor up, which a log ignores, so each refresh would add a line.
"""

from __future__ import annotations

import functools
import importlib.abc
import importlib.machinery
import importlib.util
import io
import re
import sys
import types
import uuid
from typing import Any

_MAX_NESTED_ROWS = 50


class _Row:
    """A bar's widgets. Nested bars join the outermost one's display, and so add no outputs."""

    def __init__(self, outer: _Row | None) -> None:
        widgets = importlib.import_module("ipywidgets")
        self._parts = [widgets.Label(), widgets.FloatProgress(max=1), widgets.Label()]
        self._row = widgets.HBox(self._parts)
        self._box: Any = outer._box if outer else widgets.VBox()
        rows = self._box.children
        self._box.children = (*rows[:1], *rows[1:][-_MAX_NESTED_ROWS:], self._row)
        self._display_id = None if outer else uuid.uuid4().hex
        self._is_shown = False
        self.cell = _shell().execution_count

    def draw(self, bar: Any) -> None:
        facts = bar.format_dict
        layout = re.sub(r"\{bar\b.*?\}", "\0", facts["bar_format"] or "{l_bar}\0{r_bar}")
        text = bar.format_meter(**{**facts, "bar_format": layout, "ncols": None})
        before, _, after = text.partition("\0")
        left, progress, right = self._parts
        left.value, right.value = before.rstrip("|"), after.lstrip("|")
        progress.value = min(bar.n / bar.total, 1) if bar.total else 1
        if bar.disable or not bar.total:  # It is disabled once it has been closed.
            is_short = bar.total and bar.n < bar.total
            progress.bar_style = "danger" if is_short else "success" if bar.disable else "info"
        if self._display_id and (bar.disable or not self._is_shown):
            # The text is for the log, and for the notebook once it has been saved.
            data = {**self._box._repr_mimebundle_(), "text/plain": str(bar)}
            transient = {"display_id": self._display_id}
            _shell().display_pub.publish(data, transient=transient, update=self._is_shown)
            self._is_shown = True

    def remove(self) -> None:
        self._box.children = [row for row in self._box.children if row is not self._row]
        for widget in (self._row, *self._parts):
            for each in (widget, widget.layout, getattr(widget, "style", widget)):
                each.close()


@functools.cache
def _bar_class() -> type:
    terminal_bar: Any = importlib.import_module("tqdm.std").tqdm

    class Bar(terminal_bar):  # type: ignore[misc]
        """As text, it draws nested bars side by side."""

        _width = 0
        _is_widget = False
        _row: _Row | None = None

        def __init__(self, *arguments: Any, display: bool = True, **options: Any) -> None:
            is_for_screen = options.get("file") in (None, sys.stdout, sys.stderr)
            if is_for_screen and len(arguments) < 5 and _are_widgets_shown():
                self._is_widget = True
                options.update(file=io.StringIO(), disable=bool(options.get("disable")))
            super().__init__(*arguments, **options)

        def display(self, msg: str | None = None, pos: int | None = None) -> bool:
            live = [bar for bar in list(self._instances) if hasattr(bar, "sp")]
            live = [bar for bar in live if getattr(bar, "_is_widget", False) == self._is_widget]
            if self._is_widget:
                self._draw(live, is_leaving=msg == "")
                return True
            is_live = any(bar is self for bar in live)
            shown = sorted(live, key=lambda bar: abs(bar.pos)) if is_live else [self]
            line = "  ".join(map(str, shown)) if msg is None else msg
            self.fp.write("\r" + line.ljust(Bar._width))
            Bar._width = len(line)
            return True

        def _draw(self, live: list[Any], *, is_leaving: bool) -> None:
            if is_leaving:
                if self._row:
                    self._row.remove()
                return
            if self._row is None:
                cell = _shell().execution_count
                self._row = _Row(
                    next((b._row for b in live if b._row and b._row.cell == cell), None)
                )
            self._row.draw(self)

    return Bar


def _shell() -> Any:
    return importlib.import_module("IPython").get_ipython()


def _are_widgets_shown() -> bool:
    return bool(_shell().kernel.is_seen and importlib.util.find_spec("ipywidgets"))


class ProgressBarFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """An import hook that replaces the widget bar as tqdm loads it."""

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        is_ours = fullname in ("tqdm.notebook", "tqdm.autonotebook")
        return importlib.util.spec_from_loader(fullname, self) if is_ours else None

    def exec_module(self, module: types.ModuleType) -> None:
        bar = _bar_class()

        def trange(*bounds: int, **options: Any) -> Any:
            return bar(range(*bounds), **options)

        vars(module).update(tqdm=bar, tqdm_notebook=bar, trange=trange, tnrange=trange)
