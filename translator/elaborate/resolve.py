"""Rewrites a routine's syntax tree: names become symbols, and context values become expressions."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import NamedTuple

from stapy.arch.architecture import Architecture
from stapy.diagnostics import Reporter, StapyError
from stapy.elaborate import symbols
from stapy.elaborate.binding import Binding, labelled_pointer
from stapy.elaborate.context import Chain, is_question
from stapy.elaborate.library import home_of
from stapy.elaborate.printing import PRINT_FAMILY, print_of
from stapy.elaborate.resolve_context import ContextResolver
from stapy.elaborate.symbols import FunctionSymbol, GlobalSymbol, GlobalUse, Local, Routine, Symbol
from stapy.elaborate.tables import Tables, set_histogram, set_key_count
from stapy.elaborate.unify import TypeCell
from stapy.ir import histogram
from stapy.ir.primitives import PRIMITIVES, TAPSET_PREFIX
from stapy.ir.types import Type
from stapy.syntax import ast


class Policy(NamedTuple):
    """What resolution allows on this target, and where its warnings go."""

    reporter: Reporter
    guru_mode: bool
    skip_bad_variables: bool
    architecture: Architecture


class _UndeclaredError(StapyError):
    """One declaration fixes every use of the name."""


class Resolver(ContextResolver):
    """Resolves the names of one routine, and those of each function that it is first to call."""

    def __init__(
        self, tables: Tables, policy: Policy, binding: Binding, *, at_entry: bool = False
    ) -> None:
        super().__init__(policy.reporter, binding, at_entry, policy.skip_bad_variables)
        self._policy = policy
        self._tables = tables
        self.locals: dict[str, Symbol] = {}
        self.written_by_user: set[str] = set()

    def _add_probe(self, text: str) -> None:
        self._tables.library.add_own_probe(text)

    # Statements

    def statement(self, node: ast.Statement) -> ast.Statement:
        """Returns `node` resolved. In a block, a statement with an error is left out."""
        match node:
            case ast.Block():
                return ast.Block(node.span, list(filter(None, map(self._sound, node.statements))))
            case ast.Evaluate():
                return ast.Evaluate(node.span, self._expression(node.expression, is_used=False))
            case ast.If():
                return self._if(node)
            case ast.For():
                return self._for(node)
            case ast.Foreach():
                return self._foreach(node)
            case ast.Delete(target=ast.Name() as name):
                return ast.Delete(node.span, self._whole(name))
            case ast.Delete(target=ast.Index(base=ast.Name() as array, keys=keys)):
                element = self._element(array, keys, is_slice=True)
                return ast.Delete(node.span, self._mark(element, read=True, written=True))
            case ast.Delete():
                hint = "delete a variable, an array, or an array's elements"
                raise StapyError("not-assignable", "this cannot be deleted", node.target.span, hint)
            case ast.Try():
                message = node.message and self._target(node.message, read=False)
                body, handler = self.statement(node.body), self.statement(node.handler)
                return symbols.Attempt(node.span, body, message, handler)
            case ast.Return():
                return ast.Return(node.span, node.value and self.value(node.value))
            case ast.EmbeddedCode():
                return self._embedded(node, node.code)
        return ast.map_children(node, self.statement)

    def _sound(self, node: ast.Statement) -> ast.Statement | None:
        """A statement with an error is left out, so that it causes no other."""
        try:
            return self.statement(node)
        except StapyError as error:
            self._tables.errors.add(error, once=isinstance(error, _UndeclaredError))
            return None

    def _if(self, node: ast.If) -> ast.Statement:
        condition = self.value(node.condition)
        if _is_settled(node.condition, condition):
            chosen = node.then if _truth(condition) else node.otherwise
            return self.statement(chosen or ast.Block(node.span, []))
        otherwise = node.otherwise and self.statement(node.otherwise)
        return ast.If(node.span, condition, self.statement(node.then), otherwise)

    def _for(self, node: ast.For) -> ast.For:
        start = node.start and self._expression(node.start, is_used=False)
        condition = node.condition and self.value(node.condition)
        step = node.step and self._expression(node.step, is_used=False)
        return ast.For(node.span, start, condition, step, self.statement(node.body))

    def _foreach(self, node: ast.Foreach) -> symbols.Iterate:
        over: GlobalUse | symbols.Chart
        if isinstance(node.base, ast.Histogram):
            over = symbols.Chart(node.base.span, self._histogram(node.base))
            if len(node.keys) != 1 or node.slice:
                message = "a histogram has one key, the number of the bucket, and no slices"
                raise StapyError("wrong-key-count", message, node.span, "write foreach (b in ...)")
        else:
            everything: list[ast.Expression | None] = [None] * len(node.keys)
            over = self._element(node.base, node.slice or everything, is_slice=True)
            set_key_count(over.symbol, len(node.keys), node.base.span)
            over.symbol.is_read = True
            over.symbol.keeps_squares |= node.sort_extractor == "variance"
        return symbols.Iterate(
            node.span,
            node,
            over,
            [self._target(key, read=True) for key in node.keys],
            node.value and self._target(node.value, read=True),
            node.limit and self.value(node.limit),
            self.statement(node.body),
        )

    # Expressions

    def value(self, node: ast.Expression) -> ast.Expression:
        """Returns an expression resolved, and marks what it reads as used."""
        return self._expression(node, is_used=True)

    def _expression(self, node: ast.Expression, is_used: bool) -> ast.Expression:
        match node:
            case ast.Name() | ast.Index(base=ast.Name()):
                return self._mark(self._variable(node), read=True)
            case ast.Index(base=ast.Histogram() as chart, keys=[ast.Expression() as number]):
                return symbols.Bucket(node.span, self._histogram(chart), self.value(number))
            case ast.Membership(array=ast.Name() as array):
                element = self._element(array, node.keys, is_slice=True)
                element.symbol.is_read = True
                return symbols.Contains(node.span, element)
            case ast.Index() | ast.Membership():
                message = "a histogram is indexed by the number of one bucket"
                raise StapyError("wrong-key-count", message, node.span, "write @hist_log(x)[N]")
            case ast.Histogram():
                return symbols.Chart(node.span, self._histogram(node))
            case ast.Extractor():
                aggregate = self._aggregate(node.aggregate, read=True)
                aggregate.symbol.keeps_squares |= node.name == "variance"
                return ast.Extractor(node.span, node.name, aggregate, node.parameters)
            case ast.Assignment(operator="<<<"):
                aggregate = self._aggregate(node.target, read=False)
                return ast.Assignment(node.span, "<<<", aggregate, self.value(node.value))
            case ast.Assignment(operator="=" | ".=") if self._is_exchanged(node.target):
                return self._exchange(node)
            case ast.Assignment():
                target = self._target(node.target, read=is_used and node.operator != "=")
                return ast.Assignment(node.span, node.operator, target, self.value(node.value))
            case ast.Increment():
                target = self._target(node.target, read=is_used)
                return ast.Increment(node.span, node.operator, target, node.is_prefix)
            case ast.Unary() | ast.Binary() | ast.Conditional():
                return self._operator(node)
            case ast.Call():
                return self._call(node)
            case ast.Defined():
                return ast.Number(node.span, self._is_defined(node.operand))
            case ast.Entry():
                return self._save(node)
            case _ if pointer := labelled_pointer(node):
                return self.value(pointer)
            case _ if is_question(node):
                return self._answer(node)
            case ast.Intrinsic():
                return self._intrinsic(node)
            case ast.EmbeddedExpression():
                return self._embedded(node, node.code)
        return ast.map_children(node, self.value)

    def _operator(self, node: ast.Unary | ast.Binary | ast.Conditional) -> ast.Expression:
        """What `@defined` rules out is dropped unseen, as it need not even make sense."""
        if isinstance(node, ast.Conditional):
            condition = self.value(node.condition)
            if _is_settled(node.condition, condition):
                return self.value(node.if_true if _truth(condition) else node.if_false)
            branches = self.value(node.if_true), self.value(node.if_false)
            return ast.Conditional(node.span, condition, *branches)
        if isinstance(node, ast.Unary):
            operand = self.value(node.operand)
            if node.operator == "!" and isinstance(operand, ast.Number):
                return ast.Number(node.span, int(not operand.value))
            return ast.Unary(node.span, node.operator, operand)

        left = self.value(node.left)
        is_known = node.operator in ("&&", "||") and _is_settled(node.left, left)
        if is_known and _truth(left) == (node.operator == "||"):
            return ast.Number(node.span, int(_truth(left)))
        right = self.value(node.right)
        if is_known and isinstance(right, ast.Number):
            return ast.Number(node.span, int(_truth(right)))
        return ast.Binary(node.span, node.operator, left, right)

    # Variables

    def _variable(self, node: ast.Expression) -> Local | GlobalUse:
        if isinstance(node, ast.Index) and isinstance(node.base, ast.Name):
            return self._element(node.base, node.keys, is_slice=False)
        if not isinstance(node, ast.Name):
            hint = "assign to a variable or to an array's element"
            raise StapyError("not-assignable", "this cannot be assigned to", node.span, hint)
        if symbol := self._global(node):
            set_key_count(symbol, 0, node.span)
            return GlobalUse(node.span, symbol, [])
        return Local(node.span, self.locals.setdefault(node.name, Symbol(node.name, node.span)))

    def _global(self, node: ast.Name) -> GlobalSymbol | None:
        return None if node.name in self.locals else self._tables.global_named(node.name, node)

    def _element(
        self, array: ast.Name, keys: list[ast.Expression | None], is_slice: bool
    ) -> GlobalUse:
        symbol = self._tables.global_named(array.name, array)
        if symbol is None:
            raise _not_global(array.name, "an array", array)
        if not is_slice and None in keys:
            hint = "use * only with foreach, delete and in"
            raise StapyError("misplaced-wildcard", "* is not a key", array.span, hint)
        set_key_count(symbol, len(keys), array.span)
        return GlobalUse(array.span, symbol, [key and self.value(key) for key in keys])

    def _whole(self, name: ast.Name) -> ast.Expression:
        symbol = self._global(name)
        whole = GlobalUse(name.span, symbol, None) if symbol else self._variable(name)
        return self._mark(whole, read=True, written=True)

    def _mark(self, use: Local | GlobalUse, read: bool, written: bool = False) -> ast.Expression:
        use.symbol.is_read |= read
        use.symbol.is_written |= written
        return use

    def _target(self, node: ast.Expression, read: bool) -> ast.Expression:
        if not isinstance(node, Chain):
            return self._mark(self._variable(node), read, written=True)
        if self._is_exchanged(node):
            message = "$value is text, so only = and .= can change it"
            raise StapyError("not-assignable", message, node.span, "write $value = sprint(...)")
        if not self._policy.guru_mode and not home_of(node).is_library:
            message = "changing a variable of the probed code needs guru mode"
            raise StapyError("needs-guru-mode", message, node.span, "run stapy with -g")
        return self._answer(node)

    def _aggregate(self, node: ast.Expression, read: bool) -> GlobalUse:
        use = self._variable(node)
        if isinstance(use, Local):
            raise _not_global(use.symbol.name, "an aggregate", node)
        self._mark(use, read, written=not read)
        return use

    def _histogram(self, node: ast.Histogram) -> GlobalUse:
        aggregate = self._aggregate(node.aggregate, read=True)
        try:
            shape = histogram.linear(*node.bounds) if node.bounds else histogram.LOGARITHMIC
        except StapyError as error:
            raise error.at(node.span) from None
        set_histogram(aggregate.symbol, shape, node.span)
        return aggregate

    # Calls

    def _call(self, call: ast.Call) -> ast.Expression:
        arguments = [self.value(argument) for argument in call.arguments]
        if call.name in PRINT_FAMILY:
            return print_of(call, arguments)
        if call.name.startswith(TAPSET_PREFIX) and call.span.source.is_library:
            primitive = PRIMITIVES.get(call.name.removeprefix(TAPSET_PREFIX))
            if primitive and len(primitive.parameters) == len(arguments):
                return symbols.PrimitiveCall(call.span, primitive, arguments)

        overloads = self._tables.overloads(call)
        if not self._policy.guru_mode and not home_of(call).is_library:
            for body in (each.body for each in overloads):
                if isinstance(body, ast.EmbeddedCode) and "/* guru */" in body.code:
                    message = f"{call.name}() needs guru mode"
                    raise StapyError("needs-guru-mode", message, call.span, "run stapy with -g")
        return symbols.FunctionCall(call.span, self._function(overloads), arguments)

    def _function(self, overloads: list[ast.Function]) -> FunctionSymbol:
        questions = self._tables.binder.questions(overloads, self._at_entry)
        key = (*map(id, overloads), *(self._binding.answers[each] for each in questions))
        return self._function_known_as(key, overloads)

    def _function_known_as(self, key: Hashable, overloads: list[ast.Function]) -> FunctionSymbol:
        if key in self._tables.functions:
            return self._tables.functions[key]

        first = overloads[0]
        function = FunctionSymbol(first.name, first.span, [TypeCell() for _ in first.parameters])
        self._tables.functions[key] = function
        for overload in overloads:
            resolver = Resolver(self._tables, self._policy, self._binding, at_entry=self._at_entry)
            with self._tables.errors.collecting():
                function.overloads.append(resolver._overload(overload, function))
        return function

    def _overload(self, overload: ast.Function, function: FunctionSymbol) -> Routine:
        for parameter, cell in zip(overload.parameters, function.parameters, strict=True):
            self.locals[parameter.name] = Symbol(parameter.name, parameter.span, cell)
            if parameter.type:
                cell.expect(TypeCell(Type(parameter.type), parameter.span), parameter.span)
        if overload.result:
            function.result.expect(TypeCell(Type(overload.result), overload.span), overload.span)
        parameters = list(self.locals.values())
        return Routine(overload.span, parameters, self.locals, self.statement(overload.body))

    # Intrinsics and embedded C

    def _intrinsic(self, node: ast.Intrinsic) -> ast.Expression:
        match node.name, node.arguments:
            case "const", [ast.String(value=name)]:
                return self._embedded(node, "/* pure */ " + name.decode(errors="surrogateescape"))
            case "perf", [ast.String() as counter]:
                return symbols.PrimitiveCall(node.span, PRIMITIVES["perf_counter"], [counter])
            case "probewrite", [ast.Name(name=written) | ast.ContextVariable(name=written)]:
                return ast.Number(node.span, int(written in self.written_by_user))
            case "kderef" | "uderef", [ast.Number(value=1 | 2 | 4 | 8) as size, address]:
                reader = PRIMITIVES["read_kernel" if node.name == "kderef" else "read_user"]
                return symbols.PrimitiveCall(node.span, reader, [self.value(address), size])
            case "kregister" | "uregister", [ast.Number(value=number)]:
                return self.value(self._register(node, number))
        hint = "docs/reference/language.md lists what can be used"
        raise StapyError(
            "unsupported", f"stapy does not support this @{node.name}", node.span, hint
        )

    def _register(self, node: ast.Intrinsic, number: int) -> ast.Call:
        architecture, span = self._policy.architecture, node.span
        names = architecture.dwarf_registers
        if not 0 <= number < len(names):
            message = f"{architecture.name} has no register with the DWARF number {number}"
            hint = f"they go from 0 ({names[0]}) to {len(names) - 1} ({names[-1]})"
            raise StapyError("unknown-register", message, span, hint)
        return ast.Call(
            span, f"__{node.name}", [ast.Number(span, architecture.registers[names[number]])]
        )

    def _embedded(self, node: ast.Node, code: str) -> symbols.EmbeddedC:
        used: dict[str, list[GlobalSymbol]] = {"read": [], "write": []}
        for how, name in re.findall(r"/\* pragma:(read|write):(\w+) \*/", code):
            symbol = self._tables.global_named(name, node)
            if symbol is None:
                raise _not_global(name, f"the subject of pragma:{how}", node)
            symbol.is_read |= how == "read"
            symbol.is_written |= how == "write"
            used[how].append(symbol)
        return symbols.EmbeddedC(node.span, code, used["read"], used["write"])


def _is_settled(written: ast.Expression, resolved: ast.Expression) -> bool:
    """Whether a condition became a constant by what is known about the site."""
    return isinstance(resolved, ast.Number) and any(
        isinstance(node, ast.Defined | ast.Intrinsic) for node in ast.walk(written)
    )


def _truth(condition: ast.Expression) -> bool:
    return isinstance(condition, ast.Number) and condition.value != 0


def _not_global(name: str, role: str, node: ast.Node) -> StapyError:
    message = f"'{name}' is used as {role}, so it must be a global"
    return _UndeclaredError("not-global", message, node.span, f"declare it: global {name}")
