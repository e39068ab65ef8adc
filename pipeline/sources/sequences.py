"""Cascades written as a run of users and times, with no parents, so that every event hangs off the post.

sequences: `user time,user time` or `user,time user,time`, a cascade a line (FOREST, MS-HGAT)
total:     `id date user count`, then a line of `user date user date` (Influence Locality's total.txt)
reposts:   `id count`, then a line of `time user` for each repost (its repost_data.txt)
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture, Events
from cassubts.pipeline.raw.files import NOT_UTF8, RawFile, Span
from cassubts.pipeline.raw.rows import Rows, line_ends
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.task.durations import UNITS
from cassubts.pipeline.task.protocol import Protocol

_USER, _NUMBER = r"[^\s,:]+", r"[0-9]+(?:\.[0-9]*)?(?:[eE]\+?[0-9]+)?"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}-[0-9]{2}:[0-9]{2}:[0-9]{2}"
_WITH_COMMAS, _WITH_SPACES = rf"{_USER}[ \t]+{_NUMBER}", rf"{_USER},{_NUMBER}"
_SEQUENCE = rf"(?:{_USER}[ \t]+)?{_WITH_COMMAS}(?: *, *{_WITH_COMMAS})*[ ,]*|{_WITH_SPACES}(?:\s+{_WITH_SPACES})*"
_TWO_EVENTS = rf"(?m)^ *(?:(?:{_USER} +)?{_WITH_COMMAS} *, *{_WITH_COMMAS}|{_WITH_SPACES}[ \t]+{_WITH_SPACES})"
_TOTAL, _REPOSTS = rf"[0-9]+[ \t]+{_DATE}[ \t]+[0-9]+[ \t]+[0-9]+", r"[0-9]{1,8}[ \t]+[0-9]+"
_YEAR_1980, _LATEST = 315_532_800, 10**11
_TEXT, _TIME = pl.col("text"), pl.col("time")


def capture(job: Job, file: RawFile, head: str) -> Capture | None:
    """Return the file's capture if its start shows one of these layouts."""
    protocol, name = job.protocol, str(file)
    if re.match(rf"\s*{_TOTAL}\s*\n", head):
        blocks = partial(file.spans, job.scratch, _before(_TOTAL))
        return Capture(name, file.digest, blocks, partial(_read_total, protocol))
    if re.match(rf"\s*{_REPOSTS}\s*\n[0-9]{{9,10}}[ \t]+[0-9]+\s*(\n|$)", head):
        note = f"{name} holds no posts, so each cascade's first repost stands in for its post; total.txt has them."
        blocks = partial(file.spans, job.scratch, _before(_REPOSTS))
        return Capture(name, file.digest, blocks, _read_reposts, notes=(note,))
    if ":" not in head and (first := re.search(_TWO_EVENTS, head)):
        shared = sum(PurePath(str(each)).name == PurePath(name).name for each in job.files) > 1
        prefix = "" if len(job.files) == 1 else f"{name if shared else PurePath(name).name}:"
        read = partial(_read_sequences, prefix, _ticks_a_unit(name, re.split(r"[\s,]", first[0])[-1], protocol))
        return Capture(name, file.digest + prefix, partial(_numbered, file, job.scratch), read)
    return None


def _before(header: str) -> re.Pattern[bytes]:
    return re.compile(rf"\n(?={header}[ \t\r]*\n)".encode())


def _numbered(file: RawFile, scratch: Path) -> Iterator[Span]:
    lines = 0
    for span in file.spans(scratch):
        before, lines = lines, lines + line_ends(span.read())
        yield replace(span, lines_before=before)


def _ticks_a_unit(name: str, time: str, protocol: Protocol) -> float:
    """Epoch seconds and milliseconds show by their size. Smaller numbers may count hours, as Memetracker's do."""
    unit = protocol.reader.get("time_unit")
    if unit is None and float(time) < _YEAR_1980:
        raise InputError(
            f"{name}: times such as {time[:20]} are too small for epoch seconds, so their unit is unknown. "
            "Give it to cascade-prep paths with --time-unit, such as s or h."
        )
    unit = "ms" if unit in (None, "s") and float(time) >= _LATEST else unit or "s"
    return {"ms": 1e-3, "us": 1e-6, "ns": 1e-9, **UNITS["seconds"]}.get(unit, 1)


