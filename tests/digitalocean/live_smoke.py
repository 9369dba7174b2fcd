"""The smoke request against the real API. It rents a GPU, and so costs money.

pytest collects it only when it is named, and it runs only with a token in JUNGLEGRID_LIVE_TOKEN::

    JUNGLEGRID_LIVE_TOKEN=... scripts/test tests/digitalocean/live_smoke.py

JUNGLEGRID_LIVE_API_URL points it at AMD Developer Cloud.
"""

import os

import pytest

from tests.harness.renter import SMOKE
from tests.waiting import wait_until


@pytest.mark.timeout(1800)
@pytest.mark.skipif("CI" in os.environ, reason="never in CI")
def test_the_smoke_request_on_a_real_droplet(installation):
    token = os.environ.get("JUNGLEGRID_LIVE_TOKEN") or pytest.skip(
        "JUNGLEGRID_LIVE_TOKEN is not set"
    )
    settings = {
        "DIGITALOCEAN_API_TOKEN": token,
        "DIGITALOCEAN_API_URL": os.environ.get("JUNGLEGRID_LIVE_API_URL", ""),
        "DIGITALOCEAN_ENABLE_AMD": "true",
        "JUNGLEGRID_MAX_LIFETIME": "20m",
    }
    installation.http("POST", "settings", json=settings).raise_for_status()
    try:
        answer = installation.http("POST", "jobs", json=SMOKE).json()
        job = installation.client.job(answer.get("job_id") or pytest.fail(answer["message"])).wait()
        assert job.status == "completed", job.info["status_message"]
        assert b"ROCm" in job.artifacts()[0].read_bytes()
    finally:
        installation.http("POST", "jobs/last/cancel")
        wait_until(lambda: not installation.client.machines(), timeout_s=600)
