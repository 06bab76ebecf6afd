"""The files that sites are in or refer to, which a guest or a pack must be given."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stapy.probes.facility_sites import CounterSite, SampleSite
from stapy.probes.sites import ModuleSite, TaskSite, UserObject, UserSite
from stapy.probes.traits import Site


class SiteFile(NamedTuple):
    """A file on this machine that a site needs."""

    host_path: Path
    path: str = ""
    """Where the target has it, unless it is a kernel module."""


def objects_named_by(site: Site) -> Iterator[UserObject]:
    """The programs and libraries whose builds a site relies on."""
    if isinstance(site, UserSite):
        yield site.object
    if isinstance(site, UserSite | SampleSite | CounterSite) and site.executable:
        yield site.executable


def other_files_of(site: Site) -> Iterator[SiteFile]:
    """A site's kernel module, or the program whose processes it chooses."""
    if isinstance(site, ModuleSite) and site.module.host_path:
        yield SiteFile(site.module.host_path)
    elif isinstance(site, TaskSite) and site.selector.host_path:
        yield SiteFile(site.selector.host_path, site.selector.path)
