"""The options of `stapy SCRIPT`, which are stap's and a few more."""

from __future__ import annotations

import getopt
import re
from pathlib import Path

from stapy.diagnostics import StapyError, did_you_mean

USAGE = """\
Usage: stapy [OPTION]... SCRIPT.stp [ARG]...     run a script; - reads it from standard input
       stapy [OPTION]... -e TEXT [ARG]...
       stapy [OPTION]... -l POINT | -L POINT      list probe points; -L with their variables
       stapy --dump-probe-types | --dump-probe-aliases | --dump-functions
       stapy calls -c CMD | profile [-c CMD]      a call tree; sampled stacks or a flame graph
       stapy replay FILE                          print a recording
       stapy target list | fetch | show | add | remove | check
       stapy pack build | show | verify | test | run | matrix | merge | sign | runner
       stapy runner [--target NAME | -a ARCH] [-o FILE]   build the static stapyrun for a board
       stapy completion bash|zsh|fish             print the script that completes these commands

Where it runs:
  --target NAME      a built-in or added target, or a target's file (default: this machine)
  --remote [USER@]HOST[:PORT]  run there, through ssh; may be repeated
  --remote-prefix    start each line of output with the number of its --remote
  --vm               run in QEMU on the target's kernel, without root
  --vm-file PATH     one more file for the guest
  --vm-module NAME   load this module of the target's kernel first
  --vm-cpus N        its CPU count (default 2)
  --vm-arg ARG       one more argument for QEMU
  --vm-kernel-arg ARG  one more argument for its kernel
  --runtime NAME     kernel, bpf, user or auto (default: a run takes user if that will do, and
                     else kernel, or bpf where no module can be built or loaded)
  --bpf              the same as --runtime=bpf
  --bpf-level X.Y    use only the BPF features of Linux X.Y, from 4.19
  --portable         build BPF that runs on any kernel of the architecture that has BTF
  -r TREE|RELEASE    build for this kernel
  -a ARCH            x86_64, arm64 or arm
  -B NAME=VALUE      pass this to kbuild, such as CROSS_COMPILE=arm-linux-gnueabihf-
  --sysroot DIR      where the target's files are

Types, where there is no DWARF:
  --prototypes FILE.h  name and type the arguments of the functions that FILE.h declares
  --without dwarf|btf  do without that description of the kernel, and so without its download

Backtraces:
  -d FILE            unwind and name this program or library too
  --ldd              and the libraries that the probed programs, those of -d and that of -c need
  --all-modules      accepted; the kernel and its modules are always unwound and named

Translating:
  -p N               stop after pass N: 1 parse, 2 elaborate, 3 emit C, 4 compile
  -m NAME            leave NAME.ko in this directory; for BPF, NAME.bpf.o and the executable NAME
  -k                 keep a directory that plain kbuild or make can build
  --sign-key FILE    sign the module with this private key
  --sign-cert FILE   and this certificate, if the key's file does not hold it
  --without uprobe-counter  raise the semaphores of marks as on kernels before 4.20
  -I DIR             look for tapsets in DIR too
  -E TEXT            add this script
  -D NAME=VALUE      set a limit such as MAXACTION, or a macro for embedded C
  -g                 guru mode: allow embedded C, and changes to the probed code's variables
  -u                 do not remove unused code
  -w, -W             show no warnings; stop at any warning
  -v                 say more, and time each pass
  --skip-badvars             use 0 for a $variable that cannot be read
  --suppress-handler-errors  count errors in handlers instead of stopping
  --suppress-time-limits     lift MAXACTION and the overload check; needs -g

Running:
  -c CMD             run CMD, and stop when it ends
  -x PID             make PID the target()
  -o FILE            write the output to FILE, which may have strftime's %
  -S MB[,N]          to FILE.0, FILE.1... of MB megabytes each, and keep only the last N
  -F                 detach, as a flight recorder; without a file, keep the output in memory
  --record FILE      write binary records to FILE, for `stapy replay`
  --output-format text|json  json prints one object a line, with time, CPU, probe and values
  -G NAME=VALUE      set a global, or an array's size with NAME.size=N
  -s MB              buffer this many megabytes of output per CPU
  -T SECONDS         stop after this long
  -t                 report the hits and the time of each probe
  -V, -h             show the version; show this text
"""

