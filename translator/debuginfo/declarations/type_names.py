"""Reads C type names, as `@cast` takes them and as prototypes hold them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from stapy.arch.architecture import Architecture
from stapy.debuginfo.model.types import (
    Array,
    FloatingPoint,
    Integer,
    Pointer,
    Type,
    Unreadable,
    Void,
    spelling,
)
from stapy.errors import UnresolvedTypeError

_KEYWORDS = ("struct", "union", "enum", "class")
_QUALIFIERS = ("const", "volatile", "restrict")
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_LONGEST_NAME = 1000
_MOST_STEPS = 16
# Nearly every cast is of this form, and so can do without the time that pycparser takes to load.
_PLAIN = (
    r"(?:(struct|union|enum|class)\s+)?((?:\w|::|(?<=\w)[./-](?=\w))+(?:<.*>(?:\w|::)*)?)([\s*]*)"
)

Step = str | int | None
"""How a type is made from another: "*", "()", or the length of an array."""


class TypeName(NamedTuple):
    """A parsed C type name: a named type, and the pointers, arrays and functions made from it."""

    keyword: str
    name: str
    steps: tuple[Step, ...] = ()
    """From the named type outwards."""
    built_in: Type | None = None
    """The named type, if it is one that needs no debug information."""

    def build(self, named: Type, word_size: int) -> Type:
        """Returns the whole type, by applying `steps` to the named type."""
        for step in self.steps:
            if not isinstance(step, str):
                named = Array(named, step)
            elif step == "*":
                named = Pointer(named, word_size)
            else:
                named = Unreadable(f"{spelling(named)}()", None, "a function")
        return named


def parse_type_name(text: str, architecture: Architecture) -> TypeName:
    """Parses a C type name such as `struct file *`, or raises `UnresolvedTypeError`."""
    parsed = _parse(text.strip(), architecture) if len(text) <= _LONGEST_NAME else None
    if parsed is None or len(parsed.steps) > _MOST_STEPS:
        raise UnresolvedTypeError(
            "unknown-type",
            f"'{text[:100]}' is not the name of a type",
            hint='write it as "struct NAME", "union NAME", or the name of a typedef',
        )
    return parsed


def parse_declaration(text: str, typedefs: Iterable[str]) -> list[Any]:
    """pycparser's nodes for one declaration; none if it is not C."""
    from pycparser import c_parser

    stubs = [f"typedef int {name};" for name in typedefs]
    try:
        return list(c_parser.CParser().parse("".join(stubs) + text).ext[len(stubs) :])
    except (c_parser.ParseError, AssertionError):
        return []


def type_name_of(node: Any, architecture: Architecture) -> TypeName:
    """Converts pycparser's node for a type to a `TypeName`."""
    steps: list[Step] = []
    while (kind := type(node).__name__) in ("PtrDecl", "ArrayDecl", "FuncDecl", "TypeDecl"):
        if kind == "ArrayDecl":
            length = getattr(node.dim, "value", "")
            steps.insert(0, int(length) if re.fullmatch(r"[1-9]\d{0,9}", length) else None)
        elif kind != "TypeDecl":
            steps.insert(0, "*" if kind == "PtrDecl" else "()")
        node = node.type
    if kind != "IdentifierType":
        return TypeName(kind.lower(), getattr(node, "name", None) or "{...}", tuple(steps))
    return TypeName("", " ".join(node.names), tuple(steps), _built_in(node.names, architecture))


def _parse(text: str, architecture: Architecture) -> TypeName | None:
    if (plain := re.fullmatch(_PLAIN, text)) and plain[2] not in (*_KEYWORDS, *_QUALIFIERS):
        keyword, name, stars = plain.groups("")
        built_in = None if keyword else _built_in([name], architecture)
        return TypeName(keyword, name, ("*",) * stars.count("*"), built_in)
    if re.search(r"[^\w\s*()\[\],]", text):
        return None
    # Only the first name that is no keyword can be the typedef that the type is made from.
    words = [word for word in re.findall(r"\w+", text) if word not in _QUALIFIERS]
    is_typedef = words and words[0] not in _KEYWORDS and not _built_in(words[:1], architecture)
    nodes = parse_declaration(f"int size = sizeof({text});", words[:1] if is_typedef else ())
    operand: Any = getattr(nodes[0].init, "expr", None) if len(nodes) == 1 else None
    if type(operand).__name__ != "Typename":
        return None
    parsed = type_name_of(operand.type, architecture)
    # The size of an element would be a guess if the length of an array were.
    return None if None in parsed.steps and not re.search(r"\[\s*\]", text) else parsed


def _built_in(words: list[str], architecture: Architecture) -> Type | None:
    name = " ".join(words)
    if words == ["void"]:
        return Void()
    if words == ["_Bool"]:
        return Integer(name, 1, False)
    if not {"float", "double", "_Complex"}.isdisjoint(words):
        size = {"float": 4, "double": 8}.get(name, 0)
        return (
            FloatingPoint(name, size)
            if size
            else Unreadable(name, None, "neither a float nor a double")
        )
    if not _INTEGER_WORDS.issuperset(words):
        return None
    size = (4, architecture.word_size, 8)[min(words.count("long"), 2)]
    signed = "unsigned" not in words
    if "short" in words:
        size = 2
    elif "char" in words:
        size, signed = 1, "signed" in words or (signed and architecture.has_signed_char)
    return Integer(name, size, signed)
