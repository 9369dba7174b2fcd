import contextlib

import pytest

from tests.harness.far_machine import far_machine
from tests.harness.kernel import Kernel


@pytest.fixture(scope="module")
def far(shared):
    """A kernel whose cells go to a borrowed Jupyter, where no port can work by accident."""
    with far_machine(shared), contextlib.closing(Kernel(shared)) as kernel:
        kernel.run("%junglegrid use -t far")
        yield kernel
