"""The events that tracefs would list, read from the data of a kernel or a module.

A `struct trace_event_call` starts with an empty list, and pointers to its class and to its
tracepoint. Those two start with the names of the system and of the event.
"""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice, pairwise

from stapy.elf.file import ElfFile, occurrences

_NAME = re.compile(rb"([A-Za-z0-9_][\w-]{0,127})\0")
_LONGEST_NAME = 129
# The kind of arm64's relocations, which it applies to itself as it boots.
_RELATIVE = struct.pack("<Q", 1027)
_KERNEL_HALF = 1 << 63
# A class has an empty list of fields, after some pointers to functions.
_WORDS_OF_CLASS = 10
# Where `print_fmt` may be, since `struct trace_event` has changed its size.
_PLACES_OF_FORMAT = range(7, 12)


def systems_in_module(file: ElfFile) -> dict[str, str]:
    """Returns the system of each of a module's trace events, by the event's name."""
    calls = _words(bytes(file.contents("_ftrace_events")), file.word_size)
    return _systems(calls, file.code, file.word_size)


def systems_in_kernel(image: bytes, word_size: int) -> dict[str, str]:
    """Returns the system of each of a kernel's trace events, by the event's name.

    `image` is the unpacked kernel. It needs no symbols, and not even an ELF header.
    """
    image = _relocated(image) if word_size == 8 else image
    words = _words(image, word_size)
    # An empty list points to itself twice, which shows where the image was linked.
    pairs = enumerate(pairwise(words))
    bases = {n: one - n * word_size for n, (one, other) in pairs if one == other != 0}
    counts = Counter(bases.values()).most_common(1)
    base = counts[0][0] if counts else 0
    lists = (words[n] for n, each in bases.items() if each == base)
    classes = {at - n * word_size for at in lists for n in range(4, _WORDS_OF_CLASS)}
    calls = (
        base + word_size * n
        for n, word in enumerate(islice(words, 2, None))
        if word in classes and not words[n] and not words[n + 1]
    )

    def read(address: int, size: int) -> bytes:
        return image[address - base : address - base + size] if address >= base else b""

    def has_format(call: int) -> bool:
        """Tells an event from an array of sysfs attributes, which lead to names too."""
        first = (call - base) // word_size
        members = words[first + _PLACES_OF_FORMAT.start : first + _PLACES_OF_FORMAT.stop]
        return any(read(each, 1) == b'"' for each in members)

    return _systems(filter(has_format, calls), read, word_size)


def _systems(
    calls: Iterable[int], read: Callable[[int, int], bytes], word_size: int
) -> dict[str, str]:
    def pointer(address: int) -> int:
        return int.from_bytes(read(address, word_size), "little")

    def name_in(member: int) -> str:
        found = _NAME.match(read(pointer(pointer(member)), _LONGEST_NAME))
        return found[1].decode() if found else ""

    events = ((name_in(at + 3 * word_size), name_in(at + 2 * word_size)) for at in calls)
    return {name: system for name, system in events if name and system}


def _words(data: bytes, size: int) -> memoryview[int]:
    whole = memoryview(data)[: len(data) // size * size]
    return whole.cast("Q") if size == 8 else whole.cast("I")


def _relocated(image: bytes) -> bytes:
    places = (
        at for at in occurrences(image, _RELATIVE) if at % 8 == 0 and 0 < at < len(image) - 16
    )
    rows = [struct.unpack_from("<Q8xQ", image, at - 8) for at in places]
    rows = [row for row in rows if min(row) >= _KERNEL_HALF]
    if not rows:
        return image
    # Something always points to the kernel's first byte, and the rest is within its size.
    lowest = min(at for at, _ in rows) - len(image)
    base, data = min(value for _, value in rows if value >= lowest), bytearray(image)
    for at, value in rows:
        if 0 <= at - base <= len(data) - 8:
            struct.pack_into("<Q", data, at - base, value)
    return bytes(data)
