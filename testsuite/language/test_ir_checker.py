"""The IR checker names each way in which these tests break a sound program.

It also sees every script that any other test translates, since conftest.py sets STAPY_CHECK_IR.
"""

from copy import copy

import pytest

from harness.running import AMD64, elaborate
from stapy.diagnostics import Diagnostic
from stapy.ir import ops, passes
from stapy.ir.checker import InvalidIRError, violations
from stapy.ir.ops import Constant, walk
from stapy.ir.program import Access
from stapy.ir.types import Type

SCRIPT = """
global hits, names, sizes, limit_of = 5
function label(n) { return sprintf("#%d", n) }
function count() { hits++ }
probe kprobe.function("vfs_read").return {
  if (limit_of > 1) count() else print("low")
  names[@entry(limit_of)] = label(1) . label(2)
  sizes <<< 1
}
probe timer.s(1) {
  foreach (key+ in names) print(key)
  while (hits) hits--
  try { print(@variance(sizes)) } catch (message) { print(message) }
  print(@hist_log(sizes))
}
"""


class Subject:
    """The script's final IR, with ways to find and change its parts."""

    def __init__(self):
        self.program = elaborate("--target", AMD64, "--runtime=kernel", "-e", SCRIPT).program
        self.globals = {each.name: each for each in self.program.globals}
        self.functions = {each.name: each for each in self.program.functions}
        self.probe, timer = self.program.probes
        self.event, self.timer = self.probe.handler, timer.handler

    def all(self, kind, routine=None):
        routines = [routine] if routine else self.program.routines()
        return [op for each in routines for op in walk(each.body) if type(op) is kind]

    def first(self, kind, routine=None):
        return self.all(kind, routine)[0]

    def body_with(self, op):
        tops = [each.body for each in self.program.routines()]
        nested = [body for top in tops for each in walk(top) for body in each.bodies()]
        return next(body for body in (*tops, *nested) if op in body)

    def remove(self, *steps):
        for op in steps:
            self.body_with(op).remove(op)

    def move(self, op, body):
        self.remove(op)
        body.append(op)

    def producer(self, op):
        """What assigns the first operand of `op`."""
        return next(each for each in self.body_with(op) if each.result is op.operands[0])


def change(part, **fields):
    for name, value in fields.items():
        assert hasattr(part, name)
        setattr(part, name, value)


def share_a_buffer(ir):
    append = ir.first(ops.Append)
    append.operands[0].slot = append.result.slot


def assign_in_one_branch(ir):
    branch, store = ir.first(ops.If, ir.event), ir.first(ops.Store, ir.event)
    ir.move(ir.producer(store), branch.then)


def assign_after_a_jump(ir):
    call = ir.first(ops.Call, ir.event)
    block = ops.Block(call.span, None, [], ops.Label(), [])
    jump = ops.If(call.span, None, [Constant(1)], [ops.Leave(call.span, None, [], block.label)], [])
    recall = ir.first(ops.Recall)
    body = ir.body_with(recall)
    block.body, body[body.index(recall)] = [jump, recall], block


def read_in_a_catch(ir):
    attempt = ir.first(ops.Try)
    attempt.handler.append(copy(ir.first(ops.Format, attempt)))


def overwrite_in_a_later_iteration(ir):
    loop, span = ir.first(ops.Loop), ir.timer.span
    kept, other = (ops.Variable(name, Type.STRING, 1) for name in ("%kept", "%other"))
    ir.body_with(loop).insert(0, ops.Copy(span, kept, [Constant(b"a")]))
    loop.body += [ops.Format(span, None, [kept], b"%s"), ops.Copy(span, other, [Constant(b"b")])]


def add_unavailable(ir):
    result = ops.Variable("%lost", Type.LONG, 0)
    ir.event.body.append(ops.Unavailable(ir.event.span, result, [], Diagnostic("x", "lost")))


def nest_a_label(ir):
    outer, inner = ir.all(ops.Block, ir.functions["label"])
    inner.label = outer.label


