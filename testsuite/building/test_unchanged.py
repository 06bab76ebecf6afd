"""A command is repeated without translating, but only while nothing that it read has changed."""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import stapy
from harness.running import AMD64, STAPY, run_process
from stapy.support import input_recorder
from stapy.support.input_recorder import accounted_for, observing, still_hold
from stapy.support.paths import RUNTIME, TAPSETS, TEMPLATES, targets_directory

full = pytest.mark.full


class Command:
    """Runs stapy in a directory, and tells by its imports whether it translated."""

    def __init__(self, directory, *arguments, program=(STAPY,)):
        self.directory, self.words = directory, [*program, *arguments]
        self.environment = {"PYTHONPROFILEIMPORTTIME": "1"}

    def run(self):
        result = run_process(self.words, cwd=self.directory, env=os.environ | self.environment)
        lines = result.stderr.splitlines(keepends=True)
        self.has_translated = any(line.endswith(b" stapy.session.translation\n") for line in lines)
        said = b"".join(line for line in lines if not line.startswith(b"import time:"))
        return result._replace(stderr=said)

    def settled(self):
        """Its result once it is repeated. A fetch or a new source file can put that off."""
        results = [self.run()]
        while self.has_translated:
            assert results[-1].status == 0 and len(results) < 20, results[-1]
            results.append(self.run())
        assert len({result.stdout for result in results}) == 1
        return results[-1]


