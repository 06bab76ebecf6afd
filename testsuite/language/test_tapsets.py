"""Each tapset stands alone: its functions link without what other tapsets or probes bring in."""

import re

import pytest

from harness.running import ARM64, build
from stapy.diagnostics import StapyError
from stapy.support.paths import TAPSETS

_FUNCTION = re.compile(r"(?m)^function ([a-zA-Z]\w*)(?::\w+)?\(([^)]*)\)")
WITH_FUNCTIONS = [
    path for path in sorted(TAPSETS.rglob("*.stp")) if _FUNCTION.search(path.read_text())
]


def script_that_calls(tapset):
    calls = []
    for name, parameters in _FUNCTION.findall(tapset.read_text()):
        values = (
            "execname()" if "string" in each else "pid()" for each in parameters.split(",") if each
        )
        calls.append(f"{name}({', '.join(values)})")
    return f'probe kernel.function("vfs_read") {{ {"; ".join(calls)} }}'


@pytest.mark.full
@pytest.mark.parametrize("tapset", WITH_FUNCTIONS, ids=lambda path: path.stem)
def test_the_functions_of_a_tapset_build(tapset):
    options = ("--target", ARM64, "--vm", "-g", "-u", "-w", "-e", script_that_calls(tapset))
    assert build("--runtime=kernel", *options).command[1].endswith(".ko")
    try:
        build("--runtime=bpf", *options)
    except StapyError as error:
        assert error.diagnostic.code == "bpf-unsupported", error.diagnostic
