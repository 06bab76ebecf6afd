"""What the tests of samples, files, packets and input share."""

from harness.running import AMD64, ARM64_16K, ARMV7, build, in_full_run

RUNTIMES = ("kernel", "bpf")
TARGETS = [AMD64, in_full_run(ARMV7), in_full_run(ARM64_16K)]
"""Linux 6.1, 5.10 and 6.12."""


def built_for(target, runtime, *arguments):
    return build(f"--runtime={runtime}", "--target", target, "--vm", *arguments)


def output_of(result):
    assert result.status == 0, result.stderr.decode()
    return result.stdout.decode()


def numbers_in(result):
    """Of output that is lines of a name and a number."""
    lines = (line.rpartition(" ") for line in output_of(result).splitlines())
    return {name: int(number) for name, _, number in lines}
