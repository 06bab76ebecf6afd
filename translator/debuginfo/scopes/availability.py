"""Tells the user at which lines a variable can be read, when it cannot be at the probed one."""

from __future__ import annotations

import glob
import posixpath
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby, islice

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.dwarf.statements import with_fragments
from stapy.debuginfo.dwarf.variables import FunctionVariables
from stapy.debuginfo.model.functions import FunctionInstance, FunctionPattern
from stapy.debuginfo.model.locations import OPTIMISED_OUT, Place, UnavailableError

_MOST_TRIED = 1000
_MOST_COPIES = 50
_MOST_RUNS_NAMED = 12


def advice(
    program: Binary, copy: FunctionInstance, name: str, check: Callable[[Place], object]
) -> str:
    """Returns a hint that says where in its function the variable `name` can be read, or "".

    `check` raises an `UnavailableError` for a place that will not do. A probe point stands for
    every instance of a function, so what is advised must hold for them all.
    """

    def has_it(site: FunctionInstance) -> bool:
        if site.entry is None:
            return False
        variables = FunctionVariables(program, site, site.body_address)
        variable = variables.by_name.get(name)
        try:
            check(variables.place(variable) if variable else OPTIMISED_OUT)
        except UnavailableError:
            return False
        return True

    function = program.dwarf.entry(copy.entry or 0).name or copy.name
    copies = _copies_of(program, copy, function)
    called = [each for each in copies if not each.is_inlined]
    if copy.is_inlined and called and all(map(has_it, called)):
        return (
            f"only inlined copies of {function} lack it on entry: probe "
            f'.function("{function}").call to leave them out, or test for it with @defined'
        )
    if len(copies) > _MOST_COPIES:
        return ""
    statements = (
        each for one in with_fragments(program, copies) for each in program.statements(one)
    )
    tried = list(islice((each for each in statements if each.file == copy.file), _MOST_TRIED + 1))
    if len(tried) > _MOST_TRIED:
        return ""
    by_line = defaultdict(list)
    for site in tried:
        by_line[site.line].append(has_it(site))
    groups = groupby(sorted(by_line), lambda line: all(by_line[line]))
    runs = [list(run) for is_there, run in groups if is_there]
    if not runs:
        is_anywhere = any(map(any, by_line.values())) or any(map(has_it, copies))
        fact = (
            f"only some copies of {function} have it"
            if is_anywhere
            else f"no line of {function} has it"
        )
        return f"{fact}: test for it with @defined, or build with less optimisation"
    lines = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    file = posixpath.basename(copy.file)
    return (
        f"{function} has it at {file}:{','.join(lines[:_MOST_RUNS_NAMED])}; "
        f'probe .statement("{function}@{file}:{runs[0][0]}")'
    )


def _copies_of(program: Binary, copy: FunctionInstance, function: str) -> list[FunctionInstance]:
    copies = program.functions(FunctionPattern(glob.escape(function)))
    return [each for each in copies if each.file == copy.file] or [copy]
