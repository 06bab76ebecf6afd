"""The file beside a description that holds each Debian target to one version of its packages."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.pack.description import Description
from stapy.pack.manifest import PackedTarget
from stapy.pack.toml_files import bad_file, read_toml
from stapy.pack.writing import replacing

_FORMAT = 1
_HEADING = "# Written by `stapy pack build`. Commit it; --update moves it to other kernels.\n"


class Locked(NamedTuple):
    """A Debian target's package version, and the build-id of that kernel."""

    name: str
    version: str
    build_id: str


class _File(NamedTuple):
    format: int
    target: tuple[Locked, ...] = ()


class Lock:
    """The lock file of a description. Changes reach the disk only with `save`."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self.path = description.path.with_suffix(".lock")
        file = read_toml(_File, self.path) if self.path.exists() else _File(_FORMAT)
        if file.format != _FORMAT:
            raise bad_file(
                self.path, f"its format is {file.format}, not {_FORMAT}", "upgrade stapy"
            )
        self._on_disk = file.target
        self._entries = {each.name: each for each in file.target}

    def release(self, names: Iterable[str]) -> None:
        """Forgets the versions of these targets, for --update."""
        for name in names:
            self._entries.pop(name, None)

    def reference(self, name: str) -> str:
        """What to give --target. A version in the description comes before the lock's."""
        described = self._description.targets[name]
        if described == name and name in self._entries:
            return f"{name}@{self._entries[name].version}"
        return described

    def hold(self, target: PackedTarget) -> None:
        """Records a target's version. Raises `lock-mismatch` if its build-id has changed."""
        if not target.package_version:
            return
        new = Locked(target.name, target.package_version, target.build_id or "")
        old = self._entries.get(target.name, new)
        if old.version == new.version and old.build_id != new.build_id:
            raise StapyError(
                "lock-mismatch",
                f"{new.name} {new.version} has the build-id {new.build_id}, "
                f"but {self.path} says {old.build_id}",
                hint="check the mirror; if it is right, build with --update",
            )
        self._entries[target.name] = new

    @property
    def has_changed(self) -> bool:
        return self._current() != self._on_disk

    def save(self) -> None:
        tables = (
            "\n[[target]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in pairs)
            for pairs in (each._asdict().items() for each in self._current())
        )
        with replacing(self.path) as file:
            file.write(f"{_HEADING}format = {_FORMAT}\n{''.join(tables)}".encode())

    def _current(self) -> tuple[Locked, ...]:
        names = sorted(self._entries.keys() & self._description.targets.keys())
        return tuple(self._entries[name] for name in names)
