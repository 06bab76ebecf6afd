"""The formats of `stapy calls`."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from stapy.report.call_stack import UNSEEN, Call, Thread, View
from stapy.report.names import duration
from stapy.report.stacks import StackFrame

Write = Callable[[str], object]

_DEEPEST_INDENT = 200


class Tree(View):
    """Writes a line for each call, indented by its depth, with its duration."""

    def __init__(self, write: Write) -> None:
        self._write = write
        write("# DURATION     THREAD    FUNCTION\n")

    def open(self, thread: Thread, call: Call, depth: int) -> None:
        remark = f" /* {call.remark} */" if call.remark else ""
        self._line("", thread, depth, f"{call.function.name}({call.arguments}) {{{remark}")

    def close(self, thread: Thread, call: Call, was_opened: bool, result: str, ending: str) -> None:
        name, elapsed = call.function.name, thread.time - call.start
        result = result and f" = {result}"
        if was_opened:
            text, remark = f"}}{result}{result and ';'}", name
        else:
            text, remark = f"{name}({call.arguments}){result};", call.remark
        if remark := f"{remark}: {ending}" if remark and ending else remark or ending:
            text += f" /* {remark} */"
        is_unknown = ending == UNSEEN and not elapsed
        self._line("?" if is_unknown else duration(elapsed), thread, len(thread.calls), text)

    def mark_loss(self, thread: Thread, text: str, depth: int) -> None:
        self._line("", thread, depth, f"/* {text} */")

    def finish(self, remarks: list[str]) -> None:
        self._write("".join(f"# {each}\n" for each in remarks))

    def _line(self, time: str, thread: Thread, depth: int, text: str) -> None:
        indent = "  " * min(depth, _DEEPEST_INDENT) + f"<{depth + 1}> " * (depth > _DEEPEST_INDENT)
        self._write(f"{time:>11} [{thread.number:>7}] | {indent}{text}\n")


@dataclass(slots=True)
class _Totals:
    calls: int = 0
    total: int = 0
    own: int = 0


class Summary(View):
    """Writes a table with each function's number of calls, total time and own time."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._totals: dict[str, _Totals] = defaultdict(_Totals)
        self._open: Counter[tuple[int, str]] = Counter()

    def open(self, thread: Thread, call: Call, depth: int) -> None:
        self._open[thread.number, call.function.name] += 1

    def close(self, thread: Thread, call: Call, was_opened: bool, result: str, ending: str) -> None:
        totals, elapsed = self._totals[call.function.name], thread.time - call.start
        totals.calls += not call.is_inherited
        totals.own += elapsed - call.inner
        # The time of a recursive call is part of that of the outermost.
        if outer := self._open.pop(key := (thread.number, call.function.name), 0) - was_opened:
            self._open[key] = outer
        else:
            totals.total += elapsed

    def finish(self, remarks: list[str]) -> None:
        self._write(f"{'CALLS':>10}  {'TOTAL':>11}  {'SELF':>11}  FUNCTION\n")
        for name, each in sorted(self._totals.items(), key=lambda row: (-row[1].total, row[0])):
            times = f"{duration(each.total):>11}  {duration(each.own):>11}"
            self._write(f"{each.calls:>10}  {times}  {name}\n")
        self._write("".join(f"# {each}\n" for each in remarks))


class Stacks(View):
    """Adds up the nanoseconds of each distinct stack."""

    def __init__(self, show: Callable[[StackFrame, list[str]], None]) -> None:
        self._show = show
        self._root = StackFrame("all", "root")
        self._open: dict[int, list[StackFrame]] = {}

    def open(self, thread: Thread, call: Call, depth: int) -> None:
        frame = self._innermost(thread).child(call.function.name, call.function.kind)
        self._open.setdefault(thread.number, []).append(frame)

    def close(self, thread: Thread, call: Call, was_opened: bool, result: str, ending: str) -> None:
        if not was_opened:
            frame = self._innermost(thread).child(call.function.name, call.function.kind)
        elif len(frames := self._open[thread.number]) > 1:
            frame = frames.pop()
        else:
            (frame,) = self._open.pop(thread.number)
        frame.own += max(thread.time - call.start - call.inner, 1)

    def mark_loss(self, thread: Thread, text: str, depth: int) -> None:
        self._innermost(thread).child("[records lost]", "lost").own += 1

    def finish(self, remarks: list[str]) -> None:
        self._show(self._root, remarks)

    def _innermost(self, thread: Thread) -> StackFrame:
        frames = self._open.get(thread.number)
        return frames[-1] if frames else self._root


class Chrome(View):
    """Writes Chrome's Trace Event Format, whose times are in microseconds."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._separator = ""
        write('{"displayTimeUnit":"ns","traceEvents":[')

    def open(self, thread: Thread, call: Call, depth: int) -> None:
        details = _details(arguments=call.arguments, remark=call.remark)
        self._event("B", thread, call.start, _names(*call.function[:2]) + details)

    def close(self, thread: Thread, call: Call, was_opened: bool, result: str, ending: str) -> None:
        if not was_opened:
            self.open(thread, call, len(thread.calls))
        details = _details(result=result, ending=ending)
        self._event("E", thread, thread.time, _names(*call.function[:2]) + details)

    def mark_loss(self, thread: Thread, text: str, depth: int) -> None:
        self._event("i", thread, thread.time, _names(text, "lost") + ',"s":"t"')

    def finish(self, remarks: list[str]) -> None:
        self._write(f'\n],"otherData":{json.dumps({"remarks": remarks})}}}\n')

    def _event(self, phase: str, thread: Thread, ns: int, members: str) -> None:
        place = f'"pid":{thread.process},"tid":{thread.number},"ts":{ns // 1000}.{ns % 1000:03}'
        self._write(f'{self._separator}\n{{"ph":"{phase}",{place},{members}}}')
        self._separator = ","


@lru_cache(1 << 14)
def _names(name: str, category: str) -> str:
    return f'"name":{json.dumps(name)},"cat":{json.dumps(category)}'


def _details(**texts: str) -> str:
    given = {key: text for key, text in texts.items() if text}
    return f',"args":{json.dumps(given)}' if given else ""
