"""Whether to try KVM.

Inside some virtual machines it accepts a guest and then hardly runs it. Only a boot shows that,
so a failed one is remembered.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from stapy.arch.architectures import host_architecture
from stapy.support.paths import targets_directory
from stapy.targets.target import Target

_KVM_CREATE_VM = 0xAE01


def may_work(target: Target) -> bool:
    """Whether KVM can create a guest for `target`, and has not failed since the host booted."""
    if target.architecture is not host_architecture() or os.environ.get("STAPY_KVM") == "0":
        return False
    try:
        if _failure_record().exists():
            return False
        with open("/dev/kvm", "r+b", buffering=0) as device:
            os.close(fcntl.ioctl(device, _KVM_CREATE_VM, 0))
    except OSError:
        return False
    return True


def remember_failure() -> None:
    """Records that a boot with KVM failed, until this machine restarts."""
    with suppress(OSError):
        for outdated in targets_directory().glob(".no-kvm-*"):
            outdated.unlink()
        _failure_record().touch()


def _failure_record() -> Path:
    """It holds until this machine restarts."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return targets_directory() / f".no-kvm-{boot}"
