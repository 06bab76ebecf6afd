"""Packages from a Debian archive, through an apt state of our own that needs no root.

apt checks the signature of the index, and each download against the hash that the index gives.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from stapy.diagnostics import DownloadError, Reporter, StapyError
from stapy.support.child_processes import dying_with_us

_DEBIAN_SUITE = re.compile(r"bullseye|bookworm|trixie|forky|duke|sid|(old)*stable|testing|unstable")
_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_APT_HELPER = "/usr/lib/apt/apt-helper"

# The host's settings still apply, for the sake of its proxies; its hooks and its leniency do not.
_SETTINGS = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
#clear APT::Default-Release;
APT::Update::Error-Mode "any";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
Acquire::AllowDowngradeToInsecureRepositories "false";
Acquire::Languages "none";
Dir::Etc::sourceparts "-";
Dir::State::status "/dev/null";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
"""


class Package(NamedTuple):
    """A package's entry in a signed index: where to download it, and how to verify it."""

    name: str
    version: str
    suite: str
    filename: str
    """Its place under the mirror's address."""
    size: int
    sha256: str
    depends: tuple[str, ...]


class PackageGone(StapyError):
    """The mirror has dropped a version that its index once listed."""


class Index:
    """The packages of one suite for one architecture."""

    def __init__(self, suite: str, architecture: str, scratch: Path, reporter: Reporter) -> None:
        self._suite = suite
        self._description = f"{suite} ({architecture})"
        state = scratch / f"{suite}-{architecture}"
        self._update(architecture, state, reporter)
        lists = sorted((state / "lists").glob("*_Packages*"))
        listing = _run([_APT_HELPER, "cat-file", *map(str, lists)])
        self._text = "\n" + listing.stdout

    def _update(self, architecture: str, state: Path, reporter: Reporter) -> None:
        address = mirror(self._suite)
        shutil.rmtree(state, ignore_errors=True)
        (state / "lists/partial").mkdir(parents=True)
        shutil.copyfile(_keyring(), state / "keyring.gpg")
        (state / "apt.conf").write_text(_SETTINGS)
        options = f"arch={architecture} target=Packages"
        (state / "sources.list").write_text(f"deb [{options}] {address} {self._suite} main\n")
        command = ["apt-get", "-q", "-c", str(state / "apt.conf"), "update"]
        for setting in (
            f"APT::Architecture={architecture}",
            f"Dir::Cache={state}",
            f"Dir::State::lists={state}/lists",
            f"Dir::Etc::sourcelist={state}/sources.list",
            f"Dir::Etc::trusted={state}/keyring.gpg",
            f"Dir::Etc::trustedparts={state}/no-other-keys",
            # Root's own directories are closed to apt's unprivileged user.
            "APT::Sandbox::User=root",
        ):
            command += ["-o", setting]
        reporter.progress(f"reading the package list of {self._description}")
        update = _run(command)
        if update.returncode == 0:
            return
        if re.search("not signed|GPG error|signature|Hash Sum", update.stderr):
            raise DownloadError(
                "untrusted-mirror",
                f"the package list of {self._description} at {address} cannot be verified:\n"
                + _complaints(update.stderr),
                hint="update debian-archive-keyring, name the mirror's keys with STAPY_KEYRING, "
                "or choose another mirror with " + _mirror_setting(self._suite),
            )
        raise _unreachable(f"the package list of {self._description}", self._suite, update.stderr)

    def matching(self, pattern: str) -> list[Package]:
        """The packages whose whole name matches a regular expression, oldest first."""
        stanzas = re.findall(rf"\n(Package: (?:{pattern})\n(?:.+\n)*)", self._text)
        if not stanzas:
            name = pattern.replace("\\", "")
            raise StapyError(
                "missing-package",
                f"the mirror has no package {name} in {self._description}",
                hint=f"choose a complete Debian mirror with {_mirror_setting(self._suite)}",
            )
        return sorted(map(self._package, stanzas), key=numbers_in_version)

    def __getitem__(self, name: str) -> Package:
        return self.matching(re.escape(name))[-1]

    def companion(self, name: str, package: Package) -> Package:
        """The version that was built with `package`, if it is listed, and else the newest."""
        listed = self.matching(re.escape(name))
        return next((each for each in listed if each.version == package.version), listed[-1])

    def _package(self, stanza: str) -> Package:
        fields = dict(re.findall(r"^(\S+): (.*)", stanza, re.MULTILINE))
        return Package(
            fields["Package"],
            fields["Version"],
            self._suite,
            fields["Filename"],
            int(fields["Size"]),
            fields["SHA256"],
            tuple(re.findall(r"(?:^|, )([^ ,]+)", fields.get("Depends", ""))),
        )


def numbers_in_version(package: Package) -> list[int]:
    """Returns the numbers in a package's version, as a key that sorts older ones first."""
    return [int(number) for number in re.findall(r"\d+", package.version)]


