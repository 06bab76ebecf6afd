"""The guest instructions of a program's call that has probes on its entry and its return."""

import argparse

from benchmarks.rig import STAPY_RUNTIMES, Rig, figure, print_table, rig_for, run
from harness.running import AMD64, ARM64, build
from stapy.run.qemu import Guest

FUNCTIONS = ("leaf", "framed", "tail", "indirect")
CALLS = 20001
_ENTRY = "probe process(@1).function(@2) { entries <<< 1 }"
_RETURN = "probe process(@1).function(@2).return { returns <<< %s }"
SCRIPTS = {
    "entry and return": _ENTRY + _RETURN % "$return",
    "return with `@entry`": _RETURN % "$return - @entry($number)",
    "return alone": _RETURN % "$return",
}


def measure(rig: Rig, guest: Guest, runtime: str, script: str, function: str) -> int:
    program = rig.program("callee")
    text = f"global entries, returns {SCRIPTS[script]} probe end {{ println(@count(returns)) }}"
    where = ("--target", rig.target.name, "--vm", f"--runtime={runtime}", "-w")
    command, files = build(*where, "-c", f"{program} {function}", "-e", text, program, function)
    result = run(guest, '"$@"', *command, files=files)
    if str(CALLS).encode() not in result.stdout.split():
        raise RuntimeError(f"returns of {function} were missed: {result}")
    return figure("per call", result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=[AMD64, ARM64])
    parser.add_argument("--runtimes", nargs="+", default=STAPY_RUNTIMES.values())
    options = parser.parse_args()
    for target in options.targets:
        with rig_for(target) as rig, rig.guest() as guest:
            rows = (
                [
                    f"{runtime}, {script}",
                    *(measure(rig, guest, runtime, script, f) for f in FUNCTIONS),
                ]
                for runtime in options.runtimes
                for script in SCRIPTS
            )
            print_table([target, *(f"`{name}`" for name in FUNCTIONS)], rows)


if __name__ == "__main__":
    main()
