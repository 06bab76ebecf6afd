"""The quick ways of BPF handlers and of their loader give the same results as the slow ones."""

import pytest

from harness.running import AMD64, ARM64, ARM64_16K, ARMV7, build, in_full_run

OLD_AMD64 = "debian11-amd64"


@pytest.mark.parametrize("target", [ARM64, in_full_run(OLD_AMD64), in_full_run(ARM64_16K)])
def test_more_keys_than_a_shelf_has_places_keep_their_values_and_order(target, guests, programs):
    script = """
        global counts, spread
        probe process(@1).function("work") {
            counts[$value % 500]++
            spread[$value % 10 ? "" : "tens", $value % 9] <<< 5
        }
        probe end {
            foreach (key in counts) wrong += counts[key] != 16 || key != keys++
            foreach ([text, key] in spread) {
                sum += @sum(spread[text, key]); fives += @hist_log(spread[text, key])[67]
                wrong += @min(spread[text, key]) != 5
            }
            println(wrong, " ", keys, " ", sum, " ", fives)
        }
    """
    program = programs.build(target, "calls.c")
    arguments = ("-e", script, program, "-c", f"{program} threads")
    assert guests.run(target, *arguments, runtime="bpf") == (0, b"0 500 40000 8000\n", b"")


@pytest.mark.parametrize("target", [ARM64, in_full_run(OLD_AMD64), in_full_run(AMD64)])
def test_calls_that_share_a_seat_or_never_return_keep_their_own_values(target, guests, programs):
    script = """
        global returns, wrong
        probe process(@1).function("plunge").return {
            returns++; wrong += @entry($value) != $return
        }
        probe end { println(returns, " ", wrong) }
    """
    program = programs.build(target, "plunge.c")
    result = guests.run(target, "-e", script, program, "-c", program, runtime="bpf")
    assert result == (0, b"1200 0\n", b"")


@pytest.mark.parametrize("target", [ARM64, in_full_run(OLD_AMD64), in_full_run(ARMV7)])
def test_execname_has_every_length(target, guests):
    script = """
        probe kprobe.function("set_fs_pwd") {
            if (pid() != target()) next
            println(strlen(execname()), " ", execname(), " ", execname() == "é")
        }
    """
    names = [*("abcdefghijklmno"[:length] for length in (15, 9, 8, 7, 1)), "é", "ééééééé"]
    loop = f"for n in {' '.join(names)}; do echo -n $n > /proc/self/comm; cd /; done"
    result = guests.run(target, "-e", script, "-c", loop, runtime="bpf")
    lines = [f"{len(name.encode())} {name} {int(name == 'é')}" for name in names]
    assert (result.stdout.decode().splitlines(), result.stderr) == (lines, b"")


@pytest.mark.parametrize("target", [ARM64, in_full_run(OLD_AMD64)])
def test_many_probes_by_name_fire_where_they_should_and_are_gone_at_the_exit(target, guests):
    script = """
        global seen
        probe kernel.function("vfs_*dir*"), kernel.function("vfs_*attr"),
              kernel.function("vfs_*link"), kernel.function("vfs_*file*") {
            if (pid() == target() && isinstr(ppfunc(), "symlink")) seen[ppfunc()]++
        }
        probe end { foreach (name+ in seen) println(name, " ", seen[name]) }
    """
    built = build("--bpf", "--target", target, "--without=dwarf", "-w", "-e", script)
    steps = """
        "$@" -c 'exec ln -s here /tmp/there' 2> /dev/null; rm /tmp/there
        mount -t debugfs none /sys/kernel/debug 2> /dev/null; wc -l < /sys/kernel/debug/kprobes/list
    """
    assert guests.shell(target, steps, built).stdout == b"vfs_symlink 1\n0\n"
