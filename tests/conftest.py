import pytest

from countmin import cmsketch_core
from countmin._support import processor as _processor

pytest.register_assert_rewrite("helpers")


@pytest.fixture(params=_processor.available_kernels())
def kernels(request):
    """Runs a test once for each instruction set that this machine has."""
    default = cmsketch_core.active_kernels()
    cmsketch_core.use_kernels(request.param)
    yield
    cmsketch_core.use_kernels(default)


@pytest.fixture
def deadline():
    """Fails a test that waits for a sketch's lock for ever."""
    from processes import PATIENCE, interrupted_after

    with interrupted_after(2 * PATIENCE):
        yield
