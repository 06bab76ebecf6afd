"""Kernel packages that the user has as .deb files. They are unpacked once, beside the targets."""

from __future__ import annotations

import hashlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from stapy.arch.architectures import host_architecture
from stapy.diagnostics import Reporter, StapyError
from stapy.support.paths import targets_directory
from stapy.targets.added.target_file import TargetFile
from stapy.targets.debian import apt, fetch
from stapy.targets.debian.builtin import BACKPORTS, kbuild_suite_of
from stapy.targets.debian.headers import common_headers_of, relocate_headers
from stapy.targets.debian.kbuild import bundle_c_library
from stapy.targets.debian.kernels import kbuild_for

_KERNELS_OWN = re.compile(
    r"linux-(?:image|headers|base|modules|binary(?:-unsigned)?)-(\d.*?)(?:-unsigned|-dbg)?"
)


def digest_of(packages: Sequence[str]) -> str:
    """Returns a SHA-256 of the packages' contents, whatever their names and their order."""
    digests = []
    for package in packages:
        try:
            with open(package, "rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise StapyError(
                "missing-target-part",
                f"cannot read the package {package}: {error.strerror}",
                hint="put it there, or add the target again from where the packages are",
            ) from None
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def unpacked_tree(described: TargetFile, reporter: Reporter) -> Path:
    """Returns the kernel tree in a target's packages, unpacking them the first time.

    Once they are unpacked, the digest finds them and the packages may go.
    """
    digest = described.packages_sha256 or digest_of(described.packages)
    root = targets_directory() / f"packages-{digest[:24]}"
    if not root.exists():
        if digest != digest_of(described.packages):
            raise StapyError(
                "mismatched-kernel",
                f"the packages of {described.name} are not those that it was added from",
                hint="bring those back, or add the target again with --force",
            )
        with fetch.exclusively(root, reporter) as scratch:
            if not root.exists():
                shutil.rmtree(scratch / "root", ignore_errors=True)
                try:
                    _unpack(list(map(Path, described.packages)), scratch, reporter)
                except StapyError:
                    shutil.rmtree(scratch)
                    raise
                (scratch / "root").rename(root)
    return _tree_in(root)


def _unpack(packages: list[Path], scratch: Path, reporter: Reporter) -> None:
    root = scratch / "root"
    root.mkdir()
    fields = {package: apt.fields_of(package) for package in packages}
    _check_agreement(fields)
    for package, field in fields.items():
        name = field["Package"]
        reporter.progress(f"unpacking {name}")
        if name.endswith("-dbg"):
            release = name.removeprefix("linux-image-").removesuffix("-dbg")
            fetch.extract_vmlinux(package, release, scratch / "vmlinux")
        elif "kbuild" not in name or field["Architecture"] == host_architecture().debian_name:
            apt.unpack(package, root)

    tree = _tree_in(root)
    if (scratch / "vmlinux").exists():
        (scratch / "vmlinux").rename(tree / "vmlinux")
    if not (tree / ".config").exists():
        shutil.copy(tree / "include/config/auto.conf", tree / ".config")
    # Debian's own headers come in three packages; those of `make bindeb-pkg` in one.
    if common := common_headers_of(tree):
        if not tree.with_name(common).is_dir():
            raise _unsuitable(f"{tree.name} needs the package {common} too")
        relocate_headers(tree)
    if (tree / "scripts").is_symlink() and not (tree / "scripts").exists():
        _fetch_kbuild(tree, scratch, reporter)


def _check_agreement(fields: dict[Path, dict[str, str]]) -> None:
    releases, versions = set(), set()
    for field in fields.values():
        if own := _KERNELS_OWN.fullmatch(field["Package"]):
            versions.add(field["Version"])
            if field["Architecture"] != "all":
                releases.add(own[1])
    if len(releases) > 1 or len(versions) > 1:
        listed = ", ".join(f"{each['Package']} {each['Version']}" for each in fields.values())
        raise _unsuitable(f"these packages are not all from one build: {listed}")


def _tree_in(root: Path) -> Path:
    found = {path.parent for path in root.glob("usr/src/*/Module.symvers")}
    if len(found) != 1:
        raise _unsuitable("the packages do not hold the headers of one kernel")
    return found.pop()


def _fetch_kbuild(tree: Path, scratch: Path, reporter: Reporter) -> None:
    """kbuild's programs must be built for this machine, so those of a board's will not do."""
    root, host = scratch / "root", host_architecture().debian_name
    wanted = re.search(r"linux-kbuild-(\d+\.\d+)[^/]*", str((tree / "scripts").readlink()))
    if not wanted or not (suite := kbuild_suite_of(wanted[1])):
        name = wanted[0] if wanted else "that holds its scripts"
        raise _unsuitable(f"{tree.name} needs the package {name} too, built for {host}")
    kbuild = kbuild_for(wanted[1], apt.Index(suite, host, scratch, reporter))
    apt.unpack(apt.download(kbuild, scratch, reporter), root)
    if suite == BACKPORTS:
        libc = apt.Index(suite.removesuffix("-backports"), host, scratch, reporter)["libc6"]
        bundle_c_library(root / "usr/lib" / kbuild.name, apt.download(libc, scratch, reporter))
    if not (expected := root / "usr/lib" / wanted[0]).exists():
        expected.symlink_to(kbuild.name)


def _unsuitable(message: str) -> StapyError:
    hint = "give the linux-headers, linux-image and (optionally) -dbg packages of one kernel"
    return StapyError("unsuitable-packages", message, hint=hint)
