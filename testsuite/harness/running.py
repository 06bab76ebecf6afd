"""Builds scripts in this process, and runs them here or in guests that many tests share."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from stapy.diagnostics import StapyError, render, render_error
from stapy.options.table import invocation_of, parse
from stapy.run.qemu import Guest, GuestOptions, Result
from stapy.session.launch import runner_arguments
from stapy.session.session import Session
from stapy.targets.select import select_target

AMD64, ARM64, ARMV7 = MAIN_TARGETS = ("debian12-amd64", "debian12-arm64", "debian11-armhf")
ARM32_ON_ARM64 = "debian11-arm64-armhf"
ARM64_16K = "debian13-arm64-16k"
NEWEST = "debian13-backports-arm64"
DEBIAN_13_AMD64, ARMV7_6_12 = ("debian13-amd64", "debian13-backports-amd64"), "debian13-armhf"
DEBIAN_13 = (*DEBIAN_13_AMD64, ARMV7_6_12)
ARM32_TARGETS = (ARMV7, ARMV7_6_12, ARM32_ON_ARM64)
STAPY = Path(sys.executable).with_name("stapy")
TIME_LIMIT = 90


def in_full_run(*values, **keywords):
    """A parameter set that only `make test-all` runs."""
    return pytest.param(*values, marks=pytest.mark.full, **keywords)


class Recorder:
    """A reporter that keeps the warnings."""

    def __init__(self):
        self.warnings = []

    def warn(self, diagnostic):
        self.warnings.append(diagnostic)

    def detail(self, message):
        pass

    def progress(self, activity, done=0, total=0):
        pass

    @property
    def text(self):
        return "".join(render(each, "warning") for each in self.warnings).encode()


class Built(NamedTuple):
    command: list[str]
    files: list[Path]


def session_for(*arguments, reporter=None):
    """Takes stapy's arguments, and gives their session and their records."""
    options = invocation_of(parse([*map(str, arguments)]))
    return Session(options.target, reporter), options


class Elaborated:
    """A script after pass 2, in a session that can take it further."""

    def __init__(self, session, options):
        self._session, self._options = session, options
        self._checked = session.check(options.script, options.compile, options.run, last_pass=2)
        self._checked.raise_errors()
        self.program, self.target = self._checked.translation.program, session.target

    def emit(self):
        self._session.resume(self._checked).raise_errors()
        return self._checked.translation.generated

    def compile(self):
        return self._session.build(self._checked).path

    def build(self):
        artifact, run = self._session.build(self._checked), self._options.run
        programs = artifact.programs()
        command = [*map(str, programs), *runner_arguments(run, self._options.output)]
        return Built(command, [*programs, *artifact.guest_files(run)])


def elaborate(*arguments, reporter=None):
    return Elaborated(*session_for(*arguments, reporter=reporter))


def build(*arguments, reporter=None):
    """Takes stapy's arguments, and gives the runner's command and the files that it needs."""
    return elaborate(*arguments, reporter=reporter).build()


def _build_and_run(arguments, run):
    recorder = Recorder()
    try:
        built = build(*arguments, reporter=recorder)
    except StapyError as error:
        return Result(1, b"", recorder.text + render_error(error).encode())
    result = run(built)
    return result._replace(stderr=recorder.text + result.stderr)


def without_missed_ticks(result):
    """An emulated runner may not keep up with a timer of a few milliseconds, and then says so."""
    return result._replace(stderr=re.sub(rb"WARNING: \d+ timer ticks? w.*\n", b"", result.stderr))


def run_process(command, **options):
    options.setdefault("timeout", TIME_LIMIT)
    done = subprocess.run([*map(os.fspath, command)], capture_output=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def run_here(*arguments):
    """Only ever in the user runtime: no test loads a module into this machine's kernel."""
    return _build_and_run(["--runtime=user", *arguments], lambda built: run_process(built.command))


class Guests:
    """One guest for each target, started when first wanted. Every use ends with a health check."""

    def __init__(self, time_limit=TIME_LIMIT, **options):
        self._options = GuestOptions(time_limit=time_limit, **options)
        self._running = {}

    def get(self, target):
        if target not in self._running or not self._running[target].is_running:
            guest = Guest(select_target(Recorder(), name=target), [], self._options, Recorder())
            self._running[target] = guest.__enter__()
            self.prepare(guest)
        return self._running[target]

    def prepare(self, guest):
        """Sets up a guest that has just booted, also in place of one that has died."""

    def execute(self, target, command, files=(), time_limit=None):
        guest = self.get(target)
        guest.put(files)
        try:
            result = guest.run(command, timeout=time_limit)
        except StapyError:
            guest.stop()  # so that the next test starts afresh
            raise
        guest.check_clean()
        return result

    def run(self, target, *arguments, runtime="kernel"):
        """Builds a script from stapy's arguments, and runs it."""
        return _build_and_run(
            [f"--runtime={runtime}", "--target", target, "--vm", *arguments],
            lambda built: self.execute(target, *built),
        )

    def shell(self, target, script, built, time_limit=None):
        """Runs a shell script in which "$@" is the runner's command."""
        command = ["sh", "-c", script, "sh", *built.command]
        return self.execute(target, command, built.files, time_limit)

    def stop(self):
        for guest in self._running.values():
            guest.__exit__(None)


class ParallelGuests(Guests):
    """Their processors really run at once, for tests of races between handlers.

    QEMU may then miss a probe that is placed in code which another processor is running. So all
    starts on processor 0, and only a workload, once the probes are in place, may go elsewhere.
    """

    # Left on, the optimiser would patch each kprobe again while the workload runs.
    _SET_UP = """set -e; taskset -p 1 1; taskset -p 1 2
        echo 1 > /sys/devices/virtual/workqueue/cpumask
        cd /proc/sys/debug; [ ! -e kprobes-optimization ] || echo 0 > kprobes-optimization"""

    def __init__(self, **options):
        super().__init__(parallel=True, **options)

    def prepare(self, guest):
        result = guest.run(["sh", "-c", self._SET_UP])
        assert result.status == 0, result.stderr
