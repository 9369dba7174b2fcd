"""The provider: puts the API, a Droplet's life and its boot together."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import wire
from ...errors import JungleGridError, NoCapacityError, ProviderError
from ...links.base import Link
from ...model.cluster import Cluster, ClusterPlan, ClusterRequest
from ...model.lifecycles import MachineState
from ...model.machine import Machine
from ...model.rental import Offer
from ...model.request import JobRequest
from ...settings import Duration, Settings
from ..base import Lease, NotYetError, RentingProvider
from ..installation import name_installation, read_or_make
from ..zipapp import build_zipapp
from . import account, boot, leftovers, sizes, tags
from .api import CONFIGURE_HINT, Api, ApiError
from .check import check_account, explain_unusable, require_usable
from .cluster_order import ClusterOrder
from .cluster_plans import plan_cluster
from .droplet import DropletOrder, is_same_team, notes_of
from .orders import OrderTimeouts
from .settings import DigitalOceanSettings

if TYPE_CHECKING:
    from ...links.ssh import KeyPair

_BRIEF_BREAK_S = 30


class DigitalOceanProvider(RentingProvider):
    """Rents GPU Droplets and Kubernetes clusters."""

    name = sizes.PROVIDER_NAME
    aliases = ("digitalocean",)
    settings_class = DigitalOceanSettings
    trusts_pickles = True

    poll_s = Duration(3, help="How often a Droplet with no link is looked up.").tag(config=True)
    offers_cache_s = Duration(20, help="How long a list of sizes is reused.").tag(config=True)
    call_home_wait_s = Duration(
        90, help="How long a runner has to call ORCH_BASE_URL before SSH is tried instead."
    ).tag(config=True)
    ssh_pause_s = Duration(
        8, help="The least time between two SSH connections to a Droplet; ufw allows 5 in 30 s."
    ).tag(config=True)
    reorder_s = Duration(
        30, help="How long an unanswered order is searched for before another is sent."
    ).tag(config=True)
    settle_s = Duration(
        300, help="How long a Droplet may take to appear, before its absence is believed."
    ).tag(config=True)

    def __init__(self, home: Path, **traits: Any) -> None:
        super().__init__(home, **traits)
        self._folder = home / "digitalocean"
        self._key_path = self._folder / "id_ed25519"
        self._apis: dict[tuple[str, str], Api] = {}
        self._offers: dict[tuple[object, ...], tuple[float, list[Offer]]] = {}
        self._inspected_at: dict[str, float] = {}
        self._next_dial_at: dict[str, float] = {}

    def is_configured(self, settings: Settings) -> bool:
        return bool(_own(settings).do_token)

    def account_key(self, settings: Settings) -> tuple[str, ...]:
        own = _own(settings)
        return (own.do_api_url, own.do_token) if own.do_token else ()

    def can_delete_itself(self, settings: Settings) -> bool:
        return bool(_own(settings).do_self_delete_token)

    def preferred_region(self, settings: Settings) -> str:
        return _own(settings).do_region

    async def offers(self, settings: Settings, request: JobRequest) -> list[Offer]:
        settings = _own(settings)
        require_usable(settings)
        key = (self._api(settings), sizes.image_of(settings), settings.do_vpc_uuid)
        expires_at, offers = self._offers.get(key, (0.0, []))
        if time.monotonic() > expires_at:
            offers = await sizes.fetch_offers(self._api(settings), settings)
            self._offers[key] = (time.monotonic() + self.offers_cache_s, offers)
        if request.size and all(offer.size != request.size.lower() for offer in offers):
            return [sizes.unlisted_offer(request, settings)]
        return offers

    async def check(self, settings: Settings) -> wire.CheckReport:
        settings = _own(settings)
        if not settings.do_token and (unusable := explain_unusable(settings)):
            return unusable
        return await check_account(self._api(settings), settings)

    async def create(self, lease: Lease) -> None:
        settings, notes, api = (
            _own(lease.settings),
            notes_of(lease.rental),
            self._api(lease.settings),
        )
        # The two are stored apart, so a crash can leave either without the other.
        if "user_data" not in lease.secrets or "host_key" not in notes:
            await self._prepare(lease)
        order, offer = self._order(lease), lease.rental.offer
        notes["console"] = {"name": order.name, "url": settings.console_url}
        body = {
            "name": order.name,
            "size": offer.size,
            "region": offer.region,
            "image": sizes.image_of(settings),
            "ssh_keys": settings.do_ssh_keys or [self._login_key().md5_fingerprint],
            "tags": self._tags(lease),
            "user_data": lease.secrets["user_data"],
            **({"vpc_uuid": settings.do_vpc_uuid} if settings.do_vpc_uuid else {}),
        }
        try:
            await order.place(body)
        except NoCapacityError:
            self._offers.clear()
            raise
        # A Droplet that the user wanted behind a firewall does not run without it.
        if settings.do_firewall_id:
            path = f"firewalls/{settings.do_firewall_id}/droplets"
            try:
                await api.call("POST", path, {"droplet_ids": [notes["id"]]})
            except ApiError as error:
                message = f"The Droplet could not be put behind DIGITALOCEAN_FIREWALL_ID. {error}"
                raise JungleGridError(message) from None
        if settings.do_project_id:
            path = f"projects/{settings.do_project_id}/resources"
            try:
                await api.call("POST", path, {"resources": [f"do:droplet:{notes['id']}"]})
            except (ApiError, NotYetError) as error:
                lease.tell(f"The Droplet stays in the default project. {error}")

    async def connect(self, lease: Lease, waited_s: float) -> Link:
        from ...links.ssh import SshLink  # noqa: PLC0415 - slow to import

        await self._inspect(lease)
        notes = notes_of(lease.rental)
        if "address" not in notes:
            raise NotYetError("The Droplet is being created")
        # Its runner is sent again only if a lost link stays lost.
        has_runner = lease.machine.diagnostics is not None and waited_s < _BRIEF_BREAK_S
        waited_s = min(waited_s, time.time() - notes["active_at"])
        if (
            lease.settings.public_url
            and not notes.get("uses_ssh")
            and waited_s < self.call_home_wait_s
        ):
            raise NotYetError("The Droplet is active, but its runner has not registered")
        await self._wait_for_turn_to_dial(lease)
        try:
            link = await SshLink.log_in(
                notes["address"], user="root", key=self._key_path, host_key=notes["host_key"]
            )
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(link.close)
                if not has_runner:
                    said = await link.run(boot.INSTALL_COMMAND, build_zipapp())
                    if boot.INSTALLED not in said.split():
                        raise ConnectionError(said.strip()[-200:] or "the login ran nothing")
                await link.start(boot.BRIDGE_COMMAND)
                on_failure.pop_all()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            message = f"The Droplet is active, but its runner has not registered (SSH: {cause})"
            raise NotYetError(message) from None
        if lease.settings.public_url and not notes.get("uses_ssh"):
            notes["uses_ssh"] = True
            lease.tell(f"The runner did not call {lease.settings.public_url}, so SSH is used.")
        return link

    async def renew(self, lease: Lease, ends_at: float) -> None:
        await self._with_working_token(lease, lambda: self._order(lease).move_expiry(ends_at))

    async def release(self, lease: Lease) -> None:
        await self._with_working_token(lease, lambda: self._order(lease).delete())
        self._inspected_at.pop(lease.machine.id, None)
        self._next_dial_at.pop(lease.machine.id, None)

    async def remove_orphans(
        self, settings: Settings, find: Callable[[str], Machine | None]
    ) -> list[str]:
        api, unconfirmed = self._api(settings), []
        await account.require_readable_tags(api)
        for droplet in await account.list_droplets(api):
            is_own = tags.is_managed(droplet) and name_installation(self._folder) in tags.values(
                droplet, "owner"
            )
            machines = filter(None, map(find, tags.values(droplet, "machine")))
            if not is_own or any(_accounts_for(machine, droplet["id"]) for machine in machines):
                continue
            with contextlib.suppress(ApiError, NotYetError):
                if await account.delete_droplet(api, droplet["id"]):
                    continue
            unconfirmed.append(f"Droplet {droplet['id']} ({droplet['name']})")
        return unconfirmed

    async def list_strangers(
        self, settings: Settings, is_known: Callable[[str], bool]
    ) -> list[str]:
        own = name_installation(self._folder)
        found = await leftovers.find_leftovers(self._api(settings))
        return [
            str(each) for each in found if own not in each.owners and not is_known(each.record_id)
        ]

    async def reap(self, settings: Settings, *, dry_run: bool) -> list[wire.Reaped]:
        if not _own(settings).do_token:
            raise ProviderError(
                f"Set DIGITALOCEAN_API_TOKEN. Or: {CONFIGURE_HINT}.", code="NOT_CONFIGURED"
            )
        return await leftovers.reap(self._api(settings), dry_run=dry_run)

    def self_delete_terms(self, lease: Lease) -> dict[str, str] | None:
        settings = _own(lease.settings)
        url = f"{settings.do_api_url}/v2/droplets/{notes_of(lease.rental)['id']}"
        token = settings.do_self_delete_token
        return {"url": url, "token": token} if token else None

    def post_mortem(self, lease: Lease) -> str:
        notes = notes_of(lease.rental)
        if "address" not in notes:
            return ""
        known_hosts = self._folder / f"known_hosts-{lease.machine.name}"
        known_hosts.write_text(f"{notes['address']} {notes['host_key']}\n")
        options = ["-i", str(self._key_path), "-o", f'UserKnownHostsFile="{known_hosts}"']
        login = shlex.join(["ssh", *options, f"root@{notes['address']}"])
        return f"  {login}\n  {login} journalctl -u junglegrid-runner"

    async def plan_cluster(self, settings: Settings, request: ClusterRequest) -> ClusterPlan:
        settings = _own(settings)
        require_usable(settings)
        await account.require_readable_tags(self._api(settings))
        return await plan_cluster(self._api(settings), settings, request)

    def cluster_order(
        self, settings: Settings, cluster: Cluster, save: Callable[[], None]
    ) -> ClusterOrder:
        timeouts = OrderTimeouts(self.reorder_s, self.settle_s)
        return ClusterOrder(self._api(settings), cluster, timeouts, save)

    async def mend_settings(
        self, cluster: Cluster, error: JungleGridError, old: Settings, newer: list[Settings]
    ) -> Settings | None:
        for settings in _with_other_tokens(error, old, newer):
            if await self.cluster_order(settings, cluster, lambda: None).is_of_our_team():
                return settings
        return None

    async def close(self) -> None:
        for api in self._apis.values():
            await api.close()

    def _api(self, settings: Settings) -> Api:
        key = (_own(settings).do_api_url, _own(settings).do_token)
        if key not in self._apis:
            self._apis[key] = Api(*key)
        return self._apis[key]

    def _order(self, lease: Lease) -> DropletOrder:
        return DropletOrder(
            self._api(lease.settings), lease, OrderTimeouts(self.reorder_s, self.settle_s)
        )

    async def _prepare(self, lease: Lease) -> None:
        from ...links.ssh import make_key_pair  # noqa: PLC0415 - slow to import

        settings, api = _own(lease.settings), self._api(lease.settings)
        login_key, host_key = self._login_key(), make_key_pair()
        await account.require_readable_tags(api)
        team = await account.find_team(api)
        if not settings.do_ssh_keys:
            await account.register_key(api, login_key.public, login_key.md5_fingerprint)
        url = settings.public_url
        key_id = await account.find_key_id(
            api, (*settings.do_ssh_keys, login_key.md5_fingerprint)[0]
        )
        notes_of(lease.rental).update({"team": team, "key_id": key_id, "host_key": host_key.public})
        lease.secrets["user_data"] = boot.write_user_data(
            login_key=login_key.public,
            host_private_key=host_key.private,
            host_public_key=host_key.public,
            call_home={"url": url, "invite": lease.issue_invite()} if url else None,
        )
        lease.save()

    def _tags(self, lease: Lease) -> list[str]:
        settings, rental = _own(lease.settings), lease.rental
        ends_at = (rental.rented_at or time.time()) + rental.lifetime_s
        labels = {
            "org": settings.organization,
            "env": settings.environment,
            "job": rental.job_id or "none",
            "owner": name_installation(self._folder),
            "machine": lease.machine.id,
        }
        if "id" not in notes_of(rental):
            notes_of(rental)["expiry_tag"] = tags.labelled("expires", int(ends_at) + 1)
        own = [tags.labelled(label, value) for label, value in labels.items()]
        extra = map(tags.to_tag, settings.do_tags)
        return list(dict.fromkeys([*tags.COMMON, *own, notes_of(rental)["expiry_tag"], *extra]))

    async def _inspect(self, lease: Lease) -> None:
        now = time.monotonic()
        is_due = now > self._inspected_at.get(lease.machine.id, -self.poll_s) + self.poll_s
        if is_due and self._api(lease.settings).has_requests_to_spare:
            self._inspected_at[lease.machine.id] = now
            try:
                await self._order(lease).inspect()
                lease.answered_at = now
            except (ApiError, NotYetError) as error:
                lease.answered_at = now if isinstance(error, ApiError) else lease.answered_at
                # SSH does not need the API, so a revoked token need not cost a job.
                if "address" not in notes_of(lease.rental):
                    raise

    async def _wait_for_turn_to_dial(self, lease: Lease) -> None:
        """ufw counts the connections that it rejects too, so haste would keep us out for good."""
        await asyncio.sleep(self._next_dial_at.get(lease.machine.id, 0) - time.monotonic())
        self._next_dial_at[lease.machine.id] = time.monotonic() + self.ssh_pause_s

    async def _with_working_token(self, lease: Lease, work: Callable[[], Awaitable[None]]) -> None:
        """Do the work; if the token is refused, again with a newer one of the same team."""
        try:
            return await work()
        except ApiError as error:
            for settings in _with_other_tokens(error, lease.settings, lease.newer_settings()):
                if await is_same_team(self._api(settings), notes_of(lease.rental)):
                    lease.settings = settings
                    lease.save()
                    return await work()
            raise

    def _login_key(self) -> KeyPair:
        from ...links.ssh import make_key_pair  # noqa: PLC0415 - slow to import

        return make_key_pair(read_or_make(self._key_path, lambda: make_key_pair().private))


def _own(settings: Settings) -> DigitalOceanSettings:
    return settings.of(DigitalOceanSettings)


def _with_other_tokens(error: Exception, old: Settings, newer: list[Settings]) -> list[Settings]:
    if not (isinstance(error, ApiError) and error.status in (401, 403)):
        return []
    return list(filter(None, (_own(old).with_token_of(_own(each)) for each in newer)))


def _accounts_for(machine: Machine, droplet_id: int) -> bool:
    if machine.rental is None or machine.state is MachineState.RELEASED:
        return False
    return bool(notes_of(machine.rental).get("id", droplet_id) == droplet_id)
