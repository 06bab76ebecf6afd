"""Copies programs to a board that has no scp or sftp, and perhaps no usable /tmp."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping

from stapy.diagnostics import StapyError
from stapy.targets.board.ssh import Shell

_BLOCK = 4096
_SPARE_BLOCKS = 16
_PLACES = '"${TMPDIR:-/tmp}" /tmp /dev/shm /run /var/tmp "$HOME"'

# Trying is the one test of room that every file system answers truly.
_FIND_PLACE = """
trap 'rm -rf "$place"' EXIT; trap 'exit 1' HUP INT TERM PIPE
for parent in {places}; do
    case $parent in /*) ;; *) continue;; esac
    if ! mkdir -m 700 "$parent/{name}" 2>/dev/null; then
        echo "$parent cannot be written to"
        continue
    fi
    place=$parent/{name}
    if ! dd if=/dev/zero of="$place/trial" bs={block} count={blocks} 2>/dev/null; then
        echo "$parent has too little room"
    elif echo '#!/bin/sh' > "$place/trial"; chmod 700 "$place/trial"; "$place/trial" 2>/dev/null
    then
        rm "$place/trial"
        echo "$place"
        break
    else
        echo "$parent allows no programs"
    fi
    rm -rf "$place"
    place=
done
[ -n "$place" ]
"""
# Not every BusyBox has `head -c`. dd counts a short read as a block, so it is asked again for
# the rest, and never for more. On a failure the shell must go, or it would run what is left.
_RECEIVE = """
: > {path} || exit 1
left={size}
while [ $left -gt 0 ]; do
    dd bs={block} count=$(((left + {block} - 1) / {block})) >> {path} 2>/dev/null || exit 1
    before=$left
    left=$(({size} - $(wc -c < {path})))
    [ $left -lt $before ] || exit 1
done
chmod 700 {path}
"""


def deliver(shell: Shell, files: Mapping[str, bytes]) -> str:
    """Copies `files` into a new directory on the board, and returns its path.

    The directory is removed when the shell exits, unless the shell is replaced.
    """
    blocks = sum(len(content) // _BLOCK + _SPARE_BLOCKS for content in files.values())
    name = f"stapy-{os.urandom(6).hex()}"
    finding = _FIND_PLACE.format(places=_PLACES, name=name, block=_BLOCK, blocks=blocks)
    status, output = shell.run("place=" + finding)
    lines = os.fsdecode(output).splitlines()
    if status:
        raise StapyError(
            "no-room-on-board",
            f"{shell.destination} has no place for {blocks * _BLOCK >> 10} KB of programs: "
            + "; ".join(dict.fromkeys(lines)),
            hint="make room in one of these, or mount a tmpfs on /tmp",
        )
    directory = lines[-1]
    for file, content in files.items():
        path = shlex.quote(f"{directory}/{file}")
        shell.run(_RECEIVE.format(path=path, size=len(content), block=_BLOCK), content)
    return directory
