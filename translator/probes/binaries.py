"""Finds and opens the kernel and the programs that a script names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar, cast

from stapy.arch.architecture import Architecture
from stapy.arch.architectures import ARCHITECTURES
from stapy.debuginfo import cpython
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.declarations.sources import DeclaredProgram
from stapy.debuginfo.scopes.data import Data
from stapy.debuginfo.scopes.scope import ProgramOpener, ProgramScope
from stapy.diagnostics import StapyError, did_you_mean
from stapy.elf.file import ElfFile
from stapy.elf.header import ET_DYN, ET_EXEC
from stapy.errors import (
    AbsentModuleError,
    AbsentProgramError,
    MissingVmlinuxError,
    NoProcessError,
    NotElfError,
)
from stapy.probes.family import ResolveContext
from stapy.probes.sites import UserObject
from stapy.targets.board.lazy_sysroot import mirror_at

if TYPE_CHECKING:
    from stapy.probes.type_sources import KernelWithoutDwarf

_Opened = TypeVar("_Opened", bound=Binary)

_MAX_LINKS_FOLLOWED = 40
_LONGEST_FIRST_LINE = 256
_PROGRAMS_KEPT_OPEN = 32

_opened: dict[object, Binary] = {}


def open_kernel(context: ResolveContext) -> Binary:
    """Opens the target's vmlinux, and fetches it if it can. Raises `MissingVmlinuxError`."""
    return _open(_vmlinux(context), context, is_kernel=True)


def has_kernel_dwarf(context: ResolveContext) -> bool:
    """Whether `open_kernel` has a file to open. It is fetched if it can be."""
    return not why_no_kernel_dwarf(context)


def why_no_kernel_dwarf(context: ResolveContext) -> str:
    """Why the kernel has no DWARF, naming any file that was passed over. Empty if it has."""
    try:
        _vmlinux(context)
    except MissingVmlinuxError as error:
        return error.diagnostic.message
    return ""


def kernel_without_dwarf(context: ResolveContext) -> KernelWithoutDwarf:
    """The kernel as its BTF and its headers describe it. DWARF is opened only as a last resort."""
    from stapy.probes.type_sources import KernelWithoutDwarf

    def open_dwarf() -> Binary | None:
        return open_kernel(context) if has_kernel_dwarf(context) else None

    key = (context.target.kernel, context.target.debug_sources, context.reporter)
    return _kept(key, lambda: KernelWithoutDwarf(context, open_dwarf))


def open_modules(
    pattern: str, context: ResolveContext, *, with_dwarf: bool = True
) -> dict[str, Binary]:
    """The modules that `module("pattern")` means, by name. A path names one that is not installed.

    `with_dwarf=False` spares a built-in target the download of its debug information.
    """
    if "/" in pattern or pattern.endswith(".ko"):
        name, sysroot = os.path.join(".", pattern), context.target.sysroot
        # A module that was built here need not be on a board's disk.
        path = _find(name, None if mirror_at(sysroot) and os.path.isfile(name) else sysroot)[1]
        module = _open(path, context, is_kernel=True)
        if not module.file.module_name:
            hint = "name a .ko file, or an installed module without its directory"
            raise StapyError("unknown-module", f"{path} is not a kernel module", hint=hint)
        return {module.file.module_name: module}
    kernel, glob = context.target.kernel, _module_glob(pattern)
    names = [name for name in kernel.module_names if fnmatchcase(name, glob)]
    if not names:
        raise AbsentModuleError(
            "unknown-module",
            f"the kernel {kernel.release} has no module that matches '{pattern}'",
            hint=f"{did_you_mean(glob, kernel.module_names)} code that is built in is probed "
            "with kernel.function; give a module that is not installed by its path".strip(),
        )
    with_dwarf &= "dwarf" not in context.target.debug_sources.ignored
    debug_paths = kernel.module_debug_paths(names) if with_dwarf else {}
    return {
        name: _open(kernel.module_file(name), context, True, debug_paths.get(name, ()))
        for name in names
    }


def _module_glob(pattern: str) -> str:
    """The kernel takes - for _, but between brackets it makes a range."""
    return re.sub(r"(\[.*?\])|-", lambda match: match[1] or "_", pattern)


def open_user_object(
    name: str | None, context: ResolveContext, *, follows_scripts: bool = True
) -> tuple[UserObject, Binary]:
    """The file that `process("name")` means; None stands for the program of -c or -x."""
    name, sysroot = _command(context) if name is None else name, context.target.sysroot
    path, host_path = find_program(name, sysroot, follows_scripts=follows_scripts)
    program = _open(host_path, context, is_kernel=False)
    kind: Literal["absolute", "dynamic"] = "absolute" if program.file.type == ET_EXEC else "dynamic"
    with program.file.decoding():
        program.known_as = user_object = UserObject(
            path, host_path, program.file.loaded_build_id, kind
        )
    return user_object, program


