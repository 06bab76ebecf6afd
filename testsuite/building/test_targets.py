"""Choosing a target, and fetching one from a small signed archive that is served on loopback."""

import gzip
import hashlib
import http.server
import json
import lzma
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.layouts import debian_package, elf_file, kernel_image, refused, tree_files, write_files
from stapy.arch.architectures import host_architecture
from stapy.cli import render, target_command
from stapy.cli.render import Console
from stapy.targets.debian.builtin import BUILTIN_TARGETS
from stapy.targets.debian.fetch import extract_vmlinux
from stapy.targets.debian.package_seek import read_from_package
from stapy.targets.kernel import boot_images
from stapy.targets.kernel.tree import RunningKernel
from stapy.targets.known import known_targets, package_version
from stapy.targets.select import select_target

NAME = "debian12-arm64"
BUILD_ID = bytes(range(20))


class Recorder:
    def __init__(self):
        self.steps = []

    def warn(self, diagnostic):
        raise AssertionError(diagnostic)

    def detail(self, message):
        pass

    def progress(self, activity, done=0, total=0):
        self.steps.append((activity, done, total))


def select(**options):
    return select_target(Recorder(), **options)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_CACHE", str(tmp_path / "cache"))
    write_files(tmp_path / "linux", tree_files())
    return tmp_path / "linux"


def test_default_is_this_machine():
    target = select()
    assert target.is_this_machine
    assert target.cross_compile == ""
    assert target.kernel.release == os.uname().release


def test_missing_headers_matter_only_when_wanted(monkeypatch):
    monkeypatch.setattr(RunningKernel, "release", "0.1-headerless")
    kernel = select().kernel
    with refused("missing-kernel-headers") as caught:
        _ = kernel.tree
    assert "linux-headers-0.1-headerless" in caught.value.diagnostic.hint


def test_tree_gives_architecture_release_and_config(tree):
    target = select(release=str(tree), architecture="aarch64")
    assert (target.architecture.name, target.kernel.release) == ("arm64", "6.1.0-board")
    assert target.kernel.config == {"CONFIG_ARM64": "y", "CONFIG_NAME": 'a "b"'}
    assert target.kernel.tree == tree
    assert target.kernel.build_id is None
    assert not target.is_this_machine
    assert select(release=str(tree), cross_compile="mine-").user_cross_compile == "mine-"


def test_release_is_found_in_the_sysroot(tmp_path):
    write_files(tmp_path / "usr/src/linux", tree_files())
    (tmp_path / "lib/modules/6.1.0-board").mkdir(parents=True)
    (tmp_path / "lib/modules/6.1.0-board/build").symlink_to("/usr/src/linux")
    assert select(release="6.1.0-board", sysroot=tmp_path).kernel.tree == tmp_path / "usr/src/linux"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"name": "debian12-arm46"}, "unknown-target"),
        ({"name": f"{NAME}@"}, "bad-target-version"),
        ({"name": f"{NAME}@1/../x"}, "bad-target-version"),
        ({"name": NAME, "release": "6.1"}, "conflicting-target"),
        ({"name": NAME, "architecture": "arm"}, "architecture-mismatch"),
        ({"architecture": "vax"}, "unknown-architecture"),
        ({"release": "/no/such/tree"}, "missing-kernel-tree"),
        ({"release": "0.1-absent"}, "missing-kernel-tree"),
        ({"sysroot": Path("/no/such/root")}, "missing-sysroot"),
    ],
)
def test_bad_choice(options, code):
    with refused(code):
        select(**options)


def test_architecture_alone_names_no_kernel():
    target = select(architecture="arm")
    assert target.cross_compile == "arm-linux-gnueabihf-"
    with refused("no-kernel-named"):
        _ = target.kernel.tree


def test_architecture_must_agree_with_the_tree(tree):
    with refused("architecture-mismatch"):
        select(release=str(tree), architecture="arm")


@pytest.mark.parametrize(
    ("missing", "code"),
    [
        (".config", "unconfigured-kernel-tree"),
        ("Module.symvers", "unbuilt-kernel-tree"),
        ("include/generated/autoconf.h", "unbuilt-kernel-tree"),
    ],
)
def test_tree_that_was_never_built(tree, missing, code):
    (tree / missing).unlink()
    with refused(code) as caught:
        _ = select(release=str(tree)).kernel.tree
    assert missing in str(caught.value)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
