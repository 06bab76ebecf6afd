"""Cross-compiles the programs that tests probe."""

import subprocess
from pathlib import Path

from harness.cases import CASES
from harness.running import Recorder
from stapy.targets.select import select_target


class Programs:
    def __init__(self, directory):
        self._directory = directory
        self._built = {}
        self.include = directory / "include"
        self.arm_mode = "-mthumb"
        # The cross compilers do not see these two, and must see nothing else of the host's.
        (directory / "include/sys").mkdir(parents=True)
        for name in ("sdt.h", "sdt-config.h"):
            include = Path("/usr/include")
            found = next(iter([*include.glob(f"*/sys/{name}"), *include.glob(f"sys/{name}")]))
            (directory / "include/sys" / name).symlink_to(found)

    def build(self, target_name, source, *flags):
        """With -O2 -g, and on 32-bit ARM in `arm_mode`. `source` is relative to cases/probes."""
        target = select_target(Recorder(), name=target_name)
        if target.user_architecture.has_thumb:
            flags = (self.arm_mode, *flags)
        key = (target_name, source, flags)
        if key not in self._built:
            suffix = ".so" if "-shared" in flags else ""
            output = self._directory / str(len(self._built)) / (Path(source).stem + suffix)
            output.parent.mkdir(exist_ok=True)
            driver = "g++" if Path(source).suffix == ".cc" else "gcc"
            compiler = [target.user_cross_compile + driver, "-O2", "-g", *flags]
            paths = [f"-I{self.include}", CASES / "probes" / source, "-o", output]
            subprocess.run([*compiler, *paths], check=True)
            self._built[key] = output
        return self._built[key]

    def arguments_for(self, case, target, *flags):
        """stapy's arguments for a case of cases/probes."""
        source, *own_flags = case.words("program", "shop.c")
        program = self.build(target, source, *own_flags, *flags)
        plugin = self.build(target, "plugin.c", "-shared", "-fPIC")
        command = case.directives.get("command", ["{program} {plugin}"])[0]
        return [
            *case.words("options"),
            *("--vm-file", program, "--vm-file", plugin),
            *("-c", command.format(program=program, plugin=plugin)),
            *(case.script, program, plugin),
        ]
