"""The description of one command, from which its parser and its help are made."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stapy.diagnostics import did_you_mean
from stapy.options.parser import Arguments, Option
from stapy.options.records import usage_error
from stapy.options.table import HELP

_WIDTH, _TERM_WIDTH, _FORM_WIDTH = 100, 17, 41


class Command(NamedTuple):
    """A command or one of its actions: its forms, its options and the text of its help."""

    name: str
    """As it is typed, such as `stapy pack build`."""
    forms: Mapping[str, str]
    """Each way to go on from the name, with what that does if there is need to say."""
    description: str = ""
    """Its first line is the summary in its parent's help."""
    options: Sequence[Option] = ()
    sections: Mapping[str, Sequence[Option]] = {}
    """More options, under headings."""
    inherited: Sequence[Option] = ()
    """Options that it takes, and that only `stapy --help` describes."""
    epilogue: str = ""
    actions: Sequence[Command] = ()

    @property
    def word(self) -> str:
        return self.name.rpartition(" ")[2]

    @property
    def all_options(self) -> list[Option]:
        in_sections = (option for section in self.sections.values() for option in section)
        return [HELP, *self.inherited, *self.options, *in_sections]

    def parse(self, words: Sequence[str]) -> Arguments:
        """Parses the words that follow the command. Raises `HelpWanted` for --help."""
        arguments = Arguments(words, self.all_options, self._hint)
        if arguments.has(*HELP.names):
            raise HelpWanted(self)
        return arguments

    def choose_action(self, words: Sequence[str]) -> Command:
        """The action that the first word names. Raises a usage error if it names none."""
        actions = {each.word: each for each in self.actions}
        if words and words[0] in actions:
            return actions[words[0]]
        if words and words[0] in HELP.names:
            raise HelpWanted(self)
        choice = f"choose among {', '.join(actions)}"
        if not words:
            raise usage_error(f"{self.name} needs an action", choice)
        hint = did_you_mean(words[0], actions) or choice
        raise usage_error(f"{self.name} has no action '{words[0]}'", hint)

    def operands(self, arguments: Arguments, least: int, most: int | None) -> list[str]:
        """The operands of `arguments`. Raises a usage error if there are too few or too many."""
        operands = arguments.operands
        if len(operands) < least:
            form = f"{self.name} {next(iter(self.forms))}"
            raise usage_error(f"{self.name} lacks an operand", f"write it as {form}")
        if most is not None and len(operands) > most:
            raise usage_error(f"{self.name} does not take '{operands[most]}'", self._hint)
        return operands

    def help(self) -> str:
        parts = ["\n".join([*self._usage(), *filter(None, [self.description])])]
        parts.append("\n".join(_row(each.word, each.summary) for each in self.actions))
        parts.append(_rows(self.options))
        parts += (f"{title}:\n{_rows(options)}" for title, options in self.sections.items())
        return "\n\n".join(filter(None, [*parts, self.epilogue])) + "\n"

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    @property
    def _hint(self) -> str:
        return f"see {self.name} --help"

    def _usage(self) -> Iterator[str]:
        for number, (form, meaning) in enumerate(self.forms.items()):
            line = f"{f'{self.name} {form}':{_FORM_WIDTH}}  {meaning}".rstrip()
            yield f"{'' if number else 'Usage:':7}{line}"


class HelpWanted(Exception):
    """Ends a command that was given --help."""

    def __init__(self, command: Command) -> None:
        self.command = command


def _rows(options: Sequence[Option]) -> str:
    return "\n".join(_row(option.term, option.meaning) for option in options)


def _row(term: str, meaning: str) -> str:
    import textwrap

    first, others = f"  {term:{_TERM_WIDTH}}  ", " " * (_TERM_WIDTH + 4)
    return textwrap.fill(
        meaning, _WIDTH, initial_indent=first, subsequent_indent=others, break_on_hyphens=False
    )
