"""Path lines: `id TAB root TAB posted TAB count TAB u1/u2/u3:time ...`, one cascade a line."""

from functools import partial

import numpy as np
import polars as pl

from cassubts.pipeline.events import Capture, Events
from cassubts.pipeline.ragged import Array, bounds_of
from cassubts.pipeline.raw.files import Span
from cassubts.pipeline.raw.rows import ROUNDED, Rows
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.task.durations import UNITS
from cassubts.pipeline.task.protocol import Protocol

_NOT_TEXT = "it is not UTF-8 text: the file is in another encoding, or packed with no ending that says so"
_LATEST = 10**11  # no time after a path has more than 11 digits
_ENTRY = r"[^ \t\r:/]+(?:/[^ \t\r:/]+)*:(?:\+?0*[0-9]{1,11}|-0+)"
_PLAIN = r"^[0-9]+\t[0-9]+\t1[0-9]{9}\t[0-9]{1,9}\t"
_YEAR_OR_DAY = r"^(?:1[6-9]|20)[0-9]{2}(?:(?:0[1-9]|1[0-2])[0-3][0-9])?$"
_KEPT = ("line", "cascade_id", "root", "posted", "problem")
_NEXT_LINE = -(2**62)
_USERS = pl.col("path").str.split("/")


def captures(job: Job) -> list[Capture]:
    for file in job.files:
        file.head(0)  # refuses a frame
    return [
        Capture(
            name=str(file),
            key=file.digest,
            blocks=partial(file.spans, job.scratch),
            read=partial(read, job.protocol),
        )
        for file in job.files
    ]


def read(protocol: Protocol, span: Span) -> Events:
    lines, covered = _lines(span.read(), protocol)
    try:
        entries = _entries(lines)
    except (pl.exceptions.PolarsError, ValueError):
        lines = _blame(lines.with_columns(pl.col("entries").str.strip_chars(" \t\r")), _malformed_entry())
        entries = _entries(lines)
    found = pl.Series(np.diff(bounds_of(entries["cascade"].to_numpy(), len(lines))))
    if (cut := found < lines["count"]).any():
        problem = "it states {} entries and has {}, so it was cut or its count is out of date"
        lines = _blame(lines, pl.when(cut).then(pl.format(problem, "count", pl.lit(found))))

    unit = UNITS["seconds"].get(protocol.reader.get("time_unit", "s"), 1)
    return Events(
        pl.DataFrame([*(lines[name] for name in _KEPT), lines["entries"].hash().alias("digest")]),
        entries if unit == 1 else entries.with_columns(pl.col("time") * unit),
        user=_USERS.list.get(-1),
        parent=_USERS.list.get(-2, null_on_oob=True),
        lines=covered,
    )


def _lines(data: bytes, protocol: Protocol) -> tuple[pl.DataFrame, int]:
    """Return the fields of the lines that are not blank, and how many lines there are in all."""
    is_ascii = data.isascii()
    data = data if is_ascii else data.decode(errors="replace").replace("\ufeff", "").encode()
    text = pl.read_lines(data if b"\n" in data else data.replace(b"\r", b"\n"), name="text").to_series()
    del data
    lines = _fields(text, protocol)
    if not is_ascii:
        unread = pl.when(text.str.contains("\ufffd")[lines["line"] - 1]).then(pl.lit(_NOT_TEXT))
        lines = lines.with_columns(problem=pl.coalesce(unread, "problem"))
    return lines, len(text)


