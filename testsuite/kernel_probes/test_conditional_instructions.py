"""On ARMv7 the kernel fires a probe only if its instruction's condition holds."""

import pytest

from harness.cases import CASES
from harness.debuginfo import build, tool
from harness.running import ARMV7, Recorder, elaborate

RUNTIMES = pytest.mark.parametrize("runtime", ["kernel", "bpf"])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("conditions") / "conditions"
    return build(output, "arm", "-O1", "-marm", CASES / "sources/conditions.c")


@pytest.fixture(scope="module")
def labels(program):
    rows = map(str.split, tool("arm", "nm", "--defined-only", program).splitlines())
    return {name: f"0x{address}" for address, _, name in rows}


@RUNTIMES
def test_each_pass_fires_once(runtime, guests, program, labels):
    everywhere = ("after_comparison", "among_conditions", "before_plain_code", "branch", "at_join")
    points = {name: f"instruction({labels[name]})" for name in (*everywhere, "leaving")}
    points |= {name: f"statement({labels[name]})" for name in ("before_join", "between_joins")}
    points["taken"] = f"instruction({labels['branch']}).executed"
    script = "".join(
        f'probe process(@1).{point} {{ printf("{name} %d\\n", @uregister(0)) }}\n'
        for name, point in points.items()
    )
    result = guests.run(ARMV7, "-g", "-e", script, "-c", program, program, runtime=runtime)
    assert (result.status, result.stderr) == (0, b"")
    numbers = {name: [] for name in points}
    for name, number in map(str.split, result.stdout.decode().splitlines()):
        numbers[name].append(int(number))
    assert numbers == {
        **{name: [0, 1, 2, 3, 4] for name in (*everywhere, "leaving", "between_joins")},
        "before_join": [0, 2, 4],
        "taken": [1, 3],
    }


def test_an_instruction_is_never_shown_with_earlier_registers(program, labels):
    recorder = Recorder()
    script = f'probe process("{program}").instruction({labels["before_join"]}) {{ print(1) }}'
    elaborate("--target", ARMV7, "--runtime=bpf", "-e", script, reporter=recorder)
    assert [each.code for each in recorder.warnings] == ["conditional-instruction"]


@RUNTIMES
def test_an_inlined_copy_in_the_kernel(runtime, guests, tmp_path):
    source = tmp_path / "reader.c"
    source.write_text(
        "#include <unistd.h>\n"
        "int main(void) { char byte; pread(99, &byte, 1, 4242); pread(99, &byte, 1, -7); }"
    )
    reader = build(tmp_path / "reader", "arm", "-static", "-w", source)
    script = 'probe kernel.function("ksys_pread64") { if ($fd == 99) println($pos) }'
    result = guests.run(ARMV7, "-e", script, "-c", reader, runtime=runtime)
    assert result == (0, b"4242\n-7\n", b"")


def test_no_site_in_the_kernel_is_left_conditional():
    recorder = Recorder()
    script = 'probe kernel.statement("*@fs/read_write.c:*") { print(1) }'
    probes = elaborate("--target", ARMV7, "-e", script, reporter=recorder).program.probes
    assert len(probes) > 1
    assert "conditional-instruction" not in {each.code for each in recorder.warnings}
