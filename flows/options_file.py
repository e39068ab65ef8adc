"""Options from a TOML file, as people write one, to the dataclass that declares them."""

import tomllib
from dataclasses import fields
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from cassubts.pipeline.errors import InputError

LARGEST = 1 << 20


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST:
        raise InputError(f"{path} is over {LARGEST >> 20} MiB, which no file of options is: name a TOML file.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}. Fix it: it should be TOML, in UTF-8.") from None


def as_fields(table: Any, where: str) -> dict[str, Any]:
    """Return the table with its keys spelt as fields are: `min-observed` is `min_observed`."""
    if not isinstance(table, dict):
        raise InputError(f"{where} = {table!r}: give a table{', true or false' * (where == 'train')}.")
    spelt = {key.replace("-", "_"): value for key, value in table.items()}
    if len(spelt) < len(table):
        raise InputError(f"One key of {where} is there twice, with - and with _: keep one.")
    return spelt


def from_table[T](kind: type[T], table: Any, where: str, folder: Path, **known: Any) -> T:
    """Make a dataclass. Paths count from `folder`, and `until = 1999` is as good as `until = "1999"`."""

    def path(_: type, text: Any) -> Path:
        if not isinstance(text, str | Path) or "\0" in str(text):
            raise TypeError("Expected a path in quotes")
        return folder / Path(text).expanduser()

    types = {each.name: each.type for each in fields(kind) if each.name not in known}  # type: ignore[arg-type]
    for key, value in as_fields(table, where).items():
        if key not in types:
            close = get_close_matches(key, types, 1)
            raise InputError(
                f"Unknown key {key!r} in {where}: {'write' if close else 'use'} {', '.join(close or types)}."
            )
        if types[key] in (list[Path], list[Path] | None) and isinstance(value, str):
            value = [value]
        known[key] = str(value) if types[key] == str | None and isinstance(value, int | date) else value
    try:
        return msgspec.convert(known, kind, dec_hook=path)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).replace("`", "").partition(" - at $.")
        raise InputError(f"{key or where}: {problem}.") from None
