"""Builds a script and runs it: here, in a guest or on boards."""

from __future__ import annotations

from stapy.cli.passes import build_here
from stapy.cli.render import Console
from stapy.options.records import Invocation


def run_script(options: Invocation, console: Console) -> int:
    """Builds and runs the script. Returns the exit status, unless the runner replaces us."""
    if options.remotes:
        from stapy.cli.remote import run_remotely

        return run_remotely(options, console)

    artifact, launch = build_here(options, console)
    if not artifact or not launch:
        return 0

    from stapy.cli.launch import start

    console.detail("Pass 5: starting the run.")
    return start(launch, lambda: artifact.translation.target, options, console)
