"""The names and types of a tracepoint's arguments, from the cheapest source that has them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from stapy.build.trace_headers import Declared
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.declarations.btf import Btf
from stapy.debuginfo.declarations.type_names import parse_type_name
from stapy.debuginfo.model.functions import FunctionPattern
from stapy.debuginfo.model.types import Layout, Record, Type, concrete
from stapy.errors import NoDwarfError, UnresolvedTypeError
from stapy.probes.binaries import (
    has_dwarf_at_hand,
    has_kernel_dwarf,
    kernel_without_dwarf,
    open_kernel,
    open_modules,
)
from stapy.probes.family import ResolveContext
from stapy.probes.trace.tracepoint_catalogue import Catalogue, Tracepoint

# Since 5.10, each tracepoint has such functions, which take a pointer and then its arguments.
_ITERATOR, _STUB = "__traceiter_", "__probestub_"
_ANNOTATIONS = r"\b(?:const|volatile|__user|__iomem|__rcu|__percpu|__force)\b"


class Signature(NamedTuple):
    """A tracepoint's parameters, each with a function that looks up its type."""

    described_by: Path
    parameters: dict[str, Callable[[], Type]]


def signature_of(tracepoint: Tracepoint, catalogue: Catalogue, around: ResolveContext) -> Signature:
    """Finds a tracepoint's parameters in BTF, DWARF or a header. Raises `NoDwarfError`."""
    if signature := next(filter(None, _attempts(tracepoint, catalogue, around)), None):
        return signature
    raise NoDwarfError(
        "no-debuginfo",
        f"neither BTF, DWARF nor a header describes the arguments of {tracepoint.name}",
        hint="install the kernel's -dbg package, or do without the tracepoint's arguments",
    )


def _attempts(
    tracepoint: Tracepoint, catalogue: Catalogue, around: ResolveContext
) -> Iterator[Signature | None]:
    name, module = tracepoint.name, catalogue.module_of(tracepoint)
    if btf := kernel_without_dwarf(around).btf:
        yield _from_btf(
            btf.extended_by(around.target.kernel.module_file(module)) if module else btf, name
        )
    if tracepoint.is_built_in and has_dwarf_at_hand(around):
        yield _from_dwarf(open_kernel(around), name)
    if declared := catalogue.declared.get(name):
        yield _from_header(declared, around)
    if module and "dwarf" not in around.target.debug_sources.ignored:
        yield _from_dwarf(open_modules(module, around)[module], name)
    elif tracepoint.is_built_in and has_kernel_dwarf(around):
        yield _from_dwarf(open_kernel(around), name)


def _from_btf(btf: Btf | None, name: str) -> Signature | None:
    for function in (_ITERATOR + name, _STUB + name):
        if btf and (found := btf.prototype(function)) and all(dict(found.parameters)):
            return _signature(btf.path, found.parameters)
    return None


def _from_dwarf(program: Binary, name: str) -> Signature | None:
    from stapy.debuginfo.dwarf.variables import FunctionVariables

    for copy in program.functions(FunctionPattern(_ITERATOR + name)):
        if copy.entry is not None and not copy.is_clone:
            with program.decoding():
                variables = FunctionVariables(program, copy, copy.address).by_name.items()
                found = [(n, program.types.of(v.entry)) for n, v in variables if v.is_parameter]
            return _signature(program.debug_file.path, found)
    return None


def _signature(path: Path, parameters: Iterable[tuple[str, Type]]) -> Signature:
    def known(type_: Type) -> Callable[[], Type]:
        return lambda: type_

    return Signature(path, {name: known(type_) for name, type_ in list(parameters)[1:]})


def _from_header(declared: Declared, around: ResolveContext) -> Signature:
    text = re.sub(_ANNOTATIONS, " ", declared.parameters)
    text = re.sub(r"[^,]*\(\s*\*\s*(\w+)\s*\)\s*\([^()]*\)", r"void *\1", text)  # functions
    text = re.sub(r"(\w+)\s*\[[^\]]*\]", r"*\1", text)
    parameters = re.findall(r"(\w[^,]*[\s*])(\w+)\s*(?:,|$)", text)
    return Signature(
        Path(declared.header),
        {name: partial(_type, of, declared.header, around) for of, name in parameters},
    )


def _type(text: str, header: str, around: ResolveContext) -> Type:
    architecture, kernel = around.target.architecture, kernel_without_dwarf(around)
    parsed = parse_type_name(text, architecture)
    spelled = f"{parsed.keyword} {parsed.name}".strip()

    def find() -> Type:
        if found := kernel.declared_near(header, parsed.keyword, parsed.name):
            return found
        raise UnresolvedTypeError(
            "unknown-type",
            f"{header} uses the type '{spelled}', which the kernel's headers do not define",
            hint='write @cast($ARGUMENT, "TYPE", "MODULE") with the module that does',
        )

    def layout() -> Layout:
        record = concrete(find())
        assert isinstance(record, Record)
        return record.layout()

    # A struct's header is compiled only if the script looks inside.
    is_record = parsed.keyword in ("struct", "union")
    named = parsed.built_in or (Record(spelled, cache(layout)) if is_record else find())
    return parsed.build(named, architecture.word_size)
