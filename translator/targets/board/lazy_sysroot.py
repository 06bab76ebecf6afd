"""A sysroot that is filled from a running board, as each of its files is first wanted."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stapy.diagnostics import Reporter, StapyError
from stapy.errors import AbsentProgramError, NoProcessError, NoProgramError
from stapy.support import store

if TYPE_CHECKING:
    from stapy.targets.board.ssh import Shell

_BUILD_ID_NOTE = re.compile(rb"\x04\0\0\0[\x08-\x40]\0\0\0\x03\0\0\0GNU\0")

_open_mirrors: dict[Path, Mirror] = {}


def mirror_at(sysroot: Path | None) -> Mirror | None:
    """Returns the open mirror whose root is `sysroot`, or None for an ordinary directory."""
    return _open_mirrors.get(sysroot) if sysroot else None


class Mirror:
    """A local copy of the board's files that have been asked for. `root` exists inside a `with`."""

    def __init__(self, shell: Shell, reporter: Reporter) -> None:
        self._shell, self._reporter = shell, reporter
        self._fetched: dict[str, Path | None] = {}
        self.was_asked = False

    def __enter__(self) -> Mirror:
        from stapy.support.temporary import Scratch

        self._scratch = Scratch()
        self.root = self._scratch.path
        _open_mirrors[self.root] = self
        return self

    def __exit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        del _open_mirrors[self.root]
        self._scratch.remove()
        if isinstance(error, StapyError):
            message = self.with_board_paths(error.diagnostic.message)
            error.diagnostic = error.diagnostic._replace(message=message)

    def with_board_paths(self, text: str) -> str:
        """Rewrites paths under `root`, so that a message names the board's file, not the copy."""
        return text.replace(f"{self.root}/", "/").replace(str(self.root), "/")

    def find(self, name: str) -> tuple[str, Path]:
        """A program's path on the board, and its copy. A bare name is sought in $PATH there."""
        name = self._on_board(name)
        word = shlex.quote(name)
        if name.startswith("/"):
            paths = [os.path.normpath(name)]
        elif "/" in name:
            paths = self._files_among(f'"$PWD"/{word}')
        else:
            paths = self._files_among('$PATH "$PWD"', f"/{word}")
        for path in paths:
            if copy := self.fetch(path):
                return path, copy
        exists = any(self._files_among(shlex.quote(path)) for path in paths)
        raise (NoProgramError if exists else AbsentProgramError)(
            "no-such-program",
            f"cannot find or read the program '{name}' on {self._shell.destination}",
            hint="give its path on that machine; if it is only here, copy it there first",
        )

    def matching(self, pattern: str) -> list[str]:
        """The board's files that match a wildcard."""
        word = re.sub(r"[^\w/*?\[\]!.-]", lambda odd: shlex.quote(odd[0]), pattern)
        word = word if pattern.startswith("/") else f'"$PWD"/{word}'
        return self._files_among(word)

    def fetch(self, path: str) -> Path | None:
        """Copies a board's file under `root` and returns the copy, or None if it is unreadable.

        The copy is at the file's real path, with a link to it at `path`.
        """
        path = self._on_board(path)
        if path not in self._fetched:
            self._fetched[path] = self._fetch(path)
        return self._fetched[path]

    def executable_of(self, process: int) -> str:
        self.was_asked = True
        return executable_on(self._shell, process)

    def _files_among(self, words: str, ending: str = "") -> list[str]:
        show = f'[ -f "$f"{ending} ] && printf "%s\\n" "$f"{ending}'
        paths = self._ask(f"(IFS=:; for f in {words}; do {show}; done)")
        return [os.path.normpath(path) for path in paths]

    def _fetch(self, path: str) -> Path | None:
        word = shlex.quote(path)
        # What a link in /proc leads to may have no name, or another file's.
        resolve = (
            f"echo {word}" if path.startswith("/proc/") else f"readlink -f {word} || echo {word}"
        )
        answer = self._ask(f"[ -f {word} ] && [ -r {word} ] && {{ {resolve}; ls -lLn {word}; }}")
        if len(answer) != 2:
            return None
        copy, link = self._inside(answer[0]), self._inside(path)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            self._copy(path, " ".join(answer[1].split()[4:5]), copy)
        if not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(copy, link.parent))
        return copy

    def _copy(self, path: str, size: str, copy: Path) -> None:
        """A file's first page, if it holds a build-id, is enough to know an earlier copy by."""
        import hashlib

        start = self._shell.run(f"dd if={shlex.quote(path)} bs=4096 count=1 2>/dev/null").output
        name = hashlib.sha256(os.fsencode(size) + start).hexdigest()
        with suppress(OSError):
            if stored := store.BOARD_FILES.find(name):
                shutil.copyfile(stored, copy)
                return
        self._reporter.progress(f"copying {path} from {self._shell.destination}")
        copy.write_bytes(self._shell.read(path) or b"")
        if _BUILD_ID_NOTE.search(start) and str(copy.stat().st_size) == size:
            with suppress(OSError), store.BOARD_FILES.writing(name) as temporary:
                shutil.copyfile(copy, temporary)

    def _on_board(self, name: str) -> str:
        is_copy = Path(name).is_relative_to(self.root)
        return "/" + os.path.relpath(name, self.root) if is_copy else name

    def _inside(self, path: str) -> Path:
        return self.root / os.path.normpath(f"/{path}").lstrip("/")

    def _ask(self, script: str) -> list[str]:
        self.was_asked = True
        if "\0" in script:
            return []
        return os.fsdecode(self._shell.run(script).output.replace(b"\0", b"")).splitlines()


def executable_on(shell: Shell, process: int) -> str:
    """Returns the path of a process's program on a board, or raises `no-process`.

    If that path now holds another file, the result is the process's link in /proc.
    """
    link = f"/proc/{process}/exe"
    status, path = shell.run(
        f'path=$(readlink {link}) && if [ "$path" -ef {link} ]; then printf %s "$path"; fi'
    )
    if status:
        raise NoProcessError(
            "no-process",
            f"{shell.destination} has no process {process}, or it runs no program that can be seen",
            hint="give the ID of a process that is running there",
        )
    return os.fsdecode(path) or link
