"""Where a probe would never fire, or would harm the program. The kernel accepts all of these."""

from __future__ import annotations

from stapy.debuginfo.binary import Binary
from stapy.debuginfo.code.displacing import can_probe
from stapy.debuginfo.processors.instructions import LONGEST_INSTRUCTION
from stapy.diagnostics import StapyError
from stapy.elf.go import is_go
from stapy.probes.code.prober import Obstacle
from stapy.probes.family import ResolveContext
from stapy.probes.sites import UserSite


def thumb_obstacle(program: Binary) -> Obstacle:
    """For Thumb code, where the runtime has no traps of its own."""
    predicate = "Thumb code, which the kernel's uprobes cannot take"
    hint = f"{program.why_no_traps}; or build it with -marm, or probe its callers' stubs with .plt"
    return Obstacle("thumb-code", predicate, hint)


def obstacle_at(program: Binary, address: int) -> Obstacle | None:
    """Why neither a trap nor a uprobe can take the instruction at `address`, or None if one can."""
    if can_probe(program, address):
        return None
    if program.takes_traps:
        return _trap_obstacle(program, address)
    if program.is_thumb(address):
        return thumb_obstacle(program)
    code = program.file.code(address, LONGEST_INSTRUCTION)
    instruction = program.instructions.uprobe_obstacle(code)
    return Obstacle(
        "unprobeable-instruction",
        f"entered at {instruction}, which the kernel's uprobes cannot take",
        "build it with -fpatchable-function-entry=1, or probe a function that calls it",
    )


def _trap_obstacle(program: Binary, address: int) -> Obstacle | None:
    from stapy.debuginfo.code.trap_places import UnmovableError, relocated_at

    try:
        relocated_at(program, address)
    except UnmovableError as instruction:
        predicate = f"entered at {instruction}, which cannot make way for a probe"
        return Obstacle("unprobeable-instruction", predicate, "probe a line next to it")
    return None


def unless_served(site: UserSite, context: ResolveContext) -> Obstacle | None:
    """What keeps uprobes from a site, unless another engine takes it."""
    return None if site.why_no_uprobe and context.has_engine(site) else site.why_no_uprobe


def probed_instead(program: Binary, address: int) -> int:
    """`address`, or a later one at which a handler sees the same."""
    if can_probe(program, address) or program.is_thumb(address):
        return address
    if not (function := program.symbols.function_holding(address)):
        return address
    code = program.file.code(function.address, function.size)
    return address + program.instructions.entry_detour(code, address - function.address)


def refuse_stack_based_go(program: Binary) -> None:
    """Raises `unsafe-return` for a Go program that keeps its goroutine in no known register."""
    if is_go(program.file) and not (program.go.code and program.architecture.go.goroutine):
        raise StapyError(
            "unsafe-return",
            f"{program} is 32-bit Go code, or from before Go 1.18, so a return cannot be matched "
            "with its call once the stack has moved",
            hint="probe the lines of the function's return statements with .statement",
        )
