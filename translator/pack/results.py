"""What came of each cell of a build or a test: as a table, as JSON, and as JUnit XML."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from stapy.diagnostics import Diagnostic
from stapy.pack.manifest import RUNTIMES, Cell, PackedArtifact

OK, FAILED, SKIPPED = "ok", "failed", "skipped"

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Outcome(NamedTuple):
    """The result of building or testing one cell."""

    cell: Cell
    status: str
    seconds: float = 0
    code: str = ""
    """The code of the diagnostic, for a cell that is not OK."""
    messages: str = ""


def table(outcomes: Sequence[Outcome]) -> str:
    """A table of statuses, with a row for each script and a column for each target's runtime."""
    words = {each.cell: each.status.replace(FAILED, "FAILED") for each in outcomes}
    scripts = list(dict.fromkeys(cell.script for cell in words))
    columns = [["script", "", *scripts]]
    for target in sorted({cell.target for cell in words}):
        used = {cell.runtime for cell in words if cell.target == target}
        inner = [
            [runtime, *(words.get(Cell(script, target, runtime), "-") for script in scripts)]
            for runtime in RUNTIMES
            if runtime in used
        ]
        columns.append([target, *side_by_side(inner, " ")])
    return "".join(line.rstrip() + "\n" for line in side_by_side(columns, "   "))


def side_by_side(columns: Sequence[Sequence[str]], gap: str) -> list[str]:
    """Pads each column to one width, and joins them into lines."""
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
    return [gap.join(row) for row in zip(*padded, strict=True)]


def summary(outcomes: Sequence[Outcome]) -> str:
    """The count of each status, such as "5 ok, 1 failed"."""
    counts = Counter(each.status for each in outcomes)
    skipped = f", {counts[SKIPPED]} skipped" if counts[SKIPPED] else ""
    return f"{counts[OK]} ok, {counts[FAILED]} failed{skipped}"


def failures(outcomes: Sequence[Outcome]) -> str:
    """A phrase such as "1 of 6 cells failed"."""
    return f"{sum(each.status == FAILED for each in outcomes)} of {len(outcomes)} cells failed"


def never_taken(artifact: PackedArtifact, taken: PackedArtifact) -> Diagnostic:
    """The warning that stapyrun will always choose `taken` over `artifact`."""
    return Diagnostic(
        "hidden-artifact",
        f"{artifact.cell} will never run: on the same machines, stapyrun takes {taken.target}'s",
        hint="build the script for only one of them, or give each a pack of its own",
    )


def as_json(pack: str, action: str, outcomes: Sequence[Outcome]) -> str:
    """The outcomes as the JSON object that --json prints."""
    cells = [
        {**cell._asdict(), "status": status, "seconds": round(seconds, 3)}
        | {"code": code or None, "messages": messages}
        for cell, status, seconds, code, messages in outcomes
    ]
    is_ok = all(each.status != FAILED for each in outcomes)
    return (
        json.dumps({"pack": pack, "action": action, "ok": is_ok, "cells": cells}, indent=2) + "\n"
    )


def as_junit(pack: str, action: str, outcomes: Sequence[Outcome]) -> str:
    """The outcomes as JUnit XML, with a test suite for each target."""
    root = ElementTree.Element("testsuites", _totals(outcomes), name=f"{pack} {action}")
    for target in sorted({each.cell.target for each in outcomes}):
        own = [each for each in outcomes if each.cell.target == target]
        suite = ElementTree.SubElement(root, "testsuite", _totals(own), name=target)
        for cell, status, seconds, code, messages in own:
            names = {"classname": f"{action}.{target}", "name": f"{cell.script} ({cell.runtime})"}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{seconds:.3f}")
            text = _NOT_IN_XML.sub("?", messages)
            if status != OK:
                tag, first_line = "failure" if status == FAILED else "skipped", text.split("\n")[0]
                ElementTree.SubElement(case, tag, type=code, message=first_line).text = text
            elif text:
                ElementTree.SubElement(case, "system-err").text = text
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _totals(outcomes: Sequence[Outcome]) -> dict[str, str]:
    counts = Counter(each.status for each in outcomes)
    return {
        "tests": str(len(outcomes)),
        "failures": str(counts[FAILED]),
        "errors": "0",
        "skipped": str(counts[SKIPPED]),
        "time": f"{sum(each.seconds for each in outcomes):.3f}",
    }
