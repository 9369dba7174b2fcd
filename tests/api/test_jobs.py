"""The orchestrator's routes, as an outside client and the Python client use them."""

import hashlib

import httpx
import psutil
import pytest

import jupyter_junglegrid
from jupyter_junglegrid import JungleGridError
from jupyter_junglegrid.api.application import ROUTES
from tests.harness.events import read_events
from tests.waiting import wait_until


@pytest.fixture(scope="module")
def shared(shared):

    return shared


@pytest.fixture(scope="module")
def finished(shared):
    script = "seq 25; echo oops >&2; head -c 3000000 /dev/urandom > artifacts/page.html"
    return shared.client.submit(command=script, name="sample", metadata={"k": [1]}).wait()


@pytest.mark.parametrize("route", [*ROUTES, "no/such/route"])
def test_every_route_refuses_a_request_without_its_token(shared, route):
    url = f"{shared.address.url}/v1/{route.replace('{}', 'last')}"
    with httpx.Client(trust_env=False) as http:
        for method in ("GET", "POST", "DELETE"):
            for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer jg_x"}):
                answer = http.request(
                    method, url, headers={k: v.strip() for k, v in headers.items()}
                )
                assert (answer.status_code, answer.json()["error"]["code"]) == (401, "UNAUTHORIZED")


def test_submit_answers_at_once_and_ignores_unknown_fields(shared):
    body = {"command": "echo", "args": ["a  b"], "image": "python:3.12", "notes": "x", "name": None}
    answer = shared.http("POST", "jobs", json=body)
    assert answer.status_code == 202
    job = shared.client.job(answer.json()["job_id"]).wait()
    assert job.logs() == "a  b\n"
    assert any("python:3.12 is not used" in event["message"] for event in job.events())


def test_a_finished_job_has_the_fields_that_clients_read(shared, finished):
    job = shared.http("GET", f"jobs/{finished.id}").json()
    expected = {"status": "completed", "phase": "completed", "name": "sample", "exit_code": 0}
    assert job.items() >= (expected | {"metadata": {"k": [1]}, "workload_type": "batch"}).items()
    assert job["created_at"] <= job["started_at"] <= job["completed_at"]
    assert None not in job.values() and "gpu_vendor" not in job


def test_an_inline_program_may_be_longer_than_linux_allows_an_argument(shared):
    text = "é" * 100_000
    python = ["python3", "-u", "-c", f"import sys; print(len('{text}'), sys.argv, __name__)", "a"]
    assert shared.client.submit(command=python).wait().logs() == "100000 ['-c', 'a'] __main__\n"
    shell = shared.client.submit(command=["bash", "-ec", f": {text}; echo $0 $1; exit 3", "a", "b"])
    assert (shell.wait().logs(), shell.exit_code) == ("a b\n", 3)
    for fields in ({"command": ["echo", text]}, {"command": "true", "env": {"A": text}}):
        with pytest.raises(JungleGridError, match="131,071 bytes"):
            shared.client.submit(**fields)


def test_a_token_in_the_environment_is_masked_and_gone_with_its_job(installation):
    gate, token = installation.gate(), "ghp_0123456789"
    installation.client.submit(gate.wait, session="one")
    body = {
        "command": "echo ${#GITHUB_TOKEN} $GITHUB_TOKEN $MAX_TOKENS",
        "environment": {"GITHUB_TOKEN": token, "MAX_TOKENS": "100000000"},
        "session": "one",
    }
    job_id = installation.http("POST", "jobs", json=body).json()["id"]
    installation.kill_orchestrator()
    gate.open()
    assert installation.client.job(job_id).wait().logs() == "14 *** 100000000\n"
    files = [path for path in installation.home.rglob("*") if path.is_file()]
    assert [path for path in files if token.encode() in path.read_bytes()] == []


def test_events_are_in_order_with_stable_ids(shared, finished):
    items = shared.http("GET", f"jobs/{finished.id}/events").json()["items"]
    types = [item["type"] for item in items if item["type"] != "job.provisioning"]
    assert types == ["job.queued", "job.starting", "job.running", "job.collecting", "job.completed"]
    assert items == finished.events()
    assert all(item[key] for item in items for key in ("id", "title", "message", "created_at"))


def test_logs_come_in_pages_by_stream_and_as_a_tail(shared, finished):
    def page(**query):
        return shared.http("GET", f"jobs/{finished.id}/logs", params=query).json()

    lines, current = [], {"next_cursor": "", "has_more": True}
    while current["has_more"]:
        current = page(stream="stdout", limit=10, cursor=current["next_cursor"])
        lines += [item["message"] for item in current["items"]]
    assert lines == [str(n) for n in range(1, 26)]
    assert page(cursor=current["next_cursor"])["items"] == []
    assert [item["message"] for item in page(stream="stdout", tail=2)["items"]] == ["24", "25"]
    assert [item["category"] for item in page(stream="stderr")["items"]] == ["workload_stderr"]


def test_the_live_stream_resumes_after_the_last_event_seen(shared):
    gate = shared.gate("live")
    job = shared.client.submit(f"print('a')\n{gate.wait}\nprint('b')\nraise SystemExit(3)")
    url = f"{shared.address.url}/v1/jobs/{job.id}/logs/live"
    with httpx.Client(
        headers={"Authorization": f"Bearer {shared.address.token}"}, trust_env=False, timeout=60
    ) as http:
        with http.stream("GET", url) as first:
            cursor = next(
                id_ for _, data, id_ in read_events(first) if "\n" in data.get("text", "")
            )
        gate.open()
        with http.stream("GET", url, headers={"Last-Event-ID": cursor}) as second:
            events = list(read_events(second))
    assert "".join(data["text"] for name, data, _ in events if name == "stdout") == "b\n"
    name, data, _ = events[-1]
    assert (name, data["exit_code"], data["timed_out"]) == ("terminal", 3, False)


