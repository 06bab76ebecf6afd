"""The errors that some caller treats apart from the rest. It catches the class, not the code."""

from stapy.diagnostics import AbsentError, StapyError


class MissingHeadersError(StapyError):
    """The target's kernel has no tree to build a module against."""


class MissingVmlinuxError(StapyError):
    """The kernel's DWARF is not to be had, or has been ruled out."""


class NoDwarfError(StapyError):
    """A file or a function has no DWARF for what was asked of it."""


class UnresolvedTypeError(StapyError):
    """A type's name has no definition, or has several."""


class UnreadableValueError(StapyError):
    """A value exists, but cannot be had at a site, or not in the form that was asked for."""


class BadHeaderError(StapyError):
    """A C header that was to describe types cannot be used."""


class NotCompiledError(StapyError):
    """The compiler or the linker refused the generated C, or the script's embedded C."""


class BpfTooLargeError(StapyError):
    """A handler is beyond a limit of the verifier's, or of clang's."""


class NeedsKernelError(StapyError):
    """The user runtime cannot serve the script."""


class NoProcessError(StapyError):
    """There is no process or command for a probe point to stand for."""


class NotElfError(StapyError):
    """A file that should be a program or a library is something else."""


class NoProgramError(StapyError):
    """A program's file was not found, or cannot be read."""


class AbsentProgramError(NoProgramError, AbsentError):
    """A program's file does not exist."""


class AbsentModuleError(AbsentError):
    """The kernel has no module of that name."""


class AbsentFunctionError(AbsentError):
    """No function matches."""


class InlinedFunctionError(AbsentError):
    """A function's calls are made, but it has no code of its own to probe."""


class AbsentCallError(AbsentError):
    """The target has no such system call, or the call has no such event."""


class UnbootableError(StapyError):
    """No guest can run the target's kernel."""


class VersionGoneError(StapyError):
    """The mirror no longer has the version of a kernel that was asked for."""
