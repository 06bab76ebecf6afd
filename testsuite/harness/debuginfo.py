"""Builds programs, resolves probes on them, and evaluates expressions against the running code.

The programs run under QEMU's user-mode emulator, which is stopped at each site through its gdb
stub. So a value expression is checked against real registers and memory, on every architecture.
"""

import operator
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.running import Recorder
from stapy.arch.architectures import architecture_named
from stapy.debuginfo.model.expressions import (
    Address,
    Arithmetic,
    Bits,
    Choice,
    Constant,
    Joined,
    Load,
    Operand,
    Register,
)
from stapy.diagnostics import StapyError
from stapy.probes.family import ResolveContext
from stapy.probes.user import function as process_function
from stapy.targets.target import Target

SOURCES = Path(__file__).parents[1] / "cases" / "debuginfo"
ARCHITECTURES = ("x86_64", "arm64", "arm")
VARIANTS = [*((each, "") for each in ARCHITECTURES), ("arm", "-marm")]
"""Each with its flags. 32-bit ARM code is Thumb by default."""

_GDB_REGISTERS = {
    "x86_64": re.split(" ", "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip"),
    "arm64": [*(f"x{number}" for number in range(31)), "sp", "pc"],
    "arm": [*(f"r{number}" for number in range(13)), "sp", "lr", "pc"],
}
_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    ">>>": lambda left, right: left % 2**64 >> right,
    "/": lambda left, right: abs(left) // right * (-1 if left < 0 else 1),
    "%": lambda left, right: abs(left) % right * (-1 if left < 0 else 1),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def tool(architecture, name, *arguments):
    command = [f"{architecture_named(architecture).triplet}-{name}", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(output, architecture, *arguments, compiler="gcc"):
    """`compiler` is gcc, g++, clang or clang++."""
    arguments = [*(["-mthumb"] if architecture == "arm" else []), "-o", output, *arguments]
    if compiler.startswith("clang"):
        target = f"--target={architecture_named(architecture).triplet}"
        program = shutil.which(f"{compiler}-19") or compiler
        subprocess.run([program, target, *map(str, arguments)], check=True)
    else:
        tool(architecture, compiler, *arguments)
    return output


def build_text(output, text, *flags, architecture="x86_64"):
    source = output.with_suffix(".c")
    source.write_text(text)
    return build(output, architecture, source, *flags)


def gdb_locates(program, address, name):
    """Whether gdb knows where a local variable is at an instruction."""
    command = ["gdb", "-nx", "-batch", "-ex", f"info scope *{address:#x}", program]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    description = re.search(rf"(?ms)^Symbol {name} is (optimized out|.*?, length)", listing)[1]
    if ranges := re.findall(r"Range (\w+)-(\w+):", description):
        return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)
    return "optimized out" not in description


def context(architecture="x86_64", sysroot=None, command=None):
    machine = architecture_named(architecture)
    return ResolveContext(
        Target("test", machine, machine, None, "", "", sysroot),
        Recorder(),
        command,
        why_no_traps=str,
    )


def resolve(program, pattern, *suffixes, around=None):
    parameters = {"process": program and str(program), "function": pattern}
    return process_function.resolve(parameters | dict.fromkeys(suffixes), around or context())


def select(start, expression):
    """The datum for `name->member[1]`, from a scope; or for `->member[1]`, from a datum."""
    for arrow, name, index in re.findall(r"(->)?([a-z_]\w*)|\[(-?\d+)\]", expression):
        if index:
            start = start.element(Constant(int(index)))
        else:
            start = start.member(name) if arrow else start.variable(name)
    return start


@contextmanager
def refused(code, *phrases):
    with pytest.raises(StapyError) as caught:
        yield
    diagnostic = caught.value.diagnostic
    assert diagnostic.code == code, diagnostic
    assert diagnostic.hint
    for phrase in phrases:
        assert phrase in f"{diagnostic.message} {diagnostic.hint}"


