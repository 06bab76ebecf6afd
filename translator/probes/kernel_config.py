"""The kernel's configuration, as far as a probe family depends on it."""

from collections.abc import Mapping

from stapy.diagnostics import AbsentError, StapyError
from stapy.probes.family import ResolveContext


def known_config(context: ResolveContext) -> Mapping[str, str]:
    """The kernel's configuration, or nothing if it is not known, as BPF needs no headers."""
    try:
        return context.target.kernel.config
    except StapyError:
        return {}


def lacks_option(option: str, context: ResolveContext) -> bool:
    """Whether the kernel is known to have been built without `option`."""
    config = known_config(context)
    return bool(config) and option not in config


def require_option(
    option: str, what: str, context: ResolveContext, *, via: str = "", exists: bool = False
) -> None:
    """Raises `missing-option` if the kernel is known to lack `option`, which `what` needs.

    `via` is the option to choose, if `option` has no prompt of its own.
    `exists` says that the event happens without the option too, so `?` must not forgive its lack.
    """
    kernel = context.target.kernel
    if lacks_option(option, context):
        raise (StapyError if exists else AbsentError)(
            "missing-option",
            f"{what} needs {option}, and kernel {kernel.release} was built without it",
            hint=f"build the kernel with {via or option}=y",
        )


def tick_ns(context: ResolveContext) -> int:
    """The length of a jiffy, in nanoseconds."""
    return 1_000_000_000 // int(context.target.kernel.config["CONFIG_HZ"])
