"""The files of `procfs` probes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from stapy.emit.engine import Engine, Placed, Plan, Subsystem
from stapy.probes.facility_sites import FileSite


class File(NamedTuple):
    """A struct sp_file, which serves all the sites with its path."""

    number: int
    mode: int = 0
    size: int = 0


class FileTables(NamedTuple):
    """`sp_file_sites`, `sp_files` and `sp_file_directories`."""

    sites: Sequence[Placed[FileSite]]
    files: dict[str, File]
    directories: list[str]
    """Each comes before those inside it."""
    template: str = "engines/procfs.c.j2"


class ProcfsFiles(Engine[FileSite]):
    """Makes a file for each path, and the directories that lead to it."""

    def plan(self, placements: Sequence[Placed[FileSite]]) -> Plan:
        files: dict[str, File] = {}
        for site in (each.site for each in placements):
            number, mode, size = files.get(site.path, File(len(files)))
            files[site.path] = File(number, mode | site.mode, max(size, site.size))
        parents = {each for path in files for each in PurePosixPath(path).parents[:-1]}
        tables = FileTables(placements, files, [str(each) for each in sorted(parents)])
        return Plan(Subsystem.FILES, tables, families=["file"])
