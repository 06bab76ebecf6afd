"""The tracepoints that a kernel's headers declare, found in one run of the preprocessor.

Their `#include` lines are dropped: only the configuration decides what a header declares, and
many would not compile outside the file that they were written for.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from stapy.build import tools
from stapy.build.cache import Cache, digest, explained_file_errors
from stapy.build.errors import excerpt
from stapy.build.kbuild import Kbuild
from stapy.build.kbuild_commands import KbuildCommands
from stapy.diagnostics import Reporter
from stapy.errors import BadHeaderError
from stapy.targets.target import Target

_PLACES = ("trace/events/*.h", "asm/trace/*.h", "asm/msr-trace.h", "ras/ras_event.h")
_DECLARING = r"\b(?:TRACE_EVENT|DECLARE_TRACE|DEFINE_EVENT)(?!_FLAGS|_PERF|_NOP|_FL_)\w*"
_PRELUDE = """
#include <linux/kconfig.h>
#include <asm/bitsperlong.h>
#define CREATE_TRACE_POINTS
#define PARAMS(...) __VA_ARGS__
#define TP_PROTO(...) __VA_ARGS__
#define TP_ARGS(...) __VA_ARGS__
#define DECLARE_EVENT_CLASS(...)
#define DECLARE_EVENT_SYSCALL_CLASS(...)
"""
_FOUND = r"@found (\S+) (\w+) (\w+) \((.*?)\) @end"


class Declared(NamedTuple):
    """Where a tracepoint is declared, with its system and its parameters."""

    header: str
    system: str
    parameters: str
    """As C declares them."""


class TraceHeaders:
    """The tracepoints in a target's kernel headers, found on first use and cached."""

    def __init__(self, target: Target, reporter: Reporter) -> None:
        self._kbuild = Kbuild(target, target.debug_sources.make_arguments)
        self._cache = Cache(reporter)
        self._reporter = reporter

    @cached_property
    def declared(self) -> dict[str, Declared]:
        key = digest(self._kbuild.key, _PLACES, _DECLARING, _PRELUDE, _FOUND)
        with explained_file_errors():
            path = self._cache.entry(f"tracepoints-{key}", self._fill) / "tracepoints.json"
            return {name: Declared(*row) for name, row in json.loads(path.read_bytes()).items()}

    def options_behind(self, name: str) -> list[str]:
        """Returns the unset options that the conditionals around a tracepoint test."""
        declaration = re.compile(rf"\w+\s*\(\s*(\w+\s*,\s*)?{re.escape(name)}\s*,\s*TP_PROTO")
        for text in self._texts.values():
            if not (name in text and (found := declaration.search(text))):
                continue
            conditions: list[str] = []
            for word, rest in re.findall(r"(?m)^\s*#\s*(if|endif)(.*)", text[: found.start()]):
                conditions = [*conditions, rest] if word == "if" else conditions[:-1]
            tested = re.findall(r"CONFIG_\w+", " ".join(conditions))
            return [each for each in tested if each not in self._kbuild.kernel.config]
        return []

    @cached_property
    def _include_path(self) -> list[Path]:
        return KbuildCommands.of(self._kbuild, self._cache, self._reporter).include_path

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {
            str(path.relative_to(root)): path.read_text("latin-1")
            for root in reversed(self._include_path)
            for place in _PLACES
            for path in sorted(root.glob(place))
        }

    def _fill(self, directory: Path) -> None:
        source = directory / "tracepoints.c"
        source.write_text("\n".join(self._source()), "latin-1")
        paths = [f"-I{path}" for path in self._include_path]
        command = [*self._kbuild.compiler, "-E", "-P", "-w", "-nostdinc", "-D__KERNEL__", *paths]
        try:
            text = " ".join(tools.run([*command, source], directory).stdout.split())
        except tools.ToolFailure as failure:
            raise BadHeaderError(
                "bad-header",
                f"cannot read the kernel's tracepoint headers:\n{excerpt(failure.output)}",
                hint="check that the kernel tree is whole and has been built",
            ) from None
        os.unlink(source)
        rows = {
            name: (header.strip('"'), system, parameters.strip())
            for header, system, name, parameters in re.findall(_FOUND, text)
        }
        (directory / "tracepoints.json").write_text(json.dumps(rows))

    def _source(self) -> Iterator[str]:
        yield _PRELUDE
        for macro in sorted(set(re.findall(_DECLARING, " ".join(self._texts.values())))):
            ignored = "template, " * macro.startswith("DEFINE_EVENT")
            found = "@found STAPY_HEADER TRACE_SYSTEM name (proto) @end"
            yield f"#define {macro}({ignored}name, proto, ...) {found}"
        for header, text in self._texts.items():
            yield f'#undef STAPY_HEADER\n#define STAPY_HEADER "{header}"'
            yield re.sub(r"(?m)^[ \t]*#[ \t]*(include|error)\b.*", "", text)
