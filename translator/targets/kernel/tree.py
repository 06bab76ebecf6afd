"""Kernels that are already on this disk: a build tree or headers, and the running kernel."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from stapy.arch import byte_order
from stapy.arch.architecture import Architecture
from stapy.arch.architectures import ARCHITECTURES
from stapy.diagnostics import StapyError
from stapy.elf.file import build_id_in_notes
from stapy.errors import MissingHeadersError, MissingVmlinuxError
from stapy.targets.kernel import boot_images, search_paths
from stapy.targets.kernel.search_paths import installation_root as installation_root
from stapy.targets.kernel.search_paths import installed_tree as installed_tree

_BUILT_FILES = ("Makefile", "include/generated/autoconf.h", "Module.symvers")
_BUILD_HINT = "run `make` there first; `make modules_prepare` alone does not write Module.symvers"


class Extras(NamedTuple):
    """What a target's file says of a kernel, besides where its tree is."""

    vmlinux: Path | None = None
    boot_image: Path | None = None
    make_arguments: tuple[str, ...] = ()


class TreeKernel:
    """The kernel that a tree was built for. Its other files may be installed under `roots`."""

    def __init__(
        self,
        directory: Path,
        roots: Iterable[Path] = (),
        build_id: bytes | None = None,
        extras: Extras | None = None,
    ) -> None:
        self._extras = extras or Extras()
        self._directory = directory
        self._other_roots = tuple(roots)
        self._known_build_id = build_id

    @cached_property
    def architecture(self) -> Architecture:
        text = "\n" + self._config_text
        byte_order.check_config(text, f"the kernel in {self._directory}")
        for architecture in ARCHITECTURES:
            if f"\n{architecture.config_symbol}=y" in text:
                return architecture
        raise StapyError(
            "unknown-architecture",
            f"the kernel in {self._directory} is for a processor that stapy cannot build for",
            hint="use a kernel for one of " + ", ".join(known.name for known in ARCHITECTURES),
        )

    @cached_property
    def release(self) -> str:
        # Debian's include/config/kernel.release holds the upstream version instead.
        header = "include/generated/utsrelease.h"
        with suppress(OSError):
            if match := re.search(r'UTS_RELEASE "(.+)"', _read(self._directory / header)):
                return match[1]
        raise self._unbuilt(header)

    @cached_property
    def config(self) -> Mapping[str, str]:
        return parse_config(self._config_text)

    @cached_property
    def tree(self) -> Path:
        for name in _BUILT_FILES:
            if not (self._directory / name).is_file():
                raise self._unbuilt(name)
        return self._directory

    @property
    def make_arguments(self) -> tuple[str, ...]:
        # A module's BTF takes pahole and a vmlinux in the tree, and nothing here would read it.
        return ("CONFIG_DEBUG_INFO_BTF_MODULES=", *self._extras.make_arguments)

    @cached_property
    def build_id(self) -> bytes | None:
        return self._known_build_id or self.trees_build_id

    @cached_property
    def trees_build_id(self) -> bytes | None:
        """The build-id that the kernel's files have, whatever was given to the constructor."""
        return next(filter(None, self._build_ids_of_files()), None)

    @property
    def boot_image(self) -> Path | None:
        """The first boot image that exists and is not from another build."""
        for image in filter(os.path.isfile, self._boot_images()):
            if boot_images.boot_image_build_id(image) in (None, self.build_id):
                return image
        return None

    @cached_property
    def vmlinux(self) -> Path:
        faults, damaged = [], []
        for path in filter(os.path.isfile, self._vmlinux_places()):
            if not os.access(path, os.R_OK):
                faults.append(f"{path} is not readable")
            elif not boot_images.is_sound(path):
                damaged.append(path)
            elif not boot_images.has_dwarf(path):
                faults.append(f"{path} has no DWARF")
            elif self.build_id and boot_images.vmlinux_build_id(path) != self.build_id:
                faults.append(f"{path} is from another build")
            else:
                return path
        if damaged:
            raise StapyError(
                "bad-debuginfo",
                f"{damaged[0]} is truncated or corrupt",
                hint="copy, install or build the file again, or do without it: --without dwarf",
            )
        raise MissingVmlinuxError(
            "missing-debuginfo",
            "; ".join([f"there is no debug information for the kernel {self.release}", *faults]),
            hint=f"install it (on Debian, linux-image-{self.release}-dbg; for a built-in target, "
            "`stapy target fetch NAME --debuginfo`), or build the kernel with CONFIG_DEBUG_INFO",
        )

    @property
    def needs_download_for_vmlinux(self) -> bool:
        return False

    @cached_property
    def btf(self) -> Path | None:
        from stapy.targets.kernel.btf_files import btf_of_boot_image

        if "CONFIG_DEBUG_INFO_BTF" not in self.config:
            return None
        for path in self._vmlinux_places():
            # Headers may come with a vmlinux that has been cut down to its BTF.
            is_trusted = path.parent == self._directory and not boot_images.vmlinux_build_id(path)
            if boot_images.has_btf(path) and (
                is_trusted or boot_images.vmlinux_build_id(path) == self.build_id
            ):
                return path
        found = (btf_of_boot_image(image, self.build_id) for image in self._boot_images())
        return next(filter(None, found), None)

    @property
    def module_names(self) -> Sequence[str]:
        return sorted(self._module_files)

    @property
    def built_in_modules(self) -> set[str]:
        for directory in (self._directory, *self._installed_modules("")):
            with suppress(OSError):
                paths = _read(directory / "modules.builtin").split()
                return {search_paths.module_name(path) for path in paths}
        return set()

    def module_file(self, name: str) -> Path:
        return self._module_files[name][0]

    def module_debug_paths(self, names: Sequence[str]) -> Mapping[str, Sequence[Path]]:
        debug_files = search_paths.modules_under(self._installed_modules("usr/lib/debug"))
        return {name: [*self._module_files[name], *debug_files.get(name, ())] for name in names}

    @cached_property
    def _module_files(self) -> dict[str, list[Path]]:
        """Those that were built in the tree, and then those that are installed."""
        files = search_paths.modules_under(self._installed_modules(""))
        with suppress(OSError):
            for line in _read(self._directory / "modules.order").split():
                # Kernels have listed these as kernel/NAME.ko, as NAME.ko, and as NAME.o.
                for name in (line, line.removeprefix("kernel/")):
                    if (path := (self._directory / name).with_suffix(".ko")).is_file():
                        files.setdefault(search_paths.module_name(path.name), []).insert(0, path)
        return files

    def _installed_modules(self, prefix: str) -> list[Path]:
        return search_paths.under(
            [root / prefix for root in self._roots()], search_paths.MODULES, self.release
        )

    @cached_property
    def _config_text(self) -> str:
        try:
            return _read(self._directory / ".config")
        except OSError:
            raise StapyError(
                "unconfigured-kernel-tree",
                f"the kernel tree {self._directory} was never configured or built: "
                "it has no readable .config",
                hint="configure and build the kernel there; if it was built with O=DIR, name DIR",
            ) from None

    def _roots(self) -> list[Path]:
        own_root = installation_root(self._directory)
        return list(dict.fromkeys([*([own_root] if own_root else []), *self._other_roots]))

    def _build_ids_of_files(self) -> Iterator[bytes | None]:
        """The most trustworthy first: a file that is merely named for the release may be stale."""
        yield boot_images.vmlinux_build_id(self._directory / "vmlinux")
        if self._extras.vmlinux:
            yield boot_images.vmlinux_build_id(self._extras.vmlinux)
        yield from map(boot_images.boot_image_build_id, self._boot_images())
        yield from map(boot_images.vmlinux_build_id, self._vmlinux_places())

    def _boot_images(self) -> Iterator[Path]:
        if self._extras.boot_image:
            yield self._extras.boot_image
        yield from search_paths.built_images(self._directory, self.architecture)
        yield from search_paths.under(self._roots(), search_paths.BOOT_IMAGES, self.release)

    def _vmlinux_places(self) -> Iterator[Path]:
        if self._extras.vmlinux:
            yield self._extras.vmlinux
        yield self._directory / "vmlinux"
        yield from search_paths.under(self._roots(), search_paths.VMLINUXES, self.release)

    def _unbuilt(self, missing: str) -> StapyError:
        return StapyError(
            "unbuilt-kernel-tree",
            f"the kernel tree {self._directory} was never built: it has no {missing}",
            hint=_BUILD_HINT,
        )


