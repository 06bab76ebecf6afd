"""Counts calls and returns in qemu-user's log of the blocks that a program has executed.

This must share nothing with stapy, so it imports none of it. QEMU disassembles the code, and
readelf lists the symbols.

A call is an arrival at a function's first instruction, except by a direct jump from the function
itself or its .cold part. A call returns when a return instruction comes back to its return address.
So each function in a chain of tail calls returns once, and one that is left by exit, longjmp or an
exception does not return.
"""

import mmap
import re
import subprocess
from bisect import bisect
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

LOGGED = "in_asm,exec,nochain,page,strace,tid"
"""For QEMU's -d. Each thread has a log of its own."""

_SYMBOL = re.compile(
    r"(?m)^ *\d+: (\w+) +(\w+) (FUNC|IFUNC) +\w+ +\w+ +(?:\[\w+\] +)?\d+ ([^@\s]+)"
)
_CODE_SEGMENT = re.compile(r"LOAD +\w+ (\w+) \w+ \w+ \w+ R E")
_TRANSLATION = re.compile(rb"\nIN: .*\n((?:0x.*\n)+)")
_INSTRUCTION = re.compile(
    rb"0x(\w+):  (\w+(?: \w\w\w\w\b| \w\w\b)*) *(?:(?:bnd|notrack|rep\w*) )?(\S*) *(\*?)(.*)"
)
_PROGRAM_CODE = re.compile(rb"\nstart_code +(\w+)")
_OPEN_OR_MAP = re.compile(
    rb'\n\d+ (?:openat\(.*?"(.*)"|mmap2?\(\w+,\d+,PROT_EXEC(?s:.*?) = (0x\w+)\n)'
)
_STEP = re.compile(rb"\n(?:Trace .*?/(\w+)/.*(\nStopped execution)?|--- SIG)")
_ENDINGS = {
    **dict.fromkeys((b"callq", b"callq*", b"bl", b"blr"), "call"),
    **dict.fromkeys((b"retq", b"ret"), "return"),
    **dict.fromkeys((b"jmpq*", b"br"), "indirect jump"),
}
_CONDITION = rb"(eq|ne|[cv][sc]|h[si]|l[oset]|mi|pl|g[et])?"
# On 32-bit ARM, the operands decide too, and any of these may have a condition.
_ARM_ENDINGS = {
    re.compile(rb"blx?%b .*" % _CONDITION): "call",
    re.compile(rb"(?:bx|mov(?=\w* pc))%b (?:pc, )?lr" % _CONDITION): "return",
    re.compile(rb"(?:pop|ldm|ldr)%b(?:\.w)? (?:.*pc\}|pc, \[sp\].*)" % _CONDITION): "return",
    re.compile(rb"bx%b .*" % _CONDITION): "indirect jump",
    re.compile(rb"(?:ldr|mov|add)%b(?:\.w)? pc,.*" % _CONDITION): "indirect jump",
}
# The unwinder's way to a landing pad, and a switch that has its address in lr.
_ONLY_LIKE_A_RETURN = re.compile(rb"(?:mov +sp, ip\n.*pop +\{pc\}|add +lr, .*\n.*bx +lr)\n\Z")
_PAGE = 4096


@dataclass(eq=False)
class Function:
    """All the symbols at one address, as linked."""

    address: int
    size: int = 0
    names: set[str] = field(default_factory=set)
    is_resolver: bool = False
    first_instruction: str = ""
    """Its mnemonic, once it has run."""
    cold_parts: list["Function"] = field(default_factory=list)
    calls: int = 0
    returns: int = 0

    @property
    def is_fragment(self):
        """Whether the compiler split it off from a function of the source."""
        return all(re.search(r"\.(cold|part)\b", name) for name in self.names)

    def holds(self, address):
        return any(0 <= address - part.address < part.size for part in (self, *self.cold_parts))


class File:
    """A program or a library, with the symbols of its separate debug file if there is one."""

    def __init__(self, path, debug_files):
        headers = _readelf("--file-header", "--segments", "--notes", path)
        self.is_arm = bool(re.search(r"Machine: +ARM", headers))
        self.code_address = int(_CODE_SEGMENT.search(headers)[1], 16)
        first, rest = re.search(r"Build ID: (..)(\w+)", headers).groups()
        tables = [path, *debug_files.glob(f".build-id/{first}/{rest}.debug")]
        self.functions = {}
        named = defaultdict(list)
        for value, size, kind, name in _SYMBOL.findall(_readelf("--syms", *tables)):
            address = int(value, 16) & ~self.is_arm  # Bit 0 marks Thumb code.
            function = self.functions.setdefault(address, Function(address))
            function.size = max(function.size, int(size, 0))
            function.is_resolver |= kind == "IFUNC"
            function.names.add(name)
            named[name].append(function)
        for name, parts in named.items():
            if cold := re.fullmatch(r"(.+)\.cold(\.\d+)?", name):
                for function in named.get(cold[1], ()):
                    function.cold_parts += parts
        self._starts = sorted(self.functions)

    def function_around(self, address):
        return self.functions[self._starts[bisect(self._starts, address) - 1]]


