"""The kernel's own build system: the files that it reads, and running it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stapy.build import tools
from stapy.build.cache import digest, stamp
from stapy.build.errors import excerpt
from stapy.build.exports import Exports
from stapy.build.llvm import llvm_variables
from stapy.build.sources import EMBEDDED, object_name
from stapy.diagnostics import StapyError
from stapy.targets.target import Target

_KERNEL_HEADER_ALLOWANCES = (
    "-Wno-unused-parameter",
    "-Wno-sign-compare",
    "-Wno-missing-field-initializers",
    "-Wno-type-limits",
)
_DEFAULT_VARIABLES = {
    "CFLAGS_MODULE": "-g0",
    "CONFIG_DEBUG_INFO_BTF_MODULES": "",
    # It asks for a flag of gcc 14, and only matters to code that ftrace patches.
    "CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT": "",
}
_CHANGED_BY_A_REBUILD = ("vmlinux", ".version", "include/generated/autoconf.h")
_UNSAFE_IN_MAKE = re.compile(r"[^\w/.+@~-]")
_REFUSED_FLAG = re.compile(
    r"(?im)^.*(unrecogni[sz]ed (command|argument|option|emulation)|unknown (argument|value)"
    r"|bad value|cannot load plugin|incompatible gcc/plugin|fail to initialize plugin).*$"
)


def warnings_for(source: str) -> tuple[str, ...]:
    """Returns the diagnostic flags for a file: embedded C gets none of stapy's warnings."""
    if Path(source).name == EMBEDDED:
        return tools.EMBEDDED_C_FLAGS
    sees_kernel_headers = source.startswith("runtime/module/")
    return tools.warning_flags() + (_KERNEL_HEADER_ALLOWANCES if sees_kernel_headers else ())


def kbuild_file(name: str, sources: Sequence[str], *, with_warnings: bool = True) -> bytes:
    """Returns the text of a Kbuild file that builds the module `name` from `sources`."""
    lines = [
        f"obj-m := {name}.o",
        *(f"{name}-objs += {object_name(source)}" for source in sources),
        "",
        f"ccflags-y := -I$(src) -I$(src)/runtime {' '.join(tools.LANGUAGE_FLAGS)}",
        "# Handlers are not traced themselves.",
        "ccflags-remove-y := $(CC_FLAGS_FTRACE)",
    ]
    for source in sources if with_warnings else ():
        lines.append(f"CFLAGS_{object_name(source)} := {' '.join(warnings_for(source))}".strip())
    return "".join(f"{line}\n" for line in lines).encode()


