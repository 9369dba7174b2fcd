"""Callbacks: what is sent, how often, and where it is never sent."""

import asyncio
import ssl
import stat
from ipaddress import ip_address

import httpx
import pytest
import trustme

from jupyter_junglegrid import JungleGridError
from jupyter_junglegrid.home import Home
from jupyter_junglegrid.model.security.callbacks import Callback, address_problem
from jupyter_junglegrid.orchestrator.jobs import callback_sender
from jupyter_junglegrid.orchestrator.jobs.callbacks import MAX_ATTEMPTS
from tests.api.outside import Receiver, read
from tests.waiting import wait_until

TOKEN = "hook-token-1234"


def submit(installation, receiver, headers=None, **request):
    callback = {"url": receiver.url, "auth_token": TOKEN, "metadata": {"row": "7"}}
    body = {"callback": callback, **(request or {"command": "true"})}
    return read(installation.http("POST", "jobs", json=body, headers=headers), 202)


def wait_until_none_is_pending(installation):
    wait_until(lambda: not list(installation.home.glob("callbacks/*")))


def test_a_callback_has_the_job_and_the_token_which_is_then_forgotten(site, receiver):
    once = {"Idempotency-Key": "callback"}
    job = submit(site, receiver, once, command="sh -c false")
    wait_until_none_is_pending(site)
    assert submit(site, receiver, once, command="sh -c false")["id"] == job["id"]
    wait_until_none_is_pending(site)
    (call,) = receiver.calls
    assert (call["path"], call["headers"]["Authorization"]) == ("/hook?id=7", f"Bearer {TOKEN}")
    expected = {"job_id": job["id"], "event": "job.failed", "callback_metadata": {"row": "7"}}
    assert call["body"].items() >= expected.items()
    assert TOKEN not in f"{job} {call['body']}"
    assert not [path for path in site.home.glob("*.*") if TOKEN.encode() in path.read_bytes()]


def test_a_callback_is_retried_without_following_redirects_then_given_up(installation, receiver):
    installation.configure(OrchestratorApp_callback_retry_s=0.0001)
    receiver.statuses = [503, 307]
    submit(installation, receiver)
    wait_until_none_is_pending(installation)
    assert [(c["path"], c["status"]) for c in receiver.calls] == [
        ("/hook?id=7", status) for status in (503, 307, 200)
    ]
    receiver.status = 500
    job = installation.client.job(submit(installation, receiver)["id"])
    wait_until_none_is_pending(installation)
    assert len(receiver.calls) == 3 + MAX_ATTEMPTS
    assert "HTTP 500" in job.events()[-1]["message"]


def test_a_callback_survives_restarts_and_keeps_the_orchestrator_up(installation, receiver):
    installation.configure(OrchestratorApp_callback_retry_s=0.2)
    gate, receiver.status = installation.gate(), 503
    submit(installation, receiver, code=gate.wait)
    (secrets,) = installation.home.glob("callbacks/*")
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o600
    installation.kill_orchestrator()
    gate.open()
    wait_until(lambda: receiver.calls)
    # Far shorter than the waits between attempts, none of which any client would bridge.
    installation.configure(OrchestratorApp_callback_retry_s=0.2, OrchestratorApp_idle_exit_s=0.05)
    installation.kill_orchestrator()
    receiver.statuses, receiver.status = [503], 200
    wait_until(lambda: receiver.calls[-1]["status"] == 200)
    wait_until(lambda: not Home(installation.home).is_served())
    assert not secrets.exists()


def test_https_is_checked_against_the_hosts_name(monkeypatch):
    authority = trustme.CA()
    trusting = ssl.create_default_context()
    authority.configure_trust(trusting)
    monkeypatch.setattr(callback_sender, "_tls_context", lambda: trusting)
    problems = {}
    for name in ("localhost", "other.test"):
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(serving)
        with Receiver(serving) as receiver:
            problems[name] = asyncio.run(callback_sender.send(Callback(receiver.url), b"{}"))
            assert len(receiver.calls) == (name == "localhost")
    assert problems["localhost"] is None
    assert "could not be sent" in problems["other.test"]


def test_a_name_is_judged_by_its_addresses_and_the_judged_one_is_called(monkeypatch):
    addresses, requests = [], []

    async def resolve(host):
        return list(addresses)

    def answer(request):
        requests.append(request)
        return httpx.Response(204)

    # Both are stand-ins, so that nothing leaves this process.
    monkeypatch.setattr(callback_sender.outbound, "resolve", resolve)
    monkeypatch.setattr(callback_sender, "_open_transport", lambda: httpx.MockTransport(answer))
    callback = Callback("https://hook.test/a")
    addresses[:] = ["127.0.0.1", "fe80::1"]
    assert "link-local" in asyncio.run(callback_sender.send(callback, b"{}"))
    assert not requests
    addresses[:] = ["::1"]
    assert asyncio.run(callback_sender.send(callback, b"{}")) is None
    assert [(r.url.host, r.headers["Host"]) for r in requests] == [("::1", "hook.test")]


# The rest judge text, and send nothing.
@pytest.mark.parametrize(
    "url", ["https://hook.test/a?b", "http://localhost:1", "http://127.0.0.2", "HTTP://[::1]/a"]
)
def test_https_and_loopback_are_allowed(url):
    assert Callback(url).callback_url == url


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://hook.test", "must use https"),
        ("http://localhost.hook.test", "must use https"),
        ("http://192.0.2.1", "must use https"),
        ("https://169.254.0.1", "link-local"),
        ("https://0xa9fe0001", "link-local"),
        ("https://[::ffff:169.254.0.1]", "link-local"),
        ("https://[64:ff9b::169.254.0.1]", "link-local"),
        ("https://[fe80::1%25eth0]", "link-local"),
        ("https://0.0.0.0", "link-local"),
        ("https://me:pw@hook.test", "password"),
        ("file:///a", "address like"),
        ("https://hook.test:99999", "address like"),
        ("https://hook.test/\n", "address like"),
        ("https://[", "address like"),
    ],
)
def test_other_urls_are_refused(url, words):
    with pytest.raises(JungleGridError, match=f"`callback_url` .*{words}"):
        Callback(url)


def test_plain_http_is_for_addresses_that_are_loopback():
    assert address_problem(ip_address("::ffff:127.0.0.1"), "http") is None
    assert "https" in address_problem(ip_address("64:ff9b::127.0.0.1"), "http")