SHORT_OPTIONS = "p:d:e:E:I:D:B:G:r:a:m:o:c:x:s:S:T:l:L:vkuwWgtFVh"
_DUMPS = ("probe-types", "probe-aliases", "functions")
LONG_OPTIONS = (
    *("runtime=", "target=", "sysroot=", "vm", "vm-file=", "vm-cpus=", "vm-arg=", "vm-kernel-arg="),
    *("vm-module=", "prototypes=", "without=", *(f"dump-{each}" for each in _DUMPS)),
    *("ldd", "all-modules"),
    *("skip-badvars", "suppress-handler-errors", "suppress-time-limits", "help", "version"),
    *("bpf", "bpf-level=", "portable"),
    *("remote=", "remote-prefix", "sign-key=", "sign-cert=", "record=", "output-format="),
)
_MOST_FILE_MEGABYTES, _MOST_FILES = 1_000_000, 100_000
_BPF_OPTIONS = ("--bpf", "--bpf-level", "--portable")
_RUNTIMES = ("auto", "kernel", "bpf", "user")


class Options:
    def __init__(self, arguments: list[str]) -> None:
        self._given, self.operands = parse_arguments(arguments, SHORT_OPTIONS, LONG_OPTIONS)

        self.wants_help = self._has("-h", "--help")
        self.wants_version = self._has("-V", "--version")
        self.verbosity = len(self._all("-v"))
        self.mutes_warnings = self._has("-w")
        self.stops_at_warnings = self._has("-W")

        self.text = self._one("-e")
        self.more_texts = self._all("-E")
        self.last_pass = self._number("-p", 1, 5) or 5
        self.tapset_directories = [Path(each) for each in self._all("-I")]
        self.defines = self._all("-D")
        self.guru_mode = self._has("-g")
        self.optimizes = not self._has("-u")
        self.is_timed = self._has("-t")
        self.time_limit = self._number("-T", 1, 300_000_000)
        self.skips_bad_variables = self._has("--skip-badvars")
        self.suppresses_errors = self._has("--suppress-handler-errors")
        self.suppresses_time_limits = self._has("--suppress-time-limits")

        self.listed = self._one("-l") if self._has("-l") else self._one("-L")
        self.lists_variables = self._has("-L")
        self.dumped = next((each for each in _DUMPS if self._has(f"--dump-{each}")), None)
        self.prototypes = [Path(each) for each in self._all("--prototypes")]
        self.ignored_sources = {word for each in self._all("--without") for word in each.split(",")}

        self.unwound = self._all("-d")
        self.unwinds_libraries = self._has("--ldd")

        self.is_portable = self._has("--portable")
        self.bpf_level = self._level("--bpf-level")
        implied = "bpf" if self._has(*_BPF_OPTIONS) else "auto"
        self.runtime = self._last("--runtime") or implied
        self.target = self._last("--target")
        self.release = self._last("-r")
        self.architecture = self._last("-a")
        self.make_arguments = self._all("-B")
        self.sysroot = Path(sysroot) if (sysroot := self._last("--sysroot")) else None
        self.module_name = name.removesuffix(".ko") if (name := self._last("-m")) else name
        self.keeps_files = self._has("-k")
        self.signing_key = self._last("--sign-key")
        self.signing_certificate = self._last("--sign-cert")

        self.command = self._one("-c")
        self.process = self._number("-x", 1, (1 << 31) - 1)
        self.output = self._last("-o")
        self.rotation = self._last("-S")
        self.detaches = self._has("-F")
        self.recording = self._last("--record")
        self.output_format = self._last("--output-format") or "text"
        self.report_files: list[str] = []
        """What `stapy calls` or `stapy profile` will write after the run."""
        self.settings = self._all("-G")
        self.buffer_megabytes = self._number("-s", 1, 1024)

        self.remotes = self._all("--remote")
        self.prefixes_remotes = self._has("--remote-prefix")

        self.uses_vm = self._has("--vm")
        self.vm_files = [Path(each) for each in self._all("--vm-file")]
        self.vm_modules = self._all("--vm-module")
        self.vm_cpus = self._number("--vm-cpus", 1, 255) or 2
        self.vm_arguments = self._all("--vm-arg")
        self.vm_kernel_arguments = self._all("--vm-kernel-arg")
        self._check()
        self._check_output()

    @property
    def names_outputs(self) -> bool:
        return bool(self.module_name or self.output or self.recording or self.report_files)

    def _check(self) -> None:
        modes = ("-e", "-l", "-L", *(f"--dump-{each}" for each in _DUMPS))
        if len(given := [mode for mode in modes if self._has(mode)]) > 1:
            raise usage_error(f"{given[0]} and {given[1]} exclude each other", "give only one")
        if unknown := self.ignored_sources - {"dwarf", "btf", "uprobe-counter"}:
            hint = "choose among dwarf, btf and uprobe-counter"
            raise usage_error(f"--without cannot be '{min(unknown)}'", hint)
        for path in self.prototypes:
            if not path.is_file():
                raise usage_error(f"--prototypes {path} is not a file", "name a C header")
        if self.runtime not in _RUNTIMES:
            raise usage_error(
                f"there is no runtime '{self.runtime}'", "choose kernel, bpf, user or auto"
            )
        for option in _BPF_OPTIONS:
            if self._has(option) and self.runtime != "bpf":
                message = f"{option} and --runtime={self.runtime} contradict each other"
                raise usage_error(message, "give only one of them")
        if self.command is not None and self.process:
            raise usage_error("-c and -x both choose the target", "give only one of them")
        if self.mutes_warnings and self.stops_at_warnings:
            raise usage_error("-w and -W contradict each other", "give only one of them")
        if self.suppresses_time_limits and not self.guru_mode:
            raise usage_error("--suppress-time-limits can let a script hang the machine", "add -g")
        if self.uses_vm and self.remotes:
            raise usage_error("--vm and --remote each say where to run", "give only one of them")
        if self.prefixes_remotes and not self.remotes:
            raise usage_error("--remote-prefix is about other machines", "add --remote HOST")
        if self.signing_certificate and not self.signing_key:
            raise usage_error("a certificate alone cannot sign", "add --sign-key FILE")
        if self.uses_vm and self.process:
            raise usage_error("a new guest has no process for -x to name", "start one with -c")
        for option, _ in self._given:
            if option.startswith("--vm-") and not self.uses_vm:
                raise usage_error(f"{option} is about a guest", "add --vm")
        for setting in self.settings:
            if "=" not in setting:
                raise usage_error(f"-G {setting} gives no value", "write -G NAME=VALUE")

    def _check_output(self) -> None:
        check_output_format(self.output_format)
        if self.recording == "":
            raise usage_error("--record names no file", "give it a path")
        if self.recording and (self.output or self.output_format != "text"):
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
        if not self.output and not self.recording:
            raise usage_error("-S is about files", "add -o FILE or --record FILE")

    def _has(self, *names: str) -> bool:
        return any(option in names for option, _ in self._given)

    def _all(self, name: str) -> list[str]:
        return [value for option, value in self._given if option == name]

    def _last(self, name: str) -> str | None:
        return next(reversed(self._all(name)), None)

    def _one(self, name: str) -> str | None:
        if len(self._all(name)) > 1:
            raise usage_error(f"{name} is given more than once", "give it once")
        return self._last(name)

    def _level(self, name: str) -> tuple[int, int] | None:
        if (text := self._last(name)) is None:
            return None
        numbers = re.fullmatch(r"([0-9]{1,4})\.([0-9]{1,4})", text)
        if not numbers or (level := (int(numbers[1]), int(numbers[2]))) < (4, 19):
            raise usage_error(f"{name} cannot be '{text}'", "give a release from 4.19, as X.Y")
        return level

    def _number(self, name: str, least: int, most: int) -> int | None:
        text = self._last(name)
        if text is None:
            return None
        if not (
            text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= most
        ):
            raise usage_error(f"{name} cannot be '{text}'", f"give a number from {least} to {most}")
        return int(text)


def parse_arguments(
    arguments: list[str], short: str, long: tuple[str, ...]
) -> tuple[list[tuple[str, str]], list[str]]:
    try:
        return getopt.gnu_getopt(arguments, short, list(long))
    except getopt.GetoptError as error:
        names = ["--" + name.rstrip("=") for name in long]
        near = did_you_mean("--" + error.opt, names) if len(error.opt) > 1 else ""
        hint = near or "see stapy --help; put -- before a script's argument that starts with -"
        raise usage_error(error.msg, hint) from None


def check_output_format(name: str) -> None:
    if name not in ("text", "json"):
        raise usage_error(f"there is no output format '{name}'", "choose text or json")


def cross_prefix(make_arguments: list[str]) -> str | None:
    settings = dict(each.partition("=")[::2] for each in make_arguments)
    return settings.get("CROSS_COMPILE")


def usage_error(message: str, hint: str) -> StapyError:
    return StapyError("usage", message, hint=hint)
