"""Executables for a target's userland: the runner, scripts on the `user` runtime, and others."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from stapy.build import tools
from stapy.build.cache import Cache, digest, explained_file_errors, stamp
from stapy.build.errors import compile_error, internal_error
from stapy.build.includes import keep_includes, listing_flags
from stapy.build.options import BuildOptions
from stapy.build.sources import (
    EMBEDDED,
    Files,
    Runtime,
    c_files,
    object_name,
    script_files,
    write_files,
)
from stapy.diagnostics import Reporter, StapyError
from stapy.support.paths import RUNTIME
from stapy.targets.target import Target

_MAIN = "runner/main.c"
_COMPILE_FLAGS = (
    *tools.LANGUAGE_FLAGS,
    "-O2",
    "-pipe",
    "-pthread",
    "-ffunction-sections",
    "-fdata-sections",
    "-D_GNU_SOURCE=",
    "-D_FILE_OFFSET_BITS=64",
)
_SANITIZERS = ("-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
_STATIC_SANITIZERS = ("-O1", "-g1", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")
"""The sanitizers' libraries cannot be linked statically."""


def build_program(
    target: Target,
    name: str,
    sources: list[Path],
    reporter: Reporter,
    *,
    static: bool = True,
    runtime: Path = RUNTIME,
) -> Path:
    """An executable from C files that may include the runtime's headers."""
    with explained_file_errors():
        compiler = Compiler(target, runtime, static=static)
        sources = [source.absolute() for source in sources]
        folders = {source.parent for source in sources}
        local_headers = sorted(header for folder in folders for header in folder.glob("*.h"))
        contents = (path.read_bytes() for path in (*sources, *local_headers))
        key = digest(name, compiler.key, Runtime(runtime).headers_key, *contents)

        def fill(directory: Path) -> None:
            reporter.progress(f"building {name} for {target.user_architecture.name}")
            objects = compiler.compile_all(sources, directory)
            compiler.link(objects, name, directory)
            remove(directory, objects)

        return Cache(reporter).entry(f"program-{key}", fill) / name


def build_runner(target: Target, reporter: Reporter, *, runtime: Path = RUNTIME) -> Path:
    """Builds a static `stapyrun` for modules alone, which needs no library beyond libc."""
    return link_runner(Compiler(target, runtime, static=True), reporter, opens_packs=False)


def link_runner(compiler: Compiler, reporter: Reporter, *, opens_packs: bool) -> Path:
    """Builds `stapyrun` in the cache, with or without support for packs, and returns its path."""
    with explained_file_errors():
        unwanted = ("runner/user/*", "stapyrun/no_packs.c" if opens_packs else "stapyrun/pack*.c")
        parts = Runtime(compiler.runtime, "core", "runner", "stapyrun", without=unwanted)
        cache = Cache(reporter)

        def fill(directory: Path) -> None:
            compiler.link(runtime_library(parts, compiler, cache, reporter), "stapyrun", directory)

        return cache.entry(f"runner-{digest(compiler.key, parts.key)}", fill) / "stapyrun"


def build_user_script(
    target: Target,
    sources: Mapping[str, str],
    options: BuildOptions,
    reporter: Reporter,
    *,
    runtime: Path = RUNTIME,
) -> Path:
    """Builds a script and the `user` runtime as one executable, and returns its cached path."""
    options.check()
    with explained_file_errors():
        parts = Runtime(runtime, "core", "runner", without=("runner/module/*",))
        compiler = Compiler(
            target,
            runtime,
            static=not target.is_this_machine,
            sanitize=os.environ.get("STAPY_SANITIZE") == "1",
        )
        files = script_files(sources, options.defines)
        key = digest(compiler.key, parts.key, files, options.module_name)
        name = options.module_name or f"stapy_{key[:16]}"
        cache = Cache(reporter)
        if options.keep_in:
            objects = [object_name(source) for source in c_files(files)]
            makefile = {"Makefile": makefile_for(name, objects, parts, compiler)}
            write_files(options.keep_in, files | parts.copy(list(parts.sources)) | makefile)

        def fill(directory: Path) -> None:
            library = runtime_library(parts, compiler, cache, reporter)
            write_files(directory, files)
            objects = [compiler.compile_script(file, files, directory) for file in c_files(files)]
            compiler.link([*objects, *library], name, directory, has_embedded_c=EMBEDDED in files)
            remove(directory, [*files, *objects])

        return cache.entry(f"script-{key}", fill) / name


