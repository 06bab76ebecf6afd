"""What it takes to run a pack's script from this machine: its runner, target and files."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from stapy.build.cache import Cache, digest, explained_file_errors
from stapy.diagnostics import Reporter
from stapy.options.records import TargetOptions
from stapy.pack.reading import Pack
from stapy.session.chosen_target import chosen_target
from stapy.session.command_program import command_file, on_host
from stapy.targets.target import Target


def target_for(pack: Pack, wanted: TargetOptions, reporter: Reporter) -> Target:
    """Selects the wanted target. A Debian one has the version that the pack was built for."""
    name = wanted.name
    for each in pack.manifest.targets:
        if each.name == name and each.package_version:
            name = f"{name}@{each.package_version}"
    return chosen_target(wanted._replace(name=name), reporter)


def runner_from(pack: Pack, architecture: str, reporter: Reporter) -> Path:
    """Extracts the pack's stapyrun into the cache, and returns its path."""
    content = pack.runner(architecture)

    def fill(directory: Path) -> None:
        (directory / "stapyrun").write_bytes(content)
        (directory / "stapyrun").chmod(0o755)

    with explained_file_errors():
        return Cache(reporter).entry(f"packed-runner-{digest(content)}", fill) / "stapyrun"


def files_for(target: Target, programs: Iterable[str], command: str | None) -> list[Path]:
    """What a guest needs of the host: the probed files, and the program of the command."""
    files = [on_host(path, target.sysroot) or Path(path) for path in programs]
    try:
        program = next((word for word in shlex.split(command or "") if "=" not in word), "")
    except ValueError:
        program = ""
    found = command_file(program, target, files) if os.sep in program else None
    return list(dict.fromkeys([*files, *filter(None, [found])]))
