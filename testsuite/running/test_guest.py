"""Guests, on the built-in targets' real kernels."""

import fcntl
import os
import pty
import random
import signal
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from stapy.diagnostics import StapyError
from stapy.elf.file import build_id_in_notes
from stapy.run import guest as guest_module
from stapy.run import health
from stapy.run.qemu import Guest, GuestOptions, Share
from stapy.targets.debian.builtin import BUILTIN_TARGETS
from stapy.targets.select import select_target

ARM64 = "debian12-arm64"
QUICK_TARGETS = (ARM64, "debian12-amd64", "debian11-armhf")
EVERY_TARGET = [
    pytest.param(target.name, marks=() if target.name in QUICK_TARGETS else pytest.mark.full)
    for target in BUILTIN_TARGETS
]
NOISE = random.Random(1).randbytes(3_000_000)


class Silent:
    def warn(self, diagnostic):
        raise AssertionError(diagnostic)

    def detail(self, message):
        pass

    def progress(self, activity, done=0, total=0):
        pass


def boot(name=ARM64, files=(), sysroot=None, **options):
    target = select_target(Silent(), name=name, sysroot=sysroot)
    return Guest(target, files, GuestOptions(time_limit=120, **options), Silent())


@contextmanager
def refused(code):
    with pytest.raises(StapyError) as caught:
        yield caught
    assert caught.value.diagnostic.code == code, str(caught.value)


@pytest.fixture(scope="module")
def guest():
    with boot() as running:
        yield running


