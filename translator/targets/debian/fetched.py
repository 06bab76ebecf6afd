"""The kernel of a built-in target, which is fetched on first use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from stapy.arch.qemu_board import Board
from stapy.diagnostics import Reporter
from stapy.support import store
from stapy.support.paths import targets_directory
from stapy.targets.debian.builtin import BuiltinTarget
from stapy.targets.debian.directory import BUSYBOX, MODULES, TargetManifest, read_manifest
from stapy.targets.kernel.tree import TreeKernel


class FetchedKernel:
    """Both the `Kernel` and the `Machine` of a built-in target."""

    def __init__(self, target: BuiltinTarget, reporter: Reporter) -> None:
        self._target = target
        self._reporter = reporter
        self.root = targets_directory() / target.name
        if target.version:
            current = read_manifest(self.root)
            if not current or current.version != target.version:
                self.root = self.root.with_name(target.full_name)

    @cached_property
    def manifest(self) -> TargetManifest:
        if manifest := read_manifest(self.root):
            return manifest
        from stapy.targets.debian.fetch import fetch_target

        return fetch_target(self._target, self.root, self._reporter)

    @property
    def release(self) -> str:
        return self.manifest.release

    @cached_property
    def config(self) -> Mapping[str, str]:
        return TreeKernel(self.tree).config

    @property
    def tree(self) -> Path:
        return self.root / self.manifest.tree

    @property
    def make_arguments(self) -> tuple[str, ...]:
        return ()

    @property
    def build_id(self) -> bytes | None:
        return bytes.fromhex(self.manifest.build_id) or None

    @property
    def vmlinux(self) -> Path:
        path = self.root / self.manifest.vmlinux
        if not path.exists():
            from stapy.targets.debian.fetch import fetch_vmlinux

            fetch_vmlinux(self.manifest, self.root, self._reporter)
        return path

    @property
    def needs_download_for_vmlinux(self) -> bool:
        return not (self.root / self.manifest.vmlinux).exists()

    @cached_property
    def btf(self) -> Path | None:
        from stapy.targets.kernel.btf_files import btf_of_boot_image

        has_btf = "CONFIG_DEBUG_INFO_BTF" in self.config
        return btf_of_boot_image(self.boot_image, self.build_id) if has_btf else None

    @cached_property
    def module_names(self) -> Sequence[str]:
        from stapy.targets.kernel.module_store import module_paths

        return sorted(module_paths(self._file(MODULES)))

    def module_file(self, name: str) -> Path:
        build = self.manifest.debug_package["sha256"][:16]
        return store.MODULES.file(f"{build}/{name}.ko", lambda: self.modules([name])[name])

    def module_debug_paths(self, names: Sequence[str]) -> Mapping[str, Sequence[Path]]:
        paths = {name: self.root / self.manifest.debug_module(name) for name in names}
        if missing := [name for name, path in paths.items() if not path.exists()]:
            from stapy.targets.debian.fetch import fetch_debug_modules

            fetch_debug_modules(self.manifest, self.root, missing, self._reporter)
        return {name: [path] for name, path in paths.items()}

    @property
    def board(self) -> Board:
        return self._target.board

    @property
    def boot_image(self) -> Path:
        return self.root / self.manifest.boot_image

    @property
    def busybox(self) -> Path:
        return self._file(BUSYBOX)

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        from stapy.targets.kernel.module_store import read_modules

        return read_modules(self._file(MODULES), names)

    def _file(self, name: str) -> Path:
        _ = self.manifest
        return self.root / name
