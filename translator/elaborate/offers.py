"""Gives a probe the variables that its sites offer, but only those that it names.

Sites that agree on those stay together, so `syscall.*` needs few handlers. Each variable is worked
out as late as it can be, so a probe that filters first pays nothing for the calls that it ignores.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, cast

from stapy.elaborate.library import Library, home_of
from stapy.elaborate.points import Expansion
from stapy.probes.family import HasOffers, Match
from stapy.syntax import ast


def with_offers(
    expansion: Expansion, body: ast.Block, library: Library
) -> Iterator[tuple[Expansion, ast.Block]]:
    """Splits the sites into groups, each with a body that sets the offered variables it names."""
    if not _has_offers(expansion):
        yield expansion, body
        return
    around = [*expansion.prologues, *expansion.epilogues]
    of_aliases = _locals_in(around, library)
    assigned = set().union(*map(names_assigned_in, (*around, body)))
    can_wait = not any(map(_changes_context, (*around, body)))
    for matches, settings in _groups(expansion, library, of_aliases | _locals_in([body], library)):
        first, rest = [], body
        for name, setting in settings.items():
            is_saved = any(isinstance(each, ast.Entry) for each in ast.walk(setting))
            # SystemTap's return probes have no arguments, so scripts reuse their names there.
            if is_saved and name in assigned:
                continue
            if can_wait and name not in of_aliases and name not in assigned:
                rest = cast(ast.Block, _set_late(name, setting, rest))
            else:
                first.append(setting)
        yield _with_prologue(expansion, matches, first), rest


def with_all_offers(expansion: Expansion, library: Library) -> Iterator[Expansion]:
    """Splits the sites into groups whose prologues set every offered variable, for -L."""
    if not _has_offers(expansion):
        yield expansion
        return
    for matches, settings in _groups(expansion, library, None):
        yield _with_prologue(expansion, matches, list(settings.values()))


def names_assigned_in(block: ast.Block) -> set[str]:
    """The names of the variables, plain or `$`, that `block` assigns or increments."""
    return {
        node.target.name
        for node in ast.walk(block)
        if isinstance(node, ast.Assignment | ast.Increment)
        and isinstance(node.target, ast.Name | ast.ContextVariable)
    }


def _has_offers(expansion: Expansion) -> bool:
    return bool(expansion.matches) and isinstance(expansion.matches[0].scope, HasOffers)


def _groups(
    expansion: Expansion, library: Library, wanted: set[str] | None
) -> Iterator[tuple[list[Match], Mapping[str, ast.Assignment]]]:
    groups: dict[tuple[tuple[str, str], ...], list[Match]] = {}
    for match in expansion.matches:
        offers = cast(HasOffers, match.scope).offers().items()
        chosen = tuple(each for each in offers if wanted is None or each[0] in wanted)
        groups.setdefault(chosen, []).append(match)
    for chosen, matches in groups.items():
        text = "\n".join(f"{name} = {value};" for name, value in chosen)
        nodes = ast.walk(library.block_of(matches[0].point, text))
        settings = (each for each in nodes if isinstance(each, ast.Assignment))
        yield matches, dict(zip(dict(chosen), settings, strict=True))


def _with_prologue(
    expansion: Expansion, matches: list[Match], settings: list[ast.Assignment]
) -> Expansion:
    blocks = (ast.Block(each.span, [ast.Evaluate(each.span, each)]) for each in settings)
    return expansion._replace(matches=matches, prologues=(*blocks, *expansion.prologues))


def _set_late(name: str, setting: ast.Assignment, node: ast.Statement) -> ast.Statement:
    """`node` with the variable set before the first statement that needs it, on any path."""

    def needs(part: ast.Node | None) -> bool:
        return part is not None and _count(name, part) > 0

    def substituted(part: Any) -> Any:
        is_it = isinstance(part, ast.Name) and part.name == name
        return setting.value if is_it else ast.map_children(part, substituted)

    if not needs(node):
        return node
    if isinstance(node, ast.If) and not needs(node.condition):
        otherwise = node.otherwise and _set_late(name, setting, node.otherwise)
        return ast.If(node.span, node.condition, _set_late(name, setting, node.then), otherwise)
    statements = list(node.statements) if isinstance(node, ast.Block) else [node]
    first, *others = (place for place, each in enumerate(statements) if needs(each))
    if isinstance(node, ast.Block) and not others:
        statements[first] = _set_late(name, setting, statements[first])
    elif _count(name, node) == 1 and _is_plainly_read(name, node):
        return cast(ast.Statement, substituted(node))
    else:
        statements.insert(first, ast.Evaluate(setting.span, setting))
    return ast.Block(node.span, statements)


def _count(name: str, node: ast.Node) -> int:
    return sum(isinstance(each, ast.Name) and each.name == name for each in ast.walk(node))


def _is_plainly_read(name: str, node: ast.Node) -> bool:
    """Whether any other expression could stand where the variable does."""
    special = ast.Foreach | ast.Delete | ast.Try | ast.Entry | ast.Extractor | ast.Histogram
    for each in ast.walk(node):
        array = each.base if isinstance(each, ast.Index) else getattr(each, "array", None)
        if (isinstance(each, special) and _count(name, each)) or (array and _count(name, array)):
            return False
    return True


def _changes_context(block: ast.Block) -> bool:
    changes = (each for each in ast.walk(block) if isinstance(each, ast.Assignment | ast.Increment))
    return any(not isinstance(each.target, ast.Name | ast.Index) for each in changes)


def _locals_in(blocks: list[ast.Block], library: Library) -> set[str]:
    """A script's global is never hidden, nor overwritten."""
    return {
        node.name
        for block in blocks
        for node in ast.walk(block)
        if isinstance(node, ast.Name) and not library.global_named(node.name, home_of(node))
    }
