"""The manual's claims that can be run."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from harness.cases import snippets_in
from harness.running import ARM64, STAPY, run_here, run_process
from project.test_architecture import STAGES

ROOT = Path(__file__).parents[2]
_, _, TABLE = (
    (ROOT / "docs/reference/language.md").read_text().partition("## Differences from SystemTap")
)
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
LINK = r'(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]'
# Paths with capitals are patterns, such as `tapsets/NAME/`.
SOURCE = r"`((?:translator|runtime|templates|tapsets|testsuite|examples)/[a-z0-9_./-]*)`"
ROWS = [line.split(" | ") for line in TABLE.splitlines() if line.startswith("| ")][1:]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0].strip("| "))
def test_a_difference_from_systemtap(row):
    _, example, expected, _ = row
    result = run_here("-e", f"global a, s probe oneshot {{ {example.strip('`')} }}")
    if expected.startswith("["):
        assert result.status == 1
        assert expected.strip("[]").encode() in result.stderr
    else:
        assert result.stdout.decode() == expected.strip("`"), result.stderr


def test_the_readme_example(guests):
    result = guests.run(ARM64, ROOT / "examples/writes.stp", "-c", "echo 123456")
    assert re.search(rb"(?m)^echo +1 writes +7 bytes$", result.stdout)


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    for page in set(index.parent.rglob("*.md")) - {index}:
        assert f"({page.relative_to(index.parent)})" in index.read_text()


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(LINK, page.read_text()):
            file = page.parent / name if name else page
            if not file.exists() or (anchor and anchor not in anchors_in(file)):
                broken.append((page.name, name, anchor))
    assert broken == []


def test_every_source_file_that_is_named_exists():
    named = {(page.name, path) for page in PAGES for path in re.findall(SOURCE, page.read_text())}
    assert named
    assert {each for each in named if not (ROOT / each[1]).exists()} == set()


def test_the_architecture_page_lists_the_packages_in_their_order():
    page = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"(?m)^\| `translator/(\w+)/` \|", page) == STAGES


def test_the_excerpts_of_the_architecture_page_are_real(tmp_path):
    def lines_of(text):
        """Addresses, offsets and build-ids change with the kernel's package."""
        return {re.sub(r"\b(0x)?[\da-f]{3,}(UL)?\b", "N", x.strip()) for x in text.splitlines()}

    tour = (ROOT / "docs/architecture.md").read_text().partition("## Extending")[0]
    script, *excerpts = re.findall(r"(?s)```\w*\n(.*?)```", tour)
    (path := tmp_path / "written.stp").write_text(script)
    printed = b""
    for options in (["-p1"], ["-p2"], ["-p3"], ["-p3", "--bpf"]):
        printed += run_process([STAPY, "--target", ARM64, *options, path]).stdout
    assert excerpts
    assert lines_of("".join(excerpts)) - lines_of(printed.decode()) == {"..."}


def test_the_support_table_is_fresh():
    result = run_process([sys.executable, ROOT / "tools/support_table.py"])
    assert result.status == 0, result.stderr.decode()
    assert (ROOT / "docs/reference/support.md").read_bytes() == result.stdout, (
        "run `make reference`"
    )


def test_the_function_reference_is_complete_and_fresh():
    generator = runpy.run_path(ROOT / "tools/function_reference.py")
    tapsets = generator["read_tapsets"]()
    bare = [entry.name for tapset in tapsets for entry in tapset.entries if not entry.meaning]
    assert not bare, "these need a /** comment */"
    is_fresh = (ROOT / "docs/reference/functions.md").read_text() == generator["page"](tapsets)
    assert is_fresh, "run `make reference`"


def test_every_diagnostic_code_is_explained():
    generator = runpy.run_path(ROOT / "tools/diagnostic_reference.py")
    topics, codes = generator["read_topics"](), generator["codes_in"](ROOT / "translator")
    assert generator["faults"](topics, codes) == [], "fix tools/diagnostics.toml"
    is_fresh = (ROOT / "docs/reference/diagnostics.md").read_text() == generator["page"](topics)
    assert is_fresh, "run `make reference`"

    cases = [*snippets_in("refusals.txt"), *snippets_in("warnings.txt")]
    assert {code for case in cases for code in case.code.split()} - {"none"} <= codes
    assert generator["faults"](topics, codes | {"new-code"}) == ["new-code needs an explanation"]
