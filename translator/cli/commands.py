"""The table of commands. Their parsers, their help, completion and the manual pages read it."""

from pathlib import Path

from stapy.cli.command import Command
from stapy.options.parser import Option, count, every, number_up_to
from stapy.options.table import OPTIONS, SECTIONS, comma_separated, options_named


def _path(_name: str, values: list[str]) -> Path:
    return Path(values[-1])


# fmt: off
_REPORT_OPTIONS = (
    Option("-o FILE", "report_file", "write the report to FILE"),
    Option("--print-script", "prints_script", "print the script, and run nothing"),
    Option("--record FILE", "recording",
           "keep the records for `stapy replay`, and report nothing now"),
)
_REPORT_EPILOGUE = """\
With -p4 -m NAME it is only built, to be recorded with `stapyrun --record` on a board.
--target, --vm, --remote, --runtime, --sysroot, -s, -T and the other options of a run are as in
`stapy --help`."""

CALLS = Command(
    "stapy calls", {"-c CMD | -x PID [OPTION]...": ""},
    "Shows the nested calls of a program, for each thread, with their durations.",
    (
        Option("--program PATH", "program",
               "follow this program, which the command starts, instead of the command"),
        Option("--function GLOB", "functions",
               "follow only these functions; GLOB@FILE chooses by source file too", every),
        Option("--exclude GLOB", "excluded", "and not these", every),
        Option("--depth N", "depth", "show only N levels", number_up_to(1_000_000)),
        Option("--min-time TIME", "least_time",
               "show only calls that took this long, such as 50us, 2ms or 1s"),
        Option("--libcalls", "library_calls",
               "follow the program's calls of library functions too"),
        Option("--library NAME", "libraries",
               "follow the functions inside this library: a name such as libz, or a path", every),
        Option("--args", "shows_values", "show arguments and results, from DWARF"),
        Option("--prototypes FILE.h", "prototypes",
               "and from these declarations; implies --args", every),
        Option("--kernel GLOB", "kernel_functions",
               "nest these functions of the kernel in the tree", every),
        Option("--syscall GLOB", "system_calls", "and these system calls", comma_separated),
        Option("--syscalls", "all_system_calls", "the same as --syscall '*'"),
        Option("--format tree|summary|folded|svg|chrome", "format", "the default is tree"),
        *_REPORT_OPTIONS,
    ),
    inherited=OPTIONS, epilogue=_REPORT_EPILOGUE,
)
PROFILE = Command(
    "stapy profile", {"[-c CMD | -x PID] [OPTION]...": ""},
    "Samples the kernel and user stacks of a command or a process with its descendants, or else "
    "of the\nwhole machine until -T SECONDS have passed or it is interrupted.",
    (
        Option("--frequency N", "frequency",
               "samples a second on each CPU (default 99)", number_up_to(10_000)),
        Option("--system-wide", "is_system_wide", "sample every task while the command of -c runs"),
        Option("--off-cpu", "is_off_cpu", "show where threads sleep, and for how long"),
        Option("--stack-size KB", "stack_kilobytes",
               "the most of a stack to copy, where the script has no tables (default 64)",
               number_up_to(1024)),
        *options_named("-d"),
        Option("--format summary|folded|svg", "format", "the default is summary"),
        *_REPORT_OPTIONS,
    ),
    inherited=OPTIONS, epilogue=_REPORT_EPILOGUE,
)
REPLAY = Command(
    "stapy replay", {"[OPTION]... FILE": ""},
    "Prints what the run that wrote FILE with --record would have printed. - is standard input.",
    (
        Option("-o FILE", "file", "write to FILE"),
        Option("--format tree|summary|folded|svg|chrome", "format",
               "for a recording of `stapy calls` or `stapy profile`"),
        *options_named("--output-format -w --target --sysroot -d"),
    ),
)
RUNNER = Command(
    "stapy runner", {"[--target NAME | -a ARCH] [OPTION]...": ""},
    "Builds stapyrun, the static program that runs modules and packs on a board.",
    (
        *options_named("--target -a -r -B"),
        Option("-o FILE", "file", "where to leave it (default: ./stapyrun)"),
    ),
)
COMPLETION = Command(
    "stapy completion", {"bash|zsh|fish": ""},
    "Prints a script that completes the arguments of stapy and stapyrun in that shell.",
    epilogue="For bash, put `source <(stapy completion bash)` in ~/.bashrc.\n"
    "For zsh, put `source <(stapy completion zsh)` in ~/.zshrc, after compinit.\n"
    "For fish, put `stapy completion fish | source` in ~/.config/fish/config.fish.",
)