def compile_c(prefix, output, text, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [f"{prefix}gcc", "-x", "c", "-", "-x", "none", "-o", output, *flags]
    subprocess.run(command, input=text.encode(), check=True)
    return output


def program_with_libraries(prefix, directory, *flags):
    """It prints 42, through a library that needs a second one."""
    libraries = directory / "lib"
    inner = compile_c(
        prefix,
        libraries / "libinner.so.1.0",
        "int inner(void) { return 40; }",
        *("-shared", "-fPIC", "-Wl,-soname,libinner.so.1"),
    )
    (libraries / "libinner.so.1").symlink_to(inner.name)
    compile_c(
        prefix,
        libraries / "libouter.so",
        "int inner(void); int outer(void) { return inner() + 2; }",
        *("-shared", "-fPIC", inner),
    )
    return compile_c(
        prefix,
        directory / "bin/program",
        '#include <stdio.h>\nint outer(void); int main(void) { printf("%d", outer()); }',
        *(f"-L{libraries}", "-louter", f"-Wl,-rpath-link,{libraries}", *flags),
    )


RELATIVE_RPATH = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"


@pytest.mark.parametrize("name", EVERY_TARGET)
def test_target_runs_its_kernel_and_a_dynamic_program(name, tmp_path):
    target = select_target(Silent(), name=name)
    program = program_with_libraries(target.user_cross_compile, tmp_path, RELATIVE_RPATH)
    (tmp_path / "link").symlink_to(program)
    with boot(name, [tmp_path / "link"]) as guest:
        assert guest.run([program]) == guest.run([tmp_path / "link"]) == (0, b"42", b"")
        assert guest.run(["uname", "-r"]).stdout.decode() == target.kernel.release + "\n"
        notes = guest.run(["cat", "/sys/kernel/notes"]).stdout
        assert build_id_in_notes(notes).hex() == target.kernel.build_id.hex()
        assert guest.run(["nproc"]).stdout == b"2\n"
        assert guest.run(["ls", "/sys/class/net"]).stdout == b"lo\n"
        assert abs(int(guest.run(["date", "+%s"]).stdout) - time.time()) < 30


@pytest.mark.full
@pytest.mark.parametrize("name", [t.name for t in BUILTIN_TARGETS if t.architecture.name != "arm"])
def test_kernel_address_is_random(name):
    def address():
        with boot(name, use_snapshot=False) as guest:
            return guest.run(["grep", "-m1", " _stext$", "/proc/kallsyms"]).stdout

    first = address()
    # x86 has only some hundreds of places to choose from.
    assert address() != first or address() != first


def test_kaslr_is_on(guest):
    assert b"KASLR enabled" in guest.run(["dmesg"]).stdout


def test_streams_are_separate_and_binary_clean(guest):
    result = guest.run(["sh", "-c", "tee /dev/stderr; printf end; exit 7"], stdin=NOISE)
    assert result == (7, NOISE + b"end", NOISE)


def test_unread_input_does_not_reach_the_next_command(guest):
    assert guest.run(["true"], stdin=NOISE).status == 0
    assert guest.run(["cat"], stdin=b"next").stdout == b"next"


def test_arguments_are_not_parsed(guest):
    words = ["", "a b", "'\"$(reboot);*\\\n", os.fsdecode(b"\xff\x01")]
    output = guest.run(["printf", "%s|", *words]).stdout
    assert output == b"".join(os.fsencode(word) + b"|" for word in words)
    with refused("bad-guest-command"):
        guest.run(["echo", "a\0b"])


def test_statuses(guest):
    assert guest.run(["sh", "-c", "kill -TERM $$"]).status == 128 + signal.SIGTERM
    missing = guest.run(["/no/such"])
    assert missing.status == 127
    assert b"cannot run /no/such" in missing.stderr


def test_working_directory_is_the_hosts(guest):
    assert guest.run(["pwd"]).stdout == os.fsencode(os.getcwd()) + b"\n"


def test_guest_outlives_a_timeout(guest):
    with refused("guest-timeout") as caught:
        guest.run(["sh", "-c", "echo so far; sleep 100 & wait"], timeout=2)
    assert "so far" in str(caught.value)
    assert guest.run(["echo", "alive"]).stdout == b"alive\n"


def test_put_adds_and_updates_files(guest, tmp_path):
    path = tmp_path / os.fsdecode(b"odd, \xff\nname")
    for content in (NOISE, b"changed"):
        path.write_bytes(content)
        guest.put([tmp_path])
        assert guest.run(["cat", path]).stdout == content
    with refused("unusable-guest-file"):
        guest.put([tmp_path / "absent"])


def test_program_for_another_processor_is_refused(guest):
    with refused("wrong-architecture"):
        guest.put([select_target(Silent(), name="debian12-amd64").machine.busybox])


def test_library_outside_the_search_path_must_be_given(guest, tmp_path):
    program = program_with_libraries(guest.target.user_cross_compile, tmp_path)
    with refused("missing-library") as caught:
        guest.put([program])
    assert "libouter.so" in str(caught.value)
    guest.put([program, tmp_path / "lib"])
    assert guest.run([program]).stdout == b"42"


def test_sysroot_supplies_libraries_and_names(tmp_path):
    prefix = select_target(Silent(), name=ARM64).user_cross_compile
    program = program_with_libraries(prefix, tmp_path / "usr")
    link = tmp_path / "usr/lib/libinner.so.1"
    link.unlink()
    link.symlink_to("/usr/lib/libinner.so.1.0")
    with boot(files=[program], sysroot=tmp_path) as guest:
        assert guest.run([program]).stdout == guest.run(["/usr/bin/program"]).stdout == b"42"


def test_kernel_warning_is_reported_once(guest):
    guest.run(["sh", "-c", "echo '<4>WARNING: planted' >/dev/kmsg; echo '<6>chat' >/dev/kmsg"])
    with refused("guest-unclean") as caught:
        guest.check_clean()
    assert "WARNING: planted" in str(caught.value)
    assert "chat" not in str(caught.value)
    guest.check_clean()


def test_taint_notices_are_not_warnings():
    records = (
        b"4,1,10,-;probe: loading out-of-tree module taints kernel.\n"
        b"4,3,10,-;lockdown_is_locked_down: 2 callbacks suppressed\n"
        b"3,2,11,-;BUG: sleeping function called from invalid context\n SUBSYSTEM=cpu\n"
    )
    assert health.alarming_lines(records) == ["BUG: sleeping function called from invalid context"]


def test_leftover_module_is_reported_on_leaving(tmp_path):
    session = boot()
    module = tmp_path / "dummy.ko"
    module.write_bytes(session.target.machine.modules(["dummy"])["dummy"])
    with refused("guest-unclean") as caught, session as guest:
        guest.put([module])
        assert guest.run(["insmod", module]).status == 0
    assert "left loaded in the guest: dummy" in str(caught.value)


def test_panic_shows_the_log():
    with boot() as guest:
        with refused("guest-panic") as caught:
            guest.run(["sh", "-c", "echo c >/proc/sysrq-trigger"])
        assert "sysrq triggered crash" in str(caught.value)
        assert not guest.is_running


def test_the_first_fault_is_shown_however_many_follow():
    steps = """echo on > /proc/sys/kernel/printk_devkmsg
    say() { echo "<2>$1" > /dev/kmsg; }
    say 'BUG: the cause'; for i in $(seq 200); do say "BUG: stuck $(printf %400d $i)"; done
    echo c > /proc/sysrq-trigger"""
    with boot() as guest, refused("guest-panic") as caught:
        guest.run(["sh", "-c", steps])
    assert "BUG: the cause" in str(caught.value) and " 100\n" not in str(caught.value)


def test_silence_is_told_from_a_hang(monkeypatch):
    with boot() as guest:
        monkeypatch.setattr(guest_module, "ANSWER_SECONDS", 1.5)
        assert guest.run(["sleep", "3.5"]).status == 0
        with refused("guest-hung"):
            guest.run(["halt", "-nf"])


def test_qemu_failures(monkeypatch, tmp_path):
    with refused("qemu-failed") as caught, boot(qemu_arguments=("-no-such-option",)):
        pass
    assert "-no-such-option" in str(caught.value)
    with refused("guest-boot-timeout"), boot(qemu_arguments=("-S",), boot_time_limit=0.5):
        pass
    monkeypatch.setenv("PATH", str(tmp_path))
    with refused("missing-qemu"), boot():
        pass


def test_this_machine_cannot_be_booted():
    with refused("no-guest-machine"):
        Guest(select_target(Silent()), [], GuestOptions(), Silent())


def test_resumed_guests_have_their_own_random_numbers(guest):
    def draw():
        with boot() as resumed:
            return resumed.run(["head", "-c16", "/dev/urandom"]).stdout

    assert draw() != draw()


@pytest.mark.full
def test_damaged_snapshot_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path))
    with boot():
        [snapshot] = (tmp_path / "guests").iterdir()
    os.truncate(snapshot, 1_000_000)
    with boot() as guest:
        assert guest.run(["echo", "up"]).stdout == b"up\n"
    assert snapshot.stat().st_size > 1_000_000


