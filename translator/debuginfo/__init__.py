"""Debug information, read lazily, behind one model of types and locations.

Each line uses only those below it:

    scopes/                        what a handler can read at a site
    code/, unwind/, declarations/  analyses of a whole file, and types without DWARF
    binary                         one file, with its `debug_files` and its `merging` of functions
    dwarf/                         DWARF, put into the model's terms
    processors/                    each processor's machine code
    model/                         functions, types and values, which know nothing of DWARF
"""
