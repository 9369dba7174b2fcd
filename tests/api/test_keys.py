"""What an API key opens, and what it does not."""

import json

import pytest

from jupyter_junglegrid.api.application import ROUTES
from jupyter_junglegrid.commands.keys import SCOPES
from jupyter_junglegrid.model.security.keys import Scope
from jupyter_junglegrid.settings.header import SETTINGS_HEADER
from tests.api.outside import create_key, open_api, read, refusal, run, stdout_of, upload
from tests.harness.events import read_events

NEEDS = {
    "POST jobs/estimate": {"jobs:estimate"},
    "POST jobs": {"jobs:submit", "jobs:write"},
    "POST job-inputs": {"jobs:submit", "jobs:write"},
    "POST jobs/none/cancel": {"jobs:write"},
    "GET mcp/jobs": {"jobs:read"},
    "GET jobs/none/artifacts": {"jobs:read"},
    "POST jobs/none/artifacts/art_0/download": {"jobs:read"},
    "GET mcp/jobs/none/logs": {"logs:read"},
    "GET jobs/none/logs/live": {"logs:read"},
    "GET jobs/none/runtime": {"logs:read"},
    "GET nodes": set(SCOPES),
}


def test_a_key_is_shown_once_survives_a_restart_and_stops_when_revoked(installation):
    created = installation.cli("key", "create", "ci", "--target", "LOCAL,byo")
    token = created.stdout.strip()
    assert token.startswith("jg_")
    assert "run anything on this computer" in created.stderr
    installation.kill_orchestrator()
    assert installation.http("GET", "jobs", token=token).status_code == 200
    (listed,) = installation.cli_json("key", "list")
    assert (listed["name"], listed["targets"]) == ("ci", ["local", "byo"])
    assert [*listed["scopes"], "machines:access"] == list(Scope) == list(SCOPES)
    stored = b"".join(path.read_bytes() for path in installation.home.glob("*.*"))
    assert token not in json.dumps(listed) + stored.decode(errors="replace")
    assert installation.cli_json("key", "revoke", "CI") == {"revoked": "ci"}
    assert refusal(installation.http("GET", "jobs", token=token)) == (401, "UNAUTHORIZED")


def test_a_mistake_in_a_key_command_is_explained(site):
    name = create_key(site)["name"]
    assert "'local'?" in site.cli("key", "create", "a", "-t", "locl", expect=2).stderr
    assert "jobs:read" in site.cli("key", "create", "a", "-tlocal", "--scope=x", expect=2).stderr
    assert "already" in site.cli("key", "create", name, "-t", "local", expect=1).stderr
    assert "key list" in site.cli("key", "revoke", "nobody", expect=1).stderr


@pytest.mark.parametrize("scope", SCOPES)
def test_a_scope_opens_its_own_routes_only(site, scope):
    token = create_key(site, scopes=[scope])["key"]
    for line, scopes in NEEDS.items():
        answer = site.http(*line.split(), token=token, json={"command": 5})
        assert (answer.status_code != 403) == (scope in scopes), line


def test_a_key_opens_nothing_else_of_the_orchestrator(api):
    for_jobs = ("job", "mcp/jobs", "nodes", "openapi", "blobs", "secrets")
    # The doors have a scope of their own, which their tests try.
    scoped = (*for_jobs, "sweeps", "sessions", "clients", "forwards", "workspace/")
    others = [r for r in ROUTES if not r.startswith(scoped)]
    assert {"keys", "machines", "shutdown"} <= set(others)
    for route in others:
        for method in ("GET", "POST", "PUT", "DELETE"):
            answer = api.request(method, "/v1/" + route.replace("{}", "local"))
            assert answer.status_code == (401 if route.startswith("runner/") else 403), route


def test_a_key_opens_nothing_else_of_jupyter(site, jupyter):
    with open_api(jupyter.url, create_key(site)["key"]) as api:
        assert api.get("junglegrid/v1/jobs").status_code == 200
        assert not api.cookies
        for path in ("api/contents", "api/kernels", "api/terminals"):
            assert (api.get(path).status_code, api.post(path).status_code) == (403, 403)


