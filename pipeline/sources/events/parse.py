"""One file of events to pieces in the cache, with the checks that need the whole file."""

from functools import partial
from typing import Any, NamedTuple

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.days import Order
from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.raw.rows import NO_VALUE, Rows, quoted
from cassubts.pipeline.raw.scan import Scan, scan
from cassubts.pipeline.raw.times import Findings, parse_times
from cassubts.pipeline.sources.events.pieces import write_piece
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.store import Store
from cassubts.pipeline.task.protocol import Protocol

_COLUMNS = ("cascade", "user", "time", "parent")
_REMEDY = "Add a header that has it, or name yours with --{}-column"
_YEAR_1973 = 10**11


class _Parsed(NamedTuple):
    piece: str
    rows: int
    earliest: int
    latest: int
    precision: int
    findings: Findings
    words: list[str]
    """The cascades and users whose id, such as NA, looks like none."""


def parse(job: Job, file: RawFile) -> dict[str, Any]:
    """Return the file's `pieces`, each with the lines before it, and what else is known of the file, as JSON."""
    protocol = job.protocol
    names = {column: (protocol.reader[f"{column}_column"],) for column in _COLUMNS}
    columns = Columns(names, _COLUMNS[:3] if names["parent"] == ("parent",) else _COLUMNS, _REMEDY)

    def read(order: Order | None) -> Scan[_Parsed]:
        return scan(job, file, columns, partial(_parse_block, protocol, order, job.store))

    done, notes = read(protocol.reader["date_order"]), []
    if order := _proven_order(done):
        done = read(order)
        notes.append(f"dates such as 01/02 are read as --date-order {order}, the only order that fits the others.")
    blocks = [block for _, block in done.results if block.rows]
    if not blocks and not done.bad:
        notes.append("there are no rows below the header.")
    if words := sorted({word for block in blocks for word in block.words}):
        notes.append(f"{', '.join(words)} is read as an id; if it stands for none, remove those rows.")
    if "parent" not in done.table.places:
        notes.append("there is no parent column, so every row hangs off the post; --parent-column names one.")
    return {
        "pieces": [(before, block.piece) for before, block in done.results if block.rows],
        "lines": done.lines,
        "rows": sum(block.rows for block in blocks),
        "bad": done.bad,
        "latest": max((block.latest for block in blocks), default=0),
        "precision": min((block.precision for block in blocks), default=1),
        "notes": notes + (_judge_times(file, blocks, protocol.timezone) if blocks else []),
    }


def _parse_block(protocol: Protocol, order: Order | None, store: Store, rows: Rows) -> _Parsed:
    rows.require("cascade", "user", "time")
    rows.check_ids(*(column for column in ("cascade", "user", "parent") if column in rows.frame.columns))
    findings = parse_times(rows, protocol.timezone, order)
    time = rows.frame["time"].to_numpy()
    if not len(time):
        return _Parsed("", 0, 0, 0, 0, findings, [])
    columns = [] if rows.plain else rows.frame.select("cascade", "user").get_columns()
    words = [f"{ids.name} {word!r}" for ids in columns for word in ids.filter(ids.is_in(NO_VALUE)).unique()]
    precision = next(size for size in (60_000, 1000, 1) if not (time[:100] % size).any() and not (time % size).any())
    piece = write_piece(rows.frame, store)
    return _Parsed(piece, len(time), int(time.min()), int(time.max()), precision, findings, words)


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


def _judge_times(file: RawFile, blocks: list[_Parsed], timezone: str) -> list[str]:
    """Refuse numbers that are dates in disguise. Return what was assumed about the rest."""
    earliest, latest = min(block.earliest for block in blocks), max(block.latest for block in blocks)
    first, last = earliest // 1000, latest // 1000
    serial = first >= 30_000 and last <= 55_000  # the years 1982 to 2050
    if serial or (first >= 1900_01_01 and last <= 2100_12_31):
        raise InputError(
            f"{file}: times such as {first} look like "
            f"{'the day numbers of a spreadsheet' if serial else 'dates without dashes'}, not epoch seconds. "
            "Write them as 2024-01-31 14:30:00."
        )
    notes = []
    if any(block.findings.zoneless for block in blocks):
        notes.append(f"dates with no zone are read as {timezone}; --timezone states otherwise.")
    elif 0 <= earliest < _YEAR_1973:
        notes.append(f"the earliest time is {first:,}, and such numbers are read as seconds since 1970.")
    if twice := sum(block.findings.twice for block in blocks):
        notes.append(f"times in the hour that {timezone} repeats in autumn are read as its first pass ({twice:,}).")
    return notes
