"""What holds for every test."""

import gc
from contextlib import ExitStack

import pytest

from tcomp.runtime.engine import ON_THE_CPU, Engine


def pytest_addoption(parser):
    parser.addoption("--device", choices=ON_THE_CPU, help="take it wherever a test would take cpu")


def pytest_collection_finish():
    """Tests make IR by the million objects, and would spend much of their time collecting it."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.fixture(autouse=True, scope="session")
def _default_device(request):
    with pytest.MonkeyPatch.context() as patch:
        if chosen := request.config.getoption("--device"):
            of = Engine.of
            patch.setattr(Engine, "of", lambda name, to: of(chosen if name == "cpu" else name, to))
        yield


@pytest.fixture
def cuda():
    """Within it `to("cuda")` works: on this machine's GPU, or else on a stand-in for an H100."""
    from tests.runtime.gpu.gpus import watched

    with watched() as gpu:
        yield gpu


@pytest.fixture
def standin():
    """Called with the fields of a `StandIn`, it makes that the driver, even beside a real GPU."""
    from tests.runtime.gpu.gpus import standing_in

    with ExitStack() as stack:
        yield lambda **machine: stack.enter_context(standing_in(**machine))
