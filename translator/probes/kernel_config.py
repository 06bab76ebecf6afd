"""The kernel's configuration, as far as a probe family depends on it."""

from collections.abc import Mapping

from stapy.diagnostics import AbsentError, StapyError
from stapy.probes.family import ResolveContext


def known_config(context: ResolveContext) -> Mapping[str, str]:
    """Empty if it is not known, as BPF needs no headers."""
    try:
        return context.target.kernel.config
    except StapyError:
        return {}


def lacks_option(option: str, context: ResolveContext) -> bool:
    config = known_config(context)
    return bool(config) and option not in config


def require_option(
    option: str, what: str, context: ResolveContext, *, via: str = "", exists: bool = False
) -> None:
    """`via` is the option to choose, if `option` has no prompt of its own.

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
    """The length of a jiffy."""
    return 1_000_000_000 // int(context.target.kernel.config["CONFIG_HZ"])
