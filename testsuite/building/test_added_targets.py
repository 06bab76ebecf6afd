"""`stapy target add`, and the files that it writes."""

import gzip
import json
import shutil

import pytest

from harness import layouts
from harness.boards import booted_board, run_stapy
from harness.layouts import debian_package, elf_file, kernel_image, refused, tree_files, write_files
from harness.running import ARM64, Recorder
from stapy.arch.arm import ARM
from stapy.cli import target_command
from stapy.targets.added import add as adding
from stapy.targets.board.facts import BoardFacts
from stapy.targets.board.ssh import Destination
from stapy.targets.debian import apt
from stapy.targets.known import known_targets
from stapy.targets.select import select_target

BUILD_ID = bytes(range(20))
RELEASE = "6.1.2"
ARM64_WITH_4K_PAGES = "CONFIG_ARM64=y\nCONFIG_ARM64_4K_PAGES=y\n"


def make_tree(tree, *, has_image=True):
    files = tree_files(RELEASE) | {".config": "CONFIG_ARM=y\n", "scripts/mod/modpost": ""}
    if has_image:
        files["arch/arm/boot/zImage"] = gzip.compress(kernel_image(BUILD_ID))
    write_files(tree, files)
    return tree


def stapy_target(*arguments):
    """The codes of its warnings."""
    reporter = Recorder()
    assert target_command.run([*map(str, arguments)], reporter) == 0
    return [warning.code for warning in reporter.warnings]


def select(name, **options):
    return select_target(Recorder(), name=str(name), **options)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_TARGETS", str(tmp_path / "targets"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_added_target_is_listed_shown_and_removed(home, capsys):
    tree = make_tree(home / "linux")
    assert stapy_target("add", "my-board", "--description", 'the "café" one', "linux") == []
    assert capsys.readouterr().out == f"{home}/targets/added/my-board.toml\n"

    stapy_target("list")
    assert capsys.readouterr().out.splitlines()[-1].split(None, 2) == [
        *("my-board", RELEASE, 'the "café" one')
    ]
    stapy_target("show", "my-board", "--json")
    shown = json.loads(capsys.readouterr().out)
    assert (shown["tree"], shown["build_id"]) == (str(tree), BUILD_ID.hex())
    assert (shown["vmlinux"], shown["qemu"], shown["signs_modules"]) == (None, None, False)
    assert [target.name for target in known_targets(Recorder())] == ["my-board"]
    with refused("unbootable-kernel") as caught:
        _ = select("my-board").machine.board
    assert "CONFIG_VIRTIO_CONSOLE" in str(caught.value)
    with refused("unknown-target") as caught:
        select("my-bored")
    assert "my-board" in caught.value.diagnostic.hint

    with refused("target-exists"):
        stapy_target("add", "my-board", tree)
    stapy_target("add", "my-board", tree, "--force", "-B", "KCFLAGS=-O1")
    assert "KCFLAGS=-O1" in select("my-board").kernel.make_arguments

    shutil.rmtree(tree)
    with refused("missing-target-part"):
        select("my-board")
    assert known_targets(Recorder()) == []
    stapy_target("list")
    assert "unusable: the tree" in capsys.readouterr().out
    stapy_target("remove", "my-board")
    assert list((home / "targets/added").iterdir()) == []


def test_a_directory_is_refused_before_the_board_is_asked(home):
    (home / "it.toml").mkdir()
    with refused("unwritable-targets"):
        stapy_target("add", "it", "--from", "ssh://-x", "-o", "it.toml", "--force")


def test_committed_file_moves_with_its_project(home):
    layouts.buildroot(home / "project/buildroot", make_tree)
    stapy_target("add", "board", "project/buildroot", "-o", "project/targets/it.toml")
    assert str(home) not in (home / "project/targets/it.toml").read_text()
    moved = (home / "project").rename(home / "moved")

    target, output = select("moved/targets/it.toml"), moved / "buildroot/output"
    assert (target.name, target.kernel.tree) == ("board", output / "build/linux-6.1.2")
    assert target.sysroot == output / "target"
    prefix = f"{output}/host/bin/arm-buildroot-linux-gnueabihf-"
    assert (target.cross_compile, target.user_cross_compile) == (prefix, prefix)
    assert select("moved/targets/it.toml", sysroot=home).sysroot == home


