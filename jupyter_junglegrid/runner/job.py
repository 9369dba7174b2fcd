"""One job as the runner sees it: its journal, its timeout, and the steps of stopping it."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from .gpus.idleness import IdleGpus
from .journal import Journal
from .masking import Masker
from .processes import Process
from .procfs import boot_clock
from .prompts import Prompt
from .protocol.machine_report import Gpu
from .protocol.messages import Staged
from .protocol.pieces import Inbox

# How long a job has to obey SIGINT before its process group is killed.
STOP_GRACE_S = 5.0
# A job that ends sooner than this reports its start and its end in one frame.
_ANNOUNCE_START_S = 0.005


# Fields whose values we choose, and which a secret that happens to match must not spoil.
_OWN_WORDS = ("level", "name", "reason", "sha256", "changes", "entries")

T = TypeVar("T")


class SetupError(Exception):
    """The job cannot be made ready to run; the message says why."""

    reason = "setup_failed"


class Outcome(NamedTuple):
    """How a job ended."""

    reason: str
    exit_code: int | None = None
    message: str = ""


class Job:
    """A job from its arrival until its journal has been collected."""

    def __init__(self, job_id: str, folder: Path, on_growth: Callable[[Job], None]) -> None:
        self.id = job_id
        self.journal = Journal(folder / f"{job_id}.jsonl", lambda: on_growth(self))
        self.outbox = folder / f"{job_id}.artifacts"
        self.inbox = Inbox()
        # The inputs that a bucket has, by their numbers.
        self.staged: dict[str, Staged] = {}
        # The numbers of the results that no link has been offered yet.
        self.new_results: list[int] = []
        # How much of each file in the outbox is in the bucket, while the orchestrator is away.
        self.parcelled: dict[str, int] = {}
        self.scratch = folder / f"{job_id}.workspace"
        self.ended = False
        self.stop_reason: str | None = None
        self.timeout_s: float | None = None
        self.patience_s = 0.0
        self.prompt: Prompt | None = None
        self.masker: Masker | None = None
        self.idle_gpus: IdleGpus | None = None
        # Artifacts and values share one series of numbers, which name their files in the outbox.
        self.numbers = itertools.count()
        self._on_growth = on_growth
        self._process: Process | None = None
        self._process_is_warm = False
        self._handed_at = 0.0
        self._started = False
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._timers: list[asyncio.TimerHandle] = []

    @property
    def run_s(self) -> float:
        return boot_clock() - self._handed_at if self._started else 0

    def record(self, kind: str, /, **fields: Any) -> None:
        if kind in ("artifact", "value") and "number" in fields:
            self.new_results.append(fields["number"])
        self._append(kind, self._mask(fields))

    def record_output(self, stream: str, text: str) -> None:
        if safe_text := self.masker.feed(stream, text) if self.masker else text:
            self._append(stream, {"text": safe_text})

    def flush_output(self) -> None:
        for stream, text in self.masker.flush() if self.masker else ():
            self._append(stream, {"text": text})

    def ask(self, prompt: Prompt) -> None:
        self._withdraw_prompt()
        self.prompt = prompt
        if self.stop_reason:  # A debugger takes an interrupt for a reason to ask again.
            prompt.close({})
            return
        self.flush_output()
        self.record(
            "prompt", number=prompt.number, prompt=prompt.text, is_password=prompt.is_password
        )

    def _withdraw_prompt(self) -> None:
        if self.prompt:
            self.prompt.close(None)

    def note_readings(self, gpus: list[Gpu]) -> None:
        watch, process = self.idle_gpus, self._process if self._started else None
        if watch and process and (warning := watch.note(gpus, process.cpu_seconds)):
            self.record("notice", level="warning", message=warning)

    def drop_collected(self, numbers: list[int]) -> None:
        for number in numbers:
            with contextlib.suppress(OSError):
                (self.outbox / str(int(number))).unlink()

    def hand_to(self, process: Process, *, is_warm: bool = False) -> None:
        """Name the process that runs the job. A warm one holds variables worth keeping."""
        self._process, self._process_is_warm = process, is_warm
        self._handed_at = boot_clock()

    def mark_started(self, worker_id: str | None = None) -> None:
        self._started = True
        self.journal.append("started", announce=False, worker=worker_id)
        self._call_later(_ANNOUNCE_START_S, lambda: self._on_growth(self))
        if self.timeout_s:
            self._call_later(self.timeout_s, lambda: self.stop("timed_out"))
        self._interrupt_if_stopped()

    def _interrupt_if_stopped(self) -> None:
        """Before its start a worker would ignore the signal, so it comes no sooner."""
        if self.stop_reason and self._started and self._process:
            self._process.interrupt(self._handed_at if self._process_is_warm else 0)

    def stop(self, reason: str, *, force: bool = False) -> None:
        """Interrupt the job, and kill it if it does not obey in time or if ``force`` is set."""
        is_first_request = self.stop_reason is None
        if is_first_request:
            self.stop_reason = reason
            self.stopped.set_result(None)
            self._withdraw_prompt()
        if self._process is None:
            return
        if force or not (self._started or self._process_is_warm):
            self._process.kill()
        elif is_first_request:
            self._call_later(STOP_GRACE_S, self._process.kill)
            self._interrupt_if_stopped()

    def raise_if_stopped(self) -> None:
        if self.stop_reason:
            raise SetupError(self.stop_reason)

    async def unless_stopped(self, work: Awaitable[T]) -> T:
        """Wait for something that is not a process, and so would not notice a cancel."""
        task = asyncio.ensure_future(work)
        either: list[asyncio.Future[Any]] = [task, self.stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            task.cancel()
            self.raise_if_stopped()
        return task.result()

    @contextlib.asynccontextmanager
    async def holding(self, lock: asyncio.Lock) -> AsyncIterator[None]:
        await self.unless_stopped(lock.acquire())
        try:
            yield
        finally:
            lock.release()

    def release_process(self) -> None:
        """Note that the job's code has finished; a warm process lives on without it."""
        self._withdraw_prompt()
        for timer in self._timers:
            timer.cancel()
        if self._process and self.stop_reason:
            # A child that ignored SIGINT would go on holding the GPU.
            self._process.kill_children(started_after=self._handed_at)
            self._process.kill_strays(f"JUNGLEGRID_JOB_ID={self.id}", self._handed_at)
        self._process = None

    def judge(self, outcome: Outcome) -> Outcome:
        """Put the reason for which we stopped the job in place of how it happened to die."""
        if self.journal.write_error:
            cause = self.journal.write_error.strerror
            message = f"The runner could not keep the job's output: {cause}. Free some disk space."
            return Outcome("disk_full", outcome.exit_code, message)
        if self.stop_reason:
            return Outcome(self.stop_reason, outcome.exit_code)
        return outcome

    def end(self, outcome: Outcome, *, worker_died: bool = False, **names: list[str]) -> None:
        self.flush_output()
        self.ended = True
        fields = self._mask(outcome._asdict())
        self.journal.append("ended", worker_died=worker_died, **{**fields, **names})

    def _mask(self, fields: dict[str, Any]) -> dict[str, Any]:
        masker = self.masker
        if masker is None:
            return fields
        return {k: v if k in _OWN_WORDS else masker.mask(v) for k, v in fields.items()}

    def _append(self, kind: str, fields: dict[str, Any]) -> None:
        self.journal.append(kind, **fields)
        if self.journal.write_error and not self.stop_reason:
            self.stop("disk_full", force=True)

    def _call_later(self, delay_s: float, callback: Callable[[], None]) -> None:
        self._timers.append(asyncio.get_running_loop().call_later(delay_s, callback))
