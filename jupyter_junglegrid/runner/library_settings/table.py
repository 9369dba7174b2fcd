"""The settings of libraries that go along with cells: how to read each, and how to set it.

A row reads a dictionary of plain values, and sets one key at a time. To carry another setting,
add a row. None imports what the other side has not.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import math
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

Values = dict[str, Any]
_RANDOM_WORDS = 624
_DECIMAL_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
# Those that change what is computed. The others choose devices and folders.
_JAX_SETTINGS = (
    *("jax_enable_x64", "jax_default_matmul_precision", "jax_default_prng_impl", "jax_disable_jit"),
    *("jax_numpy_rank_promotion", "jax_numpy_dtype_promotion", "jax_debug_nans", "jax_debug_infs"),
)
# Each side draws figures in its own way.
_OWN_RC_PARAMS = ("backend", "backend_fallback", "interactive")


class Row(NamedTuple):
    """One group of settings. It applies once ``module`` has been imported."""

    module: str
    read: Callable[[Any], Values]
    # Given the module, a key, its new value, and the value that it last had on the other side.
    write: Callable[[Any, str, Any, Any], object]
    # Whatever its values are, they run nothing, so they are taken from any machine.
    is_harmless: bool = False
    is_generator: bool = False
    is_one_way: bool = False


def _read_numpy_generator(random: Any) -> Values:
    kind, words, *rest = random.get_state()
    return {"state": (kind, words.tobytes(), *rest)}


def _write_numpy_generator(random: Any, _: str, state: Any, __: object) -> None:
    kind, words, position, *rest = state
    if 0 <= position <= _RANDOM_WORDS:  # NumPy takes it on trust.
        random.set_state((kind, memoryview(words).cast("I").tolist(), position, *rest))


def _read_torch_generator(torch: Any) -> Values:
    from ..values.layout import tensor_memory  # noqa: PLC0415 - only torch needs it

    return {"state": bytes(tensor_memory(torch.get_rng_state()))}


def _write_torch_generator(torch: Any, _: str, state: bytes, __: object) -> None:
    torch.set_rng_state(torch.tensor(list(state), dtype=torch.uint8, device="cpu"))


class _GpuSeed:
    """With no GPU in use, torch only notes each seed, which shows even the same one set again."""

    _last_note: object = None
    _count = _seed = 0

    def read(self, torch: Any) -> Values:
        if torch.cuda.is_initialized():
            return {"seed": (self._count, torch.cuda.initial_seed())}
        note = torch.cuda._lazy_seed_tracker.manual_seed_all_cb
        if note is not self._last_note:
            self._last_note, self._count, self._seed = note, self._count + 1, torch.initial_seed()
        return {"seed": (self._count, self._seed)} if note else {}


def _read_gpu_generators(torch: Any) -> Values:
    states = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return {str(index): bytes(state.tolist()) for index, state in enumerate(states)}


def _write_gpu_generator(torch: Any, index: str, state: bytes, _: object) -> None:
    if int(index) < torch.cuda.device_count():
        torch.cuda.init()  # Or torch would put this off, and then set the seed after it.
        words = torch.tensor(list(state), dtype=torch.uint8, device="cpu")
        torch.cuda.set_rng_state(words, int(index))


def _read_torch(torch: Any) -> Values:
    values = {
        "default_dtype": str(torch.get_default_dtype()).rpartition(".")[2],
        "grad_enabled": torch.is_grad_enabled(),
        "anomaly_enabled": torch.is_anomaly_enabled(),
        "deterministic_debug_mode": torch.get_deterministic_debug_mode(),
        "printoptions": dict(vars(torch._tensor_str.PRINT_OPTS)),
        # A hook that got the number of one from the other side would replace it.
        "next_hook": torch.utils.hooks.RemovableHandle.next_id,
    }
    with contextlib.suppress(RuntimeError):  # It refuses once a newer way has been used too.
        values["float32_matmul_precision"] = torch.get_float32_matmul_precision()
    return values


def _write_torch(torch: Any, key: str, value: Any, _: object) -> None:
    if key == "printoptions":
        numbers = {k: v for k, v in value.items() if isinstance(v, (int, float, type(None)))}
        torch.set_printoptions(**numbers)
    elif key == "next_hook":
        handle = torch.utils.hooks.RemovableHandle
        handle.next_id = max(handle.next_id, int(value))
    elif key == "default_dtype":
        torch.set_default_dtype(vars(torch)[value])
    elif key in ("grad_enabled", "anomaly_enabled", "deterministic_debug_mode"):
        getattr(torch, f"set_{key}")(value)
    elif key == "float32_matmul_precision":
        torch.set_float32_matmul_precision(value)


def _write_numpy_printing(numpy: Any, key: str, value: Any, _: object) -> None:
    # Every call resets the formatter, unless it is given again.
    numpy.set_printoptions(**{"formatter": numpy.get_printoptions()["formatter"], key: value})


def _read_pandas(pandas: Any) -> Values:
    values: Values = {}
    groups = [("", pandas._config.config._global_config)]
    for prefix, group in groups:
        for name, value in group.items():
            if isinstance(value, dict):
                groups.append((f"{prefix}{name}.", value))
            elif not prefix.startswith("future."):  # Their defaults differ between versions.
                values[prefix + name] = value
    return values


def _add_progress_methods(_: object, __: str, is_added: bool, ___: object) -> None:
    if is_added:
        importlib.import_module("tqdm.auto").tqdm.pandas()


def _read_display(ipython: Any) -> Values:
    shell = ipython.get_ipython()
    formatters, inline = shell.display_formatter.formatters, shell.config.get("InlineBackend", {})
    figure = getattr(sys.modules.get("matplotlib.figure"), "Figure", None)
    printers = (each.type_printers.get(figure) for each in formatters.values()) if figure else ()
    in_use = {each.keywords.get("fmt", "retina") for each in printers if hasattr(each, "keywords")}
    # Until the first figure, only the configuration has them.
    formats = in_use or inline.get("figure_format") or inline.get("figure_formats") or "png"
    return {
        "float_precision": formatters["text/plain"].float_precision,
        "ast_node_interactivity": shell.ast_node_interactivity,
        "figure_formats": {formats} if isinstance(formats, str) else set(formats),
    }


def _write_display(ipython: Any, key: str, value: Any, _: object) -> None:
    shell = ipython.get_ipython()
    if key == "float_precision":
        shell.display_formatter.formatters["text/plain"].float_precision = value
    elif key == "ast_node_interactivity":
        shell.ast_node_interactivity = value
    else:
        shell.config.InlineBackend.pop("figure_format", None)
        shell.config.InlineBackend.figure_formats = value
        if inline := sys.modules.get("matplotlib_inline.backend_inline"):
            inline.InlineBackend.instance().figure_formats = value
            inline.set_matplotlib_formats(*value)


def _postpone_annotations(ipython: Any, _: str, flag: int, __: object) -> None:
    ipython.get_ipython().compile.flags |= flag & annotations.compiler_flag


def _read_datasets(datasets: Any) -> Values:
    return {
        "caching": datasets.is_caching_enabled(),
        "progress_bars": not datasets.utils.are_progress_bars_disabled(),
    }


def _write_datasets(datasets: Any, key: str, is_on: bool, _: object) -> None:
    getattr(datasets, f"{'enable' if is_on else 'disable'}_{key}")()


def _read_rc_params(matplotlib: Any) -> Values:
    pairs = dict.items(matplotlib.rcParams)
    return {k: list(v) if type(v) is list else v for k, v in pairs if k not in _OWN_RC_PARAMS}


def _read_filters(_: object) -> Values:
    present: Any = warnings.filters
    return _describe_filters(tuple(present))


@functools.lru_cache(maxsize=1)
def _describe_filters(present: tuple[Any, ...]) -> Values:
    def text(pattern: Any) -> str:
        return f"{re.escape(pattern)}$" if type(pattern) is str else getattr(pattern, "pattern", "")

    filters = [
        (action, text(message), kind.__module__, kind.__name__, text(module), line)
        for action, message, kind, module, line in present
    ]
    return {"filters": filters}


def _write_filters(_: object, __: str, filters: Any, before: Any) -> None:
    """Each side keeps the filters that only its own imports have added."""
    dropped = set(before or ()).difference(filters)
    own = zip(_read_filters(None)["filters"], warnings.filters)
    kept = [each for described, each in own if described not in dropped]
    warnings.resetwarnings()
    warnings.filters[:] = kept  # type: ignore[index]
    for action, message, home, name, module, line in reversed(filters):
        if kind := getattr(sys.modules.get(home), name, None):
            warnings.filterwarnings(action, message, kind, module, line)


def _read_logging(_: object) -> Values:
    values: Values = {"disabled": logging.root.manager.disable}
    for logger in (logging.root, *list(logging.root.manager.loggerDict.values())):
        if isinstance(logger, logging.Logger):
            if logger.level:
                values[f"level {logger.name}"] = logger.level
            # A library sets its own handlers up on each side, as it is imported.
            if logger.handlers and not _is_of_a_library(logger):
                handlers = list(filter(None, map(_describe_handler, logger.handlers)))
                values[f"handlers {logger.name}"] = handlers, logger.propagate
    return values


def list_callbacks() -> list[object]:
    """Return the settings that are often a cell's function."""
    found = []
    with contextlib.suppress(KeyError, AttributeError):
        found += [sys.modules["numpy"].get_printoptions(), sys.modules["numpy"].geterrcall()]
        found.append(sys.modules["pandas"]._config.config._global_config["display"]["float_format"])
    return found


