"""Which of Debian's packages make up a built-in target."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stapy.arch.architectures import host_architecture
from stapy.diagnostics import Reporter, StapyError
from stapy.errors import VersionGoneError
from stapy.targets.debian import apt
from stapy.targets.debian.builtin import BuiltinTarget

_Indexes = Callable[[str, str], apt.Index]


class Packages(NamedTuple):
    """The packages that make up one built-in target."""

    image: apt.Package
    image_parts: tuple[apt.Package, ...]
    """Since 6.19, the image's own package is empty, and depends on these."""
    headers: apt.Package
    common_headers: apt.Package
    kbuild: apt.Package
    kbuild_libc: apt.Package | None
    busybox: apt.Package
    debug: apt.Package


def resolve(target: BuiltinTarget, scratch: Path, reporter: Reporter) -> Packages:
    """Chooses a target's packages from the mirror's indexes, at its locked or current version."""

    @cache
    def index(suite: str, architecture: str) -> apt.Index:
        return apt.Index(suite, architecture, scratch, reporter)

    image = _locked_image(target, index) if target.version else _current_image(target, index)
    kernels = index(image.suite, target.architecture.debian_name)
    release = image.name.removeprefix("linux-image-")
    headers = kernels.companion(f"linux-headers-{release}", image)

    parts = [name for name in image.depends if name.endswith(release)]

    host = host_architecture().debian_name
    tools = index(target.kbuild_suite or target.suite, host)
    libc = index(target.user_suite, host)["libc6"] if target.kbuild_needs_own_libc else None
    return Packages(
        image=image,
        image_parts=tuple(kernels.companion(name, image) for name in parts),
        headers=headers,
        common_headers=kernels.companion(dependency(headers, "linux-headers-.*-common"), image),
        kbuild=kbuild_for(release, tools, image.version),
        kbuild_libc=libc,
        busybox=index(target.user_suite, target.user_architecture.debian_name)["busybox-static"],
        debug=kernels.companion(f"{image.name}-dbg", image),
    )


def kbuild_for(release: str, index: apt.Index, version: str = "") -> apt.Package:
    """Returns the linux-kbuild package of the same upstream version, or the series' newest."""
    series = r"\.".join(release.split(".")[:2])
    kbuilds = index.matching(rf"linux-kbuild-{series}(?:\.\d+\+\w+)?")
    upstream = version.partition("-")[0]
    twins = [kbuild for kbuild in kbuilds if kbuild.version.partition("-")[0] == upstream]
    return (twins or kbuilds)[-1]


def _current_image(target: BuiltinTarget, index: _Indexes) -> apt.Package:
    kernels = index(target.suite, target.architecture.debian_name)
    return kernels[dependency(kernels[f"linux-image-{target.flavour}"], r"linux-image-\d.*")]


def _locked_image(target: BuiltinTarget, index: _Indexes) -> apt.Package:
    """Whatever its ABI number. Between point releases, new kernels are in the security archive."""

    def images_in(suite: str) -> dict[str, apt.Package]:
        pattern = rf"linux-image-\d[^-\s]*(?:-\d+)?-{target.flavour}"
        listed = index(suite, target.architecture.debian_name).matching(pattern)
        return {image.version: image for image in listed}

    offered = images_in(target.suite)
    if target.version not in offered:
        with suppress(StapyError):
            offered |= images_in(f"{target.suite}-security")
    if target.version in offered:
        return offered[target.version]
    versions = (each.version for each in sorted(offered.values(), key=apt.numbers_in_version))
    raise VersionGoneError(
        "version-gone",
        f"the mirror has no version {target.version} of the kernel of {target.name}; "
        f"it offers {', '.join(versions)}",
        hint="choose one of those, or set STAPY_MIRROR to a snapshot mirror of a date when "
        f"{target.version} was current",
    )


def dependency(package: apt.Package, pattern: str) -> str:
    """Returns the name of a package's first dependency that matches a regex, or raises."""
    for name in package.depends:
        if re.fullmatch(pattern, name):
            return name
    raise unexpected(f"{package.name} depends on nothing like {pattern}")


def unexpected(fault: str) -> StapyError:
    """Returns the error for Debian packages that are not laid out as stapy expects."""
    return StapyError(
        "unexpected-package",
        f"Debian's kernel packages are not laid out as stapy expects: {fault}",
        hint="update stapy, or unpack the headers yourself and name them with -r",
    )
