"""What a runner sends is untrusted. Here the test joins as one, and misbehaves."""

import hashlib
import json
import re
import struct

import pytest

from jupyter_junglegrid.runner import diagnostics, frames
from jupyter_junglegrid.runner.gpus.telemetry import Telemetry
from tests.waiting import wait_until


class ScriptedRunner:
    def __init__(self, installation, report):
        self._installation = installation
        program = installation.http("POST", "invites", json={"name": "rogue"}).json()["python"]
        invite = re.search(r"jg_invite_\w+", program)[0]
        self._token = installation.http("POST", "runner/join", token=invite).json()["token"]
        self._link = "runner/links/" + self._post("runner/links").json()["link_id"]
        self._sent = self._received = 0
        self._decoder, self._inbox = frames.Decoder(), []
        self.send("hello", protocol=frames.PROTOCOL_VERSION, jobs=[], diagnostics=report)
        self.expect("ping")
        self.send("pong")

    def take_job(self):
        job = self._installation.client.submit("pass", target="rogue")
        assert self.expect("run").fields["job"] == job.id
        return job

    def send(self, kind, body=b"", **fields):
        self.send_bytes(frames.encode(kind, body, **fields))

    def send_bytes(self, data):
        answer = self._post(f"{self._link}/up?offset={self._sent}", content=data)
        self._sent += len(data)
        return answer

    def send_records(self, job_id, *records, offset=0):
        body = b"".join(json.dumps({"time": 1, **record}).encode() + b"\n" for record in records)
        self.send("records", body, job=job_id, offset=offset)

    def expect(self, kind):
        while not (found := [frame for frame in self._inbox if frame.kind == kind]):
            data = (
                self._post(f"{self._link}/down?offset={self._received}").raise_for_status().content
            )
            self._received += len(data)
            self._inbox += self._decoder.feed(data)
        self._inbox.remove(found[0])
        return found[0]

    def _post(self, route, **options):
        return self._installation.http("POST", route, token=self._token, **options)


ENDED = {
    "kind": "ended",
    "reason": "completed",
    "exit_code": 0,
    "message": "",
    "worker_died": False,
}


def text(words):
    return {"kind": "stdout", "text": words}


def artifact(path, content=b"x"):
    digest = hashlib.sha256(content).hexdigest()
    return {"kind": "artifact", "number": 0, "path": path, "size": len(content), "sha256": digest}


@pytest.fixture(scope="module")
def report(shared):
    return diagnostics.collect(shared.root, Telemetry())


@pytest.fixture
def rogue(shared, report):
    return ScriptedRunner(shared, report)


@pytest.mark.parametrize(
    "path", ["../x", "/etc/x", "a/../../x", "..\\x", "C:x", "a//b", "", "a\0b"]
)
def test_an_artifact_path_cannot_leave_its_folder(rogue, path):
    job = rogue.take_job()
    rogue.send_records(job.id, artifact(path), ENDED)
    assert job.wait().artifacts() == []
    assert any("no safe place" in event["message"] for event in job.events())


@pytest.mark.parametrize(("piece", "cause"), [(b"y", "checksum"), (b"xx", "all of it")])
def test_an_artifact_that_is_not_as_announced_fails_the_job(rogue, piece, cause):
    job = rogue.take_job()
    rogue.send_records(job.id, artifact("a"), ENDED)
    rogue.expect("read")
    rogue.send("piece", piece)
    assert (job.wait().status, job.artifacts()) == ("failed", [])
    assert any(cause in event["message"] for event in job.events())


def test_records_for_another_machines_job_are_ignored(shared, rogue):
    gate = shared.gate()
    foreign, own = shared.client.submit(f"{gate.wait}\nprint('true')"), rogue.take_job()
    rogue.send_records(foreign.id, text("forged"), ENDED)
    rogue.send("missing", job=foreign.id, cause="forged")
    rogue.send_records(own.id, ENDED)
    own.wait()
    gate.open()
    assert (foreign.wait().status, foreign.logs()) == ("completed", "true\n")


def test_repeated_records_count_once_and_unreadable_ones_are_named(rogue):
    job = rogue.take_job()
    first = [text("a"), {"kind": "stdout", "text": 5}]
    rogue.send_records(job.id, *first)
    rogue.send_records(job.id, *first, text("b"), ENDED)
    assert job.wait().logs() == "ab"
    assert sum("could not be read" in event["message"] for event in job.events()) == 1


def test_a_gap_in_the_journal_fails_the_job(rogue):
    job = rogue.take_job()
    rogue.send_records(job.id, text("a"), offset=100)
    assert "skipped" in job.wait().info["status_message"]


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\n",
        struct.pack(">2sII", b"JG", 2, 1 << 31),
        frames.encode("records", job=[]),
    ],
)
def test_nonsense_ends_the_link_and_nothing_else(shared, rogue, data):
    wait_until(lambda: shared.machine("rogue")["state"] == "ready")
    rogue.send_bytes(data)
    wait_until(lambda: shared.machine("rogue")["state"] == "offline")
    assert rogue.send_bytes(b"more").status_code == 404
    assert shared.client.submit("6 * 7").wait().logs() == "42\n"
