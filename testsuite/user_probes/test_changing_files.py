"""A probed file that is overwritten or replaced during a run, or between building and running."""

import shutil
import subprocess

import pytest

from harness.linkers import LINKERS
from harness.running import AMD64, ARM64, ARMV7, NEWEST, Recorder, build, in_full_run
from stapy.targets.select import select_target

READY = 'probe begin { println("ready") }'
HITS = READY + 'probe process(@1).function("second") { println("hit ", $n) }'
# Nothing tells when a replacement has its probes, so `until_hit` runs it until the script sees it.
TOOLS = """
start() { : > log; "$@" > log 2> errors 3>&- 4<&- & runner=$!
          until [ -s log ]; do sleep 0.05; done; }
finish() { kill $runner; wait $runner; uniq log; cat errors >&2; }
until_hit() { until grep -q "$1" log; do $2 > /dev/null; sleep 0.1; done; }
until_told() { until [ -s errors ]; do sleep 0.05; done; }
serve() { rm -f in out; mkfifo in out; "$@" < in > out & exec 3> in 4< out; }
ask() { echo $1 >&3; read answer <&4; }
rename() { cp $1 next; mv next $2; }
"""
OLD, NEW = "3", str((0x11223344 + 0x01020304) % 0x7654321 + 2)
OTHER_BUILD = b"has been replaced by another build"
NO_BUILD_ID = "-Wl,--build-id=none"
RUNTIMES = ["kernel", "bpf"]
CELLS = [
    *((AMD64, runtime) for runtime in RUNTIMES),
    *(in_full_run(target, runtime) for target in (ARM64, ARMV7, NEWEST) for runtime in RUNTIMES),
]


class Scene:
    """A directory in a guest. `probed` is the build `old`, and `new` is another."""

    def __init__(self, guests, programs, directory):
        self._guests, self._programs, self.directory = guests, programs, directory

    def prepare(self, target, *flags, source="rebuilt.c"):
        self._target, self._files = target, []
        flags = ("-O1", *flags)
        old = self._programs.build(target, source, *flags)
        self.add("old", old)
        self.add("new", self._programs.build(target, source, *flags, "-DREBUILT"))
        self.add("probed", old)
        return self

    def prepare_library(self, target):
        self.prepare(target, "-DLIBRARY", "-shared", "-fPIC")
        linking = ("-Wl,--no-as-needed", self.directory / "probed")
        self.add("client", self._programs.build(target, "rebuilt.c", "-DCLIENT", *linking))
        return self

    def add(self, name, source):
        shutil.copy(source, self.directory / name)
        self._files.append(self.directory / name)

    def run(self, runtime, steps, script=HITS):
        paths = [self.directory / name for name in ("probed", "client")]
        used = paths[: 1 + ("@2" in script)]
        built = build(f"--runtime={runtime}", "--target", self._target, "-e", script, *used)
        built.files.extend(self._files)
        result = self._guests.shell(self._target, f"cd {self.directory}; {TOOLS} {steps}", built)
        return result.stdout.decode().splitlines(), result.stderr


@pytest.fixture
def scene(guests, programs, tmp_path):
    return Scene(guests, programs, tmp_path)


@pytest.mark.parametrize(("target", "runtime"), CELLS)
def test_another_build_runs_unharmed_and_the_first_is_probed_again(target, runtime, scene):
    steps = """
        start "$@"; ./probed 1
        cp new probed; ./probed 1; until_told
        cp old probed; until_hit "hit 2" "./probed 2"; finish
    """
    lines, errors = scene.prepare(target).run(runtime, steps)
    assert lines == [OLD, NEW, "ready", "hit 1", "hit 2"]
    assert errors.count(OTHER_BUILD) == 1


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_stopped_runner_leaves_no_breakpoint_in_another_build(runtime, scene):
    steps = """
        start "$@"; ./probed 1; kill -STOP $runner
        cp new probed; ./probed 1; kill -CONT $runner; until_told; finish
    """
    lines, errors = scene.prepare(AMD64).run(runtime, steps)
    assert lines == [OLD, NEW, "ready", "hit 1"]
    assert OTHER_BUILD in errors


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_library_that_was_open_for_writing_from_the_start(runtime, scene):
    steps = """
        exec 5<> probed; start "$@" 5>&-; ./client 1
        cat new >&5; ./client 1; exec 5>&-; until_told; finish
    """
    lines, errors = scene.prepare_library(AMD64).run(runtime, steps)
    assert lines == [OLD, NEW, "ready", "hit 1"]
    assert OTHER_BUILD in errors


