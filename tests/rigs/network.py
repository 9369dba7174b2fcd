"""Network namespaces, and the switch that joins them to the test's own network."""

import ctypes
import ipaddress
import itertools
import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from socket import create_server

from tests.rigs.relay import Relay

CLONE_NEWNET = 0x40000000
# Set aside for test equipment by RFC 2544, so no real host has one of these addresses.
TEST_NETWORKS = ipaddress.ip_network("198.18.0.0/15")


class NetworkNamespace:
    """It has no name and is held by a thread, so even a killed test run leaves none."""

    def __init__(self):
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="namespace")
        self._relays = {}
        self.thread_id = self.call(_unshare_network)
        self.ip("link set lo up")

    def call(self, function, *arguments, **keywords):
        """The sockets and processes that the function makes belong to the namespace."""
        return self._thread.submit(function, *arguments, **keywords).result()

    def ip(self, *commands):
        self.call(_ip, *commands)

    def expose(self, port, address="127.0.0.1"):
        """Make the test's 127.0.0.1:port answer on the same port in here."""
        if port not in self._relays:
            listener = self.call(create_server, (address, port))
            self._relays[port] = Relay(listener, ("127.0.0.1", port))

    def publish(self, port):
        """The other way: return a relay from a loopback port of the test to this port in here."""
        listener = create_server(("127.0.0.1", 0))
        relay = self.call(Relay, listener, ("127.0.0.1", port))
        self._relays["published", relay.port] = relay
        return relay

    def close(self):
        for relay in self._relays.values():
            relay.close()
        self._thread.shutdown()


class Switch:
    """One subnet, routed for as long as the switch lives.

    A client that keeps dialling a destroyed machine thus never reaches the default route.
    """

    def __init__(self):
        self._namespace = NetworkNamespace()
        self._ports = itertools.count()
        self._uplink, self._subnet = self._claim_subnet()
        self._addresses = self._subnet.hosts()
        _ip(*self._configuration(self._uplink, next(self._addresses)))
        self._namespace.ip(
            "link add switch type bridge", "link set switch up", "link set uplink master switch up"
        )

    def connect(self, namespace, megabits=None):
        """Give the namespace an eth0, and return its address, which is never used again."""
        port, address = f"port{next(self._ports)}", next(self._addresses)
        self._namespace.ip(
            f"link add {port} type veth peer name eth0 netns {namespace.thread_id}",
            f"link set {port} master switch up",
        )
        namespace.ip(*self._configuration("eth0", address))
        if megabits:
            limit = f"tc qdisc add dev {port} root tbf rate {megabits}mbit burst 128k latency 100ms"
            self._namespace.call(subprocess.run, limit.split(), check=True)
        return str(address)

    def close(self):
        _ip(f"link delete {self._uplink}")
        self._namespace.close()

    def _claim_subnet(self):
        """The kernel refuses a second link of one name, which settles a race for a subnet."""
        taken, peer = _routed_networks(), f"peer name uplink netns {self._namespace.thread_id}"
        subnets = list(enumerate(TEST_NETWORKS.subnets(new_prefix=24)))
        # Starting elsewhere each time keeps one test's stragglers off the next one's machines.
        start = self._namespace.thread_id % len(subnets)
        for number, subnet in subnets[start:] + subnets[:start]:
            if any(subnet.overlaps(network) for network in taken):
                continue
            try:
                _ip(f"link add jgrig{number} type veth {peer}")
            except RuntimeError as error:
                if "File exists" not in str(error):
                    raise
            else:
                return f"jgrig{number}", subnet
        raise RuntimeError(f"every subnet of {TEST_NETWORKS} is already routed")

    def _configuration(self, link, address):
        return f"address add {address}/{self._subnet.prefixlen} dev {link}", f"link set {link} up"


def _unshare_network():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return threading.get_native_id()


def _routed_networks():
    routes = json.loads(
        subprocess.check_output(["ip", "-4", "-json", "route", "list", "table", "all"])
    )
    return [ipaddress.ip_network(route["dst"]) for route in routes if route["dst"] != "default"]


def _ip(*commands):
    done = subprocess.run(
        ["ip", "-batch", "-"],
        input="\n".join(commands),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"ip {commands}: {done.stderr}")
