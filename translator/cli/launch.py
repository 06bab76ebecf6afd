"""Pass 5: this process becomes the runner, or lends its streams and signals to a guest's."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from stapy.cli.render import Console
from stapy.options.records import Invocation
from stapy.session.launch import Launch, check_permission, output_arguments, shared_arguments

if TYPE_CHECKING:
    from stapy.targets.target import Target


def start(
    launch: Launch, find_target: Callable[[], Target], options: Invocation, console: Console
) -> int:
    """Becomes the runner, or runs it in a guest and returns its exit status.

    Only a guest needs its target, which takes a repeated command some time to find.
    """
    check_permission(options.run, launch.uses_kernel)
    console.clear()
    if not options.run.vm:
        from stapy.run.local import become

        become(launch.command)

    from stapy.cli.keyboard import key_by_key
    from stapy.run.qemu import run_in_guest
    from stapy.session.guests import guest_options

    target, files, output = find_target(), list(map(Path, launch.files)), options.output
    guest = guest_options(options.run)

    def run(words: list[str], *captured: Path) -> int:
        with key_by_key() if launch.reads_keys else nullcontext():
            return run_in_guest(target, words, files, guest, console, output_files=captured)

    # A guest's file can be captured only if it is one file, with a name that is known here.
    if not (output.rotation or output.detaches or output.recording or "%" in (output.file or "")):
        return run(launch.command, Path(output.file)) if output.file else run(launch.command)

    from stapy.cli.file_patterns import pattern_for
    from stapy.cli.relay import relay

    for_output = output_arguments(output)
    recording = [*launch.command[: -len(for_output)], "--record"]
    arguments = [*for_output, *shared_arguments(options.run, output)]
    return relay(
        options, arguments, lambda pipe: run([*recording, pattern_for(pipe)], pipe), console
    )
