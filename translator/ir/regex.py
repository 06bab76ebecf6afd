"""POSIX extended regular expressions, compiled into programs for runtime/core/values/regex.c.

An expression matches bytes. As in SystemTap, a backslash makes the next character literal, within
brackets too: there are no classes such as `\\d`.
"""

from __future__ import annotations

import re
from enum import IntEnum
from typing import NamedTuple

from stapy.diagnostics import StapyError

MAX_INSTRUCTIONS = 2048
MAX_GROUPS = 32
MINIMUM_SPACE = 16
"""The size of `struct last_match`, which matched() reads even in a script with no expression."""

_OPERATION_BITS = 4
_ALL_BYTES = (1 << 256) - 1
_REPEATS = {b"*": (0, None), b"+": (1, None), b"?": (0, 1)}
_CLASSES = {
    b"alnum": b"09AZaz",
    b"alpha": b"AZaz",
    b"blank": b"\t\t  ",
    b"cntrl": b"\0\x1f\x7f\x7f",
    b"digit": b"09",
    b"graph": b"!~",
    b"lower": b"az",
    b"print": b" ~",
    b"punct": b"!/:@[`{~",
    b"space": b"\t\r  ",
    b"upper": b"AZ",
    b"xdigit": b"09AFaf",
}
"""The first and the last byte of each of a class's ranges."""


class Regex(NamedTuple):
    """A regular expression, and the program that it was compiled into."""

    pattern: bytes
    words: tuple[int, ...]
    """Laid out as `struct program`."""

    def space(self, max_string: int) -> int:
        """The bytes of `regex_space` that `start_search()` divides up, and the saved subject."""
        instructions, slots, threads = self.words[:3]
        words = 2 * slots + 3 * instructions + 2 * threads * (1 + slots)
        return MINIMUM_SPACE + 4 * words + max_string


class _Op(IntEnum):
    """As `enum operation`. A jump's operand is relative, so code can be moved and repeated."""

    BYTE = 0
    SET = 1
    PREFER_NEXT = 2
    PREFER_JUMP = 3
    JUMP = 4
    SAVE = 5
    AT_START = 6
    AT_END = 7
    MATCH = 8


class _Instruction(NamedTuple):
    op: _Op
    operand: int = 0
    """For SET, a bit for each byte in the set."""


_Code = list[_Instruction]


def compile_regex(pattern: bytes) -> Regex:
    """Compiles `pattern`. Raises `bad-regex` if it is malformed or too large."""
    parser = _Parser(pattern)
    code = [*_saved(0, parser.alternatives(depth=0)), _Instruction(_Op.MATCH)]
    sets = list(dict.fromkeys(operand for op, operand in code if op is _Op.SET))
    threads = sum(op in (_Op.BYTE, _Op.SET) for op, _ in code)
    words = [len(code), 2 * (parser.groups + 1), threads, *_set_words(_first_bytes(code))]
    for op, operand in code:
        if op is _Op.SET:
            operand = len(code) + 8 * sets.index(operand)
        words.append((operand << _OPERATION_BITS | op) & 0xFFFFFFFF)
    for members in sets:
        words += _set_words(members)
    return Regex(pattern, tuple(words))


def _set_words(members: int) -> list[int]:
    return [members >> shift & 0xFFFFFFFF for shift in range(0, 256, 32)]


def _first_bytes(code: _Code) -> int:
    """The bytes at which a match can begin, other than at the start or the end of the subject."""
    members = 0
    seen = set()
    pending = [0]
    while pending:
        at = pending.pop()
        if at in seen:
            continue
        seen.add(at)
        op, operand = code[at]
        if op is _Op.MATCH:
            return _ALL_BYTES
        if op in (_Op.BYTE, _Op.SET):
            members |= operand if op is _Op.SET else 1 << operand
        if op in (_Op.PREFER_NEXT, _Op.PREFER_JUMP, _Op.SAVE):
            pending.append(at + 1)
        if op in (_Op.PREFER_NEXT, _Op.PREFER_JUMP, _Op.JUMP):
            pending.append(at + operand)
    return members


def _saved(group: int, code: _Code) -> _Code:
    return [_Instruction(_Op.SAVE, 2 * group), *code, _Instruction(_Op.SAVE, 2 * group + 1)]


def _optional(code: _Code) -> _Code:
    return [_Instruction(_Op.PREFER_NEXT, len(code) + 1), *code]


def _byte_range(first: int, last: int) -> int:
    return (2 << last) - (1 << first)


