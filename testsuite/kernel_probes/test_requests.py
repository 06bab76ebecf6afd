"""procfs files, what rests on them, and standard input."""

import errno
import json
import os
import pty
import subprocess
import termios

import pytest

from harness.events import RUNTIMES, TARGETS, built_for, output_of
from harness.running import AMD64, STAPY, TIME_LIMIT, build, in_full_run, run_process

FILES = """
global level = 3, reads
probe begin { println("ready") }
probe procfs("level").read { $value = sprintf("%d\\n", level) }
probe procfs("level").write { level = strtol($value, 10) }
probe procfs("deep/er/long").umask(0027).read.maxsize(6000) {
  for (i = 0; i < 1000; i++) $value .= sprintf("%04d\\n", i)
}
probe procfs("short").read.maxsize(4) { $value = "12" $value .= "3456" }
probe procfs("broken").read { $value = sprint(1 / reads) }
probe procfs.write { print("got ", $value); if ($value == "stop\\n") exit() }
"""


def serve(guests, target, commands, script, *options, runtime="kernel"):
    """Runs the commands in the script's directory, once it has printed a line."""
    parent = "/proc/systemtap" if runtime == "kernel" else "/var/tmp/systemtap-root"
    session = f"""
    "$@" | {{ read ready; (cd {parent}/files; {commands}); cat; }}
    ls {parent}
    """
    built = built_for(target, runtime, "-m", "files", *options, "-e", script)
    return guests.shell(target, session, built)


@pytest.mark.parametrize("target", TARGETS)
def test_files(target, guests):
    commands = """
    stat -c '%a %U %n' command level deep/er/long | sed s/UNKNOWN/root/
    cat level; echo 42 > level; cat level
    dd if=deep/er/long bs=7 2> /dev/null | sed -n '1p;$p;$='
    cat short; echo; cat broken || echo failed; cat command || echo unreadable
    echo hello > command; echo stop > command
    """
    result = serve(guests, target, commands, FILES, "-DMAXERRORS=1")
    assert result.stdout.decode().splitlines() == [
        *("200 root command", "600 root level", "440 root deep/er/long", "3", "42"),
        *("0000", "0999", "1000", "1234", "failed", "unreadable", "got hello", "got stop"),
    ]
    assert b"cut short" in result.stderr and b"division by 0" in result.stderr


@pytest.mark.full
def test_a_file_that_is_open_does_not_hold_up_the_end(guests):
    commands = "exec 3< level; echo stop > command; sleep 2; cat <&3 || echo gone"
    assert serve(guests, AMD64, commands, FILES).stdout == b"gone\ngot stop\n"


@pytest.mark.parametrize("runtime", [in_full_run("kernel"), "bpf"])
def test_files_share_globals_with_events(runtime, guests):
    script = """
    global wanted, seen
    probe begin { println("ready") }
    probe kernel.function("__x64_sys_getppid") { if (wanted) seen += wanted }
    probe procfs("in/wanted").write { wanted = strtol($value, 10); if (wanted < 0) exit() }
    probe procfs("seen").read { $value = sprintf("%d %d\\n", wanted, seen) }
    """
    commands = """
    printf '1\\n' > in/wanted; echo 1000 > in/wanted; until grep -q ^1000 seen; do :; done
    sh -c :; for i in 1 2 3; do cat seen; done; echo -1 > in/wanted
    """
    result = serve(guests, AMD64, commands, script, runtime=runtime)
    assert output_of(result) == "1000 1000\n" * 3


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_file_has_room_for_a_large_array(runtime, guests):
    script = """
    global calls
    probe begin { for (i = 0; i < 20000; i++) calls[i] = i; println("ready") }
    probe prometheus { @prometheus_dump_array1(calls, "calls_total", "pid") }
    probe procfs("stop").write { delete calls; exit() }
    """
    commands = "grep -c ^calls_total __prometheus; echo > stop"
    options = ("-DMAXACTION_INTERRUPTIBLE=100000",)
    assert output_of(serve(guests, AMD64, commands, script, *options, runtime=runtime)) == "20000\n"


