"""A kernel that is known from what a running board has said of it, with or without its tree."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from stapy.arch import byte_order
from stapy.arch.architecture import Architecture
from stapy.diagnostics import StapyError
from stapy.errors import MissingHeadersError
from stapy.targets.kernel.tree import Extras, TreeKernel

# Preparing headers for use writes these anew, from the tools at hand.
_ABOUT_THE_TOOLS = re.compile(r"CONFIG_(CC|GCC|CLANG|AS|LD|LLD|PAHOLE|RUSTC?|TOOLS)_\w+")


class Observation(NamedTuple):
    """What a running board has reported about its kernel."""

    board: str
    """What to call it in a message."""
    architecture: Architecture
    release: str
    build_id: bytes | None
    config_text: str | None
    btf: Path | None
    page_size: int | None = None


class ObservedKernel(TreeKernel):
    """The kernel that a board runs. A tree is checked against the board before it is used."""

    def __init__(
        self,
        seen: Observation,
        tree: Path | None = None,
        roots: Iterable[Path] = (),
        extras: Extras | None = None,
    ) -> None:
        super().__init__(tree or Path(os.devnull), roots, seen.build_id, extras)
        self._seen = seen
        self._has_tree = tree is not None

    @cached_property
    def architecture(self) -> Architecture:
        with suppress(OSError):
            text = self._seen.config_text or (self._directory / ".config").read_text("latin-1")
            byte_order.check_config(text, f"the kernel of {self._seen.board}")
        return self._seen.architecture

    @cached_property
    def release(self) -> str:
        return self._seen.release

    @cached_property
    def tree(self) -> Path:
        if not self._has_tree:
            raise self._no_tree(f"there is no tree for the kernel of {self._seen.board}")
        if difference := self._difference_from(TreeKernel(self._directory)):
            raise StapyError(
                "mismatched-kernel",
                f"{self._directory} is not the tree of the kernel that {self._seen.board} runs: "
                + difference,
                hint="boot the board with that tree's kernel, or find the tree of this one; "
                "then add the target again",
            )
        return super().tree

    def _difference_from(self, built: TreeKernel) -> str:
        seen, build_id = self._seen, self.trees_build_id
        if (built.release, built.architecture) != (seen.release, seen.architecture):
            return (
                f"it is for {built.release} on {built.architecture.name}, "
                f"and not {seen.release} on {seen.architecture.name}"
            )
        if build_id and seen.build_id:
            differ = f"its build-id is {build_id.hex()}, and not {seen.build_id.hex()}"
            return differ if build_id != seen.build_id else ""
        page_size = seen.architecture.kernel.page_size(built.config.get)
        if page_size and seen.page_size and page_size != seen.page_size:
            return f"it is not for pages of {seen.page_size >> 10} KB"
        options = {name for name, _ in built.config.items() ^ self.config.items()}
        significant = sorted(name for name in options if not _ABOUT_THE_TOOLS.fullmatch(name))
        return f"they differ in {', '.join(significant[:5])}" if significant else ""

    @cached_property
    def btf(self) -> Path | None:
        return self._seen.btf or (super().btf if self._has_tree else None)

    @property
    def evident_config(self) -> dict[str, str]:
        """The options that the board shows even if it keeps no copy of its configuration."""
        sizes = self._seen.architecture.kernel.page_sizes
        options = [option for option, size in sizes.items() if size == self._seen.page_size]
        return dict.fromkeys([*options, *["CONFIG_DEBUG_INFO_BTF"] * bool(self._seen.btf)], "y")

    @cached_property
    def _config_text(self) -> str:
        if self._seen.config_text is not None:
            return self._seen.config_text
        if self._has_tree:
            return super()._config_text
        raise self._no_tree(f"{self._seen.board} keeps no copy of its kernel's configuration")

    def _no_tree(self, message: str) -> StapyError:
        return MissingHeadersError(
            "missing-kernel-headers",
            message,
            hint=f"add the tree in which {self.release} was built: `stapy target add NAME DIR`",
        )
