"""Each thing that a live check tries. A step returns its verdict, or raises JungleGridError."""

from __future__ import annotations

import contextlib
import hashlib
import math
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from ... import wire
from ...client.blobs import Blob, send_blobs
from ...client.client import Client
from ...client.events import Event, EventStream, Reader
from ...client.job import Job
from ...display.printing import local_time, say
from ...errors import JungleGridError
from ...runner.values import pack
from ...spool import digest_of
from ...text.plain_text import output_as_text
from ..rentals import wait_until_released, wait_until_up
from . import cells

PASSED, FAILED, NO_GPU, SKIPPED = "passed", "FAILED", "no GPU", "skipped"
# No job outlasts this, so a check that is killed leaves its machine to idle out.
_JOB_TIMEOUT_S = 600
_RELEASE_WAIT_S = 300
_NOT_OURS = "The check did not rent this machine."


class Verdict(NamedTuple):
    """Whether a step passed, and what it saw."""

    result: str
    detail: str


@dataclass(eq=False, repr=False)
class Steps:
    """The steps of one live check, which share its machine and its session."""

    _client: Client
    _request: wire.Request
    _image: str

    def __post_init__(self) -> None:
        self.machine = cast("wire.Machine", {})
        self.jobs: list[Job] = []
        self.is_up = False
        self._api = self._client.api
        self._session = f"live-check-{secrets.token_hex(3)}"
        self._is_ours = False
        self._why_no_torch: Verdict | None = None

    @property
    def trials(self) -> dict[str, Callable[[], Verdict]]:
        """What lies between the boot and the release."""
        return {
            "readings": self._read_gpus,
            "torch": self._import_torch,
            "matrix product": lambda: self._compute(cells.MATRIX_PRODUCT),
            "convolution": lambda: self._compute(cells.CONVOLUTION),
            "torch.compile": lambda: self._compute(cells.COMPILE),
            "variables": self._trade_variables,
            "artifact": self._fetch_artifact,
            "container": self._run_container,
            "cancel": self._cancel,
            "extend": self._extend,
        }

    def boot(self) -> Verdict:
        before = {machine["id"] for machine in self._client.machines()}
        self.machine = self._api.warm_up(self._request)
        self._is_ours = self._is_rented and self.machine["id"] not in before
        self.machine = machine = wait_until_up(self._api, self.machine)
        if self._is_rented and "diagnostics" in machine and not self._has_gpu:
            return Verdict(NO_GPU, f"{machine['name']} has no working AMD GPU.")
        if "release_reason" in machine:
            return Verdict(FAILED, machine["release_reason"])
        self.is_up = True
        return Verdict(PASSED, f"{machine['name']}: {machine.get('device')}")

    def release(self) -> Verdict:
        if not self._is_ours:
            for job in self.jobs[-1:]:
                job.cancel(force=True)
                job.wait()
            self._clear_session()
            return Verdict(SKIPPED, _NOT_OURS if self.machine else "Nothing was rented.")
        machine = self._api.machine(self.machine["id"])
        if machine["state"] != "released":
            machine = self._api.wind_down(machine["id"])
        self.machine = machine = wait_until_released(self._api, machine, _RELEASE_WAIT_S)
        if machine["state"] != "released":
            news = f"{machine['name']} MAY STILL BE BILLING. {machine.get('status_message', '')}"
            return Verdict(FAILED, f"{news} `junglegrid machines` shows when it is gone.")
        self._clear_session()
        return Verdict(PASSED, f"It is gone, and cost ${machine['cost_usd']:.2f}.")

    def _read_gpus(self) -> Verdict:
        if not self._has_gpu:
            return Verdict(NO_GPU, "The machine has no AMD GPU.")
        job = self._submit("import time; time.sleep(30)")
        for event in self._follow(job):
            if event.name == "gpus" and event.data["gpus"]:
                job.cancel()
                job.wait()
                source = self.machine["diagnostics"]["telemetry"]["source"]
                names = ("utilization_percent", "vram_used_bytes", "power_w", "temperature_c")
                gaps = [name for name in names if event.data["gpus"][0].get(name) is None]
                result = FAILED if len(gaps) == len(names) else PASSED
                return Verdict(
                    result, f"from {source}" + f", without {', '.join(gaps)}" * bool(gaps)
                )
        _require_success(job)
        problem = self.machine["diagnostics"]["telemetry"]["problem"]
        return Verdict(FAILED, f"None came in 30 s. {problem or ''}")

    def _import_torch(self) -> Verdict:
        self._why_no_torch = Verdict(NO_GPU, "The machine has no AMD GPU.")
        if self._has_gpu:
            self._why_no_torch = Verdict(SKIPPED, "It needs torch.")
            # A rented machine gets it for the import.
            needs = None if self._is_rented else ["torch"]
            found = _last_line(self._run(cells.TORCH, requirements=needs))
            if found != cells.NO_GPU:
                self._why_no_torch = None
                return Verdict(PASSED, found)
            self._why_no_torch = Verdict(NO_GPU, f"{found}.")
        return self._why_no_torch

    def _compute(self, code: str) -> Verdict:
        # With the import again, since a step that crashed has taken the session's variables along.
        return self._why_no_torch or Verdict(PASSED, _last_line(self._run(cells.TORCH + code)))

    def _trade_variables(self) -> Verdict:
        sent = [secrets.token_bytes(1 << 20), "Grüße, 世界", 0.1]
        packed = pack(sent, {})
        blob = Blob(digest_of(packed.pieces()), packed.size, "sent", packed.pieces)
        send_blobs(self._api, [blob], lambda done, total: None)
        variable = {"name": "sent", "digest": blob.digest, "size": blob.size, "is_forced": True}
        job = self._run("back = sent[::-1]", variables=[variable], outputs=["back"])
        if job.result()["back"] != sent[::-1]:
            return Verdict(FAILED, "What came back differs from what was sent.")
        return Verdict(PASSED, "1 MiB each way")

    def _fetch_artifact(self) -> Verdict:
        job = self._run(
            "import hashlib, os, pathlib\n"
            "content = os.urandom(1 << 20)\n"
            "pathlib.Path('artifacts/proof').write_bytes(content)\n"
            "print(hashlib.sha256(content).hexdigest())"
        )
        arrived = [hashlib.sha256(each.read_bytes()).hexdigest() for each in job.artifacts()]
        if arrived != [_last_line(job)]:
            return Verdict(FAILED, "It did not arrive as it was written.")
        return Verdict(PASSED, "1 MiB, with the same checksum")

    def _run_container(self) -> Verdict:
        if self.machine.get("image"):
            return Verdict(SKIPPED, "A pod is a container itself.")
        docker = self.machine["diagnostics"]["docker"]
        if not (self._is_rented or docker["version"]):
            return Verdict(SKIPPED, f"The machine has no Docker ({docker['problem']}).")
        job = self._run(
            None,
            command=["sh", "-c", "if [ -e /dev/kfd ]; then echo with; else echo without; fi"],
            image=self._image,
            execution_mode="container",
            assume_rocm=True,
            session=None,
        )
        result = FAILED if self._has_gpu and _last_line(job) != "with" else PASSED
        return Verdict(result, f"{self._image} ran {_last_line(job)} the GPU's devices")

    def _cancel(self) -> Verdict:
        job = self._submit("import time\nkept = 7\nprint('begun')\ntime.sleep(300)")
        for event in self._follow(job):
            if output_as_text(*event):
                job.cancel()
                job.wait()
                break  # Its traceback is output too, and a second cancel would kill it.
        if job.status != "cancelled":
            return Verdict(FAILED, f"The job is {job.status}. {job.info['status_message']}")
        self._run("assert kept == 7")
        return Verdict(PASSED, "The job stopped, and its session kept its variables.")

    def _extend(self) -> Verdict:
        if not self._is_ours:
            return Verdict(SKIPPED, _NOT_OURS)
        before = self._api.machine(self.machine["id"])["ends_at"]
        after = self._api.extend(self.machine["id"], 60)["ends_at"]
        return Verdict(PASSED if after > before else FAILED, f"until {local_time(after)}")

    @property
    def _is_rented(self) -> bool:
        return "price_per_hour_usd" in self.machine

    @property
    def _has_gpu(self) -> bool:
        return bool(self.machine["diagnostics"]["has_amd_gpu"])

    def _submit(self, code: str | None, **fields: Any) -> Job:
        gpu = {name: value for name, value in self._request.items() if name.startswith("gpu_")}
        fields = {"session": self._session, "name": "live check", **gpu, **fields}
        job = self._client.submit(
            code, target=self.machine["name"], timeout=_JOB_TIMEOUT_S, **fields
        )
        self.jobs.append(job)
        return job

    def _run(self, code: str | None, **fields: Any) -> Job:
        job = self._submit(code, **fields)
        for event in self._follow(job):
            if event.name == "notice":
                say(event.data["message"])
        _require_success(job)
        return job

    def _follow(self, job: Job) -> Iterator[Event]:
        with contextlib.closing(Reader(EventStream(self._api, job_id=job.id))) as reader:
            while True:
                for event in reader.get(math.inf):
                    if event.name == "terminal":
                        return
                    yield event

    def _clear_session(self) -> None:
        for session in self._api.sessions():
            if session.get("name") == self._session:
                self._api.reset_session(session["id"])


def _require_success(job: Job) -> None:
    if job.status != "completed":
        raise JungleGridError(job.info["status_message"])


def _last_line(job: Job) -> str:
    return job.logs("stdout").strip().rpartition("\n")[2]
