"""Notes all that this process learns from outside, so that a later one can tell if it still holds.

Nobody declares what a translation depends on. Python's audit events tell of each file that is
opened and each directory that is listed, and the few calls that raise no event are wrapped.
"""

from __future__ import annotations

import functools
import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

Question = tuple[Any, ...]
"""A key of `_ASKERS`, and then its arguments."""

# A file can change again without a new date, for as long as a tick of its file system's clock.
LONGEST_TICK_NS = 2_000_000_000
_MOST_BYTES_COMPARED = 16 << 20
_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"}
_CANNOT_BE_FOLLOWED = {"socket.__new__", "os.chdir"}
_LISTS = {"os.listdir", "os.scandir"}
_EVENTS = {"open", *_LISTS, *_STARTS_A_PROGRAM, *_CANNOT_BE_FOLLOWED}

_stat, _lstat = os.stat, os.lstat
_is_suspended = ContextVar("is_aside", default=False)
_reasons_to_allow_programs: list[None] = []
_observers: list[Observer] = []


class Observer:
    """Records each query of the file system or the environment, with its answer."""

    def __init__(self, ignored: tuple[str, ...]) -> None:
        self.answers: dict[Question, object] = {}
        self.is_complete = True
        """Whether the answers are all that was learnt."""
        self._ignored = ignored
        self._settled_before = time.time_ns() - LONGEST_TICK_NS

    def note(self, *question: object) -> None:
        """Records a question with its present answer.

        The first answer stands, so a change in the middle of the work shows later too.
        """
        if question not in self.answers and not _is_suspended.get():
            with unrecorded():
                self.answers[question] = _answer(question)

    def note_path(self, kind: str, path: Any, *more: object) -> None:
        """Records a question about a path, unless the path is ignored."""
        if name := self._watched(path):
            self.note(kind, name, *more)

    def note_reading(self, path: Any) -> None:
        """Records a file's status, and also its contents if its dates cannot be trusted."""
        if not (name := self._watched(path)) or name == os.devnull:
            return
        self.note("stat", name)
        try:
            status = _stat(name)
        except (OSError, ValueError):
            return
        is_recent = status.st_ctime_ns > self._settled_before
        if not stat.S_ISREG(status.st_mode):
            self.is_complete &= stat.S_ISDIR(status.st_mode)
        elif status.st_size > _MOST_BYTES_COMPARED:
            self.is_complete &= not is_recent
        elif is_recent or not status.st_blocks:  # The dates in /proc and /sys tell nothing.
            self.note("contents", name)

    def note_modules(self) -> None:
        """Records the status of each imported module's file.

        They were read some time ago, so one that is recent may have changed since.
        """
        for module in list(sys.modules.values()):
            if isinstance(file := getattr(module, "__file__", None), str):
                self.note("stat", file)
                match self.answers["stat", file]:
                    case (*_, int(changed_at)) if changed_at <= self._settled_before:
                        pass
                    case _:
                        self.is_complete = False

    def _watched(self, path: Any) -> str:
        if isinstance(path, int) or _is_suspended.get():
            return ""
        name = os.fsdecode(path or ".")
        return "" if f"{name}/".startswith(self._ignored) or "/__pycache__" in name else name


@contextmanager
def observing(ignored: tuple[str, ...]) -> Iterator[Observer]:
    """Yields an `Observer` that records the inputs of the block.

    `ignored` are directories, each with its final slash, whose files follow from their names. What
    was read before is not seen, so this must start before any of the work.
    """
    observer = Observer(ignored)
    sys.addaudithook(_hear)
    _observers.append(observer)
    with ExitStack() as stack:
        stack.callback(_observers.remove, observer)
        stack.enter_context(_watching_variables(observer))
        for name in ("stat", "lstat", "readlink", "access"):
            stack.enter_context(_watching_calls(name, observer))
        yield observer
    observer.note_modules()


def still_hold(answers: Mapping[Question, object]) -> bool:
    """Asks each recorded question again, and returns whether all the answers are the same."""
    return all(_answer(question) == answer for question, answer in answers.items())


@contextmanager
def unrecorded() -> Iterator[None]:
    """Suspends recording, for what has no bearing on the result or is checked by every run."""
    token = _is_suspended.set(True)
    try:
        yield
    finally:
        _is_suspended.reset(token)


@contextmanager
def accounted_for() -> Iterator[None]:
    """Allows child programs whose result follows from what this process has itself looked at.

    What any other program reads is unknown, so to start one leaves the answers incomplete.
    """
    _reasons_to_allow_programs.append(None)
    try:
        yield
    finally:
        _reasons_to_allow_programs.pop()


def depend_on_the_unseen() -> None:
    """Marks the recorded inputs as incomplete, for a result that may change while no file does."""
    for observer in _observers:
        observer.is_complete = False


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    for observer in _observers if event in _EVENTS else ():
        if event == "open":
            if arguments[2] & os.O_ACCMODE != os.O_WRONLY:
                observer.note_reading(arguments[0])
        elif event in _LISTS:
            observer.note_path("listing", arguments[0])
        elif event in _CANNOT_BE_FOLLOWED or not _reasons_to_allow_programs:
            observer.is_complete = False


@contextmanager
def _watching_calls(name: str, observer: Observer) -> Iterator[None]:
    original = getattr(os, name)

    @functools.wraps(original)
    def watched(path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            is_lstat = name == "stat" and not options.get("follow_symlinks", True)
            observer.note_path("lstat" if is_lstat else name, path, *arguments)
        return original(path, *arguments, **options)

    # shutil looks in these to learn whether it can work safely.
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in functions:
            functions.add(watched)
    setattr(os, name, watched)
    try:
        yield
    finally:
        setattr(os, name, original)


@contextmanager
def _watching_variables(observer: Observer) -> Iterator[None]:
    original: Any = type(os.environ)

    def get(environment: object, name: object) -> object:
        if isinstance(name, str) and observer.is_complete:
            observer.note("variable", name)
        return original.__getitem__(environment, name)

    def iterate(environment: object) -> object:
        observer.is_complete = False  # Some of them are secrets, and not to be kept in any form.
        return original.__iter__(environment)

    methods = {"__getitem__": get, "__iter__": iterate}
    os.environ.__class__ = type("WatchedEnvironment", (original,), methods)
    try:
        yield
    finally:
        os.environ.__class__ = original


def _answer(question: Question) -> object:
    try:
        return _ASKERS[question[0]](*question[1:])
    except OSError as error:
        return error.errno
    except ValueError:
        return None


def _essentials(status: os.stat_result) -> tuple[int, ...]:
    """A directory's dates change with each file in it, which matters only if it is listed."""
    identity = (status.st_mode, status.st_uid, status.st_gid, status.st_dev, status.st_ino)
    if stat.S_ISDIR(status.st_mode):
        return identity
    return (*identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _listing(directory: str) -> bytes:
    with os.scandir(directory) as entries:
        found = [(each.name, each.is_dir()) for each in entries if each.name != "__pycache__"]
    return _hash(ascii(sorted(found)).encode())


def _contents(path: str) -> bytes:
    with open(path, "rb") as file:
        return _hash(file.read(_MOST_BYTES_COMPARED))


def _hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


_ASKERS: dict[str, Callable[..., object]] = {
    "stat": lambda path: _essentials(_stat(path)),
    "lstat": lambda path: _essentials(_lstat(path)),
    "readlink": os.readlink,
    "access": os.access,
    "listing": _listing,
    "contents": _contents,
    "variable": lambda name: _hash(ascii(os.environ.get(name)).encode()),
}
