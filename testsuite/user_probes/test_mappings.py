"""Where objects are in a process, asked from outside their code and in the middle of changes."""

import pytest

from harness.linkers import LINKERS
from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, Recorder, build, in_full_run
from stapy.targets.select import select_target


def run(guests, programs, target, script, mode, *options, linking=(), program_flags=()):
    program = programs.build(target, "mapper.c", "-pthread", *linking, *program_flags)
    library = programs.build(target, "stock.c", "-shared", "-fPIC", *linking)
    command = f"{program} {mode} {library}"
    result = guests.run(target, *options, "-e", script, program, library, "-c", command)
    assert result.status == 0, result.stderr.decode()
    return result.stdout.decode().replace(str(library), "LIBRARY").splitlines()


VARIABLES = """
probe process(@1).function("checked") {
    try {
        printf("%s %d %d %d\\n", user_string($step), @var("price", @2), @var("sold@stock.c", @2),
               @var("shelves", @2)[19999])
    } catch (message) { println(message) }
}
probe process(@2).function("sell") {
    println(usymname(&@var("own", @1)), " ", @var("own", @1))
    println(usymname(&@var("price", @2)), " ", usymname(&@var("shelves", @2)[19999]))
}
probe end { try { println(@var("own", @1)) } catch { println("not in the runner") } }
"""


@pytest.mark.parametrize(
    ("target", "linking", "program_flags"),
    [
        (ARMV7, (), ("-no-pie", "-fno-pie")),
        (AMD64, LINKERS["lld"], ()),
        in_full_run(ARM64, (), ()),
        in_full_run(ARM64_16K, LINKERS["lld"], ()),
        in_full_run(ARM64_16K, LINKERS["mold"], ()),
    ],
)
def test_the_globals_of_another_object(target, linking, program_flags, guests, programs):
    gone = "this process has not loaded LIBRARY, so it has none of its variables"
    names = "price shelves"
    flags = {"linking": linking, "program_flags": program_flags}
    assert run(guests, programs, target, VARIABLES, "load", **flags) == [
        *("own 5", names, "loaded 11 23 1", gone),
        *("own 6", names, "loaded 11 24 2", gone),
        "not in the runner",
    ]


CHURN = """
global is_churning, expected, right, wrong
probe process(@1).function("checked") { is_churning = !is_churning; expected = &@var("price", @2) }
probe timer.ms(3), kprobe.function("perf_event_mmap"), kprobe.function("vm_area_free") {
    if (!is_churning || pid() != target()) next
    try { found = &@var("price", @2) } catch { found = 0 }
    if (found == expected) right[pp() =~ "^timer"] <<< 1 else wrong <<< 1
}
probe end { println(@count(right[0]) > 1000, @count(right[1]) > 0, " ", @count(wrong)) }
"""


@pytest.mark.parametrize("target", [ARMV7, ARM64, in_full_run(AMD64), in_full_run(ARM64_16K)])
def test_lookups_hold_in_interrupts_and_under_the_kernels_own_lock(target, guests, programs):
    limits = ("-DSTP_NO_OVERLOAD",)
    assert run(guests, programs, target, CHURN, "churn", *limits) == ["11 0"]


@pytest.mark.parametrize("target", [ARMV7, in_full_run(ARM64_16K)])
def test_a_path_leads_through_mounts_and_overlays(target, guests, programs, tmp_path):
    program = programs.build(target, "mapper.c", "-pthread")
    script = """
        probe process("/tmp/m/merged/bin/mapper").mmap {
            if (($protection & 4) && !shown++) println(umodname($address))
        }
        global shown
    """
    command = ("-c", "/tmp/m/merged/bin/mapper nothing")
    built = build("--runtime=kernel", "--target", target, "-e", script, *command)
    (overlay,) = select_target(Recorder(), name=target).machine.modules(["overlay"]).values()
    (tmp_path / "overlay.ko").write_bytes(overlay)
    built.files.extend((program, tmp_path / "overlay.ko"))
    steps = f"""
        insmod {tmp_path}/overlay.ko; mkdir -p /tmp/m; mount -t tmpfs none /tmp/m; cd /tmp/m
        mkdir -p lower/bin upper work merged; cp {program} lower/bin
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged
        "$@"; cd /; umount /tmp/m/merged /tmp/m
        until rmmod overlay 2> /dev/null; do sleep 0.1; done
    """
    result = guests.shell(target, steps, built)
    assert result == (0, b"/tmp/m/merged/bin/mapper\n", b"")


def test_the_tracker_and_the_finder_are_linked_only_when_needed(programs):
    program = programs.build(ARM64, "mapper.c", "-pthread")

    def parts(script):
        built = build("--runtime=kernel", "--target", ARM64, "-e", script, program)
        module = built.files[1].read_bytes()
        return b"sp_find_object" in module, b"sp_task_family" in module

    assert parts('probe process(@1).function("checked") { println($own) }') == (False, False)
    assert parts('probe timer.s(1) { println(@var("own", @1)) }') == (True, False)
    assert parts("probe process(@1).begin { println(pid()) }") == (False, True)
