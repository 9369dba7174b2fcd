"""The calls that each family of Jungle Grid's clients makes, in order, and the fields it reads."""

from urllib.parse import urlsplit

from tests.api.outside import (
    FINAL,
    begin_upload,
    create_key,
    open_api,
    read,
    refusal,
    stdout_of,
    wait_for_end,
)
from tests.harness.events import read_events
from tests.harness.installation import Gate
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until

NULLABLE = {"next_cursor", "actual_cost_usd", "size_bytes", "managed_capacity_available"}
JOB = {"workload_type": "batch", "image": "python:3.12"}


def nulls_in(value, name=""):
    if isinstance(value, dict):
        return set().union(*(nulls_in(inner, key) for key, inner in value.items()))
    if isinstance(value, list):
        return set().union(*(nulls_in(inner, name) for inner in value))
    return {name} if value is None else set()


def unwrap(answer):
    """Open the envelope as strictly as MCP's output schemas do."""
    assert answer.is_success, answer.text
    envelope = answer.json()
    assert (set(envelope), envelope["ok"]) == ({"ok", "data"}, True)
    assert nulls_in(envelope) <= NULLABLE
    return envelope["data"]


def wait_on_twin(api, job_id):
    wait_until(lambda: unwrap(api.get(f"/v1/mcp/jobs/{job_id}"))["status"] in FINAL)
    return unwrap(api.get(f"/v1/mcp/jobs/{job_id}"))


def test_mcp(api, anonymous):
    estimate = unwrap(api.post("/v1/mcp/jobs/estimate", json={"workload_type": "inference"}))
    assert estimate["available"] is True
    assert set(estimate["estimated_cost_usd"]) == {"min", "max"}
    request = {
        **JOB,
        "name": "mcp",
        "command": ["sh", "-c"],
        "args": ["echo $WORD | tee artifacts/out.txt"],
        "environment": {"WORD": "hello"},
        "expected_artifacts": ["/workspace/artifacts/out.txt"],
        "optimize_for": "balanced",
    }
    submitted = unwrap(api.post("/v1/mcp/jobs", json=request))
    assert {"status", "queued_at", "submitted_at", "status_message"} <= set(submitted)
    job = wait_on_twin(api, submitted["job_id"])
    assert (job["status"], job["artifacts_ready"]) == ("completed", True)
    assert [row["job_id"] for row in unwrap(api.get("/v1/mcp/jobs?limit=10"))["jobs"]] == [
        job["id"]
    ]
    path = f"/v1/mcp/jobs/{job['id'].replace('_', '%5F')}"
    (line,) = unwrap(api.get(f"{path}/logs?limit=100"))["items"]
    assert (line["message"], line["timestamp"]) == ("hello", line["created_at"])
    (artifact,) = unwrap(api.get(f"{path}/artifacts"))["artifacts"]
    assert {"id", "name", "mime_type", "uploaded_at"} <= set(artifact)
    link = unwrap(api.post(f"{path}/artifacts/{artifact['artifact_id']}/download"))
    assert (link["artifact_name"], link["size_bytes"]) == ("out.txt", 6)
    assert anonymous.get(link["download_url"]).text == "hello\n"
    assert unwrap(api.post(f"{path}/cancel", json={"reason": "done"}))["cancelled"] is False


def test_older_mcp_reads_the_live_stream(api):
    request = {**JOB, "command": "sh", "args": ["-c", "echo a; echo b >&2; exit 3"]}
    job_id = read(api.post("/v1/jobs", json=request), 202)["job_id"]
    headers = {"Accept": "text/event-stream"}
    with api.stream("GET", f"/v1/jobs/{job_id}/logs/live", headers=headers) as live:
        events = [(name, data) for name, data, _ in read_events(live)]
    assert "".join(data["text"] for name, data in events if name == "stdout") == "a\n"
    name, last = events[-1]
    assert (name, last["exit_code"], last["timed_out"]) == ("terminal", 3, False)
    runtime = read(api.get(f"/v1/jobs/{job_id}/runtime"))
    assert (runtime["exit_code"], runtime["stdout_tail"], runtime["stderr_tail"]) == (
        3,
        "a\n",
        "b\n",
    )
    assert {part["state"] for part in runtime["runtime_availability"].values()} == {"available"}


