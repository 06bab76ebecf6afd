"""BTF, and what a script can then do with each type in it."""

import os
import subprocess
import tempfile
from pathlib import Path

from fuzz.translator.promises import MACHINES, check_value_expr, refusal_allowed
from stapy.debuginfo.declarations.btf import Btf
from stapy.debuginfo.model.expressions import Constant, Operand, Register
from stapy.debuginfo.model.locations import InMemory
from stapy.debuginfo.model.types import Record, concrete
from stapy.debuginfo.scopes.data import Data, Memory
from stapy.elf.file import ElfFile

_MACHINE = MACHINES[0]
_PROGRAMS = (
    "struct s { int a : 3; unsigned long b : 40; struct s *c; } v; int f(struct s *p, ...) {}",
    "enum e { a = -1, b }; typedef const enum e t[2][3]; union s { t a; char b[4]; float c; } v;",
    "struct e; struct s { struct { short a; }; struct e *b; void (*c)(); }; void f(struct s p) {}",
    "typedef volatile __int128 t; struct s { t a; long b[1 << 20][1 << 20]; char c[]; } *v;",
)


def seeds():
    with tempfile.TemporaryDirectory() as directory:
        for number, program in enumerate(_PROGRAMS):
            built = Path(directory, f"{number}.o")
            command = ["gcc", "-w", "-gbtf", "-c", "-xc", "-", "-o", built]
            subprocess.run(command, input=program.encode(), check=True)
            yield bytes(ElfFile(built).contents(".BTF"))


def check(data):
    with open(os.memfd_create("btf"), "wb", buffering=0) as file, refusal_allowed():
        file.write(data)
        btf = Btf(Path(f"/proc/self/fd/{file.fileno()}"), _MACHINE.word_size)
        for name in "ste":
            with refusal_allowed():
                _check_type(btf.named("", name), btf.path)
        if prototype := btf.prototype("f"):
            for _, type_ in prototype.parameters[:3]:
                _check_type(type_, btf.path)
        btf.function_names()
        btf.names_after("s")
        check_value_expr(Constant(btf.enumerator("a") or 0), _MACHINE)


def _check_type(type_, path):
    if type_ is None:
        return
    whole = Data("$x", type_, InMemory(Register("rax")), Memory(False, _MACHINE.word_size, path))
    _check_data(whole)
    for name in "abc" if isinstance(concrete(type_), Record) else "a":
        with refusal_allowed():
            _check_data(whole.member(name))


def _check_data(data):
    assert data.type_name
    hash(data.type_identity)
    with refusal_allowed():
        check_value_expr(data.value(), _MACHINE)
    for index in (Constant(1), Operand(0)):
        with refusal_allowed():
            check_value_expr(data.element(index).value(), _MACHINE)
    with refusal_allowed():
        for field in data.rendering(2).fields:
            check_value_expr(field.value, _MACHINE)
