"""Lowers typed statements, functions and handlers to operations."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from stapy.diagnostics import Span, StapyError
from stapy.elaborate import symbols
from stapy.elaborate.lower_expressions import ExpressionLowering, Unit, script_span, type_of
from stapy.elaborate.symbols import FunctionSymbol, GlobalSymbol, GlobalUse, Routine
from stapy.ir import ops
from stapy.ir.ops import Constant, Label, Operand, Variable
from stapy.ir.program import Function, Global, Handler
from stapy.ir.types import Type
from stapy.syntax import ast

_NO_LIMIT = Constant((1 << 63) - 1)


def declare_global(symbol: GlobalSymbol, max_string: int) -> Global:
    """The IR of a global. An initial string is cut to fit `max_string`."""
    declaration = symbol.declaration
    initial = declaration.initial.value if declaration.initial else None
    return Global(
        symbol.name,
        symbol.span,
        type_of(symbol.cell),
        tuple(map(type_of, symbol.keys or ())),
        initial.partition(b"\0")[0][: max_string - 1] if isinstance(initial, bytes) else initial,
        declaration.size,
        declaration.wraps,
        symbol.histogram,
        symbol.keeps_squares,
    )


def declare_function(symbol: FunctionSymbol) -> Function:
    """The IR of a function with no body yet, so that calls can refer to it."""
    parameters = [
        Variable(each.name, type_of(each.cell)) for each in symbol.overloads[0].parameters
    ]
    result = symbol.result.type and Variable("%result", symbol.result.type)
    return Function(symbol.name, symbol.span, parameters, result)


def lower_function(unit: Unit, symbol: FunctionSymbol) -> None:
    """Fills in the body of a declared function, which tries each overload in turn."""
    function = unit.functions[symbol]
    lowering = _Lowering(unit, function)
    builder = lowering.builder
    with lowering.target_of("return", function.span) as done:
        for overload in symbol.overloads:
            with lowering.target_of("next", overload.span):
                lowering.overload(overload)
                builder.leave(overload.span, done)
        if _can_decline(symbol.overloads[-1]):
            builder.invoke(function.span, "error", Constant(b"all functions exhausted"))
    function.body = builder.body


def lower_handler(unit: Unit, routine: Routine) -> Handler:
    """The IR of a probe's handler."""
    lowering = _Lowering(unit, None)
    with lowering.target_of("next", routine.span):
        lowering.statement(routine.body)
    return Handler(routine.span, lowering.builder.body)


def lower_entry_handler(unit: Unit, span: Span, saved: list[ast.Expression]) -> Handler:
    """A handler that saves the value of each `@entry` expression in its slot."""
    lowering = _Lowering(unit, None)
    for slot, expression in enumerate(saved):
        with lowering.builder.statement():
            lowering.builder.add(ops.Save(span, None, [lowering.value(expression)], slot))
    return Handler(span, lowering.builder.body)


def _can_decline(overload: Routine) -> bool:
    return any(
        (isinstance(node, ast.Jump) and node.keyword == "next")
        or (isinstance(node, symbols.EmbeddedC) and "STAP_NEXT" in node.code)
        for node in ast.walk(overload.body)
    )