class RunningKernel(TreeKernel):
    """This machine's kernel, of which much is known even when its headers are not installed."""

    def __init__(self, sysroot: Path | None = None) -> None:
        roots = [sysroot, Path("/")] if sysroot else [Path("/")]
        directory = installed_tree(self.release, roots)
        super().__init__(directory or Path("/lib/modules", self.release, "build"), roots)

    @cached_property
    def release(self) -> str:
        return os.uname().release

    @cached_property
    def tree(self) -> Path:
        if not self._directory.is_dir():
            raise self._missing_headers()
        return super().tree

    @cached_property
    def build_id(self) -> bytes | None:
        try:
            return build_id_in_notes(Path("/sys/kernel/notes").read_bytes())
        except OSError:
            return None

    @cached_property
    def btf(self) -> Path | None:
        path = Path("/sys/kernel/btf/vmlinux")
        return path if os.access(path, os.R_OK) else None

    @cached_property
    def _config_text(self) -> str:
        for path in (self._directory / ".config", Path(f"/boot/config-{self.release}")):
            with suppress(OSError):
                return _read(path)
        import gzip

        with suppress(OSError):
            return os.fsdecode(gzip.decompress(Path("/proc/config.gz").read_bytes()))
        raise self._missing_headers()

    def _missing_headers(self) -> StapyError:
        return MissingHeadersError(
            "missing-kernel-headers",
            f"the headers of the running kernel are not installed: there is no {self._directory}",
            hint=f"install them (on Debian, linux-headers-{self.release}), name a build tree with "
            "-r, or run in a guest with --target NAME --vm",
        )


def parse_config(text: str) -> dict[str, str]:
    """Returns the options that a .config sets, by their full names, with strings unquoted."""
    found = re.findall(r"^(CONFIG_\w+)=(.*\S|)", text, re.MULTILINE)
    return {
        name: re.sub(r"\\(.)", r"\1", value[1:-1]) if value.startswith('"') else value
        for name, value in found
    }


def _read(path: Path) -> str:
    """An editor or a checkout may have given it a byte-order mark, or other line ends."""
    return path.read_text("utf-8-sig", "surrogateescape")
