"""Asserts on what an arm64 program does, by tracing it in a guest. It needs no root.

pytest examples/test_collatz.py
"""

import subprocess
from pathlib import Path

import pytest

import stapy

SCRIPT = """
probe process(@1).function("steps_to_one").return {
  printf("%d takes %d steps\\n", @entry($n), $return)
}
"""


@pytest.fixture
def collatz(tmp_path):
    source, program = Path(__file__).with_name("collatz.c"), tmp_path / "collatz"
    subprocess.run(["aarch64-linux-gnu-gcc", "-O2", "-g", source, "-o", program], check=True)
    return program


def test_each_number_is_tried_once(collatz):
    with stapy.Session(target="debian12-arm64") as session:
        artifact = session.build(session.check(SCRIPT, stapy.CompileOptions(arguments=[collatz])))
        with session.start(artifact, stapy.RunOptions(vm=True, command=[collatz])) as run:
            calls = [record.values for record in run.records(timeout=120)]

    assert [n for n, _ in calls] == list(range(1, 1001))
    assert dict(calls)[27] == 111
