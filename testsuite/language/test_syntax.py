"""Pass 1: what is accepted, the tree it gives, and what is said about the rest."""

import codecs
import cProfile
import ctypes
import dataclasses
import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from syntax.random_trees import random_file

from stapy.diagnostics import StapyError
from stapy.support.paths import TAPSETS
from stapy.syntax import ast, limits, tables
from stapy.syntax.conditions import compare_versions
from stapy.syntax.parse import Parser
from stapy.syntax.preprocess import Environment
from stapy.syntax.printer import format_file, format_probe_point
from stapy.syntax.source import read_source, source_from_bytes, to_bytes

CONFIG = {
    "CONFIG_A": "y",
    "CONFIG_B": "m",
    "CONFIG_HZ": "250",
    "CONFIG_S": '"text"',
    "CONFIG_X": "0x10",
}
ENVIRONMENT = Environment(
    arguments=(b"5", b"foo", b"a.b"),
    architecture="x86_64",
    runtime="kernel",
    guru_mode=False,
    kernel_release=lambda: "6.1.0-13-amd64",
    kernel_config=lambda: CONFIG,
)


class Warnings(list):
    warn = list.append


def source(text, name="test.stp", **options):
    return source_from_bytes(name, text if isinstance(text, bytes) else to_bytes(text), **options)


def new_parser(*libraries, **changes):
    parser = Parser(ENVIRONMENT._replace(**changes), Warnings())
    for library in libraries:
        parser.add_macro_library(source(library, "library.stpm", is_library=True))
    return parser


def parse(text, *libraries, **changes):
    if isinstance(text, str) and text.startswith("{"):
        text = f"probe begin {text}"
    return new_parser(*libraries, **changes).parse(source(text))


def expression(text, *libraries, **changes):
    (statement,) = parse(f"{{ {text} }}", *libraries, **changes).declarations[0].body.statements
    return statement.expression


def refusal(text, *libraries, **changes):
    with pytest.raises(StapyError) as raised:
        parse(text, *libraries, **changes)
    assert raised.value.diagnostic.hint
    return raised.value.diagnostic


def assert_round_trip(tree):
    assert parse(format_file(tree), guru_mode=True) == tree


# Agreement with SystemTap


def snippets():
    lines = (Path(__file__).parents[1] / "syntax/snippets.txt").read_text().splitlines()
    lines = [line for line in lines if line and not line.startswith("#")]
    for script, outcome in zip(lines[::2], lines[1::2], strict=True):
        yield pytest.param(script, outcome[2], outcome[4:], id=script)


@pytest.mark.parametrize(("script", "verdict", "expected"), list(snippets()))
def test_snippet(script, verdict, expected):
    if verdict == "!":
        assert refusal(script).code == expected
        return
    tree = parse(script)
    assert_round_trip(tree)
    if verdict == "=":
        assert tree == parse(expected)
    else:
        printed = format_file(tree).removeprefix("probe begin" if script[0] == "{" else "")
        assert "".join(printed.split()) == "".join(expected.split())


def test_systemtap_examples_parse_and_round_trip():
    """Needs Debian's systemtap-doc, and systemtap-common for three macro libraries."""
    shared = Path("/usr/share/systemtap")
    theirs = ("prometheus.stpm", "macros.stpm", "linux/json.stpm")
    paths = [TAPSETS / "language/macros.stpm", *(shared / "tapset" / name for name in theirs)]
    libraries = [path.read_text() for path in paths]
    scripts = [
        *(shared / "examples").rglob("*.stp"),
        *Path("/usr/share/doc/systemtap/examples/tutorial").glob("*.stp"),
    ]
    assert len(scripts) > 150

    def parses(script, *arguments):
        parser = new_parser(*libraries, guru_mode=True, arguments=arguments)
        try:
            tree = parser.parse(read_source(script))
        except StapyError:
            return False
        assert_round_trip(tree)
        return True

    # An argument is a number or a probe point.
    choices = [(b"1",) * 9, (b"begin",) * 9, (b"begin", b"end", b"1", b"1")]
    refused = [path.name for path in scripts if not any(parses(path, *each) for each in choices)]
    # SystemTap refuses this one too: it has blanks to be filled in.
    assert refused == ["security-bandaid-template.stp"]


@pytest.mark.parametrize("seed", range(10))
def test_random_trees_survive_printing(seed):
    generator = random.Random(seed)
    for _ in range(30):
        assert_round_trip(random_file(generator))


def test_random_trees_hold_every_kind_of_node():
    generator = random.Random(0)
    files = [random_file(generator) for _ in range(30)]
    made = {type(node) for file in files for top in file.declarations for node in ast.walk(top)}
    kinds = {kind for kind in vars(ast).values() if dataclasses.is_dataclass(kind)}
    assert kinds - made == {ast.Node, ast.Expression, ast.Statement, ast.File}


