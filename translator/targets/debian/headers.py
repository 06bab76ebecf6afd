"""Debian's kernel headers, which expect to be installed on the machine that they are for."""

import re
from pathlib import Path

# These record what Debian's build machine had: pahole, and a compiler newer than ours may be.
# They are dropped for make alone; C still sees them, since one of them shapes `struct module`.
_BUILD_MACHINE_OPTIONS = "CONFIG_DEBUG_INFO_BTF_MODULES|CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT"
_INCLUDE = r"(?m)^include (?:.*/)?([^/\s]+-common[^/\s]*)/Makefile$"


def common_headers_of(tree: Path) -> str | None:
    """The name of the package that the tree's Makefile leads to, if it is split in Debian's way."""
    makefile = tree / "Makefile"
    found = re.search(_INCLUDE, makefile.read_text("latin-1")) if makefile.exists() else None
    return found[1] if found else None


def relocate_headers(tree: Path) -> None:
    """Makes plain `make -C TREE M=...` work wherever the tree is, with this machine's gcc."""
    here = "$(dir $(realpath $(lastword $(MAKEFILE_LIST))))"
    _substitute(tree / "Makefile", _INCLUDE, rf"include {here}../\1/Makefile")
    _substitute(tree / "Makefile", r"(?m)^KBUILD_OUTPUT ?=.*", f"KBUILD_OUTPUT := {here}")
    _substitute(tree / ".kernelvariables", r"gcc-\d+", "gcc")
    _substitute(tree / "include/config/auto.conf", rf"(?m)^({_BUILD_MACHINE_OPTIONS})=.*\n", "")


def _substitute(path: Path, pattern: str, replacement: str) -> None:
    path.write_text(re.sub(pattern, replacement, path.read_text()))
