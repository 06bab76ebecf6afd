"""Writing a target's file, from a build directory, from packages or from a board."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from stapy.arch.architectures import default_prefix
from stapy.diagnostics import Diagnostic, Reporter, StapyError
from stapy.support.atomic_write import replace_file
from stapy.support.temporary import Scratch
from stapy.targets.added import build_systems
from stapy.targets.added.kernel_packages import digest_of
from stapy.targets.added.target import described_target
from stapy.targets.added.target_file import NAME, TargetFile, check, text_of, with_absolute_paths
from stapy.targets.board.facts import BoardFacts, read_board
from stapy.targets.debian.builtin import BUILTIN_TARGETS
from stapy.targets.kernel import boot_images, toolchains
from stapy.targets.kernel.tree import TreeKernel
from stapy.targets.names import SUFFIX, added_file, is_path
from stapy.targets.target import Target

_COMPANIONS = (".config", ".btf")


def add_target(
    chosen: TargetFile,
    sources: Sequence[str],
    board: str | None,
    reporter: Reporter,
    *,
    output: Path | None = None,
    force: bool = False,
) -> Path:
    """Writes the file of a new target, and returns its path.

    What is set in `chosen` overrides what is found. Nothing is written unless all is well.
    """
    path = _destination(str(chosen.name), output, force)
    chosen = with_absolute_paths(chosen)
    settings = {key: value for key, value in chosen._asdict().items() if value not in (None, ())}
    described = _found_in(sources)._replace(**settings)
    with Scratch() as scratch:
        if board:
            described = _with_facts(described, read_board(board), scratch)
        check(described, path)
        target = described_target(described, path, reporter)
        _check_named_files(chosen, target)
        if sources:
            described = _completed(described, target, reporter)
        described = _with_working_tools(described, target, chosen, reporter)
        described, companions = _with_companions(described, path)
    if not force and (taken := next(filter(os.path.lexists, companions), None)):
        raise _exists(taken)
    text = text_of(described, path, is_portable=output is not None)
    for file, content in {**companions, path: text.encode()}.items():
        _write(file, content)
    if not output:
        for stale in {path.with_suffix(each) for each in _COMPANIONS} - companions.keys():
            stale.unlink(missing_ok=True)
    return path


def remove_target(name: str) -> None:
    """Deletes an added target's file, .config and BTF, or raises `unknown-target`."""
    if not (path := added_file(name)) or not os.path.lexists(path):
        hint = "`stapy target list` shows the targets; only added ones can be removed"
        raise StapyError("unknown-target", f"there is no added target named '{name}'", hint=hint)
    for suffix in (SUFFIX, *_COMPANIONS):
        path.with_suffix(suffix).unlink(missing_ok=True)


def _destination(name: str, output: Path | None, force: bool) -> Path:
    is_built_in = any(name == target.name for target in BUILTIN_TARGETS)
    if is_built_in or is_path(name) or not re.fullmatch(NAME, name):
        raise StapyError(
            "bad-target-name",
            f"'{name}' " + ("is a built-in target" if is_built_in else "cannot name a target"),
            hint="choose another name, of up to 64 letters, digits and . _ + -",
        )
    if output and not is_path(output.name):
        message = f"--target would take {output} for a name"
        raise StapyError("usage", message, hint=f"give -o a file that ends with {SUFFIX}")
    path = output or added_file(name)
    assert path
    if os.path.isdir(path):
        message = f"cannot write {path}: it is a directory"
        raise StapyError("unwritable-targets", message, hint="give -o the name of a file")
    if os.path.lexists(path) and not force:
        raise _exists(path)
    return Path(os.path.realpath(path))


def _found_in(sources: Sequence[str]) -> TargetFile:
    if not sources:
        return TargetFile()
    if all(source.endswith(".deb") for source in sources):
        packages = tuple(sorted({os.path.realpath(source) for source in sources}))
        return TargetFile(
            description="Debian packages", packages=packages, packages_sha256=digest_of(packages)
        )
    if len(sources) > 1:
        hint = "give one directory, or the .deb files of one kernel"
        raise StapyError("usage", f"{sources[0]} and {sources[1]} each name a kernel", hint=hint)
    return build_systems.describe(Path(sources[0]))


def _with_facts(described: TargetFile, facts: BoardFacts, scratch: Path) -> TargetFile:
    if facts.config_text is not None:
        (scratch / "config").write_bytes(os.fsencode(facts.config_text))
        described = described._replace(config=str(scratch / "config"))
    return described._replace(
        btf=str(facts.btf) if facts.btf else None,
        description=described.description or f"read from {facts.destination}",
        architecture=facts.architecture.name,
        user_architecture=described.user_architecture or facts.user_architecture.name,
        release=facts.release,
        build_id=facts.build_id.hex() if facts.build_id else None,
        page_size=facts.page_size,
    )


