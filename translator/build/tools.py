"""Finding and running the programs of a toolchain. No command goes through a shell."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from stapy.build.cache import disk_full
from stapy.diagnostics import StapyError

LANGUAGE_FLAGS = (
    "-std=gnu11",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-Wno-declaration-after-statement",
)
EMBEDDED_C_FLAGS = ("-ftabstop=1",)
"""A column in an error then counts characters, whether or not gcc can open the script."""

# All else is left out: CFLAGS, MAKEFLAGS, CPATH and the like would change a build but not its key.
_INHERITED = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "STAGING_DIR", "CCACHE_DIR")

Item = TypeVar("Item")
Result = TypeVar("Result")


class ToolFailure(Exception):
    """A tool failed. Its caller knows whose fault that is."""

    def __init__(self, command: Sequence[str | Path], output: str) -> None:
        super().__init__(output)
        self.program = Path(command[0]).name
        self.output = output


class Output(NamedTuple):
    """What a tool that succeeded has printed."""

    stdout: str
    stderr: str


def warning_flags() -> tuple[str, ...]:
    """Returns the warning flags for stapy's own C, with -Werror only if STAPY_WERROR is 1.

    A newer compiler's new warning must stop the tests, but not a user.
    """
    errors = "-Werror" if os.environ.get("STAPY_WERROR") == "1" else "-Wno-error"
    return ("-Wall", "-Wextra", errors)


def find_compiler(program: str, cross_compile: str) -> Path:
    """Returns a compiler's absolute path, or raises `missing-compiler` with what to install."""
    if found := shutil.which(program):
        return Path(found).absolute()
    raise StapyError(
        "missing-compiler",
        f"the C compiler '{program}' was not found",
        hint=f"install it (on Debian: apt install {debian_package('gcc', cross_compile)}), "
        "or give the prefix of your toolchain with -B CROSS_COMPILE=PREFIX",
    )


def find_tool(program: str, package: str) -> Path:
    """Returns a program's absolute path, or raises `missing-tool` naming its Debian `package`."""
    if found := shutil.which(program):
        return Path(found).absolute()
    raise StapyError(
        "missing-tool",
        f"the program '{program}' was not found",
        hint=f"install it (on Debian: apt install {package})",
    )


def debian_package(base: str, cross_compile: str) -> str:
    """Returns the Debian package of gcc or binutils for a toolchain's prefix, for a hint."""
    if re.fullmatch(r"\w+-linux-gnu\w*-", cross_compile):
        return f"{base}-{cross_compile[:-1].replace('_', '-')}"
    return f"{base}-TRIPLET" if cross_compile else base


def run(
    command: Sequence[str | Path], directory: Path, settings: Mapping[str, str] | None = None
) -> Output:
    """Runs a tool in `directory` with a minimal environment, to which `settings` are added.

    It raises `ToolFailure` if the tool fails, or `StapyError` if it cannot start or the disk is
    full.
    """
    import subprocess

    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment["PATH"] = os.pathsep.join(map(os.path.abspath, os.get_exec_path()))
    try:
        finished = subprocess.run(
            command,
            cwd=directory,
            env={**environment, **(settings or {}), "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except OSError as error:
        raise StapyError(
            "missing-tool",
            f"cannot run {command[0]}: {error.strerror}",
            hint="check that it is installed, and built for this machine",
        ) from error
    if finished.returncode == 0:
        return Output(finished.stdout, finished.stderr)
    if re.search(": '?(No space left on device|Disk quota exceeded)'?$", finished.stderr, re.M):
        raise disk_full("the cache or the temporary directory")
    fallback = finished.stdout or f"it ended with status {finished.returncode}"
    raise ToolFailure(command, finished.stderr or fallback)


def processor_count() -> int:
    """Returns the number of CPUs that this process may run on."""
    return len(os.sched_getaffinity(0))


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Applies `work` to each item, with a thread for each CPU, and returns the results in order."""
    if len(items) < 2:
        return [work(item) for item in items]

    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(processor_count()) as pool:
        return list(pool.map(work, items))


def spreading(work: Callable[[Item], Iterable[Item]], items: Sequence[Item]) -> None:
    """Works in parallel on each of `items`, and once on each item that this work returns."""
    from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

    pool, seen = ThreadPoolExecutor(processor_count()), set(items)
    try:
        pending = {pool.submit(work, item) for item in items}
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            for item in (item for each in done for item in each.result() if item not in seen):
                seen.add(item)
                pending.add(pool.submit(work, item))
    finally:
        pool.shutdown(cancel_futures=True)
