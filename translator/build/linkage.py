"""Which parts of the runtime a script needs.

The runtime is linked as an archive is, but a part is not even compiled until it is asked for. So a
first build is short, and a kernel that lacks a facility can run the scripts that do without it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from stapy.build import tools
from stapy.build.cache import Cache, digest
from stapy.build.errors import internal_error
from stapy.build.exports import Exports
from stapy.build.kbuild import Kbuild, warnings_for
from stapy.build.kbuild_commands import KbuildCommands
from stapy.build.objects import Symbols, shared_symbols
from stapy.build.sources import EMBEDDED, Runtime
from stapy.diagnostics import ErrorList, Reporter, StapyError
from stapy.elf.file import ElfFile
from stapy.support import store

MAIN = "module/main.c"

_DEFINITION = re.compile(
    rb"\n(?:[A-Z_]+\((?:[^,()\n]*, )?(?=sp_)|(?!static\b|extern\b)(?=\w)[\w *]*?(?:\(\*)?)"
    rb"(\w+)(?:[(\[;)]| =)"
)
"""A guess at the names that a file defines. It only chooses what to compile first."""
_READER = re.compile(rb"\nSP_DEFINE_READER\((\w+)")
_FROM_THE_LINKER = frozenset({"__this_module", "_GLOBAL_OFFSET_TABLE_"})


class ObjectFile(NamedTuple):
    """A compiled source file, with its symbols and the names of its sections."""

    source: str
    path: Path
    symbols: Symbols
    section_names: list[str]

    @classmethod
    def read(cls, source: str, path: Path) -> ObjectFile:
        compiled = ElfFile(path)
        return cls(
            source, path, shared_symbols(compiled), [each.name for each in compiled.sections]
        )


class Linkage(NamedTuple):
    """What a script's objects must be linked with to make a module."""

    parts: list[ObjectFile]
    """The objects of the runtime that are needed."""
    imports: set[str]
    """The symbols that the kernel provides."""


