"""`perf.type().config()`, and `timer.profile`, which samples perf's CPU clock."""

from __future__ import annotations

from stapy.diagnostics import StapyError
from stapy.probes.code.patterns import quoted
from stapy.probes.facility_sites import CPU_CLOCK, TASK_CLOCK, CounterSite, SampleSite
from stapy.probes.family import Match, Parameters, ResolveContext
from stapy.probes.kernel_config import known_config, require_option, tick_ns
from stapy.probes.sites import UserObject

_SECOND = 1_000_000_000
_DEFAULT_PERIOD = 1_000_000
_USUAL_HZ = 250
_HIGHEST_RATE = 10_000


def resolve(parameters: Parameters, context: ResolveContext) -> list[Match]:
    """The one site of a perf event: a sampling one, or a counter if it has `.counter`."""
    name = "timer.profile" if "timer" in parameters else "a perf probe"
    require_option("CONFIG_PERF_EVENTS", name, context)
    if "timer" in parameters:
        return [_profile(parameters, context)]

    type_, config = _number(parameters, "type", 0, (1 << 32) - 1), parameters["config"]
    assert isinstance(config, int)
    event = type_, config % (1 << 64)
    point = f"perf.type({type_}).config({config})"
    period = _DEFAULT_PERIOD
    if "hz" in parameters:
        period = _number(parameters, "hz", 1, _HIGHEST_RATE)
        point += f".hz({period})"
    elif "sample" in parameters:
        least = _SECOND // _HIGHEST_RATE if event in (CPU_CLOCK, TASK_CLOCK) else 1
        period = _number(parameters, "sample", least, (1 << 63) - 1)
        point += f".sample({period})"

    if executable := _executable(parameters, context):
        point += f".process({quoted(executable.path)})"
    if "counter" not in parameters:
        return [Match(SampleSite(*event, period, "hz" in parameters, executable), point)]
    require_option("CONFIG_TRACEPOINTS", "a counter", context, via="CONFIG_SCHED_TRACER")
    name = str(parameters["counter"])
    return [Match(CounterSite(name, *event, executable), f"{point}.counter({quoted(name)})")]


def _profile(parameters: Parameters, context: ResolveContext) -> Match:
    if "hz" not in parameters:
        period = tick_ns(context) if known_config(context) else _SECOND // _USUAL_HZ
        return Match(SampleSite(*CPU_CLOCK, period), ".".join(parameters))
    rate = _number(parameters, "hz", 1, _HIGHEST_RATE)
    return Match(SampleSite(*CPU_CLOCK, _SECOND // rate), f"timer.profile.freq.hz({rate})")


def _executable(parameters: Parameters, context: ResolveContext) -> UserObject | None:
    if "process" not in parameters:
        return None
    from stapy.probes.binaries import open_user_object

    name = parameters["process"]
    return open_user_object(None if name is None else str(name), context)[0]


def _number(parameters: Parameters, name: str, least: int, most: int) -> int:
    number = parameters[name]
    assert isinstance(number, int)
    if not least <= number <= most:
        hint = f"give a number from {least} to {most}"
        raise StapyError("bad-perf-event", f"{name}({number}) is out of range", hint=hint)
    return number
