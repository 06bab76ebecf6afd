"""`stapy target`: adding, listing, fetching and describing targets."""

from __future__ import annotations

import argparse
import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stapy.cli.actions import ActionParser
from stapy.diagnostics import Reporter, StapyError
from stapy.paths import targets_directory
from stapy.targets.board import Board
from stapy.targets.builtin import BUILTIN_TARGETS, builtin_target_named
from stapy.targets.fetched import FetchedKernel, read_manifest
from stapy.targets.known import fetched_names
from stapy.targets.names import added_names, file_of
from stapy.targets.select import select_target

_Fact = str | int | None
# The options of `add` that set a key of the file.
_SETTINGS = (
    ("--description", "description", "TEXT", "what `stapy target list` says of it"),
    ("--sysroot", "sysroot", "DIR", "a copy of the board's files"),
    ("--vmlinux", "vmlinux", "FILE", "the kernel with its debug information"),
    ("--cross-compile", "cross_compile", "PREFIX", "the prefix of gcc and binutils"),
    ("-B", "make_arguments", "NAME=VALUE", "a variable for kbuild"),
    ("--user-architecture", "user_architecture", "ARCH", "arm, for 32-bit programs on arm64"),
    ("--sign-key", "signing_key", "FILE", "the private key that signs modules"),
    ("--sign-cert", "signing_certificate", "FILE", "that key's certificate"),
    ("--boot-image", "boot_image", "FILE", "the kernel as it is booted"),
    ("--qemu-machine", "qemu_machine", "NAME", "QEMU's -M, for --vm"),
    ("--qemu-cpu", "qemu_cpu", "NAME", "QEMU's -cpu, for --vm"),
)


def run(arguments: list[str], reporter: Reporter) -> int:
    options, others = _parser().parse_known_args(arguments)
    # argparse takes no more operands once an option has come between them.
    if options.action == "add" and not any(word.startswith("-") for word in others):
        options.sources += others
    elif others:
        _parser().error(f"unrecognized arguments: {' '.join(others)}")
    if options.action == "list":
        _list(reporter)
    elif options.action == "fetch":
        _fetch(options, reporter)
    elif options.action == "add":
        _add(options, reporter)
    elif options.action == "remove":
        from stapy.targets.adding import remove_target

        remove_target(options.name)
    else:
        _show(options.name, reporter, as_json=options.json)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = ActionParser(
        prog="stapy target", description="Manage the kernels that --target names."
    )
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="name the targets, and say which are fetched")

    _add_options(actions.add_parser("add", help="describe a kernel of your own, as a TOML file"))
    remove = actions.add_parser("remove", help="forget an added target")
    remove.add_argument("name", metavar="NAME")
    actions.add_parser("check", help="say whether a script will run on a target")

    fetch = actions.add_parser("fetch", help="download targets ahead of their first use")
    fetch.add_argument("names", metavar="NAME", nargs="+")
    fetch.add_argument(
        "--debuginfo", action="store_true", help="also get vmlinux (a download of up to 1 GB)"
    )
    fetch.add_argument("--bpf", action="store_true", help="also get libbpf, for --runtime=bpf")
    fetch.add_argument("--refresh", action="store_true", help="move to the mirror's current kernel")

    show = actions.add_parser("show", help="describe a target, without downloading anything")
    show.add_argument("name", metavar="NAME")
    show.add_argument("--json", action="store_true", help="print a JSON object")
    return parser


def _add_options(add: argparse.ArgumentParser) -> None:
    add.add_argument("name", metavar="NAME")
    add.add_argument(
        "sources",
        metavar="PATH",
        nargs="*",
        help="a kernel build tree, a Buildroot output directory, a Yocto SDK or build directory, "
        "or a kernel's .deb files",
    )
    add.add_argument("--from", dest="board", metavar="ssh://BOARD", help="ask a running board")
    add.add_argument("-o", dest="output", metavar="FILE", type=Path, help="write FILE.toml instead")
    add.add_argument("--force", action="store_true", help="replace a target of that name")
    for option, key, metavar, meaning in _SETTINGS:
        is_list = key.endswith("arguments")
        add.add_argument(
            option, dest=key, metavar=metavar, help=meaning, action="append" if is_list else "store"
        )


def _add(options: argparse.Namespace, reporter: Reporter) -> None:
    from stapy.build.signing import check_key
    from stapy.targets.adding import add_target
    from stapy.targets.target_file import TargetFile

    if not options.sources and not options.board:
        hint = "name its build directory or its .deb files, or give --from ssh://BOARD"
        raise StapyError("usage", f"nothing says which kernel {options.name} has", hint=hint)
    settings: dict[str, Any] = {}
    for _, key, _, _ in _SETTINGS:
        if (value := getattr(options, key)) is not None:
            settings[key] = tuple(value) if isinstance(value, list) else value
    if options.signing_key:
        check_key(options.signing_key)
    chosen = TargetFile(name=options.name, **settings)
    path = add_target(
        chosen, options.sources, options.board, reporter, output=options.output, force=options.force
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


def _fetch(options: argparse.Namespace, reporter: Reporter) -> None:
    from stapy.targets.fetch import fetch_target
    from stapy.targets.libbpf import fetched_libbpf

    for name, target in [(name, select_target(reporter, name=name)) for name in options.names]:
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
