"""Reading a script, whatever editor or system it was saved by."""

import codecs
from pathlib import Path

from stapy.diagnostics import Source, StapyError
from stapy.syntax import limits


def read_source(path: Path, *, is_library: bool = False) -> Source:
    """Reads and decodes a script's file. Raises if it is unreadable, too large or binary."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.SOURCE_BYTES + 1)
    except FileNotFoundError:
        cause, hint = "there is no such file", "check the path, or give the script's text with -e"
    except IsADirectoryError:
        cause, hint = "it is a directory", "name a script file inside it"
    except PermissionError:
        cause, hint = "permission denied", "check the permissions of the file and its directories"
    except OSError as error:
        cause, hint = (error.strerror or "it cannot be opened").lower(), "check the path"
    else:
        return source_from_bytes(str(path), data, is_library=is_library)
    raise StapyError("unreadable-script", f"cannot read '{path}': {cause}", hint=hint)


def source_from_bytes(name: str, data: bytes, *, is_library: bool = False) -> Source:
    """Decodes UTF-8 or UTF-16 and normalizes line ends. Raises if it is too large or binary."""
    if len(data) > limits.SOURCE_BYTES:
        raise StapyError(
            "script-too-large",
            f"'{name}' is larger than the limit of {limits.SOURCE_BYTES >> 20} MiB",
            hint="check that this is the script you meant, or split it into tapsets",
        )
    text = _decode(data)
    if text is None or "\0" in text:
        raise StapyError(
            "binary-script",
            f"'{name}' holds binary data, not the text of a script",
            hint="name a script saved as UTF-8; a program to trace goes after -c",
        )
    line_end = "\r\n" if "\n" in text else "\r"
    return Source(name, text.replace(line_end, "\n"), is_library=is_library)


def _decode(data: bytes) -> str | None:
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return to_text(data.removeprefix(codecs.BOM_UTF8))
    try:
        return data.decode("utf-16")
    except UnicodeDecodeError:
        return None


def to_text(data: bytes) -> str:
    """Decode any bytes, in such a way that `to_bytes` gives them back."""
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    """Encodes text as UTF-8, restoring any bytes that `to_text` could not decode."""
    return text.encode("utf-8", "surrogateescape")