def test_yocto_sdk(home):
    layouts.yocto_sdk(home / "sdk", lambda tree: make_tree(tree, has_image=False))
    sysroot = home / "sdk/sysroots" / layouts.TUNE
    tree = sysroot / "lib/modules/6.1.2/build"
    (tree / "scripts/mod/modpost").unlink()
    assert stapy_target("add", "it", "sdk") == ["unprepared-kernel-tree", "no-build-id"]
    target = select("it")
    assert (target.kernel.tree, target.sysroot) == (tree, sysroot)
    assert target.user_cross_compile.endswith(f"/{layouts.TRIPLET}/{layouts.TRIPLET}-")
    assert target.user_flags == (*layouts.ABI_FLAGS, f"--sysroot={sysroot}")

    write_files(home, {"vmlinux": elf_file(BUILD_ID, "-g")})
    stapy_target("add", "it", "sdk", "--vmlinux", "vmlinux", "--force")
    kernel = select("it").kernel
    assert (kernel.vmlinux, kernel.build_id) == (home / "vmlinux", BUILD_ID)

    shutil.rmtree(tree)
    with refused("missing-kernel-tree") as caught:
        stapy_target("add", "other", "sdk")
    assert "kernel-devsrc" in caught.value.diagnostic.hint


def test_yocto_build_directory(home):
    layouts.yocto_build(home / "build", make_tree)
    assert stapy_target("add", "it", "build") == []
    target, work = select("it"), home / "build/tmp/work"
    assert target.kernel.tree.name == "linux-my_board-standard-build"
    assert target.sysroot.name == "rootfs"
    assert "/linux-yocto/" in target.cross_compile
    assert "/busybox/" in target.user_cross_compile
    assert target.user_flags[:-1] == layouts.ABI_FLAGS

    other = make_tree(work / "other-poky-linux/linux-yocto/6.1/linux-other-standard-build")
    with refused("ambiguous-layout") as caught:
        stapy_target("add", "second", "build")
    assert str(other) in str(caught.value)

    shutil.rmtree(work / layouts.TUNE)
    assert stapy_target("add", "second", target.kernel.tree) == ["other-compiler"]
    assert select("second").cross_compile == target.cross_compile
    assert select("second").user_cross_compile == "arm-linux-gnueabihf-"


def test_yocto_build_directory_after_rm_work(home):
    temporary = home / "build/tmp-glibc"
    tree = make_tree(temporary / "work-shared/my-board/kernel-build-artifacts", has_image=False)
    write_files(temporary, {"deploy/images/my-board/zImage": kernel_image(BUILD_ID)})
    (temporary / "work").mkdir()
    assert stapy_target("add", "it", "build") == []
    assert (select("it").kernel.tree, select("it").kernel.build_id) == (tree, BUILD_ID)


def test_tree_tells_which_toolchain_built_it(home):
    tree, prefix = make_tree(home / "linux"), f"{home}/bin/arm-own-linux-gnueabi-"
    write_files(tree, {"init/.main.o.cmd": f"savedcmd_init/main.o := ccache {prefix}gcc -Wp,-MMD"})
    assert stapy_target("add", "without", tree) == ["other-compiler"]
    assert select("without").user_cross_compile == "arm-linux-gnueabihf-"
    layouts.toolchain(home / "bin", "arm-own-linux-gnueabi")
    assert stapy_target("add", "with", tree) == []
    assert select("with").cross_compile == prefix


def test_debian_packages(home):
    def package(name, files, **fields):
        return debian_package(home / "debs", name, files, **fields)[0]

    name = "linux-headers-6.1.0-board"
    headers = tree_files() | {"Makefile": "all:\n", "scripts/mod/modpost": ""}
    headers = package(name, {f"usr/src/{name}/{path}": text for path, text in headers.items()})
    image = package("linux-image-6.1.0-board", {"boot/vmlinuz-6.1.0-board": kernel_image(BUILD_ID)})
    vmlinux = {"usr/lib/debug/lib/modules/6.1.0-board/vmlinux": elf_file(BUILD_ID, "-g")}
    debug = package("linux-image-6.1.0-board-dbg", vmlinux)
    stale = package("linux-image-6.1.0-board-unsigned", {}, version="0")
    write_files(home, {"damaged.deb": "!<arch>\n"})
    for packages in ([image], [headers, stale], [headers, "damaged.deb"]):
        with refused("unsuitable-packages"):
            stapy_target("add", "it", *packages)
    assert [path for path in (home / "targets").iterdir() if path.is_dir()] == []

    assert stapy_target("add", "it", headers, image, debug, "-o", "it.toml") == []
    shutil.rmtree(home / "targets")
    assert select("it.toml").kernel.build_id == BUILD_ID
    debug.write_bytes(stale.read_bytes())
    assert select("it.toml").kernel.vmlinux.exists()
    shutil.rmtree(home / "targets")
    with refused("mismatched-kernel"):
        select("it.toml")


