"""Uploads, signed URLs and the limits on what is sent."""

import hashlib
import http.client
import json
import stat
from urllib.parse import urlsplit

import psutil
import pytest

from tests.api.outside import (
    begin_upload,
    create_key,
    open_api,
    read,
    refusal,
    run,
    stdout_of,
    upload,
)
from tests.waiting import wait_until

MIB = 1 << 20


def send_headers(url, method, headers):
    parts = urlsplit(str(url))
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.putrequest(method, f"{parts.path}?{parts.query}")
    for name, value in headers.items():
        connection.putheader(name, value)
    connection.endheaders()
    return connection


def sign_download(api):
    job = run(api, command="printf abc > artifacts/a.txt; printf private > artifacts/b.txt")
    return read(api.post(f"/v1/jobs/{job['id']}/artifacts/art_0/download"))


def test_uploaded_files_appear_in_the_jobs_workspace(site, api):
    data = upload(api, "données 1.csv", b"1,2\n")
    script = upload(api, "main.sh", b"cat inputs/*; wc -c < inputs/empty", kind="Script")
    empty = upload(api, "empty", b"")
    job = run(api, command="sh scripts/main.sh", input_files=[data, empty], script_file=script)
    assert stdout_of(api, job) == "1,2\n0"
    assert stat.S_IMODE((site.home / "uploads" / data).stat().st_mode) == 0o600
    first = read(api.get("/v1/job-inputs?limit=2"))
    assert [entry["mount_path"] for entry in first["inputs"]] == [
        "/workspace/inputs/empty",
        "/workspace/scripts/main.sh",
    ]
    (last,) = read(api.get(f"/v1/job-inputs?cursor={first['next_cursor']}"))["inputs"]
    assert (last["input_id"], last["content_type"], last["size_bytes"]) == (data, "text/csv", 4)


def test_a_large_upload_passes_through_both_servers_in_constant_memory(site, jupyter, anonymous):
    processes = [psutil.Process(site.address.pid), psutil.Process(jupyter.process.pid)]
    piece, sizes, digest = bytes(range(256)) * 4096, [], hashlib.sha256()

    def pieces():
        for _ in range(200):
            sizes.append(sum(process.memory_info().rss for process in processes))
            digest.update(piece)
            yield piece

    ticket = read(jupyter.http.post(jupyter.route("job-inputs"), json={"filename": "big"}), 201)
    arrived = read(anonymous.put(ticket["upload"]["upload_url"], content=pieces()))
    assert (arrived["size_bytes"], arrived["sha256"]) == (200 * MIB, digest.hexdigest())
    assert max(sizes) - sizes[0] < 40 * MIB
    read(site.http("DELETE", f"job-inputs/{arrived['input_id']}"))
    assert not (site.home / "uploads" / arrived["input_id"]).exists()


def test_an_upload_can_be_repeated_until_it_is_complete(api, anonymous):
    ticket = begin_upload(api)
    use = {"command": "true", "input_files": [ticket["input_id"]]}
    assert refusal(api.post(ticket["complete_url"])) == (409, "INPUT_NOT_READY")
    assert refusal(api.post("/v1/jobs", json=use)) == (409, "INPUT_NOT_READY")
    anonymous.put(ticket["upload_url"], content=b"ab")
    short = api.post(ticket["complete_url"], json={"size_bytes": 3})
    assert refusal(short) == (409, "UPLOAD_MISMATCH")
    anonymous.put(ticket["upload_url"], content=b"abc")
    assert read(api.post(ticket["complete_url"], json={"size_bytes": 3}))["ready"]
    assert refusal(anonymous.put(ticket["upload_url"], content=b"xyz")) == (409, "CONFLICT")


def test_an_upload_that_breaks_off_leaves_nothing(site, api):
    ticket = begin_upload(api)
    connection = send_headers(ticket["upload_url"], "PUT", {"Content-Length": 10 * MIB})
    connection.send(bytes(MIB))
    wait_until(lambda: list(site.home.glob("uploads/*.draft")))
    connection.close()
    wait_until(lambda: not list(site.home.glob("uploads/*.draft")))
    assert read(api.get(f"/v1/job-inputs/{ticket['input_id']}"))["status"] == "pending"


@pytest.mark.parametrize("name", ["../x", "a/b", "a\\b", "..", "", "a\n", "C:x", "é" * 128, 5])
def test_a_file_name_is_only_a_name(site, name):
    answer = site.http("POST", "job-inputs", json={"filename": name})
    assert "`filename`" in read(answer, 400)["message"]


def test_inputs_that_clash_are_refused_and_one_in_use_is_kept(site):
    with open_api(site.address.url, site.address.token) as api:
        ids = [upload(api, "same", content) for content in (b"1", b"2")]
        clash = api.post("/v1/jobs", json={"command": "true", "input_files": ids})
        assert "two files named 'same'" in read(clash, 400)["message"]
        job = site.client.submit(command="sleep 600", input_files=ids[:1])
        assert job.id in read(api.delete(f"/v1/job-inputs/{ids[0]}"), 409)["message"]
        job.cancel(force=True)


