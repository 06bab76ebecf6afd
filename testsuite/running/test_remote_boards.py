"""--remote against Debian's dropbear, in guests that have nothing else but BusyBox."""

import os
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.boards import booted_board, run_stapy
from harness.running import ARM64, ARMV7, STAPY, TIME_LIMIT, Recorder
from stapy.support.paths import targets_directory
from stapy.targets.board.facts import read_board
from stapy.targets.select import select_target

OPENS = """probe begin { println("ready") }
probe syscall.openat { if (pid() == target()) println(filename) }
probe end { println("bye") }"""
CAT = ("-c", "cat /dev/null")
OPENED = b'ready\n"/dev/null"\nbye\n'
CHECKOUTS = 'probe process{}.function("checkout") {{ println($till) }}'
LEFTOVERS = """find /tmp /dev/shm /run /var/tmp /root /home -name 'stapy-*'
grep stapy /proc/modules; ps -o stat,comm | grep '^[^Z].*stapy'"""

full = pytest.mark.full


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return tmp_path_factory.mktemp("keys")


@pytest.fixture(scope="module")
def running_board(keys):
    with booted_board(ARM64, keys) as board:
        yield board


@pytest.fixture
def board(running_board):
    yield running_board
    wait_until_clean(running_board)


@pytest.fixture
def shop(board, programs):
    """A command that only the board has, with the libraries that it needs."""
    program = programs.build(ARM64, "shop.c")
    plugin = programs.build(ARM64, "plugin.c", "-shared", "-fPIC")
    for file, place in ((program, "/usr/bin/shop"), (plugin, "/usr/lib/plugin.so")):
        board.guest.run(["sh", "-c", f"cat > {place}; chmod 755 {place}"], stdin=file.read_bytes())
    return "shop /usr/lib/plugin.so"


def wait_until_clean(board):
    deadline = time.monotonic() + TIME_LIMIT
    while leftovers := board.shell(LEFTOVERS).stdout:
        assert time.monotonic() < deadline, leftovers
        time.sleep(0.3)
    board.guest.check_clean()


def on(board, *arguments, **options):
    return run_stapy(board, "--remote", board.destination, *arguments, **options)


