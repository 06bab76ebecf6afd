"""How large a script may be. Every limit is far above what a written script needs."""

SOURCE_BYTES = 8 * 1024 * 1024
"""The size of one file."""

TREE_DEPTH = 1000
"""Levels of brackets, and of the tree: each link of `a + b + ...` or `else if` is a level."""

MACRO_DEPTH = 100
"""Macro calls within macro calls."""

EXPANDED_TOKENS = 500_000
"""The tokens that macros give in one file, and likewise those that `$1` and the like give."""

BRACE_POINTS = 10_000
"""The probe points that one list of them stands for once its braces are expanded."""

POINT_COMPONENTS = 100
"""The dotted parts of one probe point."""

ARRAY_SIZE = 2**31 - 1
"""The declared size of an array."""