def test_board_must_run_the_kernel_of_the_tree(home, monkeypatch):
    def add(tree, **changes):
        facts = BoardFacts(Destination("board"), ARM, ARM, RELEASE, "#1", BUILD_ID, 4096, {})
        facts = facts._replace(config_text="CONFIG_ARM=y\nCONFIG_GCC_VERSION=1\n")
        monkeypatch.setattr(adding, "read_board", lambda _: facts._replace(**changes))
        stapy_target("add", "it", tree, "--from", "ssh://board", "--force")
        return select("it").kernel

    built, headers = make_tree(home / "built"), make_tree(home / "headers", has_image=False)
    for tree, change, phrase in (
        (built, {"build_id": b"x" * 20}, f"its build-id is {BUILD_ID.hex()}"),
        (headers, {"release": "6.1.3"}, "and not 6.1.3"),
        (headers, {"config_text": "CONFIG_ARM=y\nCONFIG_SMP=y\n"}, "differ in CONFIG_SMP"),
    ):
        with refused("mismatched-kernel") as caught:
            add(tree, **change)
        assert phrase in str(caught.value)
    assert not (home / "targets/added").exists()

    assert (add(headers).tree, add(headers).build_id) == (headers, BUILD_ID)
    assert (home / "targets/added/it.config").exists()
    add(built)
    assert [path.name for path in (home / "targets/added").iterdir()] == ["it.toml"]
    write_files(built, {"vmlinux": elf_file(b"n" * 20)})
    assert select("it").kernel.build_id == b"n" * 20
    with refused("mismatched-kernel"):
        _ = select("it").machine.boot_image


def test_tree_must_have_the_page_size_of_the_board(home):
    write_files(home / "linux", tree_files() | {".config": ARM64_WITH_4K_PAGES})
    text = 'format = 1\ntree = "linux"\narchitecture = "arm64"\nrelease = "6.1.0-board"\n'
    write_files(home, {f"{size}.toml": f"{text}page_size = {size}" for size in (4096, 16384)})
    assert select("4096.toml").kernel.tree == home / "linux"
    with refused("mismatched-kernel") as caught:
        _ = select("16384.toml").kernel.tree
    assert "not for pages of 16 KB" in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["it"], "usage"),
        (["it", "linux", "linux/arch"], "usage"),
        (["it", "linux", "-o", "it.txt"], "usage"),
        (["it", "linux", "--frob"], "usage"),
        (["../it", "linux"], "bad-target-name"),
        (["debian12-arm64", "linux"], "bad-target-name"),
        (["it", "linux/arch"], "unknown-layout"),
        (["it", "absent"], "unknown-layout"),
        (["it", "source"], "unconfigured-kernel-tree"),
        (["it", "absent.deb"], "missing-target-part"),
        (["it", "linux", "--sysroot", "absent"], "missing-target-part"),
        (["it", "linux", "--boot-image", "absent"], "missing-target-part"),
        (["it", "linux", "--sign-cert", "absent"], "missing-target-part"),
        (["it", "linux", "--boot-image", "stale"], "mismatched-kernel"),
        (["it", "linux", "--vmlinux", "stale.elf"], "mismatched-kernel"),
        (["it", "linux", "--cross-compile", "aarch64-linux-gnu-"], "missing-compiler"),
        (["it", "linux", "--user-architecture", "arm64"], "bad-target-file"),
        (["it", "linux", "--sign-key", "absent"], "no-signing-key"),
        (["it", "linux", "-o", "linux/Makefile/it.toml"], "unwritable-targets"),
        (["it", "--from", "ssh://-x"], "bad-destination"),
    ],
)
def test_nothing_is_added_from_bad_input(home, arguments, code):
    make_tree(home / "linux")
    write_files(home, {"source/Kbuild": "", "linux/vmlinux": elf_file(BUILD_ID)})
    write_files(home, {"stale": kernel_image(b"s" * 20), "stale.elf": elf_file(b"s" * 20)})
    with refused(code):
        stapy_target("add", *arguments)
    assert list(home.rglob("*.toml")) == []


