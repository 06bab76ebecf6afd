"""A kernel's modules in one zip file: a third of their size, and each still read on its own."""

import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from stapy.diagnostics import StapyError, did_you_mean
from stapy.targets.kernel import boot_images
from stapy.targets.kernel.search_paths import module_name

BUILT_IN_LIST = "modules.builtin"


def store(archive: zipfile.ZipFile, path: str, content: bytes) -> None:
    """Adds a file to the archive, compressing it unless it is already an .xz file."""
    method = zipfile.ZIP_STORED if path.endswith(".xz") else zipfile.ZIP_DEFLATED
    archive.writestr(path, content, method, compresslevel=1)


def read_modules(path: Path, names: Iterable[str]) -> dict[str, bytes]:
    """The named modules and those they need, in loading order, less any that are built in."""
    with zipfile.ZipFile(path) as archive:
        built_in = set(map(module_name, archive.read(BUILT_IN_LIST).decode().split()))
        return in_loading_order(names, _paths_in(archive), built_in, archive.read)


def in_loading_order(
    names: Iterable[str], paths: Mapping[str, str], built_in: set[str], read: Callable[[str], bytes]
) -> dict[str, bytes]:
    """Returns the unpacked contents of the named modules by name, each after those it needs.

    Built-in modules are left out, and an unknown name raises `unknown-module`.
    """
    modules: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in modules or name in built_in:
            return
        if name not in paths:
            raise StapyError(
                "unknown-module",
                f"the target's kernel has no module named '{name}'",
                hint=did_you_mean(name, paths) or "check the kernel's configuration",
            )
        content = boot_images.decompress_file(read(paths[name]))
        for needed in _dependencies(content):
            add(module_name(needed))
        modules[name] = content

    for name in names:
        add(module_name(name))
    return modules


def module_paths(path: Path) -> dict[str, str]:
    """Where each module is installed under lib/modules/RELEASE, by name."""
    with zipfile.ZipFile(path) as archive:
        return _paths_in(archive)


def _paths_in(archive: zipfile.ZipFile) -> dict[str, str]:
    return {module_name(member): member for member in archive.namelist() if ".ko" in member}


def _dependencies(module: bytes) -> list[str]:
    match = re.search(rb"\0depends=([\w,-]+)\0", module)
    return match[1].decode().split(",") if match else []
