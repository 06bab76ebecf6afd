"""`syscall.NAME` under its three names, and `syscall_any`: all on the raw system call tracepoints.

They are no aliases, so that all the calls of a wildcard can share one handler.
"""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from stapy.arch.architecture import Abi
from stapy.debuginfo.model import expressions, types
from stapy.debuginfo.model.locations import Computed, InArgument, Piece, Pieces, Place
from stapy.debuginfo.scopes.data import Data, Memory
from stapy.diagnostics import AbsentError, StapyError, did_you_mean
from stapy.errors import AbsentCallError
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kernel_config import lacks_option, require_option
from stapy.probes.sites import SyscallSite
from stapy.probes.trace.argument_formats import INTEGERS
from stapy.probes.trace.event_scope import EventScope
from stapy.probes.trace.syscall_table import (
    ABI,
    NUMBER,
    RESULT,
    Argument,
    SystemCall,
    arguments_of,
    calls,
    stem_of,
)

_LONG = types.Integer("long int", 8, True)
_CHARACTER = types.Alias("char const", types.Integer("char", 1, True))
_RESULT_FORMATS = {"": 1, "hex": 2, "octal": 3}
_PARTS_OF_A_PEER = {
    "uaddr_af": "family",
    "uaddr_ip": "ip",
    "uaddr_ip_port": "port",
    "uaddr_ipv6_flowinfo": "flow",
    "uaddr_ipv6_scope_id": "scope",
}


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """A site for each number of each matching call in each ABI, or one for `syscall_any`."""
    family, on_return = next(iter(parameters)), "return" in parameters
    for option in ("CONFIG_TRACEPOINTS", "CONFIG_HAVE_SYSCALL_TRACEPOINTS"):
        require_option(
            option,
            family,
            context,
            via="CONFIG_FTRACE=y and CONFIG_FTRACE_SYSCALLS",
            exists=True,
        )

    def match(point: str, site: SyscallSite, call: SystemCall | None, abi: Abi) -> Match:
        name, at_entry = call.name if call else "", _Scope(point, call, abi, context, False)
        if not on_return:
            return Match(site, point, name, at_entry)
        point += ".return"
        return Match(site, point, name, _Scope(point, call, abi, context, True), at_entry)

    target = context.target
    if family == "syscall_any":
        return [match(family, SyscallSite(on_return), None, target.architecture.abis[0])]
    pattern = str(parameters["*"])
    named = [call for call in calls() if fnmatchcase(call.probe, pattern)]
    matches = [
        match(
            f"{family}.{call.probe}",
            SyscallSite(on_return, place, number, arguments_of(call, abi)),
            call,
            abi,
        )
        for place, abi in enumerate(target.architecture.abis)
        if not abi.option or not lacks_option(abi.option, context)
        for call in named
        if call.returns or not on_return
        for number in call.dispatched_as(abi)
    ]
    if not matches:
        raise _no_match(family, pattern, named, context)
    return matches


def _no_match(
    family: str, pattern: str, named: list[SystemCall], around: ResolveContext
) -> StapyError:
    if named and not named[0].returns:
        message = f"{named[0].probe} never returns"
        return AbsentCallError(
            "absent-call", message, hint=f"probe {family}.{named[0].probe} itself"
        )
    if named:
        return AbsentCallError(
            "absent-call",
            f"kernel {around.target.kernel.release} has no system call {pattern}",
            hint=f"`stapy -l '{family}.*'` lists those that it has; write ? after an optional one",
        )
    probes = {call.kernel_name: call.probe for call in calls()}
    plain = pattern.removeprefix("compat_").removeprefix("sys_").removesuffix("32")
    if covering := plain if plain in probes.values() else probes.get(plain):
        message = f"there is no {family}.{pattern}: {family}.{covering} covers that call"
        return AbsentCallError("absent-call", message, hint=f"probe {family}.{covering} alone")
    return AbsentError(
        "unknown-call",
        f"there is no system call that matches '{pattern}'",
        hint=did_you_mean(pattern, probes.values()) or f"`stapy -l '{family}.*'` lists them",
    )


def _offers_of_any(on_return: bool) -> dict[str, str]:
    number = f"__sp_event_argument({NUMBER})"
    name = f"__sp_syscall_name({number}, __sp_event_argument({ABI}))"
    return {"syscall_nr": number, "name": name} | ({"retval": "$return"} if on_return else {})