def open_cpython(context: ResolveContext) -> tuple[UserObject, Binary]:
    """The file with the interpreter of -c or -x, if that is CPython, and otherwise of python3."""

    def interpreter_of(name: str) -> tuple[UserObject, Binary]:
        file, program = open_user_object(name, context)
        return _open_needed(file.host_path, "libpython3*", context) or (file, program)

    if context.command:
        with suppress(AbsentProgramError, NotElfError):
            if cpython.is_interpreter((own := interpreter_of(context.command))[1]):
                return own
    return interpreter_of("python3")


def _open_needed(
    user: Path, glob: str, context: ResolveContext
) -> tuple[UserObject, Binary] | None:
    from stapy.targets.shared_libraries import LibraryFinder

    for source, names in LibraryFinder(context.target).needs(user, ()):
        if fnmatchcase(names[0].name, glob):
            file, library = open_user_object(str(source), context)
            library.known_as = file = file._replace(path=str(names[0]))
            return file, library
    return None


def is_library(file: UserObject) -> bool:
    """Whether a file is a shared library.

    The name decides, since the C library can be run too, and a static program has no interpreter.
    """
    return file.kind == "dynamic" and ".so" in file.host_path.suffixes


def find_program(
    name: str, sysroot: Path | None, *, follows_scripts: bool = True
) -> tuple[str, Path]:
    """Finds a program's path on the target, and here. A script stands for its interpreter."""
    path, host_path = _find(name, sysroot)
    interpreter = _interpreter_of(host_path) if follows_scripts else None
    return _find(interpreter, sysroot) if interpreter else (path, host_path)


def module_opener(context: ResolveContext) -> ProgramOpener:
    """A function that opens what the module argument of `@cast` or `@var` names."""
    return partial(_open_module, context)


def module_scope(module: str | None, context: ResolveContext) -> ProgramScope:
    """The scope of `module`, by default the kernel, for `@cast` where no function is probed."""
    first = (module or "kernel").partition(":")[0]
    if first == "kernel" and not has_dwarf_at_hand(context):
        return _UnfetchedKernelScope(context)
    return ProgramScope(_open_module(context, first), module_opener(context))


def btf_scope(context: ResolveContext) -> ProgramScope | None:
    """The kernel's scope through BTF, if it has DWARF too. BTF gives types many times sooner."""
    if has_dwarf_at_hand(context) and kernel_without_dwarf(context).btf:
        return _UnfetchedKernelScope(context)
    return None


class _UnfetchedKernelScope(ProgramScope):
    """Types need no download, but a variable's address does."""

    def __init__(self, context: ResolveContext) -> None:
        super().__init__(kernel_without_dwarf(context), module_opener(context))
        self._context = context

    def program_variable(self, name: str, module: str | None) -> Data:
        open_kernel(self._context)
        return module_scope("kernel", self._context).program_variable(name, module)


def _open_module(context: ResolveContext, module: str) -> Binary:
    if module == "kernel":
        if has_dwarf_at_hand(context):
            return open_kernel(context)
        return kernel_without_dwarf(context)
    if module == cpython.INTERPRETER:
        return open_cpython(context)[1]
    if (user := module.removeprefix("<c-library>")) != module:
        return (_open_needed(Path(user), "libc.so.6", context) or open_user_object(user, context))[
            1
        ]
    if module.endswith(">"):
        from stapy.probes.type_sources import open_headers

        key = (module, os.getcwd(), context.target.name, context.reporter)
        return _kept(key, lambda: open_headers(module, context))
    if module.endswith(".ko") or _is_module_name(module, context):
        return next(iter(open_modules(module, context).values()))
    return open_user_object(module, context)[1]


def _is_module_name(name: str, context: ResolveContext) -> bool:
    with suppress(StapyError):
        return "/" not in name and name.replace("-", "_") in context.target.kernel.module_names
    return False


def has_dwarf_at_hand(context: ResolveContext) -> bool:
    """Whether the kernel has DWARF, and its target need not download a package for it."""
    is_here = not context.target.kernel.needs_download_for_vmlinux
    return is_here and has_kernel_dwarf(context)


def _vmlinux(context: ResolveContext) -> Path:
    target = context.target
    if target.debug_sources.is_portable:
        message = "--portable rules out the kernel's DWARF, which describes only one build"
        raise MissingVmlinuxError("missing-debuginfo", message, hint="leave out --portable")
    if "dwarf" in target.debug_sources.ignored:
        message = "--without rules out the kernel's DWARF"
        raise MissingVmlinuxError("missing-debuginfo", message, hint="leave out --without")
    try:
        return target.kernel.vmlinux
    except MissingVmlinuxError:
        if build_id := target.kernel.build_id:
            from stapy.debuginfo.debuginfod import fetch_debug_file

            if fetched := fetch_debug_file(build_id, context.reporter):
                return fetched
        raise


def _command(context: ResolveContext) -> str:
    if context.command is None:
        raise NoProcessError(
            "no-process",
            "'process' without a path needs a program to stand for",
            hint='write process("PATH"), or give -c COMMAND or -x PID',
        )
    return context.command


def _interpreter_of(script: Path) -> str | None:
    """What the first line of a script names, perhaps through `env`."""
    with suppress(OSError):
        if script.is_file():
            with script.open("rb") as file:
                line = file.readline(_LONGEST_FIRST_LINE)
            words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
            if words and os.path.basename(words[0]) == "env":
                words = [word for word in words[1:] if word[0] != "-" and "=" not in word]
            return next(iter(words), None)
    return None


