"""Opens a pack, of which nothing is trusted. No file of it is ever written by its own name."""

from __future__ import annotations

import json
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from stapy.diagnostics import StapyError
from stapy.pack import archive
from stapy.pack.manifest import (
    FORMAT,
    NAME,
    RUNTIMES,
    VERSION,
    Manifest,
    PackedArtifact,
    PackedRunner,
    SourceFile,
    sha256,
)
from stapy.pack.minisign import PublicKey, check_signature
from stapy.support.typed_records import Mismatch, record_from

_RECURSION_LIMIT = 1000
_COPY_AGAIN = "copy it again from where it was built"
_NAME_A_PACK = "name a file made by `stapy pack build`"
# zipfile has many ways to say that an archive is damaged.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


@contextmanager
def open_pack(path: Path, key: PublicKey | None = None) -> Iterator[Pack]:
    """Opens a pack, checks all of it against its manifest, and that against `key` if given."""
    with ExitStack() as stack:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > archive.ARCHIVE_SIZE:
                message = f"{path} is no pack, which is an ordinary file of less than 2 GiB"
                raise StapyError("not-a-pack", message, hint=_NAME_A_PACK)
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            message = f"cannot read {path}: {error.strerror}"
            raise StapyError("not-a-pack", message, hint=_NAME_A_PACK) from None
        yield Pack(path, file, key)


class Pack:
    """An open pack, whose files have all been checked against its manifest."""

    def __init__(self, path: Path, file: BinaryIO, key: PublicKey | None) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE:
            message = f"{path} is cut short, or is no pack: it has no table of contents"
            raise StapyError("damaged-pack", message, hint=_COPY_AGAIN) from None
        self._check_members()
        names = self._zip.namelist()
        if archive.MANIFEST not in names:
            message = f"{path} is no pack, as it has no {archive.MANIFEST}"
            raise StapyError("not-a-pack", message, hint=_NAME_A_PACK)

        self.manifest_text = self._unpack(archive.MANIFEST)
        self.signature = self._unpack(archive.SIGNATURE) if archive.SIGNATURE in names else None
        if key:
            check_signature(path, self.manifest_text, self.signature, key)
        self.manifest = self._manifest()
        self._check_files(names[1 if self.signature is None else 2 :])
        if archive.checksum(file) != file.read():
            raise self._damaged("its checksum is wrong or missing")

    def read(self, file: SourceFile | PackedArtifact | PackedRunner) -> bytes:
        """The bytes of a listed file. Raises `damaged-pack` if its hash is wrong."""
        content = self._unpack(file.path)
        if (len(content), sha256(content)) != (file.size, file.sha256):
            raise self._damaged(f"its manifest has another hash for {file.path}")
        return content

    def runner(self, architecture: str) -> bytes:
        """The bytes of the stapyrun for `architecture`. Raises `not-in-pack` if there is none."""
        runners = {each.architecture: each for each in self.manifest.runners}
        if architecture not in runners:
            message = f"{self.path} has no target, and so no stapyrun, for {architecture}"
            raise StapyError("not-in-pack", message, hint=f"it is for {', '.join(runners)}")
        return self.read(runners[architecture])

    def _check_members(self) -> None:
        total = 0
        for member in self._zip.infolist():
            path, size = member.orig_filename, member.file_size
            is_file = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG)
            leaves = {"", ".", ".."} & set(path.split("/"))
            if leaves or not is_file or not re.fullmatch(archive.PATH, path):
                fault = f"it holds a link, or a path that could escape from it: {path[:255]}"
                raise self._damaged(fault, "unsafe-pack")
            total += size
            is_manifest = path in (archive.MANIFEST, archive.SIGNATURE)
            limit = archive.MANIFEST_SIZE if is_manifest else archive.MEMBER_SIZE
            swells = size > archive.SMALL_SIZE and size // archive.RATIO > member.compress_size
            if size > limit or total > archive.TOTAL_SIZE or swells:
                fault = "like a decompression bomb, it would unpack to more than the limits allow"
                raise self._damaged(f"{fault}, at {path}", "unsafe-pack")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise self._damaged("its table of contents cannot be read")

    def _unpack(self, path: str) -> bytes:
        try:
            with self._zip.open(path) as member:
                return member.read(self._zip.getinfo(path).file_size + 1)
        except _DAMAGE:
            raise self._damaged(f"it does not hold what it says of {path}") from None

    def _manifest(self) -> Manifest:
        try:
            data = _parse(self.manifest_text)
            version = data.get("format") if isinstance(data, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise StapyError(
                    "newer-pack",
                    f"{self.path} has format version {version}, "
                    f"which is newer than this stapy's {FORMAT}",
                    hint="upgrade stapy, or run it with the stapyrun that it holds in runners/",
                )
            manifest = record_from(Manifest, data, strict=False)
            _check_references(manifest)
        except (ValueError, RecursionError, Mismatch) as error:
            raise self._damaged(f"it has no valid {archive.MANIFEST}: {error}") from None
        return manifest

    def _check_files(self, held: list[str]) -> None:
        listed = [file.path for file in self.manifest.files()]
        if more := set(held) - set(listed):
            raise self._damaged(f"its manifest does not list {min(more)}")
        if held != listed or len(set(held)) < len(held):
            raise self._damaged("its files are not its manifest's")
        for file in self.manifest.files():
            self.read(file)

    def _damaged(self, fault: str, code: str = "damaged-pack") -> StapyError:
        return StapyError(code, f"{self.path} is damaged or was altered: {fault}", hint=_COPY_AGAIN)


def _parse(text: bytes) -> object:
    """The translator's recursion limit would let deep nesting overflow the C stack."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(min(limit, _RECURSION_LIMIT))
    try:
        return json.loads(text)
    finally:
        sys.setrecursionlimit(limit)


def _check_references(manifest: Manifest) -> None:
    scripts = {each.name for each in manifest.scripts}
    targets = {each.name for each in manifest.targets}
    if manifest.format != FORMAT:
        raise Mismatch(f"there is no format {manifest.format}")
    if not all(re.fullmatch(NAME, name) for name in (manifest.name, *scripts, *targets)):
        raise Mismatch("a name has characters that none may have")
    if not re.fullmatch(VERSION, manifest.version):
        raise Mismatch("its version has characters that none may have")
    for each in manifest.artifacts:
        if each.script not in scripts or each.target not in targets or each.runtime not in RUNTIMES:
            raise Mismatch(f"{each.path} is of an unknown script, target or runtime")
