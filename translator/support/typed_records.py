"""Named tuples to and from the plain data of TOML and JSON, checked against their annotations."""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from stapy.diagnostics import did_you_mean

Record = TypeVar("Record")

_WORDS = {str: "a string", int: "a whole number", bool: "true or false", list: "a list"}
_LARGEST_TOML = 4 << 20
_annotations = cache(get_type_hints)


class Mismatch(Exception):
    """The data does not have the form that was expected. The caller adds the file's name."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def toml_in(path: Path) -> dict[str, object]:
    """Parses a TOML file in UTF-8 or UTF-16, as editors save it. Raises `Mismatch` or `OSError`."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_TOML + 1)
    if data.startswith(b"PK\3\4"):
        raise Mismatch("it is a built pack", "name a TOML file")
    if len(data) > _LARGEST_TOML:
        raise Mismatch(f"it is larger than the limit of {_LARGEST_TOML >> 20} MiB")
    is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    try:
        return tomllib.loads(data.decode("utf-16" if is_wide else "utf-8-sig"))
    except UnicodeDecodeError:
        raise Mismatch("it is not UTF-8 text", "save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Mismatch(f"it is not TOML: {error}") from None


def record_from(kind: type[Record], data: object, *, strict: bool = True) -> Record:
    """Builds the named tuple `kind` from plain data, or raises `Mismatch`.

    Unless `strict`, keys that `kind` does not have are ignored.
    """
    return cast(Record, _convert(kind, data, "", strict))


def plain(value: object) -> object:
    """Converts named tuples to dicts and other tuples to lists, recursively."""
    if hasattr(value, "_asdict"):
        return {key: plain(each) for key, each in value._asdict().items()}
    return [plain(each) for each in value] if isinstance(value, tuple) else value


def _convert(kind: Any, data: object, place: str, strict: bool) -> object:
    choices = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    for choice in choices:
        if type(data) is not _plain_type(choice):
            continue
        if isinstance(data, dict):
            return _record(choice, data, place, strict)
        if isinstance(data, list):
            element = get_args(choice)[0]
            numbered = enumerate(data, 1)
            return tuple(_convert(element, each, f"{place}[{i}]", strict) for i, each in numbered)
        return data
    wanted = (_plain_type(each) for each in choices if each is not type(None))
    words = " or ".join(_WORDS.get(each, "a table") for each in wanted)
    raise Mismatch(f"{place or 'the whole'} must be {words}")


def _plain_type(kind: Any) -> Any:
    return list if get_origin(kind) is tuple else dict if hasattr(kind, "_fields") else kind


def _record(kind: Any, data: dict[str, object], place: str, strict: bool) -> object:
    fields, where = _annotations(kind), f" in {place}" if place else ""
    for key in data:
        if strict and key not in fields:
            hint = did_you_mean(key, fields) or f"the keys there are {', '.join(fields)}"
            raise Mismatch(f"there is no key '{key}'{where}", hint)
    for key in fields:
        if key not in data and key not in kind._field_defaults:
            raise Mismatch(f"the key '{key}' is missing{where}")
    places = {key: f"{place}.{key}" if place else key for key in fields if key in data}
    return kind(**{key: _convert(fields[key], data[key], places[key], strict) for key in places})