def list_log_files() -> list[str]:
    """Name the files to which the user's own loggers write. Such a handler does not go along."""
    loggers = (logging.root, *list(logging.root.manager.loggerDict.values()))
    return [
        handler.baseFilename
        for logger in loggers
        if isinstance(logger, logging.Logger) and not _is_of_a_library(logger)
        for handler in logger.handlers
        if isinstance(handler, logging.FileHandler)
    ]


def _is_of_a_library(logger: logging.Logger) -> bool:
    package = logger.name.partition(".")[0]
    return package != "__main__" and (package in sys.modules or package.startswith("IPKernel"))


def _describe_handler(handler: Any) -> tuple[Any, ...] | None:
    if type(handler) is not logging.StreamHandler or handler.stream not in (sys.stdout, sys.stderr):
        return None
    formatter: Any = handler.formatter
    style = formatter and formatter._style
    marks = {logging.StrFormatStyle: "{", logging.StringTemplateStyle: "$"}
    form = style and (style._fmt, formatter.datefmt, marks.get(type(style), "%"))
    return handler.stream is sys.stdout, handler.level, form


def _write_logging(_: object, key: str, value: Any, __: object) -> None:
    what, _, name = key.partition(" ")
    logger = logging.getLogger(name)
    if what == "disabled":
        logging.disable(value)
    elif what == "level":
        logger.setLevel(value or logging.NOTSET)
    else:
        handlers, logger.propagate = value or ((), True)
        logger.handlers = [each for each in logger.handlers if not _describe_handler(each)]
        for is_stdout, level, form in handlers:
            handler = logging.StreamHandler(sys.stdout if is_stdout else sys.stderr)
            handler.setLevel(level)
            handler.setFormatter(logging.Formatter(*form) if form else None)
            logger.addHandler(handler)


