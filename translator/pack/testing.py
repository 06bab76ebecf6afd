"""`stapy pack test`: each target boots once, and runs the pack as a machine of the fleet would."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from stapy.diagnostics import Diagnostic, Reporter, StapyError, did_you_mean, render
from stapy.errors import UnbootableError
from stapy.pack.description import target_name
from stapy.pack.manifest import Cell, PackedArtifact, PackedTarget, Test
from stapy.pack.reading import Pack
from stapy.pack.results import FAILED, OK, SKIPPED, Outcome, never_taken
from stapy.pack.running import files_for, runner_from
from stapy.pack.workers import Crash, in_processes
from stapy.run.qemu import Guest, GuestOptions
from stapy.targets.known import known_targets
from stapy.targets.select import select_target
from stapy.targets.target import Target

_OUTPUT = "/stapy-pack-test.out"
_SHOWN_BYTES = 2000
_NO_TEST = Diagnostic("no-test", "it starts and ends, but the pack has no test for it")


class PackTest:
    """Runs the tests of a pack's scripts, in a guest for each target."""

    def __init__(
        self, pack: Pack, sysroot: Path | None, files: Sequence[Path], reporter: Reporter
    ) -> None:
        self._pack, self._sysroot, self._files, self._reporter = pack, sysroot, files, reporter
        self._tests = {script.name: script.test for script in pack.manifest.scripts}
        # Processes that share the pack's descriptor would move each other's place in it.
        names = [each.architecture for each in pack.manifest.runners]
        self._runners = {name: runner_from(pack, name, reporter) for name in names}

    def run(self, chosen: Sequence[str], jobs: int) -> list[Outcome]:
        """Tests the `chosen` targets, or all if none is, with `jobs` guests at a time."""
        manifest = self._pack.manifest
        targets = {each.name: each for each in manifest.targets}
        references = {target_name(each): each for each in chosen}
        for name in references.keys() - targets.keys():
            hint = did_you_mean(name, targets) or f"it has {', '.join(targets)}"
            raise StapyError("unknown-target", f"the pack has no target '{name}'", hint=hint)

        def work(name: str) -> list[Outcome]:
            return list(self._test_target(targets[name], references.get(name, name)))

        outcomes: dict[Cell, Outcome] = {}
        for name, result in in_processes(work, references or targets, jobs):
            if isinstance(result, Crash):
                crash = Diagnostic("internal", f"the test broke off: {result.cause}")
                result = [_outcome(each, FAILED, crash) for each in self._artifacts_of(name)]
            outcomes |= {each.cell: each for each in result}
        return [outcomes[each.cell] for each in manifest.artifacts if each.cell in outcomes]

    def _artifacts_of(self, target: str) -> list[PackedArtifact]:
        return [each for each in self._pack.manifest.artifacts if each.target == target]

    def _test_target(self, packed: PackedTarget, reference: str) -> Iterator[Outcome]:
        own, hidden = self._artifacts_of(packed.name), self._pack.manifest.hidden()
        for each in filter(hidden.__contains__, own):
            yield _outcome(each, SKIPPED, never_taken(each, hidden[each]))
        waiting = [each for each in own if each not in hidden]
        try:
            target = self._select(packed, reference)
            runner = self._runners[packed.user_architecture]
            # A test that stops the guest must not take the others with it.
            while waiting:
                files = [runner, self._pack.path, *self._files]
                with Guest(target, files, GuestOptions(), self._reporter) as guest:
                    while waiting and guest.is_running:
                        yield self._test(guest, runner, waiting.pop(0))
        except StapyError as error:
            status = SKIPPED if isinstance(error, UnbootableError) else FAILED
            yield from (_outcome(each, status, error.diagnostic) for each in waiting)

    def _select(self, packed: PackedTarget, reference: str) -> Target:
        reporter = self._reporter
        if reference == packed.name and packed.package_version:
            reference += f"@{packed.package_version}"
        elif reference == packed.name:
            same = (each for each in known_targets(reporter) if _build_id(each) == packed.build_id)
            if not (known := next(same, None)):
                message = f"no target here has the kernel of {packed.name}"
                raise UnbootableError(
                    "no-guest-machine", message, hint="name its file with --target"
                )
            reference = known.name
        target = select_target(reporter, name=reference, sysroot=self._sysroot)
        if _build_id(target) != packed.build_id:
            message = f"the kernel of {reference} is not the one that the pack was built for"
            raise StapyError("wrong-kernel", message, hint="build the pack again")
        return target

    def _test(self, guest: Guest, runner: Path, artifact: PackedArtifact) -> Outcome:
        test, start = self._tests[artifact.script], time.monotonic()
        try:
            self._try(guest, runner, artifact, test or Test("true"))
            status, finding = (OK, None) if test else (SKIPPED, _NO_TEST)
        except StapyError as error:
            status, finding = FAILED, error.diagnostic
        self._reporter.detail(f"{artifact.cell}: {status}")
        return _outcome(artifact, status, finding)._replace(seconds=time.monotonic() - start)

    def _try(self, guest: Guest, runner: Path, artifact: PackedArtifact, test: Test) -> None:
        guest.put(files_for(guest.target, artifact.programs, test.command))
        command: list[str | Path] = [runner, self._pack.path.absolute(), artifact.script]
        command += ["--runtime", artifact.runtime, "-o", _OUTPUT]
        command += (word for setting in test.settings for word in ("-G", setting))
        command += ["-c", test.command] if test.command else []
        status, _, complaints = guest.run(command, timeout=test.timeout)
        output = guest.run(["sh", "-c", f"cat {_OUTPUT}; rm -f {_OUTPUT}"]).stdout
        guest.check_clean()

        expected = (test.expect,) if isinstance(test.expect, str) else test.expect
        missing = [text for text in expected if text.encode() not in output]
        if status or missing:
            cause = (
                f"it ended with status {status}" if status else f"it did not print {missing[0]!r}"
            )
            said = (output[-_SHOWN_BYTES:] + complaints[-_SHOWN_BYTES:]).decode(errors="replace")
            shown = "".join(f"\n    {line}" for line in said.splitlines()) or " nothing"
            hint = f"see it with `stapy pack run FILE {artifact.script} --target NAME --vm`"
            raise StapyError("test-failed", f"{cause}; it printed:{shown}", hint=hint)


def _build_id(target: Target) -> str | None:
    build_id = target.kernel.build_id
    return build_id.hex() if build_id else None


def _outcome(artifact: PackedArtifact, status: str, finding: Diagnostic | None) -> Outcome:
    if not finding:
        return Outcome(artifact.cell, status)
    said = render(finding, "error" if status == FAILED else "note")
    return Outcome(artifact.cell, status, 0, finding.code, said)
