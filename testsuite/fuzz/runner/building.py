"""Builds the fuzzers with libFuzzer, ASan and UBSan, and keeps them in the cache."""

import re
import subprocess
from pathlib import Path

from harness.running import Recorder
from stapy.arch.architectures import host_architecture
from stapy.build.cache import Cache, digest, stamp
from stapy.build.tools import LANGUAGE_FLAGS
from stapy.pack.runner import LIBRARIES
from stapy.support.paths import RUNTIME

HERE = Path(__file__).parent
_COMPILER = "/usr/bin/clang-19"
_FLAGS = (
    *LANGUAGE_FLAGS,
    *("-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-O1", "-g1"),
    *("-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"),
    # Each of these keeps the runner's variables where state.ld finds them.
    *("-fno-pie", "-fno-sanitize-address-globals-dead-stripping", "-D_Thread_local="),
)
_PARTS = (
    *(
        "core/values/arithmetic.c",
        "core/maps/chart.c",
        "core/values/format.c",
        "core/maps/histogram.c",
    ),
    *("replay/reader.c", "runner/**/*.c", "stapyrun/pack*.c"),
)
_NOT_READERS = re.compile(r"runner/(user/|main\.|module/(backend|keeper)|files/probed_|input)")


def build_fuzzers(names):
    """The directory that has an executable for each name."""
    libraries = LIBRARIES.fetched(host_architecture(), Recorder())
    found = (path for part in _PARTS for path in sorted(RUNTIME.glob(part)))
    sources = [path for path in found if not _NOT_READERS.match(str(path.relative_to(RUNTIME)))]
    inputs = [*sources, *sorted(RUNTIME.rglob("*.h")), *sorted(HERE.glob("*.*"))]

    def fill(directory):
        def clang(*arguments):
            command = [_COMPILER, *_FLAGS, f"-I{RUNTIME}", f"-isystem{libraries}/include"]
            subprocess.run([*command, *arguments], cwd=directory, check=True)

        clang("-c", *sources)
        objects = [f"{source.stem}.o" for source in sources]
        subprocess.run(["ar", "rcs", "runner.a", *objects], cwd=directory, check=True)
        archives = ["runner.a", *(libraries / name for name in LIBRARIES.archives)]
        linking = ["-no-pie", "-fuse-ld=lld", "-Wl,--gc-sections", "-T", HERE / "state.ld"]
        for name in names:
            own = [HERE / "harness.c", HERE / f"{name}.c"]
            clang(*own, *archives, *linking, *_wrapping(own), "-o", name)

    key = digest(names, stamp(Path(_COMPILER)), *(path.read_bytes() for path in inputs))
    return Cache(Recorder()).entry(f"fuzzers-{key}", fill)


def _wrapping(sources):
    text = "".join(source.read_text() for source in sources)
    return [f"-Wl,--wrap={name}" for name in re.findall(r"__wrap_(\w+)\(", text)]
