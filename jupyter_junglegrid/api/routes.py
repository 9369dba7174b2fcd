"""Every route of the orchestrator."""

from __future__ import annotations

import re

from tornado import web

from . import (
    blob_routes,
    cluster_routes,
    file_routes,
    job_routes,
    key_routes,
    live,
    log_routes,
    machine_routes,
    panel_routes,
    runner_routes,
    service_routes,
    session_routes,
    sweep_routes,
)
from .body_limit import BoundedApplication
from .handler import Handler, Service, UnknownRouteHandler


class DocumentHandler(Handler):
    scopes = {"GET": None}  # noqa: RUF012

    def get(self) -> None:
        # Imported late, since few ask for it and every start would wait for it.
        from .openapi import build_document  # noqa: PLC0415

        self.answer(build_document(ROUTES | SIGNED, self.read_base_url()))


# Each of these is also under mcp/, where its answer comes in an envelope.
TWINNED: dict[str, type[Handler]] = {
    "jobs": job_routes.JobsHandler,
    "jobs/estimate": job_routes.EstimateHandler,
    "jobs/{}": job_routes.JobHandler,
    "jobs/{}/cancel": job_routes.CancelHandler,
    "jobs/{}/logs": log_routes.LogsHandler,
    "jobs/{}/artifacts": file_routes.ArtifactsHandler,
    "jobs/{}/artifacts/{}/download": file_routes.DownloadLinkHandler,
}
SIGNED: dict[str, type[Handler]] = {
    "uploads/{}": file_routes.UploadHandler,
    "downloads/{}/{}": file_routes.DownloadHandler,
}
ROUTES: dict[str, type[Handler]] = {
    **TWINNED,
    "jobs/{}/logs/live": live.LiveHandler,
    "jobs/{}/events": job_routes.EventsHandler,
    "jobs/{}/runtime": log_routes.RuntimeHandler,
    "jobs/{}/diagnostics": job_routes.DiagnosticsHandler,
    "jobs/{}/artifacts/{}/content": file_routes.ArtifactContentHandler,
    **{f"mcp/{path}": handler for path, handler in TWINNED.items()},
    "jobs/{}/rerun": job_routes.RerunHandler,
    "jobs/{}/values": file_routes.ValuesHandler,
    "jobs/{}/values/{}": file_routes.ValueHandler,
    "blobs": blob_routes.BlobsHandler,
    "secrets/{}": blob_routes.SecretsHandler,
    **sweep_routes.ROUTES,
    "job-inputs": file_routes.InputsHandler,
    "job-inputs/{}": file_routes.InputHandler,
    "job-inputs/{}/complete": file_routes.CompleteHandler,
    "nodes": job_routes.NodesHandler,
    "openapi.json": DocumentHandler,
    "keys": key_routes.KeysHandler,
    "keys/{}": key_routes.KeyHandler,
    **machine_routes.ROUTES,
    **cluster_routes.ROUTES,
    **panel_routes.ROUTES,
    "sessions": session_routes.SessionsHandler,
    "sessions/{}": session_routes.SessionHandler,
    "clients/{}": session_routes.ClientHandler,
    "status": service_routes.StatusHandler,
    "shutdown": service_routes.ShutdownHandler,
    "runner/zipapp": runner_routes.ZipappHandler,
    "runner/join": runner_routes.JoinHandler,
    "runner/links": runner_routes.LinksHandler,
    "runner/links/{}/{}": runner_routes.LinkHandler,
}


def make_application(service: Service) -> web.Application:
    arguments = {"service": service}
    rules = [
        web.url(
            "/v1/" + re.escape(path).replace(r"\{\}", "([^/]+)") + "/?",
            handler,
            {**arguments, "has_envelope": path.startswith("mcp/")},
        )
        for path, handler in (ROUTES | SIGNED).items()
    ]
    # One client appends the path of complete_url to its base URL, which doubles any prefix.
    doubled = web.url("/.+/v1/job-inputs/([^/]+)/complete", file_routes.CompleteHandler, arguments)
    return BoundedApplication(
        [*rules, doubled],
        default_handler_class=UnknownRouteHandler,
        default_handler_args=arguments,
        # Runners poll all day, and an access log would grow without end.
        log_function=lambda handler: None,
    )
