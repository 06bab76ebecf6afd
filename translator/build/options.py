"""What the user may choose about a build."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from stapy.diagnostics import StapyError

LONGEST_MODULE_NAME = 55
"""MODULE_NAME_LEN of a 64-bit kernel, less the terminator."""

_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"


class BuildOptions(NamedTuple):
    """The options that pass 4 reads."""

    module_name: str | None = None
    """-m. The default is `stapy_` and a hash of everything that goes into the module."""
    make_arguments: tuple[str, ...] = ()
    """-B NAME=VALUE."""
    defines: tuple[str, ...] = ()
    """-D NAME[=VALUE], for embedded C."""
    keep_in: Path | None = None
    """-k: where to leave sources that build without stapy."""
    signing_key: str | None = None
    signing_certificate: str | None = None

    def check(self) -> None:
        """Raises an error if the module's name, a -B or a -D is malformed."""
        if self.module_name is not None:
            _check_module_name(self.module_name)
        for argument in self.make_arguments:
            if not re.fullmatch(rf"{_IDENTIFIER}=[^\n\0]*", argument):
                raise StapyError(
                    "bad-make-argument",
                    f"-B {argument!r} does not set a make variable",
                    hint="write it as -B NAME=VALUE, on one line",
                )
        for define in self.defines:
            if not re.fullmatch(rf"{_IDENTIFIER}(\([\w, .]*\))?(=[^\n\r\0]*)?(?<!\\)", define):
                raise StapyError(
                    "bad-define",
                    f"-D {define!r} does not define a macro",
                    hint="write it as -D NAME or -D NAME=VALUE, on one line",
                )


def _check_module_name(name: str) -> None:
    if not re.fullmatch("[A-Za-z0-9_]+", name):
        raise StapyError(
            "bad-module-name",
            f"{name!r} cannot be the name of a module",
            hint="give -m a name made of letters, digits and underscores",
        )
    if len(name) > LONGEST_MODULE_NAME:
        raise StapyError(
            "bad-module-name",
            f"the module name '{name}' has {len(name)} characters",
            hint=f"give -m a name of at most {LONGEST_MODULE_NAME}",
        )
