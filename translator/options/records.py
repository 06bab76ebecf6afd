"""The options, as frozen records whose fields all have defaults. `table.py` names their flags."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stapy.diagnostics import StapyError

RUNTIMES = ("kernel", "bpf", "user", "auto")
OLDEST_BPF_LEVEL = (4, 19)
_OPTIONAL_SOURCES = {"dwarf", "btf", "uprobe-counter"}
_MOST_FILE_MEGABYTES, _MOST_FILES = 1_000_000, 100_000


class TargetOptions(NamedTuple):
    """Which machine a script is built for. The default is this one."""

    name: str | None = None
    release: str | None = None
    architecture: str | None = None
    cross_compile: str | None = None
    sysroot: str | Path | None = None


class CompileOptions(NamedTuple):
    """How a script is translated and built."""

    runtime: str = "auto"
    arguments: Sequence[str | int | Path] = ()
    """The script's $1 and @1, and so on."""
    more_scripts: Sequence[str] = ()
    tapset_directories: Sequence[str | Path] = ()
    defines: Sequence[str] = ()
    guru_mode: bool = False
    keep_unused_code: bool = False
    timing: bool = False
    time_limit: int | None = None
    warnings_as_errors: bool = False
    skip_bad_variables: bool = False
    suppress_handler_errors: bool = False
    suppress_time_limits: bool = False

    prototypes: Sequence[str | Path] = ()
    without: Sequence[str] = ()
    unwind_files: Sequence[str | Path] = ()
    unwind_libraries: bool = False

    portable: bool = False
    bpf_level: tuple[int, int] | None = None
    make_arguments: Sequence[str] = ()
    module_name: str | None = None
    signing_key: str | None = None
    signing_certificate: str | None = None

    @property
    def is_for_bpf(self) -> bool:
        return self.runtime == "bpf" or self.portable or self.bpf_level is not None

    def check(self) -> None:
        """Raises a usage error for a value that is unknown, or at odds with another."""
        _check_lists(self)
        if unknown := set(self.without) - _OPTIONAL_SOURCES:
            hint = "choose among dwarf, btf and uprobe-counter"
            raise usage_error(f"--without cannot be '{min(unknown)}'", hint)
        for path in self.prototypes:
            if not Path(path).is_file():
                raise usage_error(f"--prototypes {path} is not a file", "name a C header")
        if self.runtime not in RUNTIMES:
            hint = "choose kernel, bpf, user or auto"
            raise usage_error(f"there is no runtime '{self.runtime}'", hint)
        if self.is_for_bpf and self.runtime not in ("auto", "bpf"):
            option = "--portable" if self.portable else "--bpf-level"
            message = f"{option} and --runtime={self.runtime} contradict each other"
            raise usage_error(message, "give only one of them")
        if self.bpf_level and tuple(self.bpf_level) < OLDEST_BPF_LEVEL:
            raise usage_error(f"bpf_level cannot be {self.bpf_level}", "give a release from 4.19")
        if self.suppress_time_limits and not self.guru_mode:
            raise usage_error("--suppress-time-limits can let a script hang the machine", "add -g")
        if self.signing_certificate and not self.signing_key:
            raise usage_error("a certificate alone cannot sign", "add --sign-key FILE")


class RunOptions(NamedTuple):
    """What a script traces, and whether it runs here or in a guest."""

    command: str | Sequence[str | Path] | None = None
    """A line that may have shell syntax, or the program and its arguments."""
    process: int | None = None
    settings: Sequence[str] = ()
    buffer_megabytes: int | None = None

    vm: bool = False
    vm_files: Sequence[str | Path] = ()
    vm_modules: Sequence[str] = ()
    vm_cpus: int = 2
    vm_arguments: Sequence[str] = ()
    vm_kernel_arguments: Sequence[str] = ()

    @property
    def command_line(self) -> str | None:
        if self.command is None or isinstance(self.command, str):
            return self.command
        import shlex

        return shlex.join(map(str, self.command))

    def check(self) -> None:
        """Raises a usage error for a value that is malformed, or at odds with another."""
        _check_lists(self)
        if isinstance(self.command, Path):
            raise usage_error("command cannot be a path alone", "put it in a list")
        if self.command is not None and self.process:
            raise usage_error("-c and -x both choose the target", "give only one of them")
        if self.vm and self.process:
            raise usage_error("a new guest has no process for -x to name", "start one with -c")
        for setting in self.settings:
            if "=" not in setting:
                raise usage_error(f"-G {setting} gives no value", "write -G NAME=VALUE")


class OutputOptions(NamedTuple):
    """What the command does with a run's output, and how much it says itself."""

    file: str | None = None
    rotation: str | None = None
    detaches: bool = False
    recording: str | None = None
    output_format: str = "text"
    report_file: str | None = None
    """What `stapy calls` or `stapy profile` will write after the run."""
    verbosity: int = 0
    mutes_warnings: bool = False

    def check(self) -> None:
        """Raises a usage error for a value that is malformed, or at odds with another."""
        if self.output_format not in ("text", "json"):
            message = f"there is no output format '{self.output_format}'"
            raise usage_error(message, "choose text or json")
        if self.recording == "":
            raise usage_error("--record names no file", "give it a path")
        if self.recording and (self.file or self.output_format != "text"):
            hint = "give -o or --output-format to `stapy replay`"
            raise usage_error("--record writes no text or JSON", hint)
        if self.rotation is None:
            return
        numbers = re.fullmatch(r"([0-9]{1,9})(?:,([0-9]{1,9}))?", self.rotation)
        if not numbers or not (
            1 <= int(numbers[1]) <= _MOST_FILE_MEGABYTES
            and 1 <= int(numbers[2] or 1) <= _MOST_FILES
        ):
            raise usage_error(
                f"-S cannot be '{self.rotation}'",
                f"give megabytes from 1 to {_MOST_FILE_MEGABYTES}, and perhaps a comma and a count "
                f"of files from 1 to {_MOST_FILES}",
            )
        if not self.file and not self.recording:
            raise usage_error("-S is about files", "add -o FILE or --record FILE")


class Invocation(NamedTuple):
    """All that a command line says about a script."""

    target: TargetOptions = TargetOptions()
    compile: CompileOptions = CompileOptions()
    run: RunOptions = RunOptions()
    output: OutputOptions = OutputOptions()

    text: str | None = None
    script_file: str | None = None
    last_pass: int = 5
    keeps_files: bool = False
    remotes: Sequence[str] = ()
    prefixes_remotes: bool = False

    listed: str | None = None
    lists_variables: bool = False
    dumped: str | None = None

    @property
    def script(self) -> str | Path | None:
        """Its text or its file, as a session takes them."""
        return self.text if self.script_file is None else Path(self.script_file)

    @property
    def names_outputs(self) -> bool:
        output = self.output
        return any((self.compile.module_name, output.file, output.recording, output.report_file))


def _check_lists(options: CompileOptions | RunOptions) -> None:
    """A string is a sequence too, and would be taken letter by letter."""
    for field, default in options._field_defaults.items():
        if default == () and isinstance(value := getattr(options, field), str | Path):
            raise usage_error(f"{field} takes a list", f"write {field}=[{value!r}]")


def usage_error(message: str, hint: str) -> StapyError:
    """Returns the error, with the code `usage`, for options that are wrong."""
    return StapyError("usage", message, hint=hint)
