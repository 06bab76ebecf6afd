"""The limits that keep a script harmless, and how -D changes them."""

from __future__ import annotations

from collections.abc import Iterable

from stapy.diagnostics import Diagnostic, Reporter, StapyError, did_you_mean

_HIGHEST = (1 << 63) - 1

# Name: default, least, most. A default of 0 is worked out from the script or the machine.
# runtime/core/settings.c has the same bounds for load time.
_LIMITS = {
    "MAXACTION": (1000, 1, _HIGHEST),
    "MAXACTION_INTERRUPTIBLE": (0, 1, _HIGHEST),
    "MAXNESTING": (0, 1, 100_000),
    "MAXSTRINGLEN": (0, 16, 65_536),
    "MAXMAPENTRIES": (0, 1, 1 << 28),
    "MAXBACKTRACE": (64, 1, 1024),
    "MAXERRORS": (0, 0, _HIGHEST),
    "MAXSKIPPED": (100, 0, _HIGHEST),
    "MAXTRYLOCK": (100_000, 0, 1_000_000),
    "TRYLOCKDELAY": (10, 1, 1000),
    "KRETACTIVE": (0, 0, 1_000_000),
    "MAXTASKS": (32_768, 1, 1 << 22),
    "STP_PROCFS_BUFSIZE": (0, 1, 1 << 26),
    "STP_OVERLOAD_THRESHOLD": (500_000_000, 0, _HIGHEST),
    "STP_OVERLOAD_INTERVAL": (1_000_000_000, 1, _HIGHEST),
}
MOST_ELEMENTS = _LIMITS["MAXMAPENTRIES"][2]
INITIAL_CAPACITY = 2048
"""Of an array without a size, as in runtime/core/maps/map.h."""

Limits = dict[str, int]


def limits_from(
    defines: Iterable[str], word_size: int, reporter: Reporter, *, without_time_limits: bool = False
) -> Limits:
    """The limits of a run: the defaults, changed by the `NAME=VALUE` of each -D."""
    limits = {name: default for name, (default, _, _) in _LIMITS.items()}
    limits["MAXSTRINGLEN"] = 512 if word_size == 8 else 256
    for define in defines:
        name, _, value = define.partition("=")
        if name in _LIMITS:
            limits[name] = _value_of(name, value)
        elif name == "STP_NO_OVERLOAD":
            limits["STP_OVERLOAD_THRESHOLD"] = 0
        elif name.startswith("MAX") and (hint := did_you_mean(name, _LIMITS)):
            message = f"-D{name} sets none of stapy's limits; only embedded C will see it"
            reporter.warn(Diagnostic("unknown-limit", message, hint=hint))

    if without_time_limits:
        limits.update(MAXACTION=_HIGHEST, MAXACTION_INTERRUPTIBLE=0, STP_OVERLOAD_THRESHOLD=0)
    if not limits["MAXACTION_INTERRUPTIBLE"]:
        limits["MAXACTION_INTERRUPTIBLE"] = min(10 * limits["MAXACTION"], _HIGHEST)
    return limits


def _value_of(name: str, text: str) -> int:
    _, least, most = _LIMITS[name]
    try:
        value = int(text.rstrip("uUlL"), 0)
    except ValueError:
        value = least - 1
    if not least <= value <= most:
        raise StapyError(
            "bad-limit",
            f"{name} cannot be '{text}'",
            hint=f"write -D{name}=N, with a whole number from {least} to {most}",
        )
    return value
