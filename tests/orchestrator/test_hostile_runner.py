"""What a runner sends is untrusted. Here the test joins as one, and misbehaves."""

import contextlib
import hashlib
import json
import re
import struct

import pytest

from jupyter_junglegrid.model.request import MAX_NAMES
from jupyter_junglegrid.orchestrator.state.store import Store
from jupyter_junglegrid.runner import diagnostics
from jupyter_junglegrid.runner.gpus.telemetry import Telemetry
from jupyter_junglegrid.runner.protocol import frames
from jupyter_junglegrid.spool import Spool, digest_of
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

    def take_job(self, **fields):
        job = self._installation.client.submit("pass", target="rogue", **fields)
        assert self.expect("run").fields["job"] == job.id
        return job

    def send(self, kind, body=b"", **fields):
        self.send_bytes(frames.encode(kind, body, **fields))

    def send_bytes(self, data):
        answer = self._post(f"{self._link}/up?offset={self._sent}", content=data)
        self._sent += len(data)
        return answer

    def send_records(self, job_id, *records, offset=0):
        body = b"".join(frames.to_json({**record, "time": 1}) + b"\n" for record in records)
        self.send("records", body, job=job_id, offset=offset)

    def answer_read(self, piece):
        """Return the number of the result that was asked for."""
        asked = self.expect("read").fields
        self.send("piece", piece, of=[asked["job"], asked["number"], asked["offset"]])
        return asked["number"]

    def ask_for_inputs(self, job_id, *wants):
        """Return all the bytes that these wants, each a job, a number and an offset, bring."""
        # One that is always answered marks the end.
        for job, number, offset in (*wants, (job_id, 999, 0)):
            self.send("want", job=job, number=number, offset=offset)
        brought = b""
        while (frame := self.expect("input")).fields["number"] != 999:
            brought += frame.body
        return brought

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


def value(name, number):
    return {"kind": "value", "name": name, "number": number, "size": 1}


def spool(installation, content):
    """Return a variable whose value is stored in the orchestrator."""
    digest = digest_of([content])
    Spool(installation.home).write(digest, len(content), [content])
    return {"name": "given", "digest": digest, "size": len(content)}


def frame_with_header(header):
    return struct.pack(">2sII", b"JG", len(header), 0) + header


@pytest.fixture(scope="module")
def report(shared):
    return diagnostics.collect(shared.root, Telemetry())


@pytest.fixture
def rogue(shared, report):
    yield ScriptedRunner(shared, report)
    shared.http("DELETE", "machines/rogue?force=true")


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
    rogue.answer_read(piece)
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


def test_a_number_that_is_used_again_names_the_first_file_only(rogue):
    job = rogue.take_job(outputs=["wanted"])
    rogue.send_records(job.id, artifact("a"), artifact("b", b"other"), value("wanted", 0), ENDED)
    rogue.answer_read(b"x")
    assert [(a.filename, a.read_bytes()) for a in job.wait().artifacts()] == [("a", b"x")]
    assert not job.info.get("values")


def test_a_value_that_was_not_asked_for_is_not_taken(rogue):
    job = rogue.take_job(outputs=["wanted"])
    rogue.send_records(job.id, value("print", 0), value("../x", 1), value("wanted", 2), ENDED)
    assert rogue.answer_read(b"x") == 2
    assert list(job.wait().info["values"]) == ["wanted"]


def test_withdrawing_deletes_only_that_artifact_of_that_job(shared, rogue):
    job = rogue.take_job()
    paths = ["../../store.sqlite", str(shared.home / "store.sqlite"), "", "*", "b"]
    withdrawals = [{"kind": "withdrawn", "path": path} for path in paths]
    rogue.send_records(job.id, artifact("a"), artifact("b") | {"number": 1}, *withdrawals, ENDED)
    rogue.answer_read(b"x")
    assert [found.filename for found in job.wait().artifacts()] == ["a"]
    assert job.status == "completed" and (shared.home / "store.sqlite").exists()


def test_a_runner_gets_only_its_own_jobs_blobs_and_each_piece_once(shared, rogue):
    own, other, gate = spool(shared, b"own"), spool(shared, b"other"), shared.gate("blobs")
    foreign, job = shared.client.submit(gate.wait), rogue.take_job(variables=[own])
    wants = [(foreign.id, own["digest"], 0), (job.id, other["digest"], 0), (job.id, 0, 0)]
    assert rogue.ask_for_inputs(job.id, *wants) == b""
    wants = [(job.id, own["digest"], offset) for offset in (0, 0, 1, 2)]
    assert rogue.ask_for_inputs(job.id, *wants) == b"own"
    gate.open()


def test_what_a_borrowed_machine_calls_its_packages_is_installed_nowhere_else(shared, rogue):
    job = rogue.take_job(session="moves")
    pins = ["no-such-package --no-index"]
    rogue.send_records(job.id, {"kind": "packages", "pins": pins}, ENDED)
    job.wait()
    shared.cli("runner", "remove", "rogue")
    moved = shared.client.submit("6 * 7", session="moves", target="local").wait()
    assert moved.logs() == "42\n"
    assert "packages" not in json.dumps(moved.events())


def test_a_session_remembers_only_so_many_names(shared, rogue):
    for first in (0, MAX_NAMES):
        job = rogue.take_job(session="names")
        names = [f"n{number}" for number in range(first, first + MAX_NAMES)]
        rogue.send_records(job.id, ENDED | {"assigned": names, "received": names})
        assert len(job.wait().info.get("received", ())) <= 100
    with contextlib.closing(Store(shared.home / "store.sqlite")) as store:
        (session,) = (session for session in store.sessions() if session.name == "names")
    assert len(session.variables) == MAX_NAMES


def test_an_end_that_cannot_be_read_still_ends_the_job(rogue):
    job = rogue.take_job()
    rogue.send_records(job.id, ENDED | {"assigned": ["n"] * (MAX_NAMES + 1)})
    assert "misbehaved" in job.wait(60).info["status_message"]


def test_text_that_is_not_unicode_cannot_stop_a_job_from_being_stored(rogue):
    job = rogue.take_job()
    header = json.dumps({"kind": "missing", "job": job.id, "cause": "a\ud800"})
    rogue.send_bytes(frame_with_header(header.encode()))
    assert "a?" in job.wait(60).info["status_message"]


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
        frames.encode("want", job="a", number="../../store.sqlite", offset=0),
        frame_with_header(b'{"kind": "readings", "gpus": [{"power_w": NaN}]}'),
    ],
)
def test_nonsense_ends_the_link_and_nothing_else(shared, rogue, data):
    wait_until(lambda: shared.machine("rogue")["state"] == "ready")
    rogue.send_bytes(data)
    wait_until(lambda: shared.machine("rogue")["state"] == "offline")
    assert rogue.send_bytes(b"more").status_code == 404
    assert shared.client.submit("6 * 7").wait().logs() == "42\n"