def test_an_artifact_matches_its_checksum_and_is_never_served_as_a_page(shared, finished):
    (artifact,) = shared.http("GET", f"jobs/{finished.id}/artifacts").json()["artifacts"]
    answer = shared.http("GET", f"jobs/{finished.id}/artifacts/{artifact['artifact_id']}/content")
    assert (artifact["size_bytes"], artifact["content_type"]) == (3_000_000, "text/html")
    assert hashlib.sha256(answer.content).hexdigest() == artifact["sha256"]
    assert answer.headers["content-type"] == "application/octet-stream"


def test_jobs_are_listed_newest_first_in_pages(shared):
    ids = [shared.client.submit(command=["true"]).id for _ in range(12)]
    first = shared.http("GET", "jobs?limit=7").json()
    second = shared.http("GET", f"jobs?limit=5&cursor={first['next_cursor']}").json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]
    assert {shared.client.job(job_id).wait().status for job_id in ids} == {"completed"}


def test_a_job_that_waits_for_its_machine_is_listed_as_provisioning(installation):
    runner = psutil.Process(int((installation.join("box") / "pid").read_text()))
    runner.kill()
    wait_until(lambda: installation.machine("box")["state"] == "offline")
    job = installation.client.submit(command="true", target="box")

    def listed(status):
        return [found.id for found in installation.client.jobs(status=status)]

    assert wait_until(lambda: listed("provisioning")) == listed("Pending") == [job.id]
    assert listed("starting") == listed("running") == []


def test_cancelling_a_finished_job_changes_nothing(shared, finished):
    answer = shared.http("POST", f"jobs/{finished.id}/cancel")
    assert answer.status_code == 200
    assert (answer.json()["cancelled"], answer.json()["status"]) == (False, "completed")


def test_an_idempotency_key_makes_one_job(shared):
    def submit(word):
        headers = {"Idempotency-Key": "once"}
        return shared.http("POST", "jobs", json={"command": ["echo", word]}, headers=headers)

    assert submit("a").json()["id"] == submit("a").json()["id"]
    assert submit("b").status_code == 409


def test_a_request_for_an_amd_gpu_never_runs_on_the_cpu(installation):
    for asking in ({"gpu_vendor": "AMD"}, {"runtime": "rocm"}):
        with pytest.raises(JungleGridError, match="asks for an AMD GPU"):
            installation.client.submit("print('ran')", **asking)
    assert installation.client.jobs() == []


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "JSON"),
        (b"[]", 400, "object"),
        (b'{"code": "\xff"}', 400, "UTF-8"),
        (b'{"metadata": {"a": ' + b"[" * 100_000, 400, "JSON"),
        (b"", 400, "Give one of"),
        (b'{"code": "1", "command": "true"}', 400, "only one of"),
        (b'{"command": 5}', 400, "command"),
        (b'{"command": ["a\\u0000"]}', 400, "NUL"),
        (b'{"code": "1", "timeout_seconds": -1}', 400, "timeout_seconds"),
        (b'{"code": "1", "environment": {"A=B": "c"}}', 400, "environment"),
        (b'{"code": "1", "provider_target": ","}', 400, "no target"),
        (b'{"script": {"filename": "../x.py", "text": ""}}', 400, "filename"),
        (b'{"code": "' + b"1" * (2 << 20) + b'"}', 413, "limit"),
        (b" " * (5 << 20), 413, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_submit_is_refused_with_its_cause(shared, body, status, words):
    answer = shared.http("POST", "jobs", content=body)
    assert answer.status_code == status
    assert words in answer.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("jobs/nothing", 404),
        ("jobs/%00", 404),
        ("jobs/%ff", 400),
        ("jobs?limit=0", 400),
        ("jobs?cursor=x", 400),
        ("jobs?status=sleepy", 400),
        ("jobs/{}/logs?cursor=3", 400),
        ("jobs/{}/logs/live?cursor=99999999999", 400),
        ("jobs/{}/artifacts/..%2Flog.jsonl/content", 404),
        ("jobs/{}/cancel", 405),
    ],
)
def test_a_bad_read_is_refused_with_a_code(shared, finished, path, status):
    answer = shared.http("GET", path.format(finished.id))
    assert answer.status_code == status
    assert answer.json()["code"] == answer.json()["error"]["code"]


def test_the_client_refuses_a_keyword_that_the_api_would_ignore(shared):
    with pytest.raises(JungleGridError, match="gpu_type"):
        shared.client.submit("1", gpu="MI300X")


def test_the_queue_has_a_limit(installation):
    installation.configure(Orchestrator_max_unfinished_jobs=1)
    installation.client.submit(command="sleep 600")
    with pytest.raises(JungleGridError, match="limit") as refusal:
        installation.client.submit(command="true")
    assert refusal.value.code == "QUEUE_FULL"


def test_wait_gives_up_at_its_timeout_and_a_job_stops_at_its_own(shared):
    job = shared.client.submit(command="echo begun; sleep 600")
    wait_until(job.logs)
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.05)
    assert job.cancel(force=True)
    assert (job.wait().status, job.exit_code) == ("cancelled", 137)
    assert shared.client.submit(command="sleep 600", timeout="0.1s").wait().info["timed_out"]


def test_the_public_names_can_all_be_imported():
    assert all(getattr(jupyter_junglegrid, name) for name in jupyter_junglegrid.__all__)
