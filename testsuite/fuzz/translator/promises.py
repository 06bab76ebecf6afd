"""What must be true of the result, whatever the input was."""

from contextlib import contextmanager

from stapy.arch.architectures import architecture_named
from stapy.debuginfo.model.expressions import (
    Address,
    Arithmetic,
    Bits,
    Constant,
    Joined,
    Load,
    Register,
    is_larger_than,
    parts_of,
)
from stapy.diagnostics import StapyError, render_error

MACHINES = [architecture_named(name) for name in ("x86_64", "arm64", "arm")]
_LARGEST_EXPRESSION = 20_000


@contextmanager
def refusal_allowed():
    """An error may end the block, if it is one that can be shown and has a next step."""
    try:
        yield
    except StapyError as error:
        shown = render_error(error)
        assert all(each.hint and each.code != "internal" for each in error.diagnostics), shown
        shown.encode()


def check_value_expr(value_expr, machine):
    """The C that is made from it must compile, and be defined for every value."""
    assert not is_larger_than(value_expr, _LARGEST_EXPRESSION)
    for part in parts_of(value_expr):
        match part:
            case Constant(value):
                assert -(2**63) <= value < 2**63, part
            case Address(link_address):
                assert 0 <= link_address < 2**64, part
            case Register(name):
                assert name in machine.dwarf_registers, part
            case Load(_, size):
                assert size in (1, 2, 4, 8), part
            case Bits(_, shift, width):
                assert shift >= 0 and 0 < width <= 64 - shift, part
            case Joined(_, low_width):
                assert 0 < low_width < 64, part
            case Arithmetic("/" | "%", _, divisor):
                assert isinstance(divisor, Constant) and divisor.value > 0, part