def download(package: Package, directory: Path, reporter: Reporter) -> Path:
    """Downloads and verifies a package, going on from what an interrupted attempt has left."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{package.sha256}.deb"
    if _is_complete(path, package):
        return path
    address = f"{mirror(package.suite)}/{package.filename}"
    command = [_APT_HELPER, "-q", "-o", "APT::Sandbox::User=root", "download-file"]
    command += [re.sub("^file:", "copy:", address), str(path), f"SHA256:{package.sha256}"]

    def show_progress() -> None:
        try:
            done = path.stat().st_size
        except FileNotFoundError:
            done = 0
        reporter.progress(f"downloading {package.name}", min(done, package.size), package.size)

    result = _run(command, show_progress)
    if result.returncode == 0:
        show_progress()
        return path
    if re.search("Hash Sum mismatch|unexpected size", result.stderr):
        for damaged in directory.glob(f"{path.name}*"):
            damaged.unlink()
        raise DownloadError(
            "corrupt-download",
            f"{address} is not the file that the signed package list describes",
            hint=f"try again, or choose another mirror with {_mirror_setting(package.suite)}",
        )
    if re.search(r"\s(404|410)\s|No such file", result.stderr):
        raise PackageGone(
            "package-gone",
            f"the mirror no longer has {package.name} {package.version}",
            hint=f"try again later, or choose another mirror with {_mirror_setting(package.suite)}",
        )
    raise _unreachable(package.name, package.suite, result.stderr)


def _is_complete(path: Path, package: Package) -> bool:
    if not path.exists() or path.stat().st_size != package.size:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == package.sha256


def fields_of(package_file: Path) -> dict[str, str]:
    """Returns the Package, Version and Architecture fields of a .deb file."""
    names = ("Package", "Version", "Architecture")
    result = _run(["dpkg-deb", "--field", str(package_file), *names])
    fields = dict(re.findall(r"(?m)^(\w+): (.*)", result.stdout))
    if result.returncode or fields.keys() != set(names):
        raise StapyError(
            "unsuitable-packages",
            f"{package_file} is not a whole Debian package",
            hint="download or build it again",
        )
    return fields


def unpack(package_file: Path, root: Path) -> None:
    """Extracts all the files of a .deb under `root`, without running its scripts."""
    result = _run(["dpkg-deb", "--extract", str(package_file), str(root)])
    if result.returncode:
        raise _cannot_unpack(package_file, result.stderr.strip())


@contextmanager
def open_contents(package_file: Path) -> Iterator[tarfile.TarFile]:
    """The files of a package, as a stream. What is not read is never decompressed."""
    command = dying_with_us(["dpkg-deb", "--fsys-tarfile", str(package_file)])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            with tarfile.open(fileobj=process.stdout, mode="r|", bufsize=1 << 16) as contents:
                yield contents
        except tarfile.TarError as error:
            raise _cannot_unpack(package_file, str(error)) from None
        finally:
            process.kill()


def mirror(suite: str) -> str:
    """The address that serves a suite: the user's setting, else the one that the host uses."""
    setting = _mirror_setting(suite)
    if chosen := os.environ.get(setting):
        if not re.fullmatch(r"[a-z+]+:/[^\s#\[\]]*", chosen):
            raise StapyError(
                "no-mirror",
                f"{setting} is '{chosen}', which is not the address of a mirror",
                hint="give an http:, https: or file: address, as in apt's sources",
            )
        return chosen.rstrip("/")
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    for line in _run(listing).stdout.splitlines():
        host_suite, _, address = line.partition(" ")
        same_kind = _mirror_setting(host_suite) == setting
        is_debian = _DEBIAN_SUITE.fullmatch(host_suite.removesuffix("-security"))
        # Vendors name their own suites after Debian's, but keep them under their own names.
        if same_kind and is_debian and re.search(r"/debian(-security)?(/|\.list/?)$", address):
            return address.rstrip("/")
    raise StapyError(
        "no-mirror",
        f"this machine's apt sources name no Debian mirror that serves {suite}",
        hint=f"set {setting} to the address of one",
    )


def _mirror_setting(suite: str) -> str:
    return "STAPY_SECURITY_MIRROR" if suite.endswith("-security") else "STAPY_MIRROR"


def _keyring() -> Path:
    keyring = Path(os.environ.get("STAPY_KEYRING") or _DEBIAN_KEYRING)
    if not keyring.is_file():
        raise StapyError(
            "missing-keyring",
            f"there is no {keyring} to check the mirror's signatures with",
            hint="install debian-archive-keyring, or name a keyring with STAPY_KEYRING",
        )
    return keyring


def _run(
    command: list[str], while_waiting: Callable[[], None] = lambda: None
) -> subprocess.CompletedProcess[str]:
    if not shutil.which(command[0]):
        raise StapyError(
            "missing-apt",
            f"fetching a target needs {command[0]}, which is not installed",
            hint="install apt and dpkg, or fetch on a Debian machine and point STAPY_TARGETS "
            "at a copy of its targets",
        )
    with subprocess.Popen(
        dying_with_us(command),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "LC_ALL": "C"},
        errors="replace",
    ) as process:
        try:
            while True:
                while_waiting()
                try:
                    output, errors = process.communicate(timeout=0.2)
                except subprocess.TimeoutExpired:
                    continue
                return subprocess.CompletedProcess(command, process.returncode, output, errors)
        finally:
            process.kill()


def _complaints(apt_errors: str) -> str:
    lines = [line[3:] for line in apt_errors.splitlines() if line.startswith(("E: ", "W: "))]
    return "\n".join(f"  {line}" for line in lines or apt_errors.splitlines())


def _unreachable(what: str, suite: str, apt_errors: str) -> StapyError:
    return DownloadError(
        "download-failed",
        f"cannot download {what}:\n{_complaints(apt_errors)}",
        hint=f"check the network and try again, or choose a mirror with {_mirror_setting(suite)}",
    )


def _cannot_unpack(package_file: Path, reason: str) -> StapyError:
    return StapyError(
        "unpack-failed",
        f"cannot unpack {package_file}: {reason}",
        hint="check that the disk has room, or choose another place with STAPY_TARGETS",
    )
