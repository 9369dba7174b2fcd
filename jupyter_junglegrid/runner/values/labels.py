"""What a receiver needs to know of a packed value, besides its content.

Labels name the parts of a value by their places in the pickle's memo, which both sides number
alike. They are no part of the value's digest, so equal values still travel once.
"""

from __future__ import annotations

import dataclasses
import json
import struct
from typing import BinaryIO

from .errors import damaged
from .forms import require

MAGIC = b"JGLABEL1"
# The place of the value itself, where finding its real one would take long.
WHOLE_VALUE = -1
_LENGTH = struct.Struct("<Q")
_MAX_BYTES = 16 << 20


@dataclasses.dataclass
class Labels:
    """The labels of one packed value."""

    # A token stands for one object and its copies, on whichever side they are.
    tokens: dict[int, int] = dataclasses.field(default_factory=dict)
    # The parts of which the receiver's own copy is the newer.
    kept: list[int] = dataclasses.field(default_factory=list)
    # For tensors, the device that each is on, or an expression that gives the one it belongs on.
    devices: dict[int, str] = dataclasses.field(default_factory=dict)
    # The sender's project folder, if the value holds paths that mean something only there.
    root: str = ""
    # For an array or a tensor, each alias's token, and whether the receiver's copy of it is newer.
    aliases: dict[int, list[tuple[int, bool]]] = dataclasses.field(default_factory=dict)

    def to_bytes(self) -> bytes:
        fields = [[*self.tokens.items()], self.kept, [*self.devices.items()], self.root]
        text = json.dumps([*fields, *self.aliases.items()], separators=(",", ":")).encode()
        return MAGIC + _LENGTH.pack(len(text)) + text

    @classmethod
    def read(cls, file: BinaryIO) -> Labels:
        """Read those that stand in front of a value, from just after their magic."""
        try:
            (size,) = _LENGTH.unpack(file.read(_LENGTH.size))
            require(size <= _MAX_BYTES, "too many labels")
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
