"""`stapy pack`: its actions."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import NamedTuple

from stapy.cli.commands import PACK, PACK_RUN
from stapy.cli.render import Console
from stapy.diagnostics import Diagnostic, StapyError
from stapy.options.records import CompileOptions, usage_error
from stapy.pack import minisign, results, shards
from stapy.pack.description import Description
from stapy.pack.manifest import Manifest, Shard
from stapy.pack.reading import open_pack
from stapy.pack.results import Outcome
from stapy.pack.writing import Reader, check_writable, replacing, write_pack
from stapy.support.inputs import note_inputs, refuse_to_replace_inputs

_PASSWORD = "STAPY_KEY_PASSWORD"


class _Options(NamedTuple):
    action: str
    files: list[Path]
    output: Path | None = None
    secret_key: Path | None = None
    public_key: str | None = None
    signature: Path | None = None
    jobs: int | None = None
    json: bool = False
    junit: Path | None = None
    verbosity: int = 0
    shard: str | None = None
    partial: bool = False
    locked: bool = False
    update: bool = False
    signing_key: str | None = None
    signing_certificate: str | None = None
    targets: tuple[str, ...] = ()
    sysroot: Path | None = None
    vm_files: tuple[str, ...] = ()
    format: str = "github"
    shards: int | None = None
    architecture: str | None = None

    @property
    def file(self) -> Path:
        return self.files[0]

    @property
    def new_pack(self) -> Path:
        if not self.output:
            raise usage_error(f"stapy pack {self.action} needs a file to write", "add -o FILE")
        return self.output


def run(words: list[str], console: Console) -> int:
    """Carries out the action that the first word names, and returns the exit status."""
    action = PACK.choose_action(words)
    if action is PACK_RUN:
        from stapy.cli.pack_run import run_script

        return run_script(words[1:], console)
    arguments = action.parse(words[1:])
    files = action.operands(arguments, 1, None if action.word == "merge" else 1)
    arguments.refuse_together("--locked", "--update")
    arguments.refuse_together("--key", "--signature")
    options = arguments.record(_Options, action=action.word, files=list(map(Path, files)))
    console.verbosity = options.verbosity
    return _ACTIONS[action.word](options, console) or 0


def _build(options: _Options, console: Console) -> int:
    import tempfile

    from stapy.build.tools import processor_count
    from stapy.pack.building import PackBuild
    from stapy.pack.cells import Signing
    from stapy.pack.lock import Lock
    from stapy.pack.spool import Spool

    output, description = options.new_pack, Description(options.file)
    lock, shard = Lock(description), _shard(description, options.shard)
    _check_outputs(
        output, options.junit, inputs=[*description.files, lock.path, options.secret_key]
    )
    signing = Signing(_absolute(options.signing_key), _absolute(options.signing_certificate))
    CompileOptions(**signing._asdict()).check()
    key = _secret_key(options.secret_key)
    if options.update:
        lock.release(shards.targets_in(description, shard))

    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        build = PackBuild(description, lock, spool, options.jobs or processor_count(), console)
        with chdir(description.directory):
            build.prepare_targets(shard)
        if options.locked and lock.has_changed:
            message = f"{lock.path} does not hold just the Debian targets of {options.file}"
            raise StapyError("lock-mismatch", message, hint="build without --locked, and commit it")
        with chdir(description.directory):
            outcomes = build.build_cells(signing)
        note_inputs(*signing)
        refuse_to_replace_inputs(filter(None, [output, options.junit]))
        status = _report(description.settings.name, outcomes, options, console)
        # An empty shard is still wanted, for the merge.
        is_of_use = shard or any(each.status == results.OK for each in outcomes)
        if status and not (options.partial and is_of_use):
            message = f"{output} was not written, as {results.failures(outcomes)}"
            hint = "fix the scripts, or narrow their targets or runtimes"
            hint += "; --partial writes the rest" if is_of_use else ""
            raise StapyError("pack-incomplete", message, hint=hint)
        _write(output, build.manifest(shard), key, spool.read, console)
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


def _absolute(key: str | None) -> str | None:
    """Cells are built in the description's directory."""
    return os.path.abspath(key) if key and not key.startswith("pkcs11:") else key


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


