"""The C that goes into a build: a script's generated files, and the runtime."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from stapy.build.cache import digest

EMBEDDED = "embedded.c"

Files = Mapping[str, bytes]
"""Contents by relative path."""


def script_files(sources: Mapping[str, str], defines: tuple[str, ...]) -> dict[str, bytes]:
    """The generated files, with -D written into them so that it never meets make or a shell."""
    texts = dict(sources)
    if EMBEDDED in texts and defines:
        definitions = "".join(map(_definition, defines))
        texts[EMBEDDED] = f'#line 1 "-D"\n{definitions}#line 1 "{EMBEDDED}"\n{texts[EMBEDDED]}'
    return {name: text.encode("utf-8", "surrogateescape") for name, text in sorted(texts.items())}


def _definition(define: str) -> str:
    name, has_value, value = define.partition("=")
    return f"#define {name} {value if has_value else 1}\n"


def c_files(files: Files) -> list[str]:
    """Returns the names of the files to compile, which end with .c."""
    return [name for name in files if name.endswith(".c")]


def object_name(source: str) -> str:
    """Returns the path of a C file's object: a/b.o for a/b.c."""
    return source.removesuffix(".c") + ".o"


def write_files(directory: Path, files: Files) -> None:
    """Writes each file at its relative path under `directory`, making directories as needed."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


class Runtime:
    """The parts of the runtime that one kind of build can use."""

    def __init__(self, root: Path, *parts: str, without: tuple[str, ...] = ()) -> None:
        self.root = root.absolute()
        names = sorted(_files_under(self.root, (".c", ".h")))
        self.headers = self._read(name for name in names if name.endswith(".h"))
        self.sources = self._read(
            name
            for part in parts
            for name in names
            if name.endswith(".c") and name.startswith(f"{part}/")
            if not any(fnmatchcase(name, pattern) for pattern in without)
        )
        self.headers_key = _digest_files(self.headers)
        self.key = digest(self.headers_key, _digest_files(self.sources))

    def _read(self, names: Iterable[str]) -> dict[str, bytes]:
        contents = {}
        for name in names:
            with open(f"{self.root}/{name}", "rb", buffering=0) as file:
                contents[name] = file.read()
        return contents

    def with_headers(self, source: str) -> bytes:
        """The text of `source`, and that of the runtime's headers which it includes."""
        texts = [self.sources[source]]
        for text in texts:
            for name in re.findall(rb'#include "(.*)"', text):
                header = self.headers.get(name.decode())
                if header is not None and header not in texts:
                    texts.append(header)
        return b"\n".join(texts)

    def copy(self, sources: list[str]) -> dict[str, bytes]:
        """These sources and every header, by their paths in a directory that -k leaves."""
        files = self.headers | {name: self.sources[name] for name in sources}
        return {f"runtime/{name}": content for name, content in files.items()}


def _files_under(root: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Their relative paths. With pathlib this took longer than linking."""
    for directory, _, names in os.walk(root):
        paths = (f"{directory}/{name}" for name in names if name.endswith(suffixes))
        yield from (path.removeprefix(f"{root}/") for path in paths)


def _digest_files(files: Files) -> str:
    return digest(list(files), *files.values())
