"""What crosses a simulated link, in frames."""

import asyncio
import contextlib
from collections import Counter
from unittest import mock

import pytest

from jupyter_junglegrid.runner.links import connection
from jupyter_junglegrid.runner.protocol import line, pieces
from jupyter_junglegrid.runner.protocol.frames import Decoder, encode
from tests.faults import machines
from tests.faults.test_schedules import WITH_CARGO, WORK, reasons, schedule


@pytest.fixture
def sent(monkeypatch):
    """How many frames of each kind either end has sent."""

    def send(end, frame, lane=None):
        kinds[Decoder().feed(frame)[0].kind] += 1
        real(end, frame, lane)

    kinds, real = Counter(), line.Line.send
    monkeypatch.setattr(line.Line, "send", send)
    return kinds


@contextlib.contextmanager
def schedule_of_small_files():
    with schedule() as followed, mock.patch.object(pieces, "PIECE_BYTES", 4096):
        yield followed


def test_small_inputs_and_results_are_never_asked_for(sent):
    with schedule_of_small_files() as followed:
        followed.submit(WITH_CARGO | {"steps": 1}, None, pause=0)
        assert reasons(followed) == ["completed"]
    # A manifest, a file and a variable; a result and an artifact.
    assert (sent["file"], sent["want"], sent["read"]) == (5, 0, 0)


def test_a_machine_is_set_up_while_the_inputs_arrive(sent, monkeypatch):
    async def prepare_slowly(*arguments):
        wants.append(sent["want"])
        await asyncio.sleep(30)
        wants.append(sent["want"])
        return await prepare(*arguments)

    wants, prepare = [], machines.prepare_host
    monkeypatch.setattr(machines, "prepare_host", prepare_slowly)
    with schedule() as followed:
        followed.submit(WITH_CARGO, None, pause=0)
        assert reasons(followed) == ["completed"]
    assert wants == [0, sent["want"]] and sent["want"]


def test_a_runner_that_cannot_pace_is_sent_only_what_it_knows(sent, monkeypatch):
    def encode_as_released(kind, body=b"", /, **fields):
        fields.pop("can_pace", None)
        return encode(kind, body, **fields)

    monkeypatch.setattr(connection, "encode", encode_as_released)
    with schedule() as followed:
        followed.submit(WITH_CARGO, None, pause=0)
        assert reasons(followed) == ["completed"]
    assert sent["want"] and sent["read"] and not sent.keys() & {"pace", "part", "got", "file"}


def test_parts_that_come_twice_count_once(sent, monkeypatch):
    monkeypatch.setattr(line, "_UNPACED_BYTES", 0)
    with schedule() as followed:
        followed.duplicate_frames(frames=10_000, pause=0)
        followed.submit(WITH_CARGO, None, pause=0)
        assert reasons(followed) == ["completed"]
    assert sent["got"] > 10


def test_a_job_finds_a_silent_drop_soon_and_says_so():
    with schedule() as followed:
        followed.world.network.cut(is_silent=True)
        followed.world.network.is_up = False
        followed.submit(WORK, None, pause=8)
        (job,) = followed.world.orchestrator.state.jobs.unfinished.values()
        assert job.status_message == "Reconnecting to borrowed."
        assert reasons(followed) == ["completed"]
