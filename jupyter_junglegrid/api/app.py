"""The application: takes the home's lock, listens, and exits when it is no longer needed."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
import time
from urllib.parse import urlsplit

from filelock import Timeout
from tornado import httpserver, netutil
from traitlets import Bool, Int, Unicode
from traitlets.config import Application

from .._version import __version__
from ..errors import JungleGridError
from ..home import Address, Home
from ..model.security.tokens import OWNER_PREFIX, new_token
from ..orchestrator.jobs.callbacks import Callbacks
from ..orchestrator.jobs.uploads import Uploads
from ..orchestrator.orchestrator import Orchestrator
from ..orchestrator.state.keys import Keys
from ..orchestrator.tasks import wait_for
from ..serving.bodies import NO_BODY_LIMIT
from ..settings import Duration
from .application import make_application
from .routes.handler import Service
from .routes.signatures import Signer
from .supervisor import CANNOT_START

# Clients take the lock for an instant to see whether we run.
_LOCK_WAIT_S = 1.0


class OrchestratorApp(Application):
    """The orchestrator's process, configured as any Jupyter application is."""

    name = "junglegrid-orchestrator"
    description = "Runs jupyter_junglegrid's jobs. Start it with `junglegrid serve`."
    version = __version__
    classes = [Orchestrator]  # noqa: RUF012 - as traitlets declares it
    aliases = {  # noqa: RUF012
        name.replace("_", "-"): f"OrchestratorApp.{name}" for name in ("ip", "port", "on_demand")
    }

    ip = Unicode("", help="The address to listen on. Unset means 127.0.0.1.").tag(config=True)
    port = Int(0, help="The port. Unset means the last one used, or any.").tag(config=True)
    on_demand = Bool(False, help="Whether a client started us, not a person.").tag(config=True)
    idle_exit_s = Duration(
        600, help="How long an orchestrator started on demand stays with nothing to do."
    ).tag(config=True)
    max_upload_bytes = Int(5 << 30, help="The size of the largest input.").tag(config=True)
    input_lifetime_s = Duration(
        7 * 86_400, help="How long an input is kept after its upload or its last use."
    ).tag(config=True)
    signed_url_lifetime_s = Duration(
        900, help="How long a URL for an upload or a download may wait to be used."
    ).tag(config=True)
    callback_retry_s = Duration(
        5,
        help="The wait before a callback's second attempt. Each later wait is three times longer.",
    ).tag(config=True)

    def start(self) -> None:
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("httpx").setLevel(logging.WARNING)  # Or it logs every request.
        home = Home()
        try:
            home.create()
            self.load_config_file("junglegrid_config", str(home.path))
            with home.lock().acquire(timeout=_LOCK_WAIT_S):
                asyncio.run(self._serve(home))
        except Timeout:
            if not self.on_demand:
                sys.exit(
                    f"An orchestrator serves {home.path} already. Run `junglegrid stop` first."
                )
        except JungleGridError as error:
            print(error.message, file=sys.stderr)
            sys.exit(CANNOT_START if self.on_demand else 1)

    async def _serve(self, home: Home) -> None:
        # On demand, our environment is that of whichever client came first, and binds no other.
        orchestrator = Orchestrator(home.path, {} if self.on_demand else os.environ, parent=self)
        last = home.read_address()
        sockets = self._bind(last)
        host, port = sockets[0].getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104 - not a bind
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        token = last.token if last else new_token(OWNER_PREFIX)
        address = Address(url, token, __version__, os.getpid())
        service = self._make_service(home, orchestrator, address)
        server = httpserver.HTTPServer(make_application(service), max_body_size=NO_BODY_LIMIT)
        server.add_sockets(sockets)
        home.write_address(address)
        for number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(number, service.stopping.set)
        logging.getLogger(__name__).info("Serving %s at %s", home.path, url)
        gc.freeze()  # What was imported lives for good, and need not be scanned in mid-cell.
        await self._wait_for_exit(service)
        server.stop()
        await server.close_all_connections()
        await service.callbacks.close()
        await orchestrator.close()
        if service.must_restart:
            sys.exit("The store is damaged. The next start sets it aside.")

    def _make_service(self, home: Home, orchestrator: Orchestrator, address: Address) -> Service:
        state = orchestrator.state
        keys = Keys(state.store)
        return Service(
            orchestrator,
            address,
            keys,
            Signer(address.token, keys, self.signed_url_lifetime_s),
            Uploads(
                home.path, state.store, state.jobs, self.max_upload_bytes, self.input_lifetime_s
            ),
            Callbacks(home.path, state.store, state.jobs, self.callback_retry_s),
        )

    def _bind(self, last: Address | None) -> list[socket.socket]:
        ip = self.ip or "127.0.0.1"
        # Joined runners and reverse proxies know the old port.
        if last and not self.port:
            with contextlib.suppress(OSError):
                return netutil.bind_sockets(urlsplit(last.url).port or 0, ip)
        try:
            return netutil.bind_sockets(self.port, ip)
        except (OSError, OverflowError) as error:
            message = f"Cannot listen on {ip}:{self.port}: {error}. Choose another --ip or --port."
            raise JungleGridError(message) from None

    async def _wait_for_exit(self, service: Service) -> None:
        while not service.stopping.is_set():
            service.uploads.remove_expired()
            await wait_for(service.stopping, self.idle_exit_s / 4)
            if not (self.on_demand and service.is_idle):
                service.last_active = time.monotonic()
            elif time.monotonic() - service.last_active > self.idle_exit_s:
                await service.orchestrator.stop_local_runner()
                if service.is_idle:
                    return