def test_build_id_comes_from_the_boot_image(tree, compress, monkeypatch):
    decoys = b"\xfd7zXZ\0 \x1f\x8b\x08 "
    write_files(tree, {"arch/arm64/boot/Image": decoys + compress(kernel_image(BUILD_ID)) + b"end"})
    assert select(release=str(tree)).kernel.build_id == BUILD_ID
    monkeypatch.delattr(boot_images, "decompress_kernel")
    assert select(release=str(tree)).kernel.build_id == BUILD_ID


def test_vmlinux_needs_dwarf_and_the_right_build_id(tree, tmp_path):
    installed = "usr/lib/debug/boot/vmlinux-6.1.0-board"
    write_files(tree, {"vmlinux": elf_file(BUILD_ID)})
    write_files(tmp_path, {installed: elf_file(b"x" * 20, "-g")})
    with refused("missing-debuginfo") as caught:
        _ = select(release=str(tree), sysroot=tmp_path).kernel.vmlinux
    assert "has no DWARF" in str(caught.value)
    assert "is from another build" in str(caught.value)
    write_files(tmp_path, {installed: elf_file(BUILD_ID, "-g")})
    assert select(release=str(tree), sysroot=tmp_path).kernel.vmlinux == tmp_path / installed


class Archive:
    """Just enough of Debian's to fetch debian12-arm64 from."""

    def __init__(self, directory, signer):
        self.directory = directory
        self.signer = signer
        self.requests = []
        self.stall = None
        self.stanzas = {}

    def publish(self, abi=1):
        """The kernels of earlier calls stay listed. A kernel's version is its ABI number."""
        self.version = abi
        release = f"6.1.0-{abi}-arm64"
        build_id = bytes([abi]) * 20
        common = f"linux-headers-6.1.0-{abi}-common"
        headers = tree_files(release) | {
            "Makefile": f"include /usr/src/{common}/Makefile\n",
            ".kernelvariables": "CC = $(CROSS_COMPILE)gcc-12\n",
            "include/config/auto.conf": "CONFIG_DEBUG_INFO_BTF_MODULES=y\n",
        }
        modules = f"lib/modules/{release}"
        image = {
            f"boot/vmlinuz-{release}": gzip.compress(kernel_image(build_id)),
            f"{modules}/modules.builtin": "kernel/virtio.ko\n",
            f"{modules}/kernel/upper.ko": b"\0depends=low-er,virtio\0",
            f"{modules}/kernel/low-er.ko.xz": lzma.compress(b"\0depends=\0"),
            f"{modules}/kernel/ballast.ko": os.urandom(1 << 20),
        }
        vmlinux = {f"usr/lib/debug/boot/vmlinux-{release}": elf_file(build_id, "-g")}
        vmlinux[f"usr/lib/debug/{modules}/kernel/low-er.ko"] = b"with DWARF"
        stanzas = [
            self._package("linux-image-arm64", {}, f"linux-image-{release} (= 1)"),
            self._package(f"linux-image-{release}", image),
            self._package(f"linux-image-{release}-dbg", vmlinux),
            self._package(
                f"linux-headers-{release}",
                {f"usr/src/linux-headers-{release}/{name}": headers[name] for name in headers},
                f"{common} (= 1), linux-kbuild-6.1 (>= 1)",
            ),
            self._package(common, {f"usr/src/{common}/Makefile": "all:\n\t@echo common\n"}),
            self._package("linux-kbuild-6.1", {"usr/lib/linux-kbuild-6.1/tool": ""}),
            self._package("busybox-static", {"bin/busybox": "box"}),
        ]
        self._list(stanzas)

    def replace(self, name, files, depends="base"):
        self._list([self._package(name, files, depends)])

    def _list(self, stanzas):
        self.stanzas |= {stanza.split()[1]: stanza for stanza in stanzas}
        index = "\n".join(self.stanzas.values()).encode()
        architectures = sorted({"arm64", host_architecture().debian_name})
        text = f"Codename: bookworm\nDate: {time.strftime('%a, %d %b %Y 00:00:00 UTC')}\n"
        text += f"Architectures: {' '.join(architectures)}\nComponents: main\nSHA256:\n"
        suite = self.directory / "dists/bookworm"
        for architecture in architectures:
            name = f"main/binary-{architecture}/Packages"
            write_files(suite, {name: index})
            text += f" {hashlib.sha256(index).hexdigest()} {len(index)} {name}\n"
        write_files(suite, {"InRelease": self.signer("--clearsign", input=text.encode())})

    def _package(self, name, files, depends="base"):
        path, control = debian_package(self.directory, name, files, self.version, "all", depends)
        content = path.read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        return control + f"Filename: {path.name}\nSize: {len(content)}\nSHA256: {digest}\n"


class ArchiveHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        archive = self.server.archive
        path = archive.directory / self.path.lstrip("/")
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        archive.requests.append((path.name, start))
        if not path.is_file():
            self.send_error(404)
            return
        content = path.read_bytes()
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        if archive.stall and len(content) > 1 << 20:
            self.wfile.write(content[: len(content) // 2])
            archive.stall.wait(60)
        else:
            self.wfile.write(content[start:])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    home = tmp_path_factory.mktemp("gpg")

    def gpg(*arguments, input=b""):
        command = ["gpg", "--homedir", home, "--batch", "--passphrase", "", *arguments]
        return subprocess.run(command, input=input, check=True, capture_output=True).stdout

    gpg("--quick-generate-key", "archive", "ed25519", "sign")
    yield gpg
    subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def archive(tmp_path, signer, monkeypatch):
    archive = Archive(tmp_path / "archive", signer)
    archive.publish()
    write_files(tmp_path, {"keyring.gpg": signer("--export")})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ArchiveHandler) as server:
        server.archive = archive
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for setting in ("STAPY_MIRROR", "STAPY_SECURITY_MIRROR"):
            monkeypatch.setenv(setting, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("STAPY_KEYRING", str(tmp_path / "keyring.gpg"))
        monkeypatch.setenv("STAPY_TARGETS", str(tmp_path / "my targets"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield archive
        server.shutdown()


def shown(capsys):
    assert target_command.run(["show", NAME, "--json"], Recorder()) == 0
    return json.loads(capsys.readouterr().out)


def test_each_part_is_fetched_on_first_use(archive, capsys):
    reporter = Recorder()
    target = select_target(reporter, name=NAME)
    assert not shown(capsys)["fetched"]
    assert archive.requests == []

    assert target.kernel.release == "6.1.0-1-arm64"
    assert target.kernel.build_id == b"\1" * 20
    assert list(target.machine.modules(["upper"])) == ["low_er", "upper"]
    size = (archive.directory / "linux-image-6.1.0-1-arm64.deb").stat().st_size
    assert ("downloading linux-image-6.1.0-1-arm64", size, size) in reporter.steps
    assert shown(capsys)["vmlinux"] is None
    assert not any("dbg" in name for name, _ in archive.requests)

    vmlinux = target.kernel.vmlinux
    assert shown(capsys)["vmlinux"] == str(vmlinux)
    by_path = select(release=str(target.kernel.tree)).kernel
    assert (by_path.build_id, by_path.vmlinux) == (target.kernel.build_id, vmlinux)


def test_debug_information_of_modules_is_fetched_once(archive):
    kernel = select(name=NAME).kernel
    assert kernel.module_names == ["ballast", "low_er", "upper"]
    assert kernel.module_debug_paths(["low_er"])["low_er"][0].read_bytes() == b"with DWARF"
    assert boot_images.has_dwarf(kernel.vmlinux)
    assert sum("dbg" in name for name, _ in archive.requests) == 1


def test_one_file_is_found_among_the_blocks_of_a_package(tmp_path):
    files = {f"usr/{'long' * (n % 2 * 30)}/{n:02}": os.urandom(n * 997) for n in range(1, 30)}
    files = {name.replace("//", "/"): content for name, content in files.items()}
    write_files(tmp_path / "root", files)
    script = """tar --format=gnu --sort=name -C root -c . | xz -0 --block-size=32768 > data.tar.xz
        echo 2.0 > debian-binary; ar rc test.deb debian-binary data.tar.xz"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    for name in ("usr/02", "usr/28", f"usr/{'long' * 30}/15", f"usr/{'long' * 30}/29"):
        assert read_from_package(tmp_path / "test.deb", name) == files[name]
    assert read_from_package(tmp_path / "test.deb", "usr/03") is None


@pytest.mark.parametrize("compression", ["xz", "gzip"])
def test_vmlinux_may_come_after_the_modules(tmp_path, compression):
    modules = "usr/lib/debug/lib/modules/7.3.8-arm64"
    files = {f"{modules}/kernel/early.ko": "module", f"{modules}/vmlinux": "kernel"}
    debian_package(tmp_path, "debug", files)
    command = ["dpkg-deb", f"-Z{compression}", "-b", "staging/debug", "debug.deb"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    extract_vmlinux(tmp_path / "debug.deb", "7.3.8-arm64", tmp_path / "vmlinux")
    assert (tmp_path / "vmlinux").read_text() == "kernel"


def test_concurrent_fetches_download_once(archive):
    with ThreadPoolExecutor() as pool:
        releases = set(pool.map(lambda _: select(name=NAME).kernel.release, range(3)))
    assert releases == {"6.1.0-1-arm64"}
    assert archive.requests.count(("busybox-static.deb", 0)) == 1


def test_killed_fetch_goes_on_where_it_stopped(archive, capsys):
    archive.stall = threading.Event()
    program = (
        "from stapy.targets.select import select_target\n"
        "class Reporter:\n"
        "    def progress(self, activity, done=0, total=0):\n"
        "        if total > 1 << 20 and 0 < done < total: print('partway')\n"
        f"select_target(Reporter(), name='{NAME}').kernel.tree"
    )
    with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE) as process:
        line = process.stdout.readline()
        process.kill()
    assert line == b"partway\n"
    archive.stall.set()
    archive.stall = None
    assert not shown(capsys)["fetched"]

    archive.requests.clear()
    assert select(name=NAME).kernel.build_id == b"\1" * 20
    [(name, start)] = [request for request in archive.requests if request[0].endswith(".deb")]
    assert name == "linux-image-6.1.0-1-arm64.deb"
    assert start > 0


@pytest.mark.parametrize("fault", ["unknown key", "altered release", "unsigned", "altered index"])
def test_unverified_index_is_refused(archive, fault, monkeypatch):
    suite = archive.directory / "dists/bookworm"
    if fault == "unknown key":
        monkeypatch.delenv("STAPY_KEYRING")
    elif fault == "unsigned":
        write_files(suite, {"Release": archive.signer("--decrypt", suite / "InRelease")})
        (suite / "InRelease").unlink()
    else:
        path = suite / ("InRelease" if fault == "altered release" else "main/binary-arm64/Packages")
        path.write_text(path.read_text().replace("00:00:00", "00:00:01").replace("base", "bass"))
    with refused("untrusted-mirror"):
        _ = select(name=NAME).kernel.tree
    assert not any(name.endswith(".deb") for name, _ in archive.requests)


def test_debug_package_is_verified_to_its_last_byte(archive, capsys):
    package = archive.directory / "linux-image-6.1.0-1-arm64-dbg.deb"
    sound = package.read_bytes()
    package.write_bytes(sound[:-1] + b"!")
    with refused("corrupt-download"):
        _ = select(name=NAME).kernel.vmlinux
    assert shown(capsys)["vmlinux"] is None
    package.write_bytes(sound)
    assert boot_images.has_dwarf(select(name=NAME).kernel.vmlinux)


def test_refresh_follows_a_kernel_that_left_the_mirror(archive, capsys):
    target_command.run(["fetch", NAME], Recorder())
    (archive.directory / "linux-image-6.1.0-1-arm64-dbg.deb").unlink()
    archive.publish(abi=2)
    with refused("debuginfo-gone") as caught:
        _ = select(name=NAME).kernel.vmlinux
    advice = caught.value.diagnostic.hint.split("`")[1].split()
    assert target_command.run(advice[2:], Recorder()) == 0
    assert shown(capsys)["vmlinux"].endswith("vmlinux-6.1.0-2-arm64")


def test_version_locks_a_target_to_its_kernel(archive):
    assert known_targets(Recorder()) == []
    assert package_version(select(name=NAME)) == "1"
    archive.requests.clear()
    assert select(name=f"{NAME}@1").kernel.tree == select(name=NAME).kernel.tree
    assert archive.requests == []

    archive.publish(abi=2)
    target_command.run(["fetch", NAME, "--refresh"], Recorder())
    assert select(name=f"{NAME}@1").kernel.release == "6.1.0-1-arm64"
    known = {target.name: target.kernel.build_id for target in known_targets(Recorder())}
    assert known == {NAME: b"\2" * 20, f"{NAME}@1": b"\1" * 20}

    with refused("version-gone") as caught:
        _ = select(name=f"{NAME}@3").kernel.tree
    assert "it offers 1, 2" in str(caught.value)
    assert "STAPY_MIRROR" in caught.value.diagnostic.hint


def test_mirror_may_be_a_directory(archive, monkeypatch):
    monkeypatch.setenv("STAPY_MIRROR", f"file:{archive.directory}/absent")
    with refused("download-failed"):
        _ = select(name=NAME).kernel.tree
    monkeypatch.setenv("STAPY_MIRROR", f"file:{archive.directory}")
    assert select(name=NAME).machine.busybox.read_text() == "box"


def test_progress_in_a_log_has_no_figure_until_there_is_one(capsys, monkeypatch):
    console = Console()
    console.progress("downloading", 0, 200)
    monkeypatch.setattr(render, "_SECONDS_BETWEEN_LINES", -1)
    console.progress("downloading", 50, 200)
    assert capsys.readouterr().err == "stapy: downloading\nstapy: downloading 25%\n"


def test_list_names_every_target(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("STAPY_TARGETS", str(tmp_path))
    assert target_command.run(["list"], Recorder()) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]]
    assert names == [target.name for target in BUILTIN_TARGETS]


@pytest.mark.parametrize("arguments", [[], ["fetch"], ["show", NAME, "--yaml"], ["frob"]])
def test_usage_error(arguments):
    with refused("usage"):
        target_command.run(arguments, Recorder())


@pytest.mark.full
@pytest.mark.parametrize("name", [target.name for target in BUILTIN_TARGETS])
def test_plain_make_builds_a_module_in_the_fetched_tree(name, tmp_path):
    target = select(name=name)
    source = '#include <linux/module.h>\nMODULE_LICENSE("GPL");\n'
    write_files(tmp_path, {"Kbuild": "obj-m := empty.o\n", "empty.c": source})
    make = ["make", "-C", target.kernel.tree, f"M={tmp_path}"]
    subprocess.run([*make, f"CROSS_COMPILE={target.cross_compile}"], check=True)
    assert f"vermagic={target.kernel.release} ".encode() in (tmp_path / "empty.ko").read_bytes()


@pytest.mark.parametrize(
    ("code", "setting", "value"),
    [
        ("no-mirror", "STAPY_MIRROR", "not an address"),
        ("missing-keyring", "STAPY_KEYRING", "/no/such/keyring.gpg"),
        ("missing-apt", "PATH", "/no/such/directory"),
    ],
)
def test_a_fetch_names_what_this_machine_lacks(archive, monkeypatch, code, setting, value):
    monkeypatch.setenv(setting, value)
    with refused(code):
        _ = select(name=NAME).kernel.tree
    assert archive.requests == []


def test_a_listed_package_that_is_gone(archive):
    (archive.directory / "busybox-static.deb").unlink()
    with refused("package-gone") as caught:
        _ = select(name=NAME).kernel.tree
    assert "busybox-static" in str(caught.value)


@pytest.mark.parametrize(
    ("code", "depends"),
    [("missing-package", "linux-image-6.1.0-9-arm64"), ("unexpected-package", "something-else")],
)
def test_a_metapackage_that_leads_to_no_kernel(archive, code, depends):
    archive.replace("linux-image-arm64", {}, depends)
    with refused(code):
        _ = select(name=NAME).kernel.tree


def test_a_debug_package_of_another_build(archive):
    vmlinux = {"usr/lib/debug/boot/vmlinux-6.1.0-1-arm64": elf_file(BUILD_ID, "-g")}
    archive.replace("linux-image-6.1.0-1-arm64-dbg", vmlinux)
    with refused("mismatched-debuginfo"):
        _ = select(name=NAME).kernel.vmlinux


def test_a_package_that_cannot_be_unpacked(tmp_path):
    write_files(tmp_path, {"debug.deb": "not a package"})
    with refused("unpack-failed"):
        extract_vmlinux(tmp_path / "debug.deb", "6.1.0-1-arm64", tmp_path / "vmlinux")
