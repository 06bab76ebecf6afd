"""The script and the session that a command line names."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from stapy.diagnostics import Reporter, Source
from stapy.options.records import Invocation, usage_error
from stapy.session.session import Session
from stapy.session.translation import source_of
from stapy.syntax.source import source_from_bytes


def read_script(options: Invocation) -> Source:
    """Reads the script. Call it only once, since the script may come from a pipe."""
    if options.script is None:
        raise usage_error("no script was given", "name a file, use -e TEXT, or see stapy --help")
    if options.script_file == "-":
        return source_from_bytes("<input>", sys.stdin.buffer.read())
    return source_of(options.script)


@contextmanager
def only_session(
    options: Invocation, reporter: Reporter, script: Source | None = None
) -> Iterator[Session]:
    """Opens a session for the target, or else for the one board of --remote."""
    if not options.remotes:
        yield Session(options.target, reporter)
        return
    from stapy.session.boards import Boards

    with Boards(options, script, reporter).only_session() as session:
        yield session
