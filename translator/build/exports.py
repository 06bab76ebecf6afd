"""What a kernel exports to modules, from its Module.symvers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stapy.diagnostics import StapyError, did_you_mean
from stapy.targets.target import Kernel

VERSION_SIZE = 64
"""The size of the kernel's `struct modversion_info`: a `long` for the CRC, then the name."""

_OPTIONS = {
    r"(un)?register_kprobes?": "CONFIG_KPROBES",
    r"(un)?register_kretprobes?": "CONFIG_KRETPROBES",
    r"uprobe_(un)?register\w*": "CONFIG_UPROBES",
    r"tracepoint_probe_(un)?register|for_each_kernel_tracepoint": "CONFIG_TRACEPOINTS",
    r"perf_event_(create_kernel_counter|release_kernel)": "CONFIG_PERF_EVENTS",
    r"(un)?register_(wide|user)_hw_breakpoint": "CONFIG_HAVE_HW_BREAKPOINT",
}
"""The option that brings each function. Without it the headers often hold a stub that fails."""
_OPTIONS_OF_PARTS = {
    "module/main.c": ("CONFIG_PROC_FS", "a file in /proc, as every script does"),
    "module/counters.c": ("CONFIG_PERF_EVENTS", "perf events"),
    "module/events/samples.c": ("CONFIG_PERF_EVENTS", "perf events"),
    "module/events/watchpoints.c": ("CONFIG_HAVE_HW_BREAKPOINT", "watchpoints"),
    "module/probes/modules.c": ("CONFIG_KALLSYMS", "the kernel's symbols"),
    "module/events/netfilter.c": ("CONFIG_NETFILTER", "netfilter"),
    "module/events/trace_modules.c": ("CONFIG_TRACEPOINTS", "tracepoints"),
}
"""For parts of the runtime that use members, not functions, which an option brings."""
_SELECTED_BY = {
    "CONFIG_KRETPROBES": "CONFIG_KPROBES",
    "CONFIG_UPROBES": "CONFIG_UPROBE_EVENTS",
    "CONFIG_TRACEPOINTS": "CONFIG_ENABLE_DEFAULT_TRACERS",
    "CONFIG_HAVE_HW_BREAKPOINT": "CONFIG_PERF_EVENTS",
}
"""For options that have no prompt of their own."""


class Export(NamedTuple):
    """A symbol that the kernel exports, with the CRC that versions it."""

    crc: int
    is_plain: bool
    """In vmlinux and in no namespace, so that a module can use it without declaring anything."""


class Exports:
    """Looks up a kernel's exported symbols, and explains why one is missing."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        try:
            self.text = (kernel.tree / "Module.symvers").read_bytes()
        except FileNotFoundError:
            raise StapyError(
                "unbuilt-kernel-tree",
                f"{kernel.tree} has no Module.symvers, so its kernel has not been built",
                hint="run `make` there; `make modules_prepare` is not enough",
            ) from None
        self._found: dict[str, Export | None] = {}

    def find(self, symbol: str) -> Export | None:
        if symbol not in self._found:
            self._found[symbol] = self._search(symbol.encode("utf-8", "surrogateescape"))
        return self._found[symbol]

    def _search(self, symbol: bytes) -> Export | None:
        # Parsing every line would take as long as compiling the script.
        position = 0
        while (position := self.text.find(b"\t%s\t" % symbol, position + 1)) >= 0:
            start = self.text.rfind(b"\n", 0, position) + 1
            crc, name, *rest = self.text[start : self.text.find(b"\n", position)].split()
            if name == symbol:
                owners = [field for field in rest if not field.startswith(b"EXPORT_")]
                return Export(int(crc, 16), is_plain=owners == [b"vmlinux"])
        return None

    def versions(self, symbols: Iterable[str], word_size: int) -> bytes:
        """The `__versions` section of a module that imports `symbols`."""
        return b"".join(
            export.crc.to_bytes(word_size, "little")
            + symbol.encode().ljust(VERSION_SIZE - word_size, b"\0")
            for symbol in sorted({*symbols, "module_layout"})
            if (export := self.find(symbol))
        )

    def check_options(self, source: bytes) -> None:
        """Refuse a part of the runtime that calls a function which is configured out."""
        for lack in self.missing_options(source):
            raise lack

    def missing_options(self, source: bytes) -> Iterator[StapyError]:
        """Yields an error for each option that is not set and whose functions `source` calls."""
        for functions, option in _OPTIONS.items():
            if option not in self._kernel.config:
                code = re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", source.decode("latin-1"))
                if call := re.search(rf"\b({functions})\(", code):
                    yield self._configured_out(f"'{call[1]}'", option)

    def missing_for_part(self, part: str) -> Iterator[StapyError]:
        """Yields an error if a file of the runtime needs an option that is not set."""
        option, need = _OPTIONS_OF_PARTS.get(part, ("", ""))
        if option and option not in self._kernel.config:
            yield self._configured_out(need, option)

    def not_exported(self, symbol: str, *, by_embedded_c: bool) -> StapyError:
        """Returns the error for a symbol that is not exported, with its likeliest cause."""
        for functions, option in _OPTIONS.items():
            if re.fullmatch(functions, symbol) and option not in self._kernel.config:
                return self._configured_out(f"'{symbol}'", option)
        if "CONFIG_TRIM_UNUSED_KSYMS" in self._kernel.config:
            hint = "build the kernel without CONFIG_TRIM_UNUSED_KSYMS, which removes exports"
        elif re.fullmatch(r"__aeabi_u?ldivmod|__u?(div|mod)di3", symbol):
            hint = "a 32-bit kernel cannot divide 64-bit numbers with / or %: use div64_s64()"
        elif by_embedded_c:
            names = re.findall(r"(?m)^\S+\t(\S+)", self.text.decode("latin-1"))
            hint = did_you_mean(symbol, names) or "use only symbols that Module.symvers lists"
        else:
            hint = "stapy's runtime needs it: please report this, with the kernel's .config"
        return StapyError(
            "undefined-symbol",
            f"{'the embedded C' if by_embedded_c else 'the script'} needs '{symbol}', "
            f"which kernel {self._kernel.release} does not export",
            hint=hint,
        )

    def _configured_out(self, need: str, option: str) -> StapyError:
        return StapyError(
            "undefined-symbol",
            f"the script needs {need}, but kernel {self._kernel.release} "
            f"was built without {option}",
            hint=f"build the kernel with {_SELECTED_BY.get(option, option)}=y",
        )