def _report(name: str, outcomes: Sequence[Outcome], options: _Options, console: Console) -> int:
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


def _show(options: _Options, _console: Console) -> None:
    from stapy.pack.listing import listing

    with open_pack(options.file) as pack:
        sys.stdout.buffer.write(pack.manifest_text if options.json else listing(pack).encode())


def _verify(options: _Options, console: Console) -> None:
    key = _public_key(options.public_key)
    with open_pack(options.file, key) as pack:
        signed = f", and signed by {minisign.key_name(key.identity)}" if key else ""
        print(f"{options.file} is whole{signed}")
        if not key and pack.signature is not None:
            hint = "give the signer's public key with --key"
            console.warn(
                Diagnostic("unchecked-signature", "its signature was not checked", hint=hint)
            )


def _test(options: _Options, console: Console) -> int:
    from stapy.pack.testing import PackTest

    _check_outputs(options.junit, inputs=[options.file, options.public_key, *options.vm_files])
    with open_pack(options.file, _public_key(options.public_key)) as pack:
        testing = PackTest(pack, options.sysroot, list(map(Path, options.vm_files)), console)
        outcomes = testing.run(options.targets, options.jobs or 1)
        refuse_to_replace_inputs(filter(None, [options.junit]))
        status = _report(pack.manifest.name, outcomes, options, console)
    if not status and not any(each.status == results.OK for each in outcomes):
        hint = "give a script a test, and the pack a target that QEMU can boot"
        raise StapyError("nothing-tested", "no test was run", hint=hint)
    return status


def _matrix(options: _Options, _console: Console) -> None:
    if options.format not in shards.MOST_JOBS:
        hint = f"choose among {', '.join(shards.MOST_JOBS)}"
        raise usage_error(f"there is no format '{options.format}'", hint)
    print(shards.job_matrix(Description(options.file), options.format, options.shards), end="")


def _merge(options: _Options, console: Console) -> None:
    _check_outputs(options.new_pack, inputs=[*options.files, options.secret_key])
    with ExitStack() as stack:
        manifest, read = shards.merged([stack.enter_context(open_pack(at)) for at in options.files])
        _write(options.new_pack, manifest, _secret_key(options.secret_key), read, console)


def _sign(options: _Options, _console: Console) -> None:
    output = options.output or options.file
    _check_outputs(output, inputs=[options.secret_key, options.signature])
    with open_pack(options.file) as pack:
        if key := _secret_key(options.secret_key):
            signature = minisign.sign(pack.manifest_text, key, pack.manifest.title)
        elif options.signature:
            signature = minisign.read_signature(options.signature)
        else:
            raise usage_error("nothing says how to sign", "add --key FILE or --signature FILE")
        write_pack(output, pack.manifest, pack.manifest_text, signature, pack.read)


def _runner(options: _Options, _console: Console) -> None:
    from stapy.arch.architectures import architecture_named, host_architecture

    name, output = options.architecture, options.output or Path("stapyrun")
    architecture = architecture_named(name) if name else host_architecture()
    _check_outputs(output, inputs=[options.file, options.public_key])
    with open_pack(options.file, _public_key(options.public_key)) as pack:
        runner = pack.runner(architecture.name)
    with replacing(output, 0o777) as file:
        file.write(runner)
    print(output)


_ACTIONS: dict[str, Callable[[_Options, Console], int | None]] = {
    "build": _build,
    "show": _show,
    "verify": _verify,
    "test": _test,
    "matrix": _matrix,
    "merge": _merge,
    "sign": _sign,
    "runner": _runner,
}
