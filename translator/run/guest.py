"""A booted guest, in which commands run one after another."""

from __future__ import annotations

import io
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from stapy.diagnostics import Reporter, StapyError
from stapy.errors import UnbootableError
from stapy.run import health
from stapy.run.boot import BUSYBOX, add_system_files, bring_up
from stapy.run.channel import MAX_STREAMS, Channel, Message, MessageKind
from stapy.run.emulator import BootPlan, Emulator, find_emulator
from stapy.run.filesystem import Entry, GuestFiles, cpio_archive
from stapy.run.options import GuestOptions
from stapy.run.streams import INPUT_CHUNK
from stapy.targets.target import Machine, Target

ANSWER_SECONDS = 60.0

_UNLOAD_SECONDS = 2.0
_KILL_SECONDS = 10.0
_MEMORY_STEP = 128
_SHARE_OPTIONS = "ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000"


class Result(NamedTuple):
    """The exit status and the output of a command that ran in a guest."""

    status: int
    """For a command that a signal ended, 128 plus the signal's number."""
    stdout: bytes
    stderr: bytes


class Input(Protocol):
    """The source of a command's standard input."""

    @property
    def descriptor(self) -> int | None:
        """What must be readable before `read` is called; None if it never has to wait."""

    def read(self) -> bytes:
        """The next piece; nothing at the end."""


Output = Callable[[bytes], object]
"""Takes a piece of one stream, or raises BrokenPipeError if no more is wanted."""


class _FixedInput:
    descriptor = None

    def __init__(self, content: bytes) -> None:
        self._content = io.BytesIO(content)

    def read(self) -> bytes:
        return self._content.read(INPUT_CHUNK)