def rewrite(path, old, new):
    """As an editor that keeps the size and the date would."""
    status, content = path.stat(), path.read_bytes()
    assert old in content and len(old) == len(new)
    path.write_bytes(content.replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def compile_program(path, *functions):
    text = "".join(f"void {name}(void) {{}}\n" for name in functions) + "int main() {}"
    path.parent.mkdir(exist_ok=True)
    subprocess.run(["gcc", "-g", "-xc", "-", "-o", path], input=text.encode(), check=True)


def test_a_run_is_repeated_with_its_warnings_until_its_script_or_tapsets_change(tmp_path):
    (script := tmp_path / "a.stp").write_text("probe oneshot { println(word(), 1, @1) }")
    (tmp_path / "library").mkdir()
    (tapset := tmp_path / "library/word.stp").write_text('function word():2 { return "old" }')
    command = Command(tmp_path, "--runtime=user", "-I", "library", "a.stp", "x", "unused")
    first = command.run()
    assert first.stdout == b"old1x\n" and b"[unused-argument]" in first.stderr
    assert command.settled() == first

    rewrite(script, b"1, ", b"2, ")
    assert command.run().stdout == b"old2x\n"
    rewrite(tapset, b"old", b"new")
    assert command.run().stdout == b"new2x\n"
    (tmp_path / "library/first.stp").write_text('function word():1 { return "first" }')
    assert command.run().stdout == b"first2x\n"
    command.words[-2] = "y"
    assert command.run().stdout == b"first2y\n"
    script.unlink()
    assert command.run().status == 1


def test_a_damaged_product_is_built_again(tmp_path):
    script = f'probe oneshot {{ println("{time.time()}") }}'
    command = Command(tmp_path, "--runtime=user", "-p4", "-e", script)
    built = Path(os.fsdecode(command.settled().stdout.strip()))
    whole = built.read_bytes()
    built.write_bytes(whole[: len(whole) // 2])
    assert command.run().stdout == os.fsencode(f"{built}\n")
    assert built.read_bytes() == whole


def test_what_was_built_is_left_again_and_rebuilt_if_it_is_gone(tmp_path):
    script = f'probe oneshot {{ println("{tmp_path} {time.time()}") }}'
    named = Command(tmp_path, "--runtime=user", "-p4", "-m", "named", "-e", script)
    assert named.settled().stdout == b"named\n"
    (tmp_path / "named").unlink()
    assert named.run().stdout == b"named\n" and not named.has_translated
    assert run_process([tmp_path / "named"]).stdout.startswith(bytes(tmp_path))

    command = Command(tmp_path, "--runtime=user", "-p4", "-e", script)
    built = Path(os.fsdecode(command.settled().stdout.strip()))
    shutil.rmtree(built.parent)
    assert command.run().stdout.strip() == bytes(built) and built.exists()


def test_a_script_from_a_pipe_is_always_read():
    for name, number in [("-", 1), ("-", 2), ("/dev/stdin", 1), ("/dev/stdin", 2)]:
        script = b"probe oneshot { print(%d) }" % number
        assert run_process([STAPY, "--runtime=user", name], input=script).stdout == b"%d" % number


def test_a_probed_program_its_debug_file_and_its_place_in_the_path(tmp_path):
    program, debug_file = tmp_path / "later/subject", tmp_path / "later/subject.debug"
    compile_program(program, "work_a")
    script = 'probe process("subject").function("work_*") { println(ppfunc(), $$parms) }'
    command = Command(tmp_path, "--target", AMD64, "-p4", "-e", script)
    command.environment["PATH"] = f"{tmp_path}/earlier:{tmp_path}/later:{os.environ['PATH']}"

    def module(result):
        return Path(os.fsdecode(result.stdout.strip())).read_bytes()

    assert b"work_a" in module(command.settled())
    compile_program(program, "work_b")
    subprocess.run(["objcopy", "--only-keep-debug", program, debug_file], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug_file}", program], check=True)
    assert b"work_b" in module(command.settled())
    debug_file.unlink()
    assert command.run().status == 1
    compile_program(program, "work_c")
    assert b"work_c" in module(command.settled())
    compile_program(tmp_path / "earlier/subject", "work_d")
    assert b"work_d" in module(command.run())


@full
def test_the_target_the_toolchain_and_the_environment(tmp_path):
    (tmp_path / "targets").mkdir()
    (target := tmp_path / "targets" / AMD64).mkdir()
    Command(tmp_path, "target", "fetch", AMD64).run()
    for part in (targets_directory() / AMD64).iterdir():
        (target / part.name).symlink_to(part)
    (manifest := target / "stapy-target.json").unlink()
    shutil.copy(targets_directory() / AMD64 / manifest.name, manifest)
    command = Command(tmp_path, "--target", AMD64, "-p4", "-e", "probe begin { exit() }")
    command.environment["STAPY_TARGETS"] = str(target.parent)
    first = command.settled()
    build_id = manifest.read_bytes().partition(b'"build_id": "')[2][:40]
    rewrite(manifest, build_id, build_id[::-1])
    assert command.run().stdout not in (first.stdout, b"")

    command = Command(tmp_path, "--runtime=user", "-p4", "-e", "probe begin { exit() }")
    command.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    command.settled()
    (tmp_path / "gcc").write_text("#!/bin/sh\necho another compiler >&2; exit 1\n")
    assert command.run().status == 0
    (tmp_path / "gcc").chmod(0o755)
    assert b"another compiler" in command.run().stderr

    command = Command(tmp_path, "--runtime=user", "-p4", "-e", "probe begin { exit() }")
    first = command.settled()
    command.environment["STAPY_WERROR"] = "0"
    assert command.run().stdout not in (first.stdout, b"")


@full
def test_stapys_own_files(tmp_path):
    package = tmp_path / "installed/stapy"
    shutil.copytree(Path(stapy.__file__).parent, package)
    for data in (RUNTIME, TAPSETS, TEMPLATES):
        shutil.copytree(data, package / data.name, dirs_exist_ok=True)
    (tapset := package / "tapsets/word.stp").write_text('function word() { return "old" }')
    program = (sys.executable, "-c", "from stapy.cli.main import main; exit(main())")
    script = "probe oneshot { print(word()) }"
    command = Command(tmp_path, "--runtime=user", "-e", script, program=program)
    command.environment["PYTHONPATH"] = str(package.parent)
    assert command.settled().stdout == b"old"
    rewrite(tapset, b"old", b"new")
    assert command.run().stdout == b"new"

    for name, spoiling in [
        ("runtime/core/session.c", "#error spoiled"),
        ("templates/script.c.j2", "#error spoiled"),
        ("ir/passes.py", "raise SystemExit('spoiled')"),
    ]:
        command.settled()
        content = (package / name).read_text()
        (package / name).write_text(f"{content}\n{spoiling}\n")
        assert b"spoiled" in command.run().stderr, name
        (package / name).write_text(content)


@full
def test_a_run_in_a_guest_is_repeated(tmp_path):
    script = 'probe kernel.function("vfs_write") { println("seen") exit() }'
    command = Command(
        tmp_path, "--target", AMD64, "--vm", "-c", "echo -n a >/dev/null", "-e", script
    )
    assert command.settled() == (0, b"seen\n", b"")


@full
def test_twenty_commands_on_an_empty_cache_of_which_some_are_killed(tmp_path):
    environment = os.environ | {"STAPY_CACHE": str(tmp_path / "cache")}

    def words(number):
        return [STAPY, "--runtime=user", "-e", f"probe oneshot {{ print({number % 4}) }}"]

    def entries(pattern):
        return list(tmp_path.glob(f"cache/build/{pattern}"))

    runs = [subprocess.Popen(words(n), env=environment, stdout=subprocess.PIPE) for n in range(20)]
    victims, survivors = runs[:6], runs[6:]
    for stage, pair in (("", victims[:2]), ("*.partial", victims[2:4]), ("*/*.o", victims[4:])):
        while not entries(stage or ".") and survivors[0].poll() is None:
            time.sleep(0.01)
        for victim in pair:
            victim.kill()
    outputs = [run.communicate()[0] for run in runs]
    assert outputs[6:] == [b"%d" % (number % 4) for number in range(6, 20)]
    for record in entries("command-*/record")[:2]:
        record.write_bytes(record.read_bytes()[:-100])
    for number in range(4):
        assert run_process(words(number), env=environment) == (0, b"%d" % number, b"")


class TestObserving:
    @pytest.fixture(autouse=True)
    def files(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("SET", "1")
        monkeypatch.setattr(input_recorder.Observer, "note_modules", lambda _: None)
        Path("file").write_text("a")
        Path("folder/inner").mkdir(parents=True)
        Path("link").symlink_to("file")

    @pytest.mark.parametrize(
        "look, change",
        [
            (lambda: Path("file").read_text(), "printf b >file"),
            (lambda: Path("link").read_text(), "printf a >other; ln -sf other link"),
            (lambda: Path("link").resolve(), "ln -sf folder link"),
            (lambda: Path("absent").exists(), "touch absent"),
            (lambda: os.path.lexists("absent"), "ln -s nowhere absent"),
            (lambda: Path("folder").is_dir(), "rm -r folder; touch folder"),
            (lambda: shutil.which("file", path="."), "chmod +x file"),
            (lambda: list(Path("folder").rglob("*.stp")), "touch folder/inner/new.stp"),
            (lambda: list(os.walk("folder")), "rmdir folder/inner"),
            (lambda: Path("/proc/uptime").read_text(), "sleep 0.02"),
        ],
    )
    def test_a_change_to_what_was_looked_at(self, look, change):
        with observing(()) as observer:
            thread = threading.Thread(target=look)
            thread.start()
            thread.join()
        assert observer.is_complete
        Path("unrelated").touch()
        assert "sleep" in change or still_hold(observer.answers)
        subprocess.run(change, shell=True, check=True)
        assert not still_hold(observer.answers)

    def test_a_change_during_the_work(self):
        with observing(()) as observer:
            Path("file").write_text(Path("file").read_text() + "b")
            Path("file").read_text()
        assert not still_hold(observer.answers)

    @pytest.mark.parametrize("name", ["SET", "UNSET"])
    def test_only_the_variables_that_were_read_count(self, name, monkeypatch):
        with observing(()) as observer:
            os.environ.get(name)
        monkeypatch.setenv("UNRELATED", "2")
        assert still_hold(observer.answers)
        monkeypatch.setenv(name, "2")
        assert not still_hold(observer.answers)

    @pytest.mark.parametrize(
        "act",
        [
            lambda: subprocess.run("true"),
            lambda: dict(os.environ),
            lambda: open("/dev/zero").close(),
            input_recorder.depend_on_the_unseen,
        ],
    )
    def test_what_cannot_be_checked_again(self, act):
        with observing(()) as observer:
            with accounted_for():
                subprocess.run("true")
            assert observer.is_complete
            act()
        assert not observer.is_complete
