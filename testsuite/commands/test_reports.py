"""The formats of `stapy calls` and `stapy profile`, from lines such as their scripts print."""

import gc
import json
import os
import tracemalloc
from itertools import chain
from xml.etree import ElementTree

import pytest

from harness.browser import opened_page
from harness.reports import report, trees
from stapy.diagnostics import StapyError
from stapy.report.formats import CALL_FORMATS, formats_for, write_report

ODD = """a<b>&amp;"c"'d']]></text><script>x=1</script>"""
# Each function is entered at its address, and returns 8 bytes further on.
ADDRESSES = {"main": 0x100, "foo": 0x200, "bar": 0x300, ODD: 0x400}


def header(depth=0, least_ns=0):
    lines = ["stapy-calls 1", f"program 0 /bin/{ODD}", f"filter {depth:x} {least_ns:x}"]
    for name, at in ADDRESSES.items():
        lines += [f"function {at:x} user - 0 {name}", f"site {at:x} e {at:x} 0 0"]
        lines += [f"site {at + 8:x} r {at:x} 0 0"]
    return [f"{line}\n".encode() for line in (*lines, "records")]


def records(steps):
    """A step is a time in microseconds, and the function that is entered or None for a return."""
    stack = []
    for number, (time, name) in enumerate(steps, 1):
        stack += [name] * bool(name)
        pc, sp = ADDRESSES[stack[-1]] + 8 * (not name), 0x10000 - 16 * len(stack)
        yield f"u 7 7 {number:x} {1000 * time:x} {pc:x} {sp:x} 0 0 \n".encode()
        del stack[len(stack) - (not name) :]
    yield f"q 7 7 {number + 1:x} {1000 * time:x}\n".encode()
    yield b"end\n"


STEPS = [
    *((0, "main"), (10, "foo"), (15, "foo"), (20, "bar"), (22, None), (30, None), (60, None)),
    *((60, ODD), (90, None), (90, "bar"), (95, None), (100, None)),
]


def trace(without=(), **filters):
    kept = (line for number, line in enumerate(records(STEPS)) if number not in without)
    return b"".join([*header(**filters), *kept])


def test_tree():
    assert report(trace()).splitlines() == [
        "# DURATION     THREAD    FUNCTION",
        "            [      7] | main() {",
        "            [      7] |   foo() {",
        "            [      7] |     foo() {",
        "   2.000 us [      7] |       bar();",
        "  15.000 us [      7] |     } /* foo */",
        "  50.000 us [      7] |   } /* foo */",
        f"  30.000 us [      7] |   {ODD}();",
        "   5.000 us [      7] |   bar();",
        " 100.000 us [      7] | } /* main */",
    ]


def test_a_summary_counts_the_time_of_recursion_once():
    assert [line.split() for line in report(trace(), "summary").splitlines()[1:]] == [
        ["1", "100.000", "us", "15.000", "us", "main"],
        ["2", "50.000", "us", "48.000", "us", "foo"],
        ["1", "30.000", "us", "30.000", "us", ODD],
        ["2", "7.000", "us", "7.000", "us", "bar"],
    ]


def test_folded_stacks_weigh_their_own_nanoseconds():
    assert report(trace(), "folded").splitlines() == [
        "main 15000",
        f"main;{ODD.replace(';', ':')} 30000",
        "main;bar 5000",
        "main;foo 35000",
        "main;foo;foo 13000",
        "main;foo;foo;bar 2000",
    ]


def test_chrome_events():
    events = json.loads(report(trace(), "chrome"))["traceEvents"]
    assert [(e["ts"], e["name"] if e["ph"] == "B" else None) for e in events] == STEPS
    assert {(each["pid"], each["tid"]) for each in events} == {(7, 7)}


def test_filters_give_what_they_hide_to_the_caller():
    assert trees(report(trace(depth=2))) == [
        ["main() {", "  foo();", f"  {ODD}();", "  bar();", "} /* main */"]
    ]
    assert report(trace(least_ns=30_000), "folded").splitlines()[::2] == [
        "main 20000",
        "main;foo 50000",
    ]


