"""The messages of errors. A handler raises only a reason's number, and one value."""

from __future__ import annotations

import re
import struct

from stapy.emit.bpf.plan.scratch_layout import Space
from stapy.emit.tables import Numbering
from stapy.ir.program import Global

_CERTAIN, _DOUBTFUL = "its page is not resident", "the address is bad or its page is not resident"
_ABSENT = (
    f"{_CERTAIN}, and BPF cannot wait for it here; "
    "read it once the program has used it, as in a return probe, or use --runtime=kernel"
)

# By their names in the runtime. Those that a module has too are worded as they are there.
NAMED = {
    "OWN_MESSAGE": "",
    "OUT_OF_ACTIONS": "MAXACTION exceeded; raise the limit with -DMAXACTION=N",
    "OUT_OF_ITERATIONS": "this BPF handler was built for at most %d loop iterations; "
    "build it with a higher -DMAXACTION=N, or use --runtime=kernel",
    "DIVISION_BY_ZERO": "division by 0",
    "EMPTY_AGGREGATE": "empty aggregate",
    "BAD_BUCKET": "histogram index out of range",
    "BAD_POSITION": "Position out of bounds",
    "LONG_KEY": "before Linux 5.11, a BPF map has room for only %d bytes of this key; "
    "shorten it with substr(), or use --runtime=kernel",
    "LONG_WALK": "this array is larger than the BPF handler was built to visit; "
    "declare its size in the script, or use --runtime=kernel",
    "KERNEL_READ_FAULT": "read fault: cannot access kernel memory at %p",
    "KERNEL_STRING_FAULT": "string copy fault: cannot access kernel memory at %p",
    # sp_examine_fault() relies on the order of these four.
    "USER_READ_FAULT": "read fault: cannot access user memory at %p",
    "USER_STRING_FAULT": "string copy fault: cannot access user memory at %p",
    "ABSENT_READ_FAULT": f"read fault: cannot access user memory at %p: {_ABSENT}",
    "ABSENT_STRING_FAULT": f"string copy fault: cannot access user memory at %p: {_ABSENT}",
    "TOO_MANY_BYTES": "%d is too many bytes for a memory dump; take at most 1024 at a time",
    "BAD_UTF_16": "invalid UTF-16 character at %p",
    "BAD_UTF_32": "invalid UTF-32 character at %p",
    "ELSEWHERE": "BPF cannot read the memory of a process that was running before the script; "
    "catch this error, or use --runtime=kernel",
    "IDLE_COUNTER": "this counter is not running on this CPU; use fewer counters at once",
    "NO_REGISTERS": "this probe has no registers to read",
    "UNSENT_SIGNAL": "signal %d cannot be sent: there is no such signal, this is a kernel thread, "
    "or another signal is still waiting to be sent",
    "DEEP_HEADER": "BPF cannot read a header that lies %d bytes into a packet; "
    "catch this error, or use --runtime=kernel",
    "RARE_VERDICT": "BPF can accept or drop a packet, but not give it the verdict %d; "
    "use --runtime=kernel",
    "GROUP_OF_NO_MATCH": "Attempted to get subexpression %d from failed match",
    "NO_SUCH_GROUP": "Attempted to get nonexistent subexpression %d",
    "GROUPS_OF_NO_MATCH": "Attempted to get subexpression count from failed match",
    "LONG_MATCH": "this match takes more than the %d steps that BPF allows it; "
    "simplify the expression, or use --runtime=kernel",
}
_LIMITS = ("OUT_OF_ACTIONS", "OUT_OF_ITERATIONS", "LONG_WALK")


class Reasons(Numbering[str]):
    """Numbers the error messages of one object. Those of `NAMED` come first."""

    def __init__(self) -> None:
        super().__init__()
        for message in NAMED.values():
            self(message)
        self.limits = {self(NAMED[name]) for name in _LIMITS}
        """The numbers of those that are no fault of the script's."""
        self.overflows: dict[Global, int] = {}

    def doubt_absent_pages(self) -> None:
        """Rewords the messages for handlers that cannot tell an absent page from a bad address."""
        self.items = {text.replace(_CERTAIN, _DOUBTFUL): n for text, n in self.items.items()}

    def overflow(self, array: Global) -> int:
        """The reason for a full array. Only `catch` gets its words: the runner has its own."""
        self.overflows[array] = self(
            f"Array overflow: '{array.name}' is full at %d elements; raise that with "
            f"-G {array.name}.size=N, or for all unsized arrays with -DMAXMAPENTRIES=N"
        )
        return self.overflows[array]

    def explanations(self, space: Space, longest: int) -> bytes:
        """Packs a struct sp_explanation for each message, for `catch`."""
        rows = []
        for message in self.items:
            before, letter, after = [*re.split(rb"%([dp])", message.encode()), b"\0", b""][:3]
            texts = (space.string(each[:longest]) for each in (before, after))
            rows.append(struct.pack("<IIQ", *texts, letter[0]))
        return b"".join(rows)
