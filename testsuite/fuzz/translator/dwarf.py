"""DWARF location expressions, from their bytes to the expressions of a variable and its parts."""

from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from fuzz.translator import stack_model
from fuzz.translator.promises import MACHINES, check_value_expr, refusal_allowed
from harness.debuginfo import evaluate
from stapy.debuginfo.dwarf.entries import parse_expression
from stapy.debuginfo.dwarf.expressions import locate
from stapy.debuginfo.dwarf.stack_machine import EvaluationContext
from stapy.debuginfo.model.expressions import Constant, Operand, Register
from stapy.debuginfo.model.locations import Computed, InRegister
from stapy.debuginfo.model.types import Array, Integer, Pointer, Unreadable
from stapy.debuginfo.scopes.data import Data, Memory
from stapy.support.damage import damage_in

_FILE = Path("program")
_SHORT, _LONG = Integer("short", 2, True), Integer("unsigned long long", 8, False)
_BASE_TYPES = (Unreadable("double", 8, "a floating-point value"), _SHORT, _LONG)
_EXPRESSIONS = (
    "50",  # reg0
    "91 6c",  # fbreg -20
    "9c 23 08 06",  # call_frame_cfa, plus_uconst 8, deref
    "03 10 40 00 00 00 00 00 00",  # addr 0x4010
    "70 00 35 1b 19 9f",  # breg0 0, lit5, div, abs, stack_value
    "71 7f 12 1e 33 24 94 02 9f",  # breg1 -1, dup, mul, lit3, shl, deref_size 2, stack_value
    "70 00 28 04 00 31 2f 01 00 32 9f",  # breg0 0, bra, lit1, skip, lit2, stack_value
    "70 00 71 00 14 17 2d 16 20 33 26 27 1f 37 1d 9f",  # over, rot, lt, swap, not, shra, xor, mod
    "50 93 04 93 01 31 9f 9d 03 00 51 93 04",  # four pieces
    "a3 01 55 9f",  # entry_value(reg5), stack_value
    "a5 00 01 a8 02 a4 02 01 07 1d a8 00 9f",  # regval_type, convert, const_type, mod, convert
    "9e 03 01 02 03",  # implicit_value
    "a0 10 00 00 00 02",  # implicit_pointer
)


def seeds():
    """The first byte chooses the architecture."""
    return [bytes([n]) + bytes.fromhex(text) for text in _EXPRESSIONS for n in range(len(MACHINES))]


def check(data):
    machine = MACHINES[sum(data[:1]) % len(MACHINES)]
    with refusal_allowed():
        with damage_in(_FILE):
            operations = parse_expression(data[1:], machine.word_size, 4, lambda n: 8 * n % 2**32)
            place = locate(operations, _frame_for(machine))
        if isinstance(place, Computed) and operations[-1].name == "stack_value":
            _compare_with_model(operations[:-1], place.value, machine)
        for type_ in (_SHORT, _LONG, Array(_SHORT, 4), Pointer(_LONG, machine.word_size)):
            _check_uses(Data("$x", type_, place, Memory(True, machine.word_size, _FILE)), machine)


def _compare_with_model(operations, value_expr, machine):
    word = 2 ** (8 * machine.word_size)
    for number in (0, 5, -3, word // 2, word // 2 - 1):
        process = SimpleNamespace(
            registers={x: (number + n) % word for n, x in enumerate(machine.dwarf_registers)},
            load=lambda address, size: (address % word + 1) * 0x9E3779B97F4A7C15 % 256**size,
        )
        with suppress(stack_model.UndefinedError):
            expected = stack_model.run(operations, machine, process)
            assert evaluate(value_expr, process) % word == expected, (operations, number)


def _check_uses(variable, machine):
    with refusal_allowed():
        check_value_expr(variable.value(), machine)
    for index in (Constant(0), Constant(3), Operand(0)):
        with refusal_allowed():
            check_value_expr(variable.element(index).value(), machine)


def _frame_for(machine):
    register = machine.dwarf_registers[1]
    return EvaluationContext(
        machine,
        is_at_entry=True,
        frame_base=lambda: Register(register),
        canonical_frame_address=lambda: Register(register),
        type_at=lambda offset: _BASE_TYPES[offset % len(_BASE_TYPES)],
        place_of=lambda offset: InRegister(register, 8 * machine.word_size),
    )
