"""The other side of the jobs API: a client with a key, and a server that takes callbacks."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.waiting import wait_until

FINAL = ("completed", "failed", "rejected", "cancelled")


def create_key(installation, targets=("local",), scopes=None):
    request = {"name": secrets.token_hex(6), "targets": list(targets), "scopes": scopes}
    return read(installation.http("POST", "keys", json=request), 201)


def open_api(base_url="", token=None):
    # As the real clients do, even for a GET or a POST with no body.
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    return httpx.Client(
        base_url=base_url, headers=headers if token else {}, trust_env=False, timeout=60
    )


def read(answer, status=200):
    assert answer.status_code == status, answer.text
    return answer.json()


def refusal(answer):
    body = answer.json()
    assert body["error"] == {"code": body["code"], "message": body["message"]}
    assert body["ok"] is False
    return answer.status_code, body["code"]


def wait_for_end(api, job_id):
    def ended():
        job = read(api.get(f"/v1/jobs/{job_id}"))
        return job["status"] in FINAL and job

    return wait_until(ended)


def run(api, **request):
    return wait_for_end(api, read(api.post("/v1/jobs", json=request), 202)["job_id"])


def stdout_of(api, job):
    page = read(api.get(f"/v1/jobs/{job['id']}/logs", params={"stream": "stdout"}))
    return "\n".join(item["message"] for item in page["items"])


def begin_upload(api, filename="data.bin", **fields):
    return read(api.post("/v1/job-inputs", json={"filename": filename, **fields}), 201)["upload"]


def upload(api, filename, content, **fields):
    ticket = begin_upload(api, filename, **fields)
    with open_api() as anonymous:
        read(anonymous.put(ticket["upload_url"], content=content))
    return read(api.post(ticket["complete_url"]))["input_id"]


class Receiver(ThreadingHTTPServer):
    """Notes each callback, and answers with the next of ``statuses``, or else ``status``."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _CallbackHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://localhost:{self.server_port}/hook?id=7"
        self.calls, self.statuses, self.status = [], [], 200
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _CallbackHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else self.server.status
        self.server.calls.append(
            {"path": self.path, "headers": self.headers, "body": body, "status": status}
        )
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
