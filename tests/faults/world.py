"""A laptop with the real orchestrator and provider, a borrowed machine, and a cloud."""

import asyncio
import contextlib
import functools
import logging
import random
import secrets
import sqlite3
import sys
from collections import defaultdict
from unittest import mock

import httpx

from jupyter_junglegrid.errors import JungleGridError
from jupyter_junglegrid.links import ssh
from jupyter_junglegrid.model.lifecycles import MachineState
from jupyter_junglegrid.orchestrator.orchestrator import Orchestrator
from jupyter_junglegrid.orchestrator.state.store import Store
from jupyter_junglegrid.providers import loading
from jupyter_junglegrid.providers.digitalocean import boot
from jupyter_junglegrid.runner import diagnostics, left_alone, lookout, self_delete, session
from jupyter_junglegrid.runner.files import waiting
from jupyter_junglegrid.runner.setup import launching
from tests.faults import bucket, machines
from tests.faults.disk import Disk
from tests.faults.network import LATENCY_S, Cloud, Network
from tests.faults.processes import Clock, Process
from tests.faults.scratch import scratch_folder

BORROWED = "borrowed"
MAX_LIFETIME_S = 600
_BOOT_S = 2
_FULL = "the disk is full"
_WRITES = ("INSERT", "UPDATE", "REPLACE", "DELETE", "PRAGMA wal_checkpoint")
_CALL_HOME_S = 2
# Small pieces, so that small jobs need many of them and fill their window.
_SIZES = {"PIECE_BYTES": 256, "WINDOW_BYTES": 8 * 256, "_LEAST_BYTES": 256}
_SIZES |= {"_FIRST_SLOT_BYTES": 1000, "_BLOCK_BYTES": 700}
_PROVIDERS = [
    point
    for point in loading.entry_points(group="jupyter_junglegrid.providers")
    if point.name != "kubernetes"
]
_LOG = logging.getLogger("jupyter_junglegrid")
_connect = sqlite3.connect
_make_key_pair = functools.cache(ssh.make_key_pair)


