"""`module("NAME").function` and `.statement`."""

from __future__ import annotations

import re
from collections.abc import Callable

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.kprobe_blacklist import MODULE_INIT_CODE, UnsafeCode
from stapy.diagnostics import Reporter
from stapy.probes.binaries import open_modules
from stapy.probes.code.patterns import quoted
from stapy.probes.code.points import resolve_code
from stapy.probes.code.prober import Prober
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kernel.function import is_named, max_active, obstacles
from stapy.probes.kernel.pieces import match_symbols
from stapy.probes.sites import KernelModule, ModuleSite
from stapy.probes.wildcards import from_each

_BY_NAME = {"module", "function", "call", "return", "maxactive"}


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The sites in each matching module: from its DWARF, or by symbol if it has none."""
    modules = open_modules(str(parameters["module"]), context)
    text = parameters.get("function")
    is_by_name = parameters.keys() <= _BY_NAME and re.fullmatch(r"[\w*?\[\]!-]+", str(text))

    def find(prober: Prober) -> list[Match]:
        if is_by_name and isinstance(text, str) and not prober.program.has_dwarf:
            return match_symbols(text, parameters, prober, context)
        return resolve_code(parameters, prober, context)

    return in_modules(modules, "module", parameters, find, context.reporter)


def in_modules(
    modules: dict[str, Binary],
    family: str,
    parameters: Parameters,
    find: Callable[[Prober], list[Match]],
    reporter: Reporter,
) -> list[Match]:
    """Calls `find` with a prober for each module. It is enough that one has any site."""
    return from_each(
        modules, lambda name: find(_prober(name, modules[name], family, parameters)), reporter
    )


def _prober(name: str, program: Binary, family: str, parameters: Parameters) -> Prober:
    on_return, limit = "return" in parameters, max_active(parameters)
    with program.decoding():
        layout = program.module_layout
    module = KernelModule(name, program.file.path, program.build_id, layout.sections)
    written = str(parameters["module"])
    is_path = "/" in written or written.endswith(".ko")
    return Prober(
        program,
        f"{family}({quoted(str(program.file.path) if is_path else name)})",
        obstacles(UnsafeCode(program), MODULE_INIT_CODE if is_named(parameters) else None),
        lambda address: ModuleSite(module, *layout.locate(address), on_return, limit),
    )
