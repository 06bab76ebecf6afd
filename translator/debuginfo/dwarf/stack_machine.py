"""DWARF's stack machine, run on value expressions instead of numbers.

Its words are as wide as the target's or as their type, while value expressions have 64 bits. The
bits above a word are left as they fall, and put right only for the operations that can see them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model.expressions import (
    Address,
    Arithmetic,
    Choice,
    Constant,
    EntryRegister,
    Load,
    Register,
    ThreadLocal,
    ValueExpr,
    is_larger_than,
)
from stapy.debuginfo.model.locations import Place, UnavailableError, bits, constant, plus
from stapy.debuginfo.model.types import Integer, Type

if TYPE_CHECKING:
    from stapy.debuginfo.dwarf.entries import Operation

TOO_COMPLEX = "the debug information computes it in a way that stapy cannot follow"
# Each copy of a word can double a value expression, and each branch the steps that remain.
_LARGEST_EXPRESSION = 200
_MAX_STEPS = 512

_WRAPPING: dict[str, Any] = {
    "minus": "-",
    "mul": "*",
    "and": "&",
    "or": "|",
    "xor": "^",
    "plus": "+",
}
_COMPARISONS: dict[str, Any] = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
_SHIFTS: dict[str, Any] = {"shl": "<<", "shr": ">>>", "shra": ">>"}
# How many words an operation needs on the stack.
_OPERANDS = {
    **dict.fromkeys(("drop", "dup", "deref", "deref_size", "deref_type", "convert"), 1),
    **dict.fromkeys(("plus_uconst", "neg", "not", "abs"), 1),
    **dict.fromkeys(("swap", "over", "div", "mod", *_WRAPPING, *_COMPARISONS, *_SHIFTS), 2),
    "rot": 3,
}
_REFUSALS = {
    "parameter_ref": "the compiler stopped passing it to this function",
}


def _no_frame() -> NoReturn:
    raise UnavailableError("the debug information does not say where its stack frame is")


def _no_entry(_offset: int) -> NoReturn:
    raise UnavailableError(TOO_COMPLEX)


class EvaluationContext(NamedTuple):
    """What an expression may ask about the instruction that it is evaluated for."""

    architecture: Architecture
    is_at_entry: bool = False
    """Whether the registers are still as the caller left them."""
    frame_base: Callable[[], ValueExpr] = _no_frame
    canonical_frame_address: Callable[[], ValueExpr] = _no_frame
    type_at: Callable[[int], Type] = _no_entry
    """By its offset in the unit."""
    place_of: Callable[[int], Place] = _no_entry
    """Of another variable, by its offset in the section."""
    function: int | None = None
    """Where the frame's function starts, if a probe may be added there for entry values."""


class Word(NamedTuple):
    """An item on the DWARF stack: a value expression, of which the low `width` bits count."""

    value: ValueExpr
    width: int
    signed: bool | None = None
    """None if it has no type: then each operation decides."""

    def extended(self, signed: bool) -> ValueExpr:
        return bits(self.value, 0, self.width, signed)


def evaluate(
    operations: list[Operation],
    frame: EvaluationContext,
    start: int = 0,
    given: Sequence[ValueExpr] = (),
) -> Word:
    """Runs an expression from operation `start`, and returns the top of the stack.

    `given` is on the stack at first. What cannot be followed raises `UnavailableError`.
    """
    machine = _Machine(operations, frame)
    return machine.run(start, [machine.untyped(value) for value in given])


def register_name(number: int, architecture: Architecture) -> str:
    """Returns a DWARF register's name. Raises `UnavailableError` unless it is a general one."""
    if number >= len(architecture.dwarf_registers):
        raise UnavailableError("it is in a floating-point or vector register")
    return architecture.dwarf_registers[number]


def register_number(operation: Operation) -> int | None:
    """Returns the register that DW_OP_regN or DW_OP_regx names, or None for another operation."""
    if operation.name == "regx":
        return int(operation.arguments[0])
    digits = operation.name.removeprefix("reg")
    return int(digits) if digits.isdigit() else None


