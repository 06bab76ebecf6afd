"""Debug information that is not in the program itself, or not in its plain form."""

import lzma
import subprocess
from pathlib import Path

import pytest

from harness.debuginfo import build, context, refused, resolve, select, tool
from harness.running import ARM64, MAIN_TARGETS, STAPY, Recorder, in_full_run, run_process
from stapy.debuginfo.model.functions import FunctionPattern
from stapy.elf.file import ElfFile
from stapy.probes.binaries import open_modules
from stapy.probes.family import ResolveContext
from stapy.targets.select import select_target

LEDGER = Path(__file__).parents[1] / "cases/sources/ledger.c"


def ledger(path, *flags, architecture="x86_64"):
    return build(path, architecture, "-O2", "-g", LEDGER, *flags)


def split(program, debug_file, architecture="x86_64"):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    tool(architecture, "objcopy", "--only-keep-debug", program, debug_file)
    tool(architecture, "strip", program)


def build_id_path(root, program):
    digits = ElfFile(program).build_id.hex()
    return root / f"usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"


def description(program, around=None):
    (match,) = resolve(program, "post", around=around)
    name = select(match.scope, "what->name")
    return match.point.partition(".function")[2], name.type_name, name.value()


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return description(ledger(tmp_path_factory.mktemp("plain") / "ledger"))


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(method, tmp_path, expected):
    program = ledger(tmp_path / "ledger")
    tool("x86_64", "objcopy", f"--compress-debug-sections={method}", program)
    assert description(program) == expected


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_dwz(version, flags, tmp_path, expected):
    program, twin = ledger(tmp_path / "a", version), ledger(tmp_path / "b", version, "-DTWIN")
    shared = tmp_path / "shared.debug"
    subprocess.run(["dwz", *flags, "-m", shared, "-r", program, twin], check=True)
    assert b"amount" in shared.read_bytes()
    assert description(program) == expected
    shared.unlink()
    with refused("missing-dwz-file", "shared.debug", "missing"):
        description(twin)


def test_minidebuginfo_names_static_and_exported_functions(tmp_path):
    program, mini = ledger(tmp_path / "ledger", "-rdynamic"), tmp_path / "mini"
    addresses = [resolve(program, name)[0].site.address for name in ("checked", "post")]
    split(program, mini)
    tool("x86_64", "objcopy", "-S", "--keep-symbol=checked", mini)
    mini.write_bytes(lzma.compress(mini.read_bytes()))
    tool("x86_64", "objcopy", f"--add-section=.gnu_debugdata={mini}", program)
    assert [resolve(program, name)[0].site.address for name in ("checked", "post")] == addresses

    mini.write_bytes(mini.read_bytes()[:100])
    tool("x86_64", "objcopy", f"--update-section=.gnu_debugdata={mini}", program)
    with refused("bad-debuginfo", str(program)):
        resolve(program, "checked")


def test_a_debug_file_of_another_build_is_refused(tmp_path):
    program, other = ledger(tmp_path / "ledger", "-rdynamic"), ledger(tmp_path / "other", "-O1")
    tool("x86_64", "strip", program)
    split(other, build_id_path(tmp_path, program))
    with refused("no-debuginfo", "another build"):
        description(program, context(sysroot=tmp_path))


@pytest.mark.usefixtures("own_cache")
def test_debuginfod(tmp_path, monkeypatch, expected):
    program, unknown = ledger(tmp_path / "ledger"), ledger(tmp_path / "other", "-O1", "-rdynamic")
    split(program, tmp_path / "served/ledger.debug")
    tool("x86_64", "strip", unknown)
    # Debian's debuginfod listens on every address, so it gets a network of its own: loopback.
    script = f"""
        ip link set lo up
        debuginfod -p 8002 -d :memory: -F {tmp_path}/served 2> /dev/null & server=$!
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        for _ in $(seq 300); do
            DEBUGINFOD_CACHE_PATH=$(mktemp -d -p {tmp_path}) debuginfod-find debuginfo {program} \\
                > /dev/null 2>&1 && break
            sleep 0.1
        done
        {STAPY} -L 'process("{program}").function("post")'
        {STAPY} -L 'process("{unknown}").function("post")'
        kill $server
    """
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    result = run_process(["unshare", "--map-root-user", "--net", "sh", "-c", script])
    described, bare = result.stdout.decode().splitlines()
    assert "$what:entry $first:int" in described
    assert bare.endswith('.function("post")')
    assert result.stderr == b""

    monkeypatch.setenv("DEBUGINFOD_URLS", f"file://{tmp_path}/nothing")
    assert description(program) == expected, "it is served from the cache"


@pytest.mark.usefixtures("own_cache")
def test_a_server_that_sends_another_build(tmp_path, monkeypatch):
    program, other = ledger(tmp_path / "ledger", "-rdynamic"), ledger(tmp_path / "other", "-O1")
    tool("x86_64", "strip", program)
    split(other, tmp_path / f"buildid/{ElfFile(program).build_id.hex()}/debuginfo")
    monkeypatch.setenv("DEBUGINFOD_URLS", f"file://{tmp_path}")
    around = context()
    with refused("no-debuginfo"):
        description(program, around)
    warning = around.reporter.warnings[0]
    assert (warning.code, "another build" in warning.message) == ("debuginfod", True)


def test_the_target_has_only_a_stripped_copy(tmp_path):
    (tmp_path / "opt").mkdir()
    program = ledger(tmp_path / "opt/ledger", architecture="arm64")
    split(program, build_id_path(tmp_path, program), "arm64")
    script = 'probe process("/opt/ledger").function("checked") { println($number) }'
    result = run_process(
        [STAPY, "--target", ARM64, "--vm", "--sysroot", tmp_path, "-c", "/opt/ledger", "-e", script]
    )
    assert result == (0, b"6\n", b"")


@pytest.mark.parametrize("target", [*map(in_full_run, MAIN_TARGETS)])
def test_a_module_reads_as_binutils_reads_it(target, tmp_path):
    reporter = Recorder()
    chosen = select_target(reporter, name=target)
    module = open_modules("loop", ResolveContext(chosen, reporter))["loop"]
    (copy,) = module.functions(FunctionPattern("lo_ioctl"))
    section = module.file.section_at(copy.address)
    offset = hex(copy.address - section.address)
    where = ("-f", "-e", module.debug_file.path, "-j", section.name, offset)
    function, place = tool(chosen.architecture.name, "addr2line", *where).split()
    assert function == "lo_ioctl"
    assert place.rpartition(":")[0].endswith("drivers/block/loop.c")
    assert copy.file.endswith("drivers/block/loop.c")


def test_modules_of_a_tree_and_of_a_sysroot(tmp_path):
    fetched = select_target(Recorder(), name=ARM64).kernel
    packed = tmp_path / f"lib/modules/{fetched.release}/kernel/block/lo-op.ko.xz"
    packed.parent.mkdir(parents=True)
    packed.write_bytes(lzma.compress(fetched.module_file("loop").read_bytes(), preset=0))
    target = select_target(Recorder(), release=str(fetched.tree), sysroot=tmp_path)
    around = ResolveContext(target, Recorder())
    assert target.kernel.module_names == ["lo_op"]
    assert open_modules("lo-*", around)["lo_op"].functions(FunctionPattern("lo_ioctl"))
    with refused("unknown-module", "lo_op"):
        open_modules("lo_opp", around)