def test_damaged_scripts_are_parsed_or_refused_with_a_place():
    generator = random.Random(1)
    debris = [*"(){}[]\"'$@*.,;\\", "%(", "%?", "%:", "%)", "%{", "@define", "$1", "if", "in", ""]
    for _ in range(400):
        words = format_file(random_file(generator)).split(" ")
        words[generator.randrange(len(words))] = generator.choice(debris)
        try:
            tree = parse(" ".join(words), guru_mode=True)
        except StapyError as error:
            assert error.diagnostic.span and error.diagnostic.hint
        else:
            assert_round_trip(tree)


def test_grammar_has_no_conflicts():
    generated = tables.generate()
    assert generated.sr_conflicts == generated.rr_conflicts == []
    assert generated.grammar.undefined_symbols() == generated.grammar.find_unreachable() == []


def test_versions_are_ordered_as_by_the_c_library():
    strverscmp = ctypes.CDLL(None).strverscmp
    texts = ["".join(each) for size in range(5) for each in itertools.product("019.", repeat=size)]
    texts += ["6.1.0-13-amd64", "6.1.0-9-amd64", "6.10", "6.1-rc1", "6.1a"]
    for left, right in itertools.product(texts, texts[::3]):
        order = strverscmp(left.encode(), right.encode())
        assert compare_versions(left, right) == (order > 0) - (order < 0), (left, right)


# Values


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'"\a\b\t\n\v\f\r\\\""', b'\a\b\t\n\v\f\r\\"'),
        (r'"\0\18\1011\377\x7\xFf"', b"\0\x018A1\xff\x07\xff"),
        (r'"\x41" "b"', b"Ab"),
        ('"\u00e9\udce9"', b"\xc3\xa9\xe9"),
        ("0777", 511),
        ("0xffffffffffffffff", -1),
        ("9223372036854775808", -(2**63)),
    ],
)
def test_literal(text, value):
    assert expression(text).value == value


@pytest.mark.parametrize("text", [r'"\400"', r'"\x100"', '"a\nb"', "9" * 5000])
def test_bad_literal(text):
    assert refusal(f"{{ {text} }}").code == "syntax"


def test_string_argument_keeps_every_byte():
    value = bytes(range(1, 256)) + b'\\n" $1 %{'
    assert expression("@1", arguments=(value,)).value == value


@pytest.mark.parametrize(
    ("argument", "code"),
    [(b"$1", "syntax"), (b'"open', "syntax"), (b"%{ 1 %}", "needs-guru-mode")],
)
def test_bad_pasted_argument_is_shown_where_it_is_pasted(argument, code):
    diagnostic = refusal("probe begin { x = $1 }", arguments=(argument,))
    assert (diagnostic.code, diagnostic.span.column) == (code, 19)


def test_used_arguments():
    parser = new_parser()
    parser.parse(source("function f() { $2 }", is_library=True))
    parser.parse(source('probe begin { $# @# "$2" %( 1 == 2 %? @3 $9 %) $1 /* $2 */ }'))
    assert parser.used_arguments == {1, 3}


def test_probe_point_text():
    (point,) = parse('probe a("x\\n").b*(0x10)? if (on) {}').declarations[0].points
    assert format_probe_point(point) == 'a("x\\n").b*(16)? if (on)'
    assert format_probe_point(point, with_flags=False) == 'a("x\\n").b*(16)'


# The preprocessor


def test_kernel_is_asked_about_only_when_it_matters():
    def unavailable():
        raise AssertionError("this would start a download")

    script = """probe begin {
      %( runtime == "bpf" && kernel_v > "5" %? %( CONFIG_A == "y" %? a %) %: b %)
      %( arch == "x86*" || CONFIG_A == "y" %? c %)
    }"""
    library = '%( kernel_v > "5" %? @define unused %( 1 %) %)'
    tree = parse(script, library, kernel_release=unavailable, kernel_config=unavailable)
    assert tree == parse("{ b c }")


def test_library_macros():
    library = '%( arch == "arm" %? @define size %( 4 %) %: @define size %( @eight %) %)'
    assert expression("@size", library, "@define eight %( 8 %)").value == 8
    assert expression("@size", library, architecture="arm").value == 4
    assert expression("@define size %( 2 %) @size", library).value == 2
    assert refusal("{ @size }", library, library).code == "duplicate-macro"
    assert refusal("{ @size }", library + " global x").code == "syntax"


def test_macros_stay_in_their_file():
    parser = new_parser()
    parser.parse(source("@define a %( 1 %) probe begin { @a }"))
    with pytest.raises(StapyError) as raised:
        parser.parse(source("probe begin { @a }"))
    assert raised.value.diagnostic.code == "unknown-macro"


