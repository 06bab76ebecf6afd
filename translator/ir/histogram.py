"""The shape of a histogram, as `struct sp_histogram` holds it."""

from __future__ import annotations

from typing import NamedTuple

from stapy.diagnostics import StapyError

MAX_BUCKETS = 128
"""SP_MAX_BUCKETS is the same."""

_OUT_OF_RANGE_BUCKETS = 2


class Histogram(NamedTuple):
    """The range and the buckets of a histogram. `buckets` counts those out of range too."""

    low: int
    high: int
    width: int
    """0 if the histogram is logarithmic."""
    buckets: int


LOGARITHMIC = Histogram(0, 0, 0, MAX_BUCKETS)


def linear(low: int, high: int, width: int) -> Histogram:
    """The shape of `@hist_linear(..., low, high, width)`."""
    usage = "write @hist_linear(AGGREGATE, LOW, HIGH, WIDTH)"
    if width <= 0:
        raise StapyError(
            "bad-histogram", f"a bucket's width must be positive, not {width}", hint=usage
        )
    if high < low:
        raise StapyError(
            "bad-histogram", f"this histogram ends at {high}, below its start at {low}", hint=usage
        )
    in_range = (high - low) // width + 1
    limit = MAX_BUCKETS - _OUT_OF_RANGE_BUCKETS
    if in_range > limit:
        raise StapyError(
            "bad-histogram",
            f"this histogram has {in_range} buckets, and the limit is {limit}",
            hint=f"make the buckets at least {(high - low) // limit + 1} wide, or use @hist_log",
        )
    return Histogram(low, high, width, in_range + _OUT_OF_RANGE_BUCKETS)
