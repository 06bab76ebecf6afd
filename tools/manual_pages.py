"""Rewrites the parts of the manual pages that come from the table of commands."""

import re
from pathlib import Path

from stapy.cli.commands import STAPY, STAPYRUN, SUBCOMMANDS

PAGES = Path(__file__).parent.parent / "man"
_GENERATED = re.compile(r'(?ms)^(\.\\" From the table: (\w+)\n).*?^(?=\.\\" End)')


def roff(text):
    text = text.replace("\\", r"\e").replace("'", r"\(aq")
    text = re.sub(r"(?<![\w-])--?[\w-]+", lambda option: option[0].replace("-", r"\-"), text)
    return re.sub(r"^\.", r"\\&.", re.sub("`(.*?)`", r"\\fB\1\\fR", text))


def as_typed(text):
    """What is typed as it stands is bold, and what stands for a value is in italics."""

    def styled(word):
        font = "I" if re.fullmatch(r"[A-Z]+(\.[A-Za-z]+)?", word[0]) else "B"
        return rf"\f{font}{roff(word[0])}\fR"

    return re.sub(r"[\w-]+(\.\w+)?", styled, text)


def synopsis(command):
    for form, meaning in command.forms.items():
        yield from (".TP" if meaning else ".HP", as_typed(f"{command.name} {form}".strip()))
        yield from filter(None, [roff(meaning)])


def rows(options):
    for option in options:
        yield from (".TP", as_typed(option.term), roff(option.meaning))


def details(command):
    yield from map(roff, command.description.splitlines())
    yield from rows(command.options)
    for title, options in command.sections.items():
        yield from (f".SS {title}", *rows(options))
    if command.epilogue:
        yield from (".PP", *map(roff, command.epilogue.splitlines()))


def subsections(commands):
    for command in commands:
        if command.actions:
            yield from subsections(command.actions)
        else:
            yield from (f".SS {command.name}", *synopsis(command), ".PP", *details(command))


def fresh_pages():
    pages = {}
    for name, command in (("stapy.1", STAPY), ("stapyrun.8", STAPYRUN)):
        parts = {
            "synopsis": synopsis(command),
            "options": details(command),
            "commands": subsections(SUBCOMMANDS),
        }
        pages[PAGES / name] = _GENERATED.sub(
            lambda found, parts=parts: found[1] + "".join(f"{line}\n" for line in parts[found[2]]),
            (PAGES / name).read_text(),
        )
    return pages


if __name__ == "__main__":
    for path, page in fresh_pages().items():
        path.write_text(page)