class _Machine:
    def __init__(self, operations: list[Operation], frame: EvaluationContext) -> None:
        self._operations = operations
        self._frame = frame
        self._word_size = frame.architecture.word_size
        self._steps = 0

    def untyped(self, value: ValueExpr) -> Word:
        return Word(value, 8 * self._word_size)

    def run(self, at: int, stack: list[Word]) -> Word:
        while at < len(self._operations):
            name, arguments = self._operations[at]
            at += 1
            self._steps += 1
            _require(self._steps <= _MAX_STEPS)
            if name in ("jump", "jump_if"):
                # Only forward, so that no debug information can make a handler loop.
                _require(at <= arguments[0] <= len(self._operations))
                if name == "jump_if":
                    return self._branch(arguments[0], at, stack)
                at = arguments[0]
            else:
                self._step(name, arguments, stack)
                _require(not stack or not is_larger_than(stack[-1].value, _LARGEST_EXPRESSION))
        return _top(stack)

    def _branch(self, target: int, following: int, stack: list[Word]) -> Word:
        condition = _top(stack).extended(False)
        stack.pop()
        taken, other = self.run(target, stack.copy()), self.run(following, stack)
        choice = Choice(condition, taken.value, other.value)
        _require(taken.width == other.width and not is_larger_than(choice, _LARGEST_EXPRESSION))
        return taken._replace(value=choice)

    def _step(self, name: str, arguments: list[Any], stack: list[Word]) -> None:
        _require(len(stack) >= (arguments[0] + 1 if name == "pick" else _OPERANDS.get(name, 0)))
        match name:
            case "nop":
                pass
            case "drop":
                stack.pop()
            case "swap":
                stack.insert(-1, stack.pop())
            case "rot":
                stack.insert(-2, stack.pop())
            case "dup" | "over" | "pick":
                stack.append(stack[-1 - (arguments[0] if name == "pick" else name == "over")])
            case "deref" | "deref_size" | "deref_type":
                size = arguments[0] if arguments else self._word_size
                _require(size in (1, 2, 4, 8))
                type_offset = arguments[1] if name == "deref_type" else 0
                stack.append(self._typed(Load(stack.pop().value, size), type_offset))
            case "convert":
                word = stack.pop()
                stack.append(self._typed(word.extended(bool(word.signed)), arguments[0]))
            case "plus_uconst" | "neg" | "not" | "abs":
                word = stack.pop()
                stack.append(word._replace(value=_unary(name, arguments, word)))
            case _ if name in _COMPARISONS:
                right = stack.pop()
                sides = _ordered(stack.pop()), _ordered(right)
                stack.append(self.untyped(Arithmetic(_COMPARISONS[name], *sides)))
            case _ if name in (*_WRAPPING, *_SHIFTS, "div", "mod"):
                right, left = stack.pop(), stack.pop()
                stack.append(left._replace(value=_binary(name, left, right)))
            case "const_type":
                number = int.from_bytes(bytes(arguments[1]), "little")
                stack.append(self._typed(constant(number), arguments[0]))
            case "regval_type":
                word = self._typed(self._register(arguments[0]), arguments[1])
                _require(word.width <= 8 * self._word_size)
                stack.append(word)
            case "form_tls_address" | "push_tls_address":
                offset = _top(stack).value
                if not isinstance(offset, Constant):
                    raise UnavailableError(TOO_COMPLEX)
                stack[-1] = self.untyped(ThreadLocal(offset.value))
            case "entry_value":
                stack.append(self._entry_value(arguments))
            case _:
                stack.append(self.untyped(self._operand(name, arguments)))

    def _typed(self, value: ValueExpr, type_offset: int) -> Word:
        if not type_offset:
            return self.untyped(value)
        type_ = self._frame.type_at(type_offset)
        if not isinstance(type_, Integer):
            raise UnavailableError(TOO_COMPLEX)
        return Word(value, 8 * type_.size, type_.signed)

    def _entry_value(self, operations: list[Operation]) -> Word:
        frame, number = (
            self._frame,
            register_number(operations[0]) if len(operations) == 1 else None,
        )
        if not frame.is_at_entry:
            if number is None or frame.function is None:
                raise UnavailableError("the function has already overwritten it")
            name = register_name(number, frame.architecture)
            return self.untyped(
                EntryRegister(name, frame.function, frame.canonical_frame_address())
            )
        if number is not None:
            return self.untyped(self._register(number))
        _require(all(operation.name != "entry_value" for operation in operations))
        return evaluate(operations, self._frame)

    def _register(self, number: int) -> ValueExpr:
        return Register(register_name(number, self._frame.architecture))

    def _operand(self, name: str, arguments: list[Any]) -> ValueExpr:
        if name == "addr":
            if not arguments[0]:
                raise UnavailableError("the linker discarded it")
            return Address(arguments[0])
        if name.startswith("lit"):
            return Constant(int(name.removeprefix("lit")))
        if name.startswith("const") and name.endswith(("u", "s")):
            return constant(arguments[0])
        if name.startswith("breg"):
            number = arguments[0] if name == "bregx" else int(name.removeprefix("breg"))
            return plus(self._register(number), arguments[-1])
        if name == "fbreg":
            return plus(self._frame.frame_base(), arguments[0])
        if name == "call_frame_cfa":
            return self._frame.canonical_frame_address()
        raise UnavailableError(_REFUSALS.get(name, TOO_COMPLEX))


