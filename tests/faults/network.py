"""What lies between the simulated processes: links, and DigitalOcean's API."""

import asyncio
import json
import math
from collections import deque
from dataclasses import dataclass

import httpx

from jupyter_junglegrid.runner.protocol.frames import Decoder
from tests.faults.processes import Process
from tests.stand_ins.digitalocean.api import DigitalOcean
from tests.stand_ins.digitalocean.messages import Request

LATENCY_S = 0.1
_TIMEOUT_S = 30
_LATE_S = 45
_MINIMUM_S = 300


class Network:
    def __init__(self, clock):
        self.process = Process(clock)
        self.links = []
        self.is_up = True
        self.frames_until_cut = math.inf
        self.cut_is_silent = False
        self.frames_to_double = 0
        # How long each frame takes up a link, which holds up those behind it.
        self.frame_s = 0

    def later(self, seconds, action, *arguments):
        self.process.call_later(seconds, action, *arguments)

    def link(self, one, other):
        """Return the two ends of a new link between two processes."""
        ends = End(self, one), End(self, other)
        ends[0].peer, ends[1].peer = ends[1], ends[0]
        self.links = [*(link for link in self.links if not link[0].is_cut), ends]
        return ends

    def cut(self, *, is_silent, process=None):
        """Lose what is on its way. After a silent cut, neither end is told."""
        for ends in self.links:
            if process in (None, ends[0].process, ends[1].process):
                ends[0].cut(is_silent=is_silent)

    def replay(self):
        """Send again the frames that would do the most harm if they were taken for new ones."""
        for ends in self.links:
            for end in ends:
                for data in end.history:
                    if Decoder().feed(data)[0].kind in ("run", "records"):
                        end.carry(data)

    def heal(self):
        self.is_up, self.frames_until_cut, self.frames_to_double = True, math.inf, 0


class End:
    """A link to the orchestrator; a stream's reader, writer and transport to a runner."""

    kind = "simulated"

    def __init__(self, network, process):
        self._network = network
        self._on_its_way = deque()
        self._arrived = asyncio.StreamReader(loop=process)
        self._is_closed = False
        self._free_at = 0
        self.process = process
        self.transport = self
        self.is_cut = False
        self.history = deque(maxlen=8)

    async def receive(self, size=1 << 16):
        return await self._arrived.read(size)

    def send(self, data):
        self.process.note_effect()
        network = self._network
        if self._is_closed or self.is_cut:
            return
        self.history.append(data)
        self.carry(data)
        if network.frames_to_double:
            network.frames_to_double -= 1
            self.carry(data)
        network.frames_until_cut -= 1
        if network.frames_until_cut < 0:
            network.frames_until_cut = math.inf
            self.cut(is_silent=network.cut_is_silent)

    read, write = receive, send

    def close(self):
        if not self._is_closed:
            self._end()
            self.carry(b"")

    def is_closing(self):
        return self._is_closed

    def get_write_buffer_size(self):
        return 0

    def carry(self, data):
        self._on_its_way.append(data)
        now = self._network.process.time()
        self._free_at = max(now, self._free_at) + self._network.frame_s
        self._network.later(self._free_at - now + LATENCY_S, self._deliver)

    def cut(self, *, is_silent):
        for end in (self, self.peer):
            if not (is_silent or end.is_cut):
                self._network.later(LATENCY_S, end._end)
            end.is_cut = True

    def _deliver(self):
        data = self._on_its_way.popleft()
        if self.is_cut or self.peer._is_closed or self.peer.process.is_dead:
            return
        if data:
            self.peer._arrived.feed_data(data)
        else:
            self.peer._end()

    def _end(self):
        self._is_closed = True
        if not self.process.is_closed():
            self._arrived.feed_eof()


@dataclass
class Bill:
    """What DigitalOcean really charges for one Droplet or cluster."""

    name: str
    price_per_hour: float
    minimum_s: float
    start: float
    end: float = math.inf

    def cost_until(self, moment):
        if moment <= self.start:
            return 0
        return self.price_per_hour * max(self.minimum_s, min(moment, self.end) - self.start) / 3600


class Cloud(DigitalOcean, httpx.AsyncBaseTransport):
    """The stand-in with no server. Other tests hold our requests to the API's specification."""

    url = "http://127.0.0.1:1"

    def __init__(self, host, network):
        super().__init__(host)
        self._network = network
        self.late_orders = 0
        self.bills = {}

    def place(self, team, body):
        droplet = super().place(team, body)
        self._open_bill(droplet, droplet.size["price_hourly"], _MINIMUM_S)
        return droplet

    def place_cluster(self, team, body):
        cluster = super().place_cluster(team, body)
        prices = (p["count"] * self.sizes[p["size"]]["price_hourly"] for p in cluster.pools)
        self._open_bill(cluster, sum(prices), 0)
        return cluster

    def destroy(self, droplet):
        super().destroy(droplet)
        self.bills[droplet.id].end = self._network.process.time()

    def destroy_cluster(self, cluster):
        super().destroy_cluster(cluster)
        self.bills[cluster.id].end = self._network.process.time()

    def _open_bill(self, made, price_per_hour, minimum_s):
        self.bills[made.id] = Bill(
            made.name, price_per_hour, minimum_s, self._network.process.time()
        )

    async def handle_async_request(self, request):
        caller = asyncio.get_running_loop()
        caller.note_effect()
        if not self._network.is_up:
            raise httpx.ConnectError("the network is down")
        is_late = bool(self.late_orders) and request.url.path == "/v2/droplets" and request.content
        self.late_orders -= bool(is_late)
        replies = []
        # In the network's process, so that it is done even if the caller dies meanwhile.
        delay_s = _LATE_S if is_late else LATENCY_S
        self._network.later(delay_s, lambda: replies.append(self._respond(self._read(request))))
        await asyncio.sleep(_TIMEOUT_S if is_late else 2 * LATENCY_S)
        if not (replies and (reply := replies[0])):
            raise httpx.ReadTimeout("no answer")
        return httpx.Response(reply.status, headers=reply.headers, content=reply.content)

    def clear_faults(self):
        super().clear_faults()
        self.late_orders = 0

    def _checked_reply(self, request):
        if injected := self._failures.take(request):
            return injected
        return self._do_work(request, self._specification.find_operation(request))

    def _read(self, request):
        return Request(
            method=request.method,
            path=request.url.path,
            query=dict(request.url.params),
            token=request.headers["authorization"].removeprefix("Bearer "),
            body=json.loads(request.content or "null"),
            origin=self.url,
            headers={},
            content=request.content,
        )
