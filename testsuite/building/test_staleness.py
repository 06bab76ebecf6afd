"""Nothing that is cached outlives what it was made from."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from harness.running import AMD64, DEBIAN_13_AMD64, STAPY, Recorder, build, run_process
from stapy.build.headers import KernelHeaders
from stapy.support.input_recorder import LONGEST_TICK_NS
from stapy.support.paths import PACKAGE, RUNTIME
from stapy.targets.kernel.tree import TreeKernel
from stapy.targets.select import select_target

SCRIPT = """%{{ #include "{}" %}}
function value() %{{ STAP_RETVALUE = VALUE; %}}
probe oneshot {{ println(value()) }}"""


@pytest.fixture
def inner(tmp_path):
    """A header that `outer.h` includes, whose path make must quote, and which is not recent."""
    (inner := tmp_path / "a $b #c/inner.h").parent.mkdir()
    inner.write_text("#define VALUE 11\nstruct held { char bytes[VALUE]; };\n")
    (tmp_path / "outer.h").write_text(f'#include "{inner.relative_to(tmp_path)}"\n')
    time.sleep(LONGEST_TICK_NS / 1e9 + 0.1)
    return inner


def edit(header, old, new):
    """It keeps its size and its date."""
    status = header.stat()
    header.write_text(header.read_text().replace(old, new))
    os.utime(header, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_command_sees_each_edit_of_an_included_header(inner, tmp_path):
    command = [STAPY, "-g", "--runtime=user", "-e", SCRIPT.format(tmp_path / "outer.h")]
    assert run_process(command).stdout == b"11\n"
    for old, new in (("11", "22"), ("22", "33")):
        edit(inner, old, new)
        assert run_process(command).stdout == f"{new}\n".encode()
    refused = run_process([*command, "-o", inner])
    assert b"[output-is-input]" in refused.stderr and "33" in inner.read_text()


def test_a_module_is_built_again_only_after_an_edit(inner, tmp_path, guests):
    options = ("--runtime=kernel", "--target", AMD64, "-g")
    arguments = (*options, "-e", SCRIPT.format(tmp_path / "outer.h"))
    built_at = Path(build(*arguments).command[1]).stat().st_mtime_ns
    assert Path(build(*arguments).command[1]).stat().st_mtime_ns == built_at
    edit(inner, "11", "22")
    assert guests.execute(AMD64, *build(*arguments)).stdout == b"22\n"


def test_the_types_of_a_header_follow_what_it_includes(inner, tmp_path):
    headers = KernelHeaders(select_target(Recorder(), name=AMD64), Recorder())
    assert b"held\0" in headers.compile([str(tmp_path / "outer.h")]).read_bytes()
    edit(inner, "held", "kept_anew")
    assert b"kept_anew\0" in headers.compile([str(tmp_path / "outer.h")]).read_bytes()


def test_keys_follow_stapys_code_and_not_its_place(tmp_path):
    def versions(directory):
        code = "from stapy.build.cache import *; print(code_version(), digest())"
        return run_process([sys.executable, "-c", code], cwd=directory).stdout.split()

    copy = tmp_path / "stapy"
    shutil.copytree(PACKAGE, copy)
    shutil.copytree(RUNTIME / "scanner", copy / "runtime/scanner", dirs_exist_ok=True)
    whole, key = versions("/")
    assert versions(tmp_path) == [whole, key]
    scanner = min((copy / "runtime/scanner").glob("*.c"))
    (copy / "debuginfo/some/tapsets").mkdir(parents=True)
    builders = ("build/kbuild_commands.py", "elf/file.py")
    in_folders = ("debuginfo/processors/arm.py", "debuginfo/some/tapsets/new.py")
    for file in (*in_folders, "probes/trace/syscalls.txt", scanner, *builders):
        with (copy / file).open("a") as source:
            source.write("\n")
        before, old_key, (whole, key) = whole, key, versions(tmp_path)
        assert whole != before and (key != old_key) == (file in builders)


@pytest.mark.full
@pytest.mark.parametrize("target", DEBIAN_13_AMD64)
def test_the_replay_serves_debian_13(target):
    script = f"probe oneshot {{ println({time.time_ns()}) }}"
    command = [STAPY, "-v", "--runtime=kernel", "--target", target, "-p4", "-e", script]
    result = run_process(command, timeout=600)
    assert result.status == 0 and b"building with kbuild" not in result.stderr, result


@pytest.mark.parametrize(("start", "end"), [("", "\r\n"), ("\ufeff", "\n"), ("", " \t\n")])
def test_a_config_reads_the_same_as_an_editor_saves_it(start, end, tmp_path):
    lines = ["CONFIG_ARM64=y", "# CONFIG_B is not set", 'CONFIG_C="a \\"b\\" "', "CONFIG_D="]
    expected = {"CONFIG_ARM64": "y", "CONFIG_C": 'a "b" ', "CONFIG_D": ""}
    (tmp_path / ".config").write_text(start + end.join(lines) + end)
    kernel = TreeKernel(tmp_path)
    assert (kernel.architecture.name, kernel.config) == ("arm64", expected)
