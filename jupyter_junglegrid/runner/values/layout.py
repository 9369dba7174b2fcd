"""The bytes of a packed value: any labels, a header, each block of memory, then the pickle."""

from __future__ import annotations

import ctypes
import dataclasses
import io
import json
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from .errors import CannotTravelError, damaged
from .forms import library, require

PIECE_BYTES = 4 << 20
# A view of a larger array or tensor travels as a copy of its own part.
MAX_VIEWED_BYTES = 1 << 20
FOR_NUMPY, FOR_TORCH = b"n", b"t"

_MAGIC = b"JGVALUE1"
_HEADER = struct.Struct("<QQ")  # After the magic: the number of blocks, the size of the pickle.
_ENTRY = struct.Struct("<cQ")  # Whose memory a block is, and its size.

LABELS_MAGIC = b"JGLABEL1"
# The place of the value itself, where finding its real one would take long.
WHOLE_VALUE = -1
_LABELS_SIZE = struct.Struct("<Q")
_MAX_LABELS_BYTES = 16 << 20


class ReadError(Exception):
    """Carries the file's own error past the handlers that would blame the value."""


class Block(NamedTuple):
    """The memory of an array or tensor, which is read only when it is sent."""

    owner: bytes
    size: int
    read: Callable[[], Iterator[memoryview]]


@dataclasses.dataclass
class Labels:
    """What a receiver needs to know of a packed value, besides its content.

    Labels name the parts of a value by their places in the pickle's memo, which both sides number
    alike. They are no part of the value's digest, so equal values still travel once.
    """

    # A token stands for one object and its copies, on whichever side they are.
    tokens: dict[int, int] = dataclasses.field(default_factory=dict)
    # The parts of which the receiver's own copy is the newer.
    kept: list[int] = dataclasses.field(default_factory=list)
    # For tensors, the device that each is on, or an expression that gives the one it belongs on.
    # For a torch.device, the variable that it is, and which each side works out for itself.
    devices: dict[int, str] = dataclasses.field(default_factory=dict)
    # The sender's project folder, if the value holds paths that mean something only there.
    root: str = ""
    # For an array or a tensor, each alias's token, and whether the receiver's copy of it is newer.
    aliases: dict[int, list[tuple[int, bool]]] = dataclasses.field(default_factory=dict)

    def to_bytes(self) -> bytes:
        fields = [[*self.tokens.items()], self.kept, [*self.devices.items()], self.root]
        text = json.dumps([*fields, *self.aliases.items()], separators=(",", ":")).encode()
        return LABELS_MAGIC + _LABELS_SIZE.pack(len(text)) + text

    @classmethod
    def read(cls, file: BinaryIO) -> Labels:
        """Read those that stand in front of a value, from just after their magic."""
        try:
            (size,) = _LABELS_SIZE.unpack(file.read(_LABELS_SIZE.size))
            require(size <= _MAX_LABELS_BYTES, "too many labels")
            tokens, kept, devices, root, *aliases = json.loads(file.read(size))
            return cls(
                {int(place): int(token) for place, token in tokens},
                [int(place) for place in kept],
                {int(place): str(device) for place, device in devices},
                str(root),
                {int(place): [(int(t), bool(k)) for t, k in each] for place, each in aliases},
            )
        except (ValueError, TypeError, OverflowError, RecursionError, struct.error):
            raise damaged("its labels") from None


def block(index: int) -> Any:
    """Stands in the pickle for a block. The unpacker supplies the real function."""
    raise NotImplementedError


def namespace() -> Any:
    """Stands in the pickle for the receiver's namespace, likewise."""
    raise NotImplementedError


class _Namespace:
    def __reduce__(self) -> tuple[Any, ...]:
        return namespace, ()


RECEIVING_NAMESPACE = _Namespace()


def split(array: Any, item_bytes: int) -> Iterator[Any]:
    """Yield views that cover an array or tensor in order, each small enough to copy."""
    row_bytes = item_bytes * math.prod(array.shape[1:])
    if not array.shape:
        yield array
    elif row_bytes > PIECE_BYTES and len(array.shape) > 1:
        for row in range(len(array)):
            yield from split(array[row], item_bytes)
    elif row_bytes:
        step = max(1, PIECE_BYTES // row_bytes)
        for start in range(0, len(array), step):
            yield array[start : start + step]


def tensor_memory(tensor: Any) -> memoryview:
    """View a contiguous CPU tensor's bytes. Torch's own way needs a NumPy that suits it."""
    size = tensor.numel() * tensor.element_size()
    if not size:
        return memoryview(bytearray())
    # Ctypes keeps a type for every length that it has seen, so the lengths are powers of two.
    memory: Any = (ctypes.c_char * (1 << size.bit_length())).from_address(tensor.data_ptr())
    memory.owner = tensor
    return memoryview(memory).cast("B")[:size]


def write_header(blocks: Sequence[Block], pickle_size: int) -> bytes:
    entries = b"".join(_ENTRY.pack(each.owner, each.size) for each in blocks)
    return _MAGIC + _HEADER.pack(len(blocks), pickle_size) + entries


class Section(io.RawIOBase):
    """The next ``size`` bytes of a file, all of which must be there."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file: Any = file
        self.size = size
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self.size - self.bytes_read]
        _fill(self._file, view)
        self.bytes_read += len(view)
        return len(view)


def read_magic(file: BinaryIO) -> bytes:
    return bytes(_read(file, struct.Struct("8s"))[0])


def read_blocks(file: BinaryIO, magic: bytes) -> tuple[list[Any], Section]:
    """Return the blocks, as arrays and tensors of bytes, and the pickle that follows them."""
    count, pickle_size = _read(file, _HEADER)
    require(magic == _MAGIC, "it is not a value packed by this version of junglegrid")
    entries = [_read(file, _ENTRY) for _ in range(count)]
    return [_read_block(file, *entry) for entry in entries], Section(file, pickle_size)


def _read_block(file: BinaryIO, owner: bytes, size: int) -> Any:
    # Neither library touches what it reserves, so a false size costs only what really follows.
    require(owner in (FOR_NUMPY, FOR_TORCH), "an unknown kind of block")
    if owner == FOR_NUMPY:
        memory = library("numpy").empty(size, "u1")
        _fill(file, memory.data)
    else:
        torch = library("torch")
        memory = torch.empty(size, dtype=torch.uint8, device="cpu")
        _fill(file, tensor_memory(memory))
    return memory


def _read(file: BinaryIO, record: struct.Struct) -> tuple[Any, ...]:
    data = bytearray(record.size)
    _fill(file, memoryview(data))
    return record.unpack(data)


def _fill(file: Any, view: memoryview) -> None:
    while view:
        try:
            count = file.readinto(view[:PIECE_BYTES])
        except Exception as error:
            raise ReadError(error) from error
        if not count:
            raise CannotTravelError("Its data was cut short. Send it again.")
        view = view[count:]
