import contextlib

import pytest

from tests.api.outside import Receiver, create_key, open_api
from tests.harness.installation import Installation
from tests.harness.server import Server


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """An installation for all the tests here that do not harm it."""
    with contextlib.closing(Installation(tmp_path_factory.mktemp("site"))) as installation:
        yield installation


@pytest.fixture(scope="package")
def jupyter(site):
    server = Server(site, "/user/a%40b/")
    yield server
    server.kill()
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(params=["directly", "through Jupyter"])
def base_url(request, site):
    if request.param == "directly":
        return site.address.url
    return request.getfixturevalue("jupyter").url + "junglegrid"


@pytest.fixture
def api(site, base_url):
    """A client with a new key, by each way in."""
    with open_api(base_url, create_key(site)["key"]) as client:
        yield client


@pytest.fixture
def anonymous():
    with open_api() as client:
        yield client


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
