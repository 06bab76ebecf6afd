"""A script for BPF: its object, and the static executable that holds and loads that."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from stapy.build import tools
from stapy.build.cache import Cache, digest, explained_file_errors
from stapy.build.clang import Clang, Explainer
from stapy.build.options import BuildOptions
from stapy.build.programs import Compiler, makefile_for, remove, runtime_library
from stapy.build.sources import Runtime, script_files, write_files
from stapy.diagnostics import Reporter
from stapy.support.paths import RUNTIME
from stapy.targets.debian.libbpf import ARCHIVES, fetched_libbpf
from stapy.targets.target import Target

OBJECT_SUFFIX = ".bpf.o"

_KERNEL_SOURCE, _NATIVE_SOURCE, _HOLDER = "script.bpf.c", "script.c", "holder.s"
_OBJECT = "script" + OBJECT_SUFFIX
_HOLDER_TEXT = f"""\
\t.section .rodata
\t.balign 8
\t.globl sp_object, sp_object_end
sp_object:
\t.incbin "{_OBJECT}"
sp_object_end:
\t.section .note.GNU-stack, "", %progbits
""".encode()
_MAJOR_VERSION = ("bpf/libbpf_version.h", "LIBBPF_MAJOR_VERSION")
# The loader has a back end and locks of its own.
_REPLACED = ("runner/*/backend.c", "runner/module/keeper.c", "core/maps/lock.c")


def build_bpf_script(
    target: Target,
    sources: Mapping[str, str],
    options: BuildOptions,
    reporter: Reporter,
    *,
    processor: str,
    check_object: Callable[[Path], None],
    explain_failure: Explainer,
) -> Path:
    """Builds a script for BPF in the cache, and returns the path of its executable.

    The BPF object is beside it, with `OBJECT_SUFFIX` added to the name.
    """
    options.check()
    with explained_file_errors():
        parts = Runtime(RUNTIME, "core", "runner", "loader", without=_REPLACED)
        clang, compiler = Clang(RUNTIME, (f"-mcpu={processor}",)), _compiler(target, reporter)
        files = script_files(sources, ()) | {_HOLDER: _HOLDER_TEXT}
        key = digest(clang.key, compiler.key, parts.key, files, options.module_name)
        name = options.module_name or f"stapy_{key[:16]}"
        cache = Cache(reporter)
        if options.keep_in:
            makefile = {"Makefile": _makefile(name, parts, clang, compiler)}
            write_files(options.keep_in, files | parts.copy(list(parts.sources)) | makefile)

        def fill(directory: Path) -> None:
            library = runtime_library(parts, compiler, cache, reporter)
            write_files(directory, files)
            compilations: list[Callable[[], object]] = [
                partial(clang.compile, _KERNEL_SOURCE, _OBJECT, directory, explain_failure),
                partial(compiler.compile_script, _NATIVE_SOURCE, files, directory),
            ]
            tools.in_parallel(lambda compilation: compilation(), compilations)
            check_object(directory / _OBJECT)
            compiler.link(["script.o", _HOLDER, *library], name, directory)
            remove(directory, [*files, "script.o"])
            (directory / _OBJECT).rename(directory / (name + OBJECT_SUFFIX))

        return cache.entry(f"bpf-{key}", fill) / name


def _compiler(target: Target, reporter: Reporter) -> Compiler:
    """A toolchain or a sysroot that the user chose may bring its own libbpf."""
    compiler = Compiler(target, RUNTIME, static=True)
    is_debians = compiler.prefix in ("", f"{target.user_architecture.triplet}-")
    if target.sysroot or not (is_debians and target.machine):
        own = list(filter(None, map(compiler.own_library, ARCHIVES)))
        if len(own) == len(ARCHIVES) and compiler.macro_in(*_MAJOR_VERSION) not in ("", "0"):
            # Only some builds of libelf need this one.
            compiler.libraries = [*own, *filter(None, [compiler.own_library("libzstd.a")])]
            return compiler
    root = fetched_libbpf(target.user_architecture, reporter)
    compiler.flags.append(f"-isystem{root}/include")
    compiler.libraries = [root / name for name in ARCHIVES]
    return compiler


def _makefile(name: str, parts: Runtime, clang: Clang, compiler: Compiler) -> bytes:
    return makefile_for(name, ["script.o", "holder.o"], parts, compiler) + os.fsencode(
        f"\nCLANG = {clang.path.name}\n"
        f"\nholder.o: {_HOLDER} {_OBJECT}\n"
        "\t$(CC) -c $< -o $@\n"
        f"\n{_OBJECT}: {_KERNEL_SOURCE}\n"
        f"\t$(CLANG) {shlex.join(clang.flags)} -Iruntime -c $< -o $@\n"
    )
