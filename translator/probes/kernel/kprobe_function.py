"""`kprobe.function` and `kprobe.module(...).function`: by symbol alone, with no use of DWARF."""

from __future__ import annotations

import re
from functools import partial

from stapy.debuginfo.model.functions import is_glob
from stapy.debuginfo.module_layout import ModuleSection
from stapy.debuginfo.scopes.scope import ProgramScope
from stapy.diagnostics import StapyError
from stapy.errors import AbsentModuleError, MissingVmlinuxError
from stapy.probes.binaries import kernel_without_dwarf, module_opener, open_kernel, open_modules
from stapy.probes.code.functions import suffixes
from stapy.probes.code.patterns import parse_pattern, quoted
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kernel.function import kernel_prober, max_active
from stapy.probes.kernel.module_function import in_modules
from stapy.probes.kernel.pieces import match_symbols
from stapy.probes.sites import KernelModule, ModuleSite, Reach, SymbolSite
from stapy.probes.traits import Site

_SYMBOL = r"[\w.$]{1,500}"
# The kernel keeps 55 bytes of a module's name.
_MODULE_NAME = r"[\w-]{1,55}"


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The sites from the file's symbol table or, if there is no file, one to look up at run
    time."""
    text = str(parameters["function"])
    if parse_pattern(text).file:
        message = f"kprobe.function knows only symbols, so it cannot take '{text}'"
        raise StapyError("bad-function-pattern", message, hint="use kernel.function for a file")

    find = partial(match_symbols, text, parameters, around=context)
    module = parameters.get("module")
    try:
        if module is None:
            kernel = open_kernel(context)
        else:
            modules = open_modules(str(module), context, with_dwarf=False)
    except (MissingVmlinuxError, AbsentModuleError) as error:
        if module is not None and not re.fullmatch(_MODULE_NAME, str(module)):
            raise
        return [_by_name(text, parameters, context, error)]
    if module is None:
        return find(kernel_prober(kernel, "kprobe", parameters, context))
    return in_modules(modules, "kprobe.module", parameters, find, context.reporter)


def _by_name(name: str, parameters: Parameters, around: ResolveContext, lack: StapyError) -> Match:
    """There is no file to look in, so the running kernel is asked."""
    if is_glob(name):
        message = f"'{name}' needs a symbol table, and {lack.diagnostic.message}"
        raise lack.changed(message=message, hint="name each function in full")
    if not re.fullmatch(_SYMBOL, name):
        hint = "give the name as /proc/kallsyms shows it"
        raise StapyError("bad-function-pattern", f"'{name[:100]}' is not a symbol", hint=hint)
    if "module" not in parameters:
        from stapy.probes.kernel.by_symbol import safe_names

        safe_names([name.partition(".")[0]], name, around)
    around.reporter.detail(f"{name} will be looked up when the script starts")
    on_return, limit, prefix = "return" in parameters, max_active(parameters), "kprobe"
    site: Site = SymbolSite(name, on_return, limit, Reach.CLONES_TOO)
    if module := str(parameters.get("module", "")).replace("-", "_"):
        unseen = KernelModule(module, None, None, (ModuleSection("", name, 0),))
        site, prefix = (
            ModuleSite(unseen, 0, 0, on_return, limit),
            f"kprobe.module({quoted(module)})",
        )
    point = f"{prefix}.function({quoted(name)}){suffixes(parameters)}"
    if not on_return:
        return Match(site, point, name)
    scope = ProgramScope(kernel_without_dwarf(around), module_opener(around))
    return Match(site, point, name, entry_scope=scope)
