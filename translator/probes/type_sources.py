"""What describes a kernel or a program in place of DWARF: BTF, headers and prototypes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.declarations.btf import Btf
from stapy.debuginfo.declarations.sources import Declarations, DeclaredProgram, Prototype
from stapy.debuginfo.model.types import Type
from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile
from stapy.errors import BadHeaderError, NoDwarfError, UnresolvedTypeError
from stapy.probes.family import ResolveContext

_COMMON_HEADERS = (
    *("linux/sched.h", "linux/sched/signal.h", "linux/cred.h", "linux/nsproxy.h", "linux/fs.h"),
    *("linux/fs_struct.h", "linux/fdtable.h", "linux/mount.h", "linux/mm.h", "linux/module.h"),
    *("linux/binfmts.h", "linux/utsname.h", "linux/pid_namespace.h", "linux/uio.h"),
    "linux/proc_ns.h",
)
_MOST_HEADERS_TRIED = 4


class KernelWithoutDwarf(DeclaredProgram):
    """A kernel of which there is no ELF file, or none yet."""

    def __init__(self, context: ResolveContext, open_dwarf: Callable[[], Binary | None]) -> None:
        target = context.target
        file = ElfFile.empty(Path(target.kernel.release), target.architecture.word_size)
        super().__init__(file, target.architecture, context.reporter, is_kernel=True)
        self._context = context
        self._sources = _KernelDeclarations(self, context, open_dwarf)
        self.declarations = [self._sources]

    def declared_near(self, header: str, keyword: str, name: str) -> Type | None:
        """Looks up a type that `header` uses, in that header before any wider search."""
        return self._sources.near(header, keyword, name) or self._sources.named(keyword, name)

    def missing_dwarf(self, needed_for: str) -> StapyError:
        there_is = "whose BTF does not describe it" if self.btf else "which has no BTF either"
        return NoDwarfError(
            "no-debuginfo",
            f"{needed_for} needs the DWARF of the kernel, {there_is}",
            hint='read arguments as @cast(pointer_arg(1), "struct NAME")->member, or install the '
            "kernel's -dbg package (`stapy target fetch NAME --debuginfo` for a built-in target)",
        )

    @cached_property
    def btf(self) -> Btf | None:
        target = self._context.target
        path = None if "btf" in target.debug_sources.ignored else target.kernel.btf
        return Btf(path, target.architecture.word_size) if path else None


class _KernelDeclarations:
    """Asks the cheapest source first: BTF, the headers, and then DWARF that must be fetched."""

    def __init__(
        self,
        kernel: KernelWithoutDwarf,
        context: ResolveContext,
        open_dwarf: Callable[[], Binary | None],
    ) -> None:
        self.path = kernel.file.path
        self._kernel = kernel
        self._context = context
        self._open_dwarf = open_dwarf
        self._compiled: dict[tuple[str, ...], Declarations] = {}

    def named(self, keyword: str, name: str) -> Type | None:
        if self._kernel.btf and (found := self._kernel.btf.named(keyword, name)):
            return found
        if found := self._from_headers(keyword, name):
            return found
        full = self._open_dwarf()
        return full.types.named(keyword, name, None) if full else None

    def near(self, header: str, keyword: str, name: str) -> Type | None:
        if self._kernel.btf and (found := self._kernel.btf.named(keyword, name)):
            return found
        if found := self._types_of(_COMMON_HEADERS).named(keyword, name):
            return found
        with suppress(StapyError):  # It may compile only in the file that it was written for.
            return self._types_of((*_COMMON_HEADERS, header)).named(keyword, name)
        return None

    def prototype(self, function: str) -> Prototype | None:
        return self._kernel.btf.prototype(function) if self._kernel.btf else None

    def variable(self, name: str) -> Type | None:
        return None

    def enumerator(self, name: str) -> int | None:
        if self._context.target.debug_sources.is_portable:
            from stapy.debuginfo.scopes.core_relocations import not_portable

            raise not_portable(f"the value of {name} may differ")
        number = (self._kernel.btf or self._types_of(_COMMON_HEADERS)).enumerator(name)
        if number is None and (full := self._open_dwarf()):
            with full.decoding():
                return full.types.enumerator(name, None)
        return number

    def _from_headers(self, keyword: str, name: str) -> Type | None:
        try:
            _ = self._context.target.kernel.tree
        except StapyError:
            if self._kernel.btf:
                return None
            raise
        if found := self._types_of(_COMMON_HEADERS).named(keyword, name):
            return found
        definitions = dict(self._definitions(keyword, name))
        if len(definitions) > 1:
            raise UnresolvedTypeError(
                "ambiguous-type",
                f"'{name}' is defined in each of {', '.join(definitions)}",
                hint=f'name the one that you mean, as "kernel<{min(definitions)}>"',
            )
        return next(iter(definitions.values()), None)

    def _definitions(self, keyword: str, name: str) -> Iterator[tuple[str, Type]]:
        from stapy.build.headers import KernelHeaders

        headers = KernelHeaders(self._context.target, self._context.reporter)
        for header in headers.defining(keyword, name)[:_MOST_HEADERS_TRIED]:
            if found := self._types_of((*_COMMON_HEADERS, header)).named(keyword, name):
                yield header, found

    def _types_of(self, headers: tuple[str, ...]) -> Declarations:
        from stapy.debuginfo.declarations.prototypes import CompiledTypes

        if headers not in self._compiled:
            opener = partial(_compile, headers, self._context, is_kernel=True)
            self._compiled[headers] = CompiledTypes(Path(headers[-1]), opener)
        return self._compiled[headers]


class _Headers(Binary):
    """Compiled headers, which go by their names and not by that of the object file."""

    title = ""

    def __str__(self) -> str:
        return self.title


def open_headers(text: str, context: ResolveContext) -> Binary:
    """Compiles the headers of a cast's `<a.h><b.h>` or `kernel<a.h>`, for their types."""
    if not re.fullmatch(r"(kernel)?(<[\w/.][\w/.+-]*>)+", text):
        raise BadHeaderError(
            "bad-header",
            f"'{text}' does not name headers",
            hint='write "<sys/stat.h>" for a program\'s, or "kernel<linux/fs.h>" for the kernel\'s',
        )
    headers = re.findall(r"<(.*?)>", text)
    return _compile(headers, context, is_kernel=text.startswith("kernel"))


def prototypes_for(context: ResolveContext) -> list[Declarations]:
    """The declarations in the headers of --prototypes, which are compiled on demand."""
    from stapy.debuginfo.declarations.prototypes import Prototypes

    return [
        Prototypes(path, partial(_compile, [str(path)], context, is_kernel=False))
        for path in context.target.debug_sources.prototypes
    ]


def _compile(headers: Sequence[str], context: ResolveContext, *, is_kernel: bool) -> Binary:
    from stapy.build.headers import OBJECT, KernelHeaders, compile_user_headers

    target, reporter = context.target, context.reporter
    if is_kernel:
        path, architecture = KernelHeaders(target, reporter).compile(headers), target.architecture
    else:
        path = compile_user_headers(target, headers, reporter) / OBJECT
        architecture = target.user_architecture
    program = _Headers(ElfFile(path), architecture, reporter, is_kernel=is_kernel)
    program.title = "kernel" * is_kernel + "".join(f"<{header}>" for header in headers)
    return program
