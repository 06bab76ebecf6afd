"""Where Buildroot and Yocto keep the kernel, the toolchain and the root file system."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.targets.added.target_file import TargetFile
from stapy.targets.kernel.search_paths import IMAGE_NAMES, installed_tree
from stapy.targets.kernel.toolchains import recorded_prefix

# Those that choose the processor and the ABI. The rest of a distribution's flags are its taste.
_ABI_FLAG = re.compile(r"-m.+|-D_(TIME_BITS|FILE_OFFSET_BITS)=64")


def describe(path: Path) -> TargetFile:
    """Describes the target that a build directory or an SDK's environment-setup file implies."""
    path = path.resolve()
    if path.is_file() and path.name.startswith("environment-setup-"):
        return _yocto_sdk(path)
    if not path.is_dir():
        raise _unrecognised(f"{path} is not a directory")
    if _is_kernel_tree(path):
        return _tree_with_its_neighbours(path)
    for output in (path, path / "output"):
        if _is_buildroot_output(output):
            return _buildroot(output, _buildroot_kernel(output))
    if scripts := sorted(path.glob("environment-setup-*")):
        # A multilib SDK has another for its 32-bit programs.
        main = [script for script in scripts if "mllib" not in script.name] or scripts
        return _yocto_sdk(_only(main, "environment-setup file", path))
    for temporary in (path, *sorted(path.glob("tmp*"))):
        if _is_yocto_temporary(temporary):
            return _yocto_build(temporary, _yocto_kernel(temporary))
    raise _unrecognised(
        f"{path} is not a kernel tree, a Buildroot output directory, "
        "or a Yocto SDK or build directory"
    )


def _is_kernel_tree(path: Path) -> bool:
    """Built or not. Buildroot has a .config and a Makefile too."""
    signs = ("Kbuild", "Module.symvers", "include/generated/utsrelease.h", "source/Kbuild")
    return any((path / sign).exists() for sign in signs)


def _tree_with_its_neighbours(tree: Path) -> TargetFile:
    if tree.parent.name == "build" and _is_buildroot_output(tree.parent.parent):
        return _buildroot(tree.parent.parent, tree)
    if temporary := next(filter(_is_yocto_temporary, tree.parents[:5]), None):
        return _yocto_build(temporary, tree)
    return TargetFile(tree=str(tree), cross_compile=recorded_prefix(tree))


def _is_buildroot_output(path: Path) -> bool:
    return all((path / name).is_dir() for name in ("build", "host", "target"))


def _buildroot_kernel(output: Path) -> Path:
    """A change of version leaves the old kernel's directory behind."""
    trees = _built_trees(output.glob("build/linux-*"))
    configuration = _text(output / ".config") or _text(output.parent / ".config")
    if version := re.search(r'(?m)^BR2_LINUX_KERNEL_VERSION="(.+)"', configuration):
        name = "linux-" + re.sub("[/: ]", "_", version[1])
        trees = [tree for tree in trees if tree.name == name] or trees
    return _only(trees, "built kernel with Module.symvers", output / "build")


def _buildroot(output: Path, tree: Path) -> TargetFile:
    """The wrapper that stands for gcc knows the processor and the sysroot."""
    compilers = [*output.glob("host/bin/*-gcc")] or [*output.glob("host/usr/bin/*-gcc")]
    # There is a short alias too, and perhaps a bare-metal compiler for firmware.
    for_linux = [str(compiler) for compiler in compilers if "linux" in compiler.name]
    prefix = max(sorted(for_linux), key=len).removesuffix("gcc") if for_linux else None
    return TargetFile(
        description="Buildroot",
        tree=str(tree),
        sysroot=str(output / "target"),
        cross_compile=prefix,
    )


def _yocto_sdk(script: Path) -> TargetFile:
    """The script is read, not run. Only the last parts of its paths count, as the SDK may move."""
    sysroots, settings = script.parent / "sysroots", _exports(script)
    sysroot = sysroots / os.path.basename(settings.get("SDKTARGETSYSROOT", "").rstrip("/"))
    compiler, flags = _compiler(settings)
    found = sorted(sysroots.glob(f"*/usr/bin/*/{compiler}")) if compiler else []
    if sysroot == sysroots or not sysroot.is_dir() or not found:
        raise _unrecognised(f"{script} does not lead to a compiler and a sysroot in {sysroots}")

    places = [*sysroot.glob("lib/modules/*"), *sysroot.glob("usr/lib/modules/*")]
    trees = filter(None, (installed_tree(place.name, [sysroot]) for place in places))
    if not (kernels := _built_trees([*trees, sysroot / "usr/src/kernel"])):
        raise StapyError(
            "missing-kernel-tree",
            f"the SDK in {script.parent} has no kernel headers",
            hint='build it with TOOLCHAIN_TARGET_TASK:append = " kernel-devsrc", or add the '
            "Yocto build directory instead",
        )
    return TargetFile(
        description="Yocto SDK",
        tree=str(_only(kernels, "kernel", sysroot)),
        sysroot=str(sysroot),
        cross_compile=str(found[0]).removesuffix("gcc"),
        user_flags=flags,
        user_sysroot=str(sysroot),
    )


