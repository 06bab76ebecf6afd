def squares(limit):
    yield from (number * number for number in range(limit))


def depth(levels):
    """Recursion through C, far deeper than the 64 calls that the kernel's return probes follow."""
    return levels and 1 + sum(map(depth, [levels - 1]))


print(sorted({f"{square:03}": square for square in squares(9)}, reverse=True), depth(80))
try:
    print(2**100 / 0)
except ZeroDivisionError as error:
    print(error)
raise SystemExit(3)
