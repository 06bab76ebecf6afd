"""Bringing a guest up by the quickest way that works: KVM, a snapshot, or an emulated boot."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stapy.build.cache import digest, stamp
from stapy.build.programs import build_program
from stapy.diagnostics import Reporter, StapyError
from stapy.run import kvm
from stapy.run.emulator import BootPlan, Emulator, find_emulator
from stapy.run.filesystem import GuestFiles
from stapy.run.monitor import MonitorError
from stapy.run.options import GuestOptions
from stapy.run.snapshots import Snapshot
from stapy.support.paths import RUNTIME
from stapy.targets.target import Machine, Target

BUSYBOX = "/usr/bin/busybox"

_KVM_BOOT_SECONDS = 5.0


def add_system_files(
    files: GuestFiles, target: Target, machine: Machine, options: GuestOptions, reporter: Reporter
) -> None:
    """Adds what a guest needs to boot: its init, BusyBox and the kernel's modules."""
    sources = sorted((RUNTIME / "guest").glob("*.c"))
    init = build_program(target, "guest-init", sources, reporter)
    files.add_content("/.stapy/init", init.read_bytes(), 0o755)
    files.add_content(BUSYBOX, machine.busybox.read_bytes(), 0o755)
    transport = "virtio_pci" if machine.board.virtio_bus == "pci" else "virtio_mmio"
    sharing = ("9pnet_virtio", "9p") if options.shares else ()
    names = (transport, "virtio_console", *sharing, *options.modules)
    for number, (name, module) in enumerate(machine.modules(names).items()):
        files.add_content(f"/.stapy/{number:04}-{name}.ko", module)


def bring_up(target: Target, launch: BootPlan, reporter: Reporter) -> Emulator:
    """Boots or resumes a guest, and returns once its init is waiting for the first frame."""
    limit = launch.options.boot_time_limit
    try_kvm = kvm.may_work(target)
    if try_kvm:
        with suppress(StapyError):
            return _boot(Emulator(launch, reporter, use_kvm=True), min(limit, _KVM_BOOT_SECONDS))
        reporter.detail("the guest did not boot with KVM, so it will be emulated")
    emulator = _emulate(target, launch, reporter)
    if try_kvm:
        kvm.remember_failure()
    return emulator


def _emulate(target: Target, launch: BootPlan, reporter: Reporter) -> Emulator:
    limit = launch.options.boot_time_limit
    # The user's arguments may add devices whose state is outside QEMU.
    if launch.options.qemu_arguments or not launch.options.use_snapshot:
        return _boot(Emulator(launch, reporter), limit)

    # A kernel patches its code as it boots, so that is done in one thread.
    serial = launch._replace(options=launch.options._replace(parallel=False))
    snapshot = Snapshot(f"{target.name}-{_snapshot_key(serial)}")
    if emulator := _resume(snapshot, launch, reporter):
        return emulator

    emulator = _boot(Emulator(serial, reporter), limit)
    with _stopped_on_error(emulator):
        snapshot.save(emulator.monitor)
    if not launch.options.parallel:
        return emulator
    emulator.stop()
    return _resume(snapshot, launch, reporter) or _boot(Emulator(launch, reporter), limit)


def _resume(snapshot: Snapshot, launch: BootPlan, reporter: Reporter) -> Emulator | None:
    if state := snapshot.open():
        with suppress(MonitorError), state:
            emulator = Emulator(launch, reporter, saved_state=state.fileno())
            with _stopped_on_error(emulator):
                emulator.monitor.resume()
            return emulator
        snapshot.discard()
    return None


def _boot(emulator: Emulator, limit: float) -> Emulator:
    with _stopped_on_error(emulator):
        try:
            emulator.channel.receive(time.monotonic() + limit)
        except TimeoutError:
            raise emulator.failure(
                "guest-boot-timeout",
                f"the guest did not come up within {limit:g} s",
                "check any --vm-arg and --vm-kernel-arg, or try when this machine is less busy",
            ) from None
        except EOFError:
            raise emulator.cause_of_death() from None
    return emulator


@contextmanager
def _stopped_on_error(emulator: Emulator) -> Iterator[None]:
    try:
        yield
    except BaseException:
        emulator.stop()
        raise


def _snapshot_key(launch: BootPlan) -> str:
    """Shares are mounted later, so which directories they are does not matter."""
    machine, options = launch.machine, launch.options
    return digest(
        stamp(Path(find_emulator(machine.board))),
        stamp(machine.boot_image),
        launch.initramfs,
        launch.hardware(use_kvm=False),
        launch.kernel_command_line(),
        len(options.shares),
    )