@pytest.mark.parametrize(
    ("text", "code", "phrase"),
    [
        ('format = 2\nnovelty = "x"', "newer-target-file", "format 2"),
        ('tree = "linux"', "bad-target-file", "which format"),
        ('format = 1\ntree = "linux"\nsysrot = "."', "bad-target-file", "sysroot"),
        ('format = 1\ntree = ["linux"]', "bad-target-file", "tree must be a string"),
        ('format = 1\ntree = "a\\u0000"', "bad-target-file", "tree must be a string"),
        ('format = 1\ntree = "linux"\nuser_flags = "-O1"', "bad-target-file", "must be a list"),
        ('format = 1\ntree = "linux"\narchitecture = "arm64"', "bad-target-file", "is for arm"),
        ('format = 1\ntree = "linux"\nbuild_id = "ab"', "bad-target-file", "must include release"),
        ("format = 1\ntree = linux", "bad-target-file", "line 2"),
        ("format = 1", "bad-target-file", "names no kernel"),
    ],
)
def test_bad_file(home, text, code, phrase):
    make_tree(home / "linux")
    write_files(home, {"it.toml": text})
    with refused(code) as caught:
        select("it.toml")
    assert phrase in f"{caught.value} {caught.value.diagnostic.hint}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_as_windows_saves_it(home, encoding):
    tree = make_tree(home / "linux")
    write_files(home, {"it.toml": 'format = 1\r\ntree = "linux"'.encode(encoding)})
    assert (select("it.toml").name, select("it.toml").kernel.tree) == ("it", tree)


COUNT_READS = (
    'probe kprobe.function("vfs_read") { if (pid() == target()) { print("read "); exit() } }'
)


@pytest.mark.full
def test_target_from_a_board(tmp_path):
    known, path = select(ARM64).kernel, tmp_path / "board.toml"
    with booted_board(ARM64, tmp_path) as board:
        adding = ("target", "add", "board", "--from", f"ssh://{board.destination}", "--force")
        assert run_stapy(board, *adding, "-o", path).status == 0
        kernel = select(path).kernel
        assert (kernel.build_id, kernel.config) == (known.build_id, known.config)
        assert kernel.btf == tmp_path / "board.btf"
        with refused("missing-kernel-headers"):
            _ = kernel.tree

        run = ("--target", path, "--remote", board.destination, "-e", COUNT_READS)
        run += ("-c", "head -c0 /proc/version /proc/version; read x < /proc/version", "-v")
        result = run_stapy(board, *run)
        assert b"read " in result.stdout, result.stderr
        assert b"Using the bpf runtime" in result.stderr

        wrong = run_stapy(board, *adding, "-o", path, select("debian13-arm64-16k").kernel.tree)
        assert b"[mismatched-kernel]" in wrong.stderr
        assert run_stapy(board, *adding, "-o", path, known.tree).status == 0
        result = run_stapy(board, *run)
        assert b"read " in result.stdout, result.stderr
        assert b"Using the kernel runtime" in result.stderr


@pytest.mark.full
def test_debians_own_packages_boot_and_take_a_module(tmp_path, monkeypatch, guests):
    monkeypatch.setenv("STAPY_TARGETS", str(tmp_path / "targets"))
    index = apt.Index("bullseye", "armhf", tmp_path, Recorder())
    headers = index[index["linux-headers-armmp"].depends[0]]
    names = [name for name in headers.depends if "common" in name or "kbuild" in name]
    names += [headers.name, headers.name.replace("headers", "image")]
    files = [apt.download(index[name], tmp_path, Recorder()) for name in names]
    path = str(tmp_path / "debian.toml")
    assert stapy_target("add", "debian", *files, "-o", path) == []

    result = guests.run(path, "-e", COUNT_READS, "-c", "grep -q Linux /proc/version")
    assert result.stdout.startswith(b"read "), result.stderr
