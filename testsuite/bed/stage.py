"""A root in which one workload runs in the same way here, under the oracle, and in a guest."""

import shutil
import socket
from pathlib import Path

from bed import oracle
from bed.roots import DEBUG_FILES, debian_root
from harness.running import AMD64, ARM32_TARGETS, ARM64, ARMV7, Guests, Recorder, run_process
from stapy.arch.architectures import host_architecture
from stapy.run.qemu import Share
from stapy.targets.select import select_target

HERE = Path(__file__).parent
ARCHITECTURES = {AMD64: "amd64", ARM64: "arm64", **dict.fromkeys(ARM32_TARGETS, "armhf")}
_EMULATORS = {"amd64": "x86_64", "arm64": "aarch64", "armhf": "arm"}
_HOST = AMD64 if host_architecture().debian_name == "amd64" else ARM64
_TIME_LIMIT = 900
_ENVIRONMENT = ("APT_CONFIG=apt.conf", "HOME=/bed", "LC_ALL=C", "PYTHONHASHSEED=0", "TZ=UTC0")
_FILES = {
    "dev/null": "",
    "dev/urandom": "7" * 4096,
    "etc/group": "root:x:0:\n",
    "etc/ld.so.preload": "/bed/steady.so\n",
    "etc/passwd": "root:x:0:0::/bed:/bin/sh\n",
}


def emulator_for(target):
    """A static qemu-user, which needs nothing of this machine's in a root."""
    root = debian_root(ARCHITECTURES[_HOST], ("qemu-user-static",))
    return root / f"usr/bin/qemu-{_EMULATORS[ARCHITECTURES[target]]}-static"


class Stage:
    def __init__(self, workload, target, directory, programs, *, has_debug_files=True):
        self.target = target
        debug_packages = ("libc6-dbg", *workload.debug_packages) if has_debug_files else ()
        self.sysroot = debian_root(ARCHITECTURES[target], workload.packages, debug_packages)
        self.program = workload.command[0]
        self.libraries = [self._library(name) for name in ("libc.so.6", *workload.libraries)]
        self.workload = workload
        self._root = directory / "root"
        self.port = _free_port()
        self._drivers = {
            each: programs.build(each, HERE / "driver.c", "-static") for each in (_HOST, target)
        }
        self.preloaded = programs.build(target, HERE / "steady.c", "-shared", "-fPIC")
        self._lay_out(self.preloaded)

    def _library(self, pattern):
        """Its path in the root."""
        (path,) = [
            each
            for directory in ("lib/*", "usr/lib", "usr/lib/*")
            for each in self.sysroot.glob(f"{directory}/{pattern}")
        ]
        return f"/{path.relative_to(self.sysroot)}"

    def _lay_out(self, preloaded):
        def debug_files(directory, _):
            return [DEBUG_FILES.name] * (Path(directory) == self.sysroot / DEBUG_FILES.parent)

        shutil.copytree(self.sysroot, self._root, symlinks=True, ignore=debug_files)
        inputs = {f"bed/{each.name}": each.read_text() for each in (HERE / "inputs").iterdir()}
        for name, text in (_FILES | inputs).items():
            (self._root / name).parent.mkdir(exist_ok=True)
            (self._root / name).write_text(text.replace("{port}", self.port))
        (self._root / "tmp").mkdir(exist_ok=True)
        (self._root / "proc/self").mkdir(parents=True)
        (self._root / "proc/self/exe").symlink_to(self.program)
        shutil.copy(preloaded, self._root / "bed")
        shutil.copy(emulator_for(self.target), self._root / "qemu")

    def _command(self, target, root, *prefix):
        words = [word.replace("{port}", self.port) for word in self.workload.command]
        return [self._drivers[target], root, self.port, self.workload.role, *prefix, *words]

    def emulate(self, *options):
        """The workload's output under qemu-user, on the processor that a guest has."""
        target = ARMV7 if self.target in ARM32_TARGETS else self.target
        processor = select_target(Recorder(), name=target).machine.board.processor
        # This QEMU reverses the environment, and the order decides how often getenv compares.
        prefix = [*reversed(_ENVIRONMENT), "/qemu", "-cpu", processor, *options]
        command = ["unshare", "--map-root-user", *self._command(_HOST, self._root, *prefix)]
        result = run_process(command, timeout=_TIME_LIMIT)
        assert (result.status, result.stderr) == (0, b"")
        return result.stdout

    def consult_oracle(self):
        """The workload's output, and its probed files with their counts, by path."""
        self.emulate()  # Python compiles its library once, and keeps the result.
        output = self.emulate("-d", oracle.LOGGED, "-D", "/tmp/thread.%d")
        files = {
            path: oracle.File(self.sysroot / path.lstrip("/"), self.sysroot / DEBUG_FILES)
            for path in (self.program, *self.libraries)
        }
        logs = list(self._root.glob("tmp/thread.*"))
        oracle.count(logs, files[self.program], {Path(x).name: files[x] for x in self.libraries})
        for log in logs:
            log.unlink()
        return output, files

    @property
    def guest_command(self):
        return list(map(str, self._command(self.target, "/stage", *_ENVIRONMENT)))

    def guests(self, runtime):
        # BPF waits for RCU as it removes each uprobe. This clock skips ahead whenever all is idle.
        clock = ("-icount", "shift=0,sleep=off") if runtime == "bpf" else ()
        return _Guests(
            [self._drivers[self.target]],
            [self.program, *self.libraries],
            time_limit=_TIME_LIMIT,
            cpus=1,
            memory_megabytes=2048,
            kernel_arguments=("rcupdate.rcu_expedited=1",),
            qemu_arguments=clock,
            shares=(Share(self._root, Path("/mnt")),),
        )


class _Guests(Guests):
    """Each has a copy of the root in /stage, and links to it at the paths that are probed."""

    # tmpfs lists the newest file first, so a copy of a copy has its directories in the same order.
    _COPY = """
        set -e
        cp -a /mnt /reversed
        cp -a /reversed /stage
        rm -r /reversed
        chown -hR 0:0 /stage
        for path; do mkdir -p "${path%/*}"; ln -sf "/stage$path" "$path"; done
    """

    def __init__(self, files, probed, **options):
        super().__init__(**options)
        self._files, self._probed = files, probed

    def prepare(self, guest):
        guest.put(self._files)
        result = guest.run(["sh", "-c", self._COPY, "sh", *self._probed])
        assert result.status == 0, result.stderr


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])
