"""Temporary directories."""

import subprocess
import sys

from stapy.support.temporary import Scratch


def test_a_temporary_directory_goes_once_its_process_is_dead(tmp_path):
    program = (
        "import sys, stapy.support.temporary as s; print(s.Scratch(sys.argv[1]).path); input()"
    )
    command = [sys.executable, "-uc", program, tmp_path]
    (other := tmp_path / "stapy-other").mkdir()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        theirs = tmp_path / process.stdout.readline().decode().strip()
        (theirs / "trace").touch()
        with Scratch(str(tmp_path)) as ours:
            assert set(tmp_path.iterdir()) == {other, theirs, ours}
        process.kill()
    Scratch(str(tmp_path)).remove()
    assert list(tmp_path.iterdir()) == [other]