@pytest.mark.parametrize(
    ("call", "meaning"),
    [
        ("@choose_defined($a, 1) + 2", "(@defined($a) ? $a : 1) + 2"),
        ('@container_of(p | 1, "t", m)->x', '@cast((p | 1) - &@cast(0, "t")->m, "t")->x'),
        (
            '@module_container_of(p, "k", "t", m)',
            '@cast(p - &@cast(0, "t", "k")->m, "t", "k")',
        ),
        ('@cast_sizeof("t")', '&@cast(0, "t")[1]'),
        ('@cast_module_sizeof("k", "t")', '&@cast(0, "t", "k")[1]'),
        ('@type_defined("t")', '@defined(&@cast(0, "t"))'),
        ('@module_type_defined("k", "t")', '@defined(&@cast(0, "t", "k"))'),
        ('@type_member_defined("t", m)', '@defined(&@cast(0, "t", "kernel")->m)'),
        ("@try_assign(a, $b, 0)", "try { a = $b } catch { a = 0 }"),
        ("@task(t)->mm", '@cast(t, "task_struct", "kernel")->mm'),
        ("@mm(m)", '@cast(m, "mm_struct", "kernel")'),
    ],
)
def test_standard_macro(call, meaning):
    assert parse(f"{{ {call} }}", (TAPSETS / "language/macros.stpm").read_text()) == parse(
        f"{{ {meaning} }}"
    )


def test_error_in_a_macro_leads_back_to_the_call():
    span = refusal(
        "probe begin {\n  @outer\n}", "@define outer %( @bad %)\n@define bad %( ] %)"
    ).span
    trail = span, span.expanded_from, span.expanded_from.expanded_from
    assert list(map(str, trail)) == ["library.stpm:2:16", "library.stpm:1:18", "test.stp:2:3"]


@pytest.mark.parametrize(
    "script",
    ["%{ %}", "function f() %{ %}", "{ %{ 1 %} }", '{ @const("A") }', "{ @kderef(8, a) }"],
)
def test_guru_mode(script):
    assert refusal(script).code == "needs-guru-mode"
    tree = parse(script, guru_mode=True)
    assert new_parser().parse(source(format_file(tree), is_library=True)) == tree


def test_library_macro_lends_its_trust_to_its_own_text_only():
    library = "@define one %( %{ 1 %} %) @define same(x) %( @x %)"
    assert expression("@one", library).code == " 1 "
    assert refusal("{ @same(%{ 1 %}) }", library).code == "needs-guru-mode"


def test_warnings():
    warnings = Warnings()
    Parser(ENVIRONMENT, warnings).parse(source("@define sum %( %) probe a {} /* probe b {}"))
    assert [warning.code for warning in warnings] == ["hidden-operator", "open-comment"]


# Messages


@pytest.mark.parametrize(
    ("script", "place", "message", "hint"),
    [
        ("probe a {\n  x = }", "2:7", "expected an expression, found '}'", "missing"),
        ("probe a { f(1 }", "1:15", "expected ')', ',' or an operator, found '}'", "close the '('"),
        ("probe a {\n  x\n", "2:4", "found the end of the script", "close the '{' of line 1"),
        ("probe a {\nprobe b {}", "2:1", "found the keyword 'probe'", "'}' missing"),
        ("prob a {}", "1:1", "expected a probe, function or global", "mean 'probe'"),
        ("probe a { limit = 1 }", "1:11", "found the keyword 'limit'", "reserved"),
        ("probe a { if x {} }", "1:14", "expected '(', found 'x'", "if (condition)"),
        ("probe a { f(\u201cx\u201d) }", "1:13", "left double quotation mark", 'plain "'),
        ('probe a { f("x\u201d) }', "1:13", "never closed", "right double quotation mark"),
        ("probe a { x \u2013 1 }", "1:13", "en dash (U+2013)", "plain -"),
        ("probe\u00a0a {}", "1:6", "no-break space (U+00A0)", "plain space"),
        (b"probe\xa0a {}", "1:6", "byte 0xA0 (no-break space)", "plain space"),
        ("probe a {\u200b}", "1:10", "zero width space", "invisible"),
        ("probe a { f('x') }", "1:13", "character '", "double quotes"),
    ],
)
def test_syntax_error(script, place, message, hint):
    diagnostic = refusal(script)
    assert (diagnostic.code, str(diagnostic.span)) == ("syntax", f"test.stp:{place}")
    assert message in diagnostic.message
    assert hint in diagnostic.hint


# Files