def _find(name: str, sysroot: Path | None) -> tuple[str, Path]:
    """A file's path on the target, and here."""
    if mirror := mirror_at(sysroot):
        return mirror.find(name)
    for path, host_path in _candidates(name, sysroot):
        if os.path.exists(host_path) and ("/" in name or os.path.isfile(host_path)):
            # The links in /proc/PID lead where no path does.
            is_in_proc = host_path.is_relative_to("/proc")
            return path, host_path if is_in_proc else Path(os.path.realpath(host_path))
    where = "" if "/" in name else " in $PATH"
    where += f" under {sysroot}" if sysroot else ""
    raise AbsentProgramError(
        "no-such-program",
        f"cannot find the program '{name}'{where}",
        hint="give its path; for a file of another machine, give that machine's root as --sysroot",
    )


def _candidates(name: str, sysroot: Path | None) -> Iterator[tuple[str, Path]]:
    if "\0" in name:
        return
    directories = [""] if "/" in name else [*os.get_exec_path(), ""]
    paths = [os.path.abspath(os.path.join(directory, name)) for directory in directories]
    if sysroot and not name.startswith("/proc/"):
        yield from ((path, _inside(sysroot, path)) for path in paths)
        # The last is the name as it was given, which may be a fresh build outside the sysroot.
        paths = paths[-1:]
    for path in paths:
        inside = sysroot and Path(path).is_relative_to(sysroot)
        yield f"/{os.path.relpath(path, sysroot)}" if inside else path, Path(path)


def _inside(sysroot: Path, path: str) -> Path:
    """Where `path` leads if `sysroot` is the root, so that absolute links stay inside it."""
    done: list[str] = []
    pending = path.split("/")
    links = 0
    while pending:
        part = pending.pop(0)
        here = sysroot.joinpath(*done, part)
        if part == "..":
            del done[-1:]
        elif part in ("", "."):
            continue
        elif os.path.islink(here) and links < _MAX_LINKS_FOLLOWED:
            links += 1
            link = os.readlink(here)
            done = [] if link.startswith("/") else done
            pending = link.split("/") + pending
        else:
            done.append(part)
    return sysroot.joinpath(*done)


def _open(
    path: Path, context: ResolveContext, is_kernel: bool, debug_paths: Sequence[Path] = ()
) -> Binary:
    """All the probes on one file share what has been read from it."""
    target, reporter = context.target, context.reporter
    file = ElfFile(path)
    architecture = _architecture_of(file, target.architecture, is_kernel)
    why_no_traps = context.why_no_traps() if architecture.has_thumb and not is_kernel else None
    if architecture is not target.architecture and why_no_traps:
        raise StapyError(
            "compat-program",
            f"{file.path} is a 32-bit program, which the uprobes of an {target.architecture.name} "
            "kernel cannot take",
            hint=why_no_traps,
        )

    def program() -> Binary:
        opened = DeclaredProgram(
            file,
            architecture,
            reporter,
            is_kernel=is_kernel,
            sysroot=target.sysroot,
            debug_paths=debug_paths,
        )
        opened.why_no_traps = why_no_traps
        opened.takes_uprobes = architecture is target.architecture
        if is_kernel and not opened.has_dwarf and file.is_relocatable and file.section(".BTF"):
            btf = kernel_without_dwarf(context).btf
            if btf and (own := btf.extended_by(path)):
                opened.declarations = [own, btf]
        if target.debug_sources.prototypes and not is_kernel:
            from stapy.probes.type_sources import prototypes_for

            opened.declarations = prototypes_for(context)
        return opened

    identity = (path, file.changed_at, is_kernel, tuple(debug_paths), why_no_traps)
    return _kept(
        (identity, target.architecture.name, target.sysroot, target.debug_sources, reporter),
        program,
    )


def _kept(key: object, make: Callable[[], _Opened]) -> _Opened:
    if key not in _opened:
        if len(_opened) >= _PROGRAMS_KEPT_OPEN:
            del _opened[next(iter(_opened))]
        _opened[key] = make()
    return cast(_Opened, _opened[key])


def _architecture_of(file: ElfFile, machine: Architecture, is_kernel: bool) -> Architecture:
    if file.type not in (ET_EXEC, ET_DYN) and not (is_kernel and file.is_relocatable):
        raise NotElfError(
            "not-elf",
            f"{file.path} is neither an executable nor a shared library",
            hint="name the linked program, not an object file or a core dump",
        )
    known = {(known.elf_machine, known.word_size): known.name for known in ARCHITECTURES}
    built_for = known.get((file.machine, file.word_size), "another processor")
    if built_for == machine.name:
        return machine
    if machine.compat and built_for == machine.compat.name and not is_kernel:
        return machine.compat
    raise StapyError(
        "wrong-architecture",
        f"{file.path} is built for {built_for}, but the target is {machine.name}",
        hint="name the target's own copy of it, with --sysroot if need be, or another --target",
    )
