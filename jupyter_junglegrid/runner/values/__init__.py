"""Turns Python values into bytes and back, between sides whose versions differ.

A packed value is a header, the memory of its arrays and tensors, and a pickle. In that pickle,
data is written as calls to this package's own *forms*, which rebuild it through public interfaces,
and code is written as source. So neither depends on the insides of one version of anything, and a
reader that calls nothing but forms can take data from a machine that it does not trust.
"""

from .errors import CannotTravelError, UntrustedError
from .glance import estimate_size, preview
from .packing import Packed, pack
from .sharing import group_by_sharing, is_object
from .unpacking import unpack

__all__ = [
    "CannotTravelError",
    "Packed",
    "UntrustedError",
    "estimate_size",
    "group_by_sharing",
    "is_object",
    "pack",
    "preview",
    "unpack",
]
