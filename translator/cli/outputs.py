"""The files that a run will write on this machine, none of which may be one of its inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from stapy.cli.file_patterns import file_for
from stapy.cli.files import product_names
from stapy.options.records import Invocation
from stapy.support.inputs import note_inputs, refuse_to_replace_inputs


def check_outputs(options: Invocation, suffixes: Sequence[str] = ()) -> None:
    """Raises an error if an output would replace an input. -m leaves a file for each suffix.

    Call it once all is read, and before anything is written.
    """
    note_inputs(*options.compile.prototypes, *options.run.vm_files, "/dev/stdin")
    note_inputs(options.compile.signing_key, options.compile.signing_certificate)
    products = product_names(suffixes, options.compile.module_name)
    refuse_to_replace_inputs([*products, *filter(None, [options.output.report_file])])
    # A detached run's files are on its board.
    if options.last_pass == 5 and not (options.remotes and options.output.detaches):
        note_inputs(*products)
        if pattern := options.output.file or options.output.recording:
            refuse_to_replace_inputs(_with_numbered_files(file_for(pattern)))


def _with_numbered_files(file: str) -> Iterator[str]:
    """A run may switch to FILE.N, and each of several boards records to STEM.N.SUFFIX."""
    yield file
    directory, name = os.path.split(file)
    stem, suffix = map(re.escape, os.path.splitext(name))
    numbered = re.compile(rf"{stem}({suffix}\.\d+|\.\d+{suffix})")
    with suppress(OSError):
        for other in filter(numbered.fullmatch, os.listdir(directory or ".")):
            yield os.path.join(directory, other)
