"""A stored pack of format 1 goes on opening, and a spoiled one is refused by both readers."""

import hashlib
import json
import random
import stat
import struct
import subprocess
import zipfile

import pytest

from harness.packs import (
    FIRST_KEY,
    FIRST_PACK,
    SEVEN_WRITES,
    make_keys,
    members_of,
    pack,
    repack,
    succeeds,
    with_manifest,
)
from harness.running import ARMV7, Recorder, in_full_run
from stapy.diagnostics import StapyError
from stapy.pack.minisign import read_public_key
from stapy.pack.reading import open_pack
from stapy.pack.runner import build_pack_runner
from stapy.targets.select import select_target

WHOLE = FIRST_PACK.read_bytes()
MEMBERS = members_of(FIRST_PACK)
MODULE, SOURCE = "artifacts/debian11-armhf/kernel/count.ko", "sources/count/count.stp"
SIGNATURE = "manifest.json.minisig"


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def without(name):
    return {path: content for path, content in MEMBERS.items() if path != name}


def link():
    member = zipfile.ZipInfo("runners/link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


def understated(path):
    """Its table of contents says that 32 MB of zeros are the module's few kilobytes."""
    content = repack(path, MEMBERS | {MODULE: bytes(32 << 20)}).read_bytes()
    return content.replace(struct.pack("<I", 32 << 20), struct.pack("<I", len(MEMBERS[MODULE])))


def forged():
    """Another module, with its hash in the manifest."""
    module = MEMBERS[MODULE].replace(b"writes", b"wrongs")

    def relist(manifest):
        manifest["artifacts"][0]["sha256"] = hashlib.sha256(module).hexdigest()

    return with_manifest(MEMBERS | {MODULE: module}, relist)


ESCAPE, BOMB = "a path that could escape", "like a decompression bomb"
# What spoils it, as bytes or as members; and what both readers say.
SPOILED = {
    "truncated": (WHOLE[: len(WHOLE) // 2], "is cut short"),
    "last byte missing": (WHOLE[:-1], "its checksum is wrong"),
    "empty": (b"", "is cut short"),
    "longer": (WHOLE + b"\n", "its checksum is wrong"),
    "flipped in a header": (flipped(WHOLE, 10), "its checksum is wrong"),
    "flipped in the manifest": (flipped(WHOLE, 300), "does not hold what it says of manifest"),
    "flipped in another file": (flipped(WHOLE, len(WHOLE) - 2000), "is damaged or was altered"),
    "parent": (MEMBERS | {"../escaped": b"x"}, ESCAPE),
    "absolute": (MEMBERS | {"/tmp/escaped": b"x"}, ESCAPE),
    "inner parent": (MEMBERS | {"runners/../../escaped": b"x"}, ESCAPE),
    "link": (MEMBERS | {link(): b"/etc"}, "it holds a link"),
    "bomb": (lambda _: MEMBERS | {MODULE: bytes(60 << 20)}, BOMB),
    "understated bomb": (understated, "is damaged or was altered"),
    "newer": (with_manifest(MEMBERS, lambda each: each.update(format=2)), "format version 2"),
    "no manifest": (without("manifest.json"), "has no manifest.json"),
    "manifest of nothing": (MEMBERS | {"manifest.json": b"[" * 100_000}, "no valid manifest.json"),
    "a file more": (MEMBERS | {"extra": b""}, "its manifest does not list extra"),
    "a file less": (without(SOURCE), "its files are not its manifest's"),
    "other module": (MEMBERS | {MODULE: forged()[MODULE]}, f"another hash for {MODULE}"),
}
WRONG = "is wrong, so it was altered after it was signed"
ALTERED = {
    "unsigned": (without(SIGNATURE), "is not signed"),
    "forged": (forged(), WRONG),
    "other source": (MEMBERS | {SOURCE: b"probe never {}"}, f"another hash for {SOURCE}"),
    "other comment": (MEMBERS | {SIGNATURE: MEMBERS[SIGNATURE].replace(b"1.0", b"2.0")}, WRONG),
    "no signature in it": (MEMBERS | {SIGNATURE: b"x\ny"}, WRONG),
}


def spoil(tmp_path, name):
    path, (spoiled, complaint) = tmp_path / "spoiled.pack", (SPOILED | ALTERED)[name]
    spoiled = spoiled(path) if callable(spoiled) else spoiled
    path.write_bytes(spoiled) if isinstance(spoiled, bytes) else repack(path, spoiled)
    return path, complaint


@pytest.fixture(scope="module")
def runner():
    return build_pack_runner(select_target(Recorder(), name=ARMV7), Recorder())


def run_in_guest(guests, runner, path, *arguments, files=()):
    command = [runner, path, "count", "-c", SEVEN_WRITES, *arguments]
    return guests.execute(ARMV7, command, [runner, path, *files])


def test_the_first_format_is_shown_and_verified():
    assert "and signed by " in succeeds(pack("verify", FIRST_PACK, "--key", FIRST_KEY))
    shown = succeeds(pack("show", FIRST_PACK))
    assert "debian11-armhf  arm   5.10.0-32-armmp  5.10.223-1  5ea2d378" in shown
    assert 'count: Counts the target\'s writes\n    count=0\n    label="writes"\n' in shown
    artifact, _ = json.loads(succeeds(pack("show", FIRST_PACK, "--json")))["artifacts"]
    assert artifact["sha256"] == hashlib.sha256(MEMBERS[MODULE]).hexdigest()


@pytest.mark.parametrize("runtime", ["kernel", "bpf"])
def test_the_first_format_runs_with_todays_runner(guests, runner, runtime):
    arguments = ["--key", FIRST_KEY, "--runtime", runtime, "label=seen", "-v"]
    result = run_in_guest(guests, runner, FIRST_PACK, *arguments, files=[FIRST_KEY])
    assert (result.status, result.stdout) == (0, b"seen: 7\n"), result.stderr
    assert f"Running artifacts/debian11-armhf/{runtime}/count".encode() in result.stderr


def test_the_first_format_runs_with_its_own_runner():
    arguments = ["--target", ARMV7, "--vm", "--key", FIRST_KEY, "-c", SEVEN_WRITES, "count=10"]
    assert succeeds(pack("run", FIRST_PACK, "count", *arguments)) == "writes: 17\n"


def test_the_runner_is_small_and_static(runner):
    assert runner.stat().st_size <= 700_000
    headers = subprocess.check_output(["readelf", "-l", runner])
    assert b"LOAD" in headers and b"INTERP" not in headers


@pytest.mark.parametrize("name", [*SPOILED, *ALTERED])
def test_a_spoiled_pack_is_refused(tmp_path, guests, runner, name):
    path, complaint = spoil(tmp_path, name)
    key = read_public_key(str(FIRST_KEY)) if name in ALTERED else None
    with pytest.raises(StapyError, match=complaint), open_pack(path, key):
        pass

    files = "find / -xdev -not -type d | sort | md5sum"
    command = [runner, path, "count", "-c", "touch /ran", *(["--key", key.text] if key else [])]
    script = f'{files}; "$@"; status=$?; {files}; exit $status'
    result = guests.execute(ARMV7, ["sh", "-c", script, "sh", *command], [runner, path])
    before, after = result.stdout.splitlines()
    assert (result.status, after) == (1, before)
    assert complaint in result.stderr.decode()
    assert [each.name for each in tmp_path.iterdir()] == [path.name]


def test_no_flipped_byte_goes_unnoticed(tmp_path):
    """Any byte of the headers and the table of contents, in a pack small enough to try them all."""
    only_source = with_manifest(MEMBERS, lambda each: each.update(artifacts=[], runners=[]))
    path = repack(tmp_path / "small.pack", {n: only_source[n] for n in ("manifest.json", SOURCE)})
    whole, chance = path.read_bytes(), random.Random(1)
    with open_pack(path) as opened:
        assert opened.manifest.name == "first"
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ chance.randint(1, 255)]) + whole[at + 1 :])
        with pytest.raises(StapyError, match=r"damaged|no pack"), open_pack(path):
            pass