TARGET_CHECK = Command(
    "stapy target check",
    {"[--target NAME] [--json] [OPTION]... [SCRIPT.stp | -e TEXT] [ARG]...": ""},
    "Says whether a script will run on a target.\n"
    "It answers for each runtime, and names all that is missing.\n"
    "Without a script, it says what each kind of probe needs, and whether the target has it.",
    (Option("--json", "json", "print a JSON object"),),
    inherited=(*OPTIONS, Option("-p N", "", "accepted; a check goes through every pass")),
    epilogue="It takes stapy's options, such as --runtime, -r, --sysroot, -c and --sign-key. With "
    "--remote it asks\nabout a running board. Nothing is loaded anywhere.\nThe exit status is 0 "
    "for yes, 1 for no, and 2 if the kernel's configuration is not known.",
)
TARGET = Command(
    "stapy target", {"ACTION [ARG]...": ""}, "Manages the kernels that --target names.",
    actions=(
        Command("stapy target list", {"": ""}, "Names the targets, and says which are fetched."),
        Command(
            "stapy target add", {"NAME [PATH]... [OPTION]...": ""},
            "Describes a kernel of your own, as a TOML file.\nPATH is a kernel build tree, a "
            "Buildroot output directory, a Yocto SDK or build directory, or a\nkernel's .deb file.",
            (
                Option("--from ssh://BOARD", "board", "ask a running board"),
                Option("-o FILE", "output", "write FILE.toml instead", _path),
                Option("--force", "force", "replace a target of that name"),
                # These set the file's keys.
                Option("--description TEXT", "description", "what `stapy target list` says of it"),
                Option("--sysroot DIR", "sysroot", "a copy of the board's files"),
                Option("--vmlinux FILE", "vmlinux", "the kernel with its debug information"),
                Option("--cross-compile PREFIX", "cross_compile", "the prefix of gcc and binutils"),
                Option("-B NAME=VALUE", "make_arguments", "a variable for kbuild", every),
                Option("--user-architecture ARCH", "user_architecture",
                       "arm, for 32-bit programs on arm64"),
                Option("--sign-key FILE", "signing_key", "the private key that signs modules"),
                Option("--sign-cert FILE", "signing_certificate", "that key's certificate"),
                Option("--boot-image FILE", "boot_image", "the kernel as it is booted"),
                Option("--qemu-machine NAME", "qemu_machine", "QEMU's -M, for --vm"),
                Option("--qemu-cpu NAME", "qemu_cpu", "QEMU's -cpu, for --vm"),
            ),
        ),
        Command("stapy target remove", {"NAME": ""}, "Forgets an added target."),
        TARGET_CHECK,
        Command(
            "stapy target fetch", {"[OPTION]... NAME...": ""},
            "Downloads targets ahead of their first use.",
            (
                Option("--debuginfo", "debuginfo", "also get vmlinux (a download of up to 1 GB)"),
                Option("--bpf", "bpf", "also get libbpf, for --runtime=bpf"),
                Option("--refresh", "refresh", "move to the mirror's current kernel"),
            ),
        ),
        Command(
            "stapy target show", {"[--json] NAME": ""},
            "Describes a target, without downloading anything.", TARGET_CHECK.options,
        ),
    ),
)