@pytest.mark.parametrize(
    ("runtime", "answers"), [("kernel", ["opened", "opened"]), ("bpf", ["would block", "opened"])]
)
def test_a_writer_that_will_not_wait(runtime, answers, scene, programs):
    scene.prepare(AMD64).add("writer", programs.build(AMD64, "hasty_writer.c"))
    steps = """
        start "$@"; ./writer probed; sleep 0.5; until_hit "hit 2" "./probed 2"
        ./writer probed; cp new probed; ./probed 1; finish
    """
    assert scene.run(runtime, steps)[0] == [*answers, NEW, "ready", "hit 2"]


def test_a_module_misses_nothing_of_the_same_build_copied_in_place(scene):
    steps = 'start "$@"; for n in 1 2 3; do cp old probed; ./probed $n > /dev/null; done; finish'
    lines, errors = scene.prepare(AMD64).run("kernel", steps)
    assert (lines, errors) == (["ready", "hit 1", "hit 2", "hit 3"], b"")


@pytest.mark.parametrize(("target", "runtime"), CELLS)
def test_after_a_rename_both_inodes_are_probed(target, runtime, scene):
    steps = """
        serve ./probed 0; start "$@"; ask 1
        rename old probed; until_hit "hit 2" "./probed 2"; ask 3
        rm probed; cp old probed; until_hit "hit 4" "./probed 4"; ask 5
        rename new probed; ./probed 1; ask 6; exec 3>&-; finish
    """
    lines, errors = scene.prepare(target).run(runtime, steps)
    assert lines == [NEW, "ready", *(f"hit {n}" for n in range(1, 7))]
    assert errors.count(OTHER_BUILD) == 1


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_replacement_that_ran_before_it_had_probes_is_reported(runtime, scene):
    steps = """
        start "$@"; kill -STOP $runner; until grep -q stopped /proc/$runner/status; do :; done
        rename old probed; ./probed 1; kill -CONT $runner; finish
    """
    lines, errors = scene.prepare(AMD64).run(runtime, steps)
    assert lines == [OLD, "ready"]
    assert b"may have run before the probes were back" in errors


@pytest.mark.parametrize(("target", "runtime"), CELLS)
def test_selectors_and_backtraces_follow_replaced_files(target, runtime, scene):
    script = f"""{READY}
        global begun
        probe process(@2).begin {{ begun[pid()] = 1 }}
        probe process(@2).library(@1).function("second") {{
          if (pid() in begun) println($n, " ", usymname(ustack(0)), " ", usymname(ustack(1)))
        }}
    """
    steps = """
        start "$@"; ./client 1; rename old probed; rename client client
        until_hit "2 second main" "./client 2"; finish
    """
    lines, _ = scene.prepare_library(target).run(runtime, steps, script)
    assert (lines[:3], lines[-1]) == ([OLD, "ready", "1 second main"], "2 second main")


