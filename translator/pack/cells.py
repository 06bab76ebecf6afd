"""Builds one target's or one cell's part of a pack. Each of these runs in a process of its own.

The working directory must be the description's. Messages at run time name a script by its path,
which must be the same in any checkout.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from stapy.backends.bpf import BpfBackend
from stapy.backends.module import ModuleBackend
from stapy.backends.registry import BackendClass
from stapy.diagnostics import Diagnostic, Reporter, StapyError, render
from stapy.ir.limits import INITIAL_CAPACITY
from stapy.ir.types import Type
from stapy.options.parser import Arguments
from stapy.options.records import CompileOptions, RunOptions
from stapy.options.table import options_named, target_options
from stapy.pack.description import Description, Script
from stapy.pack.manifest import PackedTarget, Parameter
from stapy.pack.runner import build_pack_runner
from stapy.pack.toml_files import bad_file
from stapy.session.artifact import Artifact
from stapy.session.session import Session
from stapy.session.translation import Translation
from stapy.support.inputs import note_inputs
from stapy.targets.known import package_version
from stapy.targets.select import select_target

_OPTIONS = options_named(
    "-D -I -E -B -T -d -g -u -w -W -t --sysroot --prototypes --without --bpf-level --ldd "
    "--all-modules --skip-badvars --suppress-handler-errors --suppress-time-limits"
)
_STAGES = (
    *("elaborate.elaborator", "probes.binaries", "debuginfo.dwarf.variables"),
    *("ir.passes", "emit.script", "engines.choice"),
)
_MODULE_SIGNATURE = b"~Module signature appended~\n"


class CellKind(NamedTuple):
    """How the cells of one of a manifest's runtimes are built."""

    backend: BackendClass
    stages: tuple[str, ...]
    """The modules that its build imports, besides those of every cell."""
    is_portable: bool = False


_FOR_BPF = CellKind(BpfBackend, ("emit.bpf.loader.script", "emit.bpf.kernel.limits", "build.bpf"))
CELL_KINDS = {
    "kernel": CellKind(ModuleBackend, ("build.module",)),
    "bpf": _FOR_BPF,
    "portable": _FOR_BPF._replace(is_portable=True),
}


class Transcript:
    """A reporter that keeps a cell's warnings with it, and shows only downloads at once."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.warnings: list[str] = []

    def warn(self, diagnostic: Diagnostic) -> None:
        if (text := render(diagnostic, "warning")) not in self.warnings:
            self.warnings.append(text)

    def detail(self, message: str) -> None:
        pass

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        if total:
            self._reporter.progress(activity, done, total)


class Signing(NamedTuple):
    """How a pack's modules are signed. The fields are those of `CompileOptions`."""

    signing_key: str | None = None
    signing_certificate: str | None = None


class BuiltTarget(NamedTuple):
    """A target's entry in the manifest, and the bytes of its stapyrun."""

    facts: PackedTarget
    runner: bytes


class BuiltCell(NamedTuple):
    """The bytes of a cell's artifact, and what the manifest says about it."""

    content: bytes
    is_signed: bool
    parameters: tuple[Parameter, ...]
    programs: tuple[str, ...]


def options_of(description: Description, script: Script | None) -> Arguments:
    """Parses the pack's options and the script's. Only those about translating are allowed."""
    words = [*description.settings.options, *(script.options if script else ())]
    hint = "a pack takes " + " ".join(option.names[0] for option in _OPTIONS)
    place = "in the options of " + (f"the script '{script.name}'" if script else "the pack")
    try:
        arguments = Arguments(words, _OPTIONS, hint)
    except StapyError as error:
        raise bad_file(description.path, f"{place}, {error}", hint) from None
    if arguments.operands:
        cause = f"{place}, '{arguments.operands[0]}' is no option"
        raise bad_file(description.path, cause, "give a script's arguments as args")
    return arguments


def build_target(
    description: Description, name: str, reference: str, transcript: Transcript
) -> BuiltTarget:
    """Selects the target that `reference` names, and builds its stapyrun."""
    cross_compile = target_options(options_of(description, None)).cross_compile
    target = select_target(transcript, name=reference, cross_compile=cross_compile)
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
    """Imports the stages before the workers are forked, or that would be most of their work."""
    from stapy.emit.render import load_templates
    from stapy.syntax.tables import load_tables

    for name in (*_STAGES, *(name for each in runtimes for name in CELL_KINDS[each].stages)):
        import_module(f"stapy.{name}")
    load_tables()
    load_templates()


def build_cell(
    description: Description,
    script: Script,
    runtime: str,
    target: str,
    signing: Signing,
    transcript: Transcript,
) -> BuiltCell:
    """Translates and compiles one script, for one target and one runtime."""
    arguments, kind = options_of(description, script), CELL_KINDS[runtime]
    compiling = arguments.record(
        CompileOptions,
        runtime=kind.backend.name,
        portable=kind.is_portable,
        arguments=script.args,
        module_name="stapy_" + "".join(each if each.isalnum() else "_" for each in script.name),
    )
    if kind.backend is ModuleBackend:
        compiling = compiling._replace(bpf_level=None, **signing._asdict())
    arguments.refuse_together("-w", "-W")
    session = Session(target_options(arguments)._replace(name=target), transcript)
    if not kind.is_portable and not session.target.kernel.build_id:
        raise StapyError(
            "no-build-id",
            "the build-id of its kernel is not known, and stapyrun chooses by that",
            hint="give the target the kernel's vmlinux or boot image",
        )
    artifact = session.build(session.check(Path(script.file), compiling))
    content = artifact.path.read_bytes()
    note_inputs(*artifact.inputs(RunOptions()))
    if arguments.has("-w"):
        transcript.warnings.clear()
    parameters, programs = tuple(_parameters(artifact.translation)), tuple(_programs(artifact))
    return BuiltCell(content, content.endswith(_MODULE_SIGNATURE), parameters, programs)


def _parameters(translation: Translation) -> Iterator[Parameter]:
    capacity = translation.limits["MAXMAPENTRIES"]
    for each in translation.program.globals:
        if each.span.source.is_library:
            continue
        if each.key_types:
            yield Parameter(
                f"{each.name}.size", "long", each.capacity or capacity or INITIAL_CAPACITY
            )
        elif isinstance(each.initial, bytes):
            yield Parameter(each.name, "string", each.initial.decode(errors="replace"))
        elif each.type is Type.STRING:
            yield Parameter(each.name, "string", "")
        elif each.type is Type.LONG:
            yield Parameter(each.name, "long", each.initial or 0)


def _programs(artifact: Artifact) -> Iterator[str]:
    sysroot = artifact.translation.target.sysroot
    for file in artifact.guest_files(RunOptions()):
        if ".ko" not in file.suffixes:
            is_inside = sysroot and file.is_relative_to(sysroot)
            yield str(Path("/", file.relative_to(sysroot)) if sysroot and is_inside else file)
