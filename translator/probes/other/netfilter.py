"""`netfilter.hook().pf()`: packets, as the kernel's packet filter sees them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from stapy.debuginfo.model.expressions import Argument
from stapy.debuginfo.model.locations import Computed, InArgument
from stapy.debuginfo.model.types import Integer
from stapy.debuginfo.scopes.data import Data, Memory
from stapy.diagnostics import StapyError, did_you_mean
from stapy.probes.code.patterns import quoted
from stapy.probes.facility_sites import PacketSite
from stapy.probes.family import Datum, Match, Parameters, ResolveContext
from stapy.probes.kernel_config import require_option
from stapy.probes.trace.event_scope import EventScope

# In the order of `enum sp_packet_argument`, each with what it points to.
_ARGUMENTS = {
    "hooknum": "",
    "skb": "struct sk_buff",
    "in": "struct net_device",
    "out": "struct net_device",
    "verdict": "",
}
_FIRST, _LAST = -(1 << 31), (1 << 31) - 1
_ROUTE = ("PRE_ROUTING", "LOCAL_IN", "FORWARD", "LOCAL_OUT", "POST_ROUTING")
_IP_PRIORITIES = f"""
    FIRST={_FIRST} RAW_BEFORE_DEFRAG=-450 CONNTRACK_DEFRAG=-400 RAW=-300 SELINUX_FIRST=-225
    CONNTRACK=-200 MANGLE=-150 NAT_DST=-100 FILTER=0 SECURITY=50 NAT_SRC=100 SELINUX_LAST=225
    CONNTRACK_HELPER=300 CONNTRACK_CONFIRM={_LAST} LAST={_LAST}
"""
_BRIDGE_PRIORITIES = f"""
    FIRST={_FIRST} NAT_DST_BRIDGED=-300 FILTER_BRIDGED=-200 BRNF=0 NAT_DST_OTHER=100
    FILTER_OTHER=200 NAT_SRC=300 LAST={_LAST}
"""


class _Protocol(NamedTuple):
    """The numbers are those of the kernel's user-space headers, so they never change."""

    number: int
    option: str
    option_via: str
    prefixes: tuple[str, ...]
    hooks: tuple[str, ...]
    priorities: str


_PROTOCOLS = {
    "NFPROTO_IPV4": _Protocol(2, "CONFIG_INET", "", ("NF_IP", "NF_INET"), _ROUTE, _IP_PRIORITIES),
    "NFPROTO_IPV6": _Protocol(10, "CONFIG_IPV6", "", ("NF_IP6", "NF_INET"), _ROUTE, _IP_PRIORITIES),
    "NFPROTO_ARP": _Protocol(
        3,
        "CONFIG_NETFILTER_FAMILY_ARP",
        "CONFIG_NF_TABLES_ARP",
        ("NF_ARP",),
        ("IN", "OUT", "FORWARD"),
        "",
    ),
    "NFPROTO_BRIDGE": _Protocol(
        7,
        "CONFIG_NETFILTER_FAMILY_BRIDGE",
        "CONFIG_NF_TABLES_BRIDGE",
        ("NF_BR",),
        _ROUTE,
        _BRIDGE_PRIORITIES,
    ),
}


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The site of one hook. Its family, hook and priority may each be a name or a number."""
    require_option("CONFIG_NETFILTER", "a netfilter probe", context)
    families = {name: each.number for name, each in _PROTOCOLS.items()}
    family = _number("protocol family", str(parameters["pf"]), families)
    name, protocol = next(each for each in _PROTOCOLS.items() if each[1].number == family)
    require_option(protocol.option, name, context, via=protocol.option_via)

    hooks = {
        f"{prefix}_{hook}": number
        for prefix in protocol.prefixes
        for number, hook in enumerate(protocol.hooks)
    }
    priorities = {
        f"{protocol.prefixes[0]}_PRI_{level}": int(number)
        for level, number in re.findall(r"(\w+)=(\S+)", protocol.priorities)
    }
    site = PacketSite(
        family,
        _number(f"hook of {name}", str(parameters["hook"]), hooks),
        _number(
            f"priority of {name}", str(parameters.get("priority", 0)), priorities, any_int=True
        ),
    )
    components = (f".{key}({quoted(str(text))})" for key, text in parameters.items() if text)
    point = "netfilter" + "".join(components)
    return [Match(site, point, scope=_PacketScope(point, context))]


def _number(what: str, text: str, known: Mapping[str, int], *, any_int: bool = False) -> int:
    if text in known:
        return known[text]
    allowed = range(_FIRST, _LAST + 1) if any_int else known.values()
    if re.fullmatch(r"-?[0-9]{1,10}", text) and int(text) in allowed:
        return int(text)
    choices = ", ".join([*known, *["a 32-bit number"] * any_int])
    hint = f"{did_you_mean(text, known)} the choices are {choices}".lstrip()
    raise StapyError("bad-netfilter-hook", f"'{text[:100]}' is no {what}", hint=hint)


class _PacketScope(EventScope):
    def names(self, kind: Literal["parms", "locals", "return"]) -> list[str]:
        return [*_ARGUMENTS] if kind == "parms" else []

    def _argument(self, name: str) -> Datum | None:
        if name not in _ARGUMENTS:
            return None
        argument, text = Argument([*_ARGUMENTS].index(name)), f"${name}"
        if pointed_to := _ARGUMENTS[name]:
            pointer = self.cast(argument, pointed_to, None)
            assert isinstance(pointer, Data)
            return replace(pointer, text=text)
        memory = Memory(False, self._context.target.architecture.word_size, Path("kernel"))
        place = InArgument(argument.number, 64) if name == "verdict" else Computed(argument, 64)
        return Data(text, Integer("unsigned int", 4, False), place, memory)
