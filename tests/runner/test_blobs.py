"""A machine's store, answered by the test in the orchestrator's place."""

import asyncio
import random

import pytest

from jupyter_junglegrid.runner.files.blobs import Blobs
from jupyter_junglegrid.runner.job import Job, SetupError
from jupyter_junglegrid.runner.protocol.frames import PIECE_BYTES
from jupyter_junglegrid.runner.protocol.pieces import answer_from

LARGE = random.Random(0).randbytes(10 * PIECE_BYTES + 5)
SPEC = {"blobs": {"owner": "me", "spool": None}}


class Source:
    def __init__(self, folder):
        self._folder, self._blobs, self.jobs, self.sent_bytes = folder, Blobs(folder), [], 0

    async def get(self, digest, content, name="x", stalls_at=None):
        def ask(number, offset, unless):
            if stalls_at is None or offset < stalls_at:
                answer = answer_from(self._folder / number, offset, unless)
                self.sent_bytes += len(answer.body)
                asyncio.get_running_loop().call_soon(job.inbox.deliver, number, offset, answer)

        (self._folder / digest).write_bytes(content)
        self.jobs.append(job := Job(f"job{len(self.jobs)}", self._folder, lambda _: None))
        job.inbox.attach(ask, is_paced=True)
        try:
            folder = await self._blobs.get(job, SPEC, {digest: len(content)}, "", {digest: name})
        finally:
            job.journal.delete()
        assert (folder / digest).read_bytes() == content

    async def stall(self, digest, content, at):
        """Return a fetch that has got this far, and gets no further."""
        fetch = asyncio.create_task(self.get(digest, content, stalls_at=at))
        while self.sent_bytes < at:  # noqa: ASYNC110
            await asyncio.sleep(0)
        for _ in range(100):
            await asyncio.sleep(0)
        return fetch


@pytest.mark.parametrize(
    ("changed", "sent_bytes"),
    [
        (LARGE[:300_000] + b"!" + LARGE[300_001:], PIECE_BYTES),
        (LARGE + b"more", 9),
        (LARGE[:-7], 0),
        (b"!" + LARGE, len(LARGE) + 1),
    ],
    ids=["changed", "longer", "shorter", "shifted"],
)
async def test_only_the_pieces_that_differ_from_the_last_version_come(
    tmp_path, changed, sent_bytes
):
    source = Source(tmp_path)
    await source.get("old", LARGE)
    await source.get("new", changed)
    assert source.sent_bytes - len(LARGE) == sent_bytes


@pytest.mark.parametrize("damaged", [0, 1])
async def test_a_stopped_fetch_resumes_from_those_pieces_that_are_sound(tmp_path, damaged):
    source = Source(tmp_path)
    fetch = await source.stall("blob", LARGE, 4 * PIECE_BYTES)
    source.jobs[0].stop("cancelled")
    with pytest.raises(SetupError):
        await fetch
    with (tmp_path / "blobs/me/blob.part").open("r+b") as remnant:
        remnant.write(b"damage" * damaged)
    await source.get("blob", LARGE)
    assert source.sent_bytes == len(LARGE) + damaged * PIECE_BYTES
    assert [path.name for path in (tmp_path / "blobs/me").iterdir()] == ["blob"]


async def test_a_blob_that_a_power_cut_left_short_comes_again(tmp_path):
    source = Source(tmp_path)
    await source.get("blob", LARGE)
    (tmp_path / "blobs/me/blob").write_bytes(b"")
    await source.get("blob", LARGE)


async def test_a_job_waits_for_anothers_fetch_only_of_the_same_blob_and_takes_it_over(tmp_path):
    source = Source(tmp_path)
    first = await source.stall("blob", LARGE, PIECE_BYTES)
    second = asyncio.create_task(source.get("blob", LARGE))
    await source.get("small", b"16 bytes, or so.", "y")
    assert (first.done(), second.done()) == (False, False)
    source.jobs[0].stop("cancelled")
    await asyncio.wait([first])
    await second
    assert first.exception() and source.sent_bytes == len(LARGE) + 16
