"""What the translator accepts as a printf format and as the shape of a histogram."""

import pytest

from stapy.diagnostics import StapyError
from stapy.ir.formats import Conversion, parse_format
from stapy.ir.histogram import Histogram, linear


def test_a_format_splits_into_literals_and_normalised_conversions():
    assert parse_format(b"9%% %-08.*li\xff%#.4M\0%z") == [
        b"9%% ",
        Conversion(b"%-8.*d", "d", "-", 8, None, star_width=False, star_precision=True),
        b"\xff",
        Conversion(b"%#.4M", "M", "#", None, 4, star_width=False, star_precision=False),
    ]


@pytest.mark.parametrize(
    "format",
    [
        *[b"%H", b"%f", b"100%", b"%5%", b"%lld", b"%-#x", b"%\xff", b"%8193d", b"%.1025m"],
        pytest.param(b"%" + b"9" * 5000 + b"d", id="endless-width"),
    ],
)
def test_bad_formats_are_refused(format):
    with pytest.raises(StapyError) as refusal:
        parse_format(format)
    assert refusal.value.diagnostic.code == "bad-format"


def test_a_linear_histogram_has_two_buckets_for_values_out_of_range():
    assert linear(0, 10, 4) == Histogram(0, 10, 4, buckets=5)
    assert linear(0, 125, 1).buckets == 128


@pytest.mark.parametrize("shape", [(0, 10, 0), (0, 10, -1), (10, 0, 1), (0, 126, 1)])
def test_bad_histograms_are_refused(shape):
    with pytest.raises(StapyError) as refusal:
        linear(*shape)
    assert refusal.value.diagnostic.code == "bad-histogram"
