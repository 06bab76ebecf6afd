"""Runs the templates of this package."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from stapy.probes.code.patterns import quoted


def render(template: str, **facts: Any) -> str:
    """Fills in one of this package's Jinja2 templates."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=select_autoescape(["svg.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(quoted=_literal, format_for=_format_for)
    return environment.get_template(template).render(facts)


def _literal(text: str) -> str:
    return quoted(text).replace("\n", "\\n")


def _format_for(line: str) -> str:
    """The format with which printf prints a line as it is."""
    return _literal(line.replace("%", "%%") + "\n")