class RuntimeArchive:
    """The module runtime as an archive whose members are compiled when first needed."""

    def __init__(
        self,
        runtime: Runtime,
        kbuild: Kbuild,
        commands: KbuildCommands,
        cache: Cache,
        reporter: Reporter,
    ) -> None:
        self._runtime = runtime
        self._exports = kbuild.exports
        self._commands = commands
        self._cache = cache
        self._reporter = reporter
        self._key = digest(KbuildCommands.key(kbuild), runtime.headers_key, tools.warning_flags())
        self._compiled: dict[str, ObjectFile] = {}
        self._failures: dict[str, tools.ToolFailure] = {}
        guessed_from = (runtime.key, _DEFINITION.pattern, _READER.pattern)
        self._guesses = store.DEFINITIONS.value(guessed_from, lambda: _guess_definitions(runtime))

    def resolve(self, script: Sequence[ObjectFile]) -> Linkage:
        """Finds and compiles the parts that a script needs. Raises if the kernel cannot run it."""
        parts: list[ObjectFile] = []
        self._compile([MAIN, *self._likely_to_define(_undefined(script))])
        self._raise_failure([MAIN])
        added = [self._compiled[MAIN]]
        while added:
            parts += added
            added = self._definers(_undefined([*script, *parts]))
        units = [*script, *parts]
        self._raise_lacks(units, [part.source for part in parts])
        optional = _undefined(units, lambda symbols: symbols.optional)
        imports = {name for name in _undefined(units) | optional if self._exports.find(name)}
        return Linkage(sorted(parts, key=lambda part: part.source), imports)

    def _raise_lacks(self, units: list[ObjectFile], parts: list[str]) -> None:
        """Names every option and export that is missing, so that one new kernel will do."""
        missing = _not_exported(_undefined(units), self._exports)
        suspects = self._likely_to_define(missing)
        broken = [source for source in suspects if source in self._failures]
        lacks = [each for source in (*parts, *broken) for each in self._missing_options(source)]
        if missing and not lacks:
            self._raise_failure(suspects)
            if any(symbol.startswith("sp_") for symbol in missing):
                # It is the runtime's own, so a macro defines it in a part that did not compile.
                self._raise_failure(sorted(self._failures))
        for symbol in sorted(missing):
            users = {unit.source for unit in units if symbol in unit.symbols.needed}
            if not (broken and symbol.startswith("sp_")):
                lacks.append(self._exports.not_exported(symbol, by_embedded_c=EMBEDDED in users))
        errors = ErrorList()
        for each in lacks:
            errors.add(each)
        errors.raise_all()

    def _definers(self, wanted: set[str]) -> list[ObjectFile]:
        """Parts that define some of `wanted`. If there are none, only the kernel can."""

        def known() -> list[ObjectFile]:
            units = (self._compiled[source] for source in sorted(self._compiled))
            return [unit for unit in units if unit.symbols.defined & wanted]

        self._compile(self._likely_to_define(wanted))
        if not known() and (missing := _not_exported(wanted, self._exports)):
            sources, names = self._runtime.sources, list(map(os.fsencode, missing))
            self._compile([each for each in sources if any(n in sources[each] for n in names)])
            if not known() and any(symbol.startswith("sp_") for symbol in missing):
                self._compile(list(sources))  # A macro may put the name together.
        return known()

    def _likely_to_define(self, symbols: set[str]) -> list[str]:
        return [source for source, names in self._guesses.items() if names & symbols]

    def _missing_options(self, source: str) -> list[StapyError]:
        lacks = list(self._exports.missing_for_part(source))
        if source != MAIN:
            lacks += self._exports.missing_options(self._runtime.with_headers(source))
        return lacks

    def _raise_failure(self, sources: list[str]) -> None:
        for source in sources:
            if source in self._failures:
                if lack := next(self._exports.missing_for_part(source), None):
                    raise lack
                if source != MAIN:
                    self._exports.check_options(self._runtime.with_headers(source))
                raise internal_error(self._failures[source], f"runtime/{source}")

    def _compile(self, sources: list[str]) -> None:
        new = []
        for source in sorted({*sources} - self._compiled.keys() - self._failures.keys()):
            if entry := self._cache.find(self._entry_name(source)):
                self._compiled[source] = ObjectFile.read(source, entry / "part.o")
            else:
                new.append(source)
        if new:
            self._reporter.progress("compiling the runtime")
            # Kernel headers make the parts in module/ the slowest, so they start first.
            tools.spreading(self._compile_part, new[::-1])

    def _entry_name(self, source: str) -> str:
        return f"part-{digest(self._key, source, self._runtime.sources[source])}"

    def _compile_part(self, source: str) -> list[str]:
        """Returns the parts that it seems to need, so that no processor waits for the others."""

        def fill(directory: Path) -> None:
            root = self._runtime.root
            flags = ["-I", str(root), *warnings_for(f"runtime/{source}")]
            self._commands.compile(root / source, directory / "part.o", flags, "stapy")

        try:
            entry = self._cache.entry(self._entry_name(source), fill)
        except tools.ToolFailure as failure:
            self._failures[source] = failure  # It matters only if the part is needed.
            return []
        unit = self._compiled[source] = ObjectFile.read(source, entry / "part.o")
        needed = set(self._likely_to_define(set(unit.symbols.needed)))
        return sorted(needed.difference(list(self._compiled), list(self._failures)), reverse=True)


def _guess_definitions(runtime: Runtime) -> dict[str, set[str]]:
    return {
        source: {name.decode() for name in _DEFINITION.findall(b"\n" + text)}
        | {f"sp_{name.decode()}" for name in _READER.findall(text)}
        for source, text in runtime.sources.items()
    }


def _undefined(
    units: Sequence[ObjectFile],
    kind: Callable[[Symbols], frozenset[str]] = lambda symbols: symbols.needed,
) -> set[str]:
    used = {name for unit in units for name in kind(unit.symbols)}
    return used.difference(_FROM_THE_LINKER, *(unit.symbols.defined for unit in units))


def _not_exported(symbols: set[str], exports: Exports) -> set[str]:
    return {symbol for symbol in symbols if not exports.find(symbol)}
