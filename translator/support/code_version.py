"""A number that changes with stapy's own code, for the keys of what that code has made."""

import os
import zlib
from functools import cache

from stapy.support.paths import PACKAGE, RUNTIME

_SOURCES = (".py", ".txt", ".c", ".h")
# A wheel has these inside the package, and a checkout beside it.
_DATA_FOLDERS = ("runtime", "tapsets", "templates")


@cache
def code_version(*packages: str) -> int:
    """Returns a checksum of the sources of some packages, or by default of the whole translator.

    Where stapy is installed has no effect on it.
    """
    roots = [PACKAGE / package for package in packages] or [PACKAGE, RUNTIME / "scanner"]
    version = 0
    for root in roots:
        for directory, folders, names in os.walk(root):
            skipped = _DATA_FOLDERS if directory == str(PACKAGE) else ()
            folders[:] = sorted(set(folders) - {"__pycache__", *skipped})
            for name in sorted(each for each in names if each.endswith(_SOURCES)):
                with open(f"{directory}/{name}", "rb", buffering=0) as file:
                    version = zlib.crc32(file.read(), version)
    return version
