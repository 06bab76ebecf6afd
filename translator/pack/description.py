"""A pack's description: which scripts to build, for which targets and runtimes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from stapy.diagnostics import did_you_mean
from stapy.pack.manifest import NAME, VERSION, Cell, Test
from stapy.pack.toml_files import bad_file, read_toml
from stapy.targets.names import is_path

_RUNTIMES = ("kernel", "bpf")
_MOST_CELLS = 20_000
_LONGEST_TEST = 86_400


class Script(NamedTuple):
    """A `[[script]]` table. Without `targets` or `runtimes`, it has those of the pack."""

    name: str
    file: str
    description: str = ""
    args: tuple[str | int, ...] = ()
    options: tuple[str, ...] = ()
    targets: tuple[str, ...] | None = None
    runtimes: tuple[str, ...] | None = None
    portable: bool = True
    test: Test | None = None


class Settings(NamedTuple):
    """The `[pack]` table of a description."""

    name: str
    version: str
    targets: tuple[str, ...]
    runtimes: tuple[str, ...] = ("kernel",)
    portable: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


class _File(NamedTuple):
    pack: Settings
    script: tuple[Script, ...]


def target_name(reference: str) -> str:
    """What a pack calls the target NAME, NAME@VERSION or DIRECTORY/NAME.toml."""
    return PurePath(reference).stem if is_path(reference) else reference.partition("@")[0]


class Description:
    """A pack's TOML file, read and checked. A fault raises `bad-pack-description`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.directory = path.absolute().parent
        self.settings, self.scripts = read_toml(_File, path)
        self.targets = {target_name(each): each for each in sorted(self.settings.targets)}
        """What to give --target, by name."""
        self._check()

    @property
    def files(self) -> list[Path]:
        return [self.path, *(self.directory / script.file for script in self.scripts)]

    def cells(self) -> Iterator[Cell]:
        """Every combination of script, target and runtime that is to be built."""
        portable = set(map(target_name, self.settings.portable))
        for script in self.scripts:
            runtimes = script.runtimes or self.settings.runtimes
            for target in sorted(map(target_name, script.targets or self.targets.values())):
                yield from (Cell(script.name, target, runtime) for runtime in runtimes)
                if target in portable and script.portable and "bpf" in (script.runtimes or ["bpf"]):
                    yield Cell(script.name, target, "portable")

    def _check(self) -> None:
        settings = self.settings
        self._check_names("pack.name", [settings.name])
        if not re.fullmatch(VERSION, settings.version):
            hint = 'write it with letters, digits and . _ + ~ : -, as in "1.0"'
            raise bad_file(self.path, f"pack.version cannot be '{settings.version}'", hint)
        self._check_names("pack.targets", map(target_name, settings.targets))
        self._check_names("pack.runtimes", settings.runtimes, _RUNTIMES)
        if settings.portable:
            self._check_names("pack.portable", map(target_name, settings.portable), self.targets)
        self._check_names("the names of the scripts", (each.name for each in self.scripts))
        if len(self.scripts) * len(self.targets) * len(settings.runtimes) > _MOST_CELLS:
            cause = f"scripts by targets by runtimes are more than the limit of {_MOST_CELLS:,}"
            raise bad_file(self.path, cause, "split it into several packs")
        for script in self.scripts:
            self._check_script(script)
        if idle := self.targets.keys() - {cell.target for cell in self.cells()}:
            cause = f"pack.targets: no script is built for '{min(idle)}'"
            raise bad_file(self.path, cause, "add it to the targets of a script, or remove it")

    def _check_script(self, script: Script) -> None:
        its = f"of the script '{script.name}'"
        words = [script.file, *map(str, script.args), *script.options, *self.settings.options]
        if any("\0" in word for word in (*words, *self.settings.targets)):
            raise bad_file(self.path, f"a file, option or argument {its} has a zero byte")
        if script.targets is not None:
            self._check_names(f"the targets {its}", map(target_name, script.targets), self.targets)
        if script.runtimes is not None:
            self._check_names(f"the runtimes {its}", script.runtimes, _RUNTIMES)
        if script.test:
            self._check_test(script.test, its)

    def _check_test(self, test: Test, its: str) -> None:
        if not 1 <= test.timeout <= _LONGEST_TEST:
            hint = f"give seconds from 1 to {_LONGEST_TEST}"
            raise bad_file(self.path, f"the timeout {its} cannot be {test.timeout}", hint)
        if any("\0" in word for word in (test.command or "", *test.settings)):
            raise bad_file(self.path, f"the test {its} has a zero byte")
        for setting in test.settings:
            if "=" not in setting:
                cause = f"in the test {its}, the setting '{setting}' gives no value"
                raise bad_file(self.path, cause, "write NAME=VALUE")

    def _check_names(self, what: str, names: Iterable[str], known: Iterable[str] = ()) -> None:
        counts, known = Counter(names), list(known)
        if not counts:
            raise bad_file(self.path, f"{what}: there is none", "name at least one")
        for name, count in counts.items():
            if known and name not in known:
                hint = did_you_mean(name, known) or f"choose among {', '.join(known)}"
                raise bad_file(self.path, f"{what}: there is no '{name}'", hint)
            if not re.fullmatch(NAME, name):
                hint = "a name has up to 48 letters, digits and . _ + -, and starts with no sign"
                raise bad_file(self.path, f"{what}: '{name}' cannot be a name", hint)
            if count > 1:
                raise bad_file(self.path, f"{what}: '{name}' is there twice", "remove one")
