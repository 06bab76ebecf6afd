"""The floating-point tapsets, against this machine's own arithmetic."""

import math
import random
import struct
from fractions import Fraction

import pytest

from harness.running import AMD64, ARM64_16K, ARMV7, in_full_run, run_here

SCRIPT = """
global values, texts
function canonical(x) { return (x & ~(1 << 63)) > 0x7ff0000000000000 ? 0x7ff8000000000000 : x }
probe oneshot {
  %s
  foreach (a = i+ in values) {
    foreach (b = j+ in values)
      printdln(" ", canonical(fp_add(a, b)), canonical(fp_sub(a, b)), canonical(fp_mul(a, b)),
               canonical(fp_div(a, b)), canonical(fp_rem(a, b)), fp_eq(a, b), fp_le(a, b),
               fp_lt(a, b))
    printdln(" ", canonical(fp_sqrt(a)), long_to_fp(a), long_to_fp(a >> 7),
             canonical(fp32_to_fp64(a >> 32)))
    try {
      printdln(" ", fp_to_long(a, 0, 0), fp_to_long(a, 1, 0), fp_to_long(a, 2, 0),
               fp_to_long(a, 3, 0), fp_to_long(a, 4, 0), fp_to_long(a, 6, 0))
    } catch (cause) { println(cause) }
    printdln(" ", fp_to_string(a, 0), fp_to_string(a, 2), fp_to_string(a, 9))
  }
  foreach (text = i+ in texts) try { println(string_to_fp(text)) } catch (cause) { println(cause) }
}"""
EDGES = [
    *(0.0, -0.0, 1.0, -1.5, 2.5, 0.125, 3.0, -0.1, 0.999999999999, 2.0**53, 1 + 2.0**-52, 2.0**-53),
    *(5e-324, -1.5e-323, 2.0**-1022, 1.7976931348623157e308, -(2.0**62), 2.0**63, 1.23e20),
    *(math.inf, -math.inf, math.nan),
]
NUMBERS = ["0", "-0", "3.14159", "+.5", "7.", "1e22", "-2.5E-7", "123456789012345", "0.000001e+03"]
NOT_NUMBERS = ["", "-", "1.2.3", "1e", "1e+", "1x", "1e1x", "1e1000"]


def bits(x):
    return struct.unpack("<q", struct.pack("<d", x))[0] if x == x else 0x7FF8 << 48


def quotient(a, b):
    return a / b if b else a * math.copysign(math.inf, b)


def remainder(a, b):
    return math.remainder(a, b) if b and not math.isinf(a) else math.nan


def roundings(x):
    if not -(2.0**63) <= x < 2.0**63:
        return ["this double does not fit in a long"]
    sign, size = (-1 if x < 0 else 1), abs(Fraction(x))
    away, odd = int(size + Fraction(1, 2)), int(size) | (size != int(size))
    return [round(x), int(x), math.floor(x), math.ceil(x), sign * away, sign * odd]


def expected_rows(values):
    for a in values:
        for b in values:
            results = a + b, a - b, a * b, quotient(a, b), remainder(a, b)
            yield [*map(bits, results), int(a == b), int(a <= b), int(a < b)]
        (single,) = struct.unpack("<f", struct.pack("<i", bits(a) >> 32))
        root = math.sqrt(a) if a >= 0 else math.nan
        yield map(bits, (root, float(bits(a)), float(bits(a) >> 7), single))
        yield roundings(a)
        yield [f"{a:.{decimals}{'f' if abs(a) < 2.0**63 else 'e'}}" for decimals in (0, 2, 9)]
    yield from ([bits(float(text))] for text in NUMBERS)
    yield from ([f"'{text}' is not a decimal number"] for text in NOT_NUMBERS)


@pytest.mark.parametrize("target", [None, *map(in_full_run, (AMD64, ARMV7, ARM64_16K))])
def test_arithmetic_and_text(target, guests):
    choose = random.Random(1)
    values = [*EDGES, *(choose.uniform(-1, 1) * 2.0 ** choose.randint(-30, 30) for _ in range(25))]
    stores = [f"values[{i}] = {bits(x) % 2**64:#x}" for i, x in enumerate(values)]
    stores += [f'texts[{i}] = "{text}"' for i, text in enumerate(NUMBERS + NOT_NUMBERS)]
    arguments = ("-DMAXACTION=100000", "-e", SCRIPT % "\n".join(stores))
    result = guests.run(target, *arguments) if target else run_here(*arguments)
    expected = [" ".join(map(str, row)) for row in expected_rows(values)]
    assert result.stdout.decode().splitlines() == expected, result.stderr