def _readelf(*arguments):
    command = ["readelf", "--wide", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class _Loaded(NamedTuple):
    function: Function
    bias: int

    def holds(self, address):
        return self.function.holds(address - self.bias)


class _Block(NamedTuple):
    """Instructions that run straight through."""

    start: int
    last: int
    end: int
    ending: str | None
    """What the last one is, unless it can lead only to fixed places."""
    entered: _Loaded | None
    """The function that starts where the block does."""
    fallen_into: tuple[_Loaded, ...]
    is_conditional: bool = False


_NO_BLOCK = _Block(0, 0, 0, None, None, ())


class _Frame(NamedTuple):
    return_address: int | None
    """It is not known for a signal's handler."""
    functions: list[_Loaded]
    """The one that was called, and those that it has reached by tail calls."""


def count(logs, program, libraries):
    """Adds to each function what the logs show. A library has the name that the loader opens."""
    with ExitStack() as stack:
        texts = [
            stack.enter_context(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            for file in (stack.enter_context(log.open("rb")) for log in logs)
        ]
        entries = {
            bias + address: _Loaded(function, bias)
            for text in texts
            for file, bias in _biases(text, program, libraries)
            for address, function in file.functions.items()
        }
        listings = (each for text in texts for each in _TRANSLATION.findall(text))
        blocks = (_block(each, entries, program.is_arm) for each in listings)
        digits = 8 if program.is_arm else 16
        blocks = {b"%0*x" % (digits, block.start): block for block in blocks}
        for text in texts:
            _follow_thread(text, blocks)


def _biases(text, program, libraries):
    """Each file, with the difference between its addresses in memory and as linked."""
    code = [(program, address) for address in _PROGRAM_CODE.findall(text)]
    file = None
    for path, address in _OPEN_OR_MAP.findall(text):
        if path:
            file = libraries.get(path.decode().rpartition("/")[2])
        elif file:
            code.append((file, address))
    return [
        (file, (int(at, 16) // _PAGE - file.code_address // _PAGE) * _PAGE) for file, at in code
    ]


def _block(disassembly, entries, is_arm):
    lines = _INSTRUCTION.findall(disassembly)
    end = int(lines[-1][0], 16) + len(lines[-1][1].replace(b" ", b"")) // 2
    # The bytes of a long instruction go on in a line that has no mnemonic.
    mnemonics = {int(at, 16): mnemonic + star for at, _, mnemonic, star, _ in lines if mnemonic}
    start, last = min(mnemonics), max(mnemonics)
    starting = {address: entries[address] for address in mnemonics if address in entries}
    for address, each in starting.items():
        each.function.first_instruction = mnemonics[address].decode()
    entered = starting.pop(start, None)
    block = _Block(start, last, end, _ENDINGS.get(mnemonics[last]), entered, (*starting.values(),))
    if is_arm and _ONLY_LIKE_A_RETURN.search(disassembly):
        return block._replace(ending="indirect jump")
    for form, ending in _ARM_ENDINGS.items() if is_arm else ():
        if found := form.fullmatch(b"%b %b" % (lines[-1][2], lines[-1][4])):
            return block._replace(ending=ending, is_conditional=bool(found[1]))
    return block


def _follow_thread(text, blocks):
    frames = [_Frame(0, [])]
    previous = _NO_BLOCK
    for step in _STEP.finditer(text):
        address, did_not_run = step.groups()
        if did_not_run:
            continue
        if not address:
            # A workload takes signals only in system calls, so no call or return is under way.
            frames.append(_Frame(None, []))
            continue
        block = blocks[address]
        if previous.is_conditional and block.start == previous.end:
            previous = previous._replace(ending=None)
        if previous.ending == "call":
            frames.append(_Frame(previous.end, []))
        elif previous.ending == "return":
            _return(previous.last, block.start, frames)
        if entered := block.entered:
            if previous.ending == "return":
                entered.function.calls += 1  # So is __restore_rt entered, which cannot return.
            elif previous.ending or not entered.holds(previous.last):
                _enter(entered, frames)
        for entered in block.fallen_into:
            _enter(entered, frames)
        previous = block


def _enter(entered, frames):
    entered.function.calls += 1
    frames[-1].functions.append(entered)


def _return(source, destination, frames):
    """Any frames inside the one that returns were left by longjmp or an exception.

    The log has no stack pointer, so of two frames with this return address the inner one is taken.
    """
    for depth in reversed(range(len(frames))):
        return_address, functions = frames[depth]
        if return_address in (destination, None):
            for each in functions:
                each.function.returns += 1
            del frames[depth:]
            return
        # On arm64 the unwinder "returns" to a landing pad, which may follow the call that threw.
        if depth == len(frames) - 1 and any(each.holds(source) for each in functions):
            return
