"""kbuild's variables for a kernel that clang built."""

from __future__ import annotations

import shutil
from collections.abc import Mapping

from stapy.build.clang import newest_clang
from stapy.diagnostics import StapyError

_BINUTILS = ("ar", "nm", "objcopy", "objdump", "readelf", "strip")


def llvm_variables(config: Mapping[str, str]) -> dict[str, str]:
    """Returns the make variables that choose LLVM's tools for a kernel that clang built.

    Each tool is named by itself, as LLVM=-N is newer than some kernels and needs them all. The
    result is empty if gcc built the kernel, or there is no clang: gcc may then do.
    """
    if "CONFIG_CC_IS_CLANG" not in config:
        return {}
    compiler = f"clang-{int(config.get('CONFIG_CLANG_VERSION', '0')) // 10000}"
    if not shutil.which(compiler):
        try:
            compiler = newest_clang().name
        except StapyError:
            return {}
    variables = {"CC": compiler}
    if "CONFIG_AS_IS_LLVM" in config or "CONFIG_AS_IS_GNU" in config:
        variables["LLVM_IAS"] = str(int("CONFIG_AS_IS_LLVM" in config))
    if "CONFIG_LD_IS_LLD" in config:
        programs = {"LD": "ld.lld", **{name.upper(): f"llvm-{name}" for name in _BINUTILS}}
        for variable, program in programs.items():
            names = (program + compiler.removeprefix("clang"), program)
            if installed := next(filter(shutil.which, names), None):
                variables[variable] = installed
    return variables
