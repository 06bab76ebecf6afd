"""A built script, and what it takes to run it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from stapy.options.records import OutputOptions, RunOptions
from stapy.session.command_program import command_file, on_host
from stapy.session.launch import Launch, check_permission, runner_arguments
from stapy.session.translation import Translation, traced_program

if TYPE_CHECKING:
    from stapy.probes.traits import Site


class Artifact:
    """A module, or the executable of the `bpf` or the `user` runtime."""

    def __init__(self, path: Path, translation: Translation) -> None:
        self.path = path
        """Where it is: at first in the cache, which may drop it when it has been idle."""
        self.runtime = translation.backend.name
        self.translation = translation

    @property
    def reads_keys(self) -> bool:
        return any(site.traits.reads_keys for site in self._sites())

    def programs(self) -> list[Path]:
        """The first words of the command: a module needs stapyrun, and the others contain it."""
        return [*self.translation.backend.runners(self.translation.target), self.path]

    def launch(self, run: RunOptions, output: OutputOptions) -> Launch:
        """How to run it on this machine, or in a guest if `run` says so."""
        uses_kernel = self.translation.uses_kernel
        check_permission(run, uses_kernel)
        files = self.programs()
        command = [*map(str, files), *runner_arguments(run, output)]
        if run.vm:
            command, files = self._on_guests_path(command, run), [*files, *self.guest_files(run)]
        return Launch(command, list(map(str, files)), uses_kernel, self.reads_keys)

    def guest_files(self, run: RunOptions) -> list[Path]:
        """The files that a guest needs besides the `programs`."""
        files = [*map(Path, run.vm_files), *self._probed_files()]
        return list(dict.fromkeys([*files, *filter(None, [self._command_file(run)])]))

    def inputs(self, run: RunOptions) -> list[str | Path | None]:
        """The programs that are probed or run, whether or not the translation has read them."""
        import shutil

        program = traced_program(self.translation.board, run)
        here = shutil.which(program) if program else None
        return [*self._probed_files(), here, self._command_file(run) if run.vm else None]

    def _on_guests_path(self, command: list[str], run: RunOptions) -> list[str]:
        """A program that -c names without a directory must be on the guest's $PATH too."""
        has_directory = "/" in (traced_program(self.translation.board, run) or "/")
        if has_directory or (file := self._command_file(run)) is None:
            return command
        return ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', str(file.parent), *command]

    def _sites(self) -> Iterator[Site]:
        return (each.site for probe in self.translation.program.probes for each in probe.placements)

    def _probed_files(self) -> Iterator[Path]:
        from stapy.probes.site_files import objects_named_by, other_files_of

        translation, sysroot = self.translation, self.translation.target.sysroot
        objects = dict.fromkeys(translation.program.located_objects())
        for site in self._sites():
            objects |= dict.fromkeys(objects_named_by(site))
            for host_path, path in other_files_of(site):
                yield (on_host(path, sysroot) if path else None) or host_path
        for each in (*objects, *translation.images.named):
            yield on_host(each.path, sysroot) or each.host_path

    def _command_file(self, run: RunOptions) -> Path | None:
        program, probed = traced_program(self.translation.board, run), list(self._probed_files())
        return command_file(program, self.translation.target, probed) if program else None
