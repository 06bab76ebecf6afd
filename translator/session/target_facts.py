"""What `stapy target show` says of a target. Nothing is downloaded for it."""

from __future__ import annotations

import shlex
from collections.abc import Callable

from stapy.arch.qemu_board import Board
from stapy.diagnostics import Reporter, StapyError
from stapy.targets.debian.builtin import builtin_target_named
from stapy.targets.debian.directory import read_manifest
from stapy.targets.debian.fetched import FetchedKernel
from stapy.targets.names import file_of
from stapy.targets.select import select_target

Fact = str | int | None


def builtin_facts(name: str, reporter: Reporter) -> dict[str, Fact]:
    """The facts of a built-in target. Those of its kernel are None until it is fetched."""
    builtin = builtin_target_named(name)
    target = select_target(reporter, name=name)
    kernel = FetchedKernel(builtin, reporter)
    manifest = read_manifest(kernel.root)
    vmlinux = kernel.root / manifest.vmlinux if manifest else None
    return {
        "name": name,
        "description": builtin.summary,
        "suite": builtin.suite,
        "architecture": target.architecture.name,
        "user_architecture": target.user_architecture.name,
        "cross_compile": target.cross_compile,
        "user_cross_compile": target.user_cross_compile,
        "qemu": _qemu_command(builtin.board),
        "fetched": manifest is not None,
        "release": manifest.release if manifest else None,
        "package_version": manifest.version if manifest else None,
        "build_id": manifest.build_id if manifest else None,
        "directory": str(kernel.root) if manifest else None,
        "tree": str(kernel.tree) if manifest else None,
        "boot_image": str(kernel.boot_image) if manifest else None,
        "vmlinux": str(vmlinux) if vmlinux and vmlinux.exists() else None,
    }


def added_facts(name: str, reporter: Reporter) -> dict[str, Fact]:
    """The facts of a target that a file describes. What it lacks is None."""
    from stapy.build.signing import can_sign
    from stapy.targets.added.target_file import read_target_file

    path = file_of(name)
    assert path
    described, target = read_target_file(path), select_target(reporter, name=name)
    kernel, machine = target.kernel, target.machine
    return {
        "name": target.name,
        "description": described.description,
        "file": str(path.absolute()),
        "architecture": target.architecture.name,
        "user_architecture": target.user_architecture.name,
        "cross_compile": target.cross_compile,
        "user_cross_compile": target.user_cross_compile,
        "user_flags": shlex.join(target.user_flags),
        "qemu": _if_any(lambda: machine and _qemu_command(machine.board)),
        "release": kernel.release,
        "build_id": kernel.build_id.hex() if kernel.build_id else None,
        "page_size": described.page_size,
        "tree": _if_any(lambda: kernel.tree),
        "boot_image": _if_any(lambda: machine and machine.boot_image),
        "vmlinux": _if_any(lambda: kernel.vmlinux),
        "btf": _if_any(lambda: kernel.btf),
        "sysroot": _if_any(lambda: target.sysroot),
        "signs_modules": can_sign(target),
    }


def _if_any(find: Callable[[], object]) -> str | None:
    try:
        return str(found) if (found := find()) else None
    except StapyError:
        return None


def _qemu_command(board: Board) -> str:
    return f"{board.emulator} -M {board.machine} -cpu {board.processor}"
