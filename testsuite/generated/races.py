"""Seeded scripts whose handlers race on cases/probes/race.c, with the totals that they must print.

A script is made of parts. Each part's totals are the same in every serial order of its handlers,
and would differ if one handler could see or disturb another halfway.
"""

import re
from collections import Counter
from random import Random
from typing import NamedTuple

FIRST, CALLS = 10_000_000, 20_000
VALUES = range(CALLS)


class Part(NamedTuple):
    """Names that end in `_` are its own. `v` is the call's number, and `wrong` counts anomalies."""

    globals: str
    entry: str
    totals: str = ""
    expected: tuple[int, ...] = ()
    on_return: str = ""
    tick: str = ""
    """A timer runs this, and so does the end probe."""


def counter(m, k):
    total = sum(v % m for v in VALUES)
    return Part("n_, s_", f"n_ += {k}; s_ <<< v % {m}", "n_, @sum(s_)", (k * CALLS, total))


def pair(m, k):
    check = f"if (b_ != {k} * a_) wrong++"
    return Part("a_, b_, h_", f"a_++; h_[v % {m}]++; b_ += {k}", "a_, h_[0] > 0", (CALLS, 1), check)


def read_and_store(m, k):
    entry = f"a_[v % {m}] = a_[v % {m}] + {k}"
    return Part("a_", entry, "a_[0]", (k * len(VALUES[::m]),))


