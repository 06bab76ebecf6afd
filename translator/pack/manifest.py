"""A pack's manifest, which runtime/stapyrun/ reads too: see docs/reference/formats.md."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from stapy.support.typed_records import plain

FORMAT = 1
NAME = "[A-Za-z0-9][A-Za-z0-9._+-]{0,47}"
VERSION = "[A-Za-z0-9][A-Za-z0-9._+~:-]{0,63}"
RUNTIMES = ("kernel", "bpf", "portable")


class Cell(NamedTuple):
    """One script, for one target and one runtime."""

    script: str
    target: str
    runtime: str

    def __str__(self) -> str:
        return f"{self.script} on {self.target} ({self.runtime})"


class Test(NamedTuple):
    """How `stapy pack test` runs a script, and what it must print within `timeout` seconds."""

    command: str | None = None
    expect: str | tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    timeout: int = 120


class PackedScript(NamedTuple):
    """A script of the pack, with the arguments and the options that it was built with."""

    name: str
    description: str
    args: tuple[str, ...]
    options: tuple[str, ...]
    test: Test | None


class PackedTarget(NamedTuple):
    """A kernel that the pack was built for."""

    name: str
    architecture: str
    user_architecture: str
    release: str
    build_id: str | None
    package_version: str | None
    """That of Debian's kernel packages, for a built-in target."""


class Parameter(NamedTuple):
    """A global, or an array's size, that can be set when the script is run."""

    name: str
    type: str
    default: int | str


class SourceFile(NamedTuple):
    """A script, a tapset or a header that the pack keeps a copy of."""

    script: str
    path: str
    size: int
    sha256: str


class PackedArtifact(NamedTuple):
    """What was built for one cell. A portable one has no `release` and no `build_id`."""

    script: str
    target: str
    runtime: str
    architecture: str
    release: str | None
    build_id: str | None
    signed: bool
    parameters: tuple[Parameter, ...]
    programs: tuple[str, ...]
    """The files that it probes, by their paths on the target."""
    path: str
    size: int
    sha256: str

    @property
    def cell(self) -> Cell:
        return Cell(self.script, self.target, self.runtime)


class PackedRunner(NamedTuple):
    """The stapyrun for one architecture."""

    architecture: str
    target: str
    """Whose toolchain was used."""
    path: str
    size: int
    sha256: str


class Shard(NamedTuple):
    """Which part of a pack this is, counted from 1, and the hash of the pack's description."""

    number: int
    total: int
    description_sha256: str


class Manifest(NamedTuple):
    """The contents of manifest.json, which lists every other file with its hash."""

    format: int
    name: str
    version: str
    built_by: str
    shard: Shard | None
    scripts: tuple[PackedScript, ...]
    targets: tuple[PackedTarget, ...]
    sources: tuple[SourceFile, ...]
    artifacts: tuple[PackedArtifact, ...]
    runners: tuple[PackedRunner, ...]

    @property
    def title(self) -> str:
        return f"stapy pack {self.name} {self.version}"

    def files(self) -> Iterator[SourceFile | PackedArtifact | PackedRunner]:
        """Every listed file, in the order in which the archive holds them."""
        yield from self.sources
        yield from self.artifacts
        yield from self.runners

    def hidden(self) -> dict[PackedArtifact, PackedArtifact]:
        """Maps each artifact that stapyrun never takes to the one that it takes instead."""
        first: dict[tuple[str, ...], PackedArtifact] = {}
        found = {}
        for each in self.artifacts:
            machines = each.build_id or each.architecture
            taken = first.setdefault((each.script, each.runtime, machines), each)
            if taken.sha256 != each.sha256:
                found[each] = taken
        return found

    def encoded(self) -> bytes:
        """The bytes of manifest.json, which are what is signed."""
        return (json.dumps(plain(self), indent=1) + "\n").encode()

    def in_order(self) -> Manifest:
        """A copy in the one order that a pack has, however its parts came together."""
        places = {script.name: place for place, script in enumerate(self.scripts)}
        artifacts = sorted(
            self.artifacts,
            key=lambda each: (places[each.script], each.target, RUNTIMES.index(each.runtime)),
        )
        # Of an architecture's runners, that of the first target is kept.
        runners = {each.architecture: each for each in sorted(self.runners, reverse=True)}
        return self._replace(
            targets=tuple(sorted(self.targets)),
            artifacts=tuple(artifacts),
            runners=tuple(sorted(runners.values())),
        )


def sha256(content: bytes) -> str:
    """The hash of `content` in hexadecimal, as a manifest lists it."""
    return hashlib.sha256(content).hexdigest()
