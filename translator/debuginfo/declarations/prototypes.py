"""The declarations of a C header: its functions by pycparser, and its types from the compiler.

Only the declaration that is asked for is parsed, so whatever else the header and the C library
hold, in whichever dialect, does no harm.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.declarations.sources import Prototype
from stapy.debuginfo.declarations.type_names import parse_declaration, type_name_of
from stapy.debuginfo.dwarf.raw_units import Attribute, Tag
from stapy.debuginfo.model.types import Alias, Array, Pointer, Type, Unreadable, Void, concrete
from stapy.errors import BadHeaderError

_TOKEN = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\.\.\.|\S"""
_ANNOTATIONS = {"__attribute__", "__attribute", "__asm__", "__asm", "asm"}
_NOISE = {"__extension__", "__restrict", "__restrict__", "__inline", "__inline__", "__const"}
_OTHER_CONVENTIONS = {"ms_abi", "__ms_abi__", "interrupt", "__interrupt__"}


class CompiledTypes:
    """The `Declarations` of compiled headers that give types alone."""

    def __init__(self, path: Path, open_object: Callable[[], Binary]) -> None:
        self.path = path
        self._open_object = open_object

    @cached_property
    def _object(self) -> Binary:
        return self._open_object()

    def named(self, keyword: str, name: str) -> Type | None:
        return self._object.types.named(keyword, name, None)

    def enumerator(self, name: str) -> int | None:
        with self._object.decoding():
            dwarf = self._object.dwarf
            for found in dwarf.units.at(0).find({Tag.ENUMERATION}):
                for child in dwarf.entry(found.offset).children():
                    if child.name == name:
                        return int(child.get("const_value"))
        return None

    def prototype(self, function: str) -> Prototype | None:
        return None

    def variable(self, name: str) -> Type | None:
        return None


class Prototypes(CompiledTypes):
    """The `Declarations` of a --prototypes file."""

    def prototype(self, function: str) -> Prototype | None:
        for node, words in self._declaring(function):
            if type(node.type).__name__ != "FuncDecl":
                continue
            parameters = []
            for number, each in enumerate(getattr(node.type.args, "params", ()), 1):
                if hasattr(each, "type") and not isinstance(of := self._parameter(each), Void):
                    parameters.append((each.name or f"arg{number}", of))
            is_certain = _OTHER_CONVENTIONS.isdisjoint(words)
            return Prototype(tuple(parameters), self._type(node.type.type), is_certain)
        return None

    def variable(self, name: str) -> Type | None:
        for node, words in self._declaring(name):
            if type(node.type).__name__ != "FuncDecl" and "_Thread_local" not in words:
                return self._type(node.type)
        return None

    def _declaring(self, symbol: str) -> Iterator[tuple[Any, list[str]]]:
        for words in self._declarations:
            if symbol not in words and f'"{symbol}"' not in words:
                continue
            plain, label = _without_extensions(words)
            nodes = parse_declaration(" ".join(plain), sorted(self._typedefs.keys() & plain))
            if not nodes and f" {symbol} ( " in " ".join(plain):
                raise BadHeaderError(
                    "bad-header",
                    f"cannot read the declaration of {symbol} in {self.path}",
                    hint="declare it in standard C",
                )
            for node in nodes:
                if type(node).__name__ == "Decl" and (label or node.name) == symbol:
                    yield node, words

    @cached_property
    def _declarations(self) -> list[list[str]]:
        """The words of each that is at the top level, less any function's body."""
        text = self._object.file.path.with_suffix(".i").read_text(errors="replace")
        declarations, words, depth, is_body = [], list[str](), 0, False
        for word in re.findall(_TOKEN, re.sub(r"(?m)^\s*#.*", "", text)):
            if word == "{" and not depth:
                is_body = _without_extensions(words)[0][-1:] == [")"]
            depth += (word == "{") - (word == "}")
            if not is_body:
                words.append(word)
            if not depth and (word == ";" or is_body):
                declarations.append([*words, ";"] if is_body else words)
                words, is_body = [], False
        return declarations

    @cached_property
    def _typedefs(self) -> dict[str, int]:
        with self._object.decoding():
            unit = self._object.dwarf.units.at(0)
            offsets = [found.offset for found in unit.find({Tag.TYPEDEF})]
            return {unit.text(offset, Attribute.NAME) or "": offset for offset in offsets}

    def _parameter(self, node: Any) -> Type:
        """An array or a function is passed as a pointer."""
        declared, word_size = self._type(node.type), self._object.architecture.word_size
        match concrete(declared):
            case Array(element):
                return Pointer(element, word_size)
            case Unreadable(what="a function"):
                return Pointer(declared, word_size)
        return declared

    def _type(self, node: Any) -> Type:
        program = self._object
        parsed = type_name_of(node, program.architecture)
        named = parsed.built_in
        if not parsed.keyword and parsed.name in self._typedefs:
            with program.decoding():
                entry = program.dwarf.entry(self._typedefs[parsed.name])
                named = Alias(parsed.name, program.types.of(entry))
        spelled = f"{parsed.keyword} {parsed.name}".strip()
        named = named or self.named(parsed.keyword, parsed.name)
        named = named or Unreadable(spelled, None, f"of a type that {self.path} does not define")
        return parsed.build(named, program.architecture.word_size)


def _without_extensions(words: list[str]) -> tuple[list[str], str]:
    """Standard C, and the symbol's name if `asm("name")` gives it one."""
    plain, label, annotation, depth = [], "", "", 0
    for word in words:
        if annotation:
            depth += (word == "(") - (word == ")")
            if "asm" in annotation and word.startswith('"'):
                label += word[1:-1]
            annotation = annotation if depth else ""
        elif word in _ANNOTATIONS:
            annotation = word
        elif word not in _NOISE:
            plain.append(word)
    return plain, label
