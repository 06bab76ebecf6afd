"""Context variables yield the values that the program was given, or a clear refusal."""

import re

import pytest

from harness.debuginfo import (
    ARCHITECTURES,
    SOURCES,
    build,
    build_text,
    context,
    evaluate,
    gdb_locates,
    refused,
    resolve,
    running,
    select,
    tool,
)
from stapy.debuginfo.model.expressions import Address, Bits, Constant, Load, Operand, Register
from stapy.debuginfo.model.locations import NotHereError
from stapy.diagnostics import StapyError

BUILDS = [
    *((machine, "gcc", flags) for machine in ARCHITECTURES for flags in ("-O0 -g", "-O2 -g")),
    ("x86_64", "gcc", "-O2 -gdwarf-2 -no-pie"),
    ("x86_64", "gcc", "-O0 -gdwarf-3 -gz -fcf-protection -fstack-protector-all"),
    ("x86_64", "gcc", "-O2 -g -flto"),
    ("x86_64", "gcc", "-O2 -g -gdwarf64 -fpatchable-function-entry=5"),
    ("arm64", "gcc", "-O2 -gdwarf-4 -mbranch-protection=bti -fpatchable-function-entry=2"),
    ("arm64", "gcc", "-O0 -g -no-pie -fpatchable-function-entry=2"),
    ("arm", "gcc", "-O2 -gdwarf-4 -no-pie -marm"),
    ("arm", "gcc", "-O0 -g -marm"),
    ("x86_64", "clang", "-O2 -gdwarf-5"),
    ("arm64", "clang", "-O0 -gdwarf-5"),
    ("arm", "clang", "-O2 -gdwarf-4"),
]
BUILDS += [
    pytest.param(each, marks=pytest.mark.full)
    for machine in ARCHITECTURES
    for compiler in ("gcc", "clang")
    for level, versions in (("-O0", "2345"), ("-O2", "2345"), ("-O1", "4"), ("-Os", "5"))
    for version in versions
    if (each := (machine, compiler, f"{level} -gdwarf-{version}")) not in BUILDS
]

PARAMETERS = {
    "scalars": {
        "tiny": -1,
        "big": -6000000000,
        "small": 65535,
        "yes": 1,
        "mood": -3,
        "high": 0x80000001,
        "negative": -7,
        "huge": 1 - 2**63,
        "flags": 0x80000000,
        "last": -300,
    },
    "members": {
        "shelf->fragile": 1,
        "shelf->discount": -5,
        "shelf->wide": 0xFEDCBA9876,
        "shelf->corner->y": -4,
        "shelf->word": 0x8000BEEF,
        "shelf->second": 0xBE,
        "shelf->grid[1][2]": -6,
        "shelf->label[1]": ord("e"),
        "shelf->mood": -3,
        "shelf->next->discount": 33,
        "shelf[0]->next[0]->next": 0,
        "shelf->secret->answer": 42,
        "shelf->squeezed->odd": -77,
        "shelf->squeezed->low": 21,
        "shelf->squeezed->across": -1234567890123456789,
        "numbers[1]": -20,
        "calls": 40,
        "total": -12,
        "level": 1,
        "the_secret->answer": 42,
    },
    "address_taken": {"first": 11, "spilled": -22},
    "variadic": {"count": 1, "second": -2},
}
RESULTS = {"scalars": -5000000000, "members": -2, "address_taken": 0xFFFFFFFE}


def _build(directory, machine, flags, compiler="gcc"):
    sources = (SOURCES / "variables.c", SOURCES / "elsewhere.c")
    return build(directory / "variables", machine, *flags.split(), *sources, compiler=compiler)


class Specimen:
    def __init__(self, path, machine):
        self.path, self.machine = path, machine
        self.around = context(machine)

    def probe(self, name, *suffixes):
        return resolve(self.path, name, *suffixes, around=self.around)

    def observe(self, matches, look):
        """`look(match, process)` at each hit, by function."""
        with running(self.path, self.machine) as process:
            return {match.function: look(match, process) for match in process.hits(matches)}


@pytest.fixture(scope="module", params=BUILDS, ids=" ".join)
def specimen(request, tmp_path_factory):
    machine, compiler, flags = request.param
    path = _build(tmp_path_factory.mktemp("build"), machine, flags, compiler)
    return Specimen(path, machine)


