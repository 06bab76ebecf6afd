"""`stapy pack`: its actions."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from stapy.cli.options import usage_error
from stapy.cli.pack_arguments import pack_parser
from stapy.cli.render import Console
from stapy.diagnostics import Diagnostic, StapyError
from stapy.inputs import note_inputs, refuse_to_replace_inputs
from stapy.pack import minisign, results, shards
from stapy.pack.description import Description
from stapy.pack.manifest import Manifest, Shard
from stapy.pack.reading import open_pack
from stapy.pack.results import Outcome
from stapy.pack.writing import Reader, check_writable, replacing, write_pack

_PASSWORD = "STAPY_KEY_PASSWORD"


def run(arguments: list[str], console: Console) -> int:
    if arguments[:1] == ["run"]:
        from stapy.cli.pack_run import run_script

        return run_script(arguments[1:], console)
    options = pack_parser().parse_args(arguments)
    console.verbosity = getattr(options, "verbose", 0)
    return _ACTIONS[options.action](options, console) or 0


def _build(options: argparse.Namespace, console: Console) -> int:
    import tempfile

    from stapy.build.tools import processor_count
    from stapy.cli.pack_build import PackBuild
    from stapy.pack.lock import Lock
    from stapy.pack.spool import Spool

    description = Description(options.file)
    lock, shard = Lock(description), _shard(description, options.shard)
    _check_outputs(options.o, options.junit, inputs=[*description.files, lock.path, options.key])
    module_options = _module_signing(options.sign_key, options.sign_cert)
    key = _secret_key(options.key)
    if options.update:
        lock.release(shards.targets_in(description, shard))

    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        build = PackBuild(description, lock, spool, options.jobs or processor_count(), console)
        build.prepare_targets(shard)
        if options.locked and lock.has_changed:
            message = f"{lock.path} does not hold just the Debian targets of {options.file}"
            raise StapyError("lock-mismatch", message, hint="build without --locked, and commit it")
        outcomes = build.build_cells(module_options)
        note_inputs(options.sign_key, options.sign_cert)
        refuse_to_replace_inputs(filter(None, [options.o, options.junit]))
        status = _report(description.settings.name, outcomes, options, console)
        # An empty shard is still wanted, for the merge.
        is_of_use = shard or any(each.status == results.OK for each in outcomes)
        if status and not (options.partial and is_of_use):
            message = f"{options.o} was not written, as {results.failures(outcomes)}"
            hint = "mend the scripts, or narrow their targets or runtimes"
            hint += "; --partial writes the rest" if is_of_use else ""
            raise StapyError("pack-incomplete", message, hint=hint)
        _write(options.o, build.manifest(shard), key, spool.read, console)
    if lock.has_changed:
        try:
            lock.save()
            console.say(f"stapy: {lock.path} now holds the versions of the Debian targets")
        except StapyError as error:
            console.warn(error.diagnostic._replace(hint="a later build may take other kernels"))
    return status


def _shard(description: Description, text: str | None) -> Shard | None:
    if text is None:
        return None
    numbers, most = re.fullmatch("([0-9]{1,6})/([0-9]{1,6})", text), len(description.targets)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]) <= most:
        hint = f"write K/N, where K is from 1 to N, and N is at most the number of targets, {most}"
        raise usage_error(f"--shard cannot be '{text}'", hint)
    return shards.shard_of(description, int(numbers[1]), int(numbers[2]))


def _module_signing(key: str | None, certificate: str | None) -> list[str]:
    """Cells are built in the description's directory."""
    if certificate and not key:
        raise usage_error("a certificate alone cannot sign", "add --sign-key FILE")
    return [
        f"{option}={value if value.startswith('pkcs11:') else os.path.abspath(value)}"
        for option, value in (("--sign-key", key), ("--sign-cert", certificate))
        if value
    ]


def _check_outputs(*outputs: Path | None, inputs: Sequence[Path | str | None]) -> None:
    taken = {os.path.realpath(path) for path in filter(None, inputs)}
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise usage_error(f"writing {path} would lose what is there", "choose another name")
        taken.add(os.path.realpath(path))
        check_writable(path)


def _secret_key(path: Path | None) -> minisign.SecretKey | None:
    def ask_password() -> bytes:
        if _PASSWORD in os.environ:
            return os.fsencode(os.environ[_PASSWORD])
        if not sys.stdin.isatty():
            hint = f"put it in {_PASSWORD}, or run this on a terminal"
            raise StapyError("bad-key", f"{path} has a password", hint=hint)
        import getpass

        return os.fsencode(getpass.getpass(f"Password of {path}: "))

    return minisign.read_secret_key(path, ask_password) if path else None


