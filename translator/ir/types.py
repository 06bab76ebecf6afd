"""The types of a script's values."""

from enum import Enum


class Type(Enum):
    """The type of a value in the IR. `VOID` stands for no value."""

    LONG = "long"
    STRING = "string"
    AGGREGATE = "aggregate"
    """Only of globals, and of the elements of arrays."""
    BLOB = "blob"
    """Binary data on its way to a format: memory for %m, or a histogram."""
    VOID = "void"

    def __str__(self) -> str:
        return self.value


def wrap(value: int) -> int:
    """`value` as a script holds it: in 64 bits, two's complement."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)
