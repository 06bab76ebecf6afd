"""Takes a script as far as -p asks, and shows the result of the last pass."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from stapy.cli.files import leave_product
from stapy.cli.outputs import check_outputs
from stapy.cli.render import Console
from stapy.cli.script import read_script
from stapy.diagnostics import Source
from stapy.options.records import Invocation
from stapy.session.artifact import Artifact
from stapy.session.launch import Launch
from stapy.session.session import Checked, Session, warnings_error
from stapy.session.translation import Translation
from stapy.support.inputs import note_inputs


def build_here(options: Invocation, console: Console) -> tuple[Artifact | None, Launch | None]:
    """What was built and how to run it, for this machine or a guest, as far as -p asks."""
    session, script = Session(options.target, console), read_script(options)
    if options.last_pass == 5:
        session.check_place(options.run)
    artifact = take_through_passes(session, script, options, console)
    product = artifact and deliver(artifact, options, console)
    return artifact, product.launch(options.run, options.output) if product else None


def take_through_passes(
    session: Session,
    script: Source,
    options: Invocation,
    console: Console,
    once_elaborated: Callable[[Translation], None] = lambda _: None,
) -> Artifact | None:
    """Builds the script. If -p stops short of that, prints that pass's result and returns None."""
    last_pass = options.last_pass
    checked = session.check(script, options.compile, options.run, last_pass=min(last_pass, 2))
    checked.raise_errors()
    # The command may have warned before the session began.
    if options.compile.warnings_as_errors and console.warnings:
        raise warnings_error()
    once_elaborated(checked.translation)
    if last_pass < 4:
        session.resume(checked, last_pass).raise_errors()
        console.show(_result_of(checked))
        return None

    session.resume(checked).raise_errors()
    kept = None
    if options.keeps_files:
        import tempfile

        kept = Path(tempfile.mkdtemp(prefix="stapy"))
        console.say(f'Keeping temporary directory "{kept}"')
    return session.build(checked, keep_in=kept)


def deliver(artifact: Artifact, options: Invocation, console: Console) -> Artifact | None:
    """Leaves the files of -m. The result is what is to be run: nothing, after -p4."""
    suffixes = artifact.translation.backend.suffixes
    if options.names_outputs:
        note_inputs(*artifact.inputs(options.run))
        check_outputs(options, suffixes)
    product = leave_product(artifact.path, suffixes, options.compile.module_name)
    if options.last_pass == 4:
        console.show(f"{product}\n")
        return None
    return Artifact(product.absolute(), artifact.translation)


def _result_of(checked: Checked) -> str:
    translation = checked.translation
    if checked.passes_done == 1:
        from stapy.syntax.printer import format_file

        return "".join(map(format_file, translation.trees))
    if checked.passes_done == 2:
        return translation.backend.format_ir(translation.program, translation.target)
    return "\n".join(translation.generated.values())
