"""DWARF's stack machine on plain numbers, as the standard has it, to compare expressions with."""

import operator


class UndefinedError(Exception):
    """The standard gives no value, or the expression is beyond this model."""


_UNSIGNED = {
    "plus": operator.add,
    "minus": operator.sub,
    "mul": operator.mul,
    "mod": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
}
_SIGNED = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "shra": operator.rshift,
    "div": lambda left, right: abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1),
}
_UNARY = {"neg": operator.neg, "not": operator.invert, "abs": abs}


def run(operations, machine, process):
    try:
        return _run(operations, machine, process)
    except (IndexError, ZeroDivisionError):
        raise UndefinedError from None


def _run(operations, machine, process):
    bits = 8 * machine.word_size

    def signed(word):
        return word - (word >> bits - 1 << bits)

    stack, at = [], 0
    while at < len(operations):
        name, arguments = operations[at]
        at += 1
        if name in ("shl", "shr", "shra") and stack[-1] >= bits:
            raise UndefinedError
        if name in _UNSIGNED:
            stack.append(_UNSIGNED[name](stack.pop(-2), stack.pop()))
        elif name in _SIGNED:
            stack.append(int(_SIGNED[name](signed(stack.pop(-2)), signed(stack.pop()))))
        elif name in _UNARY:
            stack.append(_UNARY[name](signed(stack.pop())))
        elif name in ("jump", "jump_if"):
            at = arguments[0] if name == "jump" or stack.pop() else at
        else:
            _move(name, arguments, stack, machine, process)
        stack = [word % 2**bits for word in stack]
    return stack[-1]


def _move(name, arguments, stack, machine, process):
    if name in ("dup", "over", "pick"):
        stack.append(stack[-1 - {"dup": 0, "over": 1}.get(name, *arguments[:1])])
    elif name == "drop":
        stack.pop()
    elif name == "swap":
        stack[-2:] = stack[-1], stack[-2]
    elif name == "rot":
        stack[-3:] = stack[-1], stack[-3], stack[-2]
    elif name == "plus_uconst":
        stack[-1] += arguments[0]
    elif name in ("deref", "deref_size"):
        stack.append(process.load(stack.pop(), *arguments or [machine.word_size]))
    elif name.startswith("lit"):
        stack.append(int(name[3:]))
    elif name.startswith("const") and name[-1] in "us":
        stack.append(arguments[0])
    elif name.startswith("breg") and name != "bregx":
        stack.append(process.registers[machine.dwarf_registers[int(name[4:])]] + arguments[0])
    else:
        raise UndefinedError
