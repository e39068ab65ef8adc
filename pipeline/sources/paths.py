"""Path lines: `id TAB root TAB posted TAB count TAB u1/u2/u3:time ...`, one cascade a line."""

import re
from functools import partial

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture, Events
from cassubts.pipeline.raw.files import NOT_UTF8, RawFile, Span
from cassubts.pipeline.raw.rows import PLACEHOLDERS, Rows
from cassubts.pipeline.sources import sequences
from cassubts.pipeline.sources.path_text import LATEST, PathText
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.task.durations import UNITS
from cassubts.pipeline.task.protocol import Protocol

_HEAD = 1 << 14
_EVENT = r"[^ \t\r:/]+(?:/[^ \t\r:/]+)*:[-+]?0*[0-9]{1,11}"
_PLAIN = r"^[0-9]+\t[0-9]+\t1[0-9]{9}\t[0-9]{1,9}\t"
_YEAR_OR_DAY = r"^(?:1[6-9]|20)[0-9]{2}(?:(?:0[1-9]|1[0-2])[0-3][0-9])?$"
_FIELDS = ("cascade_id", "root", "typed", "count", "events")


def captures(job: Job) -> list[Capture]:
    return [_capture(job, file) for file in job.files]


def _capture(job: Job, file: RawFile) -> Capture:
    head = file.head(_HEAD).decode("utf-8-sig", "replace")
    last_users = set(re.findall(r"[\s/]([^\s/:]+):[0-9]+(?=\s)", head))
    note = f"{file} has no users, only placeholders such as null, so every event is an anonymous repost of the post."
    return sequences.capture(job, file, head) or Capture(
        str(file),
        file.digest,
        lambda: file.spans(job.scratch),
        partial(read, job.protocol),
        notes=(note,) if last_users and last_users <= {*PLACEHOLDERS} else (),
    )


def read(protocol: Protocol, span: Span) -> Events:
    if protocol.reader.get("time_unit") in ("ns", "us", "ms"):
        raise InputError("--time-unit: the times in path lines count seconds or more. Give s, m, h, d, y or steps.")
    rows = Rows.of_lines(span.read())
    _split_fields(rows, protocol)
    try:
        text, events = _events(rows.frame)
    except ValueError:
        _refuse_malformed(rows)
        text, events = _events(rows.frame)
    events, skipped = _settle_oddities(text, events, protocol)
    unit = UNITS["seconds"].get(protocol.reader.get("time_unit", "s"), 1)
    root = pl.col("root").replace(PLACEHOLDERS, None)
    rows.frame = rows.frame.select("line", "cascade_id", "posted", root=root, digest=pl.col("events").hash())
    return Events(
        rows.with_bad(),
        events if unit == 1 else events.with_columns(pl.col("time") * unit),
        names=text.names,
        hashes=text.hashes,
        lines=rows.lines,
        skipped=skipped,
    )


def _split_fields(rows: Rows, protocol: Protocol) -> None:
    """Split the lines that are not blank into their five fields, and check the first four."""
    text, (name, root, typed, count, events) = pl.col("text"), map(pl.col, _FIELDS)
    rows.refuse(text.str.contains("\ufffd", literal=True), "text", f"it {NOT_UTF8}")
    heads = rows.frame["text"].str.extract(_PLAIN, 0)
    if not heads.has_nulls():  # as in the real dumps, which need no tidying, no checks and no copy of their events
        rows.frame = rows.frame.select("line", events=text.str.slice(heads.str.len_bytes()))
        rows.frame = rows.frame.hstack(heads.str.split_exact("\t", 3).struct.rename_fields(_FIELDS[:4]).struct.unnest())
        rows.frame = rows.frame.with_columns(posted=typed.cast(pl.Int64))
        return
    lines = rows.frame.filter(text.str.contains(r"\S"))
    rows.frame = lines.select("line", text.str.splitn("\t", 5).struct.rename_fields(_FIELDS)).unnest("text")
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
    plain = pl.Series(np.abs(numbers.to_numpy()) <= LATEST // 10)
    if protocol.clock != "seconds" or plain.all():
        return numbers.zip_with(plain, numbers.clear(len(numbers)))
    from cassubts.pipeline.raw.times import parse_times  # brings in pyarrow, which epoch seconds do without

    rows = Rows(typed.alias("time").to_frame().with_row_index("line").drop_nulls(), len(typed))
    parse_times(rows, protocol.timezone, None)
    return numbers.clear(len(numbers)).scatter(rows.frame["line"], rows.frame["time"] // 1000)


def _events(lines: pl.DataFrame) -> tuple[PathText, pl.DataFrame]:
    """Raises ValueError if any event is malformed or missing."""
    text = PathText(lines["events"])
    if (text.sizes < lines["count"].cast(pl.UInt32).to_numpy()).any():
        raise ValueError("a line has fewer events than its count")
    return text, text.events()


def _refuse_malformed(rows: Rows) -> None:
    events = pl.col("events").str.strip_chars(" \t\r")
    first = events.str.replace(rf"^(?:{_EVENT}(?: +|$))+", "").str.extract(r"^([^ ]+)")
    rows.frame = rows.frame.with_columns(events, first=first)
    rows.refuse(pl.col("first").is_not_null(), "first", "the event {} is not of the form user/user:time")
    cut = events.str.count_matches(":", literal=True) < pl.col("count").cast(pl.UInt32)
    rows.refuse(cut, "count", "it has fewer events than its count, {}, so it was cut or the count is out of date")


def _settle_oddities(text: PathText, events: pl.DataFrame, protocol: Protocol) -> tuple[pl.DataFrame, dict[str, int]]:
    """Skip events earlier than their post. The published scripts keep those, and DeepHawkes' skips the user -1."""
    if protocol.name == "cassubts":
        reason, odd = "before_post", events["time"] < 0
    else:
        reason, events = "unknown_user", events.with_columns(pl.col("time").clip(0))
        odd = pl.Series(text.passing("-1") if protocol.name == "deephawkes" else [False])
    return events.filter(~odd) if odd.any() else events, {reason: int(odd.sum())}