@pytest.fixture(scope="module")
def optimised(tmp_path_factory):
    return _build(tmp_path_factory.mktemp("build"), "x86_64", "-O2 -g")


def _read(scope, expressions, process):
    return {text: evaluate(select(scope, text).value(), process) for text in expressions}


def _check(specimen, matches, expected):
    """Each function is hit, and has the expected values, but for those that gdb lacks too."""

    def look(match, process):
        for text, value in expected[match.function].items():
            try:
                assert _read(match.scope, [text], process) == {text: value}
            except NotHereError:
                assert not gdb_locates(specimen.path, match.site.address, re.match(r"\w+", text)[0])

    assert specimen.observe(matches, look).keys() == expected.keys()


def test_parameters_members_and_globals(specimen):
    matches = [match for name in PARAMETERS for match in specimen.probe(name)]
    _check(specimen, matches, PARAMETERS)


def test_parameters_at_the_first_instruction(specimen):
    returns = [match for name in PARAMETERS for match in specimen.probe(name, "return")]
    entries = [
        m._replace(site=m.site._replace(on_return=False), scope=m.entry_scope) for m in returns
    ]
    _check(specimen, entries, PARAMETERS)


def test_results(specimen):
    matches = [match for name in RESULTS for match in specimen.probe(name, "return")]
    seen = specimen.observe(matches, lambda m, p: evaluate(m.scope.variable("return").value(), p))
    assert seen == RESULTS


def test_awkward_parameters_are_right_or_refused(specimen):
    expected = {"pair->left": 8, "pair->right": -9, "after": 77}
    (entry,), (exit_,) = specimen.probe("awkward"), specimen.probe("awkward", "return")
    first = exit_._replace(site=exit_.site._replace(on_return=False), scope=exit_.entry_scope)
    right = 0
    with running(specimen.path, specimen.machine) as process:
        for match in process.hits([first, entry]):
            for text, value in expected.items():
                try:
                    assert _read(match.scope, [text], process) == {text: value}
                    right += 1
                except StapyError as error:
                    assert error.diagnostic.code == "unavailable-variable"
    assert right


def test_parameters_of_an_inlined_function(specimen):
    expected = {"buffer[2]": 102, "scaled": 300, "fixed": -9}
    _check(specimen, specimen.probe("nested"), {"nested": expected})


def test_casts_addresses_and_computed_indexes(specimen):
    def look(match, process):
        scope = match.scope
        shelf = evaluate(scope.variable("anything").value(), process)

        def value(value_expr):
            return evaluate(value_expr, process, operands=(shelf, 2))

        for name in ("struct shelf", "shelf", "shelf_t", "const struct shelf *"):
            assert value(scope.cast(Operand(0), name, None).member("discount").value()) == -5
        cast = scope.cast(Operand(0), "shelf_t", f"/no/such/file:{specimen.path}")
        assert value(cast.address()) == value(cast.value()) == shelf > 0
        assert value(select(cast, "->corner->y").address()) == shelf + 8
        assert value(select(cast, "->grid").value()) == shelf + 16
        assert value(select(cast, "->grid[1]").element(Operand(1)).value()) == -6
        assert value(scope.cast(Operand(0), "short", None).element(Constant(4)).value()) == -4
        assert value(scope.variable("numbers").element(Operand(1)).value()) == 30
        return value(scope.program_variable("level@elsewhere.c", None).value())

    assert specimen.observe(specimen.probe("members"), look) == {"members": 20}


def test_a_block_at_the_entry_does_not_hide_a_parameter(tmp_path):
    text = "static volatile long sink; void f(long x) { long y = x; { long x = 7; sink = x + y; } }"
    (match,) = resolve(build_text(tmp_path / "lib.so", text, "-g", "-O2", "-shared"), "f")
    assert match.scope.variable("x").value() == Register("rdi")


def test_lists_of_variables(optimised):
    (entry,) = resolve(optimised, "members")
    assert entry.scope.names("parms") == ["shelf", "numbers", "anything"]
    assert entry.scope.names("locals") == ["calls"]
    assert entry.scope.names("return") == []
    assert resolve(optimised, "members", "return")[0].scope.names("return") == ["return"]
    assert resolve(optimised, "escape", "return")[0].scope.names("return") == []