def _public_key(text: str | None) -> minisign.PublicKey | None:
    return None if text is None else minisign.read_public_key(text)


def _write(
    path: Path, manifest: Manifest, key: minisign.SecretKey | None, read: Reader, console: Console
) -> None:
    for artifact, taken in manifest.hidden().items():
        console.warn(results.never_taken(artifact, taken))
    text = manifest.encoded()
    write_pack(path, manifest, text, key and minisign.sign(text, key, manifest.title), read)


def _report(
    name: str, outcomes: Sequence[Outcome], options: argparse.Namespace, console: Console
) -> int:
    sayers = defaultdict(list)
    for each in outcomes:
        sayers[each.messages].append(each.cell)
    for messages, cells in sayers.items():
        if messages:
            others = f", and {len(cells) - 1} more" if cells[1:] else ""
            console.say(f"{cells[0]}{others}:\n{messages}")
    console.clear()
    if options.junit:
        with replacing(options.junit) as file:
            file.write(results.as_junit(name, options.action, outcomes).encode())
    if options.json:
        print(results.as_json(name, options.action, outcomes), end="", flush=True)
    else:
        print(results.table(outcomes) + results.summary(outcomes), flush=True)
    return int(any(each.status == results.FAILED for each in outcomes))


def _show(options: argparse.Namespace, _console: Console) -> None:
    from stapy.pack.listing import listing

    with open_pack(options.file) as pack:
        sys.stdout.buffer.write(pack.manifest_text if options.json else listing(pack).encode())


def _verify(options: argparse.Namespace, console: Console) -> None:
    key = _public_key(options.key)
    with open_pack(options.file, key) as pack:
        signed = f", and signed by {minisign.key_name(key.identity)}" if key else ""
        print(f"{options.file} is whole{signed}")
        if not key and pack.signature is not None:
            hint = "give the signer's public key with --key"
            console.warn(
                Diagnostic("unchecked-signature", "its signature was not checked", hint=hint)
            )


def _test(options: argparse.Namespace, console: Console) -> int:
    from stapy.cli.pack_test import PackTest

    _check_outputs(options.junit, inputs=[options.file, options.key, *options.vm_file])
    with open_pack(options.file, _public_key(options.key)) as pack:
        testing = PackTest(pack, options.sysroot, options.vm_file, console)
        outcomes = testing.run(options.target, options.jobs or 1)
        refuse_to_replace_inputs(filter(None, [options.junit]))
        status = _report(pack.manifest.name, outcomes, options, console)
    if not status and not any(each.status == results.OK for each in outcomes):
        hint = "give a script a test, and the pack a target that QEMU can boot"
        raise StapyError("nothing-tested", "no test was run", hint=hint)
    return status


def _matrix(options: argparse.Namespace, _console: Console) -> None:
    print(shards.job_matrix(Description(options.file), options.format, options.shards), end="")


def _merge(options: argparse.Namespace, console: Console) -> None:
    _check_outputs(options.o, inputs=[*options.file, options.key])
    with ExitStack() as stack:
        manifest, read = shards.merged([stack.enter_context(open_pack(at)) for at in options.file])
        _write(options.o, manifest, _secret_key(options.key), read, console)


def _sign(options: argparse.Namespace, _console: Console) -> None:
    output = options.o or options.file
    _check_outputs(output, inputs=[options.key, options.signature])
    with open_pack(options.file) as pack:
        if key := _secret_key(options.key):
            signature = minisign.sign(pack.manifest_text, key, pack.manifest.title)
        else:
            signature = minisign.read_signature(options.signature)
        write_pack(output, pack.manifest, pack.manifest_text, signature, pack.read)


def _runner(options: argparse.Namespace, _console: Console) -> None:
    from stapy.targets.architectures import architecture_named, host_architecture

    architecture = architecture_named(options.a) if options.a else host_architecture()
    _check_outputs(options.o, inputs=[options.file, options.key])
    with open_pack(options.file, _public_key(options.key)) as pack:
        runner = pack.runner(architecture.name)
    with replacing(options.o, 0o777) as file:
        file.write(runner)
    print(options.o)


_ACTIONS: dict[str, Callable[[argparse.Namespace, Console], int | None]] = {
    "build": _build,
    "show": _show,
    "verify": _verify,
    "test": _test,
    "matrix": _matrix,
    "merge": _merge,
    "sign": _sign,
    "runner": _runner,
}
