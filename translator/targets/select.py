"""Choosing the target from the command line's options, without touching more than it must."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from stapy.arch import byte_order
from stapy.arch.architecture import Architecture
from stapy.arch.architectures import architecture_named, default_prefix, host_architecture
from stapy.diagnostics import Reporter, StapyError
from stapy.targets.debian.builtin import builtin_target_named
from stapy.targets.debian.directory import read_manifest
from stapy.targets.debian.fetched import FetchedKernel
from stapy.targets.kernel.search_paths import installation_root, installed_tree
from stapy.targets.kernel.tree import RunningKernel, TreeKernel
from stapy.targets.names import file_of, is_path
from stapy.targets.target import Kernel, Target

if TYPE_CHECKING:
    from stapy.targets.board.facts import BoardFacts


def select_target(
    reporter: Reporter,
    *,
    name: str | None = None,
    release: str | None = None,
    architecture: str | None = None,
    cross_compile: str | None = None,
    sysroot: Path | None = None,
) -> Target:
    """The target that --target, -r, -a, -B CROSS_COMPILE= and --sysroot describe."""
    wanted = None if architecture is None else architecture_named(architecture)
    if sysroot is not None:
        sysroot = _checked_sysroot(sysroot)
    if name is not None and release is not None:
        raise StapyError(
            "conflicting-target",
            f"--target {name} and -r {release} each name a kernel",
            hint="give only one of them",
        )

    if name is not None:
        target = _named_target(name, sysroot, reporter)
    elif release is not None and (sysroot or release != os.uname().release):
        target = _tree_target(release, sysroot)
    elif wanted in (None, _running_architecture()):
        target = _this_machine(sysroot)
    else:
        assert wanted
        target = _target(wanted.name, wanted, wanted, _UnnamedKernel(wanted))

    if wanted not in (None, target.architecture):
        raise StapyError(
            "architecture-mismatch",
            f"-a asks for {architecture}, but the kernel of {target.name} "
            f"is for {target.architecture.name}",
            hint=f"leave out -a, or name a kernel that was built for {architecture}",
        )
    if cross_compile is not None:
        byte_order.check_toolchain(cross_compile)
        target = target._replace(cross_compile=cross_compile)
        if target.user_architecture is target.architecture:
            target = target._replace(user_cross_compile=cross_compile)
    return target._replace(sysroot=sysroot or target.sysroot)


def target_of_board(facts: BoardFacts, sysroot: Path | None = None) -> Target:
    """Returns a target for a board that has no kernel tree. It serves BPF and the user runtime."""
    from stapy.targets.kernel.from_board import Observation, ObservedKernel

    name = str(facts.destination)
    seen = Observation(
        name, facts.architecture, facts.release, facts.build_id, facts.config_text, facts.btf
    )
    kernel = ObservedKernel(seen, roots=[sysroot] if sysroot else [])
    target = _target(name, facts.architecture, facts.user_architecture, kernel)
    return target._replace(sysroot=sysroot)


def _target(
    name: str, architecture: Architecture, user_architecture: Architecture, kernel: Kernel
) -> Target:
    prefixes = default_prefix(architecture), default_prefix(user_architecture)
    return Target(name, architecture, user_architecture, kernel, *prefixes)


def _running_architecture() -> Architecture:
    return architecture_named(os.uname().machine)


def _named_target(name: str, sysroot: Path | None, reporter: Reporter) -> Target:
    if file := file_of(name):
        from stapy.targets.added.target import added_target

        own_name = None if is_path(name) else name
        return added_target(file, reporter, name=own_name, sysroot=sysroot)
    builtin = builtin_target_named(name)
    kernel = FetchedKernel(builtin, reporter)
    target = _target(name, builtin.architecture, builtin.user_architecture, kernel)
    return target._replace(machine=kernel)


def _this_machine(sysroot: Path | None) -> Target:
    kernel = RunningKernel(sysroot)
    target = _target("this machine", _running_architecture(), host_architecture(), kernel)
    return target._replace(is_this_machine=True)


def _tree_target(release: str, sysroot: Path | None) -> Target:
    roots = [sysroot] if sysroot else []
    if "/" in release or release in (".", ".."):
        tree = Path(os.path.realpath(release))
        if not os.path.isdir(tree):
            raise StapyError(
                "missing-kernel-tree",
                f"there is no kernel tree at {release}",
                hint="give -r the directory in which the kernel was built, or its headers",
            )
    else:
        tree = _tree_of_release(release, [*roots, Path("/")])
        if tree == installed_tree(release, [Path("/")]):
            roots.append(Path("/"))

    root = installation_root(tree)
    manifest = read_manifest(root) if root else None
    kernel = TreeKernel(tree, roots, bytes.fromhex(manifest.build_id) if manifest else None)
    if _may_be_running(kernel):
        return _this_machine(sysroot)._replace(name=str(tree), kernel=kernel)
    return _target(str(tree), kernel.architecture, kernel.architecture, kernel)


def _tree_of_release(release: str, roots: list[Path]) -> Path:
    if tree := installed_tree(release, roots):
        return tree
    places = " or ".join(str(root / "lib/modules" / release / "build") for root in roots)
    raise StapyError(
        "missing-kernel-tree",
        f"the headers of the kernel '{release}' are not installed: there is no {places}",
        hint=f"write -r ./{release} to mean the directory of that name"
        if os.path.isdir(release)
        else f"install them (on Debian, linux-headers-{release}), or give -r a build tree's path",
    )


def _may_be_running(kernel: TreeKernel) -> bool:
    """The release cannot prove it, so the runner compares build-ids before it arms anything."""
    return kernel.architecture is _running_architecture() and kernel.release == os.uname().release


def _checked_sysroot(sysroot: Path) -> Path:
    if not os.path.isdir(sysroot):
        raise StapyError(
            "missing-sysroot",
            f"the sysroot {sysroot} is not a directory",
            hint="give --sysroot the directory that holds a copy of the target's files",
        )
    return sysroot.resolve()


class _UnnamedKernel:
    """What -a alone gives for another architecture: enough for passes that need no kernel."""

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture

    @property
    def _unknown(self) -> NoReturn:
        raise StapyError(
            "no-kernel-named",
            f"-a {self._architecture.name} does not say which kernel to build for",
            hint="add -r with the kernel's build tree, or use --target (see `stapy target list`)",
        )

    release = config = tree = make_arguments = build_id = vmlinux = _unknown
    module_names = module_file = module_debug_paths = btf = boot_image = _unknown
    needs_download_for_vmlinux = False