def test_a_loss_is_marked_in_place_in_every_format():
    lossy = trace(without=(4, 5, 6, 7))
    assert trees(report(lossy)) == [
        [
            *("main() {", "  foo() {", "    foo() {", "      bar() {"),
            "        /* 4 records lost */",
            *("      } /* bar: return lost */", "    } /* foo: return lost */"),
            *("  } /* foo: return lost */", "  bar();", "} /* main */"),
        ]
    ]
    assert "main;foo;foo;bar;[records lost] 1\n" in report(lossy, "folded")
    for format in ("summary", "svg", "chrome"):
        assert "4 records lost" in report(lossy, format)
    assert "  /* the thread's last records lost */" in trees(report(trace(without=(11, 12))))[0]


@pytest.mark.parametrize("format", CALL_FORMATS)
def test_a_trace_may_be_cut_anywhere(format):
    whole = trace()
    for length in range(len(header()[0]), len(whole), 97):
        text = report(whole[:length], format)
        assert "cut short" in text or format == "folded"
        if format == "chrome":
            phases = [each["ph"] for each in json.loads(text)["traceEvents"]]
            assert phases.count("B") == phases.count("E")


@pytest.mark.parametrize(
    ("text", "format", "code"),
    [
        (b"hello\n", None, "no-report"),
        (b"stapy-calls 3\n", None, "report-version"),
        (b"stapy-profile 1\n", "tree", "usage"),
        (b"".join(header()) + b"u 7 7 1 0 999 0 0 0 \n", None, "bad-report"),
        (b"".join(header()) + b"what\n", None, "bad-report"),
    ],
)
def test_what_is_no_trace_is_refused(text, format, code):
    with pytest.raises(StapyError) as refusal:
        report(text, format)
    assert refusal.value.diagnostic.code == code
    assert bool(formats_for(text.splitlines(keepends=True)[0])) == (code != "no-report")


@pytest.mark.parametrize("format", ["tree", "summary", "folded", "chrome"])
def test_memory_does_not_grow_with_the_records(format):
    def peak(rounds):
        steps = chain([(0, "main")], (step for _ in range(rounds) for step in STEPS[1:-1]))
        with open(os.devnull, "wb") as output:
            tracemalloc.start()
            write_report(chain(header(), records(steps)), format, output)
            used = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return used

    gc.disable()  # as in the command
    try:
        assert peak(300) < peak(30) + 10_000
    finally:
        gc.enable()


def sample(program, kernel, user):
    frames = [f" 0x1 : {name}+0x1/0x9 [{file}]\n" for name, file in (*kernel, *user)]
    frames.insert(len(kernel), "user\n")
    return "".join([f"sample 0 {program}\n", *frames, ". 0\n"])


PROFILE = "".join(
    [
        f"stapy-profile 1\n{ODD}\n",
        sample("shop", [("vfs_read", "kernel")], [("read", "/lib/c.so"), ("main", "/shop")]) * 2,
        sample("shop", [], [("_ZN4shop3BoxIiE3getEv", "/shop"), ("main", "/shop")]) * 4,
        sample(ODD, [], [(f"{ODD}\x1b", "/x"), (f"{ODD}\x1b", "/x")]),
        "sample 1 sh\nuser\n 0x5 [/bin/dash+0x5/0x90]\n. 1\n",
        "end 10\n",
    ]
).encode()


def test_profile_as_folded_stacks():
    odd = ODD.replace(";", ":")
    assert report(PROFILE, "folded").splitlines() == [
        "[samples lost] 2",
        f"{odd};{odd}\\x1b;{odd}\\x1b 1",
        "sh;[dash] 1",
        "shop;main;read;vfs_read_[k] 2",
        "shop;main;shop::Box<int>::get 4",
    ]


def test_the_parts_of_two_samples_never_make_one_stack():
    def frame(name):
        return f" 0x1 : {name}+0x1/0x9 [/shop]\n"

    starts = [f"sample {cpu} shop\nuser\n{frame(f'inner{cpu}')}" for cpu in (0, 1)]
    ends = [f"{frame(f'outer{cpu}')}. {cpu}\n" for cpu in (0, 1)]
    lines = ["stapy-profile 1\nshop\n", *starts, *ends, *starts, *reversed(ends), "end 4\n"]
    assert report("".join(lines).encode(), "folded") == "[samples lost] 3\nshop;outer1;inner1 1\n"


