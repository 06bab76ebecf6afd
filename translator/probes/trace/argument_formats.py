"""The ways in which a system call's argument is shown. core/syscalls/decode.c does the showing."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stapy.arch.architecture import Architecture

EVERY_BIT = 0xFFFFFFFF


class Integer(NamedTuple):
    """A kind of integer argument: its C type, its width and its printf format."""

    spelling: str
    bits: int
    """0 for as many as the calling program's long has."""
    signed: bool
    format: str


INTEGERS = {
    "int": Integer("int", 32, True, "%d"),
    "uint": Integer("unsigned int", 32, False, "%u"),
    "xint": Integer("unsigned int", 32, False, "%#x"),
    "long": Integer("long int", 0, True, "%d"),
    "ulong": Integer("long unsigned int", 0, False, "%u"),
    "hex": Integer("long unsigned int", 0, False, "%#x"),
    "pointer": Integer("void*", 0, False, "%p"),
    "mode": Integer("umode_t", 16, False, "%#o"),
    "id16": Integer("short unsigned int", 16, False, "%u"),
    "s64": Integer("loff_t", 64, True, "%d"),
    "halves": Integer("loff_t", 64, True, "%d"),
}
# These point at something that is made of the calling program's longs.
_SIZED = (
    *("timespec", "timespecs", "timeval", "timevals", "rlimit", "sigaction"),
    *("strings", "environment"),
)
_SYNONYMS = {"opaque": "pointer", "peer": "sockaddr", "halves": "s64"}
_SYNONYMS |= {"timespec64": "timespec/8", "rlimit64": "rlimit/8"}
_SETS_NEEDED = {"sigset": "signal", "sigaction": "handler", "sockaddr": "family"}
_SETS_THAT_DEPEND = ("option", "protocol")


class ConstantSet(NamedTuple):
    """A row of constants.txt: its kind of integer, and its constants as yet unparsed."""

    kind: str
    text: str


class Constant(NamedTuple):
    """A name for the values whose bits under `mask` equal `value`."""

    mask: int
    value: int
    name: str


class Style(NamedTuple):
    """How the runtime shows an argument: a C function, and the data that it is given."""

    function: str
    """It is sp_show_FUNCTION."""
    format: str = ""
    word_size: int = 0
    constants: tuple[Constant, ...] = ()


@cache
def constant_sets() -> dict[str, ConstantSet]:
    """The sets of constants.txt, by name."""
    text = Path(__file__).with_name("constants.txt").read_text()
    rows = re.findall(r"(?m)^(\w+) (\w+): (.*(?:\n .*)*)", text)
    return {name: ConstantSet(kind, values) for name, kind, values in rows}


def style_name(kind: str, word_size: int) -> str:
    """The name of the style for a kind of argument, in a program of that word size."""
    return f"{kind}/{word_size}" if kind in _SIZED else _SYNONYMS.get(kind, kind)


def style_named(name: str, architecture: Architecture) -> Style:
    """The style with this name, with its constants as `architecture` numbers them."""
    if name in INTEGERS:
        return Style("number", INTEGERS[name].format)
    if name in constant_sets():
        function = name if name in _SETS_THAT_DEPEND else "number"
        format = INTEGERS[constant_sets()[name].kind].format
        return Style(function, format, constants=constants_of(name, architecture))
    function, _, size = name.partition("/")
    needed = _SETS_NEEDED.get(function.partition("_")[0])
    style = style_named(needed, architecture) if needed else Style("")
    return style._replace(function=function, word_size=int(size or 0))


def constants_of(name: str, architecture: Architecture) -> tuple[Constant, ...]:
    """Parses one set of constants, with the values that `architecture` has."""
    constants, mask = [], 0
    for word in constant_sets()[name].text.split():
        if word[0] in "&|":
            mask = 0 if word == "|" else EVERY_BIT if word == "&*" else int(word[1:], 0)
            continue
        spelled, _, values = word.partition("=")
        value = int(values.split("/")[architecture.constants_column if "/" in values else 0], 0)
        value &= EVERY_BIT
        constants.append(Constant(mask or value or EVERY_BIT, value, spelled))
    return tuple(constants)
