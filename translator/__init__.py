"""stapy translates SystemTap scripts into C and cross-compiles them ahead of time.

Only the names in `__all__` are public. docs/how-to/python.md describes them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stapy.diagnostics import Diagnostic, Reporter, StapyError
    from stapy.options.records import CompileOptions, RunOptions, TargetOptions
    from stapy.session.artifact import Artifact
    from stapy.session.run import Record, Run
    from stapy.session.session import Checked, Session

__version__ = "0.1.0"
__all__ = [
    "Artifact",
    "Checked",
    "CompileOptions",
    "Diagnostic",
    "Record",
    "Reporter",
    "Run",
    "RunOptions",
    "Session",
    "StapyError",
    "TargetOptions",
]

_MODULES = ("diagnostics", "options.records", "session.session", "session.artifact", "session.run")

if not TYPE_CHECKING:

    def __getattr__(name):
        """Each is imported when it is first used, so that the command starts without the stages."""
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"stapy.{module}"), name, None):
                return found
        raise AttributeError(f"module 'stapy' has no attribute '{name}'")

    def __dir__():
        return [*globals(), *__all__]