TYPES = {
    "it takes (long), but is given (string)": lambda ir: change(
        ir.first(ops.If), operands=[Constant(b"a")]
    ),
    "it takes (long), but is given ()": lambda ir: change(ir.all(ops.Call)[-1], operands=[]),
    "it takes (long, string), but is given (long)": lambda ir: change(
        ir.first(ops.Format), format=b"%*s%%"
    ),
    "it takes (string, string), but is given (long, string)": lambda ir: change(
        ir.globals["names"], key_types=(Type.STRING,)
    ),
    "its result must be long, but is void": lambda ir: change(ir.first(ops.Add), result=None),
    "there is no operator **": lambda ir: change(ir.first(ops.Arithmetic), operator="**"),
    f"{1 << 63} is not a signed 64-bit number": lambda ir: change(
        ir.first(ops.Accumulate), operands=[Constant(1 << 63)]
    ),
    "a string cannot contain a NUL": lambda ir: change(
        ir.first(ops.Append), operands=[Constant(b"a\0")]
    ),
}
GLOBALS = {
    "its initial value is not a long": lambda ir: change(ir.globals["limit_of"], initial=b"5"),
    "it cannot hold a blob": lambda ir: change(ir.globals["names"], type=Type.BLOB),
    "only an aggregate has": lambda ir: change(ir.globals["hits"], keeps_squares=True),
    "hits is not an aggregate": lambda ir: change(
        ir.first(ops.Accumulate), variable=ir.globals["hits"]
    ),
    "sizes is an aggregate": lambda ir: change(ir.first(ops.Load), variable=ir.globals["sizes"]),
    "sizes keeps no histogram": lambda ir: change(ir.globals["sizes"], histogram=None),
    "sizes keeps no squares": lambda ir: change(ir.globals["sizes"], keeps_squares=False),
    "it cannot have that wildcard": lambda ir: change(
        ir.first(ops.Store), wildcards=frozenset([0])
    ),
    "the keys of names are (long)": lambda ir: change(ir.first(ops.Foreach), key_variables=[]),
    "no such key to sort by": lambda ir: change(
        ir.first(ops.Foreach), order=ops.Order(1, 1, "count")
    ),
}
STRUCTURE = {
    "label is not in the program": lambda ir: ir.program.functions.remove(ir.functions["label"]),
    "sizes is not in the program": lambda ir: ir.program.globals.remove(ir.globals["sizes"]),
    "stands in two places": lambda ir: ir.event.body.append(ir.first(ops.Accumulate)),
    "n belongs to another routine": lambda ir: change(
        ir.first(ops.Accumulate), operands=ir.functions["label"].parameters
    ),
    "it assigns to the parameter n": lambda ir: change(
        ir.first(ops.Copy), result=ir.functions["label"].parameters[0]
    ),
    "leaves a block that is not around it": lambda ir: ir.move(
        ir.first(ops.Leave, ir.timer), ir.timer.body
    ),
    "another block has the same label": nest_a_label,
    "may escape being charged": lambda ir: ir.remove(*ir.all(ops.Charge, ir.first(ops.Loop))),
    "its deferred error was never reported": add_unavailable,
    "its result overwrites": share_a_buffer,
}
ENTRY_VALUES = {
    "nothing saves this value": lambda ir: change(ir.probe, entry_handler=None),
    "the slot holds a string": lambda ir: change(ir.probe, saved_types=(Type.STRING,)),
    "top level of an entry handler": lambda ir: ir.timer.body.append(copy(ir.first(ops.Save))),
    "belongs in a probe's handler": lambda ir: ir.move(
        ir.first(ops.Recall), ir.functions["count"].body
    ),
}
LOCKS = {
    "`call count`: it may use hits without its lock": lambda ir: ir.remove(ir.first(ops.Lock)),
    "it may use names without its lock": lambda ir: ir.remove(ir.all(ops.Lock, ir.event)[1]),
    "the routine claims no lock": lambda ir: ir.timer.claims.clear(),
    "claims its locks out of order": lambda ir: change(
        ir.timer, claims=dict(reversed(ir.timer.claims.items()))
    ),
    "does not claim sizes to accumulate": lambda ir: ir.event.claims.pop(ir.globals["sizes"]),
    "does not claim hits to write": lambda ir: ir.event.claims.update(
        {ir.globals["hits"]: Access.READ}
    ),
}
BREAKAGES = TYPES | GLOBALS | STRUCTURE | ENTRY_VALUES | LOCKS


def violations_after(breakage):
    subject = Subject()
    assert list(violations(subject.program, is_final=True)) == []
    breakage(subject)
    return "\n".join(violations(subject.program, is_final=True))


@pytest.mark.parametrize("message", BREAKAGES)
def test_a_broken_rule_is_named(message):
    assert message in violations_after(BREAKAGES[message])


@pytest.mark.parametrize(
    "breakage",
    [
        lambda ir: ir.remove(ir.producer(ir.first(ops.If))),
        assign_in_one_branch,
        assign_after_a_jump,
        read_in_a_catch,
        share_a_buffer,
        overwrite_in_a_later_iteration,
    ],
    ids=lambda breakage: breakage.__name__,
)
def test_a_temporary_needs_its_value_on_every_path(breakage):
    assert "may be unassigned or overwritten here" in violations_after(breakage)


def test_the_pass_that_broke_the_program_is_named(monkeypatch):
    monkeypatch.setattr(passes, "settle_budgets", lambda program, _: program.functions.clear())
    expected = r"invalid after budgets:\n<input>:6:21: `call count`: count is not in the program"
    with pytest.raises(InvalidIRError, match=expected):
        Subject()
