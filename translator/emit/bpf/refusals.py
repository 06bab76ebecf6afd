"""How to say that BPF cannot do something."""

from __future__ import annotations

from typing import NoReturn

from stapy.diagnostics import Span, StapyError
from stapy.emit.bpf.interface import Features
from stapy.errors import BpfTooLargeError

_WAY_OUT = "use --runtime=kernel"


def refusal(code: str, message: str, span: Span | None, other_way: str = "") -> StapyError:
    """An error whose hint suggests `other_way`, if there is one, and then a module."""
    return StapyError(code, message, span, f"{other_way}, or {_WAY_OUT}" if other_way else _WAY_OUT)


def unsupported(what: str, span: Span | None, other_way: str = "") -> StapyError:
    """The error "BPF cannot `what`", with the code `bpf-unsupported`."""
    return refusal("bpf-unsupported", f"BPF cannot {what}", span, other_way)


def too_old(what: str, release: str, span: Span | None, other_way: str = "") -> StapyError:
    """The error for something that BPF can do only with `release`, which the target lacks."""
    message = f"this target's BPF cannot {what}: that takes {release}"
    return refusal("bpf-too-old", message, span, other_way)


def too_large(why: str, span: Span) -> StapyError:
    """The error for a handler that exceeds a limit of BPF."""
    message = f"this handler is too large for BPF: {why}"
    hint = f"split it into several probes, or {_WAY_OUT}"
    return BpfTooLargeError("bpf-too-large", message, span, hint)


def require_calls(features: Features, what: str, span: Span) -> None:
    """Raises `bpf-too-old` unless handlers can call subprograms, which `what` needs."""
    if not features.subprograms:
        raise too_old(what, "Linux 5.6", span)
    if not features.calls:
        raise too_old(what, "the interpreter, which CONFIG_BPF_JIT_ALWAYS_ON removes", span)


class VerifierRestrictions:
    """The `Restrictions` under which handlers are inlined for one kernel's BPF."""

    def __init__(self, features: Features) -> None:
        self._features, self.has_loops = features, features.calls

    def refuse_size(self, most_steps: int, span: Span) -> NoReturn:
        raise too_large(
            f"with its functions written out, it has more than {most_steps} steps", span
        )

    def refuse_recursion(self, function: str, most_levels: int, span: Span) -> NoReturn:
        message = (
            f"BPF cannot recurse, and constants do not end the calls of '{function}' "
            f"within {most_levels} levels"
        )
        raise refusal("bpf-recursion", message, span, "write a loop")

    def refuse_loop(self, most_iterations: int, span: Span) -> None:
        what = f"run a loop that constants do not end within {most_iterations} iterations"
        require_calls(self._features, what, span)
