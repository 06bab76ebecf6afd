"""A target file and a pack lock, as the first release wrote them, keep their meaning.

Never write these files again. test_pack_reading.py and test_recordings.py have the other formats.
"""

import json
import shutil

from harness import layouts
from harness.cases import CASES
from harness.packs import describe, members_of, pack, succeeds
from harness.running import ARMV7, STAPY, Recorder, run_process
from stapy.pack.description import Description
from stapy.pack.lock import Lock
from stapy.targets.added.target_file import read_target_file
from stapy.targets.select import select_target

RELEASED = CASES / "released"
BUILD_ID = bytes(range(20))


def lay_out_project(top):
    """The files for which `stapy target add` wrote camera.toml. Gives that file's place."""
    tree = layouts.tree_files("6.1.2") | {".config": "CONFIG_ARM=y\n", "scripts/mod/modpost": ""}
    layouts.yocto_sdk(top / "sdk", lambda directory: layouts.write_files(directory, tree))
    files = {
        "images/vmlinux": layouts.elf_file(BUILD_ID, "-g"),
        "images/zImage": layouts.kernel_image(BUILD_ID),
        "keys/module.key": "",
        "keys/module.crt": "",
        "targets/camera.toml": (RELEASED / "camera.toml").read_bytes(),
    }
    layouts.write_files(top, files)
    return top / "targets/camera.toml"


def test_a_target_file_of_format_1(tmp_path):
    path = lay_out_project(tmp_path)
    shown = json.loads(succeeds(run_process([STAPY, "target", "show", path, "--json"])))
    # What the first release showed of it. Later ones may show more.
    expected = json.loads((RELEASED / "camera.json").read_text().replace("PROJECT", str(tmp_path)))
    assert {key: shown[key] for key in expected} == expected

    assert "KCFLAGS=-O1" in select_target(Recorder(), name=str(path)).kernel.make_arguments
    described = read_target_file(path)
    assert (described.qemu_machine, described.qemu_cpu) == ("virt", "cortex-a7")
    assert described.signing_certificate == str(tmp_path / "keys/module.crt")


def test_a_lock_of_format_1(tmp_path):
    description = describe(tmp_path, [ARMV7], {"hello": 'probe oneshot { println("hello") }'})
    shutil.copy(RELEASED / "pack.lock", tmp_path)
    assert Lock(Description(description)).reference(ARMV7) == f"{ARMV7}@5.10.223-1"

    succeeds(pack("build", description, "--locked", "-o", tmp_path / "out.pack"))
    (target,) = json.loads(members_of(tmp_path / "out.pack")["manifest.json"])["targets"]
    assert target["package_version"] == "5.10.223-1"
    assert target["build_id"] == "5ea2d37889936f2120cd8c8cdadc47884ceb80b9"
    assert (tmp_path / "pack.lock").read_bytes() == (RELEASED / "pack.lock").read_bytes()
