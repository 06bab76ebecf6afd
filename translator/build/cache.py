"""The build cache: one directory per result, named by a hash of all that went into it.

An entry is filled under another name and then renamed, so it is either whole or absent. Its
checksums show whether it has been damaged since, and then it is filled again.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import shutil
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stapy.build.includes import includes_are_unchanged
from stapy.diagnostics import Diagnostic, Reporter, StapyError
from stapy.support.code_version import code_version
from stapy.support.input_recorder import accounted_for
from stapy.support.paths import cache_directory, trusted_cache
from stapy.support.store import read_value, write_value

SIZE_LIMIT = 256 << 20

_CHECKSUMS = ".checksums"
_PRUNE_INTERVAL = 600
_GRACE = 600
"""The seconds after its last use for which a build or a run may still rely on an entry."""


def digest(*inputs: object) -> str:
    """A cache key. Each input is bytes, or has a `repr` that is the same in every process."""
    hashed = hashlib.blake2b(code_version("build", "elf").to_bytes(4), digest_size=12)
    for item in inputs:
        data = item if isinstance(item, bytes) else repr(item).encode()
        hashed.update(b"%d:" % len(data))
        hashed.update(data)
    return hashed.hexdigest()


def stamp(path: Path) -> tuple[str, int, int] | None:
    """Returns a file's real path, size and mtime, or None: a key for one too big to hash."""
    try:
        status = path.stat()
    except OSError:
        return None
    return os.path.realpath(path), status.st_size, status.st_mtime_ns


def disk_full(place: object) -> StapyError:
    """Returns the error for a build that has run out of space in `place`."""
    return StapyError(
        "disk-full",
        f"there is no space left for the build in {place}",
        hint="free some space, or point STAPY_CACHE and TMPDIR at another file system",
    )


@contextmanager
def explained_file_errors() -> Iterator[None]:
    """Turns an `OSError` in the block into a `disk-full` or `build-file` error."""
    try:
        yield
    except OSError as error:
        place = error.filename or cache_directory()
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(place) from error
        raise StapyError(
            "build-file",
            f"the build cannot use {place}: {error.strerror or error}",
            hint="check that path and its permissions; the cache can be deleted at any time",
        ) from error


class Cache:
    """The build cache, which several processes may read, fill and prune at once."""

    def __init__(self, reporter: Reporter) -> None:
        self.root = _usable_root(reporter)

    def find(self, name: str) -> Path | None:
        """Returns the directory of the entry `name`, or None if it is absent, damaged or stale."""
        return self.root / name if claim_entry(self.root / name) else None

    def entry(self, name: str, fill: Callable[[Path], object]) -> Path:
        """The directory `name`. If it is new, `fill` writes its files first, in one process."""
        if found := self.find(name):
            return found
        with self._lock(name):
            if found := self.find(name):
                return found
            # The name is new, since a compiler may outlive the build that was killed above it.
            staging = self.root / f"{name}.{os.urandom(4).hex()}.partial"
            staging.mkdir()
            try:
                with accounted_for():  # The name and the includes cover all that the tools read.
                    fill(staging)
                _seal(staging)
                _discard(self.root / name)
                staging.rename(self.root / name)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        if self._is_time_to_prune():
            self.prune()
        return self.root / name

    def prune(self, limit: int = SIZE_LIMIT) -> None:
        """Drop what killed builds left, and the entries used longest ago down to `limit` bytes."""
        entries = []
        for path in self.root.iterdir():
            with suppress(OSError):  # Another process may be pruning too.
                if path.is_dir():
                    size = sum(file.stat().st_blocks * 512 for file in (path, *path.iterdir()))
                    entries.append((path.stat().st_mtime, size, path))
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            with suppress(OSError):
                is_idle = time.time() - path.stat().st_mtime > _GRACE
                if is_idle and (total > limit or path.suffix == ".partial"):
                    total -= size
                    _discard(path)

    def _is_time_to_prune(self) -> bool:
        marker = self.root / "pruned"
        with suppress(FileNotFoundError):
            if abs(time.time() - marker.stat().st_mtime) < _PRUNE_INTERVAL:
                return False
        marker.touch()
        return True

    @contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        """The kernel releases the lock of a process that is killed."""
        path = self.root / f"{name}.lock"
        while True:
            with path.open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if os.fstat(lock.fileno()).st_nlink == 0:
                    continue  # Its last holder removed it while we waited.
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def claim_entry(entry: Path) -> bool:
    """Whether an entry is there, undamaged and current. If so, it is not pruned for a while."""
    try:
        os.utime(entry)
        sums = read_value(entry / _CHECKSUMS)
        is_whole = sums is not None and all(_checksum(entry / name) == sums[name] for name in sums)
        return is_whole and includes_are_unchanged(entry)
    except OSError:
        return False


def _seal(entry: Path) -> None:
    write_value(entry / _CHECKSUMS, {path.name: _checksum(path) for path in entry.iterdir()})


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _discard(entry: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(entry.rename(entry.with_name(f"{entry.name}.{os.urandom(4).hex()}.partial")))


def _usable_root(reporter: Reporter) -> Path:
    directory, fault = trusted_cache()
    if fault:
        hint = "set STAPY_CACHE to a directory that only you can write to, or delete that one"
        reporter.warn(Diagnostic("cache-unusable", f"{fault}; using {directory}", hint=hint))
    root = directory / "build"
    with explained_file_errors():
        root.mkdir(mode=0o700, exist_ok=True)
        if stat.S_IMODE(root.stat().st_mode) != 0o700:
            root.chmod(0o700)
    return root
