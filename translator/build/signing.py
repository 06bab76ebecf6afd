"""Signing a module with its kernel's own sign-file. The key is only ever read by that program."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from stapy.build import tools
from stapy.build.cache import Cache, digest
from stapy.diagnostics import StapyError
from stapy.targets.target import Kernel, Target

_TOKEN = "pkcs11:"
_OWN_CERTIFICATE = "certs/signing_key.x509"
_PEM_CERTIFICATE = re.compile(rb"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----")
_LARGEST_FILE = 1 << 20


class Signer(NamedTuple):
    """A private key and its certificate, with the kernel whose sign-file uses them."""

    kernel: Kernel
    key: str
    certificate: Path
    """A file that has been checked to hold a certificate."""

    def sign(self, module: Path, cache: Cache) -> Path:
        """Returns a signed copy of `module`, in the cache."""
        algorithm = self.kernel.config.get("CONFIG_MODULE_SIG_HASH", "sha256")
        certificate = _certificate_in(self.certificate)

        def fill(directory: Path) -> None:
            # sign-file takes a PEM file only if it starts with its armour.
            (directory / "certificate").write_bytes(certificate)
            command: list[str | Path] = [self._program(), algorithm, self.key, "certificate"]
            try:
                # KBUILD_SIGN_PIN and a token's settings are in the environment.
                tools.run([*command, module, f"./{module.name}"], directory, os.environ)
            except tools.ToolFailure as failure:
                raise self._refused(failure.output) from None

        key = digest(module.read_bytes(), module.name, certificate, algorithm)
        return cache.entry(f"signed-{key}", fill) / module.name

    def _program(self) -> Path:
        program = self.kernel.tree / "scripts/sign-file"
        if not program.exists():
            raise StapyError(
                "signing-failed",
                f"the tree of kernel {self.kernel.release} has no scripts/sign-file",
                hint="run `make scripts` there; the kernel must have CONFIG_MODULE_SIG=y",
            )
        return program

    def _refused(self, output: str) -> StapyError:
        if re.search("key values mismatch|does not match|different key types", output):
            reason = f"it is not the key of the certificate {self.certificate}"
            hint = "name its certificate with --sign-cert"
        else:
            reason = "\n  ".join(["sign-file says:", *output.strip().splitlines()[:8]])
            hint = "give a private key as PEM, with any passphrase or PIN in KBUILD_SIGN_PIN"
        # A token's URI may hold its PIN.
        key = "the token's key" if self.key.startswith(_TOKEN) else self.key
        message = f"cannot sign with {key}: {reason.replace(self.key, key)}"
        return StapyError("signing-failed", message, hint=hint)


def can_sign(target: Target, key: str | None = None) -> bool:
    """Whether modules for the target are signed. `key` is that of --sign-key."""
    return bool(key or target.signing_key or _own_key(target.kernel))


def signer_for(target: Target, key: str | None, certificate: str | None) -> Signer | None:
    """Returns the signer of a target's modules, or None if there is no key.

    The key is the command line's, else the target's, else that of a kernel which enforces
    signatures.
    """
    if not key:
        key = target.signing_key or _own_key(target.kernel)
        if certificate and not key:
            raise StapyError(
                "no-signing-key",
                "--sign-cert names a certificate, but there is no key to sign with",
                hint="name its private key with --sign-key",
            )
        certificate = certificate or target.signing_certificate
    if not key:
        return None
    check_key(key)
    key = key if key.startswith(_TOKEN) else os.path.abspath(key)
    places = [certificate] if certificate else [key, target.signing_certificate]
    for place in (*places, None if certificate else target.kernel.tree / _OWN_CERTIFICATE):
        if place and _certificate_in(Path(place)):
            return Signer(target.kernel, key, Path(place).absolute())
    if certificate:
        raise _no_certificate(f"{certificate} is not an X.509 certificate that can be read")
    raise _no_certificate("the signing key comes with no certificate")


def check_key(key: str) -> None:
    """Raises `no-signing-key` unless `key` is a readable file or a PKCS#11 URI."""
    if not key.startswith(_TOKEN) and not _is_readable(key):
        raise StapyError(
            "no-signing-key",
            f"the signing key {key} is not a file that can be read",
            hint="give --sign-key a private key as PEM, or a pkcs11: URI",
        )


def _own_key(kernel: Kernel) -> str | None:
    """Distributions name a key in their configuration too, but do not ship it."""
    try:
        tree, config = kernel.tree, kernel.config
    except StapyError:
        return None
    name = config.get("CONFIG_MODULE_SIG_KEY")
    if not name or "CONFIG_MODULE_SIG_FORCE" not in config:
        return None
    if name.startswith(_TOKEN):
        return name
    return next(filter(_is_readable, (str(tree / name), str(tree / "source" / name))), None)


def _is_readable(path: str | Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _certificate_in(path: Path) -> bytes:
    """DER, or PEM without any key that shares its file. Empty if there is none."""
    if not _is_readable(path):
        return b""
    with path.open("rb") as file:
        content = file.read(_LARGEST_FILE)
    if armoured := _PEM_CERTIFICATE.search(content):
        return armoured[0] + b"\n"
    # A certificate starts with a SEQUENCE within a SEQUENCE, and a private key with an INTEGER.
    return content if re.match(rb"(?s)\x30\x82..\x30", content) else b""


def _no_certificate(message: str) -> StapyError:
    hint = "name the key's certificate, as PEM or DER, with --sign-cert"
    return StapyError("no-signing-certificate", message, hint=hint)
