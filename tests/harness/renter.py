"""An installation that rents from the stand-in, and what its tests share."""

import re
from pathlib import Path

from jupyter_junglegrid.providers.digitalocean.provider import DigitalOceanProvider
from tests.harness.clock import install_movable_clock
from tests.harness.installation import Installation
from tests.waiting import wait_until

_MANUAL = (Path(__file__).parents[2] / "docs/reference/digitalocean.md").read_text()
# Read from the manual, so that the tests hold it to its word.
DOCUMENTED_SCOPES = frozenset(
    re.findall(r"`(\w+:\w+)`", "".join(re.findall(r"(?m)^\| (?:Renting|With no) .*", _MANUAL)))
)

SMOKE = {
    "name": "digitalocean-amd-smoke",
    "image": "python:3.12",
    "command": "bash",
    "args": [
        "-lc",
        "mkdir -p artifacts && rocm-smi > artifacts/rocm-smi.txt"
        " && echo 'Hello from Jungle Grid on DigitalOcean AMD'",
    ],
    "workload_type": "batch",
    "provider_target": "digitalocean_amd",
    "gpu_vendor": "amd",
    "runtime": "rocm",
}


class Renter(Installation):
    """An installation that is set up to rent from the stand-in."""

    def __init__(self, root, cloud):
        super().__init__(root)
        self.cloud = cloud
        self.configure(
            DigitalOceanProvider_poll_s=0.1,
            DigitalOceanProvider_offers_cache_s=0.001,
            DigitalOceanProvider_ssh_pause_s=0.5,
            Orchestrator_offline_grace_s=1,
        )
        self.move_clock = install_movable_clock(self)
        # Even a test that forgets a setting cannot reach the real API.
        self.env["DIGITALOCEAN_API_URL"] = cloud.url
        self.store_settings(
            DIGITALOCEAN_API_URL=cloud.url,
            DIGITALOCEAN_API_TOKEN=cloud.token,
            DIGITALOCEAN_ENABLE_AMD="true",
        )

    def set(self, **variables):
        self.http("POST", "settings", json=variables).raise_for_status()

    def as_on_the_first_day(self):
        """Take only the documented scopes, and meet a firewall at the default pace."""
        self.host.firewall = True
        self.configure(DigitalOceanProvider_ssh_pause_s=DigitalOceanProvider.ssh_pause_s.default())
        self.store_settings(DIGITALOCEAN_API_TOKEN=self.cloud.add_token(DOCUMENTED_SCOPES))

    def run_out_the_boot_time(self):
        """Once a Droplet is active and has been tried, let its boot deadline pass."""
        wait_until(lambda: "has not registered" in self.rented[0]["status_message"])
        self.move_clock(901)

    def submit(self, code=None, **fields):
        fields = {"target": "digitalocean", **({} if code else {"command": ["true"]}), **fields}
        return self.client.submit(code, **fields)

    def estimate(self, **fields):
        request = {"provider_target": "digitalocean", **fields}
        return self.http("POST", "jobs/estimate", json=request).json()

    @property
    def rented(self):
        return [machine for machine in self.client.machines() if "price_per_hour_usd" in machine]

    def wait_for_droplet(self):
        return wait_until(lambda: next(iter(self.cloud.droplets.values()), None))

    def wait_until_nothing_bills(self):
        wait_until(lambda: not self.rented)
        assert not self.cloud.droplets
        assert not list(self.home.glob("leases/*"))


def notices(job):
    return " ".join(event["message"] for event in job.events() if event["type"] == "notice")