def tickets(m, k):
    return Part("n_, sum_", f"sum_ += (n_ += {k})", "sum_", (k * CALLS * (CALLS + 1) // 2,))


def tickets_by_key(m, k):
    total = sum(n * (n + 1) // 2 for n in Counter(v % m for v in VALUES).values())
    return Part("n_, sum_", f"sum_ += ++n_[v % {m}]", "sum_", (total,))


def toggles(m, k):
    entry = f"if ([v % {m}] in on_) {{ delete on_[v % {m}]; n_++ }} else on_[v % {m}] = 1"
    return Part("on_, n_", entry, "n_", (sum(len(VALUES[key::m]) // 2 for key in range(m)),))


def add_and_delete(m, k):
    take = f"taken_ += a_[v % {m}]; delete a_[v % {m}]"
    return Part("a_, taken_", f"a_[v % {m}] += {k}", "taken_", (k * CALLS,), take)


def own_elements(m, k):
    leave = "if (start_[tid()] != v) wrong++; sum_ += start_[tid()]; delete start_[tid()]"
    return Part("start_, sum_", "start_[tid()] = v", "sum_", (sum(VALUES),), leave)


def strings(m, k):
    check = "if (text_ != sprint(n_)) wrong++"
    return Part('text_ = "0", n_', f"text_ = sprint(v * {k}); n_ = v * {k}", on_return=check)


def sum_and_delete(m, k):
    entry = f"a_[v % {m}] += {k}; if (a_[v % {m}] < {k}) wrong++"
    tick = "foreach (key in a_) sum_ += a_[key]; delete a_"
    return Part("a_, sum_", entry, "sum_", (k * CALLS,), tick=tick)


def reset_to_constant(m, k):
    entry = f"if (++n_ <= {k}) wrong++; s_ <<< 1"
    tick = f"torn_ += n_ - {k} != @count(s_); sum_ += n_ - {k}; n_ = {k}; delete s_"
    return Part(f"n_ = {k}, s_, sum_, torn_", entry, "sum_, torn_", (CALLS, 0), tick=tick)


def reset_if_used(m, k):
    tick = "if (@count(s_) > 0) { sum_ += @sum(s_); delete s_ }"
    entry = f"s_ <<< {k}; if (@max(s_) != {k}) wrong++"
    return Part("s_, sum_", entry, "sum_", (k * CALLS,), tick=tick)


def transfers(m, k):
    moves = (f"if (!(a_[{key}] += {sign}v)) delete a_[{key}]" for key, sign in _ends(m))
    entry = "; ".join([*moves, "n_++; hits_++; if (n_ < 0) wrong++"])
    tick = "sum = 0; foreach (key in a_) sum += a_[key]; torn_ += sum != 0 || n_ != hits_"
    return Part("a_, n_, hits_, torn_", entry, "n_, torn_", (CALLS, 0), tick=tick)


def _ends(m):
    return (f"v % {m}", ""), (f"v / 2 % {m}", "-")


def phases(m, k):
    tick = f"foreach (key in a_) if (key == phase_) sum_ += a_[key]; delete a_; phase_ += {k}"
    return Part("a_, phase_, sum_", "a_[phase_]++", "sum_", (CALLS,), tick=tick)


def names(m, k):
    entry = f"n_[v % {m}]++; name_[v % {m}] = sprint(v % {m})"
    tick = (
        "foreach (key in n_) if (name_[key] == sprint(key)) sum_ += n_[key]; "
        "if (sum_ % 2) { delete name_ }; delete n_"
    )
    return Part("n_, name_, sum_", entry, "sum_", (CALLS,), tick=tick)


def wrap_and_delete(m, k):
    tick = "foreach (key in a_) sum_ += @count(a_[key]); delete a_"
    return Part(f"a_%[{m}], sum_", f"a_[v % {m}] <<< 1", "sum_", (CALLS,), tick=tick)


def most_recent(m, k):
    tick = f"for (i = 0; i < {k} && i < n_; i++) torn_ += a_[n_ - i] != n_ - i"
    return Part(f"a_%[{k}], n_, torn_", "n_++; a_[n_] = n_", "n_, torn_", (CALLS, 0), tick=tick)


def every_other_tick(m, k):
    """A tick that uses no shared global need not reset one."""
    part = sum_and_delete(m, k)
    tick = f"if (ticks_++ % 2 || done) {{ {part.tick} }}"
    return part._replace(globals=part.globals + ", ticks_", tick=tick)


def unless_idle(m, k):
    part = sum_and_delete(m, k)
    tick = (
        f"if (n_ > 0) {{ {part.tick}; wrong_ += n_ * {k} != sum_ - last_; last_ = sum_; n_ = 0 }}"
    )
    globals_, expected = part.globals + ", n_, last_, wrong_", (*part.expected, 0)
    return Part(globals_, part.entry + "; n_++", "sum_, wrong_", expected, tick=tick)


def refills(m, k):
    entry = f"if (n_++ % {m} == 0) delete a_; a_[n_] = 1"
    tick = f"size = 0; foreach (key in a_) size++; torn_ += size != (n_ ? (n_ - 1) % {m} + 1 : 0)"
    return Part("a_, n_, torn_", entry, "n_, torn_", (CALLS, 0), tick=tick)


def settings(m, k):
    entry = f"if (high_ != {k} * low_ || table_[low_] != high_) wrong++"
    tick = f"delete table_[low_]; low_ = randint({m}); high_ = {k} * low_; table_[low_] = high_"
    return Part("low_, high_, table_", entry, tick=tick)


PARTS = (
    *(counter, pair, read_and_store, tickets, tickets_by_key, toggles, add_and_delete),
    *(own_elements, strings, sum_and_delete, reset_to_constant, reset_if_used, transfers),
    *(phases, names, wrap_and_delete, most_recent, settings, every_other_tick),
    *(refills, unless_idle),
)
ALONE = (settings, every_other_tick, unless_idle)
"""BPF would refuse a timer that did more besides."""


def generate(seed, kinds):
    """A script with a part of each kind, and its output. Some parts share their handlers."""
    random = Random(seed)
    lines, output = ["global wrong = 0, done", "probe end { done = 1 }"], []
    handlers = {}
    for number, kind in enumerate(random.sample(kinds, len(kinds))):
        part = kind(random.randint(2, 40), random.randint(2, 9))

        def own(text, number=number):
            return re.sub(r"_\b", str(number), text)

        together = random.randrange(len(kinds))
        timer = (f"timer.ms({1 + together % 3})", -1 - number if kind in ALONE else together)
        handlers.setdefault(("syscall.getpgid", together), []).append(own(part.entry))
        handlers.setdefault(("syscall.getpgid.return", together), []).append(own(part.on_return))
        handlers.setdefault(timer, []).append(own(part.tick))
        lines.append(f"global {own(part.globals)}")
        if part.totals:
            report = f'printdln(" ", "{kind.__name__}", {part.totals})'
            lines.append(own(f"probe end {{ {part.tick}; {report} }}"))
            output.append(" ".join(map(str, (kind.__name__, *part.expected))))
    for (point, _), statements in handlers.items():
        if any(statements):
            lines.append(f"probe {point} {{ {_start_of(point)} {'; '.join(statements)} }}")
    lines.append('probe end { if (done) println("wrong ", wrong) }')
    return "\n".join(lines), "\n".join([*output, "wrong 0\n"])


def _start_of(point):
    if point.startswith("timer"):
        return ""
    argument = "@entry($pid)" if point.endswith("return") else "$pid"
    return f"v = {argument} - {FIRST}; if (v < 0) next;"
