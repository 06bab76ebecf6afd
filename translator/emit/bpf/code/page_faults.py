"""What bpf/values/page_faults.h needs to tell a page that is not resident from a bad address."""

from __future__ import annotations

from contextlib import suppress

from stapy.diagnostics import Span, StapyError
from stapy.emit.bpf.kernel.features import setting_of
from stapy.emit.bpf.plan.unit import BpfUnit


def provide_for_page_faults(unit: BpfUnit, span: Span) -> None:
    """Adds the header and its constants, once. Without the facts, messages allow for either."""
    if "FINDS_ABSENT_PAGES" not in unit.constants:
        unit.headers.add("values/page_faults.h")
        facts = _facts(unit, span)
        unit.constants |= facts | {"FINDS_ABSENT_PAGES": int(bool(facts))}
        if not facts:
            unit.reasons.doubt_absent_pages()


def finds_absent_pages(unit: BpfUnit) -> bool:
    """Whether the unit's handlers can tell a page that is not resident from a bad address."""
    return bool(unit.constants.get("FINDS_ABSENT_PAGES"))


def _facts(unit: BpfUnit, span: Span) -> dict[str, int | str]:
    """The search is a subprogram, which would cost ARMv7 its JIT."""
    from stapy.emit.bpf.kernel.members import member_offset
    from stapy.emit.bpf.kernel.stack_facts import mapping_facts

    features, kernel = unit.options.features, unit.options.target.kernel
    if features.subprograms and features.full_jit:
        with suppress(StapyError):
            facts = mapping_facts(unit, span)
            facts["MM_STRUCT_MMAP_LOCK"] = member_offset("mm_struct.mmap_lock", unit, span)
            if setting_of(kernel, "CONFIG_USERFAULTFD"):
                context = member_offset("vm_area_struct.vm_userfaultfd_ctx", unit, span)
                facts["VM_AREA_STRUCT_VM_USERFAULTFD_CTX"] = context
            return facts
    return {}
