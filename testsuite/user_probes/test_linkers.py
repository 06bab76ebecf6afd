"""The same probes give the same output however the program was linked, and after it is stripped."""

import shutil
import subprocess
from itertools import product
from pathlib import Path

import pytest

from harness.cases import cases_in
from harness.linkers import LINKERS
from harness.running import (
    AMD64,
    ARM64,
    ARM64_16K,
    ARMV7,
    MAIN_TARGETS,
    Recorder,
    build,
    in_full_run,
)
from stapy.targets.select import select_target

CASES = {case.name: case for case in cases_in("probes")}
ADDRESSING = {"pie": ("-pie", "-fpie"), "fixed": ("-no-pie", "-fno-pie")}
SIGNATURES = {"gold": b"gold 1.", "lld": b"LLD 19", "mold": b"mold "}
QUICK = {
    (AMD64, "mold", "pie", "user-marks"),
    (ARM64, "gold", "fixed", "user-marks"),
    (ARM64, "lld", "pie", "user-function"),
    (ARMV7, "lld", "pie", "user-marks"),
}
MATRIX = product((*MAIN_TARGETS, ARM64_16K), LINKERS, ADDRESSING, ("user-marks", "user-function"))


@pytest.mark.parametrize(
    ("target", "linker", "addressing", "name"),
    [row if row in QUICK else in_full_run(*row) for row in MATRIX],
)
def test_stripped_on_the_target(target, linker, addressing, name, guests, programs, tmp_path):
    flags = {"shop.c": ADDRESSING[addressing], "plugin.c": ("-shared", "-fPIC")}
    files = [
        shutil.copy(programs.build(target, source, *own, *LINKERS[linker]), tmp_path)
        for source, own in flags.items()
    ]
    for file in files:
        image = Path(file).read_bytes()
        assert next((each for each, text in SIGNATURES.items() if text in image), "bfd") == linker
    options = ("--runtime=kernel", "--target", target, "-c", " ".join(files))
    built = build(*options, "--vm", "--vm-file", files[1], CASES[name].script, *files)
    strip = select_target(Recorder(), name=target).user_cross_compile + "strip"
    subprocess.run([strip, *files], check=True)
    CASES[name].check(guests.execute(target, *built))


@pytest.mark.parametrize(
    ("target", "linker"), [in_full_run(*row) for row in product(MAIN_TARGETS, list(LINKERS)[1:])]
)
def test_stubs(target, linker, guests, programs):
    case = CASES["plt"]
    case.check(guests.run(target, *programs.arguments_for(case, target, *LINKERS[linker])))
