"""What -c means: a plain command is run itself, with the words that a shell would give it."""

import subprocess

import pytest

from harness.running import build, run_process

SCRIPT = 'probe end { printf("target %d\\n", target()) }'
# It prints its own process ID, and its arguments.
SHOW = """sh -c 'printf "<%s>" "$@"; echo; echo "target $$"' sh"""
ARGUMENTS = [
    "a  b\tc",
    """'a b' "c d" e\\ f "" ''""",
    """"a\\"b" "a\\b" 'a\\b' "it's" '$X' \\$X "\\$X" a\\\nb""",
    '$X "$X" ${X}y ${UNSET:-z} $UNSET $((1 + 2))',
    "*.txt '*.txt' ?.txt [ab].txt *.none ~",
    "'|' \"; <\" \\& a=b é",
]


@pytest.fixture
def place(tmp_path):
    for name in ("a.txt", "b c.txt"):
        (tmp_path / name).touch()
    return {"cwd": tmp_path, "env": {"X": "1 2", "HOME": "/home/x", "PATH": "/usr/bin:/bin"}}


def run(command, place):
    built = build("--runtime=user", "-e", SCRIPT)
    return run_process([*built.command, "-c", command], **place)


@pytest.mark.parametrize("arguments", ARGUMENTS)
def test_a_plain_command_is_the_target(arguments, place):
    command = f"{SHOW} {arguments}"
    expected = subprocess.check_output(["sh", "-c", command], **place).splitlines()[0]
    words, own_id, target = run(command, place).stdout.splitlines()
    assert (words, own_id) == (expected, target)


@pytest.mark.parametrize(
    "command",
    [
        "echo a | cat",
        "echo $(echo a)",
        'echo "`echo a`"',
        "Y=a printenv Y",
        "true; echo a",
        "echo ${UNSET:-$(echo a; echo >>once)}",
    ],
)
def test_shell_syntax_goes_to_a_shell(command, place):
    assert run(command, place).stdout.splitlines()[0] == b"a"
    assert [path.read_text() for path in place["cwd"].glob("once")] in ([], ["\n"])
