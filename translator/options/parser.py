"""Reads a command line as a table of options describes it, and fills records from it."""

import getopt
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from stapy.diagnostics import did_you_mean
from stapy.options.records import usage_error

Record = TypeVar("Record")
Reader = Callable[[str, list[str]], object]
"""Makes a field's value from an option's name and all the values that it was given."""


def last(_name: str, values: list[str]) -> str:
    """Reads an option as the last value that it was given."""
    return values[-1]


def every(_name: str, values: list[str]) -> tuple[str, ...]:
    """Reads a repeatable option as all its values, in order."""
    return tuple(values)


def count(_name: str, values: list[str]) -> int:
    """Reads a flag as the number of times that it was given."""
    return len(values)


def once(name: str, values: list[str]) -> str:
    """Reads an option's only value, and raises a usage error if it was repeated."""
    if len(values) > 1:
        raise usage_error(f"{name} is given more than once", "give it once")
    return values[0]


def number_up_to(most: int) -> Reader:
    """Returns a reader that takes the last value as a decimal number from 1 to `most`."""

    def read(name: str, values: list[str]) -> int:
        text = values[-1]
        if not (text.isascii() and text.isdigit() and len(text) < 20 and 1 <= int(text) <= most):
            raise usage_error(f"{name} cannot be '{text}'", f"give a number from 1 to {most}")
        return int(text)

    return read


class Option:
    """A row of a table. The parser, the help, completion and the manual pages all read it."""

    def __init__(
        self,
        term: str,
        field: str,
        meaning: str,
        read: Reader | None = None,
        choices: Sequence[str] = (),
    ) -> None:
        """`term` is as the help shows it, such as `-j, --jobs N`, and `field` is what it sets.

        Without `read`, a flag sets True, and of several values the last one counts.
        """
        self.term, self.field, self.meaning = term, field, meaning
        words = term.split()
        self.value = "" if words[-1].startswith("-") else words.pop()
        self.names = [word.rstrip(",") for word in words]
        self.read: Reader = read or (last if self.value else lambda *_: True)
        self.choices = choices or (self.value.split("|") if self.value.islower() else ())
        """What completion offers for its value."""


class Arguments:
    """A parsed command line. Of two options with one name, the later in `options` is taken."""

    def __init__(self, words: Sequence[str], options: Iterable[Option], hint: str) -> None:
        """`hint` is for a word that is like no option."""
        self._options = {name: option for option in options for name in option.names}
        forms = {name: bool(option.value) for name, option in self._options.items()}
        short = "".join(name[1] + ":" * forms[name] for name in forms if len(name) == 2)
        long = [name[2:] + "=" * forms[name] for name in forms if len(name) > 2]
        try:
            self.given, self.operands = getopt.gnu_getopt(list(words), short, long)
        except getopt.GetoptError as error:
            names = (name for name in forms if len(name) > 2)
            near = did_you_mean("--" + error.opt, names) if len(error.opt) > 1 else ""
            raise usage_error(error.msg, near or hint) from None

    def has(self, *names: str) -> bool:
        """Whether any of these options was given, under exactly that name."""
        return any(name in names for name, _ in self.given)

    def record(self, kind: type[Record], **fields: Any) -> Record:
        """The named tuple `kind`, with each field that an option or else `fields` sets."""
        wanted = vars(kind)["_fields"]
        values: dict[Option, list[str]] = {}
        for name, value in self.given:
            if (option := self._options[name]).field in wanted:
                values.setdefault(option, []).append(value)
        for option, own in values.items():
            fields[option.field] = option.read(option.names[-1], own)
        return kind(**fields)

    def refuse_together(self, *names: str) -> None:
        """Raises a usage error if more than one of these options was given."""
        if len(given := [name for name in names if self.has(name)]) > 1:
            raise usage_error(f"{given[0]} and {given[1]} exclude each other", "give only one")

    def refuse_empty_values(self) -> None:
        for name, value in self.given:
            if self._options[name].value and not value:
                raise usage_error(f"{name} has an empty value", "give it one, or leave it out")
