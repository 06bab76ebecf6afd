"""How QEMU boots the kernel of an added target."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from stapy.arch.architecture import Architecture
from stapy.arch.qemu_board import Board
from stapy.diagnostics import Reporter, StapyError
from stapy.errors import UnbootableError
from stapy.support.paths import targets_directory
from stapy.targets.added.target_file import TargetFile
from stapy.targets.debian.builtin import BUILTIN_TARGETS, usual_board
from stapy.targets.debian.directory import BUSYBOX
from stapy.targets.kernel import boot_images
from stapy.targets.kernel.tree import TreeKernel

_FOR_INIT = "BLK_DEV_INITRD BINFMT_ELF PROC_FS SYSFS DEVTMPFS PRINTK SIGNALFD VIRTIO_CONSOLE"


class AddedMachine:
    """The QEMU board, boot image, BusyBox and modules for a guest of an added target."""

    def __init__(
        self,
        described: TargetFile,
        kernel: TreeKernel,
        image: Path,
        user_architecture: Architecture,
        reporter: Reporter,
    ) -> None:
        self._described = described
        self._kernel = kernel
        self._image = image
        self._user_architecture = user_architecture
        self._reporter = reporter

    @cached_property
    def board(self) -> Board:
        described, kernel = self._described, self._kernel
        board = usual_board(kernel.architecture, kernel.config)
        if missing := [each for each in self._needed_options(board) if each not in kernel.config]:
            raise UnbootableError(
                "unbootable-kernel",
                f"a guest needs {', '.join(missing)}, and the kernel of {described.name} "
                "was built without",
                hint="build the kernel with those, or run on the board itself with --remote",
            )
        return board._replace(
            machine=described.qemu_machine or board.machine,
            processor=described.qemu_cpu or board.processor,
            kernel_arguments=(*board.kernel_arguments, *described.qemu_kernel_arguments),
        )

    def _needed_options(self, board: Board) -> list[str]:
        names = [*_FOR_INIT.split(), "VIRTIO_PCI" if board.virtio_bus == "pci" else "VIRTIO_MMIO"]
        if not self._described.qemu_machine:
            names += self._kernel.architecture.board_options
        if self._user_architecture is not self._kernel.architecture:
            names.append("COMPAT")
        return [f"CONFIG_{name}" for name in names]

    @cached_property
    def boot_image(self) -> Path:
        image, name = self._image, self._described.name
        hint = "build the kernel's image again, or correct boot_image in the target's file"
        if not image.is_file():
            message = f"the boot image of the target {name} is not there: {image}"
            raise StapyError("missing-target-part", message, hint=hint)
        if boot_images.boot_image_build_id(image) not in (None, self._kernel.build_id):
            message = f"{image} is not from the build that the target {name} describes"
            raise StapyError("mismatched-kernel", message, hint=hint)
        return image

    @cached_property
    def busybox(self) -> Path:
        for target in BUILTIN_TARGETS:
            path = targets_directory() / target.name / BUSYBOX
            if target.user_architecture is self._user_architecture and path.exists():
                return path
        from stapy.targets.debian.fetch import fetch_busybox

        return fetch_busybox(self._user_architecture, self._reporter)

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        from stapy.targets.kernel.module_store import in_loading_order

        kernel = self._kernel
        files = {name: kernel.module_file(name) for name in kernel.module_names}
        return in_loading_order(
            names,
            {name: str(path) for name, path in files.items()},
            kernel.built_in_modules,
            lambda path: Path(path).read_bytes(),
        )