def test_a_signed_url_opens_its_own_file_and_nothing_else(api, base_url, anonymous):
    link, ticket = sign_download(api), begin_upload(api)
    url, query = link["url"], urlsplit(link["url"]).query
    assert all(u.startswith(f"{base_url}/v1/") for u in (url, ticket["upload_url"]))
    assert anonymous.get(url).content == b"abc"
    for altered in (url.replace("art_0", "art_1"), url.replace("=", "=9"), url.partition("?")[0]):
        assert refusal(anonymous.get(altered)) == (403, "FORBIDDEN")
    for route in ("jobs", f"jobs/{link['job_id']}/artifacts/art_0/content", "status"):
        assert anonymous.get(f"{base_url}/v1/{route}?{query}").status_code in (401, 403)
    elsewhere = f"{base_url}/v1/uploads/{ticket['input_id']}?{query}"
    assert refusal(anonymous.put(elsewhere, content=bytes(100 * MIB))) == (403, "FORBIDDEN")
    assert anonymous.delete(ticket["upload_url"]).status_code == 405
    assert anonymous.post(ticket["complete_url"]).status_code in (401, 403)


def test_a_signed_url_dies_with_its_key(site, anonymous):
    key = create_key(site)
    with open_api(site.address.url, key["key"]) as api:
        url = sign_download(api)["url"]
    site.http("DELETE", f"keys/{key['name']}")
    assert "revoked" in read(anonymous.get(url), 403)["message"]


def test_urls_and_inputs_expire(installation, anonymous):
    installation.configure(
        OrchestratorApp_signed_url_lifetime_s=0.01,
        OrchestratorApp_input_lifetime_s=0.01,
        OrchestratorApp_idle_exit_s=2,
    )
    with open_api(installation.address.url, installation.address.token) as api:
        ticket, url = begin_upload(api), sign_download(api)["url"]
        wait_until(lambda: not anonymous.get(url).is_success)
        assert refusal(anonymous.get(url)) == (403, "URL_EXPIRED")
        assert refusal(anonymous.put(ticket["upload_url"], content=b"a")) == (403, "URL_EXPIRED")
        wait_until(lambda: not read(api.get("/v1/job-inputs"))["inputs"])


def test_urls_start_with_the_public_address_or_the_proxys(site, api, base_url):
    settings = {"JungleGrid-Settings": json.dumps({"ORCH_BASE_URL": "https://grid.test/a/"})}
    body = {"filename": "a"}
    ticket = read(site.http("POST", "job-inputs", json=body, headers=settings), 201)["upload"]
    assert ticket["upload_url"].startswith("https://grid.test/a/v1/uploads/inp_")
    forwarded = {"X-Forwarded-Proto": "https,http", "X-Forwarded-Host": "hub.test"}
    ticket = read(api.post("/v1/job-inputs", json=body, headers=forwarded), 201)["upload"]
    assert ticket["complete_url"].startswith(f"https://hub.test{urlsplit(base_url).path}/v1/")


def test_an_upload_has_a_limit_whether_or_not_its_size_is_declared(installation, anonymous):
    installation.configure(OrchestratorApp_max_upload_bytes=MIB)
    with open_api(installation.address.url, installation.address.token) as api:
        declared = api.post("/v1/job-inputs", json={"filename": "a", "size_bytes": MIB + 1})
        assert "limit of 1 MiB" in read(declared, 413)["message"]
        url = begin_upload(api)["upload_url"]
    for content in (bytes(MIB + 1), iter([bytes(MIB), b"1"])):
        assert refusal(anonymous.put(url, content=content)) == (413, "TOO_LARGE")
    wait_until(lambda: not list(installation.home.glob("uploads/*")))
    assert read(anonymous.put(url, content=bytes(MIB)))["size_bytes"] == MIB


def test_an_oversized_upload_is_refused_before_any_of_it_is_sent(api):
    connection = send_headers(begin_upload(api)["upload_url"], "PUT", {"Content-Length": 1 << 40})
    answer = connection.getresponse()
    assert (answer.status, "5 GiB" in json.load(answer)["message"]) == (413, True)
    connection.close()


@pytest.mark.parametrize("extra", [{}, {"Expect": "100-continue"}], ids=["plain", "expecting"])
def test_an_oversized_body_is_refused_before_any_of_it_is_sent(api, base_url, extra):
    headers = {"Authorization": api.headers["Authorization"], "Content-Length": 1 << 40, **extra}
    connection = send_headers(f"{base_url}/v1/jobs", "POST", headers)
    answer = connection.getresponse()
    assert (answer.status, json.load(answer)["code"]) == (413, "TOO_LARGE")
    connection.close()


def test_json_that_is_labelled_as_a_form_is_still_json(api):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    body = json.dumps({"command": ["true", "a&" * 3000]})
    assert api.post("/v1/jobs", content=body, headers=headers).status_code == 202


def test_a_body_of_unknown_size_has_the_same_limit(api):
    assert refusal(api.post("/v1/jobs", content=iter([b" " * MIB] * 9))) == (413, "TOO_LARGE")
    assert api.post("/v1/jobs", content=iter([b'{"command":', b'"true"}'])).status_code == 202
