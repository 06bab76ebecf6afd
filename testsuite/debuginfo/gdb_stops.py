"""For gdb: stops a program at many instructions, and saves its stack and gdb's backtrace."""

import json
import random
import re

import gdb

CHUNK = 512
REGISTERS = {
    "arm": [*(f"r{n}" for n in range(13)), "sp", "lr"],
    "aar": [*(f"x{n}" for n in range(31)), "sp"],
    "i38": ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"],
}


def run(command):
    return gdb.execute(command, to_string=True)


def stop():
    frame, frames = gdb.newest_frame(), []
    names = REGISTERS[frame.architecture().name()[:3]]
    mask = (1 << (32 if names[0] == "r0" else 64)) - 1
    registers = [int(frame.read_register(name)) & mask for name in names]
    bottom = int(frame.read_register("sp")) & mask
    while frame:
        if frame.type() == gdb.NORMAL_FRAME:
            frames.append(last := frame)
        frame = frame.older()
    top, memory = int(last.read_register("sp")) & mask, gdb.selected_inferior().read_memory
    stack = {at: bytes(memory(at, CHUNK)).hex() for at in range(bottom & -CHUNK, top, CHUNK)}
    # Where the compiler's own information is wrong, gdb gets nowhere.
    return [(registers, stack, [each.pc() for each in frames])] * (last.name() == "_start")


run("set backtrace past-main on")
run("set backtrace past-entry on")
run("tbreak Py_BytesMain")
run("continue")
files = run("info files")
code = [
    (path or gdb.current_progspace().filename, int(start, 16), int(end, 16))
    for start, end, path in re.findall(r"(0x\w+) - (0x\w+) is \.text(?: in (/.*))?$", files, re.M)
]
chooser, stops = random.Random(1), []
exported = re.findall(r"(?m)^\[ *\d+\] T (0x\w+) _?Py", run("maint print msymbols"))
for address in chooser.sample(sorted(set(exported)), 900):
    gdb.Breakpoint(f"*{address}", temporary=True, internal=True)
run("set breakpoint always-inserted on")
while run("continue") is not None and gdb.selected_inferior().pid and len(stops) < 250:
    run(f"stepi {chooser.randrange(1, 60)}")
    stops += stop()
with open(output, "w") as file:  # noqa: F821
    json.dump([code, stops], file)