def evaluate(value_expr, process=None, operands=()):
    def value_of(part):
        return evaluate(part, process, operands)

    match value_expr:
        case Constant(number):
            result = number
        case Register(name):
            result = process.registers[name]
        case Address(link_address):
            result = link_address + process.load_bias
        case Operand(number):
            result = operands[number]
        case Load(address, size):
            result = process.load(value_of(address), size)
        case Bits(value, shift, width, signed):
            result = value_of(value) >> shift & 2**width - 1
            result -= (signed and result >> width - 1) * 2**width
        case Joined(low, low_width, high):
            result = value_of(low) | value_of(high) << low_width
        case Choice(condition, if_true, if_false):
            result = value_of(if_true if value_of(condition) else if_false)
        case Arithmetic(name, left, right):
            result = _OPERATORS[name](value_of(left), value_of(right))
    return (result + 2**63) % 2**64 - 2**63


class Process:
    """A program under the emulator."""

    def __init__(self, connection, architecture):
        self._connection = connection
        self._architecture = architecture_named(architecture)
        self.load_bias = int(re.match(r"Text=(\w+)", self._ask("qOffsets"))[1], 16)
        self.registers = {}

    def hits(self, matches):
        """Runs to the end, and yields each match while the program is stopped at its site."""
        entries, returns = {}, {}
        for match in matches:
            entries.setdefault(match.site.address + self.load_bias, []).append(match)
        while here := self._run_to({*entries, *returns}):
            yield from returns.pop(here, [])
            for match in entries.get(here, []):
                if match.site.on_return:
                    returns.setdefault(self._return_address(), []).append(match)
                elif self._fires(match, here):
                    yield match

    def _fires(self, match, address):
        """On ARMv7 a uprobe has the condition of its instruction, and so may a trap."""
        displaced = match.site.displaced
        if self._architecture.name != "arm" or (displaced and not match.site.if_executed):
            return True
        status = int.from_bytes(bytes.fromhex(self._ask("g"))[-4:], "little")
        n, z, c, v = (bool(status >> bit & 1) for bit in (31, 30, 29, 28))
        condition = displaced.condition if displaced else self.load(address, 4) >> 28
        tests = (z, c, n, v, c and not z, n == v, n == v and not z)
        holds = condition >= 14 or tests[condition // 2] != condition % 2
        return holds and eval(match.guard or "1", {"__sp_checked_register": lambda _: status})

    def load(self, address, size):
        address %= 2 ** (8 * self._architecture.word_size)
        return int.from_bytes(bytes.fromhex(self._ask(f"m{address:x},{size:x}")), "little")

    def _return_address(self):
        if self._architecture.name == "x86_64":
            return self.load(self.registers["rsp"], 8)
        return (self.registers.get("lr") or self.registers["x30"]) & ~1

    def _run_to(self, addresses):
        """Where it stopped, or None once it has exited."""
        self._ask("s")
        if self._read_registers() not in addresses:
            for address in addresses:
                self._ask(f"Z0,{address:x},4")
            stop = self._ask("c")
            if stop.startswith("W"):
                assert stop == "W00", "the program failed"
                return None
            assert stop.startswith("T05"), "the program crashed"
            for address in addresses:
                self._ask(f"z0,{address:x},4")
        return self._read_registers()

    def _read_registers(self):
        data, size = bytes.fromhex(self._ask("g")), self._architecture.word_size
        names = _GDB_REGISTERS[self._architecture.name]
        for slot, name in enumerate(names):
            self.registers[name] = int.from_bytes(data[slot * size :][:size], "little")
        return self.registers[names[-1]]

    def _ask(self, question):
        self._connection.sendall(f"${question}#{sum(question.encode()) % 256:02x}".encode())
        received = b""
        while not (answer := re.search(rb"\$(.*)#..", received)):
            data = self._connection.recv(4096)
            assert data, "the emulator has gone"
            received += data
        if not answer[1].startswith(b"W"):
            self._connection.sendall(b"+")
        return answer[1].decode()


@contextmanager
def running(program, architecture):
    triplet = architecture_named(architecture).triplet
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as connection:
        stub = f"{directory}/gdb"
        command = [f"qemu-{triplet.partition('-')[0]}", "-L", f"/usr/{triplet}", "-g", stub]
        emulator = subprocess.Popen([*command, program])
        try:
            while connection.connect_ex(stub):
                assert emulator.poll() is None
                time.sleep(0.005)
            connection.settimeout(60)
            yield Process(connection, architecture)
        finally:
            emulator.kill()
            emulator.wait()
