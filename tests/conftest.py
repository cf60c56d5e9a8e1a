import pytest

import isolation
from sim import SIMULATORS


@pytest.fixture
def sim():
    """The test runs in its own process and an empty folder, and gets the module that drives the simulated CUDA."""
    return SIMULATORS["cupti"]


@pytest.fixture(params=SIMULATORS)
def any_sim(request):
    """As `sim`, once for each vendor."""
    return SIMULATORS[request.param]


@pytest.fixture
def torch_cuda():
    """The test runs in its own process and an empty folder, and gets `torch`, with a real GPU."""
    return "torch"


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if pyfuncitem.get_closest_marker("isolated") or set(isolation.DEVICES) & set(pyfuncitem.funcargs):
        isolation.run(pyfuncitem, pyfuncitem._request.getfixturevalue("tmp_path"))
        return True
    return None