METRICS = """
global total = 7, calls, by_name, cut
function doubled(n) { return sprint(2 * n) }
probe begin {
  calls[1, "a\\"b\\\\\\n"] = 5; calls[2, "c"] = 6; by_name["\\"x\\""] = 8
  by_name["\\"" . substr("ää", 0, 3) . "\\""] = 1; cut[substr("ää", 0, 3)] = 2; cut["ä\\377"] = 3
  json_set_prefix("shop")
  json_add_string_metric("motto", "What it says")
  json_add_array("tills", "All of them")
  json_add_array_numeric_metric("tills", "sales", "So far", "count")
  json_add_numeric_metric("open", "For how long", "sec")
  json_add_array_string_metric("tills", "last", "The latest buyer")
  println("ready")
}
probe prometheus {
  @prometheus_dump_array0(total, "total")
  @prometheus_dump_array2(calls, "calls", "pid", "name")
  @prometheus_dump_array1_map_unquoted(by_name, "twice", "path", doubled, sprint)
  @prometheus_dump_array1(cut, "cut", "name")
}
probe json_data {
  @json_output_data_start
  @json_output_string_value("motto", "a \\"b\\"\\t" . substr("ää", 0, 3))
  @json_output_numeric_value("open", -9)
  foreach ([till, name] in calls)
    @json_output_array_numeric_value("tills", sprint(till), "sales", calls[till, name])
  @json_output_array_string_value("tills", "2", "last", "c")
  @json_output_data_end
}
probe procfs.write { exit() }
"""


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("target", TARGETS)
def test_prometheus_and_json(target, runtime, guests):
    commands = (
        "for f in __prometheus data.json metadata.json; do cat $f; echo @; done; echo > command"
    )
    result = serve(guests, target, commands, METRICS, runtime=runtime)
    metrics, data, metadata, left = output_of(result).split("@\n")
    assert not left
    assert metrics.splitlines() == [
        "total 7",
        r'calls{pid="1",name="a\"b\\\n"} 5',
        'calls{pid="2",name="c"} 6',
        'twice{path="x"} 16',
        r'twice{path="ä\\xc3"} 2',
        r'cut{name="ä\\xc3"} 2',
        r'cut{name="ä\\xff"} 3',
    ]
    tills = [{"__id": "1", "sales": 5}, {"__id": "2", "sales": 6, "last": "c"}]
    assert json.loads(data) == {"motto": 'a "b"\tä\ufffd', "open": -9, "tills": tills}
    described = json.loads(metadata)
    motto, array, hours = described["metrics"]
    assert (described["prefix"], motto["pointer"], motto["type"]) == ("shop", "/motto", "string")
    assert (array["index"], array["metrics"][0]["units"]) == ("/__id", "count")
    assert (hours["type"], hours["units"], array["metrics"][1]["type"]) == (
        "integer",
        "sec",
        "string",
    )


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_prometheus_arrays_of_every_width(runtime, guests):
    script, expected = ['function marked(n) { return sprintf("\\"<%d>\\"", n) }'], []
    for width in range(1, 10):
        keys = range(width)
        labels = ", ".join(f'"k{key}"' for key in keys)
        start = f"@prometheus_dump_array{width}"
        script += [
            f"global a{width} probe begin {{ a{width}{[*keys]} = 9 }} probe prometheus {{",
            f'{start}(a{width}, "m", {labels})',
            f'{start}_map(a{width}, "m", {labels}, sprint{", errno_str" * width})',
            f'{start}_map_unquoted(a{width}, "m", {labels}, sprint{", marked" * width}) }}',
        ]
        names = ["", *(errno.errorcode[key] for key in keys[1:])]
        for values in (keys, names, [f"<{key}>" for key in keys]):
            pairs = ",".join(f'k{key}="{value}"' for key, value in enumerate(values))
            expected.append(f"m{{{pairs}}} 9")
    script.append('probe begin(1) { println("ready") } probe procfs.write { exit() }')
    commands = "cat __prometheus; echo > command"
    result = serve(guests, AMD64, commands, "\n".join(script), runtime=runtime)
    assert output_of(result).splitlines() == expected


INPUT = """
global characters
probe input.char { characters++ }
probe input.line {
  printf("%d %d %s|", characters, strlen(line), substr(line, 0, 5))
  if (line == "quit\\n") exit()
}
"""
TYPED = "one\n\n" + "x" * 600 + "\nquit\nnever\n"
ECHOED = "4 4 one\n|5 1 \n|606 63 xxxxx|611 5 quit\n|"


def test_input_in_the_user_runtime(monkeypatch):
    monkeypatch.setenv("STAPY_SANITIZE", "1")
    built = build("--runtime=user", "-DMAXSTRINGLEN=64", "-e", INPUT)
    assert output_of(run_process(built.command, input=TYPED.encode())) == ECHOED


@pytest.mark.parametrize("runtime", ["kernel", in_full_run("bpf")])
@pytest.mark.parametrize("target", TARGETS)
def test_input_in_a_guest(target, runtime, guests):
    built = built_for(target, runtime, "-DMAXSTRINGLEN=64", "-e", INPUT)
    assert output_of(guests.shell(target, f"printf '{TYPED}' | \"$@\"", built)) == ECHOED


@pytest.mark.parametrize("options", [[], in_full_run(["--target", AMD64, "--vm"])], ids=str)
def test_a_key_needs_no_newline_and_the_terminal_is_put_back(options):
    script = 'probe timer.ms(100) { print(".") } probe input.char { print(char) exit() }'
    command = ["setsid", "--ctty", STAPY, "--runtime=user", *options, "-e", script]
    keyboard, terminal = pty.openpty()
    usual = termios.tcgetattr(terminal)
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as runner:
        assert runner.stdout.read(1) == b"."
        os.write(keyboard, b"k")
        assert runner.communicate(timeout=TIME_LIMIT)[0].endswith(b"k")
    assert termios.tcgetattr(terminal) == usual
    os.close(keyboard)
    os.close(terminal)
