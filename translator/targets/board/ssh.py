"""A shell on another machine, through the system's `ssh` and its configuration.

One connection serves everything, so a password is asked for once. The far end needs only what a
small BusyBox has.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from stapy.diagnostics import StapyError
from stapy.support.child_processes import dying_with_us

_DESTINATION = re.compile(
    r"(?:(?P<user>\w[\w.+@\\-]*)@)?"
    r"(?:(?P<name>\w[\w.+-]*)|\[(?P<bracketed>[0-9A-Fa-f:.]+(?:%[\w.-]+)?)\])(?::(?P<port>\d{1,5}))?"
    r"|(?:(?P<bare_user>\w[\w.+@\\-]*)@)?(?P<bare>[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*"
    r"(?:%[\w.-]+)?)",
    re.ASCII,
)
# What a host's configuration may ask for that suits only an interactive login.
_OPTIONS = ("-T", "-x", "-oRemoteCommand=none", "-oClearAllForwardings=yes")
_KEEP_ALIVE = "-oServerAliveInterval=30"
# ssh stays in our process group, to ask for passwords. It must survive a signal to that group,
# or the output of the end probes would be lost. An ssh that shares a connection (ControlMaster)
# sets handlers even for ignored signals, so these are blocked too.
_GROUP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_DEAF = ("/bin/sh", "-c", 'trap "" INT TERM HUP; exec "$@"', "ssh")
_USUAL_PATIENCE = 30
_CLOSING_SECONDS = 5
_MAX_ANSWER = 1 << 30
_CHUNK = 1 << 16


class Destination(NamedTuple):
    """The address of a machine for ssh. As a string it is `[user@]host[:port]`."""

    host: str
    user: str | None = None
    port: int | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.user}@" * bool(self.user) + host + f":{self.port}" * bool(self.port)


class Answer(NamedTuple):
    """The exit status and the standard output of a command on the board."""

    status: int
    output: bytes


def parse_destination(text: str) -> Destination:
    """Parses `[user@]host[:port]`, with or without `ssh://`, or raises `bad-destination`."""
    address = text.removeprefix("ssh://").removesuffix("/") if "://" in text else text
    found = _DESTINATION.fullmatch(address)
    port = int(found["port"]) if found and found["port"] else None
    if not found or not (port is None or 0 < port < 1 << 16):
        raise StapyError(
            "bad-destination",
            f"{text!r} is not the address of a machine",
            hint="write [USER@]HOST[:PORT], with an IPv6 address in brackets if it has a port",
        )
    host = found["name"] or found["bracketed"] or found["bare"]
    return Destination(host, found["user"] or found["bare_user"], port)


def patience() -> int:
    """The seconds of silence after which each end takes the other for lost."""
    text = os.environ.get("STAPY_REMOTE_TIMEOUT") or str(_USUAL_PATIENCE)
    if not re.fullmatch("[1-9][0-9]{0,5}", text):
        message = f"STAPY_REMOTE_TIMEOUT is '{text}'"
        raise StapyError("usage", message, hint="give it a number of seconds, from 1 to 999999")
    return int(text)


def ssh_command(destination: Destination) -> list[str]:
    """Returns the command that starts `sh` at `destination`, using $STAPY_SSH if that is set."""
    try:
        program = shlex.split(os.environ.get("STAPY_SSH", "")) or ["ssh"]
    except ValueError as error:
        message = f"STAPY_SSH is not a whole command: {error}"
        raise StapyError("usage", message, hint="check its quotes") from None
    if not shutil.which(program[0]):
        raise StapyError(
            "missing-ssh",
            f"reaching {destination} needs {program[0]}, which is not installed",
            hint="install OpenSSH's client (on Debian, openssh-client), or name it with STAPY_SSH",
        )
    user = ["-l", destination.user] if destination.user else []
    port = ["-p", str(destination.port)] if destination.port else []
    return [*program, *_OPTIONS, _KEEP_ALIVE, *user, *port, "--", destination.host, "sh"]


@contextmanager
def _blocking(signals: Iterable[int]) -> Iterator[None]:
    """A program that is started meanwhile keeps them blocked."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Shell:
    """A shell on another machine, which logs in on entering a `with`.

    Its ssh process dies with the thread that entered.
    """

    def __init__(self, destination: Destination | str) -> None:
        if isinstance(destination, str):
            destination = parse_destination(destination)
        self.destination = destination
        self._marker = b"stapy-" + os.urandom(12).hex().encode()
        # A slow board may take a while over one command, however short the user's patience.
        self._patience = max(patience(), 2 * _USUAL_PATIENCE)
        self._has_logged_in = False

    def __enter__(self) -> Shell:
        command = dying_with_us([*_DEAF, *ssh_command(self.destination)])
        self._complaints = tempfile.TemporaryFile()
        self.connection, theirs = socket.socketpair()
        with theirs, _blocking(_GROUP_SIGNALS):
            self._ssh = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._complaints
            )
        try:
            # No time limit yet, as someone may be typing a password. A greeting is passed over.
            self.is_root = self.run("id -u").output.split()[-1:] == [b"0"]
            self.run('PATH="$PATH:/usr/sbin:/sbin"')
        except BaseException:
            self.close(0)
            raise
        self._has_logged_in = True
        self.connection.settimeout(self._patience)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(_CLOSING_SECONDS)

    def run(self, script: str, content: bytes | None = None) -> Answer:
        """Runs a script in the remote shell, which keeps its variables between calls.

        A script that is given `content` must read all of it, or else exit the shell.
        """
        end = f"printf '\\n%s %03d\\n' {self._marker.decode()} $?"
        with self._watched():
            if content is None:
                self._send(os.fsencode(f"{{ {script}\n}} </dev/null; {end}\n"))
                return self._answer()
            # A shell reads ahead, so the content waits until the whole line has been taken.
            self._send(os.fsencode(f"{end}; {{ {script}\n}}; {end}\n"))
            self._answer()
            self._send(content)
            return self._answer()

    def read(self, path: str) -> bytes | None:
        """Returns the contents of a remote file, or None if it cannot be read."""
        status, content = self.run(f"cat {shlex.quote(path)} 2>/dev/null")
        return None if status else content

    def become(self, command: str) -> None:
        """Runs `command` in place of the shell. It must write nothing until it has had input."""
        with self._watched():
            self._send(os.fsencode(f"printf '\\n%s 000\\n' {self._marker.decode()}; {command}\n"))
            self._answer()

    def become_root(self) -> bool:
        """Switches to a root shell if sudo needs no password, and returns whether it is root."""
        if not self.is_root and self.run("sudo -n sh -c : 2>/dev/null").status == 0:
            self.become("exec sudo -n sh")
            self.is_root = self.run("id -u").output.split()[-1:] == [b"0"]
        return self.is_root

    def close(self, seconds: float) -> None:
        """Closes the connection, and gives the far end `seconds` to clean up before ending ssh."""
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        self.connection.close()
        # This signal, unlike the last, lets ssh restore the terminal if it is asking something.
        for number, wait in ((0, seconds), (signal.SIGALRM, 1), (signal.SIGKILL, None)):
            self._ssh.send_signal(number)
            with suppress(subprocess.TimeoutExpired):
                self._ssh.wait(wait)
        self._complaints.close()

    def lost(self, how: str = "was lost") -> StapyError:
        """The error for a connection that has ended, with ssh's last words."""
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(1)
        said = os.pread(self._complaints.fileno(), 1 << 20, 0).decode(errors="replace")
        lines = [re.sub(r"[\0-\x1f\x7f]", " ", line) for line in said.splitlines()[-15:]]
        reasons = "".join(f"\n  {line}" for line in lines if line.strip())
        if self._has_logged_in:
            return StapyError(
                "connection-lost",
                f"the connection to {self.destination} {how}{reasons}",
                hint="check the machine and its network; it disarms any probes by itself",
            )
        return StapyError(
            "ssh-failed",
            f"cannot log in to {self.destination}{reasons}",
            hint="make a plain ssh to it work first; keys, ports and jump hosts go in ssh's "
            "configuration, or in STAPY_SSH",
        )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise self.lost(f"was silent for {self._patience} s") from None
        except (OSError, EOFError):
            raise self.lost() from None

    def _send(self, data: bytes) -> None:
        # In pieces, since the time limit is for each call.
        for start in range(0, len(data), _CHUNK):
            self.connection.sendall(data[start : start + _CHUNK], socket.MSG_NOSIGNAL)

    def _answer(self) -> Answer:
        end = re.compile(rb"\n%s (\d{3})\n" % self._marker)
        received = bytearray()
        while len(received) < _MAX_ANSWER:
            searched = max(0, len(received) - len(self._marker) - 6)
            if not (data := self.connection.recv(_CHUNK)):
                raise EOFError
            received += data
            if found := end.search(received, searched):
                return Answer(int(found[1]), bytes(received[: found.start()]))
        raise self.lost("brought an answer of more than 1 GB")
