"""Turns value expressions for the probed program's values into operations."""

from __future__ import annotations

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model import expressions
from stapy.diagnostics import Span, StapyError
from stapy.elaborate.symbols import Access
from stapy.ir.builder import Builder
from stapy.ir.ops import Constant, Operand
from stapy.ir.primitives import MemberFact
from stapy.ir.types import Type, wrap
from stapy.probes.sites import UserObject


class ValueLowering:
    """Adds the operations that read or write one value of the probed program."""

    def __init__(
        self,
        builder: Builder,
        architecture: Architecture,
        span: Span,
        access: Access,
        operands: list[Operand],
    ) -> None:
        self._builder = builder
        self._architecture = architecture
        self._span = span
        self._value = access.value_expr
        self._space = "user" if access.is_in_user_space else "kernel"
        self._operands = operands

    def read(self) -> Operand:
        return self._read(self._value)

    def write(self, new: Operand) -> None:
        """Assigns `new`. Raises `not-assignable` unless the value is in registers or memory."""
        self._write(self._value, new)

    def _read(self, value: expressions.ValueExpr) -> Operand:
        match value:
            case expressions.Constant():
                return Constant(wrap(value.value))
            case expressions.Operand():
                return self._operands[value.number]
            case expressions.Register():
                return self._invoke("register", self._register(value))
            case expressions.FloatRegister():
                return self._invoke("float_register", value.word)
            case expressions.ThreadPointer():
                return self._invoke("thread_pointer")
            case expressions.Cpu():
                return self._invoke("cpu")
            case expressions.Checked():
                _, otherwise = self._builder.branch(self._span, self._read(value.condition))
                with self._builder.into(otherwise):
                    self._invoke("error", Constant(value.message.encode(errors="replace")))
                return self._read(value.value)
            case expressions.ThreadLocal() | expressions.AtEntry() | expressions.EntryRegister():
                raise AssertionError(f"{value} has not been resolved")
            case expressions.Argument():
                return self._invoke("event_argument", value.number)
            case expressions.Address():
                return self._invoke("relocate", wrap(value.link_address))
            case expressions.LoadBias():
                assert isinstance(value.object, UserObject)
                return self._builder.locate(self._span, value.object)
            case expressions.KernelAnchor():
                return self._invoke("kernel_anchor")
            case expressions.Choice():
                return self._choose(value)
            case expressions.MemberOffset():
                return self._member_fact(value.path, MemberFact.OFFSET)
            case expressions.MemberValue():
                return self._read_member(value)
            case expressions.Joined():
                high = self._apply(self._read(value.high), "<<", value.low_width)
                return self._apply(self._read(value.low), "|", high)
            case expressions.Load():
                return self._invoke(f"read_{self._space}", self._read(value.address), value.size)
            case expressions.Arithmetic():
                return self._apply(self._read(value.left), value.operator, self._read(value.right))
            case expressions.RealReturn():
                words = map(self._read, (value.found, value.stack_pointer, value.frame_pointer))
                return self._invoke("real_return", *words, Constant(" ".join(value.route).encode()))
            case expressions.Bits():
                at_top = self._apply(self._read(value.value), "<<", 64 - value.shift - value.width)
                return self._apply(at_top, ">>" if value.signed else ">>>", 64 - value.width)

    def _read_member(self, member: expressions.MemberValue) -> Operand:
        def fact(kind: MemberFact) -> Operand:
            return self._member_fact(member.path, kind)

        builder, address = self._builder, self._read(member.record)
        address = self._apply(address, "+", fact(MemberFact.OFFSET))
        word = self._invoke("read_kernel", address, fact(MemberFact.SIZE))
        at_top = self._apply(word, "<<", fact(MemberFact.LEFT_SHIFT))
        result = builder.temporary(Type.LONG)
        bodies = builder.branch(self._span, fact(MemberFact.IS_SIGNED))
        for body, shift in zip(bodies, (">>", ">>>"), strict=True):
            with builder.into(body):
                extended = self._apply(at_top, shift, fact(MemberFact.RIGHT_SHIFT))
                builder.copy(self._span, result, extended)
        return result

    def _member_fact(self, path: expressions.MemberPath, kind: MemberFact) -> Operand:
        return self._invoke("member_fact", Constant(str(path).encode()), int(kind))

    def _choose(self, choice: expressions.Choice) -> Operand:
        builder, result = self._builder, self._builder.temporary(Type.LONG)
        bodies = builder.branch(self._span, self._read(choice.condition))
        for body, value in zip(bodies, (choice.if_true, choice.if_false), strict=True):
            with builder.into(body):
                builder.copy(self._span, result, self._read(value))
        return result

    def _write(self, value: expressions.ValueExpr, new: Operand) -> None:
        match value:
            case expressions.Register():
                self._invoke("set_register", self._register(value), new)
            case expressions.Argument():
                self._invoke("set_event_argument", value.number, new)
            case expressions.Load():
                self._invoke(f"write_{self._space}", self._read(value.address), value.size, new)
            case expressions.Joined():
                self._write(value.low, new)
                self._write(value.high, self._apply(new, ">>", value.low_width))
            case expressions.Bits(
                value=expressions.Register() | expressions.Argument(), shift=0, has_neighbours=False
            ):
                self._write(value.value, self._read_back(value, new))
            case expressions.Bits():
                mask = wrap(((1 << value.width) - 1) << value.shift)
                others = self._apply(self._read(value.value), "&", ~mask)
                placed = self._apply(self._apply(new, "<<", value.shift), "&", mask)
                self._write(value.value, self._apply(others, "|", placed))
            case _:
                raise StapyError(
                    "not-assignable",
                    "this value is not kept in registers or in memory, so it cannot be changed",
                    self._span,
                    "change it at another point, or build the program with less optimisation",
                )

    def _read_back(self, bits: expressions.Bits, new: Operand) -> Operand:
        """`new` as a compiler would hold it in a whole register."""
        at_top = self._apply(new, "<<", 64 - bits.width)
        return self._apply(at_top, ">>" if bits.signed else ">>>", 64 - bits.width)

    def _register(self, register: expressions.Register) -> int:
        return self._architecture.offset_of(register.name)

    def _invoke(self, name: str, *arguments: Operand | int) -> Operand:
        return self._builder.invoke(self._span, name, *map(_operand, arguments))

    def _apply(self, left: Operand, operator: str, right: Operand | int) -> Operand:
        if right == 0 and operator in ("<<", ">>", ">>>"):
            return left
        return self._builder.arithmetic(self._span, operator, left, _operand(right))


def _operand(value: Operand | int) -> Operand:
    return Constant(value) if isinstance(value, int) else value