def _require(condition: bool) -> None:
    if not condition:
        raise UnavailableError(TOO_COMPLEX)


def _top(stack: list[Word]) -> Word:
    _require(bool(stack))
    return stack[-1]


def _unary(name: str, arguments: list[Any], word: Word) -> ValueExpr:
    if name == "plus_uconst":
        return plus(word.value, arguments[0])
    if name == "not":
        return Arithmetic("^", word.value, Constant(-1))
    negated = Arithmetic("-", Constant(0), word.value)
    if name == "neg":
        return negated
    if word.signed is False:
        return word.value
    return Choice(Arithmetic("<", word.extended(True), Constant(0)), negated, word.value)


def _ordered(word: Word) -> ValueExpr:
    """A number that a signed comparison puts in the word's own order."""
    if word.signed is False:
        return Arithmetic("^", word.extended(False), constant(1 << 63))
    return word.extended(True)


def _binary(name: str, left: Word, right: Word) -> ValueExpr:
    if name == "plus" and isinstance(right.value, Constant):
        return plus(left.value, right.value.value)
    if name in _WRAPPING:
        return Arithmetic(_WRAPPING[name], left.value, right.value)
    if name in _SHIFTS:
        return Arithmetic(_SHIFTS[name], left.extended(name == "shra"), right.extended(False))
    return _divide(name, left, right)


def _divide(name: str, left: Word, right: Word) -> ValueExpr:
    """Only by a positive constant, so that no debug information can make a handler fail."""
    signed = name == "div" if left.signed is None else left.signed
    dividend, divisor = left.extended(signed), right.extended(signed)
    if not isinstance(divisor, Constant) or divisor.value <= 0:
        raise UnavailableError(TOO_COMPLEX)
    if signed or left.width < 64:
        return Arithmetic("/" if name == "div" else "%", dividend, divisor)
    # A script divides only signed numbers. Halving first leaves the quotient at most 1 short.
    half = Arithmetic("/", Arithmetic(">>>", dividend, Constant(1)), divisor)
    estimate = Arithmetic("<<", half, Constant(1))
    rest = Arithmetic("-", dividend, Arithmetic("*", estimate, divisor))
    is_short = Arithmetic(">=", Arithmetic("-", rest, divisor), Constant(0))
    if name == "div":
        return Arithmetic("+", estimate, is_short)
    return Arithmetic("-", rest, Arithmetic("*", is_short, divisor))
