"""A download can be interrupted, and nothing that has crossed the link crosses it again."""

import contextlib
import hashlib
import random

import pytest

from tests.harness.kernel import Kernel
from tests.harness.relay import Relay
from tests.waiting import wait_until

JG = "%%junglegrid -t box"
MB = 1 << 20
SIZE = 24 * MB
# More than can be on its way when a download is stopped.
SLACK = 10 * MB


@pytest.fixture(scope="module")
def relay(shared):
    with contextlib.closing(Relay(int(shared.address.url.rpartition(":")[2]))) as relay:
        shared.join("box", "--url", f"http://127.0.0.1:{relay.port}")
        yield relay


@pytest.fixture(scope="module")
def notebook(shared, relay):
    with contextlib.closing(Kernel(shared)) as kernel:
        kernel.run("import hashlib, random")
        yield kernel


def checksum(seed):
    return hashlib.sha256(random.Random(seed).randbytes(SIZE)).hexdigest()


def interrupt_halfway(notebook, shared, relay, code):
    halfway = relay.carried_bytes + SIZE // 2
    cell = hold_while_collecting(shared, relay, lambda: notebook.start(code))
    relay.hold_at_bytes = halfway
    wait_until(lambda: relay.carried_bytes >= halfway)
    notebook.interrupt()
    cell.finish()
    wait_until(lambda: last_step(shared).endswith("collecting -> ended on box"))
    relay.hold_at_bytes = float("inf")
    assert cell.reply["status"] == "error"
    notebook.run(f"{JG}\npass")
    return cell


def hold_while_collecting(shared, relay, start):
    """The relay holds the download still, so that an interrupt cannot come too late."""

    def let_a_little_pass():
        relay.hold_at_bytes = relay.carried_bytes + MB // 8
        return last_step(shared).endswith("collecting on box")

    let_a_little_pass()
    started = start()
    wait_until(let_a_little_pass)
    return started


def last_step(installation):
    lines = (installation.home / "orchestrator.log").read_text().splitlines()
    return ["", *(line for line in lines if " job_" in line and " -> " in line)][-1]


def test_an_interrupted_value_resumes_when_it_is_read_and_never_comes_twice(
    notebook, shared, relay
):
    notebook.run("data = b'older'")
    began = relay.carried_bytes
    code = f"{JG} -o data\ndata = random.Random(1).randbytes({SIZE})"
    assert "with -o data." in interrupt_halfway(notebook, shared, relay, code).traceback
    assert relay.carried_bytes - began < SIZE // 2 + SLACK
    assert notebook.run("hashlib.sha256(data).hexdigest()").result == repr(checksum(1))
    assert relay.carried_bytes - began < SIZE + SLACK
    notebook.run(f"{JG} -o data\npass")
    began = relay.carried_bytes
    notebook.run(f"{JG} -o data\npass")
    assert relay.carried_bytes - began < 10_000
    assert notebook.run("hashlib.sha256(data).hexdigest()").result == repr(checksum(1))


def test_a_local_cell_stops_its_fetch_and_the_session_keeps_the_value(notebook, shared, relay):
    notebook.run(f"{JG}\nlater = random.Random(2).randbytes({SIZE})")
    began, read = relay.carried_bytes, "hashlib.sha256(later).hexdigest()"
    interrupt_halfway(notebook, shared, relay, read)
    assert relay.carried_bytes - began < SIZE // 2 + SLACK
    assert notebook.run(read).result == repr(checksum(2))


def test_an_interrupted_artifact_comes_when_it_is_named(notebook, shared, relay):
    began, path = relay.carried_bytes, shared.folder / "artifacts/a b"
    code = f"{JG}\nopen('artifacts/a b', 'wb').write(random.Random(3).randbytes({SIZE}))"
    advice = "--output 'artifacts/a b'"
    assert advice in interrupt_halfway(notebook, shared, relay, code).traceback
    assert not path.exists()
    notebook.run(f"{JG} {advice}\npass")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == checksum(3)
    assert relay.carried_bytes - began < SIZE + SLACK


def test_the_older_copy_of_an_interrupted_artifact_is_never_taken_for_it(notebook, shared, relay):
    write = "def write(data): open('artifacts/' + 'ck' * 2, 'wb').write(data)"
    notebook.run(f"{JG}\n{write}\nwrite(b'older')")
    interrupt_halfway(notebook, shared, relay, f"{JG}\nwrite(random.Random(4).randbytes({SIZE}))")
    read = "hashlib.sha256(open('artifacts/ckck', 'rb').read()).hexdigest()"
    found = [notebook.run(f"{JG}\n{read}").result, notebook.run(read).result]
    assert found == [repr(checksum(4))] * 2


def test_a_job_with_no_session_keeps_fetching_its_only_copy(shared, relay):
    request = {"command": f"head -c {SIZE} /dev/urandom >artifacts/a", "target": "box"}
    job = hold_while_collecting(shared, relay, lambda: shared.client.submit(**request))
    job.cancel()
    relay.hold_at_bytes = float("inf")
    assert job.wait().status == "completed" and job.artifacts()[0].size_bytes == SIZE
    assert any("still being fetched" in event["message"] for event in job.events())
