"""Borrowed machines: those that call home by invite, and those that we call."""

from .invitation import write_invitation
from .provider import ByoProvider

__all__ = ["ByoProvider", "write_invitation"]