class World:
    def __init__(self):
        # A start that fails must not leave other tests with the replacements.
        with contextlib.ExitStack() as cleanup:
            self._cleanup = cleanup
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()

    def _start(self, cleanup):
        self.folder = cleanup.enter_context(scratch_folder())
        self.home = self.folder / "home"
        self.home.mkdir()
        self.open_store()
        self.disk = cleanup.enter_context(contextlib.closing(Disk(self.home)))
        self.clock = Clock()
        self.network = Network(self.clock)
        self.cloud = Cloud(self, self.network)
        self.bucket = bucket.Bucket(self)
        self.client_variables = {}
        # The ids of those that deleted themselves, and whether each could be expected to keep all.
        self.self_deleted = {}
        self.runs = []
        self.save_jobs = set()
        self.packed = defaultdict(dict)
        self.machines = {BORROWED: machines.Machine(self, BORROWED, 0)}
        self.laptop = self.orchestrator = self._home_link = None
        self.unanswered = []
        self.downtime_s = 1
        self.has_borrowed_one = True
        self._replace_the_outside()
        cleanup.callback(self.clock.close)
        self._start_orchestrator()
        self.ask(self._invite)
        self.network.later(LATENCY_S, self._call_home)
        self.clock.run(1)
        self.disk.note_checkpoint(self.store._db)

    def close(self):
        self._cleanup.close()

    def open_store(self):
        """Open the judge's own view of what is stored, which no crash takes away."""
        with mock.patch.object(sqlite3, "connect", _connect):
            store = Store(self.home / "store.sqlite")
        self.store = self._cleanup.enter_context(contextlib.closing(store))

    def ask(self, request):
        """Make a request as a client does: again and again, until it is answered or refused."""
        self.unanswered.append(request)
        if self.orchestrator:
            self.laptop.create_task(self._answer(request))

    @property
    def settings(self):
        return self.orchestrator.resolver.resolve(self.client_variables)

    def set_up(self, *, has_bucket, has_token):
        self.client_variables = bucket.SETTINGS.copy() if has_bucket else {}
        if has_token:
            token = self.cloud.add_token(["droplet:delete"])
            self.client_variables["DIGITALOCEAN_SELF_DELETE_TOKEN"] = token

    def boot(self, user_data, name, public_keys):
        """Be the cloud's host of Droplets."""
        address = f"127.77.0.{len(self.machines)}"
        self.machines[address] = machines.Machine(self, address, _BOOT_S)
        return self.machines[address]

    def _delete_itself(self, url, token):
        assert token == self.client_variables["DIGITALOCEAN_SELF_DELETE_TOKEN"]
        if droplet := self.cloud.droplets.get(int(url.rpartition("/")[2])):
            machine = droplet.machine
            has_way = machine.runner.parcel_terms and not self.bucket.has_been_down
            machine_id = "mac_" + droplet.name.rpartition("-")[2]
            # A link that is made in its last minute leaves no time for the bucket.
            is_hurried = machine.runner.self_delete.left_s < 0 and machine.silent_s < 90
            self.self_deleted.setdefault(machine_id, bool(has_way) and not is_hurried)
            self.network.later(LATENCY_S, self._finish_deleting, droplet.id)

    def _finish_deleting(self, droplet_id):
        if droplet_id in self.cloud.droplets:
            self.cloud.reclaim(droplet_id)

    async def _answer(self, request):
        try:
            self.orchestrator.look_at_clock()  # As every route does.
            await request(self.orchestrator)
        except (JungleGridError, OSError, sqlite3.Error) as error:
            if not isinstance(error, JungleGridError) and _FULL not in str(error):
                raise
        self.laptop.note_effect()
        self.unanswered.remove(request)

    def _start_orchestrator(self):
        def serve():
            self.orchestrator = Orchestrator(self.home, variables, offline_timeout_s=300, log=_LOG)
            for request in self.unanswered:
                self.laptop.create_task(self._answer(request))

        variables = {
            "DIGITALOCEAN_API_URL": self.cloud.url,
            "DIGITALOCEAN_API_TOKEN": self.cloud.token,
            "DIGITALOCEAN_ENABLE_AMD": "true",
            "JUNGLEGRID_IDLE_TIMEOUT": "20s",
            "JUNGLEGRID_BOOT_TIMEOUT": "2m",
            "JUNGLEGRID_MAX_LIFETIME": f"{MAX_LIFETIME_S}s",
        }
        self.laptop = Process(self.clock, self._on_death)
        self.laptop.databases, self.laptop.disk = [], self.disk
        self.laptop.call_soon(serve)

    def _on_death(self):
        for database in self.laptop.databases:
            database.close()
        self.network.cut(is_silent=False, process=self.laptop)
        self.laptop = self.orchestrator = self._home_link = None
        self.network.later(self.downtime_s, self._start_orchestrator)

    async def _invite(self, orchestrator):
        orchestrator.state.machines.join(orchestrator.invite(BORROWED, 60)[0])

    def _call_home(self):
        def accept():
            machine = self.orchestrator.state.machines.find(BORROWED)[0]
            link = self._home_link
            if link is None or link.is_cut or link.is_closing():
                assert machine.state is not MachineState.RELEASED
                with contextlib.suppress(ConnectionError):
                    self._home_link = self.machines[BORROWED].dial(self.laptop)
                    self.orchestrator.fleet.attach(machine, self._home_link)

        if self.orchestrator and self.has_borrowed_one and not self.laptop.is_asleep:
            self.laptop.call_soon(accept)
        self.network.later(_CALL_HOME_S, self._call_home)

    async def _log_in(self, address, **_):
        async def run(command, stdin):
            return boot.INSTALLED

        await asyncio.sleep(4 * LATENCY_S)
        link = self.machines[address].dial(self.laptop)
        link.run, link.start = run, lambda command: asyncio.sleep(0)
        return link

    def _replace_the_outside(self):
        def save(saved_session, job, spec, real=session.Session._save):
            self.save_jobs.add(job.id)
            return real(saved_session, job, spec)

        ids = random.Random(0)
        replacements = [
            (secrets, "token_hex", lambda size: ids.randbytes(size).hex()),
            (sqlite3, "connect", functools.partial(sqlite3.connect, factory=_MortalDatabase)),
            (httpx, "AsyncClient", functools.partial(httpx.AsyncClient, transport=self.cloud)),
            (loading, "entry_points", lambda group: _PROVIDERS),
            (ssh, "make_key_pair", _make_key_pair),
            (ssh.SshLink, "log_in", self._log_in),
            (diagnostics, "collect", lambda *_, **__: machines.REPORT),
            (launching.Launcher, "prepare", machines.prepare_host),
            (lookout, "_read_listening_sockets", dict),
            (lookout, "_count_sockets", str),
            # Most of a schedule is waiting, in which these ticks are most of the work.
            (lookout, "_INTERVAL_S", 15),
            (self_delete, "_CHECK_S", 3),
            (left_alone, "_CHECK_S", 3),
            (waiting, "_LOOK_INTERVAL_S", 0.5),
            (session.Session, "_save", save),
            (session, "Worker", machines.Worker),
            (session, "GpuClaim", machines.NoGpuClaim),
            (_LOG, "handlers", [_Alarm(self.clock)]),
            (self_delete, "_delete", self._delete_itself),
            *self.bucket.replacements,
            *_sized_modules(),
            *self.disk.replacements,
        ]
        for replacement in replacements:
            self._cleanup.enter_context(mock.patch.object(*replacement))


@functools.cache
def _sized_modules():
    ours = [module for name, module in sys.modules.items() if name.startswith("jupyter_junglegrid")]
    return [(m, name, size) for m in ours for name, size in _SIZES.items() if name in vars(m)]


class _MortalDatabase(sqlite3.Connection):
    """Lets its process be killed just before or just after any write."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._process = asyncio.get_running_loop()
        self._process.databases.append(self)

    def execute(self, statement, values=()):
        if statement.startswith("SELECT"):
            return super().execute(statement, values)
        self._process.note_effect()
        if self._process.disk.full_for == "all" and statement.startswith(_WRITES):
            raise sqlite3.OperationalError(_FULL)
        cursor = super().execute(statement, values)
        if "wal_checkpoint" in statement:
            self._process.disk.note_checkpoint(self)
        self._process.note_effect()
        return cursor

    def __exit__(self, *error):
        super().__exit__(*error)
        self._process.note_effect()


class _Alarm(logging.Handler):
    """An exception that is logged and lived through is still a fault of ours."""

    def __init__(self, clock):
        super().__init__(logging.ERROR)
        self._clock = clock

    def emit(self, record):
        if not (asyncio.get_running_loop().is_dead or _FULL in record.getMessage()):
            error = record.exc_info[1] if record.exc_info else AssertionError(record.getMessage())
            self._clock.errors.append(error)
