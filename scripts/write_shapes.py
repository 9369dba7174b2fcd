"""Writes the panel's TypeScript types from ``jupyter_junglegrid.wire``."""

import json
import types
import typing
from pathlib import Path
from typing import Any

from jupyter_junglegrid import wire

TARGET = Path(__file__).parents[1] / "labextension" / "src" / "shapes.ts"
# Those that the panel asks for. What they hold comes along.
_ANSWERS = (
    *(wire.Update, wire.JobPage, wire.JobDetail, wire.LogWindow, wire.Artifact),
    *(wire.ProviderCheck, wire.Setting, wire.Spending, wire.WorkspaceFiles),
    *(wire.CellOrigin, wire.CellView),
)
_ALIASES = {"Status": wire.Status, "Scalar": wire.Scalar}
_PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}
_HEADER = "// Written by scripts/write_shapes.py from jupyter_junglegrid/wire/. Change it there.\n"


def render() -> str:
    shapes: list[Any] = list(_ANSWERS)

    def spell(hint: Any) -> str:
        return next((name for name, alias in _ALIASES.items() if alias == hint), "") or expand(hint)

    def expand(hint: Any) -> str:
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if typing.is_typeddict(hint):
            shapes.extend({hint} - set(shapes))
            return str(hint.__name__)
        if origin is typing.Literal:
            return " | ".join(map(json.dumps, parts))
        spelled = list(map(spell, parts))
        return {
            types.UnionType: " | ".join(dict.fromkeys(spelled)),
            list: f"{''.join(spelled)}[]",
            tuple: f"[{', '.join(spelled)}]",
            dict: f"Record<{', '.join(spelled)}>",
        }.get(origin) or _PLAIN.get(hint, "unknown")

    blocks = [f"export type {name} = {expand(alias)};\n" for name, alias in _ALIASES.items()]
    for shape in shapes:
        fields = "".join(
            f"  {name}{'?' * (name in shape.__optional_keys__)}: {spell(hint)};\n"
            for name, hint in typing.get_type_hints(shape).items()
        )
        blocks.append(f"/** {shape.__doc__} */\nexport interface {shape.__name__} {{\n{fields}}}\n")
    return "\n".join([_HEADER, *blocks])


if __name__ == "__main__":
    TARGET.write_text(render(), encoding="utf-8")