@pytest.mark.parametrize(
    ("name", "parallel", "threads"),
    [
        (ARM64, False, 1),
        (ARM64, True, 2),
        ("debian12-amd64", False, 1),
        ("debian11-armhf", False, 2),
    ],
)
def test_processors_share_a_thread_where_a_probe_could_be_missed(
    name, parallel, threads, monkeypatch
):
    monkeypatch.setenv("STAPY_KVM", "0")
    with boot(name, parallel=parallel) as guest:
        assert guest.run(["nproc"]).stdout == b"2\n"
        processors = guest._running.monitor._call("query-cpus-fast")
    assert len({each["thread-id"] for each in processors}) == threads


@pytest.mark.full
def test_share_is_readable_and_read_only(tmp_path):
    shared = tmp_path / "a,b"
    shared.mkdir()
    (shared / "noise").write_bytes(NOISE)
    with boot("debian12-amd64", shares=(Share(shared, Path("/mnt/host")),)) as guest:
        assert guest.run(["cat", "/mnt/host/noise"]).stdout == NOISE
        assert b"Read-only" in guest.run(["touch", "/mnt/host/new"]).stderr


# `run_in_guest` takes over a process's streams and signals, so these give it one.

DRIVER = f"""
import sys
from pathlib import Path
from stapy.run.qemu import GuestOptions, run_in_guest
from stapy.targets.select import select_target

class Reporter:
    detail = warn = print if sys.argv[2] else lambda *_: None
    progress = lambda *_: None

target = select_target(Reporter(), name="{ARM64}")
options = GuestOptions(time_limit=120, qemu_arguments=tuple(sys.argv[2].split()))
command = ["sh", "-c", sys.argv[1]]
files = map(Path, sys.argv[3:])
sys.exit(run_in_guest(target, command, [], options, Reporter(), output_files=files))
"""
PATIENT = "echo ready; while :; do sleep 0.1; done"


@contextmanager
def driving(script, *output_files, qemu_arguments="", **popen):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-u", "-c", DRIVER, script, qemu_arguments, *output_files]
    with subprocess.Popen(command, **streams | popen) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def qemu_of(process):
    def children():
        tasks = Path(f"/proc/{process.pid}/task")
        others = [task for task in tasks.iterdir() if task.name != str(process.pid)]
        return [pid for task in others for pid in (task / "children").read_text().split()]

    return eventually(children)[0]


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_command_has_our_streams_and_status():
    with driving("cat; echo oops >&2; exit 3") as process:
        assert process.communicate(NOISE) == (NOISE, b"oops\n")
    assert process.returncode == 3


def test_output_and_output_files_are_streamed(tmp_path):
    script = "echo one >log; echo asking; read x; echo $x >>log; echo whole >tmp; mv tmp moved"
    with driving(script, "log", "moved", cwd=tmp_path) as process:
        assert process.stdout.readline() == b"asking\n"
        eventually(lambda: (tmp_path / "log").read_bytes() == b"one\n")
        assert process.communicate(b"two\n") == (b"", b"")
    assert (tmp_path / "log").read_bytes() == b"one\ntwo\n"
    assert (tmp_path / "moved").read_bytes() == b"whole\n"


def test_closed_output_reaches_the_command():
    with driving("yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait(60) == 128 + signal.SIGPIPE


@pytest.mark.parametrize("name", ["TERM", "HUP"])
def test_signal_is_passed_on(name):
    with driving(f"trap 'echo caught; exit 5' {name}; {PATIENT}") as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.communicate() == (b"caught\n", b"")
    assert process.returncode == 5


def test_control_c_on_a_terminal_spares_qemu():
    keyboard, terminal = pty.openpty()
    with driving(
        f"trap 'echo caught; exit 0' INT; {PATIENT}",
        stdin=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        os.write(keyboard, b"\x03")
        assert process.communicate() == (b"caught\n", b"")
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 0


def test_third_signal_stops_the_guest():
    with driving(f"trap 'echo ready' TERM; {PATIENT}") as process:
        for _ in range(3):
            assert process.stdout.readline() == b"ready\n"
            process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_signal_during_boot_leaves_no_qemu(number, status):
    with driving("true", qemu_arguments="-S") as process:
        assert b"qemu-system" in process.stdout.readline()
        qemu = qemu_of(process)
        eventually(lambda: Path(f"/proc/{qemu}/comm").read_text().startswith("qemu"))
        process.send_signal(number)
        assert process.wait(30) == status
        assert process.stderr.read() == b""
    eventually(lambda: is_gone(qemu))
