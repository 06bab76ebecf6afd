"""Sites and variables in the kernels of the built-in targets. Nothing is booted."""

import subprocess
import sys
from functools import cache

import pytest

from harness.debuginfo import refused, select
from harness.running import Recorder
from stapy.debuginfo.dwarf import scanner
from stapy.debuginfo.model.expressions import Address, Constant, Load, Operand, Register
from stapy.debuginfo.model.functions import FunctionPattern
from stapy.probes.binaries import module_scope, open_kernel
from stapy.probes.family import ResolveContext
from stapy.probes.kernel import function as kernel_function
from stapy.targets.select import select_target

ARGUMENT_REGISTERS = {
    "debian12-amd64": ["rdi", "rsi", "rdx", "rcx"],
    "debian12-arm64": ["x0", "x1", "x2", "x3"],
    "debian11-armhf": ["r0", "r1", "r2", "r3"],
}


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path_factory.getbasetemp() / "debuginfo-cache"))


@cache
def _around(target):
    reporter = Recorder()
    return ResolveContext(select_target(reporter, name=target), reporter)


@cache
def _symbols(target):
    """From binutils, as a second opinion."""
    chosen = _around(target).target
    command = [f"{chosen.cross_compile}nm", "--no-sort", "--defined-only", chosen.kernel.vmlinux]
    rows = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


def _resolve(target, pattern, *suffixes, **numbers):
    parameters = {"kernel": None, "function": pattern, **dict.fromkeys(suffixes), **numbers}
    return kernel_function.resolve(parameters, _around(target))


@pytest.mark.parametrize("target", ARGUMENT_REGISTERS)
def test_vfs_write(target):
    (entry,), (exit_,) = _resolve(target, "vfs_write"), _resolve(target, "vfs_write", "return")
    assert entry.site.address == exit_.site.address == _symbols(target)["vfs_write"]
    for scope in (entry.scope, exit_.entry_scope):
        assert scope.names("parms") == ["file", "buf", "count", "pos"]
        values = [scope.variable(name).value() for name in scope.names("parms")]
        assert values == [Register(name) for name in ARGUMENT_REGISTERS[target]]
    name = select(entry.scope, "file->f_path->dentry->d_name->name")
    assert (name.type_name, name.is_in_user_space) == ("unsigned char const*", False)
    assert exit_.scope.variable("return").type_name == "ssize_t"


@pytest.mark.parametrize("target", ARGUMENT_REGISTERS)
def test_globals_and_casts(target):
    scope, symbols = _resolve(target, "vfs_write")[0].scope, _symbols(target)
    word_size = _around(target).target.architecture.word_size
    # The linker script defines jiffies, so DWARF only declares it.
    assert scope.variable("jiffies").value() == Load(Address(symbols["jiffies"]), word_size)
    assert scope.variable("init_task").address() == Address(symbols["init_task"])
    link = module_scope("kernel", _around(target)).cast(Operand(0), "list_head", "kernel")
    assert link.member("prev").value().address.right == Constant(word_size)


@pytest.mark.parametrize(
    ("target", "function", "phrase"),
    [
        ("debian12-amd64", "start_kernel", "init code"),
        ("debian12-amd64", "exc_page_fault", "noinstr"),
        ("debian12-amd64", "do_int3", "blacklist"),
        ("debian12-arm64", "do_debug_exception", "blacklist"),
        ("debian11-armhf", "_raw_spin_lock_irqsave", "probes themselves"),
        ("debian12-amd64", "trace_sched_switch", "static branch"),
        ("debian11-armhf", "notifier_call_chain", "blacklist"),
    ],
)
def test_unsafe_functions(target, function, phrase):
    with refused("unsafe-function", function, phrase):
        _resolve(target, function)


def test_a_wildcard_leaves_out_unsafe_functions():
    names = {match.function for match in _resolve("debian12-amd64", "*@fs/filesystems.c", "call")}
    assert "register_filesystem" in names
    assert "proc_filesystems_init" not in names
    warnings = _around("debian12-amd64").reporter.warnings
    assert any(w.code == "sites-left-out" and "init code" in w.message for w in warnings)


def test_the_copies_of_do_sys_open_that_system_calls_run():
    symbols = _symbols("debian11-armhf")
    sites = [match.site.address for match in _resolve("debian11-armhf", "do_sys_open")]
    assert symbols["do_sys_open"] in sites
    for caller in ("sys_open", "sys_openat"):
        assert any(0 <= site - symbols[caller] < 128 for site in sites)


@pytest.mark.parametrize("target", ARGUMENT_REGISTERS)
@pytest.mark.parametrize("file", ["fs/open.c", pytest.param("fs/mount.h", marks=pytest.mark.full)])
def test_the_scanner_finds_what_python_finds(target, file, monkeypatch):
    kernel, pattern = open_kernel(_around(target)), FunctionPattern("*", file)
    scanned = kernel._find(pattern)
    monkeypatch.setattr(scanner, "LARGE_DEBUG_INFO", 1 << 40)
    assert sorted(scanned, key=repr) == sorted(kernel._find(pattern), key=repr)


def test_a_line_whose_start_is_lost_is_probed_with_a_warning():
    around = _around("debian12-amd64")
    every = kernel_function.resolve({"statement": "vfs_read@read_write.c:*"}, around)
    assert around.reporter.warnings[-1].code == "inexact-statement"
    count = len(around.reporter.warnings)
    marked = kernel_function.resolve({"statement": "vfs_read@*.c:*", "nearest": None}, around)
    assert 0 < len(marked) < len(every)
    assert len(around.reporter.warnings) == count


def test_maxactive():
    assert _resolve("debian12-amd64", "vfs_write", "return", maxactive=50)[0].site.max_active == 50
    for count in (0, -1, 2**40):
        with refused("bad-maxactive"):
            _resolve("debian12-amd64", "vfs_write", "return", maxactive=count)


def test_a_misspelled_function():
    with refused("no-such-function", "did you mean 'vfs_write'"):
        _resolve("debian12-amd64", "vfs_wirte")


def test_a_repeated_lookup_decodes_nothing():
    address = _resolve("debian12-amd64", "vfs_read")[0].site.address
    script = """if True:
        import sys
        from stapy.probes import family
        from stapy.probes.kernel import function as kernel_function
        from stapy.targets.select import select_target
        around = family.ResolveContext(select_target(None, name="debian12-amd64"), None)
        (match,) = kernel_function.resolve({"function": "vfs_read"}, around)
        print(match.site.address, "elftools" in sys.modules)
    """
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True) == f"{address} False\n"
    )
