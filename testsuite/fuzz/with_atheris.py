"""Runs one fuzzer of Python under atheris. Usage: python -m fuzz.with_atheris NAME [FLAG]..."""

import pkgutil
import sys
from importlib import import_module
from random import Random

import atheris

from fuzz import mutation

# Coverage slows code down many times, so it is taken only where each fuzzer is meant to search.
_WATCHED = {
    "syntax": ("syntax",),
    "script": ("elaborate", "ir"),
    "operand": ("debuginfo.scopes.mark_operands", "debuginfo.model.locations"),
    "dwarf": (
        "debuginfo.dwarf.expressions",
        "debuginfo.dwarf.stack_machine",
        "debuginfo.model.locations",
    ),
    "elf": (
        "elf.file",
        "debuginfo.dwarf.call_frames",
        "debuginfo.dwarf.line_program",
        "elf.usdt_notes",
    ),
    "btf": (
        "debuginfo.declarations.btf",
        "debuginfo.scopes.data",
        "debuginfo.scopes.pretty",
        "debuginfo.model.locations",
    ),
}


def watch(name):
    module = import_module(name)
    for inner in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}."):
        watch(inner.name)
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    for holder in (module, *classes):
        for function in vars(holder).values():
            if hasattr(function, "__code__") and function.__module__ == name:
                atheris.instrument_func(function)


def main(name, *flags):
    sys.setrecursionlimit(100_000)
    fuzzer = import_module(f"fuzz.translator.{name}")
    seeds, mutated = list(fuzzer.seeds()), getattr(fuzzer, "mutated", mutation.mutated)
    for part in _WATCHED[name]:
        watch(f"stapy.{part}")

    def mutate(data, largest, seed):
        if seed % 2:
            return atheris.Mutate(data, largest)
        return mutated(data, seeds, Random(seed))[:largest]

    atheris.Setup([name, *flags], fuzzer.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
