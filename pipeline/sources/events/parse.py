"""One file of events to pieces in the cache, with the checks that need the whole file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.raw.columns import Columns, listed
from cassubts.pipeline.raw.days import Order
from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.raw.rows import NO_VALUE, PLACEHOLDERS, ROUNDED, Rows, quoted
from cassubts.pipeline.raw.scan import Scan, scan
from cassubts.pipeline.raw.times import MILLISECONDS, Findings, parse_times
from cassubts.pipeline.sources.events.keys import ODD, find, follow, key_of
from cassubts.pipeline.sources.events.pieces import MINUTE, write_piece
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.store import Store
from cassubts.pipeline.task.durations import YEAR
from cassubts.pipeline.task.protocol import Protocol

COLUMNS = ("user", "time", "cascade", "parent", "id")
_TOTAL = r"(?i)^(?:(?:grand )?total|sum|合计|总计):?$"
_FEW_SMALL = 0.1  # the share of epoch times that may lie near 1970
_LONGEST_OFFSET, _LONGEST_COUNT = 20 * YEAR, 300 * YEAR  # a larger number in --time-unit is an epoch time
_SHEET_DAYS = range(30_000, 55_001)  # the years 1982 to 2050, as spreadsheets number days
_DASHLESS_DAYS = range(1900_01_01, 2100_12_32)
_REMEDY = "Add a header that has it, or name yours with --{}-column"


@dataclass(frozen=True)
class _Columns(Columns):
    """A file needs a user, a time and any one of the rest. A column that has another use is not the message's id."""

    def among(self, header: Sequence[str]) -> dict[str, int]:
        found = super().among(header)
        return {name: place for name, place in found.items() if name != "id" or [*found.values()].count(place) == 1}

    def suffice(self, found: dict[str, int]) -> bool:
        return len(found) > len(self.required) and super().suffice(found)


class _Parsed(NamedTuple):
    findings: Findings
    nameless: int
    """Rows that name no cascade, and lead to none."""
    pieces: tuple[tuple[str, bool], ...] = ()
    """Each with whether it is loose: its rows' cascades are not known yet."""
    rows: int = 0
    latest: int = 0
    earliest: int = 0
    precision: int = 1
    traits: frozenset[str] = frozenset()
    """What some row shows: see `_traits`."""


def parse(job: Job, file: RawFile, zero_is_id: bool = False) -> dict[str, Any]:
    """Return the file's `pieces`, each with the lines before it, and what else is known of the file, as JSON."""
    protocol = job.protocol
    names = {column: _names(protocol.reader[f"{column}_column"]) for column in COLUMNS}
    header = protocol.reader["columns"].split(",") if protocol.reader["columns"] else ()
    columns = _Columns(names, COLUMNS[:2], _REMEDY, tuple(header))

    def read(order: Order | None) -> Scan[_Parsed]:
        return scan(job, file, columns, partial(_parse_block, protocol, order, zero_is_id, job.store))

    done, notes = read(protocol.reader["date_order"]), []
    if order := _proven_order(done):
        done = read(order)
        notes.append(f"dates such as 01/02 are read as --date-order {order}, the only order that fits the others.")
    blocks = [block for _, block in done.results if block.rows]
    if blocks and not any("user" in block.traits for block in blocks):
        notes.append("no row has a user, so every event is anonymous.")
    return {
        "pieces": [(before, *piece) for before, block in done.results for piece in block.pieces],
        "lines": done.lines,
        "rows": sum(block.rows for block in blocks),
        "skipped": {"bad_line": done.bad, "no_cascade": sum(block.nameless for _, block in done.results)},
        "header": listed(done.table.header),
        "columns": {column: done.table.header[place] for column, place in done.table.places.items()},
        "traits": sorted({trait for block in blocks for trait in block.traits}),
        "earliest": min((block.earliest for block in blocks), default=0),
        "latest": max((block.latest for block in blocks), default=0),
        "precision": min((block.precision for block in blocks), default=1),
        "days_only": all(block.findings.midnights >= block.rows for block in blocks),
        "notes": notes + (_judge_times(file, blocks, protocol) if blocks else []),
    }