CLEAN = '# caf\u00e9\nprobe begin {\n  print("a") // done\n}\n'


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("latin-1"),
        CLEAN.encode() + b"# no final newline",
        codecs.BOM_UTF16_LE + CLEAN.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    ],
)
def test_encodings(data, tmp_path):
    (tmp_path / "script").write_bytes(data)
    assert new_parser().parse(read_source(tmp_path / "script")) == parse(CLEAN)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("missing", "unreadable-script"),
        (".", "unreadable-script"),
        ("binary/below", "unreadable-script"),
        ("binary", "binary-script"),
        ("large", "script-too-large"),
    ],
)
def test_unusable_file(name, code, tmp_path):
    (tmp_path / "binary").write_bytes(b"\x7fELF\2\1\1\0")
    (tmp_path / "large").write_bytes(b" " * (limits.SOURCE_BYTES + 1))
    with pytest.raises(StapyError) as raised:
        read_source(tmp_path / name)
    assert raised.value.diagnostic.code == code


def test_table_cache_may_be_missing_corrupt_or_unwritable(tmp_path, monkeypatch):
    def load(cache):
        monkeypatch.setenv("STAPY_CACHE", str(cache))
        return tables.load_tables.__wrapped__().lr_action

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    expected = load(tmp_path)
    (saved,) = (tmp_path / "parser").iterdir()
    saved.write_bytes(saved.read_bytes()[:-9] + b"corrupted")
    assert load(tmp_path) == expected
    assert load(saved / "below-a-file") == expected
    monkeypatch.delattr(tables, "generate")
    assert load(tmp_path) == expected


def test_tables_made_by_one_process_serve_another(tmp_path):
    program = "from language.test_syntax import *; print(format_file(parse('{ a=(b*c)+d }')))"
    for seed in "12":
        settings = {**os.environ, "STAPY_CACHE": str(tmp_path), "PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", program]
        run = subprocess.run(
            command, cwd=Path(__file__).parents[1], env=settings, capture_output=True
        )
        assert b" a = b * c + d;" in run.stdout
        assert run.stderr == b""


# Limits


def doubling_macros(leaf):
    lines = [f"@define m{level + 1} %( @m{level} @m{level} %)" for level in range(60)]
    return f"@define m0 %( {leaf} %) {' '.join(lines)} probe begin {{ @m60 }}"


EXCESSES = {
    "parentheses": ("{ " + "(" * 10_000 + "1" + ")" * 10_000 + " }", "too-deep"),
    "blocks": ("{" * 10_000 + "}" * 10_000, "too-deep"),
    "sum": ("{ " + "1+" * 2_000_000 + "1 }", "too-deep"),
    "sum just too long": ("{ " + "1+" * limits.TREE_DEPTH + "1 }", "too-deep"),
    "negations": ("{ " + "!" * 2_000_000 + "1 }", "too-deep"),
    "members": ("{ $a" + "->b" * 1_000_000 + " }", "too-deep"),
    "else if": ("{ " + "if (a) b else " * 100_000 + "c }", "too-deep"),
    "components": ("probe a" + ".a" * 100_000 + " {}", "too-deep"),
    "braces": ("probe a" + ".{a,b}" * 60 + " {}", "expansion-too-large"),
    "macro calls": ("@define a(x) %( @x %) probe a {" + "@a(" * 500 + ")" * 500 + "}", "too-deep"),
    "macro doubling": (doubling_macros("; " * 50), "expansion-too-large"),
    "macro doubling of nothing": (doubling_macros(""), "expansion-too-large"),
    "macro doubling of a long string": (
        doubling_macros(f'"{"x" * 100_000}"'),
        "expansion-too-large",
    ),
    "macro cycle": ("@define a %( @b %) @define b %( @a %) @a", "recursive-macro"),
    "open conditionals": ("%( 1 == 1 %? " * 10_000, "syntax"),
}


def calls(profile):
    """A measure of work that is the same however busy the host is."""
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("name", EXCESSES)
def test_excess_is_refused_promptly(name):
    script, code = EXCESSES[name]
    with cProfile.Profile() as profile:
        diagnostic = refusal(script)
    assert (diagnostic.code, bool(diagnostic.span)) == (code, True)
    assert calls(profile) < 50 * limits.EXPANDED_TOKENS


def test_depth_just_within_the_limit():
    terms = limits.TREE_DEPTH - 3
    assert sum(1 for _ in ast.walk(expression("+".join("1" * terms)))) == 2 * terms - 1


def test_work_is_linear():
    def work(lines):
        body = "".join(f'if (a[{n}] > $1) printf("%d", {n})\n' for n in range(lines))
        with cProfile.Profile() as profile:
            assert len(parse(f"{{ {body} }}").declarations[0].body.statements) == lines
        return calls(profile)

    assert work(10_000) < 11 * work(1_000)