class _Lowering(ExpressionLowering):
    def __init__(self, unit: Unit, function: Function | None) -> None:
        super().__init__(unit)
        self._function = function
        self._targets: dict[str, Label] = {}

    @contextmanager
    def target_of(self, keyword: str, span: Span) -> Iterator[Label]:
        """A block that `keyword` leaves."""
        outer = self._targets
        with self.builder.block(span) as label:
            self._targets = {**outer, keyword: label}
            yield label
        self._targets = outer

    def overload(self, routine: Routine) -> None:
        function, span = self._function, routine.span
        assert function
        if isinstance(routine.body, symbols.EmbeddedC):
            parameters = [self.variable(parameter) for parameter in routine.parameters]
            of = function.result.type if function.result else Type.VOID
            code = self.embedded(routine.body, False, parameters, of)
            # The C may change its string arguments, so it gets copies.
            copies = [self.builder.snapshot(span, each) for each in function.parameters]
            self.builder.add(
                ops.Embedded(span, function.result, copies, code, self._targets["next"])
            )
            return
        for symbol, parameter in zip(routine.parameters, function.parameters, strict=True):
            if symbol.is_written:
                self.builder.copy(span, self.variable(symbol), parameter)
            else:
                self.variables[symbol] = parameter
        self.statement(routine.body)

    def statement(self, node: ast.Statement) -> None:
        builder, span = self.builder, script_span(node.span)
        if isinstance(node, ast.Block):
            for statement in node.statements:
                self.statement(statement)
            return
        # Much of stap's library is C, which costs no actions. So in ours, only loops count.
        if not span.source.is_library and not isinstance(node, symbols.Attempt):
            builder.add(ops.Charge(span, None, [], 1))
        with builder.statement():
            match node:
                case ast.Evaluate():
                    self.value(node.expression)
                case ast.If():
                    bodies = builder.branch(span, self.value(node.condition))
                    for body, branch in zip(bodies, (node.then, node.otherwise), strict=True):
                        with builder.into(body):
                            self.statement(branch or ast.Block(span, []))
                case ast.For():
                    self._for(node, span)
                case symbols.Iterate(over=symbols.Chart() as chart):
                    self._for_each_bucket(node, chart.aggregate, span)
                case symbols.Iterate(over=GlobalUse() as array):
                    self._for_each_element(node, array, span)
                case ast.Delete():
                    self._delete(node.target, span)
                case symbols.Attempt():
                    self._try(node, span)
                case ast.Return():
                    self._return(node, span)
                case ast.Jump():
                    self._jump(node.keyword, span)

    def _jump(self, keyword: str, span: Span) -> None:
        if keyword not in self._targets:
            where = "a function" if keyword == "return" else "a loop"
            message = f"'{keyword}' can be used only in {where}"
            raise StapyError("misplaced-jump", message, span, "leave a probe with 'next'")
        self.builder.leave(span, self._targets[keyword])

    def _return(self, node: ast.Return, span: Span) -> None:
        if node.value and self._function and self._function.result:
            self.builder.copy(span, self._function.result, self.value(node.value))
        self._jump("return", span)

    @contextmanager
    def _loop(self, span: Span) -> Iterator[Label]:
        with self.target_of("break", span) as end:
            self.builder.add(loop := ops.Loop(span, None, [], []))
            with self.builder.into(loop.body):
                yield end

    def _loop_body(self, body: ast.Statement, span: Span) -> None:
        self.builder.add(ops.Charge(span, None, [], 1, is_for_an_iteration=True))
        with self.target_of("continue", span):
            self.statement(body)

    def _for(self, node: ast.For, span: Span) -> None:
        if node.start:
            self.value(node.start)
        with self._loop(span) as end:
            if node.condition:
                self.builder.leave_unless(span, self.value(node.condition), end)
            self._loop_body(node.body, span)
            if node.step:
                self.value(node.step)

    def _limit(self, node: symbols.Iterate, span: Span) -> Operand:
        return self.builder.snapshot(span, self.value(node.limit)) if node.limit else _NO_LIMIT

    def _fixed_slice(
        self, use: GlobalUse, span: Span
    ) -> tuple[Global, list[Operand], frozenset[int]]:
        variable, keys, wildcards = self.slice(use)
        return variable, [self.builder.snapshot(span, key) for key in keys], wildcards

    def _for_each_element(self, node: symbols.Iterate, array: GlobalUse, span: Span) -> None:
        builder, written = self.builder, node.loop
        variable, slice_keys, wildcards = self._fixed_slice(array, span)
        operands = [*slice_keys, self._limit(node, span)]
        column = written.sort_column - 1 if written.sort_column else None
        order = ops.Order(column, written.sort_direction, written.sort_extractor or "count")
        keys = [builder.temporary(of) for of in variable.key_types]
        value = builder.temporary(variable.type) if node.value else None

        with self.target_of("break", span):
            sorting = order if order.direction else None
            loop = ops.Foreach(
                span, None, operands, variable, sorting, keys, value, [], wildcards=wildcards
            )
            builder.add(loop)
            with builder.into(loop.body):
                for target, source in zip((*node.keys, node.value), (*keys, value), strict=True):
                    if target and source:
                        self.place(target).write(source)
                self._loop_body(node.body, span)

    def _for_each_bucket(self, node: symbols.Iterate, aggregate: GlobalUse, span: Span) -> None:
        builder = self.builder
        variable, keys, _ = self._fixed_slice(aggregate, span)
        limit = self._limit(node, span)
        assert variable.histogram
        builder.copy(span, bucket := builder.temporary(Type.LONG), Constant(-1))
        with self._loop(span) as end:
            builder.copy(span, bucket, builder.arithmetic(span, "+", bucket, Constant(1)))
            for bound in (Constant(variable.histogram.buckets), limit):
                builder.leave_unless(span, builder.arithmetic(span, "<", bucket, bound), end)
            self.place(node.keys[0]).write(bucket)
            if node.value:
                count = builder.temporary(Type.LONG)
                builder.add(ops.ReadBucket(span, count, [*keys, bucket], variable))
                self.place(node.value).write(count)
            self._loop_body(node.body, span)

    def _delete(self, target: ast.Expression, span: Span) -> None:
        if isinstance(target, GlobalUse):
            variable, keys, wildcards = self.slice(target)
            if keys or variable.type is Type.AGGREGATE:
                self.builder.add(ops.Delete(span, None, keys, variable, wildcards=wildcards))
                return
        assert isinstance(target, GlobalUse | symbols.Local)
        self.place(target).write(ops.zero(type_of(target.symbol.cell)))

    def _try(self, node: symbols.Attempt, span: Span) -> None:
        builder = self.builder
        message = builder.temporary(Type.STRING) if node.message else None
        builder.add(attempt := ops.Try(span, message, [], [], []))
        with builder.into(attempt.body):
            self.statement(node.body)
        with builder.into(attempt.handler):
            if node.message and message:
                self.place(node.message).write(message)
            self.statement(node.handler)
