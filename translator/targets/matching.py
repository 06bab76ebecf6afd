"""Which target a running board is."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from stapy.diagnostics import Reporter, StapyError
from stapy.targets.board.facts import BoardFacts
from stapy.targets.debian.builtin import BUILTIN_TARGETS
from stapy.targets.known import known_targets
from stapy.targets.select import select_target, target_of_board
from stapy.targets.target import Target


def known_target_of(facts: BoardFacts, reporter: Reporter) -> Target | None:
    """Returns a known target that has the board's build-id and a tree, or None.

    Nothing is downloaded.
    """
    found = [each for each in _candidates(facts, reporter) if _is_tree_of(each, facts)]
    found.sort(key=lambda each: each.user_architecture is not facts.user_architecture)
    return with_userland_of(facts, found[0]) if found else None


def debian_name_of(facts: BoardFacts) -> str | None:
    """NAME@VERSION, if the board seems to run a version of a built-in target's kernel."""
    version = re.search(r" Debian (\d[\w.+~-]*) \(", facts.version)
    for target in BUILTIN_TARGETS if version and facts.build_id else ():
        flavour = re.fullmatch(r"[\d.]+(?:-\d+|\+deb[\w+]+)?-(.*)", facts.release)
        is_alike = flavour and (flavour[1], facts.architecture) == (
            target.flavour,
            target.architecture,
        )
        if version and is_alike and target.follows(facts.release):
            return f"{target.name}@{version[1]}"
    return None


def checked_against(facts: BoardFacts, target: Target) -> Target:
    """Returns the user's chosen target with the board's userland, or raises `wrong-kernel`."""
    if target.architecture is not facts.architecture:
        raise StapyError(
            "wrong-kernel",
            f"{target.name} is for {target.architecture.name}, "
            f"but {facts.destination} is {facts.architecture.name}",
            hint="leave out --target, -r and -a, and stapy builds for what is there",
        )
    kernel = target.kernel
    if kernel.build_id and facts.build_id:
        is_same = kernel.build_id == facts.build_id
    else:
        is_same = kernel.release == facts.release
    if not is_same:
        raise StapyError(
            "wrong-kernel",
            f"{facts.destination} does not run the kernel of {target.name}\n"
            f"  the target: {describe(kernel.release, kernel.build_id)}\n"
            f"  the board:  {describe(facts.release, facts.build_id)}",
            hint="boot that kernel, or name the tree in which the board's own was built",
        )
    return with_userland_of(facts, target)


def with_userland_of(facts: BoardFacts, target: Target) -> Target:
    """Returns `target` set up for the board's programs, which may be of either word size."""
    target = target._replace(is_this_machine=False)
    if target.user_architecture is facts.user_architecture:
        return target
    return target._replace(
        user_architecture=facts.user_architecture,
        user_cross_compile=target_of_board(facts).user_cross_compile,
        user_flags=(),
    )


def describe(release: str, build_id: bytes | None) -> str:
    """Returns a kernel's release and build-id as a message shows them."""
    return f"{release}, build-id {build_id.hex() if build_id else 'unknown'}"


def _candidates(facts: BoardFacts, reporter: Reporter) -> Iterator[Target]:
    yield from known_targets(reporter)
    if "/" not in facts.release and facts.release.strip("."):
        with suppress(StapyError):
            yield select_target(reporter, release=facts.release)  # Headers installed here.


def _is_tree_of(target: Target, facts: BoardFacts) -> bool:
    with suppress(StapyError):
        if target.architecture is facts.architecture and target.kernel.tree and facts.build_id:
            return target.kernel.build_id == facts.build_id
    return False