def _names(typed: str) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys([*typed.split(","), typed])))  # one name may have a comma in it


def _parse_block(protocol: Protocol, order: Order | None, zero_is_id: bool, store: Store, rows: Rows) -> _Parsed:
    ids = [column for column in COLUMNS if column != "time" and column in rows.frame.columns]
    _remove_total(rows, ids)
    rows.require("time")
    if "cascade" in ids and "id" not in ids:
        rows.require("cascade")
    elif "cascade" in ids and not rows.plain:  # beside a cascade column ids may have no use, so they stop nothing
        rows.frame = rows.frame.with_columns(pl.when(~pl.col("id").cast(pl.String).str.contains(ROUNDED)).then("id"))
    rows.check_ids(*ids)
    findings = _parse_times(rows, protocol, order)
    blanks = {column: NO_VALUE if column == "parent" else PLACEHOLDERS for column in ids if not rows.plain}
    named = rows.frame.with_columns(pl.when(~pl.col(name).is_in(words)).then(name) for name, words in blanks.items())
    table = _with_keys(named, zero_is_id)
    if table.is_empty():
        return _Parsed(findings, len(named))
    time, loose = table["time"].to_numpy(), table["key"].to_numpy() & ODD == 0
    parts = {False: table.filter(~loose), True: table.filter(loose)} if loose.any() else {False: table}
    pieces = tuple((write_piece(part, store), is_loose) for is_loose, part in parts.items() if len(part))
    times = int(time.max()), int(time.min()), _precision(time)
    return _Parsed(findings, len(named) - len(table), pieces, len(table), *times, _traits(named, table))


def _precision(time: Array) -> int:
    """Return the largest unit that divides every time. The first few mostly rule one out, which spares a pass."""
    return next(unit for unit in (MINUTE, 1000, 1) if not (time[:100] % unit).any() and not (time % unit).any())


def _remove_total(rows: Rows, ids: list[str]) -> None:
    """A spreadsheet may end in a row of sums, which has no user or no time."""
    is_total = pl.any_horizontal(pl.col(ids).cast(pl.String).str.contains(_TOTAL))
    if len(rows.frame.tail(1).filter(is_total, pl.col("user").is_null() | pl.col("time").is_null())):
        rows.frame = rows.frame.head(-1)


def _with_keys(rows: pl.DataFrame, zero_is_id: bool) -> pl.DataFrame:
    """Add each row's `key`. With no cascade, a row that has no parent is the post of its own id."""
    nothing = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    cascade, parent, message = (rows.get_column(name, default=nothing) for name in ("cascade", "parent", "id"))
    given, key = cascade.is_not_null().to_numpy(), key_of(cascade) | ODD
    if given.all() and "id" not in rows.columns:
        return rows.with_columns(key=key)
    own, above = key_of(message), key_of(parent)
    top = (above == 0) | ((parent == message) | ((parent == "0") & (not zero_is_id))).fill_null(False).to_numpy()
    post = top & (own > 0) & (~given | (own | ODD == key))
    own[post] |= ODD
    key = np.select([given, post], [key, own], above)
    if not given.all():
        key = key[follow(np.where(key & ODD == 0, find(key, own), -1))]
    rows = rows.with_columns(
        key=key,
        id=own,
        cascade=message.zip_with(pl.Series(post & ~given), cascade),
        parent=nothing.zip_with(pl.Series(post), parent),
    )
    return rows.filter(given | post | ~top)


def _traits(named: pl.DataFrame, table: pl.DataFrame) -> frozenset[str]:
    """Return the kinds of row in a block, from which the files' roles are told. A `chain` row names no cascade."""
    keys = table["key"]
    tops = keys.filter(table["parent"].is_null()) if "parent" in table.columns else keys
    shown = {
        "user": table["user"].count(),
        "chain": table["cascade"].has_nulls(),
        "reply": len(tops) < len(keys),
        "parentless reply": tops.n_unique() < len(tops),
        "real time": "offset" not in table.columns or not table["offset"].all(),
        "offset": "offset" in table.columns and table["offset"].any(),
        "id 0": "id" in named.columns and (named["id"] == "0").any(),
        "parent 0": "parent" in named.columns and "id" in named.columns and (named["parent"] == "0").any(),
    }
    return frozenset(trait for trait, found in shown.items() if found)