class Compiler:
    """The C compiler for a target's programs, with its flags."""

    def __init__(
        self, target: Target, runtime: Path, *, static: bool, sanitize: bool = False
    ) -> None:
        self.prefix = target.user_cross_compile
        self.architecture = target.user_architecture
        self.path = tools.find_compiler(f"{self.prefix}gcc", self.prefix)
        self.runtime = runtime.absolute()
        self.warnings = tools.warning_flags()
        self.flags = list(_COMPILE_FLAGS)
        if target.sysroot and (target.sysroot / "usr/include/stdio.h").exists():
            self.flags.append(f"--sysroot={target.sysroot.absolute()}")
        self.flags += target.user_flags
        self.flags += self.architecture.compiler_flags
        if sanitize:
            self.flags += _STATIC_SANITIZERS if static else _SANITIZERS
        self.link_flags = ["-Wl,--gc-sections"]
        if static:
            self.link_flags.append("-static")
        if not sanitize:
            self.link_flags.append("-s")
        self.libraries: list[Path] = []

    @property
    def key(self) -> str:
        stamps = [stamp(each) for each in (self.path, *self.libraries)]
        return digest(self.prefix, stamps, self.flags, self.warnings, self.link_flags)

    def compile_all(self, sources: list[Path], directory: Path) -> list[str]:
        """Compiles stapy's own C in parallel, and returns the objects' names in `directory`."""

        def compile_one(numbered: tuple[int, Path]) -> str:
            number, source = numbered
            output = f"{number}-{source.stem}.o"
            try:
                self._run([*self.warnings, "-c", source, "-o", output], directory)
            except tools.ToolFailure as failure:
                raise internal_error(failure, source.name) from None
            return output

        return tools.in_parallel(compile_one, list(enumerate(sources)))

    def compile_script(self, source: str, files: Files, directory: Path) -> str:
        """Compiles one of a script's generated files, and returns its object's name."""
        is_users = source == EMBEDDED
        flags = (*tools.EMBEDDED_C_FLAGS, *listing_flags(directory)) if is_users else self.warnings
        try:
            self._run([*flags, "-c", source], directory)
        except tools.ToolFailure as failure:
            raise compile_error(failure, source, files[source]) from None
        if is_users:
            keep_includes(directory / source, directory)
        return object_name(source)

    def link(
        self,
        inputs: Sequence[str | Path],
        name: str,
        directory: Path,
        *,
        has_embedded_c: bool = False,
    ) -> None:
        try:
            self._run([*self.link_flags, *inputs, *self.libraries, "-o", f"./{name}"], directory)
        except tools.ToolFailure as failure:
            undefined = re.search("undefined reference to `(.*)'", failure.output)
            if undefined and has_embedded_c:
                raise StapyError(
                    "undefined-symbol",
                    f"the embedded C uses '{undefined[1]}', which the C library does not have",
                    hint="check its spelling; for a function of the kernel, use --runtime=kernel",
                ) from None
            raise internal_error(failure, name) from None

    def own_library(self, name: str) -> Path | None:
        """The archive of that name in the toolchain or its sysroot."""
        asking: list[str | Path] = [self.path, *self.flags, f"-print-file-name={name}"]
        found = Path(tools.run(asking, self.runtime).stdout.strip())
        return found if found.is_absolute() else None

    def macro_in(self, header: str, name: str) -> str:
        """Returns a macro's value after including `header`, or "" if either is missing."""
        asking = ["-E", "-dM", "-include", header, "-xc", os.devnull]
        try:
            macros = tools.run([self.path, *self.flags, *asking], self.runtime).stdout
        except tools.ToolFailure:
            return ""
        return macros.partition(f"#define {name} ")[2].partition("\n")[0]

    def binutil(self, name: str) -> Path:
        """Returns the path of the toolchain's `ar`, `ld` or the like, or raises `missing-tool`."""
        return tools.find_tool(self.prefix + name, tools.debian_package("binutils", self.prefix))

    def _run(self, arguments: Sequence[str | Path], directory: Path) -> None:
        try:
            tools.run([self.path, *self.flags, "-I", self.runtime, *arguments], directory)
        except tools.ToolFailure as failure:
            self._check_installation(failure.output)
            raise

    def _check_installation(self, output: str) -> None:
        self.binutil("as")
        self.binutil("ld")
        lacks_headers = ".h: No such" in output and not self.macro_in("stdio.h", "EOF")
        if lacks_headers or re.search(r"cannot find (-lc\b|\w*crt)", output):
            cross = f"-{self.architecture.debian_name}-cross" if self.prefix else ""
            raise StapyError(
                "missing-libc",
                f"{self.path.name} has no C library to build programs with",
                hint=f"install it, with its static form (on Debian: apt install libc6-dev{cross})",
            )


def runtime_library(
    parts: Runtime, compiler: Compiler, cache: Cache, reporter: Reporter
) -> list[Path]:
    """Builds the runtime in the cache: the object that holds `main`, and an archive of the rest."""

    def fill(directory: Path) -> None:
        reporter.progress(f"building the runtime for {compiler.architecture.name} programs")
        archiver = compiler.binutil("ar")
        names = [_MAIN, *(name for name in parts.sources if name != _MAIN)]
        main, *members = compiler.compile_all([parts.root / name for name in names], directory)
        (directory / main).rename(directory / "main.o")
        try:
            tools.run([archiver, "rcs", "runtime.a", *members], directory)
        except tools.ToolFailure as failure:
            raise internal_error(failure, "the runtime") from None
        remove(directory, members)

    library = cache.entry(f"library-{digest(compiler.key, parts.key)}", fill)
    return [library / "main.o", library / "runtime.a"]


def remove(directory: Path, names: list[str]) -> None:
    """Deletes the named files from `directory`. Each must exist."""
    for name in names:
        (directory / name).unlink()


def makefile_for(name: str, own_objects: list[str], parts: Runtime, compiler: Compiler) -> bytes:
    """Returns the Makefile for -k, which builds the program `name` and its runtime."""
    import shlex

    def words(*items: str) -> str:
        return shlex.join(items).replace("$", "$$").replace("#", r"\#")

    objects = [*own_objects, object_name(f"runtime/{_MAIN}")]
    members = (object_name(f"runtime/{source}") for source in parts.sources if source != _MAIN)
    return os.fsencode(
        f"CC = {words(compiler.prefix + 'gcc')}\n"
        f"AR = {words(compiler.prefix + 'ar')}\n"
        f"CFLAGS = {words(*compiler.flags)} -Iruntime\n"
        f"LDFLAGS = {words(*compiler.link_flags)}\n"
        f"LDLIBS = {words(*map(str, compiler.libraries))}\n"
        f"\n./{name}: {words(*objects)} runtime.a\n"
        "\t$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@\n"
        f"\nruntime.a: {words(*members)}\n"
        "\trm -f $@ && $(AR) qcs $@ $^\n"
    )
