"""Rebuilds a packed value."""

from __future__ import annotations

import io
import pickle
import re
from typing import Any, BinaryIO

from . import layout
from .errors import HERE, CannotTravelError, describe
from .forms import INERT_TYPES, PACKAGE, PARAMETER_TYPES, cloudpickle, require
from .landing import Landing
from .untrusted import Adopt, Reader, refuse

_OUR_MODULE = re.compile(r"(?:jupyter_junglegrid\.runner|junglegrid_runner)\.values\.(\w+)")
# Private modules that pickles name, and what other versions call them.
_RENAMED = (("numpy._core", "numpy.core"), ("pathlib._local", "pathlib"))
_READ_BYTES = 1 << 16


def unpack(
    file: BinaryIO,
    namespace: dict[str, Any],
    *,
    is_trusted: bool,
    landing: Landing | None = None,
    label_file: BinaryIO | None = None,
) -> object:
    """Read one value, and not a byte more. Its functions get ``namespace`` as their globals.

    Its labels, if it has any, stand in front of it or in a file of their own.
    """
    try:
        return _unpack(file, label_file or file, namespace, is_trusted, landing)
    except BaseException:
        if landing:
            landing.abort()
        raise


def _unpack(
    file: BinaryIO,
    label_file: BinaryIO,
    namespace: dict[str, Any],
    is_trusted: bool,
    landing: Landing | None,
) -> object:
    try:
        found = layout.Labels()
        if (magic := layout.read_magic(label_file)) == layout.LABELS_MAGIC:
            found, magic = layout.Labels.read(label_file), layout.read_magic(file)
        adopt = landing.adopt if landing and landing.begin(found) else None
        blocks, section = layout.read_blocks(file, magic)
        stream = io.BufferedReader(section, _READ_BYTES)
        reader: Any
        if not is_trusted:
            reader = _untrusted_reader(stream, blocks, section, adopt)
        else:
            reader = (_AdoptingUnpickler if adopt else _Unpickler)(stream)
            reader.adopt = adopt
            reader.supplied = {"block": blocks.__getitem__, "namespace": lambda: namespace}
        value = reader.load()
        require(not stream.read(1), "bytes after its end")
        if landing:
            value = landing.finish(value, reader.memo.copy)
    except layout.ReadError as error:
        raise error.args[0] from None
    except CannotTravelError:
        raise
    except ModuleNotFoundError as error:
        raise CannotTravelError(
            f"It needs the module {str(error.name)[:100]!r}, which is not installed {HERE}. "
            "Install it, or send plain data instead."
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


class _Finding:
    supplied: dict[str, Any]

    def find_class(self, module: str, name: str) -> Any:
        module = _local_name(module)
        if module == layout.__name__:
            return self.supplied[name]
        find: Any = super().find_class  # type: ignore[misc]
        try:
            return find(module, name)
        except (ImportError, AttributeError):
            for new, old in _RENAMED:
                if module.startswith(new):
                    return find(old + module[len(new) :], name)
            raise


class _Unpickler(_Finding, pickle.Unpickler):
    pass


class _AdoptingUnpickler(_Finding, pickle._Unpickler):
    """Python's own unpickler, since the one in C lets nobody see a part as it is made."""

    adopt: Adopt
    stack: list[Any]
    memo: dict[int, Any]

    def _memoize(self) -> None:
        place = len(self.memo)
        self.memo[place] = self.stack[-1] = self.adopt(place, self.stack[-1])

    dispatch = {**pickle._Unpickler.dispatch, pickle.MEMOIZE[0]: _memoize}  # type: ignore[dict-item]  # noqa: RUF012


def _untrusted_reader(
    stream: Any, blocks: list[Any], section: layout.Section, adopt: Adopt | None
) -> Reader:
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
    return Reader(stream.read, find, lambda: block_bytes + section.bytes_read, fetch_block, adopt)
