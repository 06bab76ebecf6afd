"""Wildcards translate for all the programs and libraries of a Debian root, and miss few returns."""

from collections import Counter
from itertools import product

import pytest

from bed import oracle
from bed.counting import addresses_by_counter
from bed.roots import DEBUG_FILES, debian_root
from bed.stage import ARCHITECTURES
from harness.running import AMD64, ARM64, ARMV7, elaborate
from stapy.diagnostics import StapyError

pytestmark = pytest.mark.full

# With their libraries, these have C, C++, Rust and assembly.
PACKAGES = (
    *("bash", "apt", "coreutils", "perl-base", "systemd", "util-linux", "e2fsprogs", "curl"),
    *("nginx", "sqlite3", "libpython3.11-stdlib", "libgtk-3-0", "librsvg2-2", "libflac12"),
)
SCRIPT = """
    global hits
    probe process(@1).function("*") { hits[ppfunc()]++ }
    probe process(@1).function("*").return { hits[ppfunc()]-- }
"""


def elf_files(root):
    """The C library's 250 character set converters are all alike, and would pad the count."""
    for path in sorted(root.rglob("*")):
        is_wanted = not path.is_relative_to(root / DEBUG_FILES) and path.parent.name != "gconv"
        if is_wanted and path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    yield path


def return_probes(path, *options):
    """The addresses of the functions that get one."""
    translation = elaborate(*options, "-e", SCRIPT, path)
    translation.emit()
    counters = addresses_by_counter(translation)
    return [address for each in counters if each.kind == "return" for address in counters[each]]


@pytest.mark.parametrize(
    ("target", "runtime"), [*product((AMD64, ARM64), ("kernel", "bpf")), (ARMV7, "kernel")]
)
def test_every_file_translates_and_few_returns_are_left_out(target, runtime, record_property):
    root = debian_root(ARCHITECTURES[target], PACKAGES, ("libc6-dbg",))
    options = (f"--runtime={runtime}", "--target", target, "--sysroot", root)
    functions, left_out, errors = Counter(), Counter(), {}
    for path in elf_files(root):
        file, name = oracle.File(path, root / DEBUG_FILES), f"/{path.relative_to(root)}"
        wanted = {x for x in file.functions.values() if not x.is_fragment and not x.is_resolver}
        if not wanted:
            continue
        functions[name] = len(wanted)
        try:
            probed = set(map(file.function_around, return_probes(name, *options)))
        except StapyError as error:
            errors[name] = error.diagnostic.code, error.diagnostic.message
        else:
            left_out[name] = len(wanted - probed)

    share = left_out.total() / functions.total()
    record_property(
        "report",
        f"{target}, {runtime}: {left_out.total()} of the {functions.total()} functions "
        f"in {len(functions)} files ({share:.3%}) get no return probe",
    )
    assert errors == {}
    assert len(functions) >= 200
    assert share < 0.005, left_out.most_common(10)