class _Parser:
    def __init__(self, pattern: bytes) -> None:
        self.pattern = pattern
        self.position = 0
        self.groups = 0

    def alternatives(self, depth: int) -> _Code:
        """alternatives: sequence ('|' sequence)*"""
        code = self._sequence(depth)
        while self._take(rb"\|"):
            other = self._sequence(depth)
            code = _optional([*code, _Instruction(_Op.JUMP, len(other) + 1)]) + other
            self._check_size(len(code))
        return code

    def _sequence(self, depth: int) -> _Code:
        """sequence: (atom repetition*)*"""
        code: _Code = []
        while self._next() not in (b"", b"|") and not (depth and self._next() == b")"):
            piece = self._atom(depth)
            while bounds := self._repetition():
                piece = self._repeated(piece, *bounds)
            code += piece
            self._check_size(len(code))
        return code

    def _atom(self, depth: int) -> _Code:
        character = self._next()
        self.position += 1
        match character:
            case b"(":
                return self._group(depth)
            case b"[":
                return [_Instruction(_Op.SET, self._bracket())]
            case b".":
                return [_Instruction(_Op.SET, _ALL_BYTES)]
            case b"^":
                return [_Instruction(_Op.AT_START)]
            case b"$":
                return [_Instruction(_Op.AT_END)]
            case b")":
                raise self._error("has a ) with no (", _literally(character))
            case b"*" | b"+" | b"?" | b"{":
                raise self._error(
                    f"has a {character.decode()} with nothing to repeat", _literally(character)
                )
            case b"\\":
                character = self._escaped()
        return [_Instruction(_Op.BYTE, character[0])]

    def _escaped(self) -> bytes:
        character = self._next()
        self.position += 1
        if not character:
            raise self._error("ends with a backslash", 'write "\\\\\\\\" to match one')
        if character in b"123456789":
            raise self._error(
                "has a back-reference, which cannot be matched in linear time",
                "match without it, and then compare the groups with matched()",
            )
        return character

    def _group(self, depth: int) -> _Code:
        self.groups += 1
        if self.groups > MAX_GROUPS:
            raise self._error(f"has more than {MAX_GROUPS} groups", "split it into several")
        code = _saved(self.groups, self.alternatives(depth + 1))
        if not self._take(rb"\)"):
            raise self._error("has a ( with no )", _literally(b"("))
        return code

    def _bracket(self) -> int:
        """bracket: '[' '^'? (class | byte | byte '-' byte)+ ']'"""
        inverted = self._take(rb"\^")
        members = 0
        while not (members and self._take(rb"\]")):
            if named := self._take(rb"\[([:.=]).*?\1\]"):
                members |= self._class(named[0])
            elif span := self._take(rb"\\?(.)(?:-(?!\])\\?(.))?"):
                first, last = span[1][0], (span[2] or span[1])[0]
                if last < first:
                    raise self._error("has a range that runs backwards", "put the lower end first")
                members |= _byte_range(first, last)
            else:
                raise self._error("has a [ with no ]", _literally(b"["))
        return members ^ _ALL_BYTES if inverted else members

    def _class(self, written: bytes) -> int:
        name = written[2:-2]
        if not written.startswith(b"[:") and len(name) == 1:
            return 1 << name[0]
        if not written.startswith(b"[:") or name not in _CLASSES:
            known = " ".join(f"[:{known.decode()}:]" for known in _CLASSES)
            raise self._error(f"has an unknown class, {repr(written)[1:]}", f"use one of {known}")
        return sum(map(_byte_range, _CLASSES[name][::2], _CLASSES[name][1::2]))

    def _repetition(self) -> tuple[int, int | None] | None:
        """repetition: '*' | '+' | '?' | '{' least '}' | '{' least? ',' most? '}'"""
        if symbol := self._take(rb"[*+?]"):
            return _REPEATS[symbol[0]]
        if self._next() != b"{":
            return None
        bounds = self._take(rb"\{(?!\})(\d{0,9})(?:(,)(\d{0,9}))?\}")
        if not bounds:
            raise self._error("has a { that is not {N}, {N,} or {N,M}", _literally(b"{"))
        least = int(bounds[1] or 0)
        most = int(bounds[3]) if bounds[3] else None if bounds[2] else least
        if most is not None and most < least:
            raise self._error(f"has the bounds {bounds[0].decode()}", "put the lower one first")
        return least, most

    def _repeated(self, code: _Code, least: int, most: int | None) -> _Code:
        if most is None:
            self._check_size(len(code) * max(least, 1))
            looped = [*code * max(least, 1), _Instruction(_Op.PREFER_JUMP, -len(code))]
            return looped if least else _optional(looped)
        self._check_size(len(code) * most + most - least)
        extra: _Code = []
        for _ in range(most - least):
            extra = _optional(code + extra)
        return code * least + extra

    def _next(self) -> bytes:
        return self.pattern[self.position : self.position + 1]

    def _take(self, token: bytes) -> re.Match[bytes] | None:
        found = re.compile(token, re.DOTALL).match(self.pattern, self.position)
        if found:
            self.position = found.end()
        return found

    def _check_size(self, instructions: int) -> None:
        if instructions > MAX_INSTRUCTIONS:
            raise self._error(
                f"is too large: with its repetitions written out, it has more than "
                f"{MAX_INSTRUCTIONS} parts",
                "use * or + in place of a large count, or split it into several",
            )

    def _error(self, fault: str, hint: str) -> StapyError:
        return StapyError("bad-regex", f"this regular expression {fault}", hint=hint)


def _literally(character: bytes) -> str:
    return f'to match the character itself, write "\\\\{character.decode()}"'
