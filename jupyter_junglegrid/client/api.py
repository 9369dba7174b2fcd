"""Each route that our own clients call, with its answer's type and whether it may be resent."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from .. import wire
from ..errors import NotFoundError
from .transport import Transport, route

if TYPE_CHECKING:
    from ..runner.protocol.machine_report import Diagnostics
_TARGETS_OF_VERSION_0_1 = ("local", "byo", "digitalocean", "digitalocean_amd", "kubernetes", "k8s")


def new_key() -> dict[str, str]:
    """Return the header by which the orchestrator knows a request that it has carried out."""
    return {"Idempotency-Key": os.urandom(16).hex()}


class Api(Transport):
    """The orchestrator's routes as methods."""

    def submit_job(self, request: wire.Request) -> wire.Job:
        return cast(
            "wire.Job", self.request("POST", "jobs", request, headers=new_key(), is_repeatable=True)
        )

    def estimate_job(self, request: wire.Request) -> wire.Estimate:
        return cast(
            "wire.Estimate", self.request("POST", "jobs/estimate", request, is_repeatable=True)
        )

    def job(self, reference: str) -> wire.Job:
        return cast("wire.Job", self.request("GET", route("jobs", reference or " ")))

    def jobs(self, limit: int, status: str, cursor: str) -> wire.JobPage:
        return cast(
            "wire.JobPage",
            self.request("GET", f"jobs?limit={limit}&status={route(status)}&cursor={cursor}"),
        )

    def cancel_job(self, job_id: str, *, force: bool) -> wire.Cancellation:
        return cast(
            "wire.Cancellation",
            self.request(
                "POST",
                route("jobs", job_id, "cancel"),
                {"force": force},
                headers=new_key(),
                is_repeatable=True,
            ),
        )

    def last_lines(self, job_id: str, count: int) -> wire.LogPage:
        return cast(
            "wire.LogPage", self.request("GET", route("jobs", job_id, "logs") + f"?tail={count}")
        )

    def events(self, job_id: str) -> wire.EventList:
        return cast("wire.EventList", self.request("GET", route("jobs", job_id, "events")))

    def diagnostics(self, job_id: str, **options: Any) -> Diagnostics:
        return cast(
            "Diagnostics", self.request("GET", route("jobs", job_id, "diagnostics"), **options)
        )

    def artifacts(self, job_id: str) -> wire.ArtifactList:
        return cast("wire.ArtifactList", self.request("GET", route("jobs", job_id, "artifacts")))

    def delete_values(self, job_id: str) -> None:
        self.request("DELETE", route("jobs", job_id, "values"), is_repeatable=True)

    def resend_secrets(self, holder_id: str, secrets: Mapping[str, str], **options: Any) -> None:
        self.request(
            "PUT", route("secrets", holder_id), {"secrets": secrets}, is_repeatable=True, **options
        )

    def missing_blobs(self, digests: list[str]) -> dict[str, int]:
        """Map those that are lacking to how many of their bytes have arrived."""
        return cast(
            "dict[str, int]",
            self.request("POST", "blobs", {"digests": digests}, is_repeatable=True)["missing"],
        )

    def list_bucket(self, path: str) -> str:
        """Return the digest of a manifest of ``s3://BUCKET/PATH[:DEST]``."""
        answer = self.request("POST", "blobs/bucket", {"path": path}, is_repeatable=True)
        return str(answer["digest"])

    def send_blobs(self, frames: bytes) -> None:
        self.request("PUT", "blobs", frames, is_repeatable=True)

    def submit_sweep(self, body: wire.SweepBody) -> wire.Sweep:
        return cast(
            "wire.Sweep",
            self.request("POST", "sweeps", body, headers=new_key(), is_repeatable=True),
        )

    def estimate_sweep(self, body: wire.SweepBody) -> wire.Estimate:
        return cast(
            "wire.Estimate", self.request("POST", "sweeps/estimate", body, is_repeatable=True)
        )

    def sweep(self, reference: str, wait_s: int = 0, **options: Any) -> wire.Sweep:
        return cast(
            "wire.Sweep",
            self.request("GET", route("sweeps", reference or " ") + f"?wait={wait_s}", **options),
        )

    def sweeps(self) -> wire.SweepPage:
        return cast("wire.SweepPage", self.request("GET", "sweeps"))

    def retry_sweep(
        self, sweep_id: str, trials: list[int], secrets: Mapping[str, str]
    ) -> wire.Sweep:
        return cast(
            "wire.Sweep",
            self.request(
                "POST",
                route("sweeps", sweep_id, "retry"),
                {"trials": trials or None, "secrets": secrets},
                is_repeatable=False,
            ),
        )

    def cancel_sweep(self, sweep_id: str, *, force: bool) -> wire.Sweep:
        return cast(
            "wire.Sweep",
            self.request(
                "POST", route("sweeps", sweep_id, "cancel"), {"force": force}, is_repeatable=force
            ),
        )

    def sessions(self, target: str = "") -> list[wire.Session]:
        return cast(
            "list[wire.Session]",
            self.request("GET", f"sessions?target={route(target)}")["sessions"],
        )

    def reset_session(self, session_id: str) -> None:
        self.request("DELETE", route("sessions", session_id), is_repeatable=False)

    def machines(self, *, search: bool = False) -> wire.MachineList:
        """With ``search``, wait until the accounts have been searched for what we do not know."""
        return cast("wire.MachineList", self.request("GET", "machines" + "?search=true" * search))

    def machine(self, name: str) -> wire.Machine:
        return cast("wire.Machine", self.request("GET", route("machines", name)))

    def warm_up(self, request: wire.Request) -> wire.Machine:
        return cast("wire.Machine", self.request("POST", "machines", request, is_repeatable=False))

    def extend(self, name: str, seconds: float) -> wire.Machine:
        return cast(
            "wire.Machine",
            self.request(
                "POST", route("machines", name, "extend"), {"seconds": seconds}, is_repeatable=False
            ),
        )

    def wind_down(self, name: str, *, forget: bool = False, save: bool = True) -> wire.Machine:
        path = route("machines", name, "down") + f"?forget={forget}&save={save}"
        return cast("wire.Machine", self.request("POST", path, is_repeatable=True))

    def remove_machine(self, name: str, *, force: bool) -> None:
        self.request("DELETE", route("machines", name) + f"?force={force}", is_repeatable=False)

    def add_runner(self, **fields: object) -> wire.Machine:
        return cast("wire.Machine", self.request("POST", "runners", fields, is_repeatable=False))

    def invite(self, **fields: object) -> wire.Invitation:
        """A newer invite replaces an older one."""
        return cast("wire.Invitation", self.request("POST", "invites", fields, is_repeatable=True))

    def clusters(self) -> list[wire.Cluster]:
        return cast("list[wire.Cluster]", self.request("GET", "clusters")["clusters"])

    def cluster(self, name: str) -> wire.Cluster:
        return cast("wire.Cluster", self.request("GET", route("clusters", name)))

    def preview_cluster(self, **fields: object) -> wire.ClusterPlan:
        """The answer is a whole Cluster if there is one for this request already."""
        return cast(
            "wire.ClusterPlan",
            self.request("POST", "clusters?dry_run=true", fields, is_repeatable=True),
        )

    def order_cluster(self, **fields: object) -> wire.Cluster:
        """There is one cluster at a time, so a second order finds the first."""
        return cast("wire.Cluster", self.request("POST", "clusters", fields, is_repeatable=True))

    def take_cluster_down(self, name: str, *, forget: bool) -> wire.Cluster:
        return cast(
            "wire.Cluster",
            self.request(
                "DELETE", route("clusters", name) + f"?forget={forget}", is_repeatable=True
            ),
        )

    def kubeconfig(self, name: str) -> wire.Kubeconfig:
        return cast("wire.Kubeconfig", self.request("GET", route("clusters", name, "kubeconfig")))

    def check_providers(self, target: str) -> list[wire.ProviderCheck]:
        return cast(
            "list[wire.ProviderCheck]",
            self.request("GET", f"providers?target={route(target)}")["providers"],
        )

    def offers(self, target: str) -> wire.OfferList:
        return cast("wire.OfferList", self.request("GET", f"offers?target={route(target)}"))

    def reap(self, *, dry_run: bool) -> list[wire.Reaped]:
        return cast(
            "list[wire.Reaped]",
            self.request("POST", f"reap?dry_run={dry_run}", is_repeatable=True)["machines"],
        )

    def spending(self, since: str = "") -> wire.Spending:
        return cast("wire.Spending", self.request("GET", f"spending?since={route(since)}"))

    def setting_names(self) -> wire.SettingNames:
        try:
            return cast("wire.SettingNames", self.request("GET", "settings/names"))
        except NotFoundError:  # It is of version 0.1, and judges the names itself.
            fields = self.request("GET", "panel/settings")["fields"]
            variables = {field["name"]: (field["name"], "text") for field in fields}
            return {"variables": variables, "targets": list(_TARGETS_OF_VERSION_0_1)}

    def store_settings(self, changes: Mapping[str, str]) -> dict[str, str]:
        return cast(
            "dict[str, str]",
            self.request("POST", "settings", changes, is_repeatable=True)["settings"],
        )

    def create_key(self, **fields: object) -> wire.Key:
        return cast("wire.Key", self.request("POST", "keys", fields, is_repeatable=False))

    def keys(self) -> list[wire.Key]:
        return cast("list[wire.Key]", self.request("GET", "keys")["keys"])

    def revoke_key(self, name: str) -> dict[str, str]:
        return cast(
            "dict[str, str]",
            self.request("DELETE", route("keys", name or " "), is_repeatable=False),
        )

    def status(self, *, may_start: bool = True) -> wire.ServiceStatus:
        return cast("wire.ServiceStatus", self.request("GET", "status", may_start=may_start))

    def shut_down(self) -> None:
        self.request("POST", "shutdown", may_start=False, is_repeatable=True)
