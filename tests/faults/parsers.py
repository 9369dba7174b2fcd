"""What has to hold of each of our parsers, whatever it is given.

Hypothesis drives these in ``test_parsers.py``. To let coverage guide the search instead, install
atheris and run ``python -m tests.faults.fuzz``.
"""

import asyncio
import contextlib
import json
import warnings
from types import SimpleNamespace

import msgspec
from IPython.core.inputtransformer2 import TransformerManager
from traitlets.config import Configurable

from jupyter_junglegrid.errors import InvalidRequestError
from jupyter_junglegrid.model.diagnostics import Readings
from jupyter_junglegrid.model.job import Job
from jupyter_junglegrid.model.lifecycles import Phase
from jupyter_junglegrid.model.request import JobRequest
from jupyter_junglegrid.notebook.names import analyse
from jupyter_junglegrid.orchestrator.protocol.journal_reader import JournalReader
from jupyter_junglegrid.orchestrator.state.blobs import Blobs
from jupyter_junglegrid.orchestrator.state.state import State
from jupyter_junglegrid.providers.loading import Providers
from jupyter_junglegrid.runner.gpus.smi import parse_amd_smi, parse_rocm_smi
from jupyter_junglegrid.runner.protocol.frames import Decoder, ProtocolError, encode, to_json
from jupyter_junglegrid.screening import Workload, screen, screen_shell_script
from jupyter_junglegrid.submit.job_options import JobOptions, add_job_options
from jupyter_junglegrid.submit.magic_line import read_line
from jupyter_junglegrid.submit.parsing import HelpShown, Parser
from jupyter_junglegrid.wire import describe
from tests.faults.scratch import scratch_folder

NAMESPACE = {"name": "my run", "rate": 0.1, "count": 3, "config": SimpleNamespace(lr=0.1)}
_transform = TransformerManager().transform_cell
_cell_parser = Parser(prog="magic")
add_job_options(_cell_parser)


def check_frame_header(header: bytes):
    """A frame that is let in can be stored and sent on."""
    with contextlib.suppress(ProtocolError):
        (frame,) = Decoder().feed(b"JG" + len(header).to_bytes(4) + bytes(4) + header)
        msgspec.json.encode([frame.kind, frame.fields])
        assert Decoder().feed(encode(frame.kind, **frame.fields)) == [frame]


def check_magic_line(line: str):
    """A line gives options that can be shown and sent, or else a usage error."""
    with contextlib.suppress(InvalidRequestError, HelpShown), contextlib.redirect_stdout(None):
        options = JobOptions().overridden_by(_cell_parser.parse_args(read_line(line, NAMESPACE)))
        assert isinstance(str(options), str)
        json.dumps(options.to_request(), allow_nan=False)


def check_smi_output(text: str):
    """The orchestrator drops the link of a runner whose readings it cannot take."""
    for parse in (parse_rocm_smi, parse_amd_smi):
        readings = json.loads(to_json([gpu.to_json() for gpu in parse(text)]))
        for gpu in msgspec.json.decode(msgspec.json.encode(readings), type=Readings):
            assert 0 <= (gpu.vram_used_bytes or 0) < 1 << 63


def check_screening(text: str):
    workloads = [
        Workload(code=text),
        Workload(script=text),
        Workload(requirements=text.split("\n")),
        Workload(command=text.split(" "), image=text, environment={"A": text}, labels={text: text}),
    ]
    for verdict in (*map(screen, workloads), screen_shell_script(text)):
        assert all(finding.message and finding.fix for finding in verdict.findings)
        json.dumps(verdict.to_json())


def check_names(cell: str):
    """Whatever a cell certainly reads of the notebook is found, and all that is found is a name."""
    names = analyse(cell, _transform)
    assert all(name.isidentifier() for name in (*names.reads, *names.binds, *names.alters))
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            compile(probed := f"{cell}\nprobe_of_the_test", "cell", "exec")
        is_own_line = "probe_of_the_test" not in cell and not cell.rstrip("\r").endswith("\\")
        assert not is_own_line or "probe_of_the_test" in analyse(probed, _transform).reads


def check_manifest(content: bytes):
    """A manifest is refused, or else the runner can use it, and only inside its workspace."""
    with scratch_folder() as home, contextlib.suppress(InvalidRequestError):
        blobs, digest = Blobs(home), "0" * 32
        blobs.spool(None).folder.mkdir(parents=True)
        (blobs.spool(None).folder / digest).write_bytes(content)
        blobs.of_manifests([digest], None)
        for path, blob, _, _ in json.loads(content):
            assert (home / path).resolve().parent.is_relative_to(home)
            assert blob.isalnum()


def check_journal(journal: bytes):
    """Any journal leaves a job that can be shown, and that a restart reads back as it was."""
    asyncio.run(_check_journal(journal))


async def _check_journal(journal):
    with scratch_folder() as home:
        state = State(home, Providers(home, Configurable()), lambda: None)
        with contextlib.closing(state.store):
            job = _start_job(state)
            reader = JournalReader(job, state)
            reader.feed(0, journal + b"\n")
            assert state.store.job(job.id) == job
            msgspec.json.encode(describe.job(job))
            assert JournalReader(job, state).offset <= reader.offset
            for artifact in state.store.artifacts(job.id):
                assert artifact.is_value or (home / artifact.path).resolve().is_relative_to(home)
                msgspec.json.encode(describe.artifact(artifact, job.id))
            assert set(job.values) <= {"wanted"}


def _start_job(state):
    places = {"provider": "local", "machine_id": "mac_1", "machine_name": "local"}
    times = {"created_at": 1.0, "updated_at": 1.0, "boot_timeout_s": 1.0}
    job = Job(id="job_1", name="", workload_type="batch", outputs=["wanted"], **places, **times)
    state.jobs.add(job, JobRequest(code=""), None)
    job.phase = Phase.STARTING
    state.jobs.save(job)
    return job
