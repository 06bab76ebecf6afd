"""What takes several sites together to settle: counters and procfs files."""

from __future__ import annotations

import os
from pathlib import PurePosixPath

from stapy.diagnostics import StapyError, did_you_mean
from stapy.ir import ops
from stapy.ir.primitives import PRIMITIVES
from stapy.ir.program import Program

_BY_NAME = PRIMITIVES["perf_counter"]


def counter_count(program: Program) -> int:
    """The number of sites that declare a perf counter."""
    sites = (each.site for probe in program.probes for each in probe.placements)
    return sum(site.traits.counter is not None for site in sites)


def number_counters(program: Program) -> None:
    """Replaces the name in each `@perf` with the counter's index in the table."""
    numbers: dict[str, int] = {}
    for probe in program.probes:
        for name in (each.site.traits.counter for each in probe.placements):
            if name in numbers:
                message = f"there are two counters named '{name}'"
                raise StapyError("duplicate-counter", message, probe.handler.span, "rename one")
            if name is not None:
                numbers[name] = len(numbers)

    for op in (op for routine in program.routines() for op in ops.walk(routine.body)):
        match op:
            case ops.Invoke(operands=[ops.Constant(bytes(text))]) if op.primitive is _BY_NAME:
                if (name := os.fsdecode(text)) not in numbers:
                    example = f'probe perf.sw.page_faults.counter("{name}") {{}}'
                    hint = did_you_mean(name, numbers) or f"declare it, as in: {example}"
                    message = f"there is no counter named '{name}'"
                    raise StapyError("unknown-counter", message, op.span, hint)
                op.primitive = PRIMITIVES["read_counter"]
                op.operands = [ops.Constant(numbers[name])]


def check_files(program: Program) -> None:
    """Raises an error if one procfs file would have to be the directory of another."""
    files = {
        each.site.traits.file: probe.handler.span
        for probe in program.probes
        for each in probe.placements
        if each.site.traits.file
    }
    for path, span in files.items():
        for directory in files.keys() & set(map(str, PurePosixPath(path).parents)):
            message = f"'{directory}' is a procfs file, so it cannot be the directory of '{path}'"
            raise StapyError("bad-procfs-file", message, span, "rename one of them")
