"""Child processes that do not outlive stapy."""

import shutil


def dying_with_us(command: list[str]) -> list[str]:
    """Wraps `command` so that it is killed when the thread that starts it ends, even by -9."""
    # Python could ask for this only between fork and exec, which is unsafe once it has threads.
    setpriv = shutil.which("setpriv")
    return [setpriv, "--pdeathsig", "KILL", "--", *command] if setpriv else command
