"""Every route of the orchestrator."""

from __future__ import annotations

from tornado import web

from . import job_routes, live, machine_routes, runner_routes, service_routes
from .handler import Handler, Service, UnknownRouteHandler

ROUTES: dict[str, type[Handler]] = {
    "jobs": job_routes.JobsHandler,
    "jobs/{}": job_routes.JobHandler,
    "jobs/{}/cancel": job_routes.CancelHandler,
    "jobs/{}/logs": job_routes.LogsHandler,
    "jobs/{}/logs/live": live.LiveHandler,
    "jobs/{}/events": job_routes.EventsHandler,
    "jobs/{}/diagnostics": job_routes.DiagnosticsHandler,
    "jobs/{}/artifacts": job_routes.ArtifactsHandler,
    "jobs/{}/artifacts/{}/content": job_routes.ArtifactContentHandler,
    **machine_routes.ROUTES,
    "clients/{}": service_routes.ClientHandler,
    "status": service_routes.StatusHandler,
    "shutdown": service_routes.ShutdownHandler,
    "runner/zipapp": runner_routes.ZipappHandler,
    "runner/join": runner_routes.JoinHandler,
    "runner/links": runner_routes.LinksHandler,
    "runner/links/{}/{}": runner_routes.LinkHandler,
}


def make_application(service: Service) -> web.Application:
    arguments = {"service": service}
    return web.Application(
        [
            web.url("/v1/" + path.replace("{}", "([^/]+)") + "/?", handler, arguments)
            for path, handler in ROUTES.items()
        ],
        default_handler_class=UnknownRouteHandler,
        default_handler_args=arguments,
        # Runners poll all day, and an access log would grow without end.
        log_function=lambda handler: None,
    )
