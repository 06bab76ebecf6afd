"""C for the body of a handler whose functions have been inlined.

The verifier would follow every iteration of a loop. So a body with loops is a subprogram that
returns at the end of each iteration, and a short counted loop calls it again.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from operator import countOf

from stapy.diagnostics import Span
from stapy.emit.bpf.code.arithmetic import arithmetic
from stapy.emit.bpf.code.formats import write_format, write_record
from stapy.emit.bpf.code.globals import write_global_op
from stapy.emit.bpf.code.iteration import foreach
from stapy.emit.bpf.code.page_faults import provide_for_page_faults
from stapy.emit.bpf.code.writer import BpfWriter
from stapy.emit.bpf.plan.locking import LockIfIdle
from stapy.emit.bpf.plan.tasks import looks_into_process, subject_binding
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.plan.unit import BpfUnit
from stapy.emit.bpf.primitives import (
    BINDINGS,
    IMPOSSIBLE,
    KEEP_CONTEXT,
    KEPT_EXECNAME,
    NEEDS,
    RECORDS,
    Binding,
)
from stapy.emit.bpf.refusals import require_calls, too_old, unsupported
from stapy.emit.c_text import c_name
from stapy.ir import ops
from stapy.ir.ops import Constant, Op, Variable, walk
from stapy.ir.prefetch import reads_user_memory
from stapy.ir.primitives import Topic
from stapy.ir.types import Type


class BpfBody(BpfWriter):
    """The lines of one inlined handler, and what they need. The constructor writes them."""

    def __init__(
        self, unit: BpfUnit, steps: list[Op], span: Span, trigger: Trigger, saved: Sequence[int]
    ) -> None:
        """`saved` has the offset of each @entry value."""
        super().__init__(unit, steps, span)
        self._trigger = trigger
        self._saved = saved
        self.has_loops = any(isinstance(op, ops.Loop | ops.Foreach) for op in walk(steps))
        self.checks_room = self.has_loops
        self.counts_actions = any(isinstance(op, ops.Charge) for op in walk(steps))
        # The kernel itself lowers the rate of samples that take too long.
        is_costly = not trigger.is_sample and any(map(_is_costly, walk(steps)))
        self.is_long = self.counts_actions or is_costly
        self.locks = any(isinstance(op, ops.Lock) for op in walk(steps))
        invoked = (op.primitive.name for op in walk(steps) if isinstance(op, ops.Invoke))
        self._keeps_execname = self.takes_shortcuts and countOf(invoked, "execname") > 1
        self.reads_user_memory = self._reads_user_memory(steps)
        self.loops = 0
        self.primitives: set[str] = set()
        self.before: dict[str, None] = {}
        """Statements for the start of the program."""
        self._ops(steps)
        if self.reads_user_memory or not unit.headers.isdisjoint(
            ("events/decode.h", "values/page_faults.h")
        ):
            provide_for_page_faults(unit, span)
        if trigger.is_sample and KEEP_CONTEXT in self.before:
            self.include("events/samples.h")
            del self.before[KEEP_CONTEXT]
            self.before = {"sp_find_sampled_registers(c, context);": None, **self.before}
        if trigger.is_user_return and KEEP_CONTEXT in self.before:
            self.include("calls/user_registers.h")
            del self.before[KEEP_CONTEXT]
            self.before = {"sp_step_return(c, context, site);": None, **self.before}

    def _reads_user_memory(self, body: list[Op]) -> bool:
        architecture = self.unit.options.target.architecture
        return any(reads_user_memory(op, architecture) for op in walk(body))

    def _ops(self, body: list[Op]) -> None:
        for op in body:
            self.span = op.span
            if op.bodies() or isinstance(op, ops.Leave):
                self._control(op)
            else:
                self._step(op)

    def _control(self, op: Op) -> None:
        match op:
            case ops.If() | ops.Block() | ops.Leave():
                self.branch(op, self._ops)
            case ops.Loop():
                self.loops += 1
                self.label(c_name("iteration", self.loops))
                self._iteration(op.body)
            case ops.Foreach():
                self.loops += 1
                with foreach(self, op, c_name("iteration", self.loops)):
                    self._iteration(op.body)
            case ops.Try():
                self._try(op)

    def _iteration(self, body: list[Op]) -> None:
        number = self.loops
        self._ops(body)
        self.line(f"c->resume = {number};")
        self.line("return false;")

    def _try(self, op: ops.Try) -> None:
        outer, self.failure_label = self.failure_label, self.label_for("catch", op)
        self._ops(op.body)
        self.line(f"goto {self.label_for('end', op)};")
        self.label(self.failure_label)
        self.failure_label, self.span = outer, op.span
        catch = "sp_catch_user_fault" if self._reads_user_memory(op.body) else "sp_catch"
        with self.braces(f"if (!{catch}(c))"):
            self.line(f"goto {outer};")
        if op.result:
            self.include("values/format.h")
            self.unit.explains_errors = True
            self.line(f"SP_CALL(sp_explain, {self.at(op.result)}, SP_EXPLANATIONS_AT);")
        self._ops(op.handler)
        self.label(self.label_for("end", op))

    def _step(self, op: Op) -> None:
        match op:
            case ops.Copy(result=Variable() as result):
                if result is not op.operands[0]:
                    self.assign(result, self.read(op.operands[0]))
            case ops.Append(result=Variable() as result):
                self.line(f"sp_append(c, {self.at(result)}, {self.read(op.operands[0])});")
            case ops.Arithmetic(result=Variable() as result):
                self.assign(result, arithmetic(self, op))
            case ops.Format():
                write_format(self, op)
            case ops.Match(result=Variable() as result):
                self._match(op, result)
            case ops.Invoke():
                self._invoke(op)
            case ops.Save() | ops.Recall():
                self._entry_value(op, f"SP_SAVED_AT + {self._saved[op.slot]}")
            case ops.GlobalOp():
                write_global_op(self, op)
            case ops.Charge():
                self.leave_on_failure("SP_CHARGE", op.actions)
            case LockIfIdle():
                self.include("lock.h")
                self.leave_on_failure("SP_LOCK_IF_IDLE", self.read(op.operands[0]))
            case ops.Lock():
                self.include("lock.h")
                self.line("sp_lock(c);")
                self.check()
            case _:
                raise unsupported("do this in an event handler", op.span)

    def _entry_value(self, op: ops.Save | ops.Recall, at: str) -> None:
        if op.result and op.result.type is Type.LONG:
            self.assign(op.result, f"SP_LONG({at})")
        elif op.result:
            size = self._saved[op.slot + 1] - self._saved[op.slot] - 8
            self.line(f"sp_copy_words(sp_at(c, {self.at(op.result)}), sp_at(c, {at}), {size});")
        elif op.operands[0].type is Type.LONG:
            self.line(f"SP_LONG({at}) = {self.read(op.operands[0])};")
        else:
            self.line(f"sp_assign(c, {at}, {self.read(op.operands[0])});")

    def _match(self, op: ops.Match, result: Variable) -> None:
        require_calls(self.features, "match a regular expression", op.span)
        self.include("values/regex.h")
        self.unit.regexes.add(op.regex)
        words = op.regex.words
        program = f"SP_LITERALS_AT + {self.unit.space.data(struct.pack(f'<{len(words)}I', *words))}"
        subject, keeps_groups = self.at(op.operands[0]), int(self.unit.keeps_groups)
        self.assign(result, f"SP_CALL(sp_match, {program}, {subject}, {keeps_groups})")
        self.check()

    def _invoke(self, op: ops.Invoke) -> None:
        if op.result and op.primitive.name == "member_fact":
            return self.assign(op.result, self.unit.relocations.asked_by(op))
        if op.primitive.topic is Topic.BACKTRACES:
            return self._invoke_on_stacks(op)
        name, arguments = op.primitive.name, [self.read(each) for each in op.operands]
        binding = self._binding_of(op)
        self.primitives.add(name)
        if name in RECORDS:
            return write_record(self, RECORDS[name], op.operands)
        if name == "checked_register" and not self._trigger.has_registers:
            return self.fail_if("true", "NO_REGISTERS")
        if op.result and self._reads_context_directly(op):
            return self.assign(op.result, f"SP_CONTEXT_WORD({arguments[0]})")

        event = self._trigger.task_filter and self._trigger.task_filter.event
        if event and looks_into_process(op):
            self.fail_if("SP_NEWS(is_elsewhere)", "ELSEWHERE")
        binding = (event and subject_binding(name, event)) or binding
        self.include(binding.header)
        self.before[binding.before] = None
        if name == "decode" and isinstance(style := op.operands[0], Constant):
            from stapy.emit.bpf.code.decoding import style_at

            arguments[0] = str(style_at(bytes(style.value).decode(), self.unit))
        if name == "syscall_abi":
            from stapy.emit.bpf.code.events import abi_flags_at

            arguments.append(abi_flags_at(self.unit, op.span))
        if name == "user_word_size":
            from stapy.emit.bpf.kernel.thread_flags import word_size_constants

            has_exited = "END" in (event or "")
            self.unit.constants |= word_size_constants(self.unit, op.span, has_exited=has_exited)
        if name == "thread_pointer":
            from stapy.emit.bpf.kernel.members import thread_pointer_offset

            arguments.append(thread_pointer_offset(self.unit, op.span))
        if binding.members:
            from stapy.emit.bpf.kernel.members import member_offset

            arguments += [member_offset(x, self.unit, op.span) for x in binding.members]
        to = [self.at(op.result)] if op.result and op.result.type is not Type.LONG else []
        text = binding.text.format(*arguments, to="".join(to))
        text = text or f"sp_{name}({', '.join(['c', *to, *arguments])})"
        if op.result and not to:
            self.assign(op.result, text)
        else:
            self.line(text + ";")
        return self.check() if op.primitive.can_fail else None

    def _invoke_on_stacks(self, op: ops.Invoke) -> None:
        from stapy.emit.bpf.code.stacks import StackCall

        call = StackCall(self, op, self._trigger, has_context=not self.has_loops)
        call.write()
        self.primitives.add(op.primitive.name)
        self.before |= dict.fromkeys(call.before)

    def _reads_context_directly(self, op: ops.Invoke) -> bool:
        architecture = self.unit.options.target.architecture
        if op.primitive.name not in ("register", "checked_register") or self.has_loops:
            return False
        if self._trigger.is_sample:
            return False
        offset = op.operands[0]
        is_stepped = self._trigger.is_user_return
        names = architecture.result_registers if is_stepped else architecture.registers
        return any(offset == Constant(architecture.registers[name]) for name in names)

    def _binding_of(self, op: ops.Invoke) -> Binding:
        name, binding = op.primitive.name, BINDINGS.get(op.primitive.name)
        if name == "execname" and self._keeps_execname:
            binding = KEPT_EXECNAME
        if self._trigger.event == "packet":
            from stapy.emit.bpf.code.packets import packet_binding

            binding = packet_binding(op) or binding
        if not binding:
            raise unsupported(
                IMPOSSIBLE.get(name, "call this function in an event handler"), op.span
            )
        feature, release = NEEDS.get(name, ("", ""))
        if feature and not getattr(self.features, feature):
            raise too_old("call this function in an event handler", release, op.span)
        is_unrolled = name == "find" and isinstance(op.operands[1], Constant)
        if binding.needs_calls and not is_unrolled:
            require_calls(self.features, binding.needs_calls, op.span)
        return binding


def _is_costly(op: Op) -> bool:
    is_backtrace = isinstance(op, ops.Invoke) and op.primitive.topic is Topic.BACKTRACES
    return is_backtrace or isinstance(op, ops.Match)
