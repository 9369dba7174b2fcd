"""Counts the orders sent for one Droplet or cluster, so that none is forgotten.

Creating is not idempotent, and an order whose answer is lost may or may not have made something.
So each order is noted before it is sent, and stays *open* until something of ours accounts for it
or it has been looked for long enough. Nothing with an open order is called gone.
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, cast

from ...errors import JungleGridError, NoCapacityError
from .api import ApiError, RateLimitedError

_NO_CAPACITY = re.compile(
    r"size is not available|size is unavailable|region is not available", re.I
)
_OVER_QUOTA = re.compile(r"exceed your (gpu|droplet) limit", re.I)
# Time asleep does not count as looking, or one faulty listing on waking would close an order.
_MAX_GAP_S = 15


class OrderTimeouts(NamedTuple):
    """How long an unanswered order may take to show up in the account."""

    # How long an order with no answer is searched for before another is sent.
    reorder_s: float
    # How long what was ordered may take to show up at all.
    settle_s: float


class OrderNotes(TypedDict, total=False):
    """The part of a machine's or a cluster's stored ``handle`` that counts its orders."""

    # The first thing that was made, and all that were. A Droplet's id is a number.
    id: Any
    ids: list[Any]
    open_orders: int
    ordered_at: float
    searched_at: float
    watched_s: float
    was_seen: bool
    team: str | None


@dataclass
class Orders:
    """Keeps its count in the notes."""

    _notes: OrderNotes
    _timeouts: OrderTimeouts
    _list_ours: Callable[[], Awaitable[Iterable[int | str]]]
    _save: Callable[[], None]

    @property
    def are_unanswered(self) -> bool:
        return bool(self._notes.get("open_orders"))

    @property
    def are_recent(self) -> bool:
        return self.are_unanswered and not self._have_settled

    @property
    def is_absence_certain(self) -> bool:
        """Just after an order, a 404 may only mean that what it made is not visible yet."""
        return bool(self._notes.get("was_seen")) or self._have_settled

    async def is_too_soon_to_repeat(self) -> bool:
        if not self.are_unanswered or "id" in self._notes:
            return False
        await self.search()
        return "id" not in self._notes and self._age_s < self._timeouts.reorder_s

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        """Note an order, and take the note back if it is plainly refused."""
        notes, earlier = self._notes, self._notes.copy()
        count = notes.get("open_orders", 0) + 1
        notes |= {"open_orders": count, "ordered_at": time.time(), "watched_s": 0}
        try:
            yield
        except (ApiError, RateLimitedError):
            cast("dict[str, object]", notes).clear()
            notes.update(earlier)
            raise

    def account_for(self, made_id: int | str) -> None:
        notes = self._notes
        notes.setdefault("id", made_id)
        notes |= {
            "ids": [*notes.get("ids", ()), made_id],
            "open_orders": max(0, notes["open_orders"] - 1),
        }
        self._save()

    async def search(self) -> None:
        found = await self._list_ours()
        notes, now = self._notes, time.time()
        gap_s = min(max(0, now - notes.get("searched_at", now)), _MAX_GAP_S)
        notes |= {"watched_s": notes.get("watched_s", 0) + gap_s, "searched_at": now}
        for made_id in found:
            if made_id not in notes.get("ids", ()):
                notes["was_seen"] = True
                self.account_for(made_id)

    async def try_to_close(self) -> bool:
        """Search again, and tell whether no order can have made anything that is not in ``ids``."""
        if not self.are_unanswered:
            return True
        # Before the search, whose answer may be read only after this computer has slept.
        had_settled = self._have_settled
        await self.search()
        is_watched = self._notes["watched_s"] >= self._timeouts.settle_s / 2
        return not self.are_unanswered or (had_settled and is_watched)

    @property
    def _have_settled(self) -> bool:
        return self._age_s > self._timeouts.settle_s

    @property
    def _age_s(self) -> float:
        return time.time() - self._notes["ordered_at"]


def explain_refusal(error: ApiError | RateLimitedError, size: str, region: str) -> Exception:
    if isinstance(error, ApiError) and _NO_CAPACITY.search(error.text):
        return NoCapacityError(f"DigitalOcean has no {size} for this account in {region}.")
    if isinstance(error, ApiError) and _OVER_QUOTA.search(error.text):
        return JungleGridError(
            f"{error} A new account's GPU limit is zero: ask DigitalOcean to raise it, "
            "or release another GPU Droplet first.",
            code="QUOTA",
        )
    return error
