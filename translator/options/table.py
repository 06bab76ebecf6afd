"""The options of `stapy SCRIPT`, which are stap's and a few more. Other commands share them."""

import re
from collections.abc import Sequence

from stapy.options.parser import Arguments, Option, count, every, number_up_to, once
from stapy.options.records import (
    OLDEST_BPF_LEVEL,
    RUNTIMES,
    CompileOptions,
    Invocation,
    OutputOptions,
    RunOptions,
    TargetOptions,
    usage_error,
)

_DUMPS = ("--dump-probe-types", "--dump-probe-aliases", "--dump-functions")
_FOR_BPF = ("--bpf", "--bpf-level", "--portable")


def _level(name: str, values: list[str]) -> tuple[int, int]:
    numbers = re.fullmatch(r"([0-9]{1,4})\.([0-9]{1,4})", values[-1])
    if not numbers or (level := (int(numbers[1]), int(numbers[2]))) < OLDEST_BPF_LEVEL:
        raise usage_error(f"{name} cannot be '{values[-1]}'", "give a release from 4.19, as X.Y")
    return level


def comma_separated(_name: str, values: list[str]) -> tuple[str, ...]:
    """Reads a repeatable option as all the comma-separated words of its values."""
    return tuple(word for each in values for word in each.split(","))


def _module_name(_name: str, values: list[str]) -> str:
    return values[-1].removesuffix(".ko")


def _dumped(name: str, _values: list[str]) -> str:
    return name.removeprefix("--dump-")


# fmt: off
HELP = Option("-h, --help", "", "show this text")
SECTIONS = {
    "Where it runs": (
        Option("--target NAME", "name",
               "a built-in or added target, or a target's file (default: this machine)"),
        Option("--remote [USER@]HOST[:PORT]", "remotes",
               "run there, through ssh; may be repeated", every),
        Option("--remote-prefix", "prefixes_remotes",
               "start each line of output with the number of its --remote"),
        Option("--vm", "vm", "run in QEMU on the target's kernel, without root"),
        Option("--vm-file PATH", "vm_files", "one more file for the guest", every),
        Option("--vm-module NAME", "vm_modules",
               "load this module of the target's kernel first", every),
        Option("--vm-cpus N", "vm_cpus", "the guest's CPU count (default 2)", number_up_to(255)),
        Option("--vm-arg ARG", "vm_arguments", "one more argument for QEMU", every),
        Option("--vm-kernel-arg ARG", "vm_kernel_arguments",
               "one more argument for the guest's kernel", every),
        Option("--runtime NAME", "runtime",
               "kernel, bpf, user or auto (default: a run takes user if that will do, and else "
               "kernel, or bpf where no module can be built or loaded)", choices=RUNTIMES),
        Option("--bpf", "", "the same as --runtime=bpf"),
        Option("--bpf-level X.Y", "bpf_level",
               "use only the BPF features of Linux X.Y, from 4.19", _level),
        Option("--portable", "portable",
               "build BPF that runs on any kernel of the architecture that has BTF"),
        Option("-r TREE|RELEASE", "release", "build for this kernel"),
        Option("-a ARCH", "architecture", "x86_64, arm64 or arm"),
        Option("-B NAME=VALUE", "make_arguments",
               "pass this to kbuild, such as CROSS_COMPILE=arm-linux-gnueabihf-", every),
        Option("--sysroot DIR", "sysroot", "where the target's files are"),
    ),
    "Types, where there is no DWARF": (
        Option("--prototypes FILE.h", "prototypes",
               "name and type the arguments of the functions that FILE.h declares", every),
        Option("--without dwarf|btf", "without",
               "do without that description of the kernel, and so without its download",
               comma_separated),
    ),
    "Backtraces": (
        Option("-d FILE", "unwind_files", "unwind and name this program or library too", every),
        Option("--ldd", "unwind_libraries",
               "and the libraries that the probed programs, those of -d and that of -c need"),
        Option("--all-modules", "",
               "accepted; the kernel and its modules are always unwound and named"),
    ),
    "Translating": (
        Option("-e TEXT", "text", "take TEXT as the script", once),
        Option("-p N", "last_pass",
               "stop after pass N: 1 parse, 2 elaborate, 3 emit C, 4 compile", number_up_to(5)),
        Option("-m NAME", "module_name",
               "leave NAME.ko in this directory; for BPF, NAME.bpf.o and the executable NAME",
               _module_name),
        Option("-k", "keeps_files", "keep a directory that plain kbuild or make can build"),
        Option("--sign-key FILE", "signing_key", "sign the module with this private key"),
        Option("--sign-cert FILE", "signing_certificate",
               "and this certificate, if the key's file does not hold it"),
        Option("--without uprobe-counter", "without",
               "raise the semaphores of marks as on kernels before 4.20", comma_separated),
        Option("-I DIR", "tapset_directories", "look for tapsets in DIR too", every),
        Option("-E TEXT", "more_scripts", "add this script", every),
        Option("-D NAME=VALUE", "defines",
               "set a limit such as MAXACTION, or a macro for embedded C", every),
        Option("-g", "guru_mode",
               "guru mode: allow embedded C, and changes to the probed code's variables"),
        Option("-u", "keep_unused_code", "do not remove unused code"),
        Option("-w", "mutes_warnings", "show no warnings"),
        Option("-W", "warnings_as_errors", "stop at any warning"),
        Option("-v", "verbosity", "say more, and time each pass", count),
        Option("--skip-badvars", "skip_bad_variables", "use 0 for a $variable that cannot be read"),
        Option("--suppress-handler-errors", "suppress_handler_errors",
               "count errors in handlers instead of stopping"),
        Option("--suppress-time-limits", "suppress_time_limits",
               "lift MAXACTION and the overload check; needs -g"),
    ),
    "Running": (
        Option("-c CMD", "command", "run CMD, and stop when it ends", once),
        Option("-x PID", "process", "make PID the target()", number_up_to((1 << 31) - 1)),
        Option("-o FILE", "file", "write the output to FILE, which may have strftime's %"),
        Option("-S MB[,N]", "rotation",
               "to FILE.0, FILE.1... of MB megabytes each, and keep only the last N"),
        Option("-F", "detaches",
               "detach, as a flight recorder; without a file, keep the output in memory"),
        Option("--record FILE", "recording", "write binary records to FILE, for `stapy replay`"),
        Option("--output-format text|json", "output_format",
               "json prints one object a line, with time, CPU, probe and values"),
        Option("-G NAME=VALUE", "settings",
               "set a global, or an array's size with NAME.size=N", every),
        Option("-s MB", "buffer_megabytes",
               "buffer this many megabytes of output per CPU", number_up_to(1024)),
        Option("-T SECONDS", "time_limit", "stop after this long", number_up_to(300_000_000)),
        Option("-t", "timing", "report the hits and the time of each probe"),
    ),
    "Listing, in place of a run": (
        Option("-l POINT", "listed", "list the probe points that match POINT", once),
        Option("-L POINT", "listed", "list them with their variables", once),
        Option("--dump-probe-types", "dumped", "list the forms of probe points", _dumped),
        Option("--dump-probe-aliases", "dumped", "list the library's aliases", _dumped),
        Option("--dump-functions", "dumped", "list the library's functions", _dumped),
        Option("-V, --version", "", "show the version"),
        HELP,
    ),
}
# fmt: on
OPTIONS = tuple(option for section in SECTIONS.values() for option in section)


