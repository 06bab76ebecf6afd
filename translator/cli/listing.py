"""-l, -L and the --dump options."""

from stapy.cli.render import Console
from stapy.cli.script import only_session
from stapy.options.records import Invocation


def show_listing(options: Invocation, console: Console) -> int:
    """Prints the listing. The exit status is 1 if -l or -L has matched nothing."""
    with only_session(options, console) as session:
        if options.dumped:
            is_verbose = bool(options.output.verbosity)
            lines = session.list_library(options.dumped, options.compile, internal=is_verbose)
        else:
            lines = session.list_points(
                options.listed or "",
                options.compile,
                options.run,
                variables=options.lists_variables,
            )
    console.show("".join(f"{line}\n" for line in lines))
    return 0 if lines or options.dumped else 1