def test_profile_as_a_summary():
    rows = [line.split() for line in report(PROFILE).splitlines()]
    assert rows[2] == ["40.0%", "40.0%", "4", "shop::Box<int>::get"]
    assert ["0.0%", "60.0%", "0", "main"] in rows
    assert ["10.0%", "10.0%", "1", f"{ODD}\\x1b"] in rows
    assert rows[-1] == ["#", "2", "samples", "lost"]


def test_a_summary_totals_the_unnamed_code_of_a_stripped_program():
    """Those frames are `[dash]`, and so is a sample of `dash` that has no frame at all."""
    unnamed = " 0x5 [/bin/dash+0x5/0x90]\n"
    stacks = [unnamed * 2, " 0x1 : read+0x1/0x9 [/lib/c.so]\n" + unnamed, ""]
    samples = "".join(f"sample 0 dash\nuser\n{each}. 0\n" for each in stacks)
    lines = f"stapy-profile 1\ndash\n{samples}{sample('dash', [], [('f', '/lib/c.so')])}end 4\n"
    assert report(lines.encode()).splitlines()[2].split() == ["50.0%", "75.0%", "2", "[dash]"]


@pytest.mark.parametrize("lines", [trace(), PROFILE], ids=["calls", "profile"])
def test_names_are_text_in_a_flame_graph(lines):
    graph = ElementTree.fromstring(report(lines, "svg"))
    assert ODD in [each.text for each in graph.findall(".//{*}text")]
    assert len(graph.findall(".//{*}script")) == 1


def test_zoom_search_and_reset_in_a_browser(tmp_path):
    (path := tmp_path / "graph.svg").write_text(report(trace(), "svg"))

    def frames():
        """The name, width in percent, middle and colour of each that is drawn."""
        return page.evaluate("""[...document.querySelectorAll("#frames rect")].flatMap((rect) => {
            const box = rect.getBoundingClientRect();
            const whole = document.querySelector("#frames rect").getBoundingClientRect();
            return box.width ? [[rect.nextSibling.textContent, Math.round(100 * box.width / whole.width),
                [box.x + box.width / 2, box.y + box.height / 2], getComputedStyle(rect).fill]] : [];
        })""")  # noqa: E501

    def click_on(control):
        box = page.evaluate(
            f'document.getElementById("{control}").getBoundingClientRect().toJSON()'
        )
        page.click(box["x"] + 5, box["y"] + 5)

    def text_of(element):
        return page.evaluate(f'document.getElementById("{element}").textContent')

    with opened_page(path) as page:
        at_first = frames()
        assert [(name, width) for name, width, *_ in at_first] == [
            *(("all", 100), ("main", 100), (ODD, 30), ("bar", 5)),
            *(("foo", 50), ("foo", 15), ("bar", 2)),
        ]
        page.point_at(*at_first[2][2])
        assert text_of("details") == f"{ODD} (30.000 us, 30.00%)"

        page.click(*at_first[4][2])
        zoomed = [("all", 100), ("main", 100), ("foo", 100), ("foo", 30), ("bar", 4)]
        assert [(name, width) for name, width, *_ in frames()] == zoomed
        click_on("reset")
        assert frames() == at_first

        for wanted, names, share in (("FOO", ["foo"] * 2, 50), ('<b>&amp;"', [ODD], 30)):
            click_on("search")
            page.type(wanted)
            assert [each[0] for each in frames() if each not in at_first] == names
            assert text_of("matched") == f"Matched: {share}.0%"
            click_on("reset")
        assert (frames(), text_of("matched")) == (at_first, "")
        assert page.evaluate("typeof x") == "undefined"
        # A long heading must not show through the share that matched.
        style = 'getComputedStyle(document.getElementById("controls"))'
        assert page.evaluate(f"{style}.backgroundColor") == "rgb(252, 252, 250)"
