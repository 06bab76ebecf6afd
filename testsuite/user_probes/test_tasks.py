"""Which processes a probe follows: those already running, by ID, by build-id, and in a storm."""

import gzip
import re
import subprocess

import pytest

from harness.cases import CASES
from harness.debuginfo import refused
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, build, elaborate, in_full_run
from harness.serving import PID, READY, START, STOP, lines_of, serving
from stapy.elf.file import ElfFile


def module(target, script, *arguments, runtime="kernel"):
    return build(f"--runtime={runtime}", "--target", target, "-e", script, *arguments)


@pytest.fixture
def family(programs):
    return lambda target, *flags: programs.build(target, "family.c", "-pthread", *flags)


@pytest.mark.parametrize("target", [ARMV7, ARM64, in_full_run(AMD64), in_full_run(ARM64_16K)])
def test_a_running_process_begins_with_its_own_identity_and_memory(target, guests, family):
    program = family(target)
    script = f"""{READY}
        probe process(@1).begin {{
            printf("%s %d %d %d\\n", execname(), pid(), tid(), @var("generation"))
        }}
        probe process(@1).thread.begin, process({PID}).thread.end, process({PID}).end {{
            printf("%s %d %d\\n", pp() =~ "[)][.](.*)" ? matched(1) : "", pid(), tid() > pid())
        }}
        probe process({PID}).syscall.return {{ if (!woken++) println($syscall, " ", $return) }}
        global woken
    """
    steps = f"{serving(program)} {START} printf s >&3; {STOP}"
    result = guests.shell(target, steps, module(target, script, program))
    read = {AMD64: 0, ARMV7: 3}.get(target, 63)
    assert lines_of(result) == [
        "ready",
        f"family {PID} {PID} 7",
        f"thread.begin {PID} 1",
        f"{read} 1",
        f"thread.end {PID} 1",
        f"end {PID} 0",
    ]


def test_the_orphans_of_x_are_followed_and_strangers_get_no_breakpoint(guests, family):
    program = family(ARM64)
    script = f"""{READY}
        probe process(@1).function("step") {{ println(user_string($name)); target_set_report() }}
        probe process.end {{ println("end ", pid() == {PID}) }}
    """
    steps = f"""
        rm -f /tmp/idle; mkfifo /tmp/idle; exec 4<> /tmp/idle
        {program} serve <&4 > /dev/null & before=$!
        {serving(program)} set -- "$@" -x $(ls /proc/$server/task | grep -vx $server)
        {START} {program} stranger; {program} serve <&4 > /dev/null & after=$!
        sleep 0.3
        for each in $before $server $after; do
            grep -A 20 'r-xp.*family' /proc/$each/smaps | grep -c 'Anonymous: *[1-9]'
        done
        printf qq >&4; wait $before $after
        printf o >&3; {STOP}
    """
    lines = lines_of(guests.shell(ARM64, steps, module(ARM64, script, program)))
    assert lines[:7] == ["0", "1", "0", "ready", "end 0", "orphan", "target set:"]
    # The process in between may be a zombie still.
    report = "|".join(lines[7:-2])
    assert re.fullmatch(rf"\d+ begat {PID}(\|{PID} begat \d+)?\|1 begat \d+", report)
    assert lines[-2:] == ["end 0", "end 1"]


@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_code_is_probed_in_one_process_by_its_id(runtime, guests, family, tmp_path):
    program = family(ARMV7)
    (tmp_path / f"proc/{PID}").mkdir(parents=True)
    (tmp_path / f"proc/{PID}/exe").symlink_to(program)
    script = READY + f'probe process({PID}).function("step") {{ println(user_string($name)) }}'
    built = module(ARMV7, script, "--sysroot", tmp_path, runtime=runtime)
    steps = f"{serving(program)} {START} {program} stranger; printf os >&3; {STOP}"
    assert lines_of(guests.shell(ARMV7, steps, built)) == ["ready", "served"]

    result = guests.execute(ARMV7, *built)
    assert result.status == 1
    assert f"there is no process {PID} for process({PID})".encode() in result.stderr


@pytest.mark.parametrize("target", [ARM64, in_full_run(ARMV7), in_full_run(ARM64_16K)])
def test_a_build_id_finds_every_copy_and_a_path_only_its_own(target, guests, family):
    program, other = family(target), family(target, "-O1")
    script = f"""{READY}
        probe process("{ElfFile(program).build_id.hex()}").begin {{ println("build ", execname()) }}
        probe process("{program.parent}/fam*").begin {{ println("path ", execname()) }}
        probe process("/tmp/only-there").begin {{ println("there") }}
    """
    built = module(target, script)
    built.files.append(other)
    steps = f"""
        cp {program} /tmp/early; cp {program} /tmp/late; ln -sf {program} /tmp/link
        cp {other} /tmp/only-there
        {serving("/tmp/early")} {START}
        /tmp/late x; {other} x; /tmp/link x; /tmp/only-there x; {STOP}
    """
    assert lines_of(guests.shell(target, steps, built)) == [
        *("ready", "build early", "build late", "build link", "path link", "there"),
    ]