def _parse_times(rows: Rows, protocol: Protocol, order: Order | None) -> Findings:
    """Read numbers in `--time-unit`, if given. Among offsets, dates and epoch times are the real times of posts."""
    unit, offsets = MILLISECONDS.get(protocol.reader["time_unit"]), protocol.reader["offsets"]
    if unit is None or rows.frame["time"].dtype != pl.String:
        findings = parse_times(rows, protocol.timezone, order)
        if 0 < findings.small <= _FEW_SMALL * len(rows.frame):
            rows.refuse(pl.col("time").is_in([0, -1000]), "time", "its time is 0 or -1, which stands for a missing one")
        return findings
    grouped = pl.col("time").str.contains(r"^[1-9][0-9]{0,2}(?:[,'\s][0-9]{3}(?:$|[^0-9])|\.[0-9]{3}[.,])")
    rows.refuse(grouped, "time", "its time {} may have thousands separators, so export such numbers as 1234.5")
    number = rows.frame["time"].str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    counted = (number.abs() * unit < 1000 * (_LONGEST_OFFSET if offsets else _LONGEST_COUNT)).fill_null(False)
    names = rows.frame.get_column("cascade", default=number)
    if offsets and (number > _LONGEST_OFFSET).all() and names.is_unique().all():
        counted &= False  # a file of posts in epoch seconds, which would pass for offsets in milliseconds
    read = rows.frame.with_columns(time=(number * unit).round()).filter(counted).cast({"time": pl.Int64})
    rows.frame = rows.frame.filter(~counted)
    findings = parse_times(rows, protocol.timezone, order)
    rows.frame = pl.concat([read, rows.frame])
    if offsets:
        rows.frame = rows.frame.with_columns(offset=pl.int_range(pl.len()) < len(read))
    return findings


def _proven_order(done: Scan[_Parsed]) -> Order | None:
    """Return the order of day and month if some dates are in doubt and others settle it. Refuse to guess."""
    examples: dict[str, tuple[int, str]] = {}
    for before, block in done.results:
        for kind, (line, cell) in block.findings.examples.items():
            examples.setdefault(kind, (before + line, quoted(cell)))
    if "dmy" in examples and "mdy" in examples:
        (line, cell), (other_line, other) = examples["dmy"], examples["mdy"]
        raise InputError(
            f"{done.place(line)}: {cell} has the day first, but {other} in {done.table.unit} {other_line} has the "
            "month first. Write all dates one way, best as 2024-01-31."
        )
    if "doubtful" not in examples:
        return None
    if len(examples) == 1:
        line, cell = examples["doubtful"]
        raise InputError(
            f"{done.place(line)}: the date {cell} is ambiguous. "
            "Pass --date-order dmy if the day comes first, or mdy if the month does."
        )
    return "dmy" if "dmy" in examples else "mdy"


def _judge_times(file: RawFile, blocks: list[_Parsed], protocol: Protocol) -> list[str]:
    """Refuse numbers that are no epoch times. Return what was assumed about the rest."""
    first, last = min(block.earliest for block in blocks) // 1000, max(block.latest for block in blocks) // 1000
    if sum(block.findings.small for block in blocks) > _FEW_SMALL * sum(block.rows for block in blocks):
        problem = "are too small for epoch times"
        for days, kind in (_SHEET_DAYS, "the day numbers of a spreadsheet"), (_DASHLESS_DAYS, "dates without dashes"):
            if first in days and last in days:
                problem = f"look like {kind}: write them as 2024-01-31 14:30:00"
        raise InputError(
            f"{file}: times such as {first} {problem}. If they count from each post, pass --offsets and their "
            "--time-unit, such as s or m; if from one common start, --time-unit alone."
        )
    notes, zone = [], protocol.timezone
    if any(block.findings.zoneless for block in blocks):
        notes.append(f"dates with no zone are read as {zone}; if that is wrong, give --timezone.")
    if twice := sum(block.findings.twice for block in blocks):
        notes.append(f"times in the hour that {zone} repeats in autumn are read as the earlier one ({twice:,} rows).")
    return notes
