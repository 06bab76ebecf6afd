"""Keeps compiled templates: compiling them takes a third of the time of a small script."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

import jinja2

from stapy.support import store
from stapy.support.code_version import code_version


class CachingLoader(jinja2.FileSystemLoader):
    """A Jinja2 loader that keeps each template's compiled code in stapy's cache."""

    def load(
        self,
        environment: jinja2.Environment,
        name: str,
        globals: MutableMapping[str, Any] | None = None,
    ) -> jinja2.Template:
        source, file, _ = self.get_source(environment, name)
        # The environment's settings and filters are compiled in.
        made_from = (jinja2.__version__, code_version("emit"), name, source)
        code = store.TEMPLATES.value(made_from, lambda: environment.compile(source, name, file))
        return environment.template_class.from_code(environment, code, globals or {})
