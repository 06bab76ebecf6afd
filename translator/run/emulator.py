"""The QEMU process: its command line, its life and its log."""

from __future__ import annotations

import fcntl
import os
import shlex
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import NamedTuple

from stapy.arch.qemu_board import Board
from stapy.diagnostics import Reporter, StapyError
from stapy.run.channel import Channel
from stapy.run.monitor import Monitor
from stapy.run.options import GuestOptions
from stapy.support.child_processes import dying_with_us
from stapy.targets.target import Machine

_LOG_LINES = 40
_LOG_BYTES = 1 << 22
_FAULT_SIGNS = (
    *("Kernel panic", "BUG", "Oops", "Unable to handle", "int3: "),
    *("RIP: 0010:", "pc : ", "PC is at "),
)

_KERNEL_ARGUMENTS = (
    "rdinit=/.stapy/init",
    # Restart at once, which -no-reboot turns into QEMU's exit.
    "panic=-1",
    # The console is slow to emulate, so it gets only warnings and worse.
    "loglevel=5",
    "cryptomgr.notests",
)


class BootPlan(NamedTuple):
    """All that decides what a guest is like when it has booted."""

    machine: Machine
    initramfs: bytes
    options: GuestOptions

    def hardware(self, *, use_kvm: bool) -> list[str]:
        """QEMU's arguments for the machine, its processors, its memory and its ports."""
        board, options = self.machine.board, self.options
        # Left to itself, QEMU has a thread for each processor. Between threads it can miss a
        # change to running code, such as a probe.
        emulation = "tcg" if options.parallel or board.stops_to_patch else "tcg,thread=single"
        return [
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
            *("-machine", board.machine, "-accel", "kvm" if use_kvm else emulation),
            *("-cpu", "host" if use_kvm else board.processor),
            *("-smp", str(options.cpus), "-m", str(options.memory_megabytes)),
            *("-serial", "chardev:console"),
            # Each possible port costs the guest two queues to set up.
            *("-device", f"virtio-serial-{board.virtio_bus},max_ports=2"),
            *("-device", "virtserialport,chardev=stapy,name=stapy"),
        ]

    def shares(self) -> list[str]:
        """QEMU's arguments for the shared directories."""
        device = f"virtio-9p-{self.machine.board.virtio_bus}"
        access = "security_model=none,readonly=on,multidevs=remap"
        arguments = []
        for number, share in enumerate(self.options.shares):
            path = str(share.host.absolute()).replace(",", ",,")
            arguments += ["-fsdev", f"local,id=share{number},path={path},{access}"]
            arguments += ["-device", f"{device},fsdev=share{number},mount_tag=share{number}"]
        return arguments

    def kernel_command_line(self) -> str:
        for_board = self.machine.board.kernel_arguments
        return " ".join((*_KERNEL_ARGUMENTS, *for_board, *self.options.kernel_arguments))


class Emulator:
    """A running QEMU. Its files are in memory, so that nothing is left however stapy ends."""

    def __init__(
        self,
        launch: BootPlan,
        reporter: Reporter,
        *,
        use_kvm: bool = False,
        saved_state: int | None = None,
    ) -> None:
        self._name = launch.machine.board.emulator
        with ExitStack() as kept, ExitStack() as handed_over:
            self._log = _memory_file("console", kept)
            fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
            initramfs = _memory_file("initramfs", handed_over)
            os.write(initramfs, launch.initramfs)
            ours, port = _socket_pair(handed_over)
            self.channel = Channel(ours)
            kept.callback(self.channel.close)
            ours, monitor = _socket_pair(handed_over)
            self.monitor = Monitor(ours)
            kept.callback(self.monitor.close)

            inherited = [initramfs, port, monitor]
            command = [
                find_emulator(launch.machine.board),
                *("-chardev", "file,id=console,path=/proc/self/fd/1,append=on"),
                *("-chardev", f"socket,id=stapy,fd={port}"),
                *("-chardev", f"socket,id=control,fd={monitor}", "-mon", "control,mode=control"),
                *launch.hardware(use_kvm=use_kvm),
                *launch.shares(),
                *("-kernel", str(launch.machine.boot_image)),
                *("-initrd", f"/proc/self/fd/{initramfs}"),
                *("-append", launch.kernel_command_line()),
                *launch.options.qemu_arguments,
            ]
            if saved_state is not None:
                command += ["-incoming", f"fd:{saved_state}"]
                inherited.append(saved_state)
            reporter.detail(shlex.join(command))

            # QEMU dies with the thread that starts it, and the caller's may end before the guest.
            parent = kept.enter_context(ThreadPoolExecutor(max_workers=1))
            self._process = parent.submit(
                subprocess.Popen,
                dying_with_us(command),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=inherited,
                # Out of reach of the terminal's Ctrl-C.
                start_new_session=True,
            ).result()
            self._resources = kept.pop_all()

    def stop(self) -> None:
        # The guest has no disk, so there is nothing to shut down in good order.
        self._process.kill()
        self._process.wait()
        self._resources.close()

    def cause_of_death(self) -> StapyError:
        """The error that explains why QEMU has gone: a panic, its own failure, or a shutdown."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        if any("Kernel panic" in line for line in self._log_lines()):
            return self.failure(
                "guest-panic",
                "the guest's kernel panicked",
                "unless a --vm-kernel-arg, the command or embedded C did this, report it as a bug",
            )
        if status := self._process.returncode:
            ending = f"was killed by signal {-status}" if status < 0 else "failed"
            return self.failure(
                "qemu-failed",
                f"{self._name} {ending}",
                "check any --vm-arg and --vm-cpus; -v shows QEMU's command line",
            )
        return self.failure(
            "guest-stopped",
            "the guest stopped before its command had ended",
            "check any --vm-kernel-arg, and that the command does not shut the guest down",
        )

    def failure(self, code: str, cause: str, hint: str) -> StapyError:
        """An error that ends with the last of what the kernel and QEMU have said."""
        lines = self._log_lines() or ["(nothing was logged)"]
        # A register dump would push the line that names the fault out of the tail.
        faults = [line for line in lines[:-_LOG_LINES] if any(s in line for s in _FAULT_SIGNS)]
        faults[5:-5] = []  # The first are the cause, and a stuck processor then repeats itself.
        shown = [*faults, *(["..."] if faults else []), *lines[-_LOG_LINES:]]
        return StapyError(code, "\n  ".join([f"{cause}; the boot log ends:", *shown]), hint=hint)

    def _log_lines(self) -> list[str]:
        start = max(0, os.fstat(self._log).st_size - _LOG_BYTES)
        text = os.pread(self._log, _LOG_BYTES, start).decode(errors="replace")
        return [line for line in text.splitlines() if line.strip()]


def find_emulator(board: Board) -> str:
    """The path of the QEMU for `board`. Raises `missing-qemu` if it is not installed."""
    if path := shutil.which(board.emulator):
        return path
    raise StapyError(
        "missing-qemu",
        f"running a guest needs {board.emulator}, which is not installed",
        hint=f"install it (on Debian: apt install {board.emulator_package})",
    )


def _memory_file(name: str, owner: ExitStack) -> int:
    descriptor = os.memfd_create(name)
    owner.callback(os.close, descriptor)
    return descriptor


def _socket_pair(owner: ExitStack) -> tuple[socket.socket, int]:
    """Our end, and the descriptor of QEMU's, which `owner` will close."""
    ours, theirs = socket.socketpair()
    return ours, owner.enter_context(theirs).fileno()