def test_a_key_sees_only_its_own_jobs_and_inputs(site, api):
    own = run(api, command="true")
    token = create_key(site)["key"]
    with open_api(site.address.url, token) as other:
        input_id = upload(other, "theirs.txt", b"private")
        theirs = read(other.post("/v1/jobs", json={"command": "sleep 600"}), 202)["id"]
    assert [job["id"] for job in read(api.get("/v1/jobs"))["jobs"]] == [own["id"]]
    assert read(api.get("/v1/jobs/last"))["id"] == read(api.get("/v1/jobs/job_"))["id"] == own["id"]
    for route in (route for route in ROUTES if route.startswith(("jobs/{}", "mcp/jobs/{}"))):
        for reference in (theirs, theirs[:-1]):
            path = "/v1/" + route.replace("{}", reference, 1).replace("{}", "art_0")
            answer = api.request(ROUTES[route].methods()[0], path)
            assert "There is no job" in read(answer, 404)["message"]
    assert read(api.get("/v1/job-inputs"))["inputs"] == []
    assert api.delete(f"/v1/job-inputs/{input_id}").status_code == 404
    assert api.post(f"/v1/job-inputs/{input_id}/complete").status_code == 404
    stolen = api.post("/v1/jobs", json={"command": "true", "input_files": [input_id]})
    assert "`input_files`" in read(stolen, 404)["message"]
    assert site.client.job(theirs).cancel(force=True)


def test_a_key_cannot_touch_anothers_sweeps_sessions_or_secrets(site, api):
    job = site.client.submit("kept = 1", session="owners").wait()
    body = {"job": {"command": "true"}, "grid": {"N": [{"label": 1}]}}
    sweep = read(site.http("POST", "sweeps", json=body), 202)["id"]
    session = read(site.http("GET", "sessions"))["sessions"][-1]["id"]
    assert read(api.get("/v1/sweeps"))["sweeps"] == read(api.get("/v1/sessions"))["sessions"] == []
    for line in (
        *(f"GET sweeps/{sweep}", f"POST sweeps/{sweep}/cancel", f"POST sweeps/{sweep}/retry"),
        *(f"PUT secrets/{sweep}", f"PUT secrets/{job.id}", f"DELETE sessions/{session}"),
    ):
        method, path = line.split()
        assert api.request(method, f"/v1/{path}", json={"secrets": {}}).status_code == 404, line


def test_a_key_cannot_enter_the_owners_session(site):
    site.client.submit("secret = 1", session="work").wait()
    with open_api(site.address.url, create_key(site)["key"]) as api:
        run(api, code="own = 2", session="work")
        job = run(api, code="print('secret' in dir(), own)", session="work")
        assert stdout_of(api, job) == "False 2"


def test_each_caller_has_its_own_idempotency_keys(site):
    def submit(token):
        headers = {"Idempotency-Key": "same"}
        answer = site.http("POST", "jobs", token=token, headers=headers, json={"command": "true"})
        return read(answer, 202)["id"]

    tokens = [None, create_key(site)["key"], create_key(site)["key"]]
    first = [submit(token) for token in tokens]
    assert len(set(first)) == 3
    assert [submit(token) for token in tokens] == first


def test_a_key_reaches_only_its_targets(site):
    token = create_key(site, ["byo"])["key"]
    for path in ("jobs", "jobs/estimate"):
        body = {"command": "true", "provider_target": "local"}
        assert refusal(site.http("POST", path, token=token, json=body)) == (403, "FORBIDDEN")
    by_default = site.http("POST", "jobs", token=token, json={"command": "true"})
    assert refusal(by_default) == (409, "NO_CAPACITY")
    site.client.submit(command="true").wait()
    assert read(site.http("GET", "nodes", token=token)) == {"nodes": []}
    assert [node["name"] for node in read(site.http("GET", "nodes"))["nodes"]] == ["local"]


def test_the_settings_that_a_key_sends_are_ignored(site, api):
    headers = {SETTINGS_HEADER: json.dumps({"JUNGLEGRID_BOOT_TIMEOUT": "never"})}
    request = {"json": {"command": "true"}, "headers": headers}
    assert site.http("POST", "jobs", **request).status_code == 400
    assert api.post("/v1/jobs", **request).status_code == 202


def test_a_live_stream_ends_when_its_key_is_revoked(site):
    key, gate = create_key(site), site.gate("revoked")
    with open_api(site.address.url, key["key"]) as api:
        request = {"code": f"{gate.wait}\nprint('too late')"}
        job_id = read(api.post("/v1/jobs", json=request), 202)["id"]
        with api.stream("GET", f"/v1/jobs/{job_id}/logs/live") as live:
            site.http("DELETE", f"keys/{key['name']}")
            gate.open()
            assert not {name for name, _, _ in read_events(live)} & {"stdout", "terminal"}
    assert site.client.job(job_id).wait().logs() == "too late\n"
