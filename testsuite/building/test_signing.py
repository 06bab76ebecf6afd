"""Signed modules, on a kernel of Debian's. test_small_kernels.py has one that trusts our key."""

import subprocess

import pytest

from harness.layouts import refused
from harness.running import ARM64, Recorder, build
from stapy.build.signing import can_sign
from stapy.support.paths import cache_directory
from stapy.targets.select import select_target

SCRIPT = "probe oneshot { print(42) }"
MARK = b"~Module signature appended~\n"


def openssl(*arguments):
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    for name in ("own", "other"):
        files = ("-keyout", directory / f"{name}.key", "-out", directory / f"{name}.pem")
        openssl("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", *files)
    own = directory / "own"
    openssl("x509", "-in", f"{own}.pem", "-outform", "der", "-out", f"{own}.der")
    openssl(
        "pkey", "-in", f"{own}.key", "-aes128", "-passout", "pass:open", "-out", f"{own}.locked"
    )
    both = (directory / "own.key").read_text() + (directory / "own.pem").read_text()
    (directory / "own.both").write_text("\ufeff" + both.replace("\n", "\r\n"))
    return directory


def module(keys, key=None, certificate=None):
    options = ["--sign-key", keys / key] if key else []
    options += ["--sign-cert", keys / certificate] if certificate else []
    built = build("--target", ARM64, "--runtime=kernel", "-e", SCRIPT, *options)
    return next(path for path in built.files if path.suffix == ".ko")


def test_signature_is_the_same_however_the_key_is_given(keys, tmp_path, monkeypatch):
    plain, signed = module(keys).read_bytes(), module(keys, "own.key", "own.der").read_bytes()
    assert signed.startswith(plain)
    assert signed.endswith(MARK)
    (tmp_path / "plain").write_bytes(plain)
    (tmp_path / "signature").write_bytes(signed[len(plain) : -len(MARK) - 12])
    checking = ("-binary", "-inform", "der", "-noverify", "-certfile", keys / "own.pem")
    openssl(
        "cms", "-verify", *checking, "-in", tmp_path / "signature", "-content", tmp_path / "plain"
    )

    with refused("signing-failed") as caught:
        module(keys, "own.locked", "own.pem")
    assert "KBUILD_SIGN_PIN" in caught.value.diagnostic.hint
    monkeypatch.setenv("KBUILD_SIGN_PIN", "open")
    assert module(keys, "own.locked", "own.pem").read_bytes() == signed
    from_one_file = module(keys, "own.both")
    assert from_one_file.read_bytes() == signed
    assert from_one_file.is_relative_to(cache_directory())
    assert not any(b"PRIVATE" in path.read_bytes() for path in from_one_file.parent.iterdir())


@pytest.mark.parametrize(
    ("key", "certificate", "code", "phrase"),
    [
        ("absent", "own.pem", "no-signing-key", "absent"),
        (None, "own.pem", "usage", "alone cannot sign"),
        ("own.key", None, "no-signing-certificate", "no certificate"),
        ("own.key", "own.key", "no-signing-certificate", "own.key is not"),
        ("own.key", "other.pem", "signing-failed", "not the key of the certificate"),
    ],
)
def test_bad_key(keys, key, certificate, code, phrase):
    with refused(code) as caught:
        module(keys, key, certificate)
    assert phrase in str(caught.value)


def test_target_file_names_the_key(keys):
    tree, path = select_target(Recorder(), name=ARM64).kernel.tree, keys / "board.toml"
    path.write_text(f'format = 1\ntree = "{tree}"\n')
    assert not can_sign(select_target(Recorder(), name=str(path)))
    path.write_text(path.read_text() + 'signing_key = "own.key"\nsigning_certificate = "own.pem"')
    assert can_sign(select_target(Recorder(), name=str(path)))
    built = build("--target", path, "--runtime=kernel", "-e", SCRIPT)
    assert any(file.read_bytes().endswith(MARK) for file in built.files)
