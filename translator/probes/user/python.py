"""`python3.module("M").function("F")`, which is served by CPython's own marks."""

from __future__ import annotations

import re
from collections.abc import Mapping

from stapy.debuginfo.scopes.mark_scope import MarkScope
from stapy.diagnostics import AbsentError
from stapy.elf.usdt_notes import marks_in
from stapy.probes.binaries import open_cpython
from stapy.probes.code.patterns import quoted
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.user import mark
from stapy.probes.user.objects import Owner

_OFFERS = {"filename": "user_string($arg1)", "funcname": "user_string($arg2)", "lineno": "$arg3"}


class _PythonScope(MarkScope):
    def offers(self) -> Mapping[str, str]:
        return _OFFERS


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The mark of every call or return, with a guard on the names of the file and the function."""
    module, function = str(parameters["module"]), str(parameters["function"])
    file, program = open_cpython(context)
    name = "function__return" if "return" in parameters else "function__entry"
    point = f"python3.module({quoted(module)}).function({quoted(function)})"
    point += "".join(f".{suffix}" for suffix in ("call", "return") if suffix in parameters)
    with program.decoding():
        if not any(each.name == name for each in marks_in(program.file)):
            raise AbsentError(
                "no-such-mark",
                f"{program} has no mark {name}, so its functions cannot be probed",
                hint="use a CPython up to 3.11 that was built with --with-dtrace, as Debian's are",
            )
        owner = Owner(file, program, point)
        matches = mark.resolve_in(owner, {"mark": name}, context, _PythonScope)
    tests = [
        f"user_string($arg{number}) =~ {quoted(expression)}"
        for number, glob, expression in (
            (2, function, f"^{_regex(function)}$"),
            (1, module, _file_pattern(module)),
        )
        if glob != "*"
    ]
    return [each._replace(point=point, guard=each.guard or " && ".join(tests)) for each in matches]


def _file_pattern(module: str) -> str:
    """A module is a file, a package, a script with no suffix, or frozen into the interpreter."""
    path = _regex(module.replace(".", "/"))
    return f"((^|/){path}((/__init__)?[.]py)?|^<frozen {_regex(module)}>)$"


def _regex(glob: str) -> str:
    def translated(match: re.Match[str]) -> str:
        text = match[0]
        if len(text) > 1:
            return "[^" + text[2:] if text[1] == "!" else text
        return {"*": ".*", "?": "."}.get(text, f"\\{text}")

    return re.sub(r"\[[^]]+]|[][*?.+(){}|^$\\]", translated, glob)
