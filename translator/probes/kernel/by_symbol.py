"""`kernel.function` where there is no DWARF: sites by symbol name, and arguments from BTF."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from stapy.debuginfo.code.kprobe_blacklist import NEEDED_BY_PROBES, NEEDED_FUNCTIONS
from stapy.debuginfo.model.functions import FunctionInstance, is_glob
from stapy.debuginfo.scopes.scope import FunctionScope, ReturnScope
from stapy.diagnostics import Diagnostic, StapyError, did_you_mean
from stapy.errors import AbsentFunctionError
from stapy.probes.binaries import (
    kernel_without_dwarf,
    module_opener,
    open_kernel,
    why_no_kernel_dwarf,
)
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.sites import Reach, SymbolSite

_POSSIBLE = {"kernel", "function", "call", "return", "maxactive"}
# Most kernels have only a clone of each, which BTF leaves out. It has the same arguments.
_FAITHFUL_CLONES = {"finish_task_switch"}


def resolve(parameters: Parameters, max_active: int, context: ResolveContext) -> list[Match]:
    """The sites of `kernel.function` as symbols, which the running kernel looks up."""
    pattern, kernel = str(parameters.get("function", "")), kernel_without_dwarf(context)
    is_possible = parameters.keys() <= _POSSIBLE and re.fullmatch(r"[\w*?\[\]!-]{1,500}", pattern)
    if not is_possible or (is_glob(pattern) and not kernel.btf):
        open_kernel(context)  # It says what is missing, and how to get it.
    names = [pattern]
    is_known = pattern in _FAITHFUL_CLONES
    if kernel.btf and not is_known and (is_glob(pattern) or not kernel.btf.prototype(pattern)):
        known = kernel.btf.function_names()
        names = sorted(name for name in known if fnmatchcase(name, pattern))
        if not names:
            alike = (name for name in known if name[:3] == pattern[:3] or name[-3:] == pattern[-3:])
            raise AbsentFunctionError(
                "no-such-function",
                f"no function in the kernel's BTF matches '{pattern}'",
                hint=f"{did_you_mean(pattern, alike)} an inlined function needs the kernel's "
                "DWARF; kprobe.function takes any symbol".strip(),
            )
    names = safe_names(names, pattern, context)
    if parameters.keys().isdisjoint(("call", "return")):
        message = f"any inlined calls of '{pattern}' are missed: {why_no_kernel_dwarf(context)}"
        hint = "add .call if only real calls matter, or install the kernel's debug information"
        context.reporter.warn(Diagnostic("no-inlined-calls", message, hint=hint))

    def match(name: str) -> Match:
        point = f'kernel.function("{name}")'
        point += "".join(f".{each}" for each in ("call", "return") if each in parameters)
        reach = Reach.CLONES_TOO if name in _FAITHFUL_CLONES else Reach.WHOLE_ONLY
        site = SymbolSite(name, "return" in parameters, max_active, reach)
        view = (kernel, module_opener(context), FunctionInstance(name, 0, 0, symbol=name), 0)
        if "return" not in parameters:
            return Match(site, point, name, FunctionScope(*view))
        point += f".maxactive({max_active})" if max_active else ""
        return Match(site, point, name, ReturnScope(*view), FunctionScope(*view))

    return list(map(match, names))


def safe_names(names: list[str], pattern: str, context: ResolveContext) -> list[str]:
    """Leaves out the functions that probes themselves need, unless -g names one in full.

    The kernel refuses its own unsafe code as the module loads, but not these.
    """
    if context.guru_mode and not is_glob(pattern):
        return names
    is_needed = re.compile(b"|".join(NEEDED_FUNCTIONS).decode()).fullmatch
    safe = [name for name in names if not is_needed(name)]
    hint = "probe a caller; with -g it can be probed by name, at the risk of a hang"
    if not safe:
        message = f"cannot probe {names[0]}: it is {NEEDED_BY_PROBES}"
        raise StapyError("unsafe-function", message, hint=hint)
    if left_out := len(names) - len(safe):
        message = (
            f"left out {left_out} of the {len(names)} matches of '{pattern}' "
            f"for being {NEEDED_BY_PROBES}"
        )
        context.reporter.warn(Diagnostic("sites-left-out", message, hint=hint))
    return safe
