"""Path lines: `id TAB root TAB posted TAB count TAB u1/u2/u3:time ...`, one cascade a line."""

import re
from functools import partial

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture, Events
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.raw.files import NOT_UTF8, RawFile, Span
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.sources import sequences
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.task.durations import UNITS
from cassubts.pipeline.task.protocol import Protocol

_HEAD = 1 << 14
_NOBODY = ("null", "NULL", "None", "[deleted]")
_LATEST = 10**11  # no time after a path has more than 11 digits
_EVENT = r"[^ \t\r:/]+(?:/[^ \t\r:/]+)*:[-+]?0*[0-9]{1,11}"
_PLAIN = r"^[0-9]+\t[0-9]+\t1[0-9]{9}\t[0-9]{1,9}\t"
_YEAR_OR_DAY = r"^(?:1[6-9]|20)[0-9]{2}(?:(?:0[1-9]|1[0-2])[0-3][0-9])?$"
_FIELDS = ("cascade_id", "root", "typed", "count", "events")
_NEXT_LINE = -(2**62)
_USERS = pl.col("path").str.split("/")


def captures(job: Job) -> list[Capture]:
    return [_capture(job, file) for file in job.files]


def _capture(job: Job, file: RawFile) -> Capture:
    head = file.head(_HEAD).decode("utf-8-sig", "replace")
    last_users = set(re.findall(r"[\s/]([^\s/:]+):[0-9]+(?=\s)", head))
    note = f"{file} has no users, only placeholders such as null, so every event is by nobody and hangs off the post."
    return sequences.capture(job, file, head) or Capture(
        str(file),
        file.digest,
        lambda: file.spans(job.scratch),
        partial(read, job.protocol),
        notes=(note,) if last_users and last_users <= {*_NOBODY} else (),
    )


def read(protocol: Protocol, span: Span) -> Events:
    if protocol.reader.get("time_unit") in ("ns", "us", "ms"):
        raise InputError("--time-unit: the times in path lines count seconds or more. Give s, m, h, d, y or steps.")
    rows = Rows.of_lines(span.read())
    _split_fields(rows, protocol)
    try:
        events = _events(rows.frame)
    except (pl.exceptions.PolarsError, ValueError):
        _refuse_malformed(rows)
        events = _events(rows.frame)
    events, skipped = _settle_oddities(events, protocol)
    unit = UNITS["seconds"].get(protocol.reader.get("time_unit", "s"), 1)
    root = _somebody(pl.col("root"))
    rows.frame = rows.frame.select("line", "cascade_id", "posted", root=root, digest=pl.col("events").hash())
    return Events(
        rows.with_bad(),
        events if unit == 1 else events.with_columns(pl.col("time") * unit),
        user=_somebody(_USERS.list.get(-1)),
        parent=_somebody(_USERS.list.get(-2, null_on_oob=True)),
        lines=rows.lines,
        skipped=skipped,
    )


def _somebody(user: pl.Expr) -> pl.Expr:
    return user.replace(_NOBODY, None)


def _split_fields(rows: Rows, protocol: Protocol) -> None:
    """Split the lines that are not blank into their five fields, and check the first four."""
    text, (name, root, typed, count, events) = pl.col("text"), map(pl.col, _FIELDS)
    rows.refuse(text.str.contains("\ufffd", literal=True), "text", f"it {NOT_UTF8}")
    usual = rows.frame["text"].str.contains(_PLAIN).all()  # as in the real dumps, which need no tidying and no checks
    lines = rows.frame if usual else rows.frame.filter(text.str.contains(r"\S"))
    rows.frame = lines.select("line", text.str.splitn("\t", 5).struct.rename_fields(_FIELDS)).unnest("text")
    if usual:
        rows.frame = rows.frame.with_columns(posted=typed.cast(pl.Int64))
        return
    rows.frame = rows.frame.with_columns(pl.col(_FIELDS[:4]).str.strip_chars(" "))
    fields = "five fields with tabs between: id, root, post time, count and paths"
    rows.refuse(events.is_null() | (name == "") | (root == ""), "cascade_id", f"it starts with {{}} and lacks {fields}")
    rows.check_ids("cascade_id", "root")
    rows.frame = rows.frame.with_columns(posted=_posted(rows.frame["typed"], protocol))
    rows.refuse(pl.col("posted").is_null(), "typed", "its post time {} is neither epoch time nor a year-first date")
    if protocol.reader.get("time_unit") in ("m", "h", "d", "y"):
        rows.refuse(
            typed.str.contains(_YEAR_OR_DAY), "typed", "its post time {} looks like a year or a day: add dashes"
        )
    rows.refuse(count.cast(pl.UInt32, strict=False).is_null(), "count", "its fourth field, {}, is not a count")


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


def _events(lines: pl.DataFrame) -> pl.DataFrame:
    """Return `cascade`, `path` and `time`, and raise if any event is malformed or missing.

    Events are rows of a CSV file whose separator is the colon and whose line end is the space. Read that way they
    parse three times as fast as with string functions, and a marker row between two lines says whose they are.
    """
    text, marker = lines["events"], f"-:{_NEXT_LINE}"
    joined = f" {marker} ".encode().join([marker.encode(), *text.cast(pl.Binary).to_list()])
    schema = {"path": pl.String(), "time": pl.Int64()}
    rows = pl.read_csv(joined, has_header=False, separator=":", eol_char=" ", quote_char=None, schema=schema)[1:]
    if rows["time"].has_nulls() or rows["path"].has_nulls():  # spaces in a row leave empty rows
        rows = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
    time: Array = rows["time"].fill_null(_LATEST).to_numpy()
    sizes = np.diff(np.flatnonzero(time <= -_LATEST), append=len(time))
    if (
        len(sizes) != len(lines)
        or (sizes <= lines["count"].cast(pl.UInt32).to_numpy()).any()
        or rows["path"].has_nulls()
        or time.max(initial=0) >= _LATEST
        or any(text.str.contains(stray).any() for stray in ("//|/:| /|: ", "[\t\r]"))  # apart, each is a quick search
        or (text.str.starts_with("/") | text.str.ends_with(":")).any()
    ):
        raise ValueError("malformed event")
    cascade = np.repeat(np.arange(len(lines), dtype=np.uint32), sizes)
    return rows.hstack([pl.Series("cascade", cascade)]).filter(pl.Series(time > -_LATEST))


def _refuse_malformed(rows: Rows) -> None:
    events = pl.col("events").str.strip_chars(" \t\r")
    first = events.str.replace(rf"^(?:{_EVENT}(?: +|$))+", "").str.extract(r"^([^ ]+)")
    rows.frame = rows.frame.with_columns(events, first=first)
    rows.refuse(pl.col("first").is_not_null(), "first", "the event {} is not of the form user/user:time")
    cut = events.str.count_matches(":", literal=True) < pl.col("count").cast(pl.UInt32)
    rows.refuse(cut, "count", "it has fewer events than its count, {}, so it was cut or the count is out of date")


def _settle_oddities(events: pl.DataFrame, protocol: Protocol) -> tuple[pl.DataFrame, dict[str, int]]:
    """Skip events earlier than their post. The published scripts keep those, and DeepHawkes' skips the user -1."""
    if protocol.name == "cassubts":
        reason, odd = "before_post", events["time"] < 0
    else:
        reason, events = "unknown_user", events.with_columns(pl.col("time").clip(0))
        odd = events["path"].str.contains("(?:^|/)-1(?:/|$)") if protocol.name == "deephawkes" else pl.Series([False])
    return events.filter(~odd) if odd.any() else events, {reason: int(odd.sum())}