@contextmanager
def tracing(board, *arguments, **environment):
    with subprocess.Popen(
        [STAPY, "--remote", board.destination, *arguments, "-e", OPENS],
        env={**os.environ, **board.environment, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout.readline().endswith(b"ready\n")
            assert b"stapy_" in board.shell("cat /proc/modules").stdout
            yield process
        finally:
            process.kill()


def without_targets(directory):
    """An environment in which stapy knows no kernel, and can fetch none."""
    for name in ("libbpf-arm64", "libbpf-armhf"):
        (directory / name).symlink_to(targets_directory() / name)
    nowhere = f"file:{directory}/no-mirror"
    mirrors = dict.fromkeys(("STAPY_MIRROR", "STAPY_SECURITY_MIRROR"), nowhere)
    return {"STAPY_TARGETS": str(directory), **mirrors}


def test_a_script_is_built_for_the_board_and_runs_there(board):
    result = on(board, "-v", "-e", OPENS, *CAT)
    assert (result.status, result.stdout) == (0, OPENED)
    assert f"with the target {ARM64}" in result.stderr.decode()
    assert b"Using the kernel runtime" in result.stderr


def test_a_killed_ssh_disarms_the_probes(board):
    with tracing(board) as process:
        (ssh,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(ssh), signal.SIGKILL)
        assert b"[connection-lost]" in process.stderr.read()
        assert process.wait() == 1


@full
def test_the_next_run_removes_the_files_of_a_killed_relay(board):
    directories = "ls -d /tmp/stapy-* | wc -l"
    with tracing(board) as killed:
        relay = board.shell("pidof stapy-relay").stdout.decode()
        with tracing(board):
            board.shell(f"kill -9 {relay}")
            assert killed.wait() == 1
            assert board.shell(directories).stdout == b"2\n"
            assert on(board, "-e", OPENS, *CAT).stdout == OPENED
            assert board.shell(directories).stdout == b"1\n"


@full
def test_a_link_that_dies_silently_disarms_the_probes(board):
    with tracing(board, STAPY_REMOTE_TIMEOUT="8") as process:
        time.sleep(10)  # A script that prints nothing is not taken for a dead link.
        assert process.poll() is None
        try:
            board.shell("ifconfig eth0 down")
            wait_until_clean(board)
            assert b"was silent for 8 s" in process.stderr.read()
            assert process.wait() == 1
        finally:
            board.shell("ifconfig eth0 up")


@full
def test_ctrl_c_runs_the_end_probes_and_ends_the_command(board):
    with tracing(board, "-c", "sleep 999") as process:
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"bye\n", 0)
    assert b"999" not in board.shell("ps").stdout


def test_ctrl_c_runs_the_end_probes_through_a_shared_connection(board, monkeypatch, tmp_path):
    ssh = ["ssh", *board.ssh_options, f"-oControlPath={tmp_path}/s", f"-p{board.port}"]
    login = f"root@{board.host}"
    monkeypatch.setitem(board.environment, "STAPY_SSH", shlex.join(ssh))
    subprocess.run([*ssh, "-MNf", login], check=True)
    try:
        with tracing(board) as process:
            os.killpg(process.pid, signal.SIGINT)
            assert (process.stdout.read(), process.wait()) == (b"bye\n", 0)
    finally:
        subprocess.run([*ssh, "-Oexit", login], check=True)


@full
def test_a_detached_run_outlives_the_connection(board):
    script = 'probe syscall.openat { if (filename =~ "rare") println(filename) }'
    result = on(board, "-F", "-o", "/root/flight", "-S1,2", "-e", script)
    assert result.status == 0, result.stderr
    waiting = "until grep -q rare /root/flight.0; do sleep 0.2; done"
    board.shell(f"cat /rare; {waiting}; kill {int(result.stdout)}")
    assert board.shell("cat /root/flight.0").stdout == b'"/rare"\n'


@full
def test_output_files_come_here(board, tmp_path):
    assert on(board, "--record", tmp_path / "run.rec", "-e", OPENS, *CAT) == (0, b"", b"")
    assert run_stapy(board, "replay", tmp_path / "run.rec") == (0, OPENED, b"")
    assert on(board, "-o", tmp_path / "out", "-e", OPENS, *CAT) == (0, b"", b"")
    assert (tmp_path / "out").read_bytes() == OPENED


@full
def test_a_board_that_takes_only_signed_modules_gets_bpf(keys):
    with booted_board(ARM64, keys, kernel_arguments=("lockdown=integrity",)) as locked:
        result = on(locked, "-v", "-e", OPENS, *CAT)
    assert (result.status, result.stdout) == (0, OPENED)
    assert b"the kernel loads only signed modules" in result.stderr


@full
def test_the_facts_of_a_board(board, monkeypatch):
    monkeypatch.setenv("STAPY_SSH", board.environment["STAPY_SSH"])
    facts, kernel = (
        read_board(f"ssh://{board.destination}"),
        select_target(Recorder(), name=ARM64).kernel,
    )
    assert (facts.release, facts.build_id) == (kernel.release, kernel.build_id)
    assert (facts.config, facts.btf.read_bytes()) == (kernel.config, kernel.btf.read_bytes())
    assert (facts.user_architecture.name, facts.page_size) == ("arm64", 4096)


@full
def test_a_kernel_that_no_target_has_gets_bpf_from_its_own_btf(board, tmp_path):
    result = on(board, "-v", "-e", OPENS, *CAT, env=without_targets(tmp_path))
    assert (result.status, result.stdout) == (0, OPENED), result.stderr
    assert b"Using the bpf runtime" in result.stderr and b"[kernel-not-fetched]" in result.stderr


@full
def test_a_module_for_a_kernel_that_no_target_has_is_refused(board, tmp_path):
    result = on(board, "--runtime=kernel", "-e", OPENS, env=without_targets(tmp_path))
    assert result.status == 1
    for phrase in (b"[missing-kernel-headers]", b"which no target has", b"stapy target add"):
        assert phrase in result.stderr


@full
def test_a_target_that_is_not_the_boards_is_refused(board):
    result = on(board, "--target=debian13-arm64-16k", "-e", OPENS)
    assert result.status == 1 and b"[wrong-kernel]" in result.stderr
    assert select_target(Recorder(), name=ARM64).kernel.build_id.hex().encode() in result.stderr


@full
def test_a_noexec_or_small_directory_is_passed_over(board):
    board.shell("mount -t tmpfs -o noexec none /tmp; mount -t tmpfs -o size=200k none /dev/shm")
    try:
        assert on(board, "-e", OPENS, *CAT) == (0, OPENED, b"")
        board.shell("for d in /run /var/tmp; do mount -t tmpfs -o ro none $d; done")
        board.shell("mount --bind /root /root; mount -o remount,bind,ro /root")
        result = on(board, "-e", OPENS, *CAT)
    finally:
        board.shell("umount /tmp /dev/shm /run /var/tmp /root")
    for phrase in (b"[no-room-on-board]", b"/tmp allows no programs", b"shm has too little room"):
        assert phrase in result.stderr


@full
def test_a_login_that_is_not_root(board):
    user = ("--remote", board.destination.replace("root", "user"))
    refused = run_stapy(board, *user, "-e", OPENS)
    assert refused.status == 1 and b"[not-root]" in refused.stderr
    assert run_stapy(board, *user, "-e", "probe oneshot { print(uid()) }") == (0, b"1000", b"")


@full
def test_a_login_that_may_use_sudo(board, programs, tmp_path):
    source = tmp_path / "sudo.c"
    source.write_text(
        "#include <unistd.h>\n"
        "int main(int n, char **words) { return setuid(0) || execvp(words[2], words + 2); }"
    )
    sudo = programs.build(ARM64, source).read_bytes()
    board.guest.run(["sh", "-c", "cat > /usr/bin/sudo; chmod 4755 /usr/bin/sudo"], stdin=sudo)
    try:
        user = board.destination.replace("root", "user")
        assert run_stapy(board, "--remote", user, "-e", OPENS, *CAT) == (0, OPENED, b"")
    finally:
        board.shell("rm /usr/bin/sudo")


@full
def test_the_boards_own_programs_are_probed(board, shop):
    script = (
        CHECKOUTS.format("")
        + 'probe process("/bin/sho*").library("libc").function("fork") { println("fork") }'
    )
    assert on(board, "-e", script, "-c", shop) == (0, b"1\n2\nfork\n3\n", b"")
    listed = on(board, "-l", 'process("shop").function("check*")')
    assert listed.stdout.startswith(b'process("/usr/bin/shop").function("checkout@')


@full
def test_a_report_of_calls_is_made_from_the_board(board, shop):
    remote = ("--remote", board.destination)
    result = run_stapy(board, "calls", *remote, "--format=folded", "-c", shop)
    assert result.status == 0, result.stderr
    assert b"main;checkout " in result.stdout


@full
def test_a_program_that_only_this_machine_has_is_refused(board):
    result = on(board, "-e", CHECKOUTS.format(f'("{STAPY}")'))
    assert result.status == 1 and b"[no-such-program]" in result.stderr
    assert board.destination.encode() in result.stderr


@full
def test_x_names_a_process_of_the_board(board, programs, tmp_path):
    source = tmp_path / "ticker.c"
    source.write_text(
        "#include <unistd.h>\n"
        "__attribute__((noipa)) int checkout(int till) { return usleep(till); }\n"
        "int main(void) { for (;;) checkout(100000); }"
    )
    start = "cat > /root/t; chmod 755 /root/t; setsid /root/t >/dev/null 2>&1 & echo $!"
    ticker = programs.build(ARM64, source).read_bytes()
    process = board.guest.run(["sh", "-c", start], stdin=ticker).stdout.decode().strip()
    try:
        script = 'probe process.function("checkout") { println($till); exit() }'
        assert on(board, "-x", process, "-e", script) == (0, b"100000\n", b"")
    finally:
        board.shell(f"kill {process}")


@full
def test_two_kernels_at_once_and_one_build_for_each(board, keys):
    with booted_board(ARMV7, keys, has_config=False) as other:
        remotes = [f"--remote={each.destination}" for each in (board, other, board)]
        script = """probe syscall.openat {
            if (pid() == target()) println(%( arch == "arm" %? 32 %: 64 %)) }"""
        result = run_stapy(
            board, *remotes, "--remote-prefix", "-v", "-", *CAT, input=script.encode()
        )
        wait_until_clean(other)
    assert sorted(result.stdout.splitlines()) == [b"0: 64", b"1: 32", b"2: 64"], result.stderr
    assert (result.status, result.stderr.count(b"Pass 4")) == (0, 2)
