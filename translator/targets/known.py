"""The targets that are at hand, and names that go on meaning the same kernel."""

from __future__ import annotations

from stapy.diagnostics import Reporter, StapyError
from stapy.support.paths import targets_directory
from stapy.targets.debian.builtin import BUILTIN_TARGETS
from stapy.targets.debian.directory import read_manifest
from stapy.targets.debian.fetched import FetchedKernel
from stapy.targets.names import added_names
from stapy.targets.select import select_target
from stapy.targets.target import Target


def known_targets(reporter: Reporter) -> list[Target]:
    """The added targets, and then the built-in ones that are fetched. Nothing is downloaded."""
    targets = []
    for name in (*added_names(), *fetched_names()):
        try:
            targets.append(select_target(reporter, name=name))
        except StapyError as error:
            reporter.detail(f"passing over the target {name}: {error.diagnostic.message}")
    return targets


def fetched_names() -> list[str]:
    """Returns the built-in targets that have been fetched, as NAME or NAME@VERSION."""
    directory = targets_directory()
    return [
        root.name
        for target in BUILTIN_TARGETS
        for root in (directory / target.name, *sorted(directory.glob(f"{target.name}@*")))
        if read_manifest(root)
    ]


def package_version(target: Target) -> str | None:
    """Returns a built-in target's VERSION for NAME@VERSION, fetching it; None for any other."""
    return target.kernel.manifest.version if isinstance(target.kernel, FetchedKernel) else None
