"""Rebuilds a packed value."""

from __future__ import annotations

import io
import pickle
import re
from typing import Any, BinaryIO

from . import layout
from .errors import CannotTravelError, describe
from .forms import INERT_TYPES, PACKAGE, PARAMETER_TYPES, cloudpickle, require
from .untrusted import Reader, refuse

_OUR_MODULE = re.compile(r"(?:jupyter_junglegrid\.runner|junglegrid_runner)\.values\.(\w+)")
# Private modules that pickles name, and what other versions call them.
_RENAMED = (("numpy._core", "numpy.core"), ("pathlib._local", "pathlib"))
_READ_BYTES = 1 << 16


def unpack(file: BinaryIO, namespace: dict[str, Any], *, is_trusted: bool) -> object:
    """Read one value, and not a byte more. Its functions get ``namespace`` as their globals."""
    try:
        blocks, section = layout.read_blocks(file)
        stream = io.BufferedReader(section, _READ_BYTES)
        if is_trusted:
            value = _Unpickler(stream, blocks, namespace).load()
        else:
            value = _load_untrusted(stream, blocks, section)
        require(not stream.read(1), "bytes after its end")
    except layout.ReadError as error:
        raise error.args[0] from None
    except CannotTravelError:
        raise
    except ModuleNotFoundError as error:
        raise CannotTravelError(
            f"It needs the module {str(error.name)[:100]!r}, which is not installed where it was "
            "sent. Install it there, or send plain data instead."
        ) from error
    except MemoryError as error:
        raise CannotTravelError("It does not fit in memory. Send a part of it.") from error
    except Exception as error:  # Unpickling runs other people's code, which fails as it likes.
        raise CannotTravelError(
            f"It could not be rebuilt ({describe(error)}). Use the same versions of its packages "
            "on both sides, or create it where it is needed."
        ) from error
    return value


def _local_name(module: str) -> str:
    if module in ("cloudpickle.cloudpickle", "junglegrid_runner.values._cloudpickle"):
        return str(cloudpickle.__name__)
    ours = _OUR_MODULE.fullmatch(module)
    return f"{PACKAGE}.{ours[1]}" if ours else module


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: Any, blocks: list[Any], namespace: dict[str, Any]) -> None:
        super().__init__(stream)
        self._supplied = {"block": blocks.__getitem__, "namespace": lambda: namespace}

    def find_class(self, module: str, name: str) -> Any:
        module = _local_name(module)
        if module == layout.__name__:
            return self._supplied[name]
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            for new, old in _RENAMED:
                if module.startswith(new):
                    return super().find_class(old + module[len(new) :], name)
            raise


def _load_untrusted(stream: Any, blocks: list[Any], section: layout.Section) -> object:
    def fetch_block(index: int) -> object:
        return blocks[index]

    safe: list[Any] = [*PARAMETER_TYPES, *INERT_TYPES]
    allowed = {(each.__module__, each.__name__): each for each in safe}
    allowed[layout.__name__, "block"] = fetch_block

    def find(module: str, name: str) -> object:
        if found := allowed.get((_local_name(module), name)):
            return found
        is_ours = _OUR_MODULE.fullmatch(module)
        raise refuse("a function, class or module" if is_ours else ascii(f"{module}.{name}"[:100]))

    block_bytes = sum(map(len, blocks))
    return Reader(stream.read, find, lambda: block_bytes + section.bytes_read, fetch_block).load()