def _is_yocto_temporary(path: Path) -> bool:
    return (path / "work-shared").is_dir() and (path / "work").is_dir()


def _yocto_kernel(temporary: Path) -> Path:
    """The recipe's own build directory has vmlinux. The shared one outlasts rm_work."""
    recipes = [*temporary.glob("work/*/linux*/*/*build")]
    shared = temporary.glob("work-shared/*/kernel-build-artifacts")
    return _only(_built_trees(recipes) or _built_trees(shared), "built kernel", temporary)


def _yocto_build(temporary: Path, tree: Path) -> TargetFile:
    work, image = temporary / "work", None
    if tree.is_relative_to(work):
        machine_work, recipes = tree.parents[2], [tree.parent]
    else:
        machine = tree.parent.name
        machine_work = next(work.glob(f"{machine.replace('-', '_')}-*"), work / machine)
        recipes = sorted(machine_work.glob("make-mod-scripts/*"))
        deployed = (temporary / "deploy/images" / machine / name for name in IMAGE_NAMES)
        image = next(filter(os.path.isfile, deployed), None)
    pattern = "recipe-sysroot-native/usr/bin/*-linux*/*-gcc"
    compilers = [str(path) for recipe in recipes for path in sorted(recipe.glob(pattern))]
    roots = sorted(machine_work.glob("*/*/rootfs"), key=os.path.getmtime)
    roots = [root for root in roots if "initramfs" not in root.parts[-3]]
    described = TargetFile(
        description="Yocto",
        tree=str(tree),
        boot_image=str(image) if image else None,
        sysroot=str(roots[-1]) if roots else None,
        cross_compile=compilers[0].removesuffix("gcc") if compilers else None,
    )
    return _with_busybox_toolchain(described, work) if compilers else described


def _with_busybox_toolchain(described: TargetFile, work: Path) -> TargetFile:
    """A kernel's recipe has no C library, but nearly every image has BusyBox, whose recipe has."""
    name = os.path.basename(f"{described.cross_compile}gcc")
    found = {}
    for recipe in sorted(work.glob("*/busybox/*"), key=os.path.getmtime):
        compiler, flags = _compiler(_exports(recipe / "temp/run.do_compile"))
        if compiler == name:
            for program in recipe.glob(f"recipe-sysroot-native/usr/bin/*/{name}"):
                found[flags] = described._replace(
                    user_cross_compile=str(program).removesuffix("gcc"),
                    user_flags=flags,
                    user_sysroot=str(recipe / "recipe-sysroot"),
                )
    # With several tunes there is no telling which suits this machine.
    return found.popitem()[1] if len(found) == 1 else described


def _exports(script: Path) -> dict[str, str]:
    lines = re.findall(r"(?m)^export (\w+)=(.*)", _text(script))
    return {name: value.strip().strip('"') for name, value in lines}


def _compiler(settings: dict[str, str]) -> tuple[str, tuple[str, ...]]:
    """The name of gcc in $CC, and the flags that it cannot do without."""
    words = []
    with suppress(ValueError):
        words = shlex.split(settings.get("CC", ""))
    name = next((word for word in words if re.fullmatch(r"[\w.-]+-gcc", word)), "")
    return name, tuple(filter(_ABI_FLAG.fullmatch, words))


def _built_trees(directories: Iterable[Path]) -> list[Path]:
    built = (each for each in directories if (each / "Module.symvers").is_file())
    return sorted({each.resolve() for each in built if (each / ".config").is_file()})


def _only(candidates: list[Path], what: str, where: Path) -> Path:
    if not candidates:
        hint = "build the kernel first, with CONFIG_MODULES=y"
        raise StapyError("missing-kernel-tree", f"there is no {what} in {where}", hint=hint)
    if len(candidates) > 1:
        raise StapyError(
            "ambiguous-layout",
            "\n  ".join([f"there is more than one {what} in {where}:", *map(str, candidates)]),
            hint="name the one that you mean, in the place of that directory",
        )
    return candidates[0]


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return ""


def _unrecognised(message: str) -> StapyError:
    hint = "give the directory in which the kernel was built, its .deb files, or --from ssh://BOARD"
    return StapyError("unknown-layout", message, hint=hint)
