"""Short, repeatable runs of the fuzzers of `make fuzz`, and each input that once showed a fault."""

import subprocess
from importlib import import_module
from random import Random

import pytest
from fuzz import mutation
from fuzz.fuzzers import ENVIRONMENT, OF_RUNNER, OF_TRANSLATOR, command_for, found_by, seeds_of

from harness.running import TIME_LIMIT

INPUTS = {"syntax": 1000, "script": 25, "operand": 3000, "btf": 400, "dwarf": 500, "elf": 150}


def check(fuzzer, data):
    try:
        fuzzer.check(data)
    except Exception as error:
        error.add_note(f"the input was {data!r}")
        raise


@pytest.mark.parametrize("name", OF_TRANSLATOR)
def test_the_translator_takes_or_refuses_any_input(name):
    fuzzer = import_module(f"fuzz.translator.{name}")
    mutated = getattr(fuzzer, "mutated", mutation.mutated)
    for path in found_by(name):
        check(fuzzer, path.read_bytes())
    seeds, random = seeds_of(name), Random(1)
    for _ in range(INPUTS[name]):
        check(fuzzer, mutated(random.choice(seeds), seeds, random))


@pytest.mark.parametrize("name", OF_RUNNER)
def test_the_runner_takes_or_refuses_any_input(name, tmp_path):
    # A child inherits the peak size of this process, so only its allocations can be limited.
    memory = ("-rss_limit_mb=0", "-malloc_limit_mb=2048")
    command = command_for(name, tmp_path / name, "-seed=1", "-runs=1500", *memory)
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=TIME_LIMIT)
    log = done.stderr.decode(errors="replace")
    assert done.returncode == 0 and "Done 1500 runs" in log, log
