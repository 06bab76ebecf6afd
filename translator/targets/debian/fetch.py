"""Fetching a built-in target from Debian's archive.

All work is done in a scratch directory, under a lock, and becomes visible by one rename. An
interrupted fetch leaves only its downloads, which the next one goes on from.
"""

from __future__ import annotations

import fcntl
import io
import json
import os
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from stapy.arch.architecture import Architecture
from stapy.diagnostics import Reporter, StapyError
from stapy.errors import VersionGoneError
from stapy.support.paths import targets_directory
from stapy.targets.debian import apt
from stapy.targets.debian.builtin import BuiltinTarget
from stapy.targets.debian.directory import (
    BUSYBOX,
    LAYOUT,
    MANIFEST,
    MODULES,
    PACKAGES,
    TargetManifest,
    read_manifest,
)
from stapy.targets.debian.headers import relocate_headers
from stapy.targets.debian.kbuild import bundle_c_library
from stapy.targets.debian.kernels import Packages, dependency, resolve, unexpected
from stapy.targets.debian.package_seek import read_from_package
from stapy.targets.kernel import boot_images, module_store, search_paths

_BUSYBOX = "(usr/)?bin/busybox"
_VMLINUX = r"usr/lib/debug/(boot/vmlinux-[^/]+|(usr/)?lib/modules/[^/]+/vmlinux)"
_MOST_MODULES_SOUGHT_SINGLY = 20


def fetch_target(
    target: BuiltinTarget, root: Path, reporter: Reporter, *, refresh: bool = False
) -> TargetManifest:
    """Downloads and unpacks a target into `root`, unless it is there, and returns its manifest.

    With `refresh`, one that is there is replaced if the mirror's kernel is another.
    """
    with exclusively(root, reporter) as scratch:
        present = read_manifest(root)
        if present and not refresh:
            return present
        try:
            packages = resolve(target, scratch, reporter)
        except VersionGoneError:
            shutil.rmtree(scratch)  # No later attempt would come to clear it.
            raise
        if present and present.debug_package["sha256"] == packages.debug.sha256:
            return present
        staged = scratch / "root"
        for leftover in (staged, scratch / "replaced"):
            shutil.rmtree(leftover, ignore_errors=True)
        manifest = _assemble(target, packages, staged, scratch, reporter)
        if root.exists():
            root.rename(scratch / "replaced")
        staged.rename(root)
        return manifest


def fetch_vmlinux(manifest: TargetManifest, root: Path, reporter: Reporter) -> None:
    """Extracts a target's vmlinux from its debug package, and checks its build-id."""
    destination = root / manifest.vmlinux
    with exclusively(root, reporter) as scratch:
        if destination.exists():
            return
        package = apt.Package(**manifest.debug_package)
        package_file = _debug_package_file(package, root, scratch, reporter)
        staged = scratch / "vmlinux"
        reporter.progress(f"unpacking vmlinux from {package.name}")
        extract_vmlinux(package_file, manifest.release, staged)
        build_id = boot_images.vmlinux_build_id(staged) or b""
        if manifest.build_id and build_id.hex() != manifest.build_id:
            raise StapyError(
                "mismatched-debuginfo",
                f"{package.name} {package.version} is not from the build that {root.name} boots",
                hint=f"run `stapy target fetch {root.name} --refresh --debuginfo`",
            )
        destination.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(destination)


def fetch_busybox(architecture: Architecture, reporter: Reporter) -> Path:
    """Returns a static BusyBox for the guests of added targets, downloading it the first time."""
    path = targets_directory() / f"busybox-{architecture.debian_name}"
    with exclusively(path, reporter) as scratch:
        if not path.exists():
            package = apt.Index("bookworm", architecture.debian_name, scratch, reporter)[
                "busybox-static"
            ]
            extract_one(apt.download(package, scratch, reporter), _BUSYBOX, scratch / "busybox")
            (scratch / "busybox").rename(path)
    return path


def fetch_debug_modules(
    manifest: TargetManifest, root: Path, names: list[str], reporter: Reporter
) -> None:
    """Extracts the named modules, with their DWARF, from a target's debug package.

    The package is kept, since whoever probes one module will soon probe another.
    """
    with exclusively(root, reporter) as scratch:
        wanted = {name for name in names if not (root / manifest.debug_module(name)).exists()}
        if not wanted:
            return
        package = apt.Package(**manifest.debug_package)
        downloaded = _debug_package_file(package, root, scratch, reporter)
        (root / PACKAGES).mkdir(exist_ok=True)
        package_file = downloaded.rename(root / PACKAGES / downloaded.name)
        activity = f"unpacking {', '.join(sorted(wanted)[:3])} from {package.name}"
        reporter.progress(activity)
        for name, content in _debug_modules(package_file, wanted, manifest, root):
            (scratch / name).write_bytes(content)
            destination = root / manifest.debug_module(name)
            destination.parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).rename(destination)


def _debug_modules(
    package_file: Path, names: set[str], manifest: TargetManifest, root: Path
) -> Iterator[tuple[str, bytes]]:
    missing = set(names)
    if len(names) <= _MOST_MODULES_SOUGHT_SINGLY:
        paths = module_store.module_paths(root / MODULES)
        for name in sorted(names):
            path = f"usr/lib/debug/lib/modules/{manifest.release}/{paths[name].removesuffix('.xz')}"
            if content := read_from_package(package_file, path):
                missing.remove(name)
                yield name, content
    if not missing:
        return
    with apt.open_contents(package_file) as contents:
        for path, file in _regular_files(contents):
            if ".ko" in path and (name := search_paths.module_name(path)) in missing:
                missing.remove(name)
                yield name, file.read()
                if not missing:
                    return
    raise unexpected(f"the debug package lacks the module {min(missing)}")


