"""What is where in a scratch area: see runtime/bpf/scratch.h."""

from __future__ import annotations

FRAME_AT = 536
_TEXT_HEADER = _BATCH_HEADER = 8
_ORIGIN_RECORD = 32
# An access at a masked offset may go on for two lengths, and then for a few words or slots.
_SLACK = 640


def padded(length: int) -> int:
    """The bytes of a string of this length, with its NULs."""
    return (length | 7) + 1


def text_size(length: int) -> int:
    """The room for a string in a scratch area."""
    return _TEXT_HEADER + padded(length) + 8


def power_of_two(least: int) -> int:
    """The smallest power of two that is at least `least`."""
    return 1 << max(least - 1, 0).bit_length()


class Space:
    """Lays out a scratch area: the frame, then the regions, the literals and the staged records."""

    def __init__(self) -> None:
        self.frame_end = FRAME_AT
        self.literals = bytearray()
        self.longest = 0
        """The greatest length of any string or blob."""
        self.staging = 0
        self._literals: dict[bytes, int] = {}
        self._regions: dict[str, int] = {}
        self._named_literals: dict[str, int] = {}

    def data(self, content: bytes) -> int:
        """Adds bytes to the literals, once, and returns their offset there."""
        if content not in self._literals:
            self._literals[content] = len(self.literals)
            self.literals += content + bytes(-len(content) % 8)
        return self._literals[content]

    def string(self, text: bytes) -> int:
        """Adds a string with its length to the literals, and returns its offset there."""
        return self.data(len(text).to_bytes(_TEXT_HEADER, "little") + text + b"\0")

    def name_data(self, name: str, content: bytes) -> None:
        """Adds bytes to the literals, for the runtime to find at SP_name_AT."""
        self._named_literals[name] = self.data(content)

    def reserve(self, name: str, size: int) -> None:
        """Has the region SP_name_AT hold at least this much."""
        self._regions[name] = max(self._regions.get(name, 0), size + -size % 8)

    def constants(self) -> dict[str, int]:
        """The layout, by the names that the runtime knows it by."""
        layout, end = {"FRAME_AT": FRAME_AT}, self.frame_end
        for name, size in (*self._regions.items(), ("LITERALS", len(self.literals))):
            layout[name + "_AT"] = end
            end += size
        for name, offset in self._named_literals.items():
            layout[name + "_AT"] = layout["LITERALS_AT"] + offset
        end += _ORIGIN_RECORD

        lengths, offsets = power_of_two(self.longest + 1), power_of_two(end + 2 * _BATCH_HEADER)
        staging = power_of_two(self.staging + 1)
        return layout | {
            "STAGING_AT": end,
            "STAGING_MASK": staging - 1,
            "LENGTH_MASK": lengths - 1,
            "OFFSET_MASK": offsets - 1,
            "SCRATCH_SIZE": max(offsets, end + staging) + 2 * lengths + _SLACK,
        }
