"""The target that the options describe."""

from pathlib import Path

from stapy.diagnostics import Reporter
from stapy.options.records import TargetOptions
from stapy.targets.select import select_target
from stapy.targets.target import Target


def chosen_target(options: TargetOptions, reporter: Reporter) -> Target:
    """Selects the target that the options name, which by default is this machine."""
    return select_target(
        reporter,
        name=options.name,
        release=options.release,
        architecture=options.architecture,
        cross_compile=options.cross_compile,
        sysroot=Path(options.sysroot) if options.sysroot else None,
    )
