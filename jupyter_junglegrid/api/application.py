"""Every route of the orchestrator."""

from __future__ import annotations

import re

from tornado import web

from .body_limit import BoundedApplication
from .routes import (
    blobs,
    clusters,
    doors,
    files,
    interaction,
    jobs,
    keys,
    live,
    logs,
    machines,
    panel,
    runners,
    sessions,
    spending,
    sweeps,
    workspaces,
)
from .routes import service as service_routes
from .routes.handler import Handler, Service, UnknownRouteHandler


class DocumentHandler(Handler):
    """Serves the OpenAPI document, which needs no token."""

    scopes = {"GET": None}  # noqa: RUF012

    def get(self) -> None:
        # Imported late, since few ask for it and every start would wait for it.
        from .openapi import build_document  # noqa: PLC0415

        self.answer(build_document(ROUTES | SIGNED, self.read_base_url()))


# Each of these is also under mcp/, where its answer comes in an envelope.
TWINNED: dict[str, type[Handler]] = {
    "jobs": jobs.JobsHandler,
    "jobs/estimate": jobs.EstimateHandler,
    "jobs/{}": jobs.JobHandler,
    "jobs/{}/cancel": jobs.CancelHandler,
    "jobs/{}/logs": logs.LogsHandler,
    "jobs/{}/artifacts": files.ArtifactsHandler,
    "jobs/{}/artifacts/{}/download": files.DownloadLinkHandler,
}
SIGNED: dict[str, type[Handler]] = {
    "uploads/{}": files.UploadHandler,
    "downloads/{}/{}": files.DownloadHandler,
}
ROUTES: dict[str, type[Handler]] = {
    **TWINNED,
    "jobs/{}/logs/live": live.LiveHandler,
    "jobs/{}/events": jobs.EventsHandler,
    "jobs/{}/runtime": logs.RuntimeHandler,
    "jobs/{}/diagnostics": jobs.DiagnosticsHandler,
    "jobs/{}/artifacts/{}/content": files.ArtifactContentHandler,
    **{f"mcp/{path}": handler for path, handler in TWINNED.items()},
    "jobs/{}/rerun": jobs.RerunHandler,
    "jobs/{}/values": files.ValuesHandler,
    "jobs/{}/values/{}": files.ValueHandler,
    "blobs": blobs.BlobsHandler,
    "blobs/bucket": blobs.BucketManifestHandler,
    "secrets/{}": blobs.SecretsHandler,
    **sweeps.ROUTES,
    "job-inputs": files.InputsHandler,
    "job-inputs/{}": files.InputHandler,
    "job-inputs/{}/complete": files.CompleteHandler,
    "nodes": jobs.NodesHandler,
    "openapi.json": DocumentHandler,
    "keys": keys.KeysHandler,
    "keys/{}": keys.KeyHandler,
    **doors.ROUTES,
    **interaction.ROUTES,
    **workspaces.ROUTES,
    **machines.ROUTES,
    **clusters.ROUTES,
    **panel.ROUTES,
    "sessions": sessions.SessionsHandler,
    "sessions/{}": sessions.SessionHandler,
    "clients/{}": sessions.ClientHandler,
    "spending": spending.SpendingHandler,
    "status": service_routes.StatusHandler,
    "shutdown": service_routes.ShutdownHandler,
    "runner/zipapp": runners.ZipappHandler,
    "runner/join": runners.JoinHandler,
    "runner/socket": runners.SocketHandler,
    "runner/links": runners.LinksHandler,
    "runner/links/{}/{}": runners.LinkHandler,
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
    doubled = web.url("/.+/v1/job-inputs/([^/]+)/complete", files.CompleteHandler, arguments)
    return BoundedApplication(
        [*rules, doubled],
        default_handler_class=UnknownRouteHandler,
        default_handler_args=arguments,
        # Runners poll all day, and an access log would grow without end.
        log_function=lambda handler: None,
    )
