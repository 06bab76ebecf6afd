import os
import signal
import sys

import pytest

pytest.register_assert_rewrite("harness")

from harness.programs import Programs  # noqa: E402
from harness.running import Guests, ParallelGuests  # noqa: E402

os.environ["STAPY_WERROR"] = "1"
os.environ["STAPY_CHECK_IR"] = "1"
os.environ["STAPY_GUESTS_ONLY"] = "1"
# Python starts several times slower in an emulated guest if it has no bytecode to load.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.setrecursionlimit(100_000)
# A shell's background job ignores these, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# `make stress` names these files itself.
collect_ignore = ["stress"]


def pytest_addoption(parser):
    parser.addoption("--update-ir", action="store_true", help="rewrite testsuite/cases/ir/*.ir")


@pytest.fixture(scope="session")
def guests():
    running = Guests()
    yield running
    running.stop()


@pytest.fixture(scope="session")
def parallel_guests():
    running = ParallelGuests()
    yield running
    running.stop()


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("programs"))


def pytest_runtest_makereport(item, call):
    """What has gone wrong in a guest can last, so the next test gets new ones."""
    if call.when == "call" and call.excinfo:
        for fixture in getattr(item, "funcargs", {}).values():
            if isinstance(fixture, Guests):
                fixture.stop()


def pytest_terminal_summary(terminalreporter):
    """Shows what tests have recorded as their "report"."""
    for outcome in ("passed", "failed"):
        for test in terminalreporter.stats.get(outcome, []):
            if report := dict(test.user_properties).get("report"):
                terminalreporter.write_line(report)


@pytest.fixture(autouse=True)
def arm_state_for_bpf(request, monkeypatch):
    """BPF cannot probe Thumb code, so its tests get ARM-state programs."""
    parameters = getattr(getattr(request.node, "callspec", None), "params", {})
    is_bpf = request.path.parent.name == "bpf" or parameters.get("runtime") == "bpf"
    if is_bpf and "programs" in request.fixturenames:
        monkeypatch.setattr(request.getfixturevalue("programs"), "arm_mode", "-marm")