def options_named(names: str) -> tuple[Option, ...]:
    """Returns the options with these space-separated names, for a command that takes only some."""
    by_name = {name: option for option in OPTIONS for name in option.names}
    return tuple(by_name[name] for name in names.split())


def parse(words: Sequence[str]) -> Arguments:
    """Parses the words of `stapy SCRIPT` by the whole table, or raises a usage error."""
    hint = "see stapy --help; put -- before a script's argument that starts with -"
    return Arguments(words, OPTIONS, hint)


def target_options(arguments: Arguments) -> TargetOptions:
    """Returns the options that choose the target, with the toolchain of `-B CROSS_COMPILE=`."""
    settings = dict(each.partition("=")[::2] for name, each in arguments.given if name == "-B")
    return arguments.record(TargetOptions, cross_compile=settings.get("CROSS_COMPILE"))


def invocation_of(arguments: Arguments) -> Invocation:
    """Fills every record, and checks that they agree."""
    arguments.refuse_together("-e", "-l", "-L", *_DUMPS)
    operands = arguments.operands
    has_file = bool(operands) and not arguments.has("-e", "-l", "-L")
    invocation = arguments.record(
        Invocation,
        target=target_options(arguments),
        compile=arguments.record(
            CompileOptions,
            runtime="bpf" if arguments.has(*_FOR_BPF) else "auto",
            arguments=tuple(operands[has_file:]),
        ),
        run=arguments.record(RunOptions),
        output=arguments.record(OutputOptions),
        script_file=operands[0] if has_file else None,
        lists_variables=arguments.has("-L"),
    )
    invocation.compile.check()
    _check_together(arguments, invocation)
    invocation.run.check()
    invocation.output.check()
    if invocation.compile.runtime == "auto" and invocation.last_pass < 5:
        # Only a run chooses. What is built to be kept is a module, wherever it will go.
        return invocation._replace(compile=invocation.compile._replace(runtime="kernel"))
    return invocation


def _check_together(arguments: Arguments, invocation: Invocation) -> None:
    runtime, has_guest = invocation.compile.runtime, invocation.run.vm
    for name, _ in arguments.given:
        if name in _FOR_BPF and runtime != "bpf":
            message = f"{name} and --runtime={runtime} contradict each other"
            raise usage_error(message, "give only one of them")
        if name.startswith("--vm-") and not has_guest:
            raise usage_error(f"{name} is about a guest", "add --vm")
    if arguments.has("-w") and arguments.has("-W"):
        raise usage_error("-w and -W contradict each other", "give only one of them")
    if has_guest and invocation.remotes:
        raise usage_error("--vm and --remote each say where to run", "give only one of them")
    if invocation.prefixes_remotes and not invocation.remotes:
        raise usage_error("--remote-prefix is about other machines", "add --remote HOST")
