"""Writes a pack. Nothing of the time, the place or the user gets into it."""

from __future__ import annotations

import os
import stat
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stapy.diagnostics import StapyError
from stapy.pack import archive
from stapy.pack.manifest import Manifest, PackedArtifact, PackedRunner, SourceFile

Reader = Callable[[SourceFile | PackedArtifact | PackedRunner], bytes]

_UNIX = 3


def write_pack(
    path: Path, manifest: Manifest, text: bytes, signature: bytes | None, read: Reader
) -> None:
    """Writes the archive atomically. `text` is the manifest as it was signed."""
    _check_limits(manifest, text)
    with replacing(path) as file:
        try:
            with zipfile.ZipFile(file, "w", allowZip64=False) as zipped:
                _add(zipped, archive.MANIFEST, text)
                if signature:
                    _add(zipped, archive.SIGNATURE, signature)
                for each in manifest.files():
                    is_data = isinstance(each, SourceFile) or each.path.endswith(".ko")
                    _add(zipped, each.path, read(each), 0o644 if is_data else 0o755)
                zipped.comment = b" " * archive.CHECKSUM_LENGTH
        except zipfile.LargeZipFile:
            raise _too_large("the pack would be larger than 2 GiB") from None
        file.write(archive.checksum(file))


def _check_limits(manifest: Manifest, text: bytes) -> None:
    files = list(manifest.files())
    if len(text) > archive.MANIFEST_SIZE or len(files) + 2 > archive.MEMBER_COUNT:
        raise _too_large("the pack would have too many files")
    if sum(each.size for each in files) > archive.TOTAL_SIZE - 2 * archive.MANIFEST_SIZE:
        raise _too_large("the pack would unpack to more than 8 GiB")
    for each in files:
        if each.size > archive.MEMBER_SIZE or len(each.path) > 255:
            raise _too_large(f"{each.path} is larger than 64 MiB, or its name longer than 255")


def _too_large(message: str) -> StapyError:
    return StapyError("pack-too-large", message, hint="split it into several packs")


def _add(zipped: zipfile.ZipFile, path: str, content: bytes, mode: int = 0o644) -> None:
    member = zipfile.ZipInfo(path)
    member.create_system, member.external_attr = _UNIX, (stat.S_IFREG | mode) << 16
    member.compress_type = zipfile.ZIP_STORED if _is_hollow(content) else zipfile.ZIP_DEFLATED
    zipped.writestr(member, content)


def _is_hollow(content: bytes) -> bool:
    """Whether, deflated, it could be taken for a decompression bomb."""
    import zlib

    is_large = len(content) > archive.SMALL_SIZE
    return is_large and len(zlib.compress(content)) < 2 * len(content) // archive.RATIO


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole, and has no name until then."""
    path = Path(os.path.realpath(path))
    temporary = path.with_name(f".{path.name[:200]}.{os.urandom(4).hex()}")
    try:
        check_writable(path)
        with _temporary_file(temporary, mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if not temporary.exists():
                _give_name(file, temporary)
        temporary.replace(path)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def check_writable(path: Path) -> None:
    """Raises `unwritable-output` if `path` cannot be written, before a long build finds out."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise _unwritable(path, "it is not an ordinary file")
    try:
        tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _temporary_file(temporary: Path, mode: int) -> BinaryIO:
    try:
        descriptor = os.open(temporary.parent, os.O_RDWR | os.O_TMPFILE, mode)
    except OSError:  # Not every file system has nameless files.
        descriptor = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
    return os.fdopen(descriptor, "w+b")


def _give_name(file: BinaryIO, name: Path) -> None:
    # Without a directory's descriptor, Python calls link(), which does not follow /proc's link.
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(file.fileno()), name, src_dir_fd=descriptors)
    finally:
        os.close(descriptors)


def _unwritable(path: Path, cause: str | None) -> StapyError:
    return StapyError(
        "unwritable-output",
        f"cannot write {path}: {cause}",
        hint="name a file in a directory that is writable and has room",
    )
