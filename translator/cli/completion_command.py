"""`stapy completion`: a small script for each shell, which asks this module for the candidates."""

from __future__ import annotations

from pathlib import Path

from stapy.cli.command import Command
from stapy.cli.commands import COMPLETION, PACK_RUN, STAPY, STAPYRUN, SUBCOMMANDS
from stapy.cli.render import Console
from stapy.diagnostics import StapyError
from stapy.options.parser import Option
from stapy.options.records import usage_error

_SCRIPTS = {"bash": "stapy.bash", "zsh": "_stapy", "fish": "stapy.fish"}
_FILES = ":files"
"""Among the candidates, this tells the shell to add the names of files."""
_ON_TARGETS = ("stapy target fetch", "stapy target show", "stapy target remove")
_FILE_VALUES = ("FILE", "PATH", "DIR", "TREE", "KEY", "CMD")


def run(words: list[str], console: Console) -> int:
    """Prints a shell's completion script or, for that script's `--words`, the candidates."""
    if words[:1] == ["--words"] and len(words) > 2:
        print(*candidates(*words[1:]), sep="\n")
        return 0
    shells = COMPLETION.parse(words).operands
    if len(shells) != 1 or shells[0] not in _SCRIPTS:
        raise usage_error("stapy completion needs the name of a shell", "give bash, zsh or fish")
    print((Path(__file__).with_name("shells") / _SCRIPTS[shells[0]]).read_text(), end="")
    return 0


def candidates(program: str, *typed: str) -> list[str]:
    """The completions of the last word typed, which may be empty."""
    *words, last = typed
    # bash makes a word of the = in --option=value, and the other shells do not.
    words, last, prefix = [word for word in words if word != "="], last.removeprefix("="), ""
    if last.startswith("--") and "=" in last:
        option, _, last = last.partition("=")
        words, prefix = [*words, option], option + "="
    found = _all_candidates(Path(program).name == "stapyrun", words, last.startswith("-"))
    matching = [prefix + each for each in found if each != _FILES and each.startswith(last)]
    return matching + [_FILES] * (_FILES in found)


def _all_candidates(is_runner: bool, words: list[str], wants_option: bool) -> list[str]:
    command = STAPYRUN if is_runner else STAPY
    while words and words[0] in _following(command):
        command, words = _following(command)[words[0]], words[1:]
    options = {name: option for option in command.all_options for name in option.names}

    operands, is_waiting = [], False
    for word in words:
        if not is_waiting and not word.startswith("-"):
            operands.append(word)
        is_waiting = not is_waiting and word in options and bool(options[word].value)
    if is_waiting:
        rows = (option for option in command.all_options if words[-1] in option.names)
        return list(dict.fromkeys(value for option in rows for value in _values(option)))
    if wants_option:
        return sorted(options)
    if command is STAPYRUN or command is PACK_RUN:
        return _scripts_in(operands[0]) if len(operands) == 1 else [] if operands else [_FILES]
    if command is COMPLETION:
        return [] if operands else list(_SCRIPTS)
    if command.name in _ON_TARGETS:
        return _target_names()
    following = [] if words else list(_following(command))
    return following if command.actions and following else [*following, _FILES]


def _following(command: Command) -> dict[str, Command]:
    return {each.word: each for each in (SUBCOMMANDS if command is STAPY else command.actions)}


def _values(option: Option) -> list[str]:
    if option.names == ["--target"]:
        return [*_target_names(), _FILES]
    if option.value == "ARCH":
        from stapy.arch.architectures import ARCHITECTURES

        return [each.name for each in ARCHITECTURES]
    return list(option.choices) or [_FILES] * any(kind in option.value for kind in _FILE_VALUES)


def _target_names() -> list[str]:
    from stapy.targets.debian.builtin import BUILTIN_TARGETS
    from stapy.targets.known import fetched_names
    from stapy.targets.names import added_names

    return sorted({*(each.name for each in BUILTIN_TARGETS), *fetched_names(), *added_names()})


def _scripts_in(name: str) -> list[str]:
    from stapy.pack.reading import open_pack

    try:
        with open_pack(Path(name).expanduser()) as pack:
            return [script.name for script in pack.manifest.scripts]
    except (StapyError, RuntimeError):  # It is no pack, or ~ names no user.
        return []
