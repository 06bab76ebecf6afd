"""The kernel's configuration, as far as a probe family depends on it."""

from collections.abc import Mapping

from stapy.diagnostics import AbsentError, StapyError
from stapy.probes.family import Surroundings


def known_config(surroundings: Surroundings) -> Mapping[str, str]:
    """Empty if it is not known, as BPF needs no headers."""
    try:
        return surroundings.target.kernel.config
    except StapyError:
        return {}


def lacks_option(option: str, surroundings: Surroundings) -> bool:
    config = known_config(surroundings)
    return bool(config) and option not in config


def require_option(
    option: str, what: str, surroundings: Surroundings, *, via: str = "", exists: bool = False
) -> None:
    """`via` is the option to choose, if `option` has no prompt of its own.

    `exists` says that the event happens without the option too, so `?` must not forgive its lack.
    """
    kernel = surroundings.target.kernel
    if lacks_option(option, surroundings):
        raise (StapyError if exists else AbsentError)(
            "missing-option",
            f"{what} needs {option}, and kernel {kernel.release} was built without it",
            hint=f"build the kernel with {via or option}=y",
        )


def tick_ns(surroundings: Surroundings) -> int:
    """The length of a jiffy."""
    return 1_000_000_000 // int(surroundings.target.kernel.config["CONFIG_HZ"])
