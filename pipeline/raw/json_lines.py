"""Tables as JSON lines. A dotted name reaches into a nested record, and into the first record of a list."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns, fold
from cassubts.pipeline.raw.files import NOT_UTF8, RawFile, Span
from cassubts.pipeline.raw.rows import Rows

Route = tuple[str | int, ...]
"""The way to a value in a record: keys, and 0 for the first item of a list."""

HEAD_RECORDS, HEAD_BLOCKS, _DEEPEST = 200, 20, 8


class LateColumn(Exception):
    """A block has a column that the start of the file lacks, so the file must be read again."""


@dataclass(frozen=True)
class JsonLines:
    header: list[str]
    places: dict[str, int]
    routes: dict[str, list[Route]]
    """For each wanted column, where a record may hold it. The first that has a value counts."""
    first_line = 0
    unit = "line"

    def read(self, span: Span) -> Rows:
        rows = _read(span.read(), self.routes)
        if late := _filled(rows) - self.places.keys():
            raise LateColumn(*late)
        rows.frame = rows.frame.select("line", *self.places)
        return rows


def open_json_lines(
    file: RawFile, head: bytes, scratch: Path, columns: Columns, late: Iterable[str]
) -> tuple[JsonLines, Iterator[Span]]:
    """A record leaves out what it lacks, so the first few may not show every column. `late` names those seen later."""
    found: list[Route] = []
    for line in head.splitlines()[:HEAD_RECORDS]:
        with suppress(ValueError, RecursionError):
            found += _routes(json.loads(line.decode("utf-8-sig", "replace")))
    seen = {_name(route): route for route in sorted(dict.fromkeys(found), key=len) if route}
    known = {fold(name): route for name, route in seen.items()}
    routes = {
        column: [known.get(fold(name), tuple(name.split("."))) for name in names]
        for column, names in columns.names.items()
        if names
    }
    header = list(seen)
    blocks = islice(file.spans(scratch), HEAD_BLOCKS)
    while True:
        header += [columns.names[column][0] for column in sorted(set(late) & _unseen(header, columns))]
        if columns.fit(header) or not (span := next(blocks, None)):
            break
        late = _filled(_read(span.read(), routes))
    places = columns.locate(header, str(file))
    if "time" in places and 0 in (route := routes["time"][0]):
        raise InputError(
            f"{file}: each line holds a list of events, as a page of an API does. Write one event a line, as "
            f"`jq -c '.{_name(route[: route.index(0)])}[]'` or `twarc2 flatten` does."
        )
    watched = {column: routes[column] for column in (*places, *_unseen([*header, *columns.folders], columns))}
    return JsonLines(header, places, watched), file.spans(scratch)


def _unseen(header: list[str], columns: Columns) -> set[str]:
    folded = set(map(fold, header))
    return {column for column, names in columns.names.items() if names and folded.isdisjoint(map(fold, names))}


def _routes(value: Any, route: Route = ()) -> Iterator[Route]:
    if isinstance(value, list) and value and len(route) < _DEEPEST:
        yield from _routes(value[0], (*route, 0))
    elif isinstance(value, dict) and len(route) < _DEEPEST:
        for key, inner in value.items():
            yield from _routes(inner, (*route, key))
    else:
        yield route


def _name(route: Route) -> str:
    return ".".join(step for step in route if isinstance(step, str))


def _filled(rows: Rows) -> set[str]:
    return {cells.name for cells in rows.frame.drop("line") if cells.count()}


def _read(data: bytes, routes: dict[str, list[Route]]) -> Rows:
    rows = Rows.of_lines(data)
    lines = rows.frame.filter(pl.col("text").str.contains(r"\S"))
    try:
        records = lines.with_columns(pl.col("text").str.json_decode(_type([*chain(*routes.values())])))
        cells = {column: pl.coalesce(map(_cell, each)) for column, each in routes.items()}
        rows.frame = records.select("line", **cells)
    except pl.exceptions.PolarsError:
        rows.frame = _read_with_care(lines, routes, rows)
    rows.trim()
    if not data.isascii() and data.decode(errors="replace").encode() != data:
        for column in routes:
            rows.refuse(pl.col(column).str.contains("\ufffd"), column, f"its {column} {{}} {NOT_UTF8}")
    return rows


def _type(routes: list[Route]) -> pl.DataType:
    """Return the type of a record that holds text at the end of each route, and nothing else."""
    steps = dict.fromkeys(route[0] for route in routes if route)
    inner = {step: _type([route[1:] for route in routes if route[:1] == (step,)]) for step in steps}
    if 0 in inner:
        return pl.List(inner[0])
    return pl.Struct({str(key): kind for key, kind in inner.items()}) if inner else pl.String()


def _cell(route: Route) -> pl.Expr:
    cell = pl.col("text")
    for step in route:
        cell = cell.struct.field(step) if isinstance(step, str) else cell.list.first()
    return cell.cast(pl.String)


def _read_with_care(lines: pl.DataFrame, routes: dict[str, list[Route]], rows: Rows) -> pl.DataFrame:
    """Parse a line at a time, to pass NaN and fields whose type varies, and to name the lines that are bad."""
    kept = []
    for line, text in lines.iter_rows():
        with suppress(ValueError, RecursionError):
            record = json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
            if isinstance(record, dict):
                cells = [next(filter(None, (_dig(record, route) for route in each)), None) for each in routes.values()]
                kept.append([line, *cells])
                continue
        rows.blame(line, "it is not one whole, valid JSON record")
    return pl.DataFrame(kept, {"line": pl.UInt32(), **dict.fromkeys(routes, pl.String())}, orient="row")


def _dig(value: Any, route: Route) -> str | None:
    if isinstance(value, list):
        return _dig(value[0], route[1:] if route[:1] == (0,) else route) if value else None
    if route:
        return _dig(value.get(route[0]), route[1:]) if isinstance(value, dict) else None
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a character
    return None if value is None else json.dumps(value)
