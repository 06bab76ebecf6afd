"""A pack's description, and the jobs that build it in shards."""

import json

import pytest

from harness.packs import PACKS, pack, succeeds
from stapy.diagnostics import StapyError
from stapy.pack.cells import options_of
from stapy.pack.description import Description

FLEET = PACKS / "fleet/pack.toml"
GOOD = """\
[pack]
name = "io-tools"
version = "1.0"
targets = ["debian12-arm64", "debian11-armhf"]
runtimes = ["kernel", "bpf"]

[[script]]
name = "opens"
file = "opens.stp"          # relative to this file
args = []
test = { command = "cat /proc/version", expect = "/proc/version" }
"""
MISTAKES = [
    ("runtimes =", "runtime =", "no key 'runtime' in pack", "'runtimes'"),
    ("expect =", "expects =", "no key 'expects' in script[1].test", "'expect'"),
    ("[[script]]", "[[scripts]]", "no key 'scripts'", "'script'"),
    ("[[script]]", "[script]", "script must be a list", ""),
    ('version = "1.0"', "version = 1.0", "pack.version must be a string", ""),
    ('version = "1.0"', 'version = "1 0"', "pack.version cannot be '1 0'", "letters"),
    ('version = "1.0"', "", "the key 'version' is missing in pack", ""),
    ('"bpf"', '"ebpf"', "there is no 'ebpf'", "'bpf'"),
    ('"debian11-armhf"', '"debian12-arm64@1"', "'debian12-arm64' is there twice", ""),
    ('["debian12-arm64", "debian11-armhf"]', "[]", "pack.targets: there is none", ""),
    ('"opens"', '"../opens"', "'../opens' cannot be a name", "letters"),
    ("args = []", "args = [1.5]", "args[1] must be a string or a whole number", ""),
    ("args = []", 'args = ["a\\u0000"]', "has a zero byte", ""),
    ("args = []", 'targets = ["debian12-amd64"]', "there is no 'debian12-amd64'", "debian12-arm64"),
    ("args = []", 'options = ["--vm"]', "option --vm not recognized", "-D"),
    ("args = []", 'options = ["-g", "5"]', "'5' is no option", "args"),
    ("args = []", 'targets = ["debian12-arm64"]', "no script is built for 'debian11-armhf'", ""),
    ("expect =", "timeout = 86401, expect =", "cannot be 86401", "from 1 to"),
    ("expect =", 'settings = ["limit"], expect =', "'limit' gives no value", "NAME=VALUE"),
    ('"cat ', '"cat\\u0000', "the test of the script 'opens' has a zero byte", ""),
    ('"io-tools"', "io-tools", "not TOML: Invalid value (at line 2", ""),
]


def read(tmp_path, content):
    (tmp_path / "pack.toml").write_bytes(content)
    description = Description(tmp_path / "pack.toml")
    for script in description.scripts:
        options_of(description, script)
    return description


@pytest.mark.parametrize(("right", "wrong", "cause", "hint"), MISTAKES)
def test_a_mistake_is_named(tmp_path, right, wrong, cause, hint):
    with pytest.raises(StapyError) as raised:
        read(tmp_path, GOOD.replace(right, wrong).encode())
    assert raised.value.diagnostic.code == "bad-pack-description"
    assert cause in raised.value.diagnostic.message
    assert hint in raised.value.diagnostic.hint


def test_a_misspelled_key_leaves_nothing_behind(tmp_path):
    (tmp_path / "pack.toml").write_text(GOOD.replace("targets", "tragets"))
    result = pack("build", "pack.toml", "-o", "out.pack", cwd=tmp_path)
    assert result.status == 1
    assert b"no key 'tragets' in pack [bad-pack-description]\nhint: did you mean" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["pack.toml"]


@pytest.mark.parametrize(
    "saved",
    [GOOD.encode("utf-8-sig"), GOOD.encode("utf-16"), GOOD.replace("\n", "\r\n").encode()[:-2]],
    ids=["bom", "utf-16", "crlf"],
)
def test_a_description_as_editors_save_it(tmp_path, saved):
    clean, other = read(tmp_path, GOOD.encode()), read(tmp_path, saved)
    assert (other.settings, other.scripts) == (clean.settings, clean.scripts)


def test_a_script_narrows_the_targets_and_the_runtimes(tmp_path):
    text = GOOD.replace("runtimes =", 'portable = ["debian12-arm64"]\nruntimes =')
    text += '[[script]]\nname = "b"\nfile = "b"\nruntimes = ["kernel"]\n'
    text += '[[script]]\nname = "c"\nfile = "c"\ntargets = ["debian12-arm64"]\nportable = false\n'
    assert [" ".join(cell) for cell in read(tmp_path, text.encode()).cells()] == [
        "opens debian11-armhf kernel",
        "opens debian11-armhf bpf",
        "opens debian12-arm64 kernel",
        "opens debian12-arm64 bpf",
        "opens debian12-arm64 portable",
        "b debian11-armhf kernel",
        "b debian12-arm64 kernel",
        "c debian12-arm64 kernel",
        "c debian12-arm64 bpf",
    ]


def test_a_matrix_has_each_target_once():
    jobs = json.loads(succeeds(pack("matrix", FLEET, "--shards", "2")))["include"]
    assert [job["shard"] for job in jobs] == ["1/2", "2/2"]
    covered = " ".join(job["targets"] for job in jobs).split()
    assert sorted(covered) == sorted(Description(FLEET).targets)
    assert len(json.loads(succeeds(pack("matrix", FLEET)))["include"]) == 5
