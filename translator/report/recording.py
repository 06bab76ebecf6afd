"""Recordings are read by the runner's own C, built for this machine: see runtime/replay/."""

from __future__ import annotations

from pathlib import Path

from stapy.build.programs import build_program
from stapy.diagnostics import Reporter
from stapy.support.paths import RUNTIME
from stapy.targets.select import select_target

_SOURCES = (
    *("core/values/arithmetic.c", "core/values/format.c", "core/maps/chart.c"),
    *("core/maps/histogram.c", "replay/*.c", "runner/*.c", "runner/output/*.c"),
    *("runner/files/elf.c", "runner/files/file_*.c", "runner/files/run_inputs.c"),
)


def build_replayer(reporter: Reporter) -> Path:
    """Builds the program that prints recordings, and returns its path.

    It takes a recording where stapyrun takes a module, and the same options for its output.
    """
    sources = sorted(path for pattern in _SOURCES for path in RUNTIME.glob(pattern))
    return build_program(select_target(reporter), "replayer", sources, reporter, static=False)
