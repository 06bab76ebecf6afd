"""The TOML file that describes an added target: reading it strictly, and writing it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from stapy.arch.architectures import architecture_named
from stapy.diagnostics import StapyError
from stapy.support.typed_records import Mismatch, record_from, toml_in

FORMAT = 1


class TargetFile(NamedTuple):
    """The contents of a target file, with a field for each key. Here every path is absolute."""

    name: str | None = None
    description: str | None = None
    architecture: str | None = None
    user_architecture: str | None = None

    tree: str | None = None
    packages: tuple[str, ...] = ()
    packages_sha256: str | None = None
    vmlinux: str | None = None
    boot_image: str | None = None
    sysroot: str | None = None

    release: str | None = None
    build_id: str | None = None
    page_size: int | None = None
    config: str | None = None
    btf: str | None = None

    cross_compile: str | None = None
    make_arguments: tuple[str, ...] = ()
    user_cross_compile: str | None = None
    user_flags: tuple[str, ...] = ()
    user_sysroot: str | None = None

    signing_key: str | None = None
    signing_certificate: str | None = None

    qemu_machine: str | None = None
    qemu_cpu: str | None = None
    qemu_kernel_arguments: tuple[str, ...] = ()


NAME = r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}"

_PATHS = (
    *("tree", "packages", "vmlinux", "boot_image", "sysroot", "config", "btf", "user_sysroot"),
    *("signing_key", "signing_certificate"),
)
_PREFIXES = ("cross_compile", "user_cross_compile")
_ANY_LINE = (r"[^\0-\x1f\x7f\ud800-\udfff]+", "text on one line")
_FORMS = {
    "name": (NAME, "a name of letters, digits and . _ + -"),
    "release": (r"[!-.0-~]{1,64}", "a release as `uname -r` prints it"),
    "build_id": ("([0-9a-fA-F]{2}){1,64}", "hexadecimal digits"),
    "packages_sha256": ("[0-9a-f]{64}", "64 hexadecimal digits"),
    "make_arguments": (rf"[A-Za-z_]\w*=({_ANY_LINE[0]})?", "NAME=VALUE"),
    **dict.fromkeys(_PREFIXES, (f"({_ANY_LINE[0]})?", _ANY_LINE[1])),
}


def read_target_file(path: Path) -> TargetFile:
    """Reads and checks a target file, and makes its paths absolute."""
    try:
        table = toml_in(path)
        _check_format(table.pop("format", None), path)
        described = record_from(TargetFile, table)
    except OSError as error:
        raise StapyError(
            "unknown-target",
            f"cannot read the target file {path}: {error.strerror}",
            hint="check its path; `stapy target add NAME DIRECTORY -o FILE` writes one",
        ) from None
    except Mismatch as mismatch:
        raise bad_file(path, str(mismatch), mismatch.hint) from None
    check(described, path)
    directory = os.path.dirname(os.path.realpath(path))
    return _with_paths(described, lambda text: _absolute(text, directory))


def check(described: TargetFile, path: Path) -> None:
    """Raises `bad-target-file` if a value is malformed, or the keys do not name one kernel."""
    for key, value in described._asdict().items():
        if wanted := _fault_in(key, value):
            raise bad_file(path, f"{key} must be {wanted}")
    for name in filter(None, (described.architecture, described.user_architecture)):
        try:
            architecture_named(name)
        except StapyError as error:
            raise bad_file(path, error.diagnostic.message, "write x86_64, arm64 or arm") from None
    if described.tree and described.packages:
        raise bad_file(path, "tree and packages each name a kernel", "keep only one of them")
    is_observed = described.release or described.build_id or described.config or described.btf
    if is_observed and not (described.release and described.architecture):
        raise bad_file(path, "what is known of a board must include release and architecture")
    if not (described.tree or described.packages or is_observed):
        raise bad_file(path, "it names no kernel", "give it a tree, packages or a release")


def text_of(described: TargetFile, path: Path, *, is_portable: bool) -> str:
    """Returns the TOML to write at `path`.

    A portable file has relative paths to whatever is not far from it.
    """
    directory = os.path.realpath(path.parent)

    def shortened(text: str) -> str:
        shared = os.path.commonpath([text, directory])
        if not (shared == directory or (is_portable and shared.count("/") > 1)):
            return text
        relative = os.path.relpath(text, directory) + "/" * text.endswith("/")
        return relative if relative.startswith("../") else f"./{relative}"

    lines = ["# A target of stapy. Relative paths start from this file.", f"format = {FORMAT}"]
    for key, value in _with_paths(described, shortened)._asdict().items():
        if value != TargetFile._field_defaults[key]:
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")
    return "".join(f"{line}\n" for line in lines)


def bad_file(path: Path, fault: str, hint: str = "") -> StapyError:
    """Returns the error for a fault in the target file at `path`."""
    return StapyError(
        "bad-target-file",
        f"in the target file {path}, {fault}",
        hint=hint or "correct it, or write the file again with `stapy target add`",
    )


def _check_format(version: object, path: Path) -> None:
    if type(version) is not int or version < 1:
        raise bad_file(path, "it does not say which format it has", f"begin it: format = {FORMAT}")
    if version > FORMAT:
        raise StapyError(
            "newer-target-file",
            f"{path} has format {version}, and this stapy reads only format {FORMAT}",
            hint="update stapy, or write the file again with `stapy target add`",
        )


def _fault_in(key: str, value: str | int | tuple[str, ...] | None) -> str:
    """What the value should have been, unless it is."""
    if value is None:
        return ""
    if isinstance(value, int):
        return "" if value > 0 else "a number of bytes"
    pattern, wording = _FORMS.get(key, _ANY_LINE)
    if isinstance(value, str):
        return "" if re.fullmatch(pattern, value) else f"a string: {wording}"
    is_right = all(re.fullmatch(pattern, item) for item in value)
    return "" if is_right else f"a list of strings, each {wording}"


def _with_paths(described: TargetFile, convert: Callable[[str], str]) -> TargetFile:
    changed: dict[str, Any] = {}
    for key in (*_PATHS, *_PREFIXES):
        value = getattr(described, key)
        if isinstance(value, tuple):
            changed[key] = tuple(map(convert, value))
        # A bare prefix is looked for on PATH.
        elif value and not value.startswith("pkcs11:") and (key in _PATHS or "/" in value):
            changed[key] = convert(value)
    return described._replace(**changed)


def _absolute(text: str, directory: str) -> str:
    """A toolchain's prefix may end with a slash."""
    path = os.path.normpath(os.path.join(directory, os.path.expanduser(text)))
    return path.rstrip("/") + "/" if text.endswith("/") else path


def with_absolute_paths(described: TargetFile) -> TargetFile:
    """Resolves the paths against the working directory, as those of a command line need."""
    return _with_paths(described, lambda text: _absolute(text, os.getcwd()))
