"""Fetches debug files by build-id, from the servers in $DEBUGINFOD_URLS and from no others."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from stapy.diagnostics import Diagnostic, Reporter, StapyError
from stapy.elf.file import ElfFile
from stapy.support import store
from stapy.support.input_recorder import depend_on_the_unseen

_DEFAULT_TIMEOUT = 90
_LARGEST_FILE = 8 << 30
_LONGEST_BUILD_ID = 64
_CHUNK = 1 << 20
_SECONDS_A_MISS_IS_REMEMBERED = 600


class _Refusal(Exception):
    """What a server sent is not kept."""


def fetch_debug_file(build_id: bytes, reporter: Reporter) -> Path | None:
    """Returns the debug file for a build-id from the cache or a server, or None.

    A server that fails causes only a warning.
    """
    return _fetch(build_id, "debuginfo", reporter)


def fetch_executable(build_id: bytes, reporter: Reporter) -> Path | None:
    """The same for the program or the library itself."""
    return _fetch(build_id, "executable", reporter)


def _fetch(build_id: bytes, kind: str, reporter: Reporter) -> Path | None:
    servers = os.environ.get("DEBUGINFOD_URLS", "").split()
    if not servers or len(build_id) > _LONGEST_BUILD_ID:
        return None
    name = f"{build_id.hex()}.{kind.removesuffix('info')}"
    miss_name = f"{name}.missing"
    if path := store.DEBUGINFOD.find(name):
        return path
    depend_on_the_unseen()  # A server may have it tomorrow.
    miss = store.DEBUGINFOD.path(miss_name)
    with suppress(OSError):
        is_recent = time.time() - miss.stat().st_mtime < _SECONDS_A_MISS_IS_REMEMBERED
        if is_recent and miss.read_bytes() == os.fsencode(" ".join(servers)):
            return None
    all_answered = True
    for server in servers:
        if fault := _ask(server, build_id, kind, name, reporter):
            message = f"cannot get the debug file {build_id.hex()} from {server}: {fault}"
            reporter.warn(Diagnostic("debuginfod", message, hint="check $DEBUGINFOD_URLS"))
            all_answered = False
        elif path := store.DEBUGINFOD.find(name):
            return path
    if all_answered:
        store.DEBUGINFOD.put(miss_name, os.fsencode(" ".join(servers)))
    return None


def _ask(server: str, build_id: bytes, kind: str, name: str, reporter: Reporter) -> str:
    """Stores the file as `name` if the server has it. Returns what went wrong, if anything did."""
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError

    if not server.startswith(("http://", "https://", "file://")):
        return "it is not an http, https or file address"
    try:
        with store.DEBUGINFOD.writing(name) as temporary:
            _download(f"{server.rstrip('/')}/buildid/{build_id.hex()}/{kind}", temporary, reporter)
            _check(temporary, build_id)
    except HTTPError as error:
        return "" if error.code == 404 else f"it answered {error.code} {error.reason}"
    except URLError as error:
        return "" if isinstance(error.reason, FileNotFoundError) else _in_words(error.reason)
    except (OSError, ValueError, HTTPException, _Refusal) as error:
        return _in_words(error)
    return ""


def _download(address: str, destination: Path, reporter: Reporter) -> None:
    from urllib.request import urlopen

    setting = os.environ.get("DEBUGINFOD_TIMEOUT", "")
    timeout = int(setting) if setting.isdecimal() and int(setting) else _DEFAULT_TIMEOUT
    with urlopen(address, timeout=timeout) as response, destination.open("wb") as file:
        total = int(response.headers.get("Content-Length") or 0)
        while chunk := response.read(_CHUNK):
            file.write(chunk)
            if max(total, file.tell()) > _LARGEST_FILE:
                raise _Refusal(f"the file is larger than {_LARGEST_FILE >> 30} GB")
            if total > _CHUNK:
                reporter.progress(f"downloading {address}", file.tell(), total)
        if file.tell() < total:
            raise _Refusal("the download broke off")


def _check(path: Path, build_id: bytes) -> None:
    try:
        file = ElfFile(path)
        with file.decoding():
            found = file.build_id
    except StapyError:
        raise _Refusal("what it sent is not a sound ELF file") from None
    if found != build_id:
        raise _Refusal("what it sent is from another build")


def _in_words(error: object) -> str:
    return str(getattr(error, "strerror", None) or error)
