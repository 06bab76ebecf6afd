"""Holds a compiled object against the kernel's limits, so that the verifier never has to."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.elf.file import ElfFile
from stapy.elf.relocatable import relocations_of
from stapy.elf.symbols import StoredSymbol, stored_symbols
from stapy.emit.bpf.interface import BpfCode, Features
from stapy.emit.bpf.refusals import too_large

_INSTRUCTION = struct.Struct("<BBhi")
_CALL, _ADD, _MOVE, _GOTO, _EXIT = 0x85, 0x07, 0xBF, 0x05, 0x95
_LOADS, _STORES, _JUMPS = {1}, {2, 3}, {5, 6}
_FRAME_POINTER = 10

_MOST_STACK = 512
_STACK_UNIT = 32
_MOST_MAPS = 64
_MOST_FUNCTIONS = 256
# A jump spans 16 bits, even after the kernel has inlined some calls of helpers.
_MOST_INSTRUCTIONS = (1 << 15) - 1
_WRITTEN_OUT_CALL = 8
_MOST_OLD_INSTRUCTIONS = 4096
# The verifier keeps each branch of its path on a stack. Our loops add a few thousand.
_MOST_BRANCHES = 4000
_MOST_OLD_BRANCHES = 1000

_Place = tuple[int, int]
"""A section and an offset."""


@dataclass(eq=False)
class _Function:
    instructions: int
    branches: int = 0
    helper_calls: int = 0
    stack: int = 1
    maps: set[str] = field(default_factory=set)
    callees: set[_Place] = field(default_factory=set)


def check_object(path: Path, code: BpfCode, features: Features) -> None:
    """Raises `bpf-too-large` if a program has too much code, stack or maps for the kernel."""
    functions, places = _read(path)

    def behind(place: _Place) -> set[_Function]:
        return {functions[place]}.union(*map(behind, functions[place].callees))

    def stack_of(place: _Place) -> int:
        own = functions[place].stack
        return own + -own % _STACK_UNIT + max(map(stack_of, functions[place].callees), default=0)

    is_old = not features.subprograms
    for name, span in code.spans.items():
        parts = behind(places[name])
        expansion = 0 if is_old else _WRITTEN_OUT_CALL
        needs = {
            "instructions": (
                sum(each.instructions + expansion * each.helper_calls for each in parts),
                _MOST_OLD_INSTRUCTIONS if is_old else _MOST_INSTRUCTIONS,
            ),
            "branches": (
                sum(each.branches for each in parts),
                _MOST_OLD_BRANCHES if is_old else _MOST_BRANCHES,
            ),
            "bytes of stack": (stack_of(places[name]), _MOST_STACK),
            "functions": (len(parts), _MOST_FUNCTIONS),
            "maps": (len({name for each in parts for name in each.maps}), _MOST_MAPS),
        }
        for what, (needed, most) in needs.items():
            if needed > most:
                raise too_large(f"it takes {needed} {what}, and the limit is {most}", span)


def refusal_behind(compiler_output: str, code: BpfCode) -> StapyError | None:
    """The `bpf-too-large` error, if only a handler's size can have made clang fail so."""
    if re.search("out of insn range|stack limit", compiler_output):
        return too_large("clang cannot compile one so large", next(iter(code.spans.values())))
    return None


def _read(path: Path) -> tuple[dict[_Place, _Function], dict[str, _Place]]:
    file = ElfFile(path)
    symbols = stored_symbols(file)
    code = {number: each for number, each in enumerate(file.sections) if each.is_code}
    contents = {number: bytes(file.stored_bytes(each)) for number, each in code.items()}
    targets = {
        (number, offset): symbols[symbol]
        for number, section in code.items()
        for offset, _, symbol, _ in relocations_of(file, section)
    }
    defined = [each for each in symbols if each.is_function]
    places = {each.name: (each.section, each.value) for each in defined}
    functions = {
        places[each.name]: _measure(places[each.name], each.size, contents, targets)
        for each in defined
    }
    return functions, places


def _measure(
    place: _Place, size: int, contents: dict[int, bytes], targets: dict[_Place, StoredSymbol]
) -> _Function:
    section, start = place
    function, frame_copies = _Function(size // _INSTRUCTION.size), set()
    for at in range(start, start + size, _INSTRUCTION.size):
        code, registers, offset, value = _INSTRUCTION.unpack_from(contents[section], at)
        destination, source, kind = registers & 15, registers >> 4, code & 7
        symbol = targets.get((section, at))
        if code == _CALL and (not source or (symbol and not symbol.section)):
            function.helper_calls += 1
        elif code == _CALL:
            base = (symbol.section, symbol.value) if symbol else (section, at)
            function.callees.add((base[0], base[1] + (value + 1) * _INSTRUCTION.size))
        elif symbol and symbol.section in contents:
            function.callees.add((symbol.section, symbol.value + value))
        elif symbol:
            function.maps.add(symbol.name)
        elif kind in _JUMPS and code not in (_GOTO, _EXIT):
            function.branches += 1
        elif kind in _LOADS | _STORES:
            if (source if kind in _LOADS else destination) == _FRAME_POINTER:
                function.stack = max(function.stack, -offset)
        elif code == _MOVE and source == _FRAME_POINTER:
            frame_copies.add(destination)
        elif code == _ADD and destination in frame_copies:
            frame_copies.remove(destination)
            function.stack = max(function.stack, -value)
    return function
