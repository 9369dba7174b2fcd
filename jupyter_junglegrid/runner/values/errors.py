"""Why a value did not arrive. The caller adds the variable's name."""

from __future__ import annotations


class CannotTravelError(Exception):
    """Its text is the reason and a next step."""


class UntrustedError(CannotTravelError):
    """Unpacking the value would run code that its sender chose."""


def damaged(detail: str) -> CannotTravelError:
    return CannotTravelError(f"Its data is damaged ({detail}). Send it again.")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:300]}".rstrip(":. ")
