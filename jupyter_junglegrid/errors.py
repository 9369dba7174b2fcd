"""The errors that people see. Each has a stable code, and says the cause and the next step.

JungleGridError
├── InvalidRequestError     400
├── UnauthorizedError       401
├── ForbiddenError          403
├── NotFoundError           404
├── ConflictError           409
│   └── NoCapacityError
├── MachineReleasedError    410
├── TooLargeError           413
├── ScreeningBlockedError   422
├── ProviderError           424
└── UnreachableError        503
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


class JungleGridError(Exception):
    """The base of every error that this package raises on purpose."""

    code = "ERROR"
    http_status = 500

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code

    def to_json(self) -> dict[str, Any]:
        # Clients of the jobs API look for the same two facts in different places.
        facts = {"code": self.code, "message": self.message}
        return {"ok": False, "error": facts, **facts}

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone; our own frames would not help."""
        return [f"\x1b[31mjunglegrid:\x1b[0m {self.message}"]


class InvalidRequestError(JungleGridError):
    """The request is malformed, or contradicts itself."""

    code = "INVALID_REQUEST"
    http_status = 400


class UnauthorizedError(JungleGridError):
    """The token is missing, wrong or revoked."""

    code = "UNAUTHORIZED"
    http_status = 401


class ForbiddenError(JungleGridError):
    """The caller is known, but may not do this."""

    code = "FORBIDDEN"
    http_status = 403


class NotFoundError(JungleGridError):
    """There is no such job, machine, file or route."""

    code = "NOT_FOUND"
    http_status = 404


class ConflictError(JungleGridError):
    """The request is valid, but does not fit the present state."""

    code = "CONFLICT"
    http_status = 409


class NoCapacityError(ConflictError):
    """No machine can be had that meets the request."""

    code = "NO_CAPACITY"


class MachineReleasedError(JungleGridError):
    """The machine has been released for good."""

    code = "MACHINE_RELEASED"
    http_status = 410


class TooLargeError(JungleGridError):
    """The request is over a stated limit."""

    code = "TOO_LARGE"
    http_status = 413


class ScreeningBlockedError(JungleGridError):
    """The code is certain to fail on an AMD GPU. It carries the findings."""

    code = "SCREENING_BLOCKED"
    http_status = 422

    def __init__(self, message: str, screening: object = None, *, code: str | None = None) -> None:
        super().__init__(message, code=code)
        self.screening = screening

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "screening": self.screening}


class ProviderError(JungleGridError):
    """A cloud or a cluster refused or failed."""

    code = "PROVIDER_ERROR"
    http_status = 424


class UnreachableError(JungleGridError):
    """The orchestrator or a machine does not answer."""

    code = "UNREACHABLE"
    http_status = 503


@contextlib.contextmanager
def blaming(place: object) -> Iterator[None]:
    """Say where the fault is, for every refusal inside."""
    try:
        yield
    except InvalidRequestError as error:
        raise InvalidRequestError(f"{place}: {error.message}") from None


def error_from_json(http_status: int, body: object) -> JungleGridError:
    """Rebuild the error that an HTTP answer describes."""
    facts = body if isinstance(body, dict) else {}
    code = str(facts.get("code", "ERROR"))
    general = [kind for kind in JungleGridError.__subclasses__() if kind.__module__ == __name__]
    known = general + [special for kind in general for special in kind.__subclasses__()]
    by_status = next((kind for kind in general if kind.http_status == http_status), JungleGridError)
    kind = next((kind for kind in known if kind.code == code), by_status)
    message = facts.get("message") or f"The server answered with HTTP status {http_status}."
    return kind(str(message), code=code)