def test_langflow(api):
    request = {**JOB, "workload_type": "fine_tuning", "name": "flow", "command": "sleep 600"}
    assert unwrap(api.post("/v1/mcp/jobs/estimate", json=request))["can_submit"] is True
    job_id = unwrap(api.post("/v1/mcp/jobs", json=request))["job_id"]
    assert unwrap(api.get(f"/v1/mcp/jobs/{job_id}/logs?tail=50&stream=all"))["items"] == []
    assert unwrap(api.post(f"/v1/mcp/jobs/{job_id}/cancel", json={"reason": "no"}))["cancelled"]
    job = wait_on_twin(api, job_id)
    assert (job["status"], job["workload_type"]) == ("cancelled", "fine-tuning")
    assert refusal(api.get("/v1/mcp/jobs/job_none")) == (404, "NOT_FOUND")


def test_activepieces(api, receiver):
    assert read(api.get("/v1/jobs?limit=1"))["jobs"] == []
    request = {**JOB, "command": "echo", "args": ["hi"], "callback_url": receiver.url}
    request |= {"constraints": {"max_price_per_hour": 2.5, "cost_priority": "high"}}
    job = wait_for_end(api, read(api.post("/v1/jobs", json=request), 202)["job_id"])
    assert wait_until(lambda: receiver.calls)[0]["body"]["event"] == "job.completed"
    assert read(api.get("/v1/jobs?status=completed"))["jobs"][0]["id"] == job["id"]
    for status in ("pending", "provisioning", "starting", "rejected"):
        assert read(api.get(f"/v1/jobs?status={status}"))["jobs"] == []


def test_activepieces_with_uploads(api, base_url, anonymous):
    ticket = begin_upload(api, "a.txt", content_type="text/plain", kind="input")
    headers = {"Authorization": f"Bearer {ticket['token']}", "Content-Type": "text/plain"}
    read(anonymous.request(ticket["method"], ticket["upload_url"], content=b"up", headers=headers))
    read(api.post(base_url + urlsplit(ticket["complete_url"]).path))
    request = {
        **JOB,
        "command": "cat inputs/a.txt",
        "input_files": [{"input_id": ticket["input_id"]}],
    }
    job = wait_on_twin(api, unwrap(api.post("/v1/mcp/jobs", json=request))["job_id"])
    assert stdout_of(api, job) == "up"


def test_flowise_asks_for_the_runtime_too_early(api, tmp_path):
    gate = Gate(tmp_path / "gate")
    read(api.post("/v1/jobs", json={"code": gate.wait, "session": "one"}), 202)
    request = {**JOB, "code": "for n in range(300): print(n)", "session": "one"}
    job_id = unwrap(api.post("/v1/mcp/jobs", json=request))["job_id"]
    assert (
        "runtime not available yet" in read(api.get(f"/v1/jobs/{job_id}/runtime"), 404)["message"]
    )
    assert job_id in [job["id"] for job in read(api.get("/v1/jobs?status=pending"))["jobs"]]
    gate.open()
    wait_on_twin(api, job_id)
    runtime = read(api.get(f"/v1/jobs/{job_id}/runtime"))
    assert runtime["stdout_tail"].split() == [str(n) for n in range(100, 300)]
    assert runtime["runtime_availability"]["stdout_tail"]["state"] == "truncated"


