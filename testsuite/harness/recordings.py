"""Recordings as docs/reference/formats.md specifies them, with no code of the product's."""

import struct
import zlib

SIGNATURE = b"\x89STAPYREC\r\n\x1a" + struct.pack("<I", 1)
FORMAT, PROBE, STARTED, TEXT, WARNING, ERROR, DROPPED, TIMING, COMMAND, SWITCH, END = range(1, 12)
PRINT = 16
UNKNOWN = 0xFFFFFFFF


def frame(kind, *values, time=-1, cpu=UNKNOWN, probe=UNKNOWN):
    payload = payload_of(values)
    body = struct.pack("<IIqII", 28 + len(payload), kind, time, cpu, probe) + payload
    return body + struct.pack("<I", zlib.crc32(body))


def payload_of(values):
    return b"".join(
        struct.pack("<q", each) if isinstance(each, int) else _string(each) for each in values
    )


def _string(text):
    return struct.pack("<I", len(text)) + text + b"\0"


def frames_of(recording):
    """The kind of each frame, and where it ends."""
    assert recording.startswith(SIGNATURE)
    end = len(SIGNATURE)
    while end < len(recording):
        size, kind = struct.unpack_from("<II", recording, end)
        body, end = recording[end : end + size - 4], end + size
        assert recording[end - 4 : end] == struct.pack("<I", zlib.crc32(body))
        yield kind, end
