"""The OpenAPI document of the jobs API, built from the routes and the structs that they read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from .. import wire
from .._version import __version__
from ..model.request import JobRequest
from ..model.security.callbacks import Callback
from ..model.sweep import SweepRequest
from ..model.uploads import UploadReceipt, UploadRequest
from ..runner.protocol.door_messages import Question, Reply
from ..wire import aliases
from .routes import signatures
from .routes.blobs import Digests, Secrets
from .routes.doors import ForwardRequest
from .routes.handler import MAX_IDEMPOTENCY_KEY_CHARS, Handler
from .routes.interaction import InputRequest
from .routes.jobs import FILTERS, CancelRequest
from .routes.live import EVENT_STREAM
from .routes.sweeps import RetryRequest

Schema = dict[str, Any]
_JSON = "application/json"
_BYTES = "application/octet-stream"
_REFERENCE = "#/components/schemas/{name}"
_TEXT = {"type": "string"}
_BINARY = {"type": "string", "format": "binary"}


class Operation(NamedTuple):
    """One method of one route, as the OpenAPI document describes it."""

    name: str
    summary: str
    # A struct, or the media type of what is not JSON.
    answer: type | str
    body: type | str | None = None
    parameters: tuple[Schema, ...] = ()
    status: int = 200


def _query(name: str, **schema: Any) -> Schema:
    return {"name": name, "in": "query", "schema": {**_TEXT, **schema}}


def _count(name: str, maximum: int) -> Schema:
    return _query(name, type="integer", minimum=1, maximum=maximum)


_PAGE = (_count("limit", 100), _query("cursor", pattern="^[0-9]{0,18}$"))
_SIGNATURE = ({**_query(signatures.PARAMETER), "required": True},)
_IDEMPOTENCY_KEY = {
    **_query("Idempotency-Key", maxLength=MAX_IDEMPOTENCY_KEY_CHARS),
    "in": "header",
}
_WISH = tuple(map(_query, wire.Wish.__annotations__))
_IN_WORKSPACE = (*_WISH, _query("path"))

OPERATIONS = {
    "POST jobs": Operation(
        "submitJob", "Submit a job.", wire.Job, JobRequest, (_IDEMPOTENCY_KEY,), 202
    ),
    "GET jobs": Operation(
        "listJobs",
        "List jobs, newest first.",
        wire.JobPage,
        parameters=(*_PAGE, _query("status", enum=list(FILTERS))),
    ),
    "POST jobs/estimate": Operation(
        "estimateJob",
        "Screen, route and price a job. Starts nothing.",
        wire.Estimate,
        JobRequest,
    ),
    "GET jobs/{job_id}": Operation("getJob", "Show a job.", wire.Job),
    "POST jobs/{job_id}/cancel": Operation(
        "cancelJob", "Stop a job. A second request kills it.", wire.Cancellation, CancelRequest
    ),
    "GET jobs/{job_id}/logs": Operation(
        "getLogs",
        "Read a page of output, oldest first.",
        wire.LogPage,
        parameters=(
            _count("limit", 1000),
            _count("tail", 1000),
            _query("cursor"),
            _query("stream", enum=["all", "stdout", "stderr"]),
        ),
    ),
    "GET jobs/{job_id}/logs/live": Operation(
        "streamLogs",
        "Follow a job as server-sent events.",
        EVENT_STREAM,
        parameters=(_query("cursor"), _query("follow", type="boolean")),
    ),
    "GET jobs/{job_id}/events": Operation(
        "getEvents",
        "List changes of phase, and notices.",
        wire.EventList,
        parameters=(_count("limit", 1000),),
    ),
    "GET jobs/{job_id}/runtime": Operation(
        "getRuntime", "Show the exit code and the end of each stream.", wire.Runtime
    ),
    "GET jobs/{job_id}/diagnostics": Operation(
        "getDiagnostics", "Show what the job's machine reported.", dict
    ),
    "GET jobs/{job_id}/artifacts": Operation(
        "listArtifacts", "List a job's artifacts.", wire.ArtifactList
    ),
    "POST jobs/{job_id}/artifacts/{artifact_id}/download": Operation(
        "signDownload", "Get an expiring URL for an artifact.", wire.DownloadLink
    ),
    "GET jobs/{job_id}/artifacts/{artifact_id}/content": Operation(
        "getArtifact", "Read an artifact.", _BYTES
    ),
    "GET downloads/{job_id}/{artifact_id}": Operation(
        "download", "Read an artifact by its signed URL.", _BYTES, parameters=_SIGNATURE
    ),
    "POST jobs/{job_id}/rerun": Operation("rerunJob", "Submit it again.", wire.Job, status=202),
    "GET jobs/{job_id}/values/{name}": Operation("getValue", "Read a packed value.", _BYTES),
    "DELETE jobs/{job_id}/values": Operation("deleteValues", "Delete a job's values.", dict),
    "POST blobs": Operation("findBlobs", "Ask which blobs are lacking.", dict, Digests),
    "PUT blobs": Operation("sendBlobs", "Send pieces of blobs, as frames.", dict, _BYTES),
    "PUT secrets/{job_id}": Operation(
        "resendSecrets", "Give a job or a sweep its secrets again.", dict, Secrets
    ),
    "POST sweeps": Operation(
        "submitSweep", "Start a sweep.", wire.Sweep, SweepRequest, (_IDEMPOTENCY_KEY,), 202
    ),
    "POST sweeps/estimate": Operation(
        "estimateSweep", "Price a sweep. Starts nothing.", wire.Estimate, SweepRequest
    ),
    "GET sweeps": Operation(
        "listSweeps", "List sweeps, newest first.", wire.SweepPage, parameters=_PAGE
    ),
    "GET sweeps/{sweep_id}": Operation(
        "getSweep", "Show a sweep and its trials.", wire.Sweep, parameters=(_count("wait", 20),)
    ),
    "POST sweeps/{sweep_id}/cancel": Operation(
        "cancelSweep", "Stop a sweep.", wire.Sweep, CancelRequest
    ),
    "POST sweeps/{sweep_id}/retry": Operation(
        "retrySweep", "Run trials again.", wire.Sweep, RetryRequest, status=202
    ),
    "GET sessions": Operation("listSessions", "List the open sessions.", wire.SessionList),
    "DELETE sessions/{session_id}": Operation("resetSession", "Clear a session.", wire.Removal),
    "GET clients/{client_id}": Operation(
        "holdClient", "Keep a kernel's default sessions while this stays open.", EVENT_STREAM
    ),
    "DELETE clients/{client_id}": Operation(
        "dismissClient", "End a kernel's default sessions.", wire.Removal
    ),
    "POST job-inputs": Operation(
        "createInput",
        "Get an expiring URL for an upload.",
        wire.NewInput,
        UploadRequest,
        (),
        201,
    ),
    "GET uploads/{input_id}": Operation(
        "checkUpload",
        "Ask whether a signed URL would take a file.",
        wire.UploadLimit,
        parameters=_SIGNATURE,
    ),
    "PUT uploads/{input_id}": Operation(
        "upload", "Send an input's bytes to its signed URL.", wire.Input, _BYTES, _SIGNATURE
    ),
    "POST job-inputs/{input_id}/complete": Operation(
        "completeInput", "Check an upload, and seal it.", wire.Input, UploadReceipt
    ),
    "GET job-inputs": Operation(
        "listInputs", "List inputs, newest first.", wire.InputPage, parameters=_PAGE
    ),
    "GET job-inputs/{input_id}": Operation("getInput", "Show an input.", wire.Input),
    "DELETE job-inputs/{input_id}": Operation("deleteInput", "Delete an input.", wire.Removal),
    "GET forwards": Operation(
        "listForwards", "List a machine's forwarded ports.", wire.ForwardList, parameters=_WISH
    ),
    "POST forwards": Operation(
        "forward", "Forward a machine's port.", wire.Forward, ForwardRequest, _WISH
    ),
    "DELETE forwards": Operation(
        "stopForward",
        "Stop forwarding a port.",
        wire.Removal,
        parameters=(*_WISH, _count("port", 65535)),
    ),
    "GET workspace/files": Operation(
        "listFiles",
        "List a folder of a workspace.",
        wire.WorkspaceFiles,
        parameters=(*_IN_WORKSPACE, _query("deep", type="boolean")),
    ),
    "GET workspace/content": Operation(
        "getFile", "Read a file of a workspace.", _BYTES, parameters=_IN_WORKSPACE
    ),
    "POST workspace/save": Operation(
        "saveSession", "Start a job that saves a session.", wire.Job, parameters=_WISH, status=202
    ),
    "DELETE workspace/save": Operation(
        "discardSave", "Delete a workspace's saved files.", wire.Removal, parameters=_WISH
    ),
    "GET workspace/shell": Operation(
        "openShell",
        "Run a shell or a command, over a WebSocket.",
        _BYTES,
        parameters=(*_WISH, _query("shell")),
        status=101,
    ),
    "GET workspace/widgets": Operation(
        "openWidgets",
        "Follow and drive a session's widgets, over a WebSocket.",
        _BYTES,
        parameters=(*_WISH, _query("version")),
        status=101,
    ),
    "POST workspace/question": Operation(
        "askSession", "Complete or inspect code in a session.", Reply, Question, _WISH
    ),
    "POST jobs/{job_id}/input": Operation("answerJob", "Answer a prompt.", dict, InputRequest),
    "GET nodes": Operation("listNodes", "List the machines within reach.", wire.NodeList),
    "GET openapi.json": Operation("getDocument", "Read this document.", dict),
}


def build_document(routes: Mapping[str, type[Handler]], base_url: str) -> Schema:
    used = (shape for o in OPERATIONS.values() for shape in (o.answer, o.body))
    shapes = [*{s: None for s in used if isinstance(s, type)}, wire.Error]
    references, components = msgspec.json.schema_components(shapes, ref_template=_REFERENCE)
    schemas = dict(zip(shapes, references, strict=True))
    _add_client_forms(components["JobRequest"]["properties"])
    paths: dict[str, Schema] = {}
    for line, operation in OPERATIONS.items():
        method, path = line.split()
        route = re.sub(r"\{\w+\}", "{}", path)
        for prefix in ("", "mcp/") if f"mcp/{route}" in routes else ("",):
            described = _describe(operation, path, schemas, is_twin=bool(prefix))
            if method not in routes[route].scopes:
                described["security"] = []
            elif scope := routes[route].scopes[method]:
                described["description"] = f"An API key needs the scope `{scope}`."
            paths.setdefault(f"/v1/{prefix}{path}", {})[method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "jupyter_junglegrid jobs API", "version": __version__},
        "servers": [{"url": base_url}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(
    operation: Operation, path: str, schemas: Mapping[type, Schema], *, is_twin: bool
) -> Schema:
    def content(shape: type | str, *, is_wrapped: bool = False) -> Schema:
        if isinstance(shape, str):
            return {shape: {"schema": _BINARY} if shape == _BYTES else {}}
        envelope = {"ok": {"const": True}, "data": schemas[shape]}
        wrapped = {**_object(envelope), "required": list(envelope)}
        return {_JSON: {"schema": wrapped if is_wrapped else schemas[shape]}}

    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _TEXT}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    described: Schema = {
        "operationId": operation.name + ("Mcp" if is_twin else ""),
        "summary": operation.summary,
        "parameters": [*in_path, *operation.parameters],
        "responses": {
            str(operation.status): {
                "description": "Done.",
                "content": content(operation.answer, is_wrapped=is_twin),
            },
            "default": {"description": "Refused.", "content": content(wire.Error)},
        },
    }
    if operation.body:
        described["requestBody"] = {"content": content(operation.body)}
    return described


def _add_client_forms(fields: Schema) -> None:
    """Add to a job's own fields the other spellings that are read."""
    for shape in (Callback, aliases.Hints):
        fields |= msgspec.json.schema(shape)["$defs"][shape.__name__]["properties"]
    fields["workload_type"] = {"enum": [*aliases.WORDS["workload_type"], None], "default": "batch"}
    input_id = {"anyOf": [_TEXT, {**_object({"input_id": _TEXT}), "required": ["input_id"]}]}
    for name in ("input_files", "script_files"):
        fields[name] = {"type": ["array", "null"], "items": input_id, "maxItems": 100}
    for alias, name in aliases.ALIASES.items():
        fields[alias] = {**fields[name], "description": f"Another name for `{name}`."}
    fields["script_file"] = {**input_id, "description": "One more of `script_files`."}
    for group, renamed in aliases.GROUPS.items():
        fields[group] = {
            **_object({inner: fields[name] for inner, name in renamed.items()}),
            "description": "Its fields count as the request's own.",
        }


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}
