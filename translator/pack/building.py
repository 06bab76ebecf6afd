"""`stapy pack build`: every cell is tried, and a pack is written only if all are built."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import quote

from stapy import __version__
from stapy.diagnostics import Diagnostic, Reporter, StapyError, render, render_error
from stapy.pack import archive
from stapy.pack.cells import (
    CELL_KINDS,
    BuiltCell,
    Signing,
    Transcript,
    build_cell,
    build_target,
    load_stages,
    options_of,
)
from stapy.pack.description import Description, Script
from stapy.pack.lock import Lock
from stapy.pack.manifest import (
    FORMAT,
    Cell,
    Manifest,
    PackedArtifact,
    PackedRunner,
    PackedScript,
    PackedTarget,
    Shard,
    SourceFile,
)
from stapy.pack.results import FAILED, OK, Outcome
from stapy.pack.shards import targets_in
from stapy.pack.spool import Spool
from stapy.pack.workers import Crash, in_processes
from stapy.support.inputs import note_inputs, noted_inputs

Item = TypeVar("Item")
Made = TypeVar("Made")


class _Attempt(NamedTuple, Generic[Made]):
    made: Made | None
    seconds: float = 0
    code: str = ""
    messages: str = ""
    inputs: Sequence[str] = ()


class PackBuild:
    """One build of a pack or a shard: first its targets, then its cells, then its manifest."""

    def __init__(
        self, description: Description, lock: Lock, spool: Spool, jobs: int, reporter: Reporter
    ) -> None:
        self._description, self._lock, self._spool = description, lock, spool
        self._jobs, self._reporter = jobs, reporter
        self._scripts = {script.name: script for script in description.scripts}
        self._sources = tuple(each for script in description.scripts for each in self._read(script))
        self._targets: dict[str, PackedTarget] = {}
        self._unusable: dict[str, tuple[str, str]] = {}
        self._runners: list[PackedRunner] = []
        self._artifacts: list[PackedArtifact] = []

    def prepare_targets(self, shard: Shard | None) -> None:
        """Fetches each target, builds its runner, and records its version in the lock."""

        def work(name: str, transcript: Transcript) -> tuple[PackedTarget, bytes]:
            return build_target(self._description, name, self._lock.reference(name), transcript)

        for name, attempt in self._attempt(work, targets_in(self._description, shard)):
            if not attempt.made:
                self._unusable[name] = attempt.code, attempt.messages
                continue
            facts, runner = attempt.made
            self._lock.hold(facts)
            self._targets[name], architecture = facts, facts.user_architecture
            path = f"runners/{architecture}/stapyrun"
            self._runners.append(PackedRunner(architecture, name, path, *self._spool.add(runner)))

    def build_cells(self, signing: Signing) -> list[Outcome]:
        """Builds the cells of the prepared targets into the spool, and returns each outcome."""

        def work(cell: Cell, transcript: Transcript) -> BuiltCell:
            script, target = self._scripts[cell.script], self._lock.reference(cell.target)
            return build_cell(self._description, script, cell.runtime, target, signing, transcript)

        cells = list(self._description.cells())
        load_stages({cell.runtime for cell in cells})
        outcomes = {
            cell: Outcome(cell, FAILED, 0, *self._unusable[cell.target])
            for cell in cells
            if cell.target in self._unusable
        }
        possible = [cell for cell in cells if cell.target in self._targets]
        for done, (cell, attempt) in enumerate(self._attempt(work, possible), 1):
            outcomes[cell] = Outcome(cell, OK if attempt.made else FAILED, *attempt[1:4])
            self._reporter.detail(f"{cell}: {outcomes[cell].status} in {attempt.seconds:.1f} s")
            self._reporter.progress("building the pack", done, len(possible))
            if attempt.made:
                self._artifacts.append(self._artifact(cell, attempt.made))
        return [outcomes[cell] for cell in cells if cell in outcomes]

    def manifest(self, shard: Shard | None) -> Manifest:
        """The manifest of all that has been built."""
        settings = self._description.settings
        scripts = tuple(
            PackedScript(
                script.name,
                script.description,
                tuple(map(str, script.args)),
                (*settings.options, *script.options),
                script.test,
            )
            for script in self._description.scripts
        )
        return Manifest(
            FORMAT,
            settings.name,
            settings.version,
            f"stapy {__version__}",
            shard,
            scripts,
            tuple(self._targets.values()),
            self._sources,
            tuple(self._artifacts),
            tuple(self._runners),
        ).in_order()

    def _artifact(self, cell: Cell, built: BuiltCell) -> PackedArtifact:
        target, kind = self._targets[cell.target], CELL_KINDS[cell.runtime]
        is_portable, suffix = kind.is_portable, kind.backend.suffixes[-1]
        return PackedArtifact(
            *cell,
            target.architecture,
            None if is_portable else target.release,
            None if is_portable else target.build_id,
            built.is_signed,
            built.parameters,
            built.programs,
            f"artifacts/{cell.target}/{cell.runtime}/{cell.script}{suffix}",
            *self._spool.add(built.content),
        )

    def _read(self, script: Script) -> Iterator[SourceFile]:
        """The script, and the tapsets and headers that its options name."""
        directory = self._description.directory
        files = {Path(script.file).name: directory / script.file}
        for number, (option, value) in enumerate(options_of(self._description, script).given, 1):
            named = directory / value
            if option == "--prototypes":
                files[f"option-{number}/{named.name}"] = named
            elif option == "-I":
                for path in sorted((*named.rglob("*.stp"), *named.rglob("*.stpm"))):
                    files[f"option-{number}/{path.relative_to(named)}"] = path
        for name, path in files.items():
            if os.access(path, os.R_OK) and path.is_file():
                with path.open("rb") as file:
                    listed = self._spool.add(file.read(archive.MEMBER_SIZE + 1))
                stored = f"sources/{script.name}/{quote(os.fsencode(name), '/+@')}"
                yield SourceFile(script.name, stored, *listed)

    def _attempt(
        self, work: Callable[[Item, Transcript], Made], items: Iterable[Item]
    ) -> Iterator[tuple[Item, _Attempt[Made]]]:
        def attempt(item: Item) -> _Attempt[Made]:
            transcript, start = Transcript(self._reporter), time.monotonic()
            made, code, said = None, "", ""
            try:
                made = work(item, transcript)
            except StapyError as error:
                code, said = error.diagnostic.code, render_error(error)
            seconds = time.monotonic() - start
            return _Attempt(
                made, seconds, code, said + "".join(transcript.warnings), noted_inputs()
            )

        for item, result in in_processes(attempt, items, self._jobs):
            if isinstance(result, Crash):
                hint = "try fewer --jobs if memory ran out; otherwise, please report it"
                crash = Diagnostic("internal", f"the build broke off: {result.cause}", hint=hint)
                yield item, _Attempt(None, 0, crash.code, render(crash, "error"))
            else:
                note_inputs(*result.inputs)
                yield item, result