class Guest:
    """A QEMU guest that boots on entering a `with`. On leaving, it is checked and stopped."""

    def __init__(
        self, target: Target, files: Iterable[Path], options: GuestOptions, reporter: Reporter
    ) -> None:
        if not target.machine:
            raise UnbootableError(
                "no-guest-machine",
                f"stapy does not know how to boot the kernel of {target.name}",
                hint="with --vm, give a built-in --target, or one that was added with a boot image",
            )
        _check_options(options)
        self.target = target
        self._machine: Machine = target.machine
        self._options = options
        self._reporter = reporter
        self._directory = _working_directory()
        self._files = GuestFiles(target)
        self._first_files = list(files)
        self._emulator: Emulator | None = None
        self._expected_modules: set[str] = set()

    def __enter__(self) -> Guest:
        try:
            self._start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if self.is_running and not error_type:
                self.check_clean()
        finally:
            self.stop()

    @property
    def is_running(self) -> bool:
        """False once the guest has crashed, hung or been stopped."""
        return self._emulator is not None

    def run(
        self, command: Sequence[str | Path], *, stdin: bytes = b"", timeout: float | None = None
    ) -> Result:
        """Runs a command to its end. After `guest-timeout`, the guest can usually be used again."""
        stdout, stderr = bytearray(), bytearray()
        outputs = (stdout.extend, stderr.extend)
        try:
            self.start(command)
            status = self.wait(_FixedInput(stdin), outputs, timeout)
        except StapyError as error:
            if not (said := bytes(stdout[-1000:] + stderr[-1000:])):
                raise
            message = f"{error}\nthe command's last output was:\n{said.decode(errors='replace')}"
            raise StapyError(*error.diagnostic._replace(message=message)) from None
        return Result(status, bytes(stdout), bytes(stderr))

    def start(self, command: Sequence[str | Path], captured: Sequence[Path] = ()) -> None:
        """Starts a command. What it writes to the `captured` paths becomes more streams."""
        words = [os.fsencode(word) for word in (self._directory, *command)]
        if not command or any(b"\0" in word for word in words):
            raise StapyError(
                "bad-guest-command",
                "the command for the guest is empty, or has a zero byte in an argument",
                hint="name a program, and pass binary data on its standard input",
            )
        if len(captured) > MAX_STREAMS - 2:
            raise StapyError(
                "bad-guest-command",
                f"a command in a guest can have at most {MAX_STREAMS - 2} output files",
                hint="have it write one archive instead",
            )
        for path in captured:
            self._channel.send(MessageKind.CAPTURE, payload=bytes(self._directory / path))
        self._channel.send(MessageKind.RUN, payload=b"".join(word + b"\0" for word in words))

    def wait(self, stdin: Input, outputs: Sequence[Output], timeout: float | None = None) -> int:
        """Serves the streams of the command that was started, and returns its exit status."""
        if timeout is None:
            timeout = self._options.time_limit
        try:
            return self._serve(stdin, outputs, timeout)
        except TimeoutError:
            self._channel.send(MessageKind.KILL)
        self._finish(outputs, _KILL_SECONDS)
        raise StapyError(
            "guest-timeout",
            f"the command in the guest was killed after {timeout:g} s",
            hint="allow it more time, or give it less to do: emulation is slow",
        )

    def send_signal(self, number: int) -> None:
        """Signals the running command. Another thread or a signal handler may call this."""
        if emulator := self._emulator:
            emulator.channel.send(MessageKind.SIGNAL, number)

    def put(self, files: Iterable[Path]) -> None:
        """Adds or updates files, with the libraries that they need."""
        self._files.add_host_files(files)
        self._unpack(self._files.take_unsent())

    def check_clean(self) -> None:
        """Raises `guest-unclean` for a kernel warning or a leftover module, once for each."""
        deadline = time.monotonic() + _UNLOAD_SECONDS
        warnings: list[str] = []
        while True:
            lines, modules = self._inspect()
            warnings += lines
            leftovers = modules - self._expected_modules
            if not leftovers or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        self._expected_modules = modules
        if warnings or leftovers:
            raise health.unclean(warnings, leftovers)

    def stop(self) -> None:
        emulator, self._emulator = self._emulator, None
        if emulator:
            emulator.stop()

    @property
    def _running(self) -> Emulator:
        if not self._emulator:
            raise StapyError(
                "guest-stopped", "the guest is not running", hint="see the error that stopped it"
            )
        return self._emulator

    @property
    def _channel(self) -> Channel:
        return self._running.channel

    def _start(self) -> None:
        find_emulator(self._machine.board)
        # The caller's files follow the boot, so that one snapshot serves every run.
        add_system_files(self._files, self.target, self._machine, self._options, self._reporter)
        initramfs = cpio_archive(self._files.take_unsent())
        self._files.add_host_files(self._first_files)
        entries = self._files.take_unsent()
        launch = BootPlan(self._machine, initramfs, _with_room_for(entries, self._options))

        self._reporter.progress(f"booting {self.target.name}")
        started = time.monotonic()
        self._emulator = bring_up(self.target, launch, self._reporter)
        self._channel.send(MessageKind.SET_CLOCK, payload=b"%d" % time.time_ns())
        self._channel.send(MessageKind.SEED, payload=os.urandom(32))
        self._expected_modules = self._inspect()[1]
        self._unpack(entries)
        for number, share in enumerate(self._options.shares):
            self._set_up(["mkdir", "-p", "--", share.guest])
            self._set_up(["mount", "-t9p", "-o", _SHARE_OPTIONS, f"share{number}", share.guest])
        self._reporter.detail(f"{self.target.name} was up in {time.monotonic() - started:.1f} s")

    def _serve(self, stdin: Input, outputs: Sequence[Output], timeout: float | None) -> int:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        channel = self._channel
        open_outputs = dict(enumerate(outputs))
        awaited_input = None
        while True:
            frame = self._receive(deadline, awaited_input)
            if not frame or (frame.kind == MessageKind.WANT_INPUT and stdin.descriptor is None):
                channel.send(MessageKind.INPUT, payload=stdin.read())
                awaited_input = None
            elif frame.kind == MessageKind.WANT_INPUT:
                awaited_input = stdin.descriptor
            elif frame.kind == MessageKind.EXITED:
                return frame.number
            elif frame.kind == MessageKind.OUTPUT and frame.number in open_outputs:
                try:
                    open_outputs[frame.number](frame.payload)
                except BrokenPipeError:
                    del open_outputs[frame.number]
                    channel.send(MessageKind.CLOSE, frame.number)

    def _receive(self, deadline: float, also_watch: int | None) -> Message | None:
        """A command may be silent for ever, but the guest must then answer a ping."""
        for is_overdue in (False, True):
            now = time.monotonic()
            if now >= deadline:
                raise TimeoutError
            if is_overdue:
                self._channel.send(MessageKind.PING)
            try:
                return self._channel.receive(min(deadline, now + ANSWER_SECONDS), also_watch)
            except EOFError:
                raise self._stop_with(self._running.cause_of_death()) from None
            except TimeoutError:
                continue
        raise TimeoutError if time.monotonic() >= deadline else self._hung()

    def _finish(self, outputs: Sequence[Output], seconds: float) -> int:
        """Waits for something that only a hung guest would fail to do."""
        try:
            return self._serve(_FixedInput(b""), outputs, seconds)
        except TimeoutError:
            raise self._hung() from None

    def _inspect(self) -> tuple[list[str], set[str]]:
        records, modules = bytearray(), bytearray()
        self._channel.send(MessageKind.INSPECT)
        overflowed = self._finish((records.extend, modules.extend), ANSWER_SECONDS)
        lines = health.alarming_lines(bytes(records))
        if overflowed:
            lines.insert(0, "(the log overflowed, so its earlier lines are lost)")
        return lines, health.module_names(bytes(modules))

    def _unpack(self, entries: list[Entry]) -> None:
        if entries:
            self._set_up(["sh", "-c", f"cd / && exec {BUSYBOX} cpio -idu"], cpio_archive(entries))

    def _set_up(self, command: list[str | Path], stdin: bytes = b"") -> None:
        result = self.run([BUSYBOX, *command], stdin=stdin, timeout=self._options.boot_time_limit)
        if result.status:
            raise StapyError(
                "guest-setup-failed",
                "cannot set up the guest's files: " + os.fsdecode(result.stderr).strip(),
                hint="check that the guest has enough memory, and that no file is inside a share",
            )

    def _hung(self) -> StapyError:
        hint = "unless the command or the script's embedded C did this, report it as a bug"
        error = self._running.failure("guest-hung", "the guest has stopped answering", hint)
        return self._stop_with(error)

    def _stop_with(self, error: StapyError) -> StapyError:
        self.stop()
        return error


def _with_room_for(entries: list[Entry], options: GuestOptions) -> GuestOptions:
    """Files may fill half of a guest's memory. It grows in steps, to keep snapshots few."""
    megabytes = 2 * sum(len(entry.content) for entry in entries) >> 20
    extra = megabytes // _MEMORY_STEP * _MEMORY_STEP
    return options._replace(memory_megabytes=options.memory_megabytes + extra)


def _check_options(options: GuestOptions) -> None:
    if not 1 <= options.cpus <= 255:
        raise StapyError(
            "bad-guest-option",
            f"a guest cannot have {options.cpus} processors",
            hint="give --vm-cpus a number from 1 to 255 (ARM guests take at most 8)",
        )


def _working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path("/")
