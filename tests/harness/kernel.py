"""A real kernel, and what a notebook would hold of each cell run in it."""

import contextlib
import json
import re
import subprocess

from ipywidgets.widgets.widget import _put_buffers
from jupyter_client.manager import KernelManager

from jupyter_junglegrid.text.plain_text import strip_ansi

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class Kernel:
    def __init__(self, installation, env=None, *, plain_in=None, name="python3"):
        """With a folder for ``plain_in``, it runs there and has no extension loaded."""
        self._is_plain = plain_in is not None or name != "python3"
        connection_file = installation.root / f"kernel-{id(self)}.json"
        self.manager = KernelManager(kernel_name=name, connection_file=str(connection_file))
        self.manager.start_kernel(
            env=installation.env | (env or {}),
            cwd=str(plain_in or installation.folder),
            stderr=subprocess.DEVNULL,
        )
        # Each widget's state, as a browser would hold it.
        self.models = {}
        self._connect()

    def start(self, code, *, allow_stdin=False, **options):
        request_id = self._client.execute(code, allow_stdin=allow_stdin, **options)
        return Cell(self._client, request_id, self.next_message)

    def tell_widget(self, model_id, buffers=(), **data):
        """Send a widget's message as a browser does, and return what it leads to."""
        message = self._client.session.msg("comm_msg", {"comm_id": model_id, "data": data})
        self._client.session.send(self._client.shell_channel.socket, message, buffers=buffers)
        return Cell(self._client, message["header"]["msg_id"], self.next_message)

    @contextlib.contextmanager
    def subshell(self):
        """Yield what runs code in a new subshell."""

        def control(kind, **content):
            self._client.control_channel.send(self._client.session.msg(kind, content))
            return self._client.get_control_msg(timeout=60)["content"]

        def run(code):
            message = self._client.session.msg("execute_request", {"code": code, "silent": False})
            message["header"]["subshell_id"] = subshell_id
            self._client.shell_channel.send(message)
            return Cell(self._client, message["header"]["msg_id"], self.next_message).finish()

        subshell_id = control("create_subshell_request")["subshell_id"]
        try:
            yield run
        finally:
            control("delete_subshell_request", subshell_id=subshell_id)

    def move(self, model_id, **state):
        return self.tell_widget(model_id, method="update", state=state).until(lambda c: c.is_done)

    def model(self, **state):
        """Return the id of the newest widget that has this state."""
        return [id_ for id_, held in self.models.items() if state.items() <= held.items()][-1]

    def until(self, condition):
        while not condition():
            self.next_message()

    def next_message(self):
        message = self._client.get_iopub_msg(timeout=90)
        content = message["content"]
        if message["msg_type"] == "comm_close":
            self.models.pop(content["comm_id"], None)
        elif message["msg_type"] in ("comm_open", "comm_msg") and "state" in content["data"]:
            state = content["data"]["state"]
            _put_buffers(state, content["data"].get("buffer_paths", ()), message["buffers"])
            for part in re.findall(r"IPY_MODEL_(\w+)", repr(state)):
                assert part in self.models, "a browser needs a model before one that refers to it"
            self.models.setdefault(content["comm_id"], {}).update(state)
        return message

    def inspect(self, text):
        return self._client.inspect(text, reply=True, timeout=60)["content"]

    def run(self, code, *, expect="ok"):
        cell = self.start(code).finish()
        assert cell.reply["status"] == expect, cell.traceback or cell.outputs
        return cell

    def fail(self, code):
        return self.run(code, expect="error")

    def complete(self, text):
        return self._client.complete(text, reply=True, timeout=60)["content"]

    def interrupt(self):
        self.manager.interrupt_kernel()

    def restart(self, *, now):
        self._client.stop_channels()
        self.manager.restart_kernel(now=now)
        self._connect()

    def close(self):
        self._client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def _connect(self):
        self._client = self.manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(60)
        if not self._is_plain:
            self.run("%load_ext jupyter_junglegrid")


class Cell:
    def __init__(self, client, request_id, next_message=None):
        self._client, self._id = client, request_id
        self._next_message = next_message or (lambda: client.get_iopub_msg(timeout=90))
        self._clear_is_waiting = False
        self.is_done = False
        self.messages, self.outputs, self.widget = [], [], {}
        self.reply = None

    def until(self, condition):
        """Take messages until the condition holds of this cell."""
        while not condition(self):
            assert not self.is_done, f"the cell ended first: {self.outputs}"
            message = self._next_message()
            if message["parent_header"].get("msg_id") == self._id:
                self.messages.append(message)
                self._apply(message["msg_type"], message["content"])
        return self

    def until_printed(self, text):
        return self.until(lambda cell: text in cell.stdout)

    def prompt(self):
        return self._client.get_stdin_msg(timeout=90)["content"]

    def answer(self, *texts):
        for text in texts:
            self.prompt()
            self._client.input(text)
        return self

    def finish(self):
        self.until(lambda cell: cell.is_done)
        # Waiting for a kernel to start can leave replies of its own behind.
        while (reply := self._client.get_shell_msg(timeout=60))["parent_header"][
            "msg_id"
        ] != self._id:
            pass
        self.reply = reply["content"]
        return self

    @property
    def stdout(self):
        return "".join(output["text"] for output in self.outputs if output.get("name") == "stdout")

    @property
    def stderr(self):
        """Without progress bars, since whether one appears depends on this computer's speed."""
        text = "".join(output["text"] for output in self.outputs if output.get("name") == "stderr")
        return re.sub(r"(\r[\w ]+ \[[#.]{20}\] [^\r\n]+)+\n", "", text)

    @property
    def summary(self):
        return self.outputs[0]["data"]["text/plain"]

    @property
    def displays(self):
        """The displays below the summary."""
        return [output["data"] for output in self.outputs[1:] if output["type"] == "display_data"]

    @property
    def result(self):
        results = [output for output in self.outputs if output["type"] == "execute_result"]
        return results[0]["data"]["text/plain"] if results else None

    @property
    def traceback(self):
        lines = [line for output in self.outputs for line in output.get("traceback", ())]
        return strip_ansi("\n".join(lines))

    @property
    def size_bytes(self):
        return len(json.dumps(self.messages, default=str))

    def _apply(self, kind, content):
        if kind == "status":
            self.is_done = content["execution_state"] == "idle"
        elif kind in ("comm_open", "comm_msg"):
            self.widget |= content["data"].get("state", {})
        elif kind == "clear_output":
            self._clear_is_waiting = content["wait"]
            self.outputs = self.outputs if content["wait"] else []
        elif kind == "update_display_data":
            for output in self.outputs:
                if output.get("transient") == content["transient"]:
                    output["data"] = content["data"]
        elif kind in ("stream", "display_data", "execute_result", "error"):
            if self._clear_is_waiting:
                self.outputs, self._clear_is_waiting = [], False
            self.outputs.append({"type": kind, **content})
