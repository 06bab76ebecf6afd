"""QEMU's machine protocol, as far as saving and resuming a guest need it."""

from __future__ import annotations

import json
import socket
import time
from typing import Any

_PATIENCE_SECONDS = 60


class MonitorError(Exception):
    """QEMU refused, did not answer, or has gone."""


class Monitor:
    """A QMP connection to one QEMU. A command that fails raises `MonitorError`."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(_PATIENCE_SECONDS)
        self._connection = connection
        self._replies = connection.makefile("rb")
        self._is_greeted = False

    def save(self, descriptor: int) -> None:
        """Writes the guest's whole state to a file, and lets it run on."""
        self._call("migrate-set-parameters", {"max-bandwidth": 1 << 40})
        self._call("getfd", {"fdname": "snapshot"}, descriptor)
        self._call("stop")
        try:
            self._call("migrate", {"uri": "fd:snapshot"})
            outcome = self._await("query-migrate", ("completed", "failed"))
            self._await("query-status", ("postmigrate", "paused"))
        finally:
            self._call("cont")
        if outcome == "failed":
            raise MonitorError

    def resume(self) -> None:
        """Starts a guest that is being read back with -incoming."""
        self._await("query-status", ("paused",))
        self._call("cont")

    def close(self) -> None:
        self._replies.close()
        self._connection.close()

    def _await(self, query: str, statuses: tuple[str, ...]) -> str:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (status := str(self._call(query).get("status"))) not in statuses:
            if time.monotonic() > deadline:
                raise MonitorError
            time.sleep(0.005)
        return status

    def _call(
        self, command: str, arguments: dict[str, Any] | None = None, *descriptors: int
    ) -> Any:
        if not self._is_greeted:
            self._is_greeted = True
            self._call("qmp_capabilities")
        request = json.dumps({"execute": command, "arguments": arguments or {}}).encode()
        try:
            socket.send_fds(self._connection, [request], descriptors, socket.MSG_NOSIGNAL)
            for reply in map(json.loads, self._replies):
                if "return" in reply:
                    return reply["return"]
                if "error" in reply:
                    break
        except (OSError, ValueError):
            pass
        raise MonitorError
