"""The tapsets that are tables, and so are written by the translator."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from stapy.diagnostics import Source

_USUAL_ARGUMENTS = 32

# These follow the enumerations of the kernel's linux/perf_event.h, whose values count from 0.
_HARDWARE, _SOFTWARE, _CACHE = 0, 1, 3
_HARDWARE_EVENTS = {
    "cpu_cycles": "Cycles of the processor",
    "instructions": "Instructions that were completed",
    "cache_references": "Accesses to the last level of cache",
    "cache_misses": "Misses in the last level of cache",
    "branch_instructions": "Branches that were completed",
    "branch_misses": "Branches that were mispredicted",
    "bus_cycles": "Cycles of the bus",
    "stalled_cycles_frontend": "Cycles in which no instruction could be issued",
    "stalled_cycles_backend": "Cycles in which no instruction could be completed",
    "ref_cpu_cycles": "Cycles at the processor's nominal frequency",
}
_SOFTWARE_EVENTS = {
    "cpu_clock": "Nanoseconds on each CPU, idle or not",
    "task_clock": "Nanoseconds, by the clock that perf keeps for tasks",
    "page_faults": "Page faults",
    "context_switches": "Switches from one task to another",
    "cpu_migrations": "Moves of a task to another CPU",
    "page_faults_min": "Page faults that needed no I/O",
    "page_faults_maj": "Page faults that needed I/O",
    "alignment_faults": "Unaligned accesses that the kernel fixed up",
    "emulation_faults": "Instructions that the kernel emulated",
}
_OPERATIONS = {"read": "Reads", "write": "Writes", "prefetch": "Prefetches"}
_RESULTS = {"access": "go to", "miss": "miss"}
# Each with the operations that it has.
_CACHES = {
    "l1d": ("the first-level data cache", _OPERATIONS),
    "l1i": ("the first-level instruction cache", ("read", "prefetch")),
    "ll": ("the last-level cache", _OPERATIONS),
    "dtlb": ("the data TLB", _OPERATIONS),
    "itlb": ("the instruction TLB", ("read",)),
    "bpu": ("the branch predictor", ("read",)),
    "node": ("local memory", _OPERATIONS),
}


def generated_tapsets(argument_count: int) -> list[Source]:
    """The tapsets of the script's arguments and of perf events.

    They are laid out as the files of tapsets/ are, with the comments for the manual.
    """
    texts = {
        "argv": _argv(argument_count),
        "numbered_arguments": _numbered_arguments(argument_count),
        "perf": _perf_events(),
    }
    return [
        Source(f"{name}.stp", "\n".join(lines) + "\n", is_library=True)
        for name, lines in texts.items()
    ]


def _argv(count: int) -> Iterator[str]:
    yield "// The script's arguments."
    yield f"/** The number of arguments. */\nglobal argc = {count}"
    yield "/** The arguments as strings, from argv[1] on. */"
    yield f"global argv[{max(count, _USUAL_ARGUMENTS)}]"
    yield "probe begin(-0x7fffffffffffffff) {"
    # This gives the array its types when there is no argument.
    yield '  if (0) argv[0] = ""'
    yield from (f"  argv[{number}] = @{number}" for number in range(1, count + 1))
    yield "}"


def _numbered_arguments(count: int) -> Iterator[str]:
    yield "// The script's arguments, for scripts that do not require them."
    yield '/** The first argument, or "" if there is none. `argv_2` to `argv_32` are the next. */'
    for number in range(1, max(count, _USUAL_ARGUMENTS) + 1):
        yield f"global argv_{number} = " + (f"@{number}" if number <= count else '""')


def _perf_events() -> Iterator[str]:
    yield '// Perf events by name. `.sample(N)`, `.hz(N)`, `.process("PATH")` or `.counter("NAME")`'
    yield "// may follow."
    for config, (name, meaning) in enumerate(_HARDWARE_EVENTS.items()):
        yield _perf_alias(f"hw.{name}", _HARDWARE, config, meaning)
    for config, (name, meaning) in enumerate(_SOFTWARE_EVENTS.items()):
        yield _perf_alias(f"sw.{name}", _SOFTWARE, config, meaning)
    for (low, cache), (middle, operation), (high, result) in product(
        enumerate(_CACHES), enumerate(_OPERATIONS), enumerate(_RESULTS)
    ):
        what, operations = _CACHES[cache]
        if operation in operations:
            config = low | middle << 8 | high << 16
            meaning = f"{_OPERATIONS[operation]} that {_RESULTS[result]} {what}"
            yield _perf_alias(f"hw_cache.{cache}.{operation}.{result}", _CACHE, config, meaning)


def _perf_alias(name: str, kind: int, config: int, meaning: str) -> str:
    return f"/** {meaning}. */\nprobe perf.{name} = perf.type({kind}).config({config}) {{}}"
