"""Interval timers."""

from stapy.diagnostics import StapyError
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kernel_config import tick_ns
from stapy.probes.sites import TimerSite

_SECOND = 1_000_000_000
_NANOSECONDS = {"s": _SECOND, "ms": 1_000_000, "us": 1000, "ns": 1}
_SHORTEST_NS = 100_000
_LONGEST_NS = 10 * 365 * 24 * 3600 * _SECOND


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The site of a timer, in nanoseconds. Raises `bad-interval` if it is out of range."""
    (unit, count), *rest = list(parameters.items())[1:]
    spread = rest[0][1] if rest else 0
    assert isinstance(count, int) and isinstance(spread, int)

    if unit == "hz":
        interval, jitter = _SECOND // count if count > 0 else 0, 0
    else:
        is_jiffies = unit == "jiffies"
        scale = tick_ns(context) if is_jiffies else _NANOSECONDS[unit.removesuffix("ec")]
        interval, jitter = count * scale, spread * scale

    if not _SHORTEST_NS <= interval <= _LONGEST_NS:
        raise StapyError(
            "bad-interval",
            f"a timer cannot tick every {interval} ns",
            hint="choose an interval from 100 microseconds to 10 years",
        )
    if not 0 <= jitter < interval:
        raise StapyError(
            "bad-interval",
            f"a timer of {count} cannot be randomized by {spread}",
            hint="randomize by less than the interval",
        )
    point = f"timer.{unit}({count})" + (f".randomize({spread})" if rest else "")
    return [Match(TimerSite(interval, jitter), point)]
