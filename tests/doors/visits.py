"""What the side doors promise over any link. Each kind of machine's own tests call these."""

import random
import socket
import threading

from tests.waiting import wait_until

ECHO_SERVER = """
import socketserver, threading
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
socketserver.ThreadingTCPServer.daemon_threads = True
with socketserver.ThreadingTCPServer(("127.0.0.1", {port}), Echo) as server:
    print("serving", server.server_address[1], flush=True)
    server.serve_forever()
"""


def echoes(port, size=3 << 20):
    """Send more than a stream's window, end that half, and tell whether all of it came back."""
    sent = random.Random(size).randbytes(size)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as line:

        def send():
            line.sendall(sent)
            line.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        return line.makefile("rb").read() == sent


def visit_a_running_job(installation, *options, python="python3"):
    """Start a server as a job, and reach its port, a shell beside it, and its files."""
    server = ECHO_SERVER.format(port=0)
    job_id = installation.cli(
        "run", "--detach", *options, "--", python, "-c", server
    ).stdout.strip()
    job = installation.client.job(job_id)
    remote = wait_until(lambda: "".join(text for _, text in job.output()).split()[1:])[0]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        local = probe.getsockname()[1]

    installation.cli("forward", "--job", job_id, f"{local}:{remote}")
    assert echoes(local)

    script = "mkdir out; seq 100000 > out/numbers; echo $JUNGLEGRID_PROCESS_MARK; exit 3"
    ran = installation.cli("shell", "--job", job_id, "--", "sh", "-c", script, expect=3)
    assert ran.stdout == f"{job_id}\n"
    assert "out/" in installation.cli("ls", "--job", job_id).stdout
    installation.cli("get", "--job", job_id, "out")
    assert (installation.folder / "out/numbers").read_text().split()[-1] == "100000"

    installation.cli("cancel", job_id)
    wait_until(lambda: not is_listening(local))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
