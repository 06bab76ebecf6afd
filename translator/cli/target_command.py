"""`stapy target`: adding, listing, fetching and describing targets."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stapy.cli.commands import TARGET, TARGET_CHECK
from stapy.cli.render import Console
from stapy.diagnostics import Reporter, StapyError
from stapy.options.parser import Arguments
from stapy.paths import targets_directory
from stapy.targets.board import Board
from stapy.targets.builtin import BUILTIN_TARGETS, builtin_target_named
from stapy.targets.fetched import FetchedKernel, read_manifest
from stapy.targets.known import fetched_names
from stapy.targets.names import added_names, file_of
from stapy.targets.select import select_target

_Fact = str | int | None


class _Options(NamedTuple):
    board: str | None = None
    output: Path | None = None
    force: bool = False
    debuginfo: bool = False
    bpf: bool = False
    refresh: bool = False
    json: bool = False


def run(words: list[str], console: Console) -> int:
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
        from stapy.targets.adding import remove_target

        remove_target(*action.operands(arguments, 1, 1))
    else:
        _show(action.operands(arguments, 1, 1)[0], console, as_json=options.json)
    return 0


def _add(name: str, sources: list[str], arguments: Arguments, reporter: Reporter) -> None:
    from stapy.build.signing import check_key
    from stapy.targets.adding import add_target
    from stapy.targets.target_file import TargetFile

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
            facts = _added_facts(name, reporter)
        except StapyError as error:
            rows.append((name, "no", f"unusable: {error.diagnostic.message.splitlines()[0]}"))
        else:
            state = f"{facts['release']}" + " + vmlinux" * bool(facts["vmlinux"])
            rows.append((name, state, f"{facts['description'] or 'added'}"))
    name_width, state_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, state, summary in rows:
        print(f"{name:{name_width}}  {state:{state_width}}  {summary}")


def _fetch(names: list[str], options: _Options, reporter: Reporter) -> None:
    from stapy.targets.fetch import fetch_target
    from stapy.targets.libbpf import fetched_libbpf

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
    facts = _added_facts(name, reporter) if is_added else _builtin_facts(name, reporter)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    wording: dict[_Fact, str] = {"": "(none)", True: "yes", False: "no"}
    wording[None] = "(none)" if is_added else "(not fetched)"
    for key, value in facts.items():
        print(f"{key.replace('_', ' ') + ':':20}{wording.get(value, value)}")


def _builtin_facts(name: str, reporter: Reporter) -> dict[str, _Fact]:
    builtin = builtin_target_named(name)
    target = select_target(reporter, name=name)
    kernel = FetchedKernel(builtin, reporter)
    manifest = read_manifest(kernel.root)
    vmlinux = kernel.root / manifest.vmlinux if manifest else None
    return {
        "name": name,
        "description": builtin.summary,
        "suite": builtin.suite,
        "architecture": target.architecture.name,
        "user_architecture": target.user_architecture.name,
        "cross_compile": target.cross_compile,
        "user_cross_compile": target.user_cross_compile,
        "qemu": _qemu_command(builtin.board),
        "fetched": manifest is not None,
        "release": manifest.release if manifest else None,
        "package_version": manifest.version if manifest else None,
        "build_id": manifest.build_id if manifest else None,
        "directory": str(kernel.root) if manifest else None,
        "tree": str(kernel.tree) if manifest else None,
        "boot_image": str(kernel.boot_image) if manifest else None,
        "vmlinux": str(vmlinux) if vmlinux and vmlinux.exists() else None,
    }


def _added_facts(name: str, reporter: Reporter) -> dict[str, _Fact]:
    from stapy.build.signing import can_sign
    from stapy.targets.target_file import read_target_file

    path = file_of(name)
    assert path
    described, target = read_target_file(path), select_target(reporter, name=name)
    kernel, machine = target.kernel, target.machine
    return {
        "name": target.name,
        "description": described.description,
        "file": str(path.absolute()),
        "architecture": target.architecture.name,
        "user_architecture": target.user_architecture.name,
        "cross_compile": target.cross_compile,
        "user_cross_compile": target.user_cross_compile,
        "user_flags": shlex.join(target.user_flags),
        "qemu": _if_any(lambda: machine and _qemu_command(machine.board)),
        "release": kernel.release,
        "build_id": kernel.build_id.hex() if kernel.build_id else None,
        "page_size": described.page_size,
        "tree": _if_any(lambda: kernel.tree),
        "boot_image": _if_any(lambda: machine and machine.boot_image),
        "vmlinux": _if_any(lambda: kernel.vmlinux),
        "btf": _if_any(lambda: kernel.btf),
        "sysroot": _if_any(lambda: target.sysroot),
        "signs_modules": can_sign(target),
    }


def _if_any(find: Callable[[], object]) -> str | None:
    try:
        return str(found) if (found := find()) else None
    except StapyError:
        return None


def _qemu_command(board: Board) -> str:
    return f"{board.emulator} -M {board.machine} -cpu {board.processor}"
