"""The supported processors."""

import os
import sys

from stapy.arch import byte_order
from stapy.arch.architecture import Architecture
from stapy.arch.arm import ARM
from stapy.arch.arm64 import ARM64
from stapy.arch.x86_64 import X86_64
from stapy.diagnostics import StapyError

ARCHITECTURES = (X86_64, ARM64, ARM)


def architecture_named(name: str) -> Architecture:
    """Returns the architecture that has this name or alias, or raises `unknown-architecture`."""
    for architecture in ARCHITECTURES:
        if name == architecture.name or name in architecture.other_names:
            return architecture
    byte_order.check_processor(name, f"the architecture '{name}'")
    raise StapyError(
        "unknown-architecture",
        f"stapy cannot build for the architecture '{name}'",
        hint="choose one of " + ", ".join(known.name for known in ARCHITECTURES) + " with -a",
    )


def host_architecture() -> Architecture:
    """Returns the architecture of this machine's programs, which may be 32-bit on arm64."""
    architecture = architecture_named(os.uname().machine)
    return architecture.compat if architecture.compat and sys.maxsize < 2**32 else architecture


def default_prefix(architecture: Architecture) -> str:
    """Returns the prefix of Debian's cross toolchain for it, or "" if it is the host's own."""
    return "" if architecture is host_architecture() else f"{architecture.triplet}-"
