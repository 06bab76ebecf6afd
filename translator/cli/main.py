"""The entry points. Each stage is imported only when it is reached, to keep start-up short."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module

from stapy import __version__
from stapy.cli.render import Console
from stapy.diagnostics import StapyError, internal_fault, system_fault
from stapy.options.table import HELP, invocation_of, parse
from stapy.support.inputs import start_noting_inputs

# The printers of -p1 and -p2, and the reports, recurse as the stages do.
_RECURSION_LIMIT = 100_000
# Each has a module here, NAME_command.py, whose `run` takes the words that follow.
COMMANDS = ("calls", "completion", "pack", "profile", "replay", "runner", "target")

Entry = Callable[[list[str], Console], int]


def main() -> int:
    """The entry point of `stapy`, which returns the exit status."""
    return _guarded(run_stapy)


def stapyrun() -> int:
    """The entry point of `stapyrun`, which builds the runner for this machine and becomes it."""
    from stapy.cli.runner_command import run_here

    return _guarded(run_here)


def run_stapy(words: list[str], console: Console) -> int:
    """Carries out a command line, and returns its exit status. Errors are left to the caller."""
    if words and words[0] in COMMANDS:
        return _run_command(words[0], words[1:], console)

    arguments = parse(words)
    if arguments.has(*HELP.names):
        from stapy.cli.commands import STAPY

        print(STAPY.help(), end="")
        return 0
    if arguments.has("-V", "--version"):
        print(f"stapy {__version__}")
        return 0
    options = invocation_of(arguments)
    console.follow(options.output)
    if options.listed is not None or options.dumped:
        from stapy.cli.listing import show_listing

        return show_listing(options, console)

    from stapy.cli.unchanged import is_repeatable, repeat_or_translate

    if is_repeatable(options):
        return repeat_or_translate(words, options, console)

    from stapy.cli.run_script import run_script

    return run_script(options, console)


def _run_command(name: str, words: list[str], console: Console) -> int:
    from stapy.cli.command import HelpWanted

    run: Entry = import_module(f"stapy.cli.{name}_command").run
    try:
        return run(words, console)
    except HelpWanted as wanted:
        print(wanted.command.help(), end="")
        return 0


def _guarded(command: Entry) -> int:
    if sys.getfilesystemencoding() != "utf-8":
        # Scripts, arguments and paths are UTF-8 or raw bytes, whatever the locale says.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    sys.setrecursionlimit(_RECURSION_LIMIT)
    gc.disable()  # Translation makes few cycles, and searching for them takes a tenth of its time.
    start_noting_inputs()
    console = Console()
    try:
        status = command(sys.argv[1:], console)
        sys.stdout.flush()
        return status
    except StapyError as error:
        for each in error.diagnostics:
            console.error(each)
    except KeyboardInterrupt:
        console.say("stapy: interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        console.error(system_fault(error))
    except Exception as error:
        import traceback

        console.detail(traceback.format_exc())
        console.error(internal_fault(error))
    finally:
        console.clear()
        gc.freeze()  # Nor is there any point in a last search, as Python exits.
    return 1
