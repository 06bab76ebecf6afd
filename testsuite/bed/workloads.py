"""What each program is made of, and what it is given to do. Its inputs are in /bed."""

from typing import NamedTuple

_CXX = ("libstdc++.so.6", "libgcc_s.so.1")


class Workload(NamedTuple):
    command: tuple[str, ...]
    """{port} stands for a port of the loopback interface, here and in the inputs."""
    packages: tuple[str, ...]
    prints: bytes
    """Shows that the work was done."""
    libraries: tuple[str, ...] = ()
    """Globs for those that are probed as well as the C library."""
    debug_packages: tuple[str, ...] = ()
    role: str = "alone"
    """Or "client" or "server", of HTTP."""


SERVICES = Workload(
    ("/bin/bash", "services.sh"),
    ("bash", "libtinfo6", "coreutils", "libselinux1", "nginx", "curl", "libc-bin"),
    b"hello, board\n" + 3 * "ROOT\nCAF\u00e9\n".encode() + b"status 0\n",
)
"""Its counts depend on timing, so it has no oracle."""

WORKLOADS = {
    "sqlite3": Workload(
        ("/usr/bin/sqlite3", "-batch", ":memory:", ".read query.sql"),
        ("sqlite3",),
        b"no such table: absent\nstatus 1\n",
        ("libsqlite3.so.0",),
    ),
    "python3": Workload(
        ("/usr/bin/python3.11", "-S", "script.py"),
        ("python3.11-minimal",),
        b"division by zero\nstatus 3\n",
        debug_packages=("python3.11-dbg",),
    ),
    "curl": Workload(
        ("/usr/bin/curl", "-sSiL", "--cookie", "", "http://127.0.0.1:{port}/"),
        ("curl",),
        b"hello world\nstatus 0\n",
        ("libcurl.so.4",),
        role="client",
    ),
    "nginx": Workload(
        ("/usr/sbin/nginx", "-p", "/bed", "-e", "stderr", "-c", "nginx.conf"),
        ("nginx",),
        b"hello, world\n",
        role="server",
    ),
    "ledger": Workload(
        ("/usr/bin/ledger", "--file", "accounts.ledger", "--script", "reports.ledger"),
        ("ledger", "libboost-regex1.74.0"),
        b"Error: Divide by zero\n",
        ("libledger.so.3", *_CXX),
    ),
    "cupt": Workload(
        ("/usr/bin/cupt", "show", "shop", "absent"),
        ("cupt",),
        b"E: error performing the command 'show'\n",
        ("libcupt4.so.2", *_CXX),
        ("cupt-dbg",),
    ),
    "rustc": Workload(
        ("/usr/bin/rustc", "--sysroot=/usr", "--emit=metadata", "unfinished.rs"),
        ("rustc", "libstd-rust-1.63"),
        b"aborting due to",
        ("librustc_driver-*.so", "libstd-*.so", "libgcc_s.so.1"),
    ),
}