def _offers(call: SystemCall, abi: Abi, on_return: bool) -> dict[str, str]:
    given = dict(pair for each in arguments_of(call, abi) for pair in _variables(each))
    given.update(each.partition(" = ")[::2] for each in call.more_variables)
    given["argstr"] = "__sp_syscall_arguments()"
    if not on_return:
        return {"name": "__sp_probe_function()", **given}
    return {
        "name": "__sp_probe_function()",
        "retval": "$return",
        "retstr": f"return_str({_RESULT_FORMATS[call.result]}, $return)",
        **{name: _as_at_entry(value, call) for name, value in given.items()},
    }


def _as_at_entry(value: str, call: SystemCall) -> str:
    """A string whose page was not resident is read again, as the call will have brought it in."""
    function, _, address = value.removesuffix(")").partition("(")
    if function not in ("user_string_quoted", "user_string_nofault"):
        return f"@entry({value})"
    # An exec that succeeds has replaced the memory.
    is_there = "$return < 0" if call.kernel_name.startswith("execve") else "1"
    return f"__{function}_again(@entry({value}), @entry({address}), {is_there})"


def _variables(argument: Argument) -> Iterator[tuple[str, str]]:
    variable, value, stem = argument.variable, f"${argument.parameter}", stem_of(argument.variable)
    neighbour = 0 if argument.neighbour is None else f"__sp_event_argument({argument.neighbour})"
    text = f'__sp_decode("{argument.style}", {value}, {neighbour})'
    if argument.kind == "string":
        yield f"{stem}_uaddr", value
        if stem not in (variable, "name"):
            yield stem, value
        for name in filter(None, (variable, argument.text_variable)):
            yield name, f"user_string_quoted({value})"
            yield f"{name}_unquoted", f"user_string_nofault({value})"
        return
    yield variable, value
    if argument.kind not in (*INTEGERS, "new_mode"):
        yield from ((name, text) for name in (f"{stem}_str", argument.text_variable) if name)
    for name, part in _PARTS_OF_A_PEER.items() if argument.kind == "peer" else ():
        yield name, f'__sp_decode("sockaddr_{part}", {value}, {neighbour})'


class _Scope(EventScope):
    def __init__(
        self,
        title: str,
        call: SystemCall | None,
        abi: Abi,
        context: ResolveContext,
        on_return: bool,
    ) -> None:
        super().__init__(title, context)
        self._arguments = arguments_of(call, abi) if call else ()
        self._word_size = abi.word_size
        self._on_return = on_return
        self._call = call
        self._abi = abi

    def offers(self) -> dict[str, str]:
        if self._call is None:
            return _offers_of_any(self._on_return)
        return _offers(self._call, self._abi, self._on_return)

    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        if self._on_return:
            return ["return"] if kind == "return" else []
        return [each.parameter for each in self._arguments] if kind == "parms" else []

    def _argument(self, name: str) -> Data | None:
        memory = Memory(True, self._word_size, Path("syscalls.txt"))
        if self._on_return:
            is_known = name == "return"
            return Data("$return", _LONG, InArgument(RESULT, 64), memory) if is_known else None
        for each in self._arguments:
            if each.parameter == name:
                return Data(f"${name}", self._type_of(each), _place_of(each), memory)
        number = Data("$id", _LONG, Computed(expressions.Argument(NUMBER), 64), memory)
        return number if name == "id" else None

    def _type_of(self, argument: Argument) -> types.Type:
        integer = argument.integer
        if integer is not INTEGERS["pointer"]:
            return types.Integer(integer.spelling, argument.bits // 8, integer.signed)
        text = types.Pointer(_CHARACTER, self._word_size)
        if argument.kind in ("strings", "environment"):
            return types.Pointer(text, self._word_size)
        return text if argument.kind == "string" else types.Pointer(types.Void(), self._word_size)


def _place_of(argument: Argument) -> Place:
    if argument.is_pair:
        return Pieces(tuple(Piece(InArgument(argument.slot + half, 32), 32) for half in (0, 1)))
    # The runtime zero-extends a 32-bit task's words. Value expressions that rely on that are the
    # same for both ABIs, which can then share a handler.
    is_word = not argument.integer.bits and not argument.integer.signed
    return InArgument(argument.slot, argument.bits if is_word else 64)
