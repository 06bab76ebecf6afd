"""`stapy target`: adding, listing, fetching and describing targets."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from stapy.cli.commands import TARGET, TARGET_CHECK
from stapy.cli.render import Console
from stapy.diagnostics import Reporter, StapyError
from stapy.options.parser import Arguments
from stapy.session.target_facts import Fact, added_facts, builtin_facts
from stapy.support.paths import targets_directory
from stapy.targets.debian.builtin import BUILTIN_TARGETS, builtin_target_named
from stapy.targets.debian.directory import read_manifest
from stapy.targets.debian.fetched import FetchedKernel
from stapy.targets.known import fetched_names
from stapy.targets.names import added_names, file_of
from stapy.targets.select import select_target


class _Options(NamedTuple):
    board: str | None = None
    output: Path | None = None
    force: bool = False
    debuginfo: bool = False
    bpf: bool = False
    refresh: bool = False
    json: bool = False


def run(words: list[str], console: Console) -> int:
    """Carries out the action that the first word names, and returns the exit status."""
    action = TARGET.choose_action(words)
    if action is TARGET_CHECK:
        from stapy.cli import check_command

        return check_command.run(words[1:], console)
    arguments = action.parse(words[1:])
    options = arguments.record(_Options)
    if action.word == "list":
        action.operands(arguments, 0, 0)
        _list(console)
    elif action.word == "fetch":
        _fetch(action.operands(arguments, 1, None), options, console)
    elif action.word == "add":
        name, *sources = action.operands(arguments, 1, None)
        _add(name, sources, arguments, console)
    elif action.word == "remove":
        from stapy.targets.added.add import remove_target

        remove_target(*action.operands(arguments, 1, 1))
    else:
        _show(action.operands(arguments, 1, 1)[0], console, as_json=options.json)
    return 0


def _add(name: str, sources: list[str], arguments: Arguments, reporter: Reporter) -> None:
    from stapy.build.signing import check_key
    from stapy.targets.added.add import add_target
    from stapy.targets.added.target_file import TargetFile

    options, chosen = arguments.record(_Options), arguments.record(TargetFile, name=name)
    if not sources and not options.board:
        hint = "name its build directory or its .deb files, or give --from ssh://BOARD"
        raise StapyError("usage", f"nothing says which kernel {name} has", hint=hint)
    if chosen.signing_key:
        check_key(chosen.signing_key)
    path = add_target(
        chosen, sources, options.board, reporter, output=options.output, force=options.force
    )
    print(path)


def _list(reporter: Reporter) -> None:
    rows = [("NAME", "FETCHED", "DESCRIPTION")]
    locked = [name for name in fetched_names() if "@" in name]
    for target in (*BUILTIN_TARGETS, *map(builtin_target_named, locked)):
        root = targets_directory() / target.full_name
        state = "no"
        if manifest := read_manifest(root):
            state = manifest.release + (" + vmlinux" if (root / manifest.vmlinux).exists() else "")
        rows.append((target.full_name, state, target.summary))
    for name in added_names():
        try:
            facts = added_facts(name, reporter)
        except StapyError as error:
            rows.append((name, "no", f"unusable: {error.diagnostic.message.splitlines()[0]}"))
        else:
            state = f"{facts['release']}" + " + vmlinux" * bool(facts["vmlinux"])
            rows.append((name, state, f"{facts['description'] or 'added'}"))
    name_width, state_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, state, summary in rows:
        print(f"{name:{name_width}}  {state:{state_width}}  {summary}")


def _fetch(names: list[str], options: _Options, reporter: Reporter) -> None:
    from stapy.targets.debian.fetch import fetch_target
    from stapy.targets.debian.libbpf import fetched_libbpf

    for name, target in [(name, select_target(reporter, name=name)) for name in names]:
        kernel = target.kernel
        if options.refresh and isinstance(kernel, FetchedKernel) and "@" not in name:
            fetch_target(builtin_target_named(name), kernel.root, reporter, refresh=True)
        if isinstance(kernel, FetchedKernel):
            reporter.detail(f"{name}: the headers of {kernel.release} are in {kernel.tree}")
        if options.bpf:
            libbpf = fetched_libbpf(target.user_architecture, reporter)
            reporter.detail(f"{name}: libbpf is in {libbpf}")
        if options.debuginfo:
            reporter.detail(f"{name}: the debug information is in {kernel.vmlinux}")


def _show(name: str, reporter: Reporter, *, as_json: bool) -> None:
    is_added = file_of(name) is not None
    facts = added_facts(name, reporter) if is_added else builtin_facts(name, reporter)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    wording: dict[Fact, str] = {"": "(none)", True: "yes", False: "no"}
    wording[None] = "(none)" if is_added else "(not fetched)"
    for key, value in facts.items():
        print(f"{key.replace('_', ' ') + ':':20}{wording.get(value, value)}")
