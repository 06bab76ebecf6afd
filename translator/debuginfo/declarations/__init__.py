"""Types without DWARF: from BTF, C headers and type names."""