def _fields(text: pl.Series, protocol: Protocol) -> pl.DataFrame:
    """Split the lines that are not blank into their five fields, and check the first four."""
    plain = text.str.contains(_PLAIN).all()  # as in the real dumps, which then need no tidying and no checks
    filled = np.arange(len(text)) if plain else text.str.contains(r"\S").arg_true().to_numpy()
    *head, entries = (text if plain else text.gather(filled)).str.splitn("\t", 5).struct.unnest()
    name, root, typed, count = head if plain else (field.str.strip_chars(" ") for field in head)
    lines = pl.DataFrame(
        {
            "line": filled.astype(np.uint32) + 1,
            "cascade_id": name,
            "root": root if plain else root.str.replace(r"^([0-9]+)\.0$", "$1"),  # as pandas writes a column with gaps
            "posted": typed.cast(pl.Int64) if plain else _posted(typed, protocol),
            "count": count.cast(pl.UInt32, strict=False),
            "entries": entries,
            "problem": name.clear(len(name)),
        }
    )
    if plain:
        return lines
    fields = "five fields with tabs between: id, root, post time, count and paths"
    undashed = typed.str.contains(_YEAR_OR_DAY) & (protocol.reader.get("time_unit") in ("m", "h", "d", "y"))
    checks = [
        (entries.is_null() | (name == "") | (root == ""), name, f"it starts with '{{}}' and does not have {fields}"),
        *((ids.str.contains(ROUNDED), ids, "the id '{}' was rounded as a number") for ids in (name, root)),
        (lines["posted"].is_null(), typed, "its post time '{}' is neither epoch time nor a year-first date"),
        (undashed, typed, "its post time '{}' looks like a year or a day, which is written as 2016-06-01"),
        (lines["count"].is_null(), count, "its fourth field, '{}', is not a count of entries"),
    ]
    for wrong, cell, problem in checks:
        if wrong.any():
            lines = _blame(lines, pl.when(wrong).then(pl.format(problem, _quoted(pl.lit(cell)))))
    return lines


def _posted(typed: pl.Series, protocol: Protocol) -> pl.Series:
    """Read steps, epoch times or dates. What is none of these becomes null."""
    numbers = typed.cast(pl.Int64, strict=False)
    plain = pl.Series(np.abs(numbers.to_numpy()) <= _LATEST // 10)
    if protocol.clock != "seconds" or plain.all():
        return numbers.zip_with(plain, numbers.clear(len(numbers)))
    from cassubts.pipeline.raw.times import parse_times  # brings in pyarrow, which epoch seconds do without

    rows = Rows(typed.alias("time").to_frame().with_row_index("line").drop_nulls(), len(typed))
    parse_times(rows, protocol.timezone, None)
    return numbers.clear(len(numbers)).scatter(rows.frame["line"], rows.frame["time"] // 1000)


def _entries(lines: pl.DataFrame) -> pl.DataFrame:
    """Parse the entries of the sound lines, and raise if any is malformed.

    Entries are rows of a CSV file whose separator is the colon and whose line end is the space. Read that way they
    parse three times as fast as with string functions, and a marker row between two lines says whose they are.
    """
    text = lines["entries"]
    if lines["problem"].count():
        text = text.set(lines["problem"].is_not_null(), "")
    marker = f"-:{_NEXT_LINE}"
    joined = f" {marker} ".encode().join([marker.encode(), *text.cast(pl.Binary).to_list()])
    rows = pl.read_csv(
        joined,
        has_header=False,
        separator=":",
        eol_char=" ",
        quote_char=None,
        schema={"path": pl.String, "time": pl.Int64},
    )[1:]  # the first row only shows polars that there are two columns
    if rows["time"].has_nulls() or rows["path"].has_nulls():  # spaces in a row leave empty rows
        rows = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
    time: Array = rows["time"].fill_null(-1).to_numpy()
    markers = np.flatnonzero(time < 0)
    if (
        len(markers) != len(lines)
        or rows["path"].has_nulls()
        or time.max(initial=0) >= _LATEST
        or any(text.str.contains(stray).any() for stray in ("//|/:| /|: ", "[\t\r]"))  # apart, each is a quick search
        or (text.str.starts_with("/") | text.str.ends_with(":")).any()
    ):
        raise ValueError("malformed entry")
    cascade = np.repeat(np.arange(len(lines), dtype=np.uint32), np.diff(markers, append=len(time)))
    return rows.hstack([pl.Series("cascade", cascade)]).filter(pl.Series(time >= 0))


def _malformed_entry() -> pl.Expr:
    first = pl.col("entries").str.replace(rf"^(?:{_ENTRY}(?: +|$))+", "").str.extract(r"^([^ ]+)")
    return pl.format("the entry '{}' is not of the form user/user:time, with a time of 0 or more", _quoted(first))


def _quoted(text: pl.Expr) -> pl.Expr:
    return text.str.head(40).str.replace_all(r"\p{C}", "?")


def _blame(lines: pl.DataFrame, problem: pl.Expr) -> pl.DataFrame:
    return lines.with_columns(pl.coalesce("problem", problem))
