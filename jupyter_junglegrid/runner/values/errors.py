"""Why a value did not arrive. The caller adds the variable's name."""

from __future__ import annotations

# The side that is unpacking. The runner ships these modules under a package name of its own.
HERE = "on the machine" if __name__.startswith("junglegrid_runner.") else "on this computer"


class CannotTravelError(Exception):
    """Its text is the reason and a next step."""


class UntrustedError(CannotTravelError):
    """Unpacking the value would run code that its sender chose."""


def damaged(detail: str) -> CannotTravelError:
    return CannotTravelError(f"Its data is damaged ({detail}). Send it again.")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:300]}".rstrip(":. ")
