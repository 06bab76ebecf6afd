"""Sorts a probe's sites into groups that answer all its context questions alike.

Each group gets one handler. A function that uses context variables is part of the question, and
is translated once for each way in which it is answered.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stapy.elaborate.context import (
    Answer,
    Chain,
    Listing,
    Refusal,
    Text,
    is_listing,
    is_question,
    operands_of,
)
from stapy.elaborate.flow import Handler, TypeFlow
from stapy.elaborate.library import Library, home_of
from stapy.probes.family import Match, ResolveContext
from stapy.syntax import ast

Key = tuple[int, bool]
"""A chain's identity, and whether it is evaluated when the probed function is entered."""
Questions = dict[Key, ast.Expression]


class Binding(NamedTuple):
    """The sites that share one handler, and the answer that they all give to each question."""

    answers: dict[Key, Answer]
    is_return: bool
    matches: list[Match]


class Binder:
    """Asks each site the questions of a handler, and groups the sites by their answers."""

    def __init__(self, library: Library, context: ResolveContext) -> None:
        self._library = library
        self._flow = TypeFlow(context)
        self._mentioned: dict[Key, tuple[Questions, list[tuple[ast.Node, bool]]]] = {}
        self._without_questions: set[Key] = set()

    def announce(self, roots: list[ast.Node], matches: list[Match]) -> Handler:
        """Registers a handler, so that it can give a global its type in those bound later."""
        self._flow.handlers.append(handler := Handler(self._library, roots, matches))
        return handler

    def bind(self, roots: list[ast.Node], matches: list[Match]) -> list[Binding]:
        """Announces a handler, and groups its sites at once."""
        return self.bind_announced(self.announce(roots, matches))

    def bind_announced(self, handler: Handler) -> list[Binding]:
        """Groups the sites of a handler that `announce` has returned."""
        questions = self.questions(handler.roots, at_entry=False)
        groups: dict[object, Binding] = {}
        listings = [key for key, question in questions.items() if is_listing(question)]
        undescribed: dict[Key, list[Refusal]] = defaultdict(list)
        for site, match in enumerate(handler.matches):
            answers = {
                key: self._flow.answer(handler, site, question, at_entry=key[1])
                for key, question in questions.items()
            }
            for key, answer in answers.items():
                if isinstance(answer, Text) and answer.text == match.function != "":
                    answers[key] = Text(None)
            for key in listings:
                # A wildcard also matches some functions without DWARF, such as _init.
                if isinstance(refusal := answers[key], Refusal) and refusal.lacks_dwarf:
                    undescribed[key].append(refusal)
                    answers[key] = Listing(())
            is_return = match.entry_scope is not None
            binding = Binding(answers, is_return, [])
            groups.setdefault((is_return, *answers.values()), binding).matches.append(match)
        for key, refusals in undescribed.items():
            # Where no site has any, an empty text would only hide that the DWARF is missing.
            if len(refusals) == len(handler.matches):
                for binding in groups.values():
                    binding.answers[key] = refusals[0]
        return list(groups.values())

    def questions(self, roots: Iterable[ast.Node], at_entry: bool) -> Questions:
        """Every chain in `roots`, and in the functions that they lead to."""
        found: Questions = {}
        seen: set[Key] = set()
        pending = [(root, at_entry) for root in roots]
        while pending:
            root, at_entry = pending.pop()
            if (key := (id(root), at_entry)) in seen or key in self._without_questions:
                continue
            seen.add(key)
            if key not in self._mentioned:
                self._mentioned[key] = self._survey(root, at_entry)
            chains, functions = self._mentioned[key]
            found.update(chains)
            pending += functions
        if not found:
            self._without_questions |= seen
        return found

    def _survey(
        self, root: ast.Node, at_entry: bool
    ) -> tuple[Questions, list[tuple[ast.Node, bool]]]:
        chains: Questions = {}
        functions: list[tuple[ast.Node, bool]] = []
        for node, is_at_entry in _nodes(root, at_entry):
            if isinstance(node, ast.Expression) and is_question(node):
                chains[id(node), is_at_entry] = node
            elif isinstance(node, ast.Call):
                functions += ((each, is_at_entry) for each in self._library.overloads(node))
        return chains, functions


def labelled_pointer(node: ast.Node) -> ast.Expression | None:
    """The `p` of a tapset's `&@cast(p, "type")`.

    That type is looked up only if a script follows the pointer, so that a function such as
    task_current() needs no debug information.
    """
    match node:
        case ast.AddressOf(operand=ast.Cast(operand=pointer)) if home_of(node).is_library:
            return pointer
    return None


def _nodes(root: ast.Node, at_entry: bool) -> Iterator[tuple[ast.Node, bool]]:
    """Like `ast.walk`, but a chain counts as one node."""
    pending = [(root, at_entry, False)]
    while pending:
        node, at_entry, is_tested = pending.pop()
        if is_tested or not labelled_pointer(node):
            yield node, at_entry
        below = operands_of(node) if isinstance(node, Chain) else ast.children(node)
        at_entry |= isinstance(node, ast.Entry)
        is_tested |= isinstance(node, ast.Defined)
        pending += ((child, at_entry, is_tested) for child in below)
