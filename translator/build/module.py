"""A script's C, made into a kernel module."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from stapy.build import features, tools
from stapy.build.cache import Cache, digest, explained_file_errors
from stapy.build.errors import check_stack_frames, compile_error, internal_error
from stapy.build.exports import VERSION_SIZE
from stapy.build.includes import INCLUDES
from stapy.build.kbuild import Kbuild, kbuild_file, scratch_directory, warnings_for
from stapy.build.kbuild_commands import KbuildCommands
from stapy.build.linkage import MAIN, ObjectFile, RuntimeArchive
from stapy.build.options import BuildOptions
from stapy.build.signing import signer_for
from stapy.build.sources import EMBEDDED, Runtime, c_files, object_name, script_files, write_files
from stapy.diagnostics import Diagnostic, Reporter
from stapy.errors import NotCompiledError
from stapy.support.paths import RUNTIME
from stapy.targets.target import Target

_PARTS_LIST = "parts.txt"
_EXPORT_SECTIONS = ("___ksymtab", ".export_symbol")


def build_module(
    target: Target,
    sources: Mapping[str, str],
    options: BuildOptions,
    reporter: Reporter,
    *,
    runtime: Path = RUNTIME,
) -> Path:
    """Builds NAME.ko in the cache, signs it if there is a key, and returns its path.

    `sources` has the text of each generated file, by its name.
    """
    options.check()
    with explained_file_errors():
        build = _ModuleBuild(target, sources, options, reporter, runtime)
        _warn_unless_it_can_unload(target, reporter)
        signer = signer_for(target, options.signing_key, options.signing_certificate)
        try:
            module = build.module()
        except NotCompiledError:
            # What does not compile is what one most wants to look at.
            if options.keep_in:
                build.lay_out(options.keep_in, [MAIN])
            raise
        if options.keep_in:
            build.lay_out(options.keep_in, module.with_name(_PARTS_LIST).read_text().split())
        if not signer:
            return module
        reporter.detail(f"signing the module for the certificate in {signer.certificate}")
        return signer.sign(module, build.cache)


def _warn_unless_it_can_unload(target: Target, reporter: Reporter) -> None:
    if "CONFIG_MODULE_UNLOAD" not in target.kernel.config:
        message = (
            f"kernel {target.kernel.release} cannot unload modules, "
            "so each run leaves one behind, idle, until the next boot"
        )
        hint = "build the kernel with CONFIG_MODULE_UNLOAD=y, or use --runtime=bpf"
        reporter.warn(Diagnostic("no-module-unload", message, hint=hint))


class _ModuleBuild:
    def __init__(
        self,
        target: Target,
        sources: Mapping[str, str],
        options: BuildOptions,
        reporter: Reporter,
        runtime: Path,
    ) -> None:
        self._reporter = reporter
        self._kbuild = Kbuild(target, options.make_arguments)
        self._runtime = Runtime(runtime, "core", "module")
        self._files = script_files(sources, options.defines)
        self.cache = Cache(reporter)
        self._key = digest(
            KbuildCommands.key(self._kbuild),
            self._runtime.key,
            self._files,
            options.module_name,
            tools.warning_flags(),
        )
        self._name = options.module_name or f"stapy_{self._key[:16]}"

    def module(self) -> Path:
        return self.cache.entry(f"module-{self._key}", self._fill) / f"{self._name}.ko"

    def lay_out(self, directory: Path, parts: list[str]) -> None:
        """Write all that plain kbuild needs to build the module."""
        # kbuild cannot make NAME.o both from NAME.c and from all the objects together.
        folder = "generated/" if f"{self._name}.c" in self._files else ""
        files = {folder + name: content for name, content in self._files.items()}
        files |= self._runtime.copy(parts)
        files |= {
            "Kbuild": kbuild_file(self._name, c_files(files)),
            "Makefile": self._kbuild.makefile(),
            features.HEADER: self._commands().features_header(),
        }
        write_files(directory, files)

    def _commands(self) -> KbuildCommands:
        return KbuildCommands.of(self._kbuild, self.cache, self._reporter)

    def _fill(self, directory: Path) -> None:
        commands = self._commands()
        write_files(directory, self._files)
        script = [self._compile(commands, directory / name) for name in c_files(self._files)]
        archive = RuntimeArchive(self._runtime, self._kbuild, commands, self.cache, self._reporter)
        parts, imports = archive.resolve(script)
        part_names = [part.source for part in parts]

        module = directory / f"{self._name}.ko"
        if obstacle := commands.link_obstacle or self._need_for_modpost(script, imports):
            self._reporter.detail(f"building with kbuild, because {obstacle}")
            self._run_kbuild(part_names, module)
        else:
            try:
                commands.link([unit.path for unit in (*script, *parts)], imports, module)
            except tools.ToolFailure as failure:
                raise internal_error(failure, module.name) from None

        for path in directory.iterdir():
            if path.name not in (module.name, INCLUDES):
                path.unlink()
        (directory / _PARTS_LIST).write_text("\n".join(part_names))

    def _compile(self, commands: KbuildCommands, source: Path) -> ObjectFile:
        output = source.with_name(object_name(source.name))
        flags = ["-I", str(self._runtime.root), *warnings_for(source.name)]
        compile = commands.compile_users_c if source.name == EMBEDDED else commands.compile
        try:
            warnings = compile(source, output, flags, self._name)
        except tools.ToolFailure as failure:
            raise compile_error(failure, source.name, self._files[source.name]) from None
        check_stack_frames(warnings, source.name)
        return ObjectFile.read(source.name, output)

    def _need_for_modpost(self, script: list[ObjectFile], imports: set[str]) -> str:
        """What makes this module need more from modpost than the stub did, if anything."""
        for symbol in sorted(imports):
            export = self._kbuild.exports.find(symbol)
            if export and not export.is_plain:
                return f"'{symbol}' is in another module or in a namespace"
            if len(symbol) >= VERSION_SIZE - self._kbuild.word_size:
                return f"the name '{symbol}' is very long"
        if any(name.startswith(_EXPORT_SECTIONS) for unit in script for name in unit.section_names):
            return "the embedded C exports a symbol"
        return ""

    def _run_kbuild(self, parts: list[str], module: Path) -> None:
        self._reporter.progress("running kbuild")
        with scratch_directory(self.cache.root) as scratch:
            self.lay_out(scratch, parts)
            self._kbuild.make(scratch)
            module.write_bytes((scratch / module.name).read_bytes())
