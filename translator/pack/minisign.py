"""Ed25519 keys and signatures in the formats of minisign, through libsodium."""

from __future__ import annotations

import base64
import hashlib
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stapy.diagnostics import StapyError

_UNTRUSTED, _TRUSTED = b"untrusted comment: ", b"trusted comment: "
_PLAIN, _HASHED = b"Ed", b"ED"
_PUBLIC_KEY = struct.Struct("<2s8s32s")
_SECRET_KEY = struct.Struct("<2s2s2s32sQQ104s")
_SECRETS = struct.Struct("<8s32s32s32s")
_SIGNATURE = struct.Struct("<2s8s64s")
_LARGEST_KEY_FILE = 1 << 14
# Four times what minisign asks of scrypt.
_MOST_OPERATIONS, _MOST_MEMORY = 1 << 27, 1 << 32


class PublicKey(NamedTuple):
    """An Ed25519 public key, with minisign's 8-byte key ID."""

    identity: bytes
    key: bytes

    @property
    def text(self) -> str:
        return base64.b64encode(_PUBLIC_KEY.pack(_PLAIN, *self)).decode()


class SecretKey(NamedTuple):
    """The seed of an Ed25519 key pair, with minisign's 8-byte key ID."""

    identity: bytes
    seed: bytes


def key_name(identity: bytes) -> str:
    """A key ID in hexadecimal, as minisign prints it."""
    return identity[::-1].hex().upper()


def read_public_key(file_or_text: str) -> PublicKey:
    """Reads a public key from its base64 text, or from its file. Raises `bad-key`."""
    given = _decode(file_or_text.encode(errors="replace"))
    data = given if len(given) == _PUBLIC_KEY.size else _read_key_file(Path(file_or_text))
    if len(data) != _PUBLIC_KEY.size or not data.startswith(_PLAIN):
        message = f"{file_or_text} is not a minisign public key"
        raise StapyError("bad-key", message, hint="give --key the .pub file of `minisign -G`")
    return PublicKey(*_PUBLIC_KEY.unpack(data)[1:])


def read_secret_key(path: Path, ask_password: Callable[[], bytes]) -> SecretKey:
    """Reads a secret key, and asks for a password only if it is encrypted. Raises `bad-key`."""
    from nacl.signing import SigningKey

    data = _read_key_file(path)
    if len(data) != _SECRET_KEY.size or not data.startswith((b"EdScB2", b"Ed\0\0B2")):
        message = f"{path} is not a minisign secret key"
        raise StapyError("bad-key", message, hint="give --key the .key file of `minisign -G`")
    _, derivation, _, salt, operations, memory, secrets = _SECRET_KEY.unpack(data)
    is_encrypted = derivation == b"Sc"
    if is_encrypted:
        mask = _scrypt(path, ask_password(), salt, operations, memory)
        secrets = bytes(left ^ right for left, right in zip(secrets, mask, strict=True))
    identity, seed, public, _ = _SECRETS.unpack(secrets)
    if bytes(SigningKey(seed).verify_key) != public:
        message = f"the password of {path} is wrong" if is_encrypted else f"{path} is damaged"
        raise StapyError("bad-key", message, hint="check it with `minisign -R`")
    return SecretKey(identity, seed)


def sign(message: bytes, key: SecretKey, comment: str) -> bytes:
    """The text of a .minisig file. It has no time in it, so signing is reproducible."""
    from nacl.signing import SigningKey

    signer = SigningKey(key.seed)
    first = signer.sign(hashlib.blake2b(message).digest()).signature
    lines = (
        _UNTRUSTED + b"signature of a stapy pack",
        base64.b64encode(_SIGNATURE.pack(_HASHED, key.identity, first)),
        _TRUSTED + comment.encode(),
        base64.b64encode(signer.sign(first + comment.encode()).signature),
    )
    return b"\n".join(lines) + b"\n"


def read_signature(path: Path) -> bytes:
    """The text of a .minisig file. Only its form is checked."""
    with path.open("rb") as file:
        signature = file.read(_LARGEST_KEY_FILE)
    if not signer_of(signature):
        hint = "give --signature the manifest.json.minisig that `minisign -Sm manifest.json` writes"
        raise StapyError("bad-signature", f"{path} is not a minisign signature", hint=hint)
    return signature


def signer_of(signature: bytes) -> bytes | None:
    """The identity of the key that it claims to be by. That proves nothing."""
    lines = signature.splitlines()
    if len(lines) < 4 or len(first := _decode(lines[1])) != _SIGNATURE.size:
        return None
    return first[2:10]


def check_signature(pack: Path, message: bytes, signature: bytes | None, key: PublicKey) -> None:
    """Raises `unsigned-pack` or `bad-signature` unless `key` has signed `message`."""
    if signature is None:
        cause = f"{pack} is not signed, and --key asks for a signature"
        raise StapyError("unsigned-pack", cause, hint="sign it with `stapy pack sign`")
    signer = signer_of(signature)
    if signer and signer != key.identity:
        raise StapyError(
            "bad-signature",
            f"{pack} is signed by another key, {key_name(signer)}, "
            f"and not by {key_name(key.identity)}",
            hint="get the signer's public key, or a pack that your key signed",
        )
    if not signer or not _is_right(message, signature, key):
        raise StapyError(
            "bad-signature",
            f"the signature of {pack} is wrong, so it was altered after it was signed",
            hint="do not use it, and copy it again from where it was built",
        )


def _is_right(message: bytes, signature: bytes, key: PublicKey) -> bool:
    from nacl.exceptions import CryptoError
    from nacl.signing import VerifyKey

    _, first_line, comment, second_line, *_ = signature.splitlines()
    algorithm, _, first = _SIGNATURE.unpack(_decode(first_line))
    signed = hashlib.blake2b(message).digest() if algorithm == _HASHED else message
    try:
        VerifyKey(key.key).verify(signed, first)
        VerifyKey(key.key).verify(first + comment.removeprefix(_TRUSTED), _decode(second_line))
    except CryptoError:
        return False
    return algorithm in (_PLAIN, _HASHED) and comment.startswith(_TRUSTED)


def _scrypt(path: Path, password: bytes, salt: bytes, operations: int, memory: int) -> bytes:
    from nacl.exceptions import CryptoError
    from nacl.pwhash.scrypt import kdf

    try:
        if operations <= _MOST_OPERATIONS and memory <= _MOST_MEMORY:
            return kdf(_SECRETS.size, password, salt, operations, memory)
    except CryptoError:
        pass
    message = f"unlocking {path} would take more memory or time than there is"
    raise StapyError("bad-key", message, hint="free 1 GB, and check the key with `minisign -R`")


def _read_key_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            lines = file.read(_LARGEST_KEY_FILE).removeprefix(b"\xef\xbb\xbf").splitlines()
    except OSError as error:
        # The "name" may be a secret that was pasted where its file's name belongs.
        name = (
            path
            if len(_decode(bytes(path).rpartition(b"\n")[2])) < _SECRET_KEY.size
            else "of --key"
        )
        message = f"cannot read the key {name}: {error.strerror}"
        raise StapyError("bad-key", message, hint="give --key a file of `minisign -G`") from None
    return _decode(b"".join(line for line in lines if not line.startswith(_UNTRUSTED)))


def _decode(text: bytes) -> bytes:
    try:
        return base64.b64decode(text.strip(), validate=True)
    except ValueError:
        return b""
