"""The stapyrun that opens packs, which takes libsodium, zlib and jsmn."""

from __future__ import annotations

from pathlib import Path

from stapy.arch.architectures import host_architecture
from stapy.build.programs import Compiler, link_runner
from stapy.diagnostics import Reporter, StapyError
from stapy.support.paths import RUNTIME
from stapy.targets.debian.static_libraries import Libraries
from stapy.targets.target import Target

_ARCHIVES = ("libsodium.a", "libz.a")
_PACKAGES = ("libsodium-dev", "zlib1g-dev", "libjsmn-dev")
LIBRARIES = Libraries("libsodium", _PACKAGES, _ARCHIVES, "include")


def build_pack_runner(target: Target, reporter: Reporter) -> Path:
    """Builds a stapyrun that opens packs, and returns its path.

    The target's toolchain is used if it has the libraries. Otherwise Debian's will do, as the
    program is static.
    """
    root = LIBRARIES.fetched(target.user_architecture, reporter)
    compiler = Compiler(target, RUNTIME, static=True)
    debians = _with_debians_toolchain(target)
    own = list(filter(None, map(compiler.own_library, _ARCHIVES)))
    is_chosen = target.user_cross_compile != debians.user_cross_compile or target.sysroot
    if is_chosen and len(own) == len(_ARCHIVES):
        compiler.libraries = own
    else:
        macro = target.user_architecture.floating_point_macro
        if macro and not compiler.macro_in("stddef.h", macro):
            raise StapyError(
                "missing-library",
                f"{compiler.path.name} builds for processors without floating point, "
                "on which Debian's libsodium cannot run",
                hint="add the static libraries of libsodium and zlib to the toolchain's sysroot",
            )
        compiler = Compiler(debians, RUNTIME, static=True)
        compiler.libraries = [root / name for name in _ARCHIVES]
    compiler.flags.append(f"-isystem{root}/include")
    return link_runner(compiler, reporter, opens_packs=True)


def _with_debians_toolchain(target: Target) -> Target:
    architecture = target.user_architecture
    prefix = "" if architecture is host_architecture() else f"{architecture.triplet}-"
    return Target(target.name, architecture, architecture, target.kernel, prefix, prefix)
