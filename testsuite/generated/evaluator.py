"""Runs a generated script by walking its syntax tree. It shares only the parser with stapy.

It infers no types: what was never set is "" if its name has the word "string" in it, and else 0.
"""

import re
from collections import defaultdict
from contextlib import contextmanager

from generated import values
from generated.values import Histogram, ScriptError, signed, statistic
from harness.running import Recorder
from stapy.syntax import ast
from stapy.syntax.parse import Parser
from stapy.syntax.preprocess import Environment
from stapy.syntax.source import source_from_bytes

WRAPPING_CAPACITY = 2048


def evaluate(script, max_string):
    """What the script prints."""
    parser = Parser(Environment((), "x86_64", "kernel", False, str, dict), Recorder())
    file = parser.parse(source_from_bytes("generated", script.encode()))
    return _Evaluator(file.declarations, max_string).run()


class _Jump(Exception):
    def __init__(self, keyword, value=None):
        self.keyword, self.value = keyword, value


@contextmanager
def _until(keyword):
    try:
        yield
    except _Jump as jump:
        if jump.keyword != keyword:
            raise


class _Store(dict):
    """Any variable: values by their keys, oldest first. A scalar's keys are ()."""

    def __init__(self, name, capacity=None, wraps=False):
        self.default = b"" if "string" in name else 0
        self.capacity, self.wraps = capacity or (WRAPPING_CAPACITY if wraps else None), wraps

    def __missing__(self, keys):
        return self.default

    def put(self, keys, value):
        if keys not in self and len(self) == self.capacity:
            if not self.wraps:
                raise ScriptError(b"Array overflow")
            del self[next(iter(self))]
        self[keys] = value
        self.default = type(value)()

    def slice(self, pattern):
        return [
            keys
            for keys in self
            if not pattern
            or all(want in (None, key) for want, key in zip(pattern, keys, strict=True))
        ]