_PACK_OUTPUT = Option("-o FILE", "output", "the pack to write", _path)
_SECRET_KEY = Option("--key FILE", "secret_key", "sign with this minisign key", _path)
_PUBLIC_KEY = Option("--key KEY", "public_key", "insist on this public key's signature")
_FOR_CELLS = (
    Option("-j, --jobs N", "jobs", "do this many at a time", number_up_to(9999)),
    Option("--json", "json", "print JSON instead of the table"),
    Option("--junit FILE", "junit", "write JUnit XML too", _path),
    Option("-v, --verbose", "verbosity", "name each cell", count),
)
PACK_RUN = Command(
    "stapy pack run", {"FILE SCRIPT [OPTION]... [NAME=VALUE]...": ""},
    "Runs a script of a pack on this machine, in a guest, or on other machines.",
    (
        _PUBLIC_KEY,
        Option("--runtime kernel|bpf|portable|auto", "packed_runtime", "the default is auto"),
        *options_named("--target --sysroot --remote --remote-prefix --vm --vm-file --vm-module"),
        *options_named("--vm-cpus --vm-arg --vm-kernel-arg -c -x -o -S -F --record"),
        *options_named("--output-format -G -s -v -w"),
    ),
)
PACK = Command(
    "stapy pack", {"ACTION [ARG]...": ""}, "Many scripts for many kernels, in one file.",
    actions=(
        Command(
            "stapy pack build", {"PACK.toml -o FILE [OPTION]...": ""},
            "Builds the pack that a description asks for.",
            (
                _PACK_OUTPUT, _SECRET_KEY, *_FOR_CELLS,
                Option("--shard K/N", "shard", "build one of N parts, for `merge`"),
                Option("--partial", "partial", "write it even if cells fail"),
                Option("--locked", "locked", "fail if the lock would change"),
                Option("--update", "update", "lock the kernels fetched here"),
                Option("--sign-key FILE", "signing_key", "sign the modules with this key"),
                Option("--sign-cert FILE", "signing_certificate", "and this certificate"),
            ),
        ),
        Command("stapy pack show", {"[--json] FILE": ""}, "Lists what a pack holds.",
                (Option("--json", "json", "print the manifest"),)),
        Command("stapy pack verify", {"[--key KEY] FILE": ""},
                "Checks every file of a pack, and its signature.", (_PUBLIC_KEY,)),
        Command(
            "stapy pack test", {"[OPTION]... FILE": ""},
            "Boots each target, and runs every script's test.",
            (
                _PUBLIC_KEY, *_FOR_CELLS,
                Option("--target NAME", "targets", "test only on these", every),
                Option("--sysroot DIR", "sysroot", "where probed programs are", _path),
                *options_named("--vm-file"),
            ),
        ),
        PACK_RUN,
        Command(
            "stapy pack matrix", {"[OPTION]... PACK.toml": ""},
            "Prints the jobs that build a pack in shards.",
            (
                Option("--format github|gitlab", "format", "the default is github"),
                Option("--shards N", "shards", "at most this many jobs", number_up_to(9999)),
            ),
        ),
        Command("stapy pack merge", {"FILE... -o FILE [--key FILE]": ""},
                "Makes one pack of its shards.", (_PACK_OUTPUT, _SECRET_KEY)),
        Command(
            "stapy pack sign", {"FILE (--key FILE | --signature FILE) [-o FILE]": ""},
            "Signs a pack.",
            (
                _SECRET_KEY,
                Option("--signature FILE", "signature",
                       "add minisign's signature of manifest.json", _path),
                Option("-o FILE", "output", "write this, and leave the pack as it is", _path),
            ),
        ),
        Command(
            "stapy pack runner", {"[OPTION]... FILE": ""}, "Takes stapyrun out of a pack.",
            (
                _PUBLIC_KEY,
                Option("-a ARCH", "architecture", "that of its programs (default: this machine's)"),
                Option("-o FILE", "output", "where to leave it (default: ./stapyrun)", _path),
            ),
        ),
    ),
)

SUBCOMMANDS = (CALLS, COMPLETION, PACK, PROFILE, REPLAY, RUNNER, TARGET)
STAPY = Command(
    "stapy",
    {
        "[OPTION]... SCRIPT.stp [ARG]...": "run a script; - reads it from standard input",
        "[OPTION]... -e TEXT [ARG]...": "",
        "[OPTION]... -l POINT | -L POINT": "list probe points; -L with their variables",
        "calls -c CMD | profile [-c CMD]": "a call tree; sampled stacks or a flame graph",
        "replay FILE": "print a recording",
        "target " + " | ".join(each.word for each in TARGET.actions): "",
        "pack " + " | ".join(each.word for each in PACK.actions): "",
        "runner [--target NAME | -a ARCH]": "build the static stapyrun for a board",
        "completion bash|zsh|fish": "print the script that completes these commands",
    },
    sections=SECTIONS,
)

# stapyrun parses its own options, in C. A test compares its help with this.
STAPYRUN = Command(
    "stapyrun",
    {
        "MODULE.ko [OPTION]... [NAME=VALUE]...": "",
        "[--key PUBLIC.KEY] [--runtime kernel|bpf] PACK SCRIPT [OPTION]...": "",
        "[--key PUBLIC.KEY] PACK": "list what the pack has for this machine",
        "--check [MODULE.ko]": "try what probes need of this machine",
    },
    "Runs a script that stapy has built, until it calls exit() or is interrupted.",
    (
        *options_named("-c -x -o -S -F --record --output-format"),
        Option("-s MB", "",
               "buffer this many megabytes of output per CPU, and keep as many for -F"),
        Option("-v", "", "show the log of the BPF verifier, should it reject the script"),
        *options_named("-w"),
        Option("-G, -D NAME=VALUE", "", "set a global, an array's size (NAME.size) or a limit "
               "such as MAXACTION; the option itself may be left out"),
    ),
    sections={
        "In place of a run, for the flight recorders that keep their output in memory": (
            Option("-A NAME", "", "print the newest output, and follow it"),
            Option("--dump NAME", "", "print the newest output"),
            Option("--stop NAME", "", "end the run, print the newest output, and forget it"),
            Option("--recorders", "", "list them"),
        ),
    },
    inherited=(
        Option("--key FILE", "", ""), Option("--runtime kernel|bpf", "", ""),
        Option("--check", "", ""),
    ),
)
# fmt: on