@pytest.mark.parametrize(
    ("linker", "runtime"), [("lld", "kernel"), in_full_run("bfd", "kernel"), ("bfd", "bpf")]
)
def test_semaphores_are_raised_in_a_replacement_and_put_back_in_both(linker, runtime, scene):
    script = READY + 'probe process(@1).mark("sale") { printf("sale %c\\n", $arg1) }'
    steps = """
        serve ./probed; start "$@"; ask a; rename old probed
        echo b > request; once() { ./probed < request; }; until_hit "sale b" once
        ask d; finish; ask e; echo $answer; once; exec 3>&-
    """
    scene.prepare(AMD64, *LINKERS[linker], source="resident.c")
    lines, _ = scene.run(runtime, steps, script)
    assert lines == ["ready", "sale a", "sale b", "sale d", "0 -", "0 -"]


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("target", [AMD64, ARMV7, NEWEST])
def test_a_file_that_an_overlay_copies_up(target, runtime, scene, tmp_path_factory):
    (overlay,) = select_target(Recorder(), name=target).machine.modules(["overlay"]).values()
    module = tmp_path_factory.mktemp("overlay") / "overlay.ko"
    module.write_bytes(overlay)
    scene.prepare(target).add(module.name, module)
    steps = """
        insmod overlay.ko; here=$PWD; layers=$(mktemp -d); mount -t tmpfs none $layers; cd $layers
        cp -a $here lower; mkdir upper work
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none $here; cd $here
        start "$@"; ./probed 1
        chmod 700 probed; until_hit "hit 2" "./probed 2"
        cp new probed; ./probed 1; until grep -q another errors; do sleep 0.05; done
        cp old probed; until_hit "hit 3" "./probed 3"; finish
        cd /; umount $here $layers; until rmmod overlay 2> /dev/null; do sleep 0.1; done
    """
    lines, _ = scene.run(runtime, steps)
    assert lines == [OLD, NEW, "ready", "hit 1", "hit 2", "hit 3"]


@pytest.mark.parametrize("ending", [":", in_full_run("kill -9 $runner")])
def test_bpf_probes_that_take_longer_to_close_than_a_lease_lasts(ending, scene):
    script = HITS + 'probe process(@1).function("second") { if ($n == 99) exit() }' * 60
    steps = f"""
        limit=/proc/sys/fs/lease-break-time; usual=$(cat $limit); echo 1 > $limit
        start "$@"; ./probed 1; {ending}; cp new probed; ./probed 1
        echo $usual > $limit; kill $runner; wait $runner; cat errors >&2
    """
    lines, errors = scene.prepare(AMD64).run("bpf", steps, script)
    assert lines == [OLD, NEW]
    assert b"before its probes were out" not in errors


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_replacements_that_nothing_runs_are_let_go(runtime, scene):
    steps = """
        start "$@"
        for n in 1 2 3 4; do rename old probed; until_hit "hit $n" "./probed $n"; done
        until [ $(ls -l /proc/$runner/fd | grep -c "probed (deleted)") = 1 ]; do sleep 0.1; done
        finish
    """
    lines, _ = scene.prepare(AMD64).run(runtime, steps)
    assert lines == ["ready", *(f"hit {n}" for n in range(1, 5))]


@pytest.mark.parametrize(
    ("linker", "runtime"), [("bfd", "kernel"), ("lld", "bpf"), in_full_run("gold", "bpf")]
)
def test_a_file_without_a_build_id_is_known_by_its_contents(linker, runtime, scene):
    scene.prepare(AMD64, NO_BUILD_ID, *LINKERS[linker])
    stripped = scene.directory / "stripped.here"
    subprocess.run(["x86_64-linux-gnu-strip", scene.directory / "old", "-o", stripped], check=True)
    scene.add("stripped", stripped)
    steps = """
        cp new probed; "$@" -c "./probed 1"; echo $?
        cp stripped probed; start "$@"; ./probed 1
        cp new probed; ./probed 1; until_told; finish
    """
    lines, errors = scene.run(runtime, steps)
    assert lines == ["1", OLD, NEW, "ready", "hit 1"]
    assert b"is not the build that the script was translated for" in errors
    assert errors.count(b"WARNING") == errors.count(OTHER_BUILD) == 1
