"""Guests that stand in for boards: BusyBox and Debian's dropbear, behind a loopback port."""

import os
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness.running import STAPY, TIME_LIMIT, Recorder, run_process
from stapy.run.filesystem import Entry, cpio_archive
from stapy.run.qemu import Guest, GuestOptions
from stapy.support.paths import targets_directory
from stapy.targets.debian import apt
from stapy.targets.debian.fetch import exclusively
from stapy.targets.select import select_target

_PACKAGES = "dropbear-bin libc6 libcrypt1 libgcc-s1 libgmp10 libtomcrypt1 libtommath1 zlib1g"
_LIBRARIES = "ld-linux* libc.so* libcrypt.so* libgcc_s.so* libgmp.so* libtom*.so* libz.so*"
_GUEST_ADDRESS = "10.0.2.15"
_SET_UP = f"""
set -e
cd /
cpio -idu 2>/dev/null
mkdir -p /etc/dropbear /home/user
echo user:x:1000:1000::/home/user:/bin/sh >> /etc/passwd
cp -r /root/.ssh /home/user
chown -R 1000:1000 /home/user
chmod go-w /root /home/user
ifconfig eth0 {_GUEST_ADDRESS} up
dropbearkey -t ed25519 -f /etc/dropbear/dropbear_ed25519_host_key
dropbear -s -r /etc/dropbear/dropbear_ed25519_host_key </dev/null >/dev/null 2>&1
"""


class Board:
    """`root` and `user` may log in. `guest` is the way in that does not use the network."""

    host = "127.0.0.1"

    def __init__(self, guest, port, keys):
        self.guest, self.port = guest, port
        self.destination = f"root@{self.host}:{port}"
        self.identity_file = keys.identity_file
        self.ssh_options = keys.ssh_options
        self.environment = keys.environment

    def shell(self, script):
        return self.guest.run(["sh", "-c", script])


class Keys:
    """An ssh configuration that owes nothing to the user's. Several boards can share it."""

    def __init__(self, directory):
        self.identity_file = directory / "identity"
        self.known_hosts = directory / "known_hosts"
        self.configuration = directory / "ssh_config"
        self.ssh_options = ["-F", str(self.configuration)]
        self.environment = {"STAPY_SSH": shlex.join(["ssh", *self.ssh_options])}
        if self.identity_file.exists():
            return
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f"]
        subprocess.run([*keygen, self.identity_file], check=True)
        self.configuration.write_text(
            f'IdentityFile "{self.identity_file}"\n'
            f'UserKnownHostsFile "{self.known_hosts}"\n'
            "GlobalKnownHostsFile /dev/null\n"
            "IdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\nStrictHostKeyChecking yes\n"
            "KexAlgorithms curve25519-sha256\n"
        )

    def trust(self, port, dropbearkey_output):
        key = next(line for line in dropbearkey_output.splitlines() if line.startswith("ssh-"))
        with self.known_hosts.open("a") as file:
            file.write(f"[{Board.host}]:{port} {key}\n")


@contextmanager
def booted_board(target_name, directory, *, has_config=True, **options):
    """Boards that are given the same `directory` have the same `ssh_options` and `environment`."""
    target, keys, port = select_target(Recorder(), name=target_name), Keys(directory), _free_port()
    # `restrict` keeps the guest from reaching anything; only the forwarded port leads in.
    network = f"user,id=net,restrict=on,hostfwd=tcp:{Board.host}:{port}-{_GUEST_ADDRESS}:22"
    bus = target.machine.board.virtio_bus
    card = f"virtio-net-{bus},netdev=net" + ",romfile=" * (bus == "pci")
    hardware = GuestOptions(
        qemu_arguments=("-netdev", network, "-device", card),
        modules=("virtio_net", *options.pop("modules", ())),
        time_limit=TIME_LIMIT,
        **options,
    )
    files = {
        **_dropbear_files(target.user_architecture),
        "/root/.ssh/authorized_keys": keys.identity_file.with_suffix(".pub").read_bytes(),
    }
    if has_config:
        config = (target.kernel.tree / ".config").read_bytes()
        files[f"/boot/config-{target.kernel.release}"] = config
    with Guest(target, [], hardware, Recorder()) as guest:
        entries = [Entry(Path(name), 0o100755, content) for name, content in files.items()]
        result = guest.run(["sh", "-c", _SET_UP], stdin=cpio_archive(entries))
        assert result.status == 0, result.stderr
        keys.trust(port, result.stdout.decode())
        yield Board(guest, port, keys)


def run_stapy(board, *arguments, **options):
    """The real command, able to log in to `board`."""
    options["env"] = {**os.environ, **board.environment, **options.get("env", {})}
    options.setdefault("timeout", 4 * TIME_LIMIT)
    return run_process([STAPY, *map(str, arguments)], **options)


def _free_port():
    with socket.create_server((Board.host, 0)) as listener:
        return listener.getsockname()[1]


def _dropbear_files(architecture):
    root = targets_directory() / f"dropbear-{architecture.debian_name}"
    if not root.exists():
        _fetch_dropbear(architecture, root)
    return {
        f"/usr/{path.relative_to(root)}": path.read_bytes() for path in sorted(root.glob("*/*"))
    }


def _fetch_dropbear(architecture, root):
    with exclusively(root, Recorder()) as scratch:
        if root.exists():
            return
        index = apt.Index("bookworm", architecture.debian_name, scratch, Recorder())
        unpacked, staged = scratch / "unpacked", scratch / "root"
        for name in _PACKAGES.split():
            apt.unpack(apt.download(index[name], scratch, Recorder()), unpacked)
        for directory in ("bin", "lib"):
            (staged / directory).mkdir(parents=True, exist_ok=True)
        for program in ("usr/sbin/dropbear", "usr/bin/dropbearkey"):
            shutil.copy(unpacked / program, staged / "bin")
        for pattern in _LIBRARIES.split():
            for library in unpacked.glob(f"**/{architecture.triplet}/{pattern}"):
                # Only under the name that the loader looks for.
                if library.name.partition(".so.")[2].isdigit():
                    shutil.copy(library, staged / "lib")
        staged.rename(root)
