"""Builds one target's or one cell's part of a pack. Each of these runs in a process of its own."""

from __future__ import annotations

import getopt
import os
from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from stapy.cli.launch import guest_files, note_programs
from stapy.cli.options import Options, cross_prefix
from stapy.cli.render import Console, render
from stapy.cli.translation import Translation
from stapy.diagnostics import Diagnostic, StapyError
from stapy.ir.limits import limits_from
from stapy.ir.types import Type
from stapy.pack.description import Description, Script
from stapy.pack.manifest import PackedTarget, Parameter
from stapy.pack.runner import build_pack_runner
from stapy.pack.toml_files import bad_file
from stapy.targets.known import package_version
from stapy.targets.select import select_target

_SHORT_OPTIONS = "D:I:E:B:T:d:guwWt"
_LONG_OPTIONS = (
    *("sysroot=", "prototypes=", "without=", "bpf-level=", "ldd", "all-modules"),
    *("skip-badvars", "suppress-handler-errors", "suppress-time-limits"),
)
_RUNTIME_OPTIONS = {"kernel": "--runtime=kernel", "bpf": "--bpf", "portable": "--portable"}
_STAGES = (
    *("elaborate.elaborator", "probes.programs", "debuginfo.dwarf_variables"),
    *("ir.passes", "emit.script", "build.module"),
)
_MODULE_SIGNATURE = b"~Module signature appended~\n"


class Transcript:
    """A reporter that keeps a cell's warnings with it, and shows only downloads at once."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.warnings: list[str] = []

    def warn(self, diagnostic: Diagnostic) -> None:
        if (text := render(diagnostic, "warning")) not in self.warnings:
            self.warnings.append(text)

    def detail(self, message: str) -> None:
        pass

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        if total:
            self._console.progress(activity, done, total)


class BuiltTarget(NamedTuple):
    facts: PackedTarget
    runner: bytes


class BuiltCell(NamedTuple):
    content: bytes
    is_signed: bool
    parameters: tuple[Parameter, ...]
    programs: tuple[str, ...]


def options_of(description: Description, script: Script) -> list[tuple[str, str]]:
    """Only options about translating: the rest belong to the pack, or to a run."""
    words = [*description.settings.options, *script.options]
    hint = "a pack takes " + " ".join(
        [f"-{letter}" for letter in _SHORT_OPTIONS if letter != ":"]
        + [f"--{name.rstrip('=')}" for name in _LONG_OPTIONS]
    )
    place = f"in the options of the script '{script.name}'"
    try:
        given, operands = getopt.gnu_getopt(words, _SHORT_OPTIONS, list(_LONG_OPTIONS))
    except getopt.GetoptError as error:
        raise bad_file(description.path, f"{place}, {error.msg}", hint) from None
    if operands:
        cause = f"{place}, '{operands[0]}' is no option"
        raise bad_file(description.path, cause, "give a script's arguments as args")
    return given


def build_target(
    description: Description, name: str, reference: str, transcript: Transcript
) -> BuiltTarget:
    os.chdir(description.directory)
    settings = Options(list(description.settings.options)).make_arguments
    target = select_target(transcript, name=reference, cross_compile=cross_prefix(settings))
    build_id = target.kernel.build_id
    facts = PackedTarget(
        name,
        target.architecture.name,
        target.user_architecture.name,
        target.kernel.release,
        build_id.hex() if build_id else None,
        package_version(target),
    )
    return BuiltTarget(facts, build_pack_runner(target, transcript).read_bytes())


def load_stages(runtimes: Collection[str]) -> None:
    """Before the processes are forked. Otherwise this would be most of each cell's work."""
    from stapy.emit.render import load_templates
    from stapy.syntax.tables import load_tables

    for name in (*_STAGES, *(("cli.bpf_passes",) if set(runtimes) - {"kernel"} else ())):
        import_module(f"stapy.{name}")
    load_tables()
    load_templates()


def build_cell(
    description: Description,
    script: Script,
    runtime: str,
    more_options: Sequence[str],
    transcript: Transcript,
) -> BuiltCell:
    # Messages at run time name the script by its path, which must be the same in any checkout.
    os.chdir(description.directory)
    given = [
        word
        for option, value in options_of(description, script)
        if not (option == "--bpf-level" and runtime == "kernel")
        for word in ((option, value) if _takes_value(option) else (option,))
    ]
    name = "stapy_" + "".join(each if each.isalnum() else "_" for each in script.name)
    file = "./-" if script.file == "-" else script.file
    options = Options(
        [_RUNTIME_OPTIONS[runtime], "-p4", "-m", name, *given, *more_options, "--", file]
        + [str(each) for each in script.args]
    )
    translation = Translation(options, transcript)
    if runtime != "portable" and not translation.target.kernel.build_id:
        raise StapyError(
            "no-build-id",
            "the build-id of its kernel is not known, and stapyrun chooses by that",
            hint="give the target the kernel's vmlinux or boot image",
        )
    translation.parse()
    translation.elaborate()
    if options.stops_at_warnings and transcript.warnings:
        hint = "mend what they point at, or leave out -W"
        raise StapyError("warnings", "there are warnings, and -W makes them errors", hint=hint)
    translation.emit()
    content = translation.compile().read_bytes()
    note_programs(translation)
    if options.mutes_warnings:
        transcript.warnings.clear()
    parameters, programs = tuple(_parameters(translation, transcript)), _programs(translation)
    return BuiltCell(content, content.endswith(_MODULE_SIGNATURE), parameters, tuple(programs))


def _takes_value(option: str) -> bool:
    is_long = option.startswith("--")
    return f"{option[2:]}=" in _LONG_OPTIONS if is_long else f"{option[1]}:" in _SHORT_OPTIONS


def _parameters(translation: Translation, transcript: Transcript) -> Iterator[Parameter]:
    word_size = translation.target.architecture.word_size
    capacity = limits_from(translation.options.defines, word_size, transcript)["MAXMAPENTRIES"]
    for each in translation.program.globals:
        if each.span.source.is_library:
            continue
        if each.key_types:
            yield Parameter(f"{each.name}.size", "long", each.capacity or capacity)
        elif isinstance(each.initial, bytes):
            yield Parameter(each.name, "string", each.initial.decode(errors="replace"))
        elif each.type is Type.STRING:
            yield Parameter(each.name, "string", "")
        elif each.type is Type.LONG:
            yield Parameter(each.name, "long", each.initial or 0)


def _programs(translation: Translation) -> Iterator[str]:
    sysroot = translation.target.sysroot
    for file in guest_files(translation):
        if ".ko" not in file.suffixes:
            is_inside = sysroot and file.is_relative_to(sysroot)
            yield str(Path("/", file.relative_to(sysroot)) if sysroot and is_inside else file)