def _debug_package_file(
    package: apt.Package, root: Path, scratch: Path, reporter: Reporter
) -> Path:
    if (kept := root / PACKAGES / f"{package.sha256}.deb").exists():
        return kept
    try:
        return apt.download(package, scratch, reporter)
    except apt.PackageGone:
        raise StapyError(
            "debuginfo-gone",
            f"the mirror no longer has debug information for the kernel of {root.name} "
            f"({package.name} {package.version})",
            hint="move to the current kernel with "
            f"`stapy target fetch {root.name} --refresh --debuginfo`",
        ) from None


@contextmanager
def exclusively(root: Path, reporter: Reporter) -> Iterator[Path]:
    """Locks a target and gives its scratch directory, which is removed if all goes well."""
    scratch = root.with_name(f".{root.name}.partial")
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with root.with_name(f".{root.name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                reporter.progress(f"waiting for another stapy that is fetching {root.name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            scratch.mkdir(exist_ok=True)
            yield scratch
            shutil.rmtree(scratch)
    except OSError as error:
        raise StapyError(
            "unwritable-targets",
            f"cannot store {root.name} in {root.parent}: {error.strerror}",
            hint="make room there, or choose another directory with STAPY_TARGETS",
        ) from None


def _assemble(
    target: BuiltinTarget, packages: Packages, root: Path, scratch: Path, reporter: Reporter
) -> TargetManifest:
    def download(package: apt.Package) -> Path:
        package_file = apt.download(package, scratch, reporter)
        reporter.progress(f"unpacking {package.name}")
        return package_file

    release = packages.image.name.removeprefix("linux-image-")
    manifest = TargetManifest(LAYOUT, release, packages.image.version, "", packages.debug._asdict())
    for package in (packages.headers, packages.common_headers, packages.kbuild):
        apt.unpack(download(package), root)
    if packages.kbuild_libc:
        bundle_c_library(root / "usr/lib" / packages.kbuild.name, download(packages.kbuild_libc))
    _adapt_headers(root, manifest, packages)
    extract_one(download(packages.busybox), _BUSYBOX, root / BUSYBOX)
    with zipfile.ZipFile(root / MODULES, "w") as modules:
        for package in (packages.image, *packages.image_parts):
            _unpack_image(download(package), root, modules)
    if not (root / manifest.boot_image).exists():
        raise unexpected(f"{packages.image.name} brings no vmlinuz")

    kernel = boot_images.decompress_kernel((root / manifest.boot_image).read_bytes())
    manifest = manifest._replace(build_id=(boot_images.build_id_in_kernel(kernel) or b"").hex())
    (root / MANIFEST).write_text(json.dumps(manifest._asdict(), indent=2) + "\n")
    return manifest


def _adapt_headers(root: Path, manifest: TargetManifest, packages: Packages) -> None:
    tree = root / manifest.tree
    relocate_headers(tree)
    expected_kbuild = root / "usr/lib" / dependency(packages.headers, "linux-kbuild-.*")
    if not expected_kbuild.exists():
        expected_kbuild.symlink_to(packages.kbuild.name)

    for unwanted in ("lib", "usr/lib/modules", "usr/share/doc"):
        shutil.rmtree(root / unwanted, ignore_errors=True)
    modules = root / "lib/modules" / manifest.release
    modules.mkdir(parents=True)
    (modules / "build").symlink_to(os.path.relpath(tree, modules))


def _unpack_image(package_file: Path, root: Path, modules: zipfile.ZipFile) -> None:
    with apt.open_contents(package_file) as contents:
        for name, content in _regular_files(contents):
            if re.fullmatch(r"boot/(vmlinuz|config)-[^/]+", name):
                _save(content, root / name)
            elif match := re.fullmatch(r"usr/lib/modules/([^/]+)/(vmlinuz|config)", name):
                _save(content, root / f"boot/{match[2]}-{match[1]}")
            elif match := re.fullmatch(r"(?:usr/)?lib/modules/[^/]+/(.+)", name):
                module_store.store(modules, match[1], content.read())


def extract_vmlinux(package_file: Path, release: str, destination: Path) -> None:
    """Writes the vmlinux of a debug package to `destination`.

    Older packages have it near their start, and newer ones behind gigabytes of modules.
    """
    has_sought = False
    with apt.open_contents(package_file) as contents:
        for name, content in _regular_files(contents):
            if re.fullmatch(_VMLINUX, name):
                return _save(content, destination)
            if name.endswith(".ko") and not has_sought:
                has_sought = True
                path = f"usr/lib/debug/lib/modules/{release}/vmlinux"
                if vmlinux := read_from_package(package_file, path):
                    return _save(io.BytesIO(vmlinux), destination)
    raise unexpected("the package that should hold vmlinux does not")


def extract_one(package_file: Path, pattern: str, destination: Path) -> None:
    """Extracts a package's first regular file whose path matches a regex, or raises."""
    with apt.open_contents(package_file) as contents:
        for name, content in _regular_files(contents):
            if re.fullmatch(pattern, name):
                _save(content, destination)
                return
    raise unexpected(f"the package that should hold {destination.name} does not")


def _regular_files(contents: tarfile.TarFile) -> Iterator[tuple[str, IO[bytes]]]:
    for member in contents:
        if member.isfile() and (content := contents.extractfile(member)):
            yield member.name.removeprefix("./"), content


def _save(content: IO[bytes], destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    with destination.open("wb") as file:
        shutil.copyfileobj(content, file)
