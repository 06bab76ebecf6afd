"""Turns the records of `stapy calls` into nested calls. The stack pointer decides what is over."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from stapy.report.call_stack import IN_KERNEL, LOST, TAIL_CALL, UNSEEN, Call, Thread, View
from stapy.report.call_table import STUB_RETURN, CallTable, HitRole, TracedFunction, TracedSite
from stapy.report.names import counted, printable

_KERNEL_KINDS = {b"k": "kernel", b"s": "syscall"}
_ENDINGS = {b"q": "exit", b"x": "exec", b"z": "still running"}


class Nesting:
    """Rebuilds each thread's stack of calls from the records, and feeds a view."""

    def __init__(self, table: CallTable, view: View) -> None:
        self._table, self._view = table, view
        self._threads: dict[int, Thread] = {}
        self._watched = table.dead_ends | {s.link for s in table.sites.values() if s.link}
        """The return addresses at which the end of a call will be seen."""
        self._lost = self._cut_threads = 0
        self.has_records = False

    def read(self, lines: Iterable[bytes]) -> None:
        """Reads all the records, ends the calls that are still open, and finishes the view."""
        is_whole = False
        for line in lines:
            if line == b"end\n":
                is_whole = True
            elif line.endswith(b"\n"):
                self._read_record(line[:-1])
        for thread in list(self._threads.values()):
            self._cut_off(thread, is_loss=is_whole)
        remarks = [*self._table.left_out]
        if self._lost:
            remarks.append(f"{counted(self._lost, 'record')} lost")
        if self._cut_threads:
            remarks.append(f"the last records of {counted(self._cut_threads, 'thread')} lost")
        self._view.finish(remarks + ["the trace is cut short"] * (not is_whole))

    def _read_record(self, line: bytes) -> None:
        kind, process, number, count, time, *rest = line.split(b" ", 9 if line[:1] == b"u" else 6)
        now, records = int(time, 16), int(count, 16)
        thread = self._threads.get(int(number, 16))
        if thread is None or records <= thread.records:
            thread = self._start_thread(int(process, 16), int(number, 16), now)
        if missing := records - thread.records - 1:
            self._note_loss(thread, missing)
        thread.records, now = records, max(now, thread.time)
        if kind == b"u":
            self._hit(thread, now, *rest)
        elif kind in _ENDINGS:
            thread.close_all(now, _ENDINGS[kind])
            del self._threads[thread.number]
        elif kind == b"f":
            self._fork(thread, now, *(int(each, 16) for each in rest))
        elif kind == b"i":
            thread.signal = int(rest[0], 16), int(rest[1], 16)
        else:
            function = _kernel_function(_KERNEL_KINDS[kind.lower()], rest[0])
            if kind.islower():
                thread.calls.append(Call(function, now, arguments=printable(rest[1])))
            else:
                _return_in_kernel(thread, now, function, printable(rest[1]))
        thread.time = now

    def _start_thread(self, process: int, number: int, now: int) -> Thread:
        self.has_records = True
        if earlier := self._threads.get(number):
            self._cut_off(earlier, is_loss=True)
        thread = self._threads[number] = Thread(process, number, now, self._table, self._view)
        return thread

    def _cut_off(self, thread: Thread, *, is_loss: bool) -> None:
        if is_loss:
            self._cut_threads += 1
            thread.mark_loss("the thread's last records lost")
        thread.close_all(thread.time, LOST if is_loss else "cut short")

    def _note_loss(self, thread: Thread, count: int) -> None:
        self._lost += count
        thread.mark_loss(f"{counted(count, 'record')} lost")
        for call in reversed(thread.calls):
            if call.spans_loss:
                break
            call.spans_loss = True

    def _fork(self, parent: Thread, now: int, process: int, number: int) -> None:
        child = self._start_thread(process, number, now)
        child.records = 1
        if process == parent.process:
            return
        child.other_stacks = parent.other_stacks
        for call in parent.calls:
            if call.frame != IN_KERNEL:
                child.calls.append(call.inherited(now, f"forked from {parent.number}"))

    def _hit(
        self,
        thread: Thread,
        now: int,
        pc: bytes,
        sp: bytes,
        link: bytes,
        result: bytes,
        text: bytes,
    ) -> None:
        address, calls = int(pc, 16), thread.calls
        roles, owner, popped, _ = site = self._table.sites[address]
        stack = int(sp, 16)
        frame = stack + popped + self._table.pushed
        if thread.other_stacks and HitRole.ENTRY not in roles:
            _leave_other_stacks(thread, now, owner)
        arguments, string = (text, b"") if HitRole.ARGUMENTS in roles else (b"", text)
        if HitRole.BACK in roles:
            # Instructions on the way from the call may have changed the result's register.
            _come_back(thread, now, site, stack, result if address == site.link else b"", string)
        if HitRole.ENTRY in roles:
            self._enter(thread, now, self._table.functions[owner], frame, int(link, 16), arguments)
        elif arguments and calls and calls[-1].function.address == owner:
            calls[-1].arguments = calls[-1].arguments or printable(arguments)
        if HitRole.RETURN in roles:
            _return(thread, now, site, frame, result, string)
        elif (HitRole.JUMP in roles or HitRole.OUT in roles) and _unwind_to(thread, now, frame):
            calls[-1].may_have_jumped = True
            if HitRole.OUT in roles and calls[-1].link not in self._watched:
                _close_frame(thread, now, frame, TAIL_CALL)
        thread.signal = None
        if HitRole.CALL in roles:
            callee, back = self._table.slot_calls[address]
            place = (stack, back) if back else (frame, int(link, 16))
            self._enter(thread, now, self._table.functions[callee], *place, b"")

    def _enter(
        self,
        thread: Thread,
        now: int,
        function: TracedFunction,
        frame: int,
        link: int,
        arguments: bytes,
    ) -> None:
        calls = thread.calls
        call = Call(function, now, frame, link, printable(arguments) if arguments else "")
        if thread.signal:
            number, handler = thread.signal
            call.remark = f"signal {number}" if handler == function.address else ""
            call.is_on_other_stack = bool(calls) and frame > calls[-1].frame != IN_KERNEL
        if call.is_on_other_stack:
            thread.other_stacks += 1
        elif _unwind_to(thread, now, frame):
            last = calls[-1]
            # A stub leads on to the function of a library that is followed.
            is_onward = last.may_have_jumped or last.function.kind == "library" != function.kind
            if last.link == link and is_onward:
                _end_cycle(thread, now, call)
            elif last.link == link and last.function is function and function.loops:
                return
            else:
                while calls and calls[-1].frame == frame:
                    thread.abandon(now)
        calls.append(call)
        is_seen = link in self._watched or function.address + STUB_RETURN in self._table.sites
        if function.kind == "library" and not is_seen:
            thread.close(now, UNSEEN)
            _close_frame(thread, now, frame, TAIL_CALL)


