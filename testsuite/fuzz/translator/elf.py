"""A whole program: its marks, functions and variables, and the tables that handlers search."""

import subprocess
import tempfile
from array import array
from pathlib import Path

from fuzz.translator.promises import MACHINES, check_value_expr, refusal_allowed
from harness.running import Recorder
from stapy.debuginfo.binary import Binary
from stapy.debuginfo.model.functions import FunctionPattern
from stapy.debuginfo.scopes.scope import FunctionScope, ReturnScope
from stapy.debuginfo.unwind.runtime_tables import image_of
from stapy.elf.file import ElfFile
from stapy.elf.usdt_notes import marks_in

_PROGRAM = b"""
#include <sys/sdt.h>
struct s { struct s *next; enum { x, y } kind : 2; };
int outer(char *);
static int kind(struct s *s) { return s->next ? s->kind : outer(0); }
int inner(int n, struct s *s) { char room[n]; STAP_PROBE1(a, b, n); return outer(room) + kind(s); }
"""
_MOST_SITES = 6
_SMALL = "-O1 -shared -nostdlib -Wl,--build-id=none,-z,noseparate-code,-z,norelro"


def seeds():
    with tempfile.TemporaryDirectory() as directory:
        built = Path(directory, "library")
        for compiler in ("gcc -gdwarf-5", "gcc -gdwarf-4", "clang-19 -gdwarf-5"):
            command = [*compiler.split(), *_SMALL.split(), "-xc", "-", "-o", built]
            subprocess.run(command, input=_PROGRAM, check=True, cwd="/")
            yield built.read_bytes()


def check(data):
    with refusal_allowed():
        program = Binary(ElfFile(Path("/library"), data), MACHINES[0], Recorder())
        with program.decoding():
            marks_in(program.file)
        image = image_of(program, ("frames", "symbols", "lines"))
        for name in ("row_starts", "symbol_starts", "line_starts"):
            starts = list(array("I", image.tables[name]))
            assert starts == sorted(starts), name
        for copy in program.functions(FunctionPattern("*"))[:_MOST_SITES]:
            for site in [copy, *program.statements(copy)][:_MOST_SITES]:
                _check_variables(FunctionScope(program, None, site, site.body_address))
            _check_variables(ReturnScope(program, None, copy, copy.address))


def _check_variables(scope):
    for kind in ("parms", "locals", "return"):
        with refusal_allowed():
            for name in scope.names(kind):
                with refusal_allowed():
                    for field in scope.variable(name).rendering(2).fields:
                        check_value_expr(field.value, MACHINES[0])
