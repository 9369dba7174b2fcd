"""The routes for machines, invites and sessions."""

from __future__ import annotations

import os
from typing import Annotated

from msgspec import Meta, Struct

from ...model.access import CLIENT_VARIABLE, read_access
from ...model.request import JobRequest
from ...orchestrator.machines.borrowing import ANOTHER_NAME
from ...orchestrator.state.damage import explain_damage
from ...orchestrator.state.jobs import NO_ROOM_NOTICE
from ...providers.byo import write_invitation
from ...settings import parse_base_url
from ...settings.values import is_loopback
from ...text.units import MAX_DURATION_S
from ...wire import describe
from .handler import Handler
from .providers import (
    OffersHandler,
    ProvidersHandler,
    ReapHandler,
    SettingNamesHandler,
    SettingsHandler,
)

_MAX_INVITE_S = 7 * 86_400


class MachinesHandler(Handler):
    """Lists machines, and starts one ahead of any job."""

    async def get(self) -> None:
        self.read_settings()  # A new token in them may be what a release is waiting for.
        if self.read_flag("search"):
            await self.orchestrator.orphans.wait_for_search()
        machines = self.state.machines.unreleased.values()
        self.answer(
            {
                "machines": [describe.machine(machine) for machine in machines],
                "clusters": [
                    describe.cluster(each) for each in self.orchestrator.clusters.unreleased
                ],
                "orphans": self.orchestrator.orphans.unconfirmed,
                "strangers": self.orchestrator.orphans.strangers,
                "problems": [
                    *explain_damage(self.state.home),
                    *self.orchestrator.orphans.problems,
                    *self.state.machines.explain_last_failure(),
                    *self.orchestrator.budgets.warnings(),
                    *[NO_ROOM_NOTICE] * bool(self.state.jobs.short_of_room),
                ],
            }
        )

    async def post(self) -> None:
        request, settings = self.read_body(JobRequest), self.read_settings()
        machine, notices = await self.orchestrator.warm_up(request, settings)
        self.answer({**describe.machine(machine), "notices": notices}, 202)


class MachineHandler(Handler):
    """Shows one machine, or releases it."""

    def get(self, name: str) -> None:
        # By its id, a machine can be followed until it is gone and after.
        machine = self.state.machines.get(name) or self.state.machines.find(name)[0]
        answer, jobs = describe.machine(machine), self.state.jobs.on_machine(machine)
        if moved := [job.progress for job in jobs if job.progress and job.journal_is_complete]:
            done_bytes, total_bytes = map(sum, zip(*moved, strict=True))
            answer["arriving"] = {"done_bytes": done_bytes, "total_bytes": total_bytes}
        if any(job.id in self.state.jobs.short_of_room for job in jobs):
            answer["status_message"] = NO_ROOM_NOTICE
        self.answer(answer)

    async def delete(self, name: str) -> None:
        force = self.read_flag("force")
        if not force:
            await self.orchestrator.borrowing.refuse_if_in_use(name, "remove it with --force")
        self.orchestrator.remove_machine(name, force=force)
        self.answer({"removed": name})


class DownHandler(Handler):
    """Releases several machines at once."""

    def post(self, name: str) -> None:
        saves = self.read_choice("save", "true", "false") != "false"
        save_s = self.read_settings().save_timeout_s * saves
        machine = self.orchestrator.wind_down(name, forget=self.read_flag("forget"), save_s=save_s)
        self.answer(describe.machine(machine), 202)


class _ExtendRequest(Struct):
    seconds: Annotated[float, Meta(gt=0, le=MAX_DURATION_S)]


class ExtendHandler(Handler):
    """Gives a rented machine more time."""

    async def post(self, name: str) -> None:
        seconds = self.read_body(_ExtendRequest).seconds
        machine = await self.orchestrator.extend(name, seconds, self.read_settings())
        self.answer(describe.machine(machine))


class _InviteRequest(Struct):
    name: str
    url: str | None = None
    lifetime_seconds: Annotated[float, Meta(gt=0, le=_MAX_INVITE_S)] = 1800


class InvitesHandler(Handler):
    """Makes an invite, with which a borrowed machine calls us."""

    async def post(self) -> None:
        request = self.read_body(_InviteRequest)
        await self.orchestrator.borrowing.refuse_if_in_use(request.name, ANOTHER_NAME)
        url = parse_base_url(
            request.url or self.read_settings().public_url or self.service.address.url,
            "The invite's URL" if request.url else "ORCH_BASE_URL",
        )
        machine, invite = self.orchestrator.invite(request.name, request.lifetime_seconds)
        self.answer({**describe.machine(machine), "url": url, **write_invitation(url, invite)}, 201)


_Path = Annotated[str, Meta(max_length=4096, pattern=r"^[^-\x00-\x1f][^\x00-\x1f]*$|^$")]


class _RunnerRequest(Struct):
    name: str
    url: str
    token: str | None = None
    python: _Path | None = None
    folder: _Path | None = None
    # The client's own, since the orchestrator may have been started long ago from elsewhere.
    environment: dict[str, Annotated[str, Meta(pattern=r"^[^\x00]*$")]] | None = None


class RunnersHandler(Handler):
    """Adds a borrowed machine that we call."""

    async def post(self) -> None:
        request = self.read_body(_RunnerRequest)
        name = self.orchestrator.name_runner(request.name)
        access = read_access(request.url, request.token or "")
        access.python, access.folder = request.python or "", request.folder or ""
        variables = (request.environment or os.environ).items()
        access.environment = {k: v for k, v in variables if CLIENT_VARIABLE.fullmatch(k)}
        machine, notices = await self.orchestrator.borrowing.add(name, access)
        if access.url.startswith("http:") and not is_loopback(access.url):
            notices.append("This address is plain HTTP, so the network can read its token.")
        self.answer({**describe.machine(machine), "notices": notices}, 201)


ROUTES: dict[str, type[Handler]] = {
    "machines": MachinesHandler,
    "machines/{}": MachineHandler,
    "machines/{}/down": DownHandler,
    "machines/{}/extend": ExtendHandler,
    "providers": ProvidersHandler,
    "offers": OffersHandler,
    "reap": ReapHandler,
    "settings": SettingsHandler,
    "settings/names": SettingNamesHandler,
    "invites": InvitesHandler,
    "runners": RunnersHandler,
}