def _read_decimal(decimal: Any) -> Values:
    context = decimal.getcontext()
    values = {name: getattr(context, name) for name in _DECIMAL_FIELDS}
    return values | {"traps": dict(context.traps), "flags": dict(context.flags)}


def _write_random(random: Any, _: str, state: Any, __: object) -> None:
    if state[2] is None or math.isfinite(state[2]):
        random.setstate(state)


# In the order in which they are set.
ROWS = {
    "random's generator": Row(
        "random", lambda m: {"state": m.getstate()}, _write_random, True, is_generator=True
    ),
    "NumPy's generator": Row(
        "numpy.random", _read_numpy_generator, _write_numpy_generator, True, is_generator=True
    ),
    "torch's generator": Row(
        "torch", _read_torch_generator, _write_torch_generator, True, is_generator=True
    ),
    "the GPU's seed": Row(
        "torch",
        _GpuSeed().read,
        lambda torch, _, value, __: torch.cuda.manual_seed_all(value[1]),
        is_harmless=True,
        is_generator=True,
        is_one_way=True,
    ),
    "torch's settings": Row("torch", _read_torch, _write_torch, True),
    "NumPy's print options": Row("numpy", lambda m: m.get_printoptions(), _write_numpy_printing),
    "NumPy's error handling": Row(
        "numpy", lambda m: m.geterr(), lambda m, key, value, _: m.seterr(**{key: value})
    ),
    "NumPy's error callback": Row(
        "numpy", lambda m: {"call": m.geterrcall()}, lambda m, _, value, __: m.seterrcall(value)
    ),
    "NumPy's style for polynomials": Row(
        "numpy.polynomial",
        lambda m: {"style": "unicode" if m.Polynomial._use_unicode else "ascii"},
        lambda m, _, value, __: m.set_default_printstyle(value),
    ),
    "pandas' options": Row("pandas", _read_pandas, lambda m, k, value, _: m.set_option(k, value)),
    "tqdm's methods for pandas": Row(
        "pandas",
        lambda m: {"are_added": "progress_apply" in vars(m.DataFrame)},
        _add_progress_methods,
    ),
    "IPython's display settings": Row("IPython", _read_display, _write_display),
    "postponed annotations": Row(
        "IPython",
        lambda m: {"flag": m.get_ipython().compile.flags & annotations.compiler_flag},
        _postpone_annotations,
        is_harmless=True,
    ),
    "JAX's settings": Row(
        "jax",
        lambda m: {name: getattr(m.config, name, None) for name in _JAX_SETTINGS},
        lambda m, key, value, _: m.config.update(key, value),
    ),
    "the settings of datasets": Row("datasets", _read_datasets, _write_datasets),
    "scikit-learn's settings": Row(
        "sklearn", lambda m: m.get_config(), lambda m, key, value, _: m.set_config(**{key: value})
    ),
    "Transformers' verbosity": Row(
        "transformers.utils.logging",
        lambda m: {"level": m.get_verbosity()},
        lambda m, _, value, __: m.set_verbosity(value),
    ),
    "rcParams": Row(
        "matplotlib", _read_rc_params, lambda m, key, value, _: m.rcParams.update({key: value})
    ),
    "Matplotlib's colour codes": Row(
        "matplotlib.colors",
        lambda m: {code: m.colorConverter.colors[code] for code in "bgrmyck"},
        lambda m, code, value, _: m.colorConverter.colors.__setitem__(code, value),
    ),
    "the decimal context": Row(
        "decimal",
        _read_decimal,
        lambda m, key, value, _: setattr(m.getcontext(), key, value),
    ),
    "the recursion limit": Row(
        "sys",
        lambda m: {"limit": m.getrecursionlimit()},
        lambda m, _, value, __: m.setrecursionlimit(value),
    ),
    "the warning filters": Row("warnings", _read_filters, _write_filters),
    "logging's set-up": Row("logging", _read_logging, _write_logging),
}
# A row is saved under its name, so one that is renamed needs an entry here.
FORMER_NAMES = {"%precision": "IPython's display settings"}
# A notebook has no use for these, so they go only from a session to its next process.
SAVED_ROWS = {
    "the GPUs' generators": Row(
        "torch", _read_gpu_generators, _write_gpu_generator, True, is_generator=True
    )
}
