import pytest
from stress.rig import Rig

from harness.emulator import recent_qemu
from harness.kernels import ARM64_DEBUG, realtime_packages
from harness.running import Recorder
from stapy.cli import target_command


def pytest_generate_tests(metafunc):
    if "kernel" not in metafunc.fixturenames:
        return
    kernels = metafunc.config.getoption("kernel") or ["debug", "rt"]
    metafunc.parametrize("kernel", kernels, indirect=True, scope="session")


@pytest.fixture(scope="session")
def emulator():
    with recent_qemu():
        yield


@pytest.fixture(scope="session")
def kernel(request, emulator, tmp_path_factory):
    """The name of the target."""
    sources = {"debug": lambda: [ARM64_DEBUG.tree()], "rt": realtime_packages}
    if request.param not in sources:
        return request.param
    path = tmp_path_factory.mktemp("targets") / f"{request.param}.toml"
    words = ["add", request.param, *sources[request.param](), "-o", path]
    assert target_command.run([*map(str, words)], Recorder()) == 0
    return str(path)


@pytest.fixture(scope="session")
def shared_rig(kernel, programs, pytestconfig):
    with Rig(kernel, programs, cpus=pytestconfig.getoption("cpus")) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.check_recovery()


@pytest.fixture
def debug_rig(rig):
    """For a test that only the debug kernel can run."""
    return rig


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if "debug_rig" not in item.fixturenames or item.callspec.params["kernel"] == "debug"
    ]


@pytest.fixture(params=["kernel", "bpf"])
def runtime(request):
    return request.param


@pytest.fixture
def scaled(pytestconfig):
    return lambda count, least=1: max(least, round(count * pytestconfig.getoption("scale")))


@pytest.fixture
def report(request, record_property):
    """Puts the figure that a scenario has reached in the run's summary."""
    return lambda text: record_property("report", f"{request.node.name}: {text}")


def pytest_runtest_logreport(report):
    """A run takes hours, so a figure or a failure is shown at once."""
    if report.when == "call" and (figure := dict(report.user_properties).get("report")):
        print(f"\n{figure}", flush=True)
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