@pytest.mark.parametrize(
    ("expression", "spelling"),
    [
        ("shelf", "shelf_t*"),
        ("shelf->label", "char const*"),
        ("shelf->grid", "int[2][3]"),
        ("shelf->mood", "enum mood"),
        ("shelf->secret", "struct hidden*"),
        ("anything", "void*"),
    ],
)
def test_type_names(optimised, expression, spelling):
    assert select(resolve(optimised, "members")[0].scope, expression).type_name == spelling


def _is_writable(datum):
    value_expr = datum.value()
    return isinstance(
        value_expr.value if isinstance(value_expr, Bits) else value_expr, Register | Load
    )


def test_only_what_is_stored_looks_writable(optimised):
    scope = resolve(optimised, "members")[0].scope
    assert all(_is_writable(select(scope, text)) for text in ("shelf", "shelf->wide", "total"))
    inlined = resolve(optimised, "nested")[0].scope
    assert not any(_is_writable(inlined.variable(name)) for name in ("scaled", "fixed"))
    assert not _is_writable(select(scope, "shelf->grid"))


@pytest.mark.parametrize(
    ("point", "expression", "code", "phrase"),
    [
        ("members", "shlef", "unknown-variable", "'$shelf'? the variables here are $shelf, $num"),
        ("members", "shelf->lable", "unknown-member", "'label'? its members are fragile, disc"),
        ("members", "anything->x", "unknown-member", "@cast"),
        ("members", "anything[1]", "not-indexable", "void"),
        ("members", "total[1]", "not-indexable", "int"),
        ("members", "shelf->corner", "unreadable-type", "whole struct"),
        ("members", "return", "unknown-variable", ".return"),
        ("with_frame", "buffer[0]", "unavailable-variable", "stack frame"),
        ("members.return", "shelf", "unavailable-variable", "@entry($shelf)"),
        ("escape.return", "return", "unknown-variable", "returns nothing"),
    ],
)
def test_refusals(optimised, point, expression, code, phrase):
    (match,) = resolve(optimised, *point.split("."))
    with refused(code, phrase):
        select(match.scope, expression).value()


def test_refusals_of_addresses_casts_and_globals(optimised):
    scope = resolve(optimised, "members")[0].scope
    with refused("no-address", "bit field"):
        select(scope, "shelf->discount").address()
    with refused("no-address", "not in memory"):
        scope.variable("shelf").address()
    for name in ("struct shelve", "union shelf", "struct", "", "int["):
        with refused("unknown-type"):
            scope.cast(Operand(0), name, None)
    with refused("unknown-variable", "total", "elsewhere.c"):
        scope.program_variable("total@elsewhere.c", None)


def test_names_that_two_other_units_define_differently(tmp_path):
    for name, member in (("a", "int x"), ("b", "long y, x")):
        text = f"struct twin {{ {member}; }}; static struct twin one; void *{name} = &one;"
        (tmp_path / f"{name}.c").write_text(text)
    others = (tmp_path / "a.c", tmp_path / "b.c")
    program = build_text(tmp_path / "main", "int main(void) { return 0; }", "-g", *others)
    scope = resolve(program, "main")[0].scope
    with refused("ambiguous-type", "a.c", "b.c"):
        scope.cast(Operand(0), "struct twin", None)
    with refused("ambiguous-variable", "a.c", "b.c"):
        scope.program_variable("one", None)
    with refused("unknown-variable", "$one"):
        scope.variable("one")
    assert scope.program_variable("one@b.c", None).member("y").type_name == "long int"


@pytest.mark.parametrize("machine", ARCHITECTURES)
def test_a_librarys_variable_is_read_where_the_loader_bound_it(tmp_path, machine):
    text = "int shared = 1; int get(void) { return shared; }"
    library = build_text(tmp_path / "lib.so", text, "-g", "-shared", "-fPIC", architecture=machine)
    (match,) = resolve(library, "get", around=context(machine))
    relocations = tool(machine, "readelf", "-rW", library).splitlines()
    (slot,) = (int(line.split()[0], 16) for line in relocations if " shared" in line)
    word_size = 4 if machine == "arm" else 8
    stored = Load(Load(Address(slot), word_size), 4)
    assert match.scope.variable("shared").value() == Bits(stored, 0, 32, True)
