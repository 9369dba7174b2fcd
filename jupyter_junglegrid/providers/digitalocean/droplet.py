"""The life of one machine's Droplet, from the order to the proof that it is gone."""

from __future__ import annotations

import contextlib
import itertools
import time
from dataclasses import dataclass
from typing import cast

from ...errors import JungleGridError
from ...model.lifecycles import MachineState
from ...model.rental import Rental
from ..base import Lease, NotYetError
from . import account, tags
from .api import Api, ApiError, RateLimitedError, Resource
from .orders import OrderNotes, Orders, OrderTimeouts, explain_refusal


class DropletNotes(OrderNotes, total=False):
    """A rental's stored ``handle``."""

    key_id: int | None
    host_key: str
    console: dict[str, str]
    expiry_tag: str
    # The id of DigitalOcean's action that creates it.
    action: int | None
    address: str
    active_at: float
    uses_ssh: bool
    gone: list[int]
    was_deleted_by_us: bool


def notes_of(rental: Rental) -> DropletNotes:
    return cast("DropletNotes", rental.handle)


@dataclass(eq=False, repr=False)
class DropletOrder:
    """Places, inspects and deletes one Droplet. Each step is safe to repeat."""

    _api: Api
    _lease: Lease
    _timeouts: OrderTimeouts

    def __post_init__(self) -> None:
        self._notes = notes_of(self._lease.rental)
        self._orders = Orders(self._notes, self._timeouts, self._list_ours, self._lease.save)
        self.name = "junglegrid-" + self._lease.machine.id.rpartition("_")[2]

    async def place(self, body: Resource) -> None:
        """Make sure that the machine has a Droplet; its id is then in the notes."""
        notes = self._notes
        if await self._orders.is_too_soon_to_repeat():
            raise NotYetError("DigitalOcean's answer was lost; looking for the Droplet")
        if "id" in notes:
            return
        if self._lease.machine.state is not MachineState.RENTING:
            raise NotYetError("The machine is no longer wanted")
        try:
            with self._orders.sending():
                self._lease.note_ordered()
                answer = await self._api.call_once("POST", "droplets", body)
        except (ApiError, RateLimitedError) as error:
            if not self._orders.are_unanswered:
                self._lease.rental.rented_at = None
            self._lease.save()
            raise explain_refusal(error, body["size"], body["region"]) from None
        actions = (answer.get("links") or {}).get("actions") or [{}]
        notes["action"] = actions[0].get("id")
        self._orders.account_for(answer["droplet"]["id"])

    async def inspect(self) -> None:
        """Refresh the Droplet's address, or raise JungleGridError if it will never serve."""
        if self._orders.are_recent:
            await self._orders.search()
        await self._delete_each(self._notes["ids"][1:])
        droplet = await self._find(self._notes["id"])
        if droplet is None and await self._is_absence_certain():
            raise JungleGridError(self._explain_absence())
        if droplet and droplet["status"] in ("off", "archive"):
            raise JungleGridError("The Droplet was powered off, and would have gone on billing.")
        address = (
            account.public_address(droplet) if droplet and droplet["status"] == "active" else None
        )
        if address and address != self._notes.get("address"):
            self._notes |= {"address": address, "active_at": time.time()}
            self._lease.save()

    async def delete(self) -> None:
        """Return only when every Droplet that was ordered is known to be gone."""
        are_closed = await self._orders.try_to_close()
        notes, rental = self._notes, self._lease.rental
        if remaining := await self._delete_each(notes.get("ids", [])):
            raise NotYetError(f"DigitalOcean has not confirmed that Droplet {remaining[0]} is gone")
        if not are_closed:
            raise NotYetError("An order went unanswered; watching for its Droplet to appear")
        if "id" not in notes:
            rental.rented_at = None  # No order made a Droplet, so there is nothing to pay.
            return
        if rental.can_delete_itself and rental.ends_at and not notes.get("was_deleted_by_us"):
            rental.released_at = rental.released_at or min(time.time(), rental.ends_at)
        own = {"machine": self._lease.machine.id, "job": rental.job_id or "none"}
        with contextlib.suppress(ApiError, NotYetError):
            for tag in (*itertools.starmap(tags.labelled, own.items()), notes["expiry_tag"]):
                await account.delete_tag_if_unused(self._api, tag)

    async def move_expiry(self, ends_at: float) -> None:
        api, notes, tag = self._api, self._notes, tags.labelled("expires", int(ends_at) + 1)
        resources = {"resources": [{"resource_id": str(notes["id"]), "resource_type": "droplet"}]}
        await api.call("POST", "tags", {"name": tag})
        await api.call("POST", f"tags/{tag}/resources", resources)
        earlier, notes["expiry_tag"] = notes["expiry_tag"], tag
        if earlier != tag:
            with contextlib.suppress(ApiError, NotYetError):  # The latest tag counts anyway.
                await api.call("DELETE", f"tags/{earlier}/resources", resources)
                await account.delete_tag_if_unused(api, earlier)

    async def _delete_each(self, droplet_ids: list[int]) -> list[int]:
        """Return those that are not known to be gone yet."""
        gone = self._notes.setdefault("gone", [])
        for droplet_id in set(droplet_ids).difference(gone):
            droplet = await self._find(droplet_id)
            if droplet is None:
                is_gone = await self._is_absence_certain()
            elif self._is_ours(droplet):
                self._notes["was_deleted_by_us"] = True
                is_gone = await account.delete_droplet(self._api, droplet_id)
            else:
                self._lease.tell(f"Droplet {droplet_id} has lost our name and tags, and is left.")
                is_gone = True
            gone += [droplet_id] if is_gone else []
        return [droplet_id for droplet_id in droplet_ids if droplet_id not in gone]

    def _is_ours(self, droplet: account.Droplet) -> bool:
        # Tags are applied a moment after a Droplet is made, and its name at once.
        return droplet["name"] == self.name or self._lease.machine.id in tags.values(
            droplet, "machine"
        )

    async def _list_ours(self) -> list[int]:
        return [d["id"] for d in await account.list_droplets(self._api) if self._is_ours(d)]

    async def _find(self, droplet_id: int) -> account.Droplet | None:
        droplet = await account.find_droplet(self._api, droplet_id)
        if droplet and not self._notes.get("was_seen"):
            self._notes["was_seen"] = True
            self._lease.save()
        return droplet

    async def _is_absence_certain(self) -> bool:
        if self._orders.is_absence_certain:
            return True
        with contextlib.suppress(ApiError):
            if action := self._notes.get("action"):
                answer = await self._api.call("GET", f"actions/{action}")
                return bool(answer["action"]["status"] == "errored")
        return False

    def _explain_absence(self) -> str:
        if "address" not in self._notes:
            return "DigitalOcean accepted the Droplet, then could not place it. Try again."
        if self._lease.rental.offer.is_spot:
            return "DigitalOcean reclaimed the spot Droplet. Without --spot, that cannot happen."
        return "The Droplet was deleted, by itself at its deadline or by someone else."


async def is_same_team(api: Api, notes: DropletNotes) -> bool:
    """Tell whether a token is of the team that a machine's notes were made under.

    Only then does its 404 mean that the Droplet is gone. A key's id is one team's alone.
    """
    with contextlib.suppress(ApiError):
        if notes.get("team") and await account.find_team(api) == notes["team"]:
            return True
    with contextlib.suppress(ApiError):
        if (key_id := notes.get("key_id")) and await account.find_key_id(api, key_id):
            return True
    with contextlib.suppress(ApiError):
        return "id" in notes and await account.find_droplet(api, notes["id"]) is not None
    return False