def test_code_is_probed_by_the_build_id_of_the_command(family):
    program = family(ARM64)
    point = f'process("{ElfFile(program).build_id.hex()}").function("step")'
    arguments = ("--target", ARM64, "-e", f"probe {point} {{ exit() }}")
    (probe,) = elaborate(*arguments, "-c", program).program.probes
    assert probe.placements[0].site.object.host_path == program
    with refused("no-such-program", "build-id", "/usr/lib/.build-id/"):
        elaborate(*arguments, "-c", family(ARM64, "-O1"))


def test_a_library_is_no_process(programs):
    library = programs.build(ARM64, "plugin.c", "-shared", "-fPIC")
    with refused("not-a-program", "process.mmap"):
        elaborate("--target", ARM64, "-e", "probe process(@1).begin { exit() }", library)


@pytest.mark.parametrize("target", [AMD64, ARM64])
def test_a_32_bit_task_on_a_64_bit_kernel(target, guests, tmp_path):
    compiler = (
        ["x86_64-linux-gnu-gcc", "-m32"]
        if target == AMD64
        else ["arm-linux-gnueabihf-gcc", "-marm"]
    )
    program = tmp_path / "narrow"
    subprocess.run(
        [*compiler, "-nostdlib", "-static", CASES / "probes/narrow.S", "-o", program], check=True
    )
    script = """
        probe process("/tmp/narrow").syscall {
            if ($syscall != 64) next
            printf("%d %d %d %d %d %x\\n", $arg1, $arg2, $arg3, $arg4, $arg5, $arg6)
        }
        probe process("/tmp/narrow").syscall.return {
            if ($syscall == 6 && $arg1) println($arg1, " ", $return)
            if ($syscall == 192) printf("%x\\n", $return)
        }
        probe process("/tmp/narrow").mmap { if ($address == 0xa0000000) println("mmap ", $length) }
        probe process("/tmp/narrow").munmap { printf("munmap %x\\n", $address) }
    """
    built = module(target, script, "-c", "/tmp/narrow")
    # A guest would turn down an i386 file.
    built.files.append(packed := program.with_suffix(".gz"))
    packed.write_bytes(gzip.compress(program.read_bytes()))
    steps = f'zcat {packed} > /tmp/narrow; chmod +x /tmp/narrow; "$@"'
    assert lines_of(guests.shell(target, steps, built)) == [
        *("1 2 3 4 5 87654321", "12345 -9", "a0000000", "mmap 4096", "munmap a0000000"),
    ]


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
def test_too_many_tasks_end_the_run(runtime, guests, family):
    result = guests.run(
        ARM64, "-e", "probe process.end { n++ } global n", "-DMAXTASKS=1",
        *("-c", f"{family(ARM64)} orphan"), runtime=runtime,
    )  # fmt: skip
    assert result.status == 1
    assert b"more than 1 processes and threads to follow" in result.stderr
    assert b"-DMAXTASKS=N" in result.stderr


STORM = """
global begun, ended, calls, sum, mapped, unmapped
probe process(@1).begin { begun++ }
probe process(@1).end { ended++ }
probe process(@2).function("restock") { calls++; sum += $count + @var("generation", @1) }
probe process(@1).mmap { if (pid() != target()) mapped[pid()] += $length }
probe process(@1).munmap { if (pid() != target()) unmapped++ }
probe process(@1).end { delete mapped[pid()] }
probe end {
    foreach (process in mapped) left++
    printf("%d %d %d %d %d %d\\n", begun, ended, calls, sum, unmapped % calls, left)
}
"""
SLABS = "awk '/^(task_struct|mm_struct|pid) / { print $2 }' /proc/slabinfo"


@pytest.mark.parametrize(("target", "count"), [(ARMV7, 100), in_full_run(ARM64, 5000)])
def test_a_storm_is_counted_exactly_and_leaves_nothing(target, count, guests, programs, family):
    """The table has room for the nine that live at once, so it cannot keep any that has ended."""
    program, plugin = family(target), programs.build(target, "plugin.c", "-shared", "-fPIC")
    limits = ("-DMAXTASKS=9", "-DSTP_NO_OVERLOAD")
    command = f"{program} storm {count} {plugin}"
    built = module(target, STORM, program, plugin, *limits, "-c", command)
    result = guests.shell(target, f'{SLABS}; "$@"; sleep 1; {SLABS}', built, time_limit=900)
    lines = lines_of(result)
    before, counts, after = lines[:3], lines[3], lines[4:]
    assert counts == f"{count + 1} {count + 1} {count} {count * (count + 1) // 2} 0 0"
    # The allocator's caches hold a few hundred objects.
    assert all(int(late) - int(early) < 1000 for early, late in zip(before, after, strict=True))
