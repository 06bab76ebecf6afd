"""CO-RE: facts about the running kernel's members, which libbpf fills in as it loads."""

from __future__ import annotations

from collections.abc import Iterator

from stapy.debuginfo.model.expressions import MemberPath
from stapy.emit.tables import Numbering
from stapy.ir.ops import Constant, Invoke

# libbpf matches members by name and by kind, so these need no more than the kind.
_STAND_INS = {
    "integer": "int",
    "enumeration": "enum {{ sp_enumerator{number} }}",
    "pointer": "void *",
    "record": "struct {{ int member; }}",
}


class Relocations:
    """The members that one object relocates, each with a stand-in type for libbpf to match."""

    def __init__(self) -> None:
        self._paths = Numbering[MemberPath]()

    def fact(self, path: MemberPath, fact: int) -> str:
        """The C expression for one `MemberFact` of a member."""
        member = f"(({_type_name(path, self._paths(path))} *)0)->{'.'.join(path.names)}"
        return f"(s64)__builtin_preserve_field_info({member}, {int(fact)})"

    def asked_by(self, op: Invoke) -> str:
        """The C expression for a call of the primitive `member_fact`."""
        match op.operands:
            case [Constant(bytes() as path), Constant(int() as fact)]:
                return self.fact(MemberPath.parse(path.decode()), fact)
        raise AssertionError("the arguments of member_fact are constants")

    def declarations(self) -> Iterator[str]:
        """For each member, a record that has only that."""
        for path, number in self._paths.items.items():
            *dimensions, kind = path.kind.split("array of ")
            *outer, name = path.names
            member = f"{_STAND_INS[kind].format(number=number)} {name}{'[1]' * len(dimensions)};"
            for holder in reversed(outer):
                member = f"struct {{ {member} }} {holder};"
            if " " in path.record:
                yield f"{_type_name(path, number)} {{ {member} }};"
            else:
                yield f"typedef struct {{ {member} }} {_type_name(path, number)};"


def _type_name(path: MemberPath, number: int) -> str:
    """libbpf ignores what follows three underscores."""
    return f"{path.record}___{number}"
