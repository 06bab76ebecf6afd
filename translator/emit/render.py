"""Runs the templates."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from stapy.emit.c_text import c_number, c_string, name_for_compiler
from stapy.support.paths import TEMPLATES

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **facts: Any) -> str:
    """Fills in one file of templates/."""
    return _environment().get_template(template).render(facts)


def load_templates() -> None:
    """Loads every template now, so that forked processes need not."""
    for name in _environment().list_templates(extensions=["j2"]):
        _environment().get_template(name)


@cache
def _environment() -> Environment:
    from jinja2 import Environment, StrictUndefined

    from stapy.emit.template_loader import CachingLoader

    environment = Environment(
        loader=CachingLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        c_string=c_string,
        name_for_compiler=name_for_compiler,
        c_number=c_number,
        c_hex=lambda number: f"{number:#x}ULL",
        c_string_or_null=lambda text: c_string(text) if text else "NULL",
        c_bool=lambda x: str(bool(x)).lower(),
    )
    return environment
