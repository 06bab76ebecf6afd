"""kbuild's commands for one kernel, recorded once and replayed for each script.

kbuild builds a stub module. Its commands are then replayed on the same stub, and they are trusted
with a script only if the two modules agree.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from stapy.build import features, tools
from stapy.build.cache import Cache, digest
from stapy.build.exports import VERSION_SIZE
from stapy.build.includes import keep_includes, listing_flags
from stapy.build.kbuild import Kbuild, kbuild_file, scratch_directory
from stapy.build.objects import shared_symbols
from stapy.build.options import LONGEST_MODULE_NAME
from stapy.build.sources import write_files
from stapy.diagnostics import Reporter, StapyError
from stapy.elf.file import ElfFile

Command = list[str]

_NAME = "stapy_stub_".ljust(LONGEST_MODULE_NAME, "x")
"""Any real name fits in the place of this one."""
_EXPORTED = (b"ARCH", b"SRCARCH")
"""What make exports to the commands. Debian's objtool is a launcher that chooses by SRCARCH."""
_STUB = {
    "stapy_entry.c": b"""#include <linux/module.h>
static int __init enter(void) { return 0; }
static void __exit leave(void) { }
module_init(enter);
module_exit(leave);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("stapy");
""",
    "stapy_unit.c": b"""void kfree(const void *);
void stapy_unit(void *first, void *second);
void stapy_unit(void *first, void *second) { kfree(first); kfree(second); }
""",
    "Kbuild": kbuild_file(_NAME, ["stapy_entry.c", "stapy_unit.c"], with_warnings=False)
    + b"$(info stapy-directory $(CURDIR))\n"
    + b"".join(b"$(info stapy-exported %s=$(%s))\n" % (name, name) for name in _EXPORTED),
}
_INFORMATION = f"{_NAME}.mod.o"
"""What modpost adds: the module's name, its vermagic and the versions of its imports."""
_COMMON = ".module-common.o"
_WHOLE_PROGRAM_FLAG = re.compile(r"-flto.*|-fsanitize[=-]cfi.*|-fsplit-lto-unit")

# Each stands, in a recorded command, for what differs from one replay to the next.
_WORK, _SOURCE, _OUTPUT, _INPUTS = "<work>", "<source>", "<output>", "<inputs>"


class KbuildCommands:
    """The commands with which kbuild compiles and links a module, to run without make."""

    def __init__(self, kbuild: Kbuild, home: Path) -> None:
        self._kbuild = kbuild
        self._home = home
        recorded = json.loads((home / "commands.json").read_bytes())
        self._directory: str = recorded["directory"]
        self._exported: dict[str, str] = recorded["exported"]
        self._compile: list[Command] = recorded["compile"]
        self._link: list[Command] = recorded["link"]
        self.link_obstacle: str = recorded["link_obstacle"]
        """Why `link` cannot be trusted on this kernel, or "" if it can."""

    @staticmethod
    def key(kbuild: Kbuild) -> str:
        return digest(kbuild.key, _STUB, features.FEATURES)

    @classmethod
    def of(cls, kbuild: Kbuild, cache: Cache, reporter: Reporter) -> KbuildCommands:
        """Returns a kernel's commands, recording them first if they are not in the cache."""

        def fill(home: Path) -> None:
            reporter.progress(f"preparing to build for kernel {kbuild.kernel.release}")
            with scratch_directory(cache.root) as scratch:
                _record(kbuild, scratch, home)

        return cls(kbuild, cache.entry(f"kernel-{cls.key(kbuild)}", fill))

    @property
    def include_path(self) -> list[Path]:
        words = (word for word in self._compile[0] if word[:2] == "-I" and _WORK not in word)
        return [Path(self._directory, word[2:]) for word in words]

    def features_header(self) -> bytes:
        return (self._home / features.HEADER).read_bytes()

    def compile(self, source: Path, output: Path, flags: Sequence[str], module_name: str) -> str:
        """Compiles one file as kbuild would, and returns the compiler's warnings."""
        warnings = ""
        places = {
            _SOURCE: ["-I", str(self._home), *flags, str(source)],
            _OUTPUT: [str(output)],
        }
        for command in self._compile:
            named = [
                word.replace(_NAME, module_name).replace("stapy_unit", source.stem)
                if re.match("-D_*KBUILD_", word)
                else word
                for word in command
            ]
            warnings += self._run(named, places, output.parent)
        return warnings

    def compile_users_c(
        self, source: Path, output: Path, flags: Sequence[str], module_name: str
    ) -> str:
        """Like `compile`, and makes the cache entry of `source` depend on the headers it reads."""
        entry = source.parent
        warnings = self.compile(source, output, [*flags, *listing_flags(entry)], module_name)
        keep_includes(source, self._directory_for(entry))
        return warnings

    def link(self, objects: Sequence[Path], imports: Collection[str], output: Path) -> None:
        """Make the module `output`, which takes its name from that file's."""
        work = output.parent
        parts = {path.name: path.read_bytes() for path in self._home.glob("*.o")}
        information = ElfFile(self._home / _INFORMATION)
        if any(section.name == "__versions" for section in information.sections):
            versions = self._kbuild.exports.versions(imports, self._kbuild.word_size)
            parts[_INFORMATION] = information.with_section("__versions", versions)
        name = output.stem.encode().ljust(len(_NAME), b"\0")
        parts[_INFORMATION] = parts[_INFORMATION].replace(_NAME.encode(), name)
        write_files(work, parts)
        for command in self._link:
            self._run(command, {_INPUTS: list(map(str, objects)), _OUTPUT: [str(output)]}, work)
        for leftover in (*parts, f"{_NAME}.o"):
            (work / leftover).unlink()

    def _run(self, command: Command, places: Mapping[str, list[str]], work: Path) -> str:
        words = [
            filled
            for word in command
            for filled in places.get(word, [word.replace(_WORK, str(work))])
        ]
        return tools.run(words, self._directory_for(work), self._exported).stderr

    def _directory_for(self, work: Path) -> Path:
        return Path(self._directory.replace(_WORK, str(work)))


