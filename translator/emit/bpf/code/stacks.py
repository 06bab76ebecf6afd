"""C for the primitives of core/stacks/backtrace.h, on top of runtime/bpf/stacks/traces.h."""

from __future__ import annotations

from stapy.emit.bpf.code.formats import MOST_STAGED
from stapy.emit.bpf.code.writer import BpfWriter
from stapy.emit.bpf.kernel.stack_facts import kernel_stack_facts, mapping_facts, user_stack_facts
from stapy.emit.bpf.plan.triggers import Trigger
from stapy.emit.bpf.primitives import KEEP_CONTEXT
from stapy.emit.bpf.refusals import require_calls, too_old, unsupported
from stapy.ir import ops
from stapy.ir.ops import Constant
from stapy.ir.types import Type

_NO_TABLES = (
    b" has no tables in this script, so backtraces may end or skip callers there; "
    b"name it with -d, or try --ldd"
)
_RECORD_OVERHEAD = 16
_ALL = "SP_ALL_FRAMES"
_FULL, _SYMBOL = "SP_STYLE_FULL", "SP_STYLE_SYMBOL"


class StackCall:
    """Writes the C of one call of a primitive that walks a stack or names an address."""

    def __init__(self, out: BpfWriter, op: ops.Invoke, trigger: Trigger, has_context: bool) -> None:
        self._out, self._op, self._trigger = out, op, trigger
        self._has_context = has_context
        self._to = out.at(op.result) if op.result and op.result.type is Type.STRING else ""
        self.before: list[str] = []
        """Statements for the start of the program."""

    def write(self) -> None:
        op, out = self._op, self._out
        name, arguments = op.primitive.name, [out.read(each) for each in op.operands]
        is_user = "user" in name or (name == "function_here" and self._trigger.in_user_space)
        self._space = "user" if is_user else "kernel"
        match name.replace(f"{self._space}_", ""):
            case "address":
                self._give(self._address())
            case "frame":
                self._walk(f"{arguments[0]} + 1")
                self._give(f"sp_frame_at(c, {arguments[0]})")
            case "addresses":
                self._walk(arguments[0])
                self._call(f"sp_spell_plain_trace, {self._to}, SP_STYLE_ADDRESS")
            case "trace" | "print_trace" | "print_lines":
                self._walk(_ALL)
                self._spell_trace(arguments[0])
            case "print_trace_from" | "print_lines_from":
                self._prepare_for_user_stack()
                out.line(f"sp_walk_user_stack_from(c, {', '.join(arguments[1:])});")
                self._spell_trace(arguments[0])
            case "print_sample":
                self._print_sample()
            case "register":
                self._prepare_for_user_stack()
                self._give(f"sp_user_register(c, {arguments[0]})")
            case "names" | "print_names":
                self._prepare_for_names()
                self._call(f"sp_walk_list, {out.at(op.operands[0])}")
                self._spell_trace(arguments[1] if self._to else _FULL)
            case "name" | "line":
                self._spell_name(*arguments)
            case "function_here":
                self._function_here(arguments[0])
            case "returning_from":
                self._give(self._returning_from())
            case _:
                raise unsupported("unwind the stack of another task", op.span)

    @property
    def _is_kprobe(self) -> bool:
        return self._trigger.section == "kprobe" and not self._trigger.in_user_space

    def _give(self, value: str) -> None:
        if self._op.result:
            self._out.assign(self._op.result, value)

    def _call(self, arguments: str) -> None:
        self._out.line(f"SP_CALL({arguments});")

    def _use_context(self, statement: str) -> None:
        """A body with loops is a subprogram, and so cannot see the context."""
        if self._has_context:
            self._out.line(statement)
        else:
            self.before.append(statement)

    def _address(self) -> str:
        trigger = self._trigger
        if self._space == "kernel" and (trigger.in_user_space or not trigger.has_registers):
            return "0"
        self._walk("1")
        return "sp_frame_at(c, 0)"

    def _print_sample(self) -> None:
        self._prepare_for_user_stack()
        self._out.include("stacks/user_samples.h")
        self._out.staged += MOST_STAGED
        self._out.line("sp_walk_by_tables(c);")
        self._call(f"sp_spell_user_trace, SP_TO_OUTPUT, {_FULL}")
        self._call("sp_take_walk_end")
        self._call(f"sp_spell_plain_trace, {self._to}, SP_STYLE_ADDRESS")

    def _returning_from(self) -> str:
        if not (self._is_kprobe and self._trigger.is_return):
            return "0"
        self._prepare_for_kernel_stack()
        self._use_context("sp_trace_of(c)->returning_from = bpf_get_func_ip(context);")
        return "sp_trace_of(c)->returning_from"

    def _function_here(self, named: str) -> None:
        out, trigger, operand = self._out, self._trigger, self._op.operands[0]
        is_named = isinstance(operand, Constant) and bool(operand.value)
        out.line(f"sp_assign(c, {self._to}, {named});")
        if trigger.is_sample:
            out.include("events/samples.h")
            self.before.append(KEEP_CONTEXT)
            for space, test in ("user", "if (sp_sample_is_in_user_space(c))"), ("kernel", "else"):
                with out.braces(test):
                    self._space = space
                    self._spell_name(self._address(), _SYMBOL)
        elif trigger.has_registers and (trigger.is_return or not is_named):
            with out.braces("" if trigger.is_return else f"if (!sp_length(c, {named}))"):
                self._spell_name(self._address(), _SYMBOL)

    def _spell_name(self, address: str, style: str) -> None:
        self._prepare_for_names()
        self._out.line(f"sp_begin_name(c, {address}, false);")
        self._out.line(f"sp_name_{self._space}_address(c);")
        self._call(f"sp_spell_name, {self._to}, {style}")

    def _spell_trace(self, style: str) -> None:
        self._call(f"sp_spell_{self._space}_trace, {self._to or 'SP_TO_OUTPUT'}, {style}")
        if not self._to:
            self._out.staged += MOST_STAGED
            self._give("sp_trace_of(c)->count")

    def _walk(self, most: str) -> None:
        out, trigger = self._out, self._trigger
        if self._space == "user":
            self._prepare_for_user_stack()
            stop = "SP_STOPPED"
            if trigger.is_user_return:
                stop = "SP_RETURNED"
                self.before.append(KEEP_CONTEXT)
            out.line(f"sp_walk_user_stack(c, {most}, {stop});")
        elif trigger.in_user_space and trigger.has_registers:
            self._prepare_for_names()
            out.line("sp_begin_trace(c, 0);")
        elif trigger.event == "packet":
            raise unsupported("take a kernel backtrace in a netfilter probe", self._op.span)
        else:
            self._prepare_for_kernel_stack()
            start = "SP_AT_INTERRUPT" if trigger.has_registers else "SP_IN_TRACER"
            if self._is_kprobe:
                start = "SP_AT_RETURN" if trigger.is_return else "SP_AT_KPROBE"
            self._use_context(f"sp_capture_kernel_stack(c, context, {start});")
            out.line(f"sp_walk_kernel_stack(c, {most}, {start});")

    def _prepare_for_names(self) -> None:
        out, span = self._out, self._op.span
        require_calls(out.features, "take a backtrace or name an address", span)
        out.include("values/format.h")
        out.include("stacks/traces.h")
        out.unit.names_addresses = True
        if self._space == "kernel":
            out.unit.names_kernel = True
            out.include("stacks/kernel_stack.h")
            out.unit.constants |= kernel_stack_facts(out.unit, span)
        elif "stacks/mappings.h" not in out.unit.headers:
            out.include("stacks/mappings.h")
            out.unit.constants |= mapping_facts(out.unit, span)

    def _prepare_for_kernel_stack(self) -> None:
        self._prepare_for_names()
        if self._is_kprobe and self._trigger.is_return and not self._out.features.return_stacks:
            what = "tell where a kernel function returns to"
            other_way = "use ppfunc(), or take the backtrace in @entry()"
            raise too_old(what, "Linux 5.16", self._op.span, other_way)

    def _prepare_for_user_stack(self) -> None:
        self._prepare_for_names()
        out, unit = self._out, self._out.unit
        if "stacks/user_stack.h" not in unit.headers:
            out.include("stacks/user_stack.h")
            unit.constants |= user_stack_facts(unit, self._op.span)
            unit.constants["NO_TABLES_LENGTH"] = len(_NO_TABLES)
            unit.space.name_data("NO_TABLES", _NO_TABLES)
        out.staged += _RECORD_OVERHEAD + unit.lengths.limit