def _with_companions(described: TargetFile, path: Path) -> tuple[TargetFile, dict[Path, bytes]]:
    """A board's configuration and BTF are too large for the file, and go beside it."""
    copies = {}
    if described.config:
        copies[path.with_suffix(".config")] = Path(described.config).read_bytes()
        described = described._replace(config=str(path.with_suffix(".config")))
    if described.btf:
        copies[path.with_suffix(".btf")] = Path(described.btf).read_bytes()
        described = described._replace(btf=str(path.with_suffix(".btf")))
    return described, copies


def _check_named_files(chosen: TargetFile, target: Target) -> None:
    """A file of another build would otherwise be passed over in silence."""
    for option, file, build_id_in in (
        ("--vmlinux", chosen.vmlinux, boot_images.vmlinux_build_id),
        ("--boot-image", chosen.boot_image, boot_images.boot_image_build_id),
        ("--sign-cert", chosen.signing_certificate, None),
    ):
        if file and not os.path.isfile(file):
            message = f"the file of {option} is not there: {file}"
            raise StapyError("missing-target-part", message, hint="check its path")
        if file and build_id_in and build_id_in(Path(file)) not in (None, target.kernel.build_id):
            message = f"{file} is from another build than the rest of the target"
            hint = f"give {option} the file of the same build, or leave it out"
            raise StapyError("mismatched-kernel", message, hint=hint)


def _completed(described: TargetFile, target: Target, reporter: Reporter) -> TargetFile:
    """With what only the tree can tell."""
    kernel = target.kernel
    assert isinstance(kernel, TreeKernel)
    if not (kernel.tree / "scripts/mod/modpost").exists():
        message = f"{kernel.tree} cannot build modules yet: it has no scripts/mod/modpost"
        hint = "run `make scripts prepare` there; in an SDK, after its environment-setup script"
        reporter.warn(Diagnostic("unprepared-kernel-tree", message, hint=hint))
    if kernel.trees_build_id:
        # The target then follows the tree when that is rebuilt, as the board soon will.
        described = described._replace(release=None, build_id=None, config=None, btf=None)
    elif not kernel.build_id:
        message = "there is no vmlinux or boot image to take the kernel's build-id from"
        hint = "add the target with --vmlinux, --boot-image or --from ssh://BOARD"
        reporter.warn(Diagnostic("no-build-id", message, hint=hint))
    if described.tree and not described.boot_image and kernel.boot_image:
        described = described._replace(boot_image=str(kernel.boot_image))
    return described._replace(architecture=target.architecture.name)


def _with_working_tools(
    described: TargetFile, target: Target, chosen: TargetFile, reporter: Reporter
) -> TargetFile:
    """Where a toolchain that was found cannot serve, Debian's is used."""
    prefix = described.cross_compile
    if prefix is not None and toolchains.architecture_of(prefix) is not target.architecture:
        message = f"{prefix}gcc is not a compiler for {target.architecture.name} on this machine"
        if chosen.cross_compile is not None:
            raise StapyError("missing-compiler", message, hint="check the toolchain's prefix")
        usual = default_prefix(target.architecture)
        hint = f"{usual}gcc will be used; name another with --cross-compile"
        reporter.warn(Diagnostic("other-compiler", message, hint=hint))
        described = described._replace(cross_compile=None)
        if target.user_cross_compile == prefix:
            return _with_debians_user_tools(described, target)

    usual, prefix = default_prefix(target.user_architecture), target.user_cross_compile
    if prefix == usual or (
        toolchains.architecture_of(prefix) is target.user_architecture
        and toolchains.has_static_libc(prefix, target.user_flags)
    ):
        return described
    message = f"{prefix}gcc has no static C library for {target.user_architecture.name}"
    hint = f"{usual}gcc will build the runner; a Yocto SDK gets one from libc-staticdev"
    reporter.warn(Diagnostic("other-compiler", message, hint=hint))
    return _with_debians_user_tools(described, target)


def _with_debians_user_tools(described: TargetFile, target: Target) -> TargetFile:
    """That compiler must keep to its own library, whatever the target's sysroot holds."""
    return described._replace(
        user_cross_compile=default_prefix(target.user_architecture),
        user_flags=(),
        user_sysroot="/" if described.sysroot else None,
    )


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)
    except OSError as error:
        raise StapyError(
            "unwritable-targets",
            f"cannot write {path}: {error.strerror}",
            hint="choose another place, with -o or STAPY_TARGETS",
        ) from None


def _exists(path: Path) -> StapyError:
    return StapyError("target-exists", f"{path} exists already", hint="replace it with --force")