def _read_sequences(prefix: str, unit: float, span: Span) -> Events:
    """MS-HGAT's Stack Exchange lines start with a user who has no time, and who takes that of the next."""
    rows = _records(span, "", _SEQUENCE, "users and times, as in `7 1706691601,8 1706692201`")
    timed = _TEXT.str.replace(rf"^({_USER})[ \t]+({_USER})[ \t]+({_NUMBER}) *(,|$)", "${1} ${3},${2} ${3},")
    rows.frame = rows.frame.with_columns(
        timed, cascade_id=prefix + (pl.col("line") + span.lines_before).cast(pl.String)
    )
    return _cascades(rows, ("user", "time"), (_TIME.cast(pl.Float64) * unit).round(2), _TIME.min())


def _read_total(protocol: Protocol, span: Span) -> Events:
    """The count is that of all Weibo, of which the dump has a part."""
    rows = _records(span, _TOTAL, rf"{_TOTAL}(?:\s+[0-9]+\s+{_DATE})*", "`id date user count` and a line of reposts")
    rows.frame = rows.frame.with_columns(
        _TEXT.str.replace(r"^\S+\s+(\S+)\s+(\S+)\s+\S+", "${2} ${1}"), cascade_id=_TEXT.str.extract(r"^(\S+)")
    )
    local = _TIME.str.to_datetime("%Y-%m-%d-%H:%M:%S", time_unit="ms", strict=False, cache=False)
    moment = local.dt.replace_time_zone(protocol.timezone, ambiguous="earliest", non_existent="null")
    return _cascades(rows, ("user", "time"), moment.dt.epoch("s"), _TIME.first())


def _read_reposts(span: Span) -> Events:
    rows = _records(
        span, _REPOSTS, rf"{_REPOSTS}(?: [0-9]{{9,10}}[ \t]+[0-9]+)*", "`id count` and lines of `time user`"
    )
    stated = _TEXT.str.extract(r"^\S+\s+(\S+)").cast(pl.Float64)
    rows.refuse(pl.col("lines") - 1 < stated, "text", "it has fewer reposts than it states, so it was cut")
    rows.frame = rows.frame.filter(pl.col("lines") > 1).with_columns(
        _TEXT.str.replace(r"^\S+\s+\S+", ""), cascade_id=_TEXT.str.extract(r"^(\S+)")
    )
    return _cascades(rows, ("time", "user"), _TIME.cast(pl.Int64), _TIME.min())


def _records(span: Span, header: str, record: str, form: str) -> Rows:
    """Join each `header` line, if there are such, with the `lines` after it. Refuse what is then no `record`."""
    rows = Rows.of_lines(span.read())
    rows.frame = rows.frame.with_columns(_TEXT.str.strip_chars()).filter(_TEXT != "")
    if header:
        records = rows.frame.group_by(record=_TEXT.str.contains(f"^{header}$").cum_sum(), maintain_order=True)
        rows.frame = records.agg(pl.first("line"), _TEXT, lines=pl.len()).with_columns(_TEXT.list.join(" "))
    rows.refuse(_TEXT.str.contains("\ufffd", literal=True), "text", f"it {NOT_UTF8}")
    rows.refuse(~_TEXT.str.contains(f"^(?:{record})$"), "text", f"the cascade {{}} is not written as {form}")
    return rows


def _cascades(rows: Rows, pair: tuple[str, str], ticks: pl.Expr, posted: pl.Expr) -> Events:
    """Split each `text` into pairs. `ticks` reads a time, and `posted` picks the post's among a cascade's."""
    words = rows.frame.select("line", _TEXT.str.replace_many([",", "\t"], [" ", " "]).str.split(" ")).explode("text")
    words = words.filter(_TEXT != "")
    events = words.gather_every(2).rename({"text": pair[0]}).with_columns(words["text"][1::2].alias(pair[1]))
    events = events.with_columns(time=ticks)
    unread = events.filter(_TIME.is_null() | (_TIME >= _LATEST))["line"].implode()
    rows.refuse(pl.col("line").is_in(unread), "text", "one of its times is no real date, or is in another unit")
    events = events.remove(pl.col("line").is_in(unread)).with_columns(cascade=pl.col("line").rle_id())
    posts = events.group_by("cascade", maintain_order=True).agg(
        root=pl.col("user").filter(_TIME.eq(posted)).first(), posted=posted
    )
    age = _TIME - pl.lit(posts["posted"]).gather(pl.col("cascade"))
    aged = events.select("cascade", "user", time=(age + 1e-4).floor().cast(pl.Int64)).filter(_TIME >= 0)
    rows.frame = rows.frame.select(
        "line", "cascade_id", root=posts["root"], posted=posts["posted"].cast(pl.Int64), digest=_TEXT.hash()
    )
    early = {"before_post": len(events) - len(aged)}
    return Events(rows.with_bad(), aged.with_columns(parent=pl.lit(None, pl.String)), lines=rows.lines, skipped=early)