def test_openagents(api, receiver):
    blocked = {**JOB, "image": "nvidia/cuda:12.4.0-runtime-ubuntu22.04", "gpu_vendor": "amd"}
    estimate = unwrap(api.post("/v1/mcp/jobs/estimate", json=blocked))
    assert (estimate["can_submit"], estimate["screening"]["can_submit"]) == (False, False)
    assert refusal(api.post("/v1/mcp/jobs", json=blocked)) == (422, "SCREENING_BLOCKED")
    request = {**JOB, "command": ["seq", "5"], "callback": {"url": receiver.url, "auth_token": "t"}}
    job_id = unwrap(api.post("/v1/mcp/jobs", json=request))["job_id"]
    lines, events, query = [], {}, {"limit": 2}

    def poll():
        status = unwrap(api.get(f"/v1/mcp/jobs/{job_id}"))["status"]
        events.update({e["id"]: e for e in read(api.get(f"/v1/jobs/{job_id}/events"))["items"]})
        page = unwrap(api.get(f"/v1/mcp/jobs/{job_id}/logs", params=query))
        lines.extend(item["message"] for item in page["items"])
        query["cursor"] = page["next_cursor"]
        return status in FINAL and not page["has_more"]

    wait_until(poll)
    assert lines == list("12345")
    assert [event["type"] for event in events.values()].count("job.completed") == 1
    assert wait_until(lambda: receiver.calls)[0]["headers"]["Authorization"] == "Bearer t"


def test_substrata(installation):
    install_rocm_smi(installation.bin)
    request = {
        "workload_type": "embedding",
        "command": ["sh", "-c", 'echo "$PROMPT"; echo noise >&2'],
        "environment": {"PROMPT": "x" * 8000, "EMPTY": ""},
        "resources": {"gpu": True, "gpu_count": 1, "gpu_vendor": "AMD"},
        "metadata": {"client_request_id": "r1"},
    }
    with open_api(installation.address.url, create_key(installation)["key"]) as api:
        job_id = read(api.post("/v1/jobs", json=request), 202)["job_id"]
        (row,) = read(api.get("/v1/jobs?limit=20"))["jobs"]
        assert (row["job_id"], row["metadata"]) == (job_id, {"client_request_id": "r1"})
        job = wait_for_end(api, job_id)
        assert (job["status"], job["provider"], job["gpu_vendor"]) == ("completed", "local", "amd")
        unasked = read(api.post("/v1/jobs", json={"command": "true"}), 202)["job_id"]
        assert wait_for_end(api, unasked)["gpu_vendor"] == "amd"
        assert stdout_of(api, job) == "x" * 8000


def test_outreach(api, anonymous):
    read(api.get("/v1/jobs?limit=1"))
    script = "mkdir artifacts/out; echo {} > artifacts/out/r.json; exit 1"
    job = wait_for_end(api, read(api.post("/v1/jobs", json={**JOB, "command": script}), 202)["id"])
    assert (job["execution_phase"], bool(job["failure"]["summary"])) == ("failed", True)
    path = f"/v1/jobs/{job['id']}"
    assert read(api.get(f"{path}/events?limit=1000"))["items"][-1]["type"] == "job.failed"
    assert read(api.get(f"{path}/logs?limit=1000"))["failure_highlight"] == job["status_message"]
    (artifact,) = read(api.get(f"{path}/artifacts"))["artifacts"]
    link = read(api.post(f"{path}/artifacts/{artifact['artifact_id']}/download"))
    assert (link["artifact"]["filename"], anonymous.get(link["url"]).json()) == ("out/r.json", {})


def test_forgegrid(api):
    command = {"command": "echo a && echo b"}
    assert api.get("/v1/nodes").is_success
    assert read(api.post("/v1/jobs/estimate", json={**JOB, **command}))["available"] is True
    job = wait_for_end(api, read(api.post("/v1/jobs", json={**JOB, **command}), 202)["job_id"])
    assert stdout_of(api, job) == "a\nb"


def test_the_shell_examples(api, anonymous):
    ticket = begin_upload(api, "run.py", content_type="text/x-python", kind="script")
    etag = anonymous.put(ticket["upload_url"], content=b"print(6 * 7)").headers["ETag"]
    receipt = {"token": ticket["token"], "filename": "run.py", "size_bytes": 12, "etag": etag}
    read(api.post(ticket["complete_url"], json=receipt))
    request = {**JOB, "command": "python3", "args": ["scripts/run.py"]}
    answer = api.post("/v1/jobs", json={**request, "script_files": [ticket["input_id"]]})
    assert stdout_of(api, wait_for_end(api, read(answer, 202)["job_id"])) == "42"
