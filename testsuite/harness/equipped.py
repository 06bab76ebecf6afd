"""Guests with two disks, an NFS mount and a dummy network device, for the kernel's events."""

import re
from contextlib import contextmanager

from harness.cases import CASES
from harness.running import AMD64, Guests
from stapy.diagnostics import StapyError

FAMILIES = CASES / "families"
SCENES = FAMILIES / "scenes.c"
# An emulated CPU may hold a lock for as long as the host keeps it waiting.
PATIENCE = ("-DSTP_NO_OVERLOAD", "-DMAXSKIPPED=1000000")
_MODULES = ("virtio_scsi", "sd_mod", "virtio_blk", "dummy", "nfsd", "nfsv3", "nfsv4")


def _check_clean_but_for_nfsdcld(guest):
    """Newer NFS servers warn that this daemon is absent, and then do without it."""
    try:
        guest.check_clean()
    except StapyError as error:
        _, *lines = error.diagnostic.message.splitlines()
        if not lines or not all(re.search("client recovery tracking|nfsdcld", x) for x in lines):
            raise


class _GuestsWithNfs(Guests):
    def __init__(self, scenes, **options):
        super().__init__(**options)
        self._files = [FAMILIES / "nfs.sh", scenes]

    def prepare(self, guest):
        guest.put(self._files)
        result = guest.run(["sh", *self._files])
        assert result.status == 0, result.stderr
        _check_clean_but_for_nfsdcld(guest)


@contextmanager
def equipped_guests(target, programs):
    bus = "pci" if target == AMD64 else "device"
    host = f"virtio-scsi-{bus}"
    devices = (
        *("-blockdev", "driver=null-co,node-name=disk,read-zeroes=on"),
        *("-device", host, "-device", "scsi-hd,drive=disk,scsi-id=2,lun=0"),
        *("-device", host),  # This one has no disk, so that a case may remove it.
        # This disk is slow, and its ring holds fewer requests than its driver hopes.
        *("-blockdev", "driver=null-co,node-name=slow,read-zeroes=on,latency-ns=20000000"),
        *("-device", f"virtio-blk-{bus},drive=slow,indirect_desc=off,num-queues=1"),
    )
    scenes = programs.build(target, SCENES)
    guests = _GuestsWithNfs(scenes, modules=_MODULES, qemu_arguments=devices)
    try:
        yield guests
    finally:
        guests.stop()