def _record(kbuild: Kbuild, scratch: Path, home: Path) -> None:
    write_files(scratch, _STUB)
    log = kbuild.make(scratch).replace(str(scratch), _WORK)
    commands = list(_simple_commands(log))
    compile_commands = _compile_commands(commands)
    directory = re.search("^stapy-directory (.*)$", log, re.MULTILINE)
    if not compile_commands or not directory:
        raise StapyError(
            "kbuild-failed",
            f"kbuild for kernel {kbuild.kernel.release} did not show how it compiles",
            hint="leave out any -B that changes what `make V=1` prints",
        )

    include_path = [
        Path(directory[1], word[2:]) for word in compile_commands[0] if word[:2] == "-I"
    ]
    (home / features.HEADER).write_bytes(features.features_header(include_path, kbuild.exports))
    for part in (_INFORMATION, _COMMON):
        if (scratch / part).exists():
            (home / part).write_bytes((scratch / part).read_bytes())

    def save(obstacle: str) -> None:
        recorded = {
            "directory": directory[1],
            "exported": dict(re.findall(r"^stapy-exported (\w+)=(.*)$", log, re.MULTILINE)),
            # With these flags an object is not ELF, and its symbols could not be read.
            "compile": [
                [word for word in command if not _WHOLE_PROGRAM_FLAG.fullmatch(word)]
                for command in compile_commands
            ],
            "link": _link_commands(commands),
            "link_obstacle": obstacle,
        }
        (home / "commands.json").write_text(json.dumps(recorded, indent=1))

    if any(map(_WHOLE_PROGRAM_FLAG.fullmatch, compile_commands[0])):
        save("the kernel uses link-time optimisation")
    else:
        save("")
        save(_compare_replay(KbuildCommands(kbuild, home), scratch))


def _simple_commands(log: str) -> Iterator[Command]:
    for line in log.splitlines():
        if "stapy_" not in line or line.startswith("#"):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";")
        lexer.whitespace_split = True
        lexer.commenters = ""
        command: Command = []
        try:
            for word in (*lexer, ";"):
                if word != ";":
                    command.append(word)
                elif command:
                    yield command
                    command = []
        except ValueError:
            continue  # A message with a lone quotation mark.


def _basename(word: str) -> str:
    return word.rpartition("/")[2].removeprefix("@")


def _steps(commands: list[Command], output: str) -> list[Command]:
    """The command that writes `output`, and objtool's if that then rewrites it."""
    return [
        command
        for command in commands
        if ("-o" in command[:-1] and _basename(command[command.index("-o") + 1]) == output)
        or (_basename(command[0]) == "objtool" and _basename(command[-1]) == output)
    ]


def _generalise(commands: list[Command], places: Mapping[str, str]) -> list[Command]:
    """Put placeholders for these file names, and drop those whose placeholder is empty."""
    return [
        [general for word in command if (general := places.get(_basename(word), word))]
        for command in commands
    ]


def _compile_commands(commands: list[Command]) -> list[Command]:
    places = {"stapy_unit.c": _SOURCE, "stapy_unit.o": _OUTPUT}
    return [
        [word for word in command if not word.startswith("-Wp,-M")]
        for command in _generalise(_steps(commands, "stapy_unit.o"), places)
    ]


def _link_commands(commands: list[Command]) -> list[Command]:
    places = {
        f"{_NAME}.mod": _INPUTS,  # Newer kernels list the objects in this file.
        "stapy_entry.o": _INPUTS,
        "stapy_unit.o": "",
        f"{_NAME}.ko": _OUTPUT,
    }
    return _generalise(_steps(commands, f"{_NAME}.o") + _steps(commands, f"{_NAME}.ko"), places)


def _compare_replay(commands: KbuildCommands, scratch: Path) -> str:
    """Replay the stub's build, and say how the result differs from kbuild's."""
    work = scratch / "replay"
    work.mkdir()
    expected = ElfFile(scratch / f"{_NAME}.ko")
    if any(section.name.startswith("__version_ext") for section in expected.sections):
        return "the kernel uses extended symbol versions"
    try:
        commands.compile(scratch / "stapy_unit.c", work / "stapy_unit.o", (), _NAME)
        objects = [scratch / "stapy_entry.o", work / "stapy_unit.o"]
        commands.link(objects, shared_symbols(expected).needed, module := work / f"{_NAME}.ko")
        replayed = ElfFile(module, module.read_bytes())
    except (tools.ToolFailure, FileNotFoundError):
        return "its commands fail outside make"
    wanted, got = _comparable(expected), _comparable(replayed)
    different = sorted(name for name in wanted | got if wanted.get(name) != got.get(name))
    return f"a replay differs from it in {', '.join(different)}" if different else ""


def _comparable(module: ElfFile) -> dict[str, bytes]:
    sections = {
        each.name: bytes(module.stored_bytes(each) if each.is_stored else each.size)
        for each in module.sections
        if each.is_loaded
    }
    sections.pop(".note.gnu.build-id", None)
    versions = sections.get("__versions", b"")
    entries = (versions[at : at + VERSION_SIZE] for at in range(0, len(versions), VERSION_SIZE))
    return sections | {"__versions": b"".join(sorted(entries))}
