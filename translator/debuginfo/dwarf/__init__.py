"""Decoding DWARF, and checking its claims against the machine code."""
