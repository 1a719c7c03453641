import math

import pytest
from hypothesis import HealthCheck, settings

import gdl_kit
from gdl_kit._internal import bridge

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    host_only = hasattr(item, "callspec") and item.callspec.params.get("both_paths") == "host"
    if "device" in getattr(item, "fixturenames", ()) and not host_only:
        item.add_marker("on_device")


@pytest.fixture(scope="session")
def device():
    """The machine's best device, or the one GDL_DEVICE names: then a missing one is a failure."""
    return gdl_kit.setup(verbose=False)


@pytest.fixture
def stays_on_card(request):
    """On `hpu`, fails a test in which an operator leaves the card, may, or has failed there."""
    if "device" not in request.fixturenames or request.getfixturevalue("device").type != "hpu":
        yield
        return
    with gdl_kit.gaudi.audit() as report:
        yield
    found = {finding.id for finding in report.findings}
    assert not found & {"cpu-fallback", "int64-gather", "scatter-own-input"}, report
    # Integer data has no other route; docs/ops.md says that Intel does not confirm this one.
    assert set(report.unknown_operators) <= {"scatter_reduce of integers"}, report


@pytest.fixture(scope="session")
def no_real_bridge():
    """For tests of the emulated device: skips them where it cannot start."""
    import torch

    if torch.__version__ < "2.6.0a0":
        pytest.skip("the emulated device needs torch 2.6 or later")
    if gdl_kit.device.has_gaudi_bridge() and not bridge.is_emulated():
        pytest.skip("the emulated device does not start beside Intel's bridge")


@pytest.fixture(scope="module", params=["portable", "host"])
def both_paths(request):
    """Runs a module's tests on torch's operators, and again on the host kernels at any size."""
    from gdl_kit.ops._graph import products
    from gdl_kit.ops._host import sorted_rows

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorted_rows, "MIN_ELEMENTS", 0 if request.param == "host" else math.inf)
        patch.setattr(sorted_rows, "MIN_WIDTH", 1)
        patch.setattr(sorted_rows, "_ELEMENTS_PER_THREAD", 1)
        patch.setattr(products, "CHUNK_ELEMENTS", 16)
        yield