def _unwind_to(thread: Thread, now: int, frame: int) -> bool:
    """Ends the calls that are deeper than `frame`, and tells whether there is one in it."""
    calls = thread.calls
    while calls and calls[-1].frame < frame:
        thread.abandon(now)
    return bool(calls) and calls[-1].frame == frame


def _close_frame(
    thread: Thread, now: int, frame: int, ending: str = "", result: bytes = b"", string: bytes = b""
) -> None:
    """A frame holds a call and the tail calls that it has led to, and they end together."""
    calls = thread.calls
    while calls and calls[-1].frame == frame:
        kind = calls[-1].function.result
        thread.close(now, ending, _shown(kind, result, string) if result and kind != "-" else "")


def _return(
    thread: Thread, now: int, site: TracedSite, frame: int, result: bytes, string: bytes
) -> None:
    if _unwind_to(thread, now, frame):
        call = thread.calls[-1]
        if call.spans_loss and call.function.address != site.function:
            _close_frame(thread, thread.time, frame, LOST)
        else:
            _close_frame(thread, now, frame, "", result, string)


def _come_back(
    thread: Thread, now: int, site: TracedSite, stack: int, result: bytes, string: bytes
) -> None:
    """Jumps lead to the site too, and on ARM its own function may have no frame yet."""
    calls = thread.calls
    while calls and (call := calls[-1]).frame <= stack:
        if call.link == site.link:
            _close_frame(thread, now, call.frame, "", result, string)
        elif call.frame == stack and call.function.address == site.function:
            return
        else:
            thread.abandon(now)


def _end_cycle(thread: Thread, now: int, call: Call) -> None:
    """Tail calls can go round for ever. Each round is shown beside the last, and not inside it."""
    calls = thread.calls
    calls[-1].may_have_jumped = False
    for depth in reversed(range(len(calls))):
        if calls[depth].frame != call.frame:
            return
        if calls[depth].function is call.function:
            while len(calls) > depth:
                thread.close(now, TAIL_CALL)
            return


def _leave_other_stacks(thread: Thread, now: int, running: int) -> None:
    """Only the function that runs shows that siglongjmp has left a signal's stack."""
    calls, kept = thread.calls, len(thread.calls)
    for depth in reversed(range(len(calls))):
        if calls[depth].function.address == running:
            while len(calls) > kept:
                thread.abandon(now)
            return
        if calls[depth].is_on_other_stack:
            kept = depth


def _return_in_kernel(thread: Thread, now: int, function: TracedFunction, result: str) -> None:
    calls = thread.calls
    for depth in reversed(range(len(calls))):
        if calls[depth].frame != IN_KERNEL:
            return
        if calls[depth].function == function:
            while len(calls) > depth + 1:
                thread.abandon(now)
            thread.close(now, "", result)
            return


@lru_cache(1 << 12)
def _kernel_function(kind: str, name: bytes) -> TracedFunction:
    return TracedFunction(f"{kind}:{printable(name)}", kind, IN_KERNEL)


def _shown(kind: str, register: bytes, string: bytes) -> str:
    letter, bits = kind[0], int(kind[1:])
    value = int(register, 16) % (1 << bits)
    if letter == "d":
        return str(value - (value >> bits - 1 << bits))
    if letter == "u":
        return str(value)
    return printable(string) if letter == "s" and string else hex(value)