class _Evaluator:
    def __init__(self, declarations, max_string):
        self.room = max_string - 1
        self.output = bytearray()
        self.globals, self.locals = {}, {}
        self.overloads, self.probes = defaultdict(list), defaultdict(list)
        self.groups = None
        self.is_stopping = False
        for node in declarations:
            match node:
                case ast.Global():
                    self.globals[node.name] = _Store(node.name, node.size, node.wraps)
                    if node.initial:
                        self.globals[node.name].put((), node.initial.value)
                case ast.Function():
                    self.overloads[node.name].append(node)
                case ast.Probe(points=[ast.ProbePoint(components=[first, *_])]):
                    self.probes[first.name].append(node.body)

    def run(self):
        try:
            self.fire("begin")
            while not self.is_stopping:
                self.fire("timer")
        except ScriptError:
            self.fire("error")
        else:
            self.fire("end")
        return bytes(self.output)

    def fire(self, kind):
        for body in self.probes[kind]:
            self.locals = {}
            with _until("next"):
                self.execute(body)

    # Statements

    def execute(self, node):
        match node:
            case ast.Block():
                for statement in node.statements:
                    self.execute(statement)
            case ast.Evaluate():
                self.value(node.expression)
            case ast.If():
                if chosen := (node.then if self.value(node.condition) else node.otherwise):
                    self.execute(chosen)
            case ast.For():
                self.value(node.start)
                with _until("break"):
                    while self.value(node.condition):
                        with _until("continue"):
                            self.execute(node.body)
                        self.value(node.step)
            case ast.Foreach():
                self.foreach(node)
            case ast.Delete():
                store, pattern = self.place(node.target)
                for keys in store.slice(pattern):
                    del store[keys]
            case ast.Try():
                try:
                    self.execute(node.body)
                except ScriptError as error:
                    if node.message:
                        self.store(node.message).put((), error.args[0])
                    self.execute(node.handler)
            case ast.Return():
                raise _Jump("return", self.value(node.value))
            case ast.Jump():
                raise _Jump(node.keyword)

    def foreach(self, node):
        if isinstance(node.base, ast.Histogram):
            histogram = self.histogram(node.base)
            visits, read = [(b,) for b in range(len(histogram.counts))], histogram.count
        else:
            store = self.store(node.base)
            visits, read = store.slice(self.all(node.slice or ())), lambda *keys: store[keys]

        def rank(keys):
            if node.sort_column:
                return keys[node.sort_column - 1]
            value = read(*keys)
            is_aggregate = isinstance(value, tuple)
            return statistic(node.sort_extractor or "count", value) if is_aggregate else value

        if node.sort_direction:
            visits.sort(key=rank, reverse=node.sort_direction < 0)
        if node.limit:
            del visits[max(self.value(node.limit), 0) :]
        with _until("break"):
            for keys in visits:
                for name, key in zip(node.keys, keys, strict=True):
                    self.store(name).put((), key)
                if node.value:
                    self.store(node.value).put((), read(*keys))
                with _until("continue"):
                    self.execute(node.body)

    # Expressions

    def store(self, node):
        if node.name in self.globals and node.name not in self.locals:
            return self.globals[node.name]
        return self.locals.setdefault(node.name, _Store(node.name))

    def place(self, node):
        if isinstance(node, ast.Index):
            return self.store(node.base), self.all(node.keys)
        return self.store(node), ()

    def samples(self, node):
        store, keys = self.place(node)
        return store.get(keys, ())

    def histogram(self, node):
        return Histogram(node.bounds, self.samples(node.aggregate))

    def all(self, nodes):
        return tuple(self.value(node) for node in nodes)

    def value(self, node):
        result = self.unbounded(node)
        if isinstance(result, int):
            return signed(result)
        return result and result[: self.room]

    def unbounded(self, node):
        match node:
            case None:
                return None
            case ast.Number() | ast.String():
                return node.value
            case ast.Index(base=ast.Histogram() as chart, keys=[bucket]):
                store, keys = self.place(chart.aggregate)
                number = self.value(bucket)
                return Histogram(chart.bounds, store.get(keys, ())).count(number)
            case ast.Name() | ast.Index():
                store, keys = self.place(node)
                return store[keys]
            case ast.Membership():
                return bool(self.store(node.array).slice(self.all(node.keys)))
            case ast.Extractor():
                return statistic(node.name, self.samples(node.aggregate))
            case ast.Unary():
                return values.UNARY_OPERATORS[node.operator](self.value(node.operand))
            case ast.Binary(operator="&&"):
                return bool(self.value(node.left) and self.value(node.right))
            case ast.Binary(operator="||"):
                return bool(self.value(node.left) or self.value(node.right))
            case ast.Binary():
                return values.OPERATORS[node.operator](*self.all([node.left, node.right]))
            case ast.Conditional():
                return self.value(node.if_true if self.value(node.condition) else node.if_false)
            case ast.Match():
                subject = self.value(node.subject)
                self.groups = re.search(node.pattern.value.replace(b"$", rb"\Z"), subject, re.S)
                return bool(self.groups) != node.negated
            case ast.Assignment():
                return self.assign(node)
            case ast.Increment():
                store, keys = self.place(node.target)
                old = store[keys]
                store.put(keys, signed(old + (1 if node.operator == "++" else -1)))
                return store[keys] if node.is_prefix else old
            case ast.Call(name=name) if name in self.overloads:
                return self.call(self.overloads[name], self.all(node.arguments))
            case ast.Call(name="print", arguments=[ast.Histogram() as chart]):
                return self.output.extend(self.histogram(chart).chart())
            case ast.Call(name=name) if "print" in name:
                return self.print(name, node.arguments)
            case ast.Call():
                return self.library(node.name, self.all(node.arguments))
        raise NotImplementedError(node)

    def assign(self, node):
        store, keys = self.place(node.target)
        new = self.value(node.value)
        if node.operator == "<<<":
            return store.put(keys, (*store.get(keys, ()), new))
        if operator := node.operator[:-1]:
            new = values.OPERATORS[operator](store[keys], new)
            new = signed(new) if isinstance(new, int) else new[: self.room]
        store.put(keys, new)
        return new

    def call(self, overloads, arguments):
        callers = self.locals
        try:
            for function in sorted(overloads, key=lambda each: each.priority or 0):
                self.locals = {each.name: _Store(each.name) for each in function.parameters}
                for store, argument in zip(self.locals.values(), arguments, strict=True):
                    store.put((), argument)
                with _until("next"):
                    return self.execute(function.body)
            raise ScriptError(b"all functions exhausted")
        except _Jump as jump:
            return jump.value
        finally:
            self.locals = callers

    def print(self, name, nodes):
        style = name.partition("print")[2]
        if style == "f":
            text = values.formatted(nodes[0].value, self.all(nodes[1:]))
        else:
            parts = [b"%d" % each if isinstance(each, int) else each for each in self.all(nodes)]
            delimiter = parts.pop(0) if style.startswith("d") else b""
            text = delimiter.join(parts) + b"\n" * style.endswith("ln")
        return text if name.startswith("s") else self.output.extend(text)

    def library(self, name, arguments):
        match name, *arguments:
            case "strlen", text:
                return len(text)
            case "isinstr", text, part:
                return part in text
            case "substr", text, start, length:
                return text[start : start + length]
            case "str_replace", text, old, new:
                return text.replace(old, new)
            case "matched", number:
                return self.groups[number]
            case "error", message:
                raise ScriptError(message)
            case ("exit",):
                self.is_stopping = True
                return None
        raise NotImplementedError(name)