@pytest.mark.parametrize("action", ["verify", "show", "test", "runner"])
def test_each_action_refuses_a_spoiled_pack(tmp_path, action):
    result = pack(action, spoil(tmp_path, "parent")[0], cwd=tmp_path)
    assert (result.status, result.stdout) == (1, b"")
    assert b"could escape from it: ../escaped [unsafe-pack]" in result.stderr


def test_another_key_is_named(tmp_path, guests, runner):
    _, public = make_keys(tmp_path)
    # minisign leaves out leading zeros.
    expected = f"and not by {public.read_text().split()[5].zfill(16)}".encode()
    assert expected in pack("verify", FIRST_PACK, "--key", public).stderr
    result = run_in_guest(guests, runner, FIRST_PACK, "--key", public, files=[public])
    assert (result.status, expected in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("password", [None, in_full_run("pass word")])
def test_minisign_accepts_our_signature(tmp_path, password):
    secret, public = make_keys(tmp_path, password=password)
    signing = ["sign", FIRST_PACK, "--key", secret, "-o", tmp_path / "signed.pack"]
    if password:
        assert b"has a password" in pack(*signing, stdin=subprocess.DEVNULL).stderr
        assert b"is wrong" in pack(*signing, env={"STAPY_KEY_PASSWORD": "other"}).stderr
    succeeds(pack(*signing, env={"STAPY_KEY_PASSWORD": password or ""}))
    with zipfile.ZipFile(tmp_path / "signed.pack") as zipped:
        zipped.extractall(tmp_path, ["manifest.json", SIGNATURE])
    said = subprocess.check_output(["minisign", "-Vm", tmp_path / "manifest.json", "-p", public])
    assert b"Trusted comment: stapy pack first 1.0" in said


@pytest.mark.parametrize("style", [[], ["-l"]], ids=["hashed", "legacy"])
def test_we_accept_minisigns_signature(tmp_path, guests, runner, style):
    (secret, public), signed = make_keys(tmp_path), tmp_path / "signed.pack"
    (tmp_path / "manifest.json").write_text(succeeds(pack("show", FIRST_PACK, "--json")))
    subprocess.run(["minisign", *style, "-Sm", "manifest.json", "-s", secret], cwd=tmp_path)
    succeeds(pack("sign", FIRST_PACK, "--signature", tmp_path / SIGNATURE, "-o", signed))
    public.write_bytes(b"\xef\xbb\xbf" + public.read_bytes().replace(b"\n", b"\r\n"))
    succeeds(pack("verify", signed, "--key", public))
    result = run_in_guest(guests, runner, signed, "--key", public, files=[public])
    assert result.stdout == b"writes: 7\n", result.stderr


def test_a_key_is_not_ignored_for_a_bare_module(tmp_path, guests, runner):
    (module := tmp_path / "count.ko").write_bytes(MEMBERS[MODULE])
    result = guests.execute(ARMV7, [runner, module, "--key", FIRST_KEY], [runner, module])
    assert (result.status, b"--key and --runtime are for packs" in result.stderr) == (1, True)


def test_the_release_does_not_choose(tmp_path, guests, runner):
    def rebuild(manifest):
        for artifact in manifest["artifacts"]:
            artifact["build_id"] = "ab" * 20

    path = repack(tmp_path / "other.pack", with_manifest(MEMBERS, rebuild))
    result = run_in_guest(guests, runner, path)
    said = result.stderr.decode()
    assert (result.status, result.stdout) == (1, b"")
    assert "has no build of 'count' for this kernel" in said
    assert f"kernel   debian11-armhf: arm, Linux 5.10.0-32-armmp, build-id {'ab' * 20}" in said
    assert "This machine: arm, Linux 5.10.0-32-armmp, build-id 5ea2d378" in said


def test_the_runner_lists_the_scripts(guests, runner):
    listed = guests.execute(ARMV7, [runner, FIRST_PACK], [runner, FIRST_PACK])
    assert b"count                kernel, built for debian11-armhf\n" in listed.stdout
    wrong = guests.execute(ARMV7, [runner, FIRST_PACK, "cuont"])
    assert (wrong.status, b"has no script 'cuont'" in wrong.stderr) == (1, True)
    assert listed.stdout in wrong.stderr