class Kbuild:
    """One kernel, with the toolchain and the make variables that build modules for it."""

    def __init__(self, target: Target, make_arguments: tuple[str, ...]) -> None:
        self.kernel = kernel = target.kernel
        self.word_size = target.architecture.word_size
        if "CONFIG_MODULES" not in kernel.config:
            raise StapyError(
                "no-module-support",
                f"kernel {kernel.release} cannot load modules",
                hint="build it with CONFIG_MODULES=y and CONFIG_MODULE_UNLOAD=y",
            )
        self.tree = kernel.tree.resolve()
        _check_path(str(self.tree), "the kernel tree")
        self.exports = Exports(kernel)

        chosen = _variables((*kernel.make_arguments, *make_arguments))
        prefix = target.cross_compile
        if "/" in prefix:
            prefix = os.path.join(os.getcwd(), prefix)
        _check_path(prefix, "the toolchain")
        self._variables = {
            "ARCH": target.architecture.kbuild_name,
            "CC": self._default_compiler(prefix, chosen.get("LLVM", "")),
            **({} if chosen.keys() & {"CC", "LLVM"} else llvm_variables(kernel.config)),
            **_DEFAULT_VARIABLES,
            **chosen,
            "CROSS_COMPILE": prefix,
        }
        self.key = digest(
            self.tree,
            kernel.release,
            "\n".join(map("=".join, kernel.config.items())),
            self.exports.text,
            [stamp(self.tree / name) for name in _CHANGED_BY_A_REBUILD],
            self._variables,
            [stamp(program) for program in self._programs(prefix)],
        )

    @property
    def compiler(self) -> list[str]:
        return self._variables["CC"].split()

    def _default_compiler(self, prefix: str, llvm: str) -> str:
        if llvm:
            return f"{llvm}clang" if llvm.endswith("/") else f"clang{llvm.removeprefix('1')}"
        major = int(self.kernel.config.get("CONFIG_GCC_VERSION", "0")) // 10000
        kernels_own = f"{prefix}gcc-{major}"
        return kernels_own if shutil.which(kernels_own) else f"{prefix}gcc"

    def _programs(self, prefix: str) -> list[Path]:
        # CC may be several words, such as "ccache gcc".
        compiler, *others = self._variables["CC"].split() or [""]
        programs = [tools.find_compiler(compiler, prefix)]
        programs += [Path(found) for word in others if (found := shutil.which(word))]
        if not self._variables.keys() & {"LLVM", "LD"}:
            package = tools.debian_package("binutils", prefix)
            programs += [tools.find_tool(prefix + name, package) for name in ("as", "ld")]
        elif linker := shutil.which(self._variables.get("LD", "")):
            programs.append(Path(linker))
        return programs

    def _arguments(self) -> list[str]:
        return [f"{name}={value}" for name, value in self._variables.items()]

    def make(self, directory: Path) -> str:
        """Build the module in `directory`, and return the commands that this took."""
        make = str(tools.find_tool("make", "make"))
        jobs = (f"-j{tools.processor_count()}", "--output-sync")
        where = ("-C", str(self.tree), f"M={directory}")
        try:
            command = [make, *jobs, *where, *self._arguments(), "V=1", "modules"]
            return tools.run(command, directory).stdout
        except tools.ToolFailure as failure:
            raise self._explain(failure.output) from None

    def _explain(self, output: str) -> StapyError:
        release = self.kernel.release
        if refusal := _REFUSED_FLAG.search(output):
            original = self.kernel.config.get("CONFIG_CC_VERSION_TEXT", "that built the kernel")
            return StapyError(
                "unsuitable-compiler",
                f"{self._variables['CC']} cannot build for kernel {release}: {refusal[0]}",
                hint=f"use the compiler {original}, or one like it: "
                "name it with -B CC=PROGRAM, -B CROSS_COMPILE=PREFIX or -B LLVM=1",
            )
        if re.search(r"Exec format error|Syntax error: .* unexpected|GLIBC_.* not found", output):
            hint = "its tools were built for another machine: run `make scripts prepare` there"
        else:
            hint = f"check that `make -C {self.tree} M=DIRECTORY` can build a module"
        return StapyError(
            "kbuild-failed", f"kbuild failed for kernel {release}:\n{excerpt(output)}", hint=hint
        )

    def makefile(self) -> bytes:
        """Returns the Makefile for -k, which runs kbuild as stapy does and has Yocto's goals."""
        arguments = shlex.join(self._arguments()).replace("$", "$$")
        return os.fsencode(
            f"KERNEL_SRC ?= {self.tree}\n"
            "\nmodules modules_install clean:\n"
            f"\t$(MAKE) -C $(KERNEL_SRC) M=$(CURDIR) {arguments} $@\n"
        )


@contextmanager
def scratch_directory(preferred_parent: Path) -> Iterator[Path]:
    """A directory whose path make and the shell take as one plain word."""
    import tempfile

    from stapy.support.temporary import Scratch

    parents = (os.path.realpath(preferred_parent), os.path.realpath(tempfile.gettempdir()))
    parent = next((path for path in parents if not _UNSAFE_IN_MAKE.search(path)), "/tmp")
    with Scratch(parent) as directory:
        yield directory


def _variables(assignments: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (text.partition("=") for text in assignments)}


def _check_path(path: str, what: str) -> None:
    if unsafe := _UNSAFE_IN_MAKE.search(path):
        raise StapyError(
            "unusable-path",
            f"kbuild cannot use {what} at '{path}', because of the {unsafe[0]!r} in its path",
            hint="move it to a path made of letters, digits and / . _ + -",
        )
