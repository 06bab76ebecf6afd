"""What the script of `stapy calls` prints before its records: all that is needed to read them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stapy.report.names import printable

FIRST_LINES = (b"stapy-calls 1\n", b"stapy-calls 2\n")
END_OF_TABLE = b"records\n"
FILE_SPACING = 1 << 48
"""The addresses of the Nth library are raised by N times this."""
STUB_RETURN = 1
"""A site this far into a stub is no instruction. It stands for the return of a call through it."""


class HitRole:
    """What a hit of a site means. A site may have several, which apply in this order."""

    BACK = "b"
    """Any call that returns to the site's `link` is over."""
    ENTRY = "e"
    ARGUMENTS = "a"
    """The record's text is the arguments. Any other text is a result that is a string."""
    JUMP = "j"
    """A tail call may follow."""
    OUT = "o"
    """A tail call follows, of code whose return instructions have no probes."""
    RETURN = "r"
    CALL = "c"
    """It calls a library with no stub, as `CallTable.slot_calls` says."""


class TracedFunction(NamedTuple):
    """A function whose calls are followed, and how its result is shown."""

    name: str
    kind: str = "user"
    """user, library, kernel or syscall."""
    address: int = 0
    result: str = "-"
    """A format, d, u, p or s, and then a number of bits; or - if it is not shown."""
    loops: bool = False
    """Whether it may come back to its first instruction within one call."""


class TracedSite(NamedTuple):
    """A probed instruction. `roles` has a letter of `HitRole` for each meaning of a hit."""

    roles: str = ""
    function: int = 0
    """The address of the function that holds it."""
    popped: int = 0
    """How far below its value on entry the stack pointer is at a return."""
    link: int = 0


@dataclass
class CallTable:
    """The functions and the sites of a trace. All addresses are link-time ones."""

    program: str = ""
    pushed: int = 0
    """The bytes that a call puts on the stack."""
    depth: int = 0
    least_ns: int = 0
    functions: dict[int, TracedFunction] = field(default_factory=dict)
    sites: dict[int, TracedSite] = field(default_factory=dict)
    dead_ends: set[int] = field(default_factory=set)
    """The return addresses of calls that the compiler knows never to return."""
    slot_calls: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For a site, the function that it calls, and the return address or, for a jump, 0."""
    left_out: list[str] = field(default_factory=list)
    """A sentence for each group of functions that cannot be probed."""

    def add_role(self, address: int, role: str, function: int, **more: Any) -> None:
        """Gives the site at `address` a role, and sets the fields in `more`."""
        site = self.sites.get(address, TracedSite())
        roles = site.roles.replace(role, "") + role
        self.sites[address] = site._replace(roles=roles, function=function, **more)

    def add_library(self, other: CallTable, base: int) -> None:
        """Adds the functions and sites of another file, with its addresses raised by `base`."""
        for at, function in other.functions.items():
            self.functions[base + at] = function._replace(address=base + at)
        for at, site in other.sites.items():
            link = site.link and base + site.link
            self.sites[base + at] = site._replace(function=base + site.function, link=link)
        self.dead_ends |= {base + at for at in other.dead_ends}

    def lines(self) -> Iterator[str]:
        """The table as text, which `read` takes back line by line."""
        yield f"program {self.pushed:x} {printable(self.program)}"
        yield f"filter {self.depth:x} {self.least_ns:x}"
        yield from (f"left-out {each}" for each in self.left_out)
        for name, kind, address, result, loops in self.functions.values():
            yield f"function {address:x} {kind} {result} {loops:d} {name}"
        for address, (roles, function, popped, link) in sorted(self.sites.items()):
            yield f"site {address:x} {roles} {function:x} {popped:x} {link:x}"
        for address, (function, link) in sorted(self.slot_calls.items()):
            yield f"call {address:x} {function:x} {link:x}"
        yield from (f"dead-end {address:x}" for address in sorted(self.dead_ends))

    def read(self, line: bytes) -> None:
        """Adds one line of the table. Raises ValueError if it is malformed."""
        word, _, rest = printable(line[:-1]).partition(" ")
        if word == "program":
            pushed, self.program = rest.split(" ", 1)
            self.pushed = int(pushed, 16)
        elif word == "filter":
            self.depth, self.least_ns = (int(each, 16) for each in rest.split())
        elif word == "left-out":
            self.left_out.append(rest)
        elif word == "function":
            at, kind, result, loops, name = rest.split(" ", 4)
            self.functions[int(at, 16)] = TracedFunction(
                name, kind, int(at, 16), result, loops == "1"
            )
        elif word == "site":
            at, roles, function, popped, link = rest.split()
            self.sites[int(at, 16)] = TracedSite(
                roles, int(function, 16), int(popped, 16), int(link, 16)
            )
        elif word == "call":
            site, callee, back = (int(each, 16) for each in rest.split())
            self.slot_calls[site] = callee, back
        elif word == "dead-end":
            self.dead_ends.add(int(rest, 16))
        else:
            raise ValueError(word)
