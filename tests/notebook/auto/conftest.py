import contextlib

import pytest

from tests.harness.far_machine import far_machine
from tests.notebook.auto.rule import Pair


@pytest.fixture(scope="module")
def far(shared):
    with far_machine(shared) as home:
        yield home


@pytest.fixture(scope="module")
def pair(shared, far):
    """A module's cases follow each other in one notebook, for which the rule holds as well."""
    with contextlib.closing(Pair(shared)) as pair:
        yield pair


@pytest.fixture(scope="module")
def gpu_pair(shared, far):
    with contextlib.closing(Pair(shared, "-t far --trust --session gpu", has_gpu=True)) as pair:
        yield pair
