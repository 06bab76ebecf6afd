"""Debian's static libbpf for an architecture, with the libraries that it needs."""

from stapy.targets.debian.static_libraries import Libraries

ARCHIVES = ("libbpf.a", "libelf.a", "libz.a")

_PACKAGES = ("libbpf-dev", "libelf-dev", "zlib1g-dev")

fetched_libbpf = Libraries("libbpf", _PACKAGES, ARCHIVES, "include/bpf").fetched
