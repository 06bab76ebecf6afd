"""DWARF, read lazily, behind one model of types and locations.

From the outside in:

    scope, data          what a handler can see from a site; they yield the recipes of `values`
    pretty, whereabouts  a value as text, and the lines that have a variable
    program              one file: its `functions`, `separate` debug file and `cache`
    types, places        the model, which knows nothing of DWARF; `conventions` fills in for it
    statements, calls, callers, merging, unsafe, module_layout
                         the places in its code that can be probed
    dwarf_*, unit_code, global_variables, expressions, lines, frames
                         DWARF, put into the model's terms
    stale_slots, frame_accesses
                         what the machine code says of the variables on the stack
    dwarf, address_lists decode single entries, and the lists that they point to
    search, skim         find, in the raw bytes, the few entries that are worth decoding
"""
