"""A column of times, as epoch numbers or as dates, to milliseconds since 1970."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from cassubts.pipeline.raw.days import Order, parse_day
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.task.durations import DAY, UNITS

MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "steps": 1000} | {
    name: 1000 * n for name, n in UNITS["seconds"].items()
}
EARLIEST, LATEST = -11_676_096_000_000, 10**13  # the years 1600 and 2286

_EXPONENT = r"^[0-9](?:[.,][0-9]+)?[eE]\+?[0-9]+$"
_SPREADSHEET = r"^[0-9](?:[.,][0-9]{1,5})?E\+[0-9]+$"
_CLOCK = (
    r"(?i)(?:T|\s*\bat\s+|[\s_]+|日)(?<half>[上下]午)?\s*(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2})(?<fraction>[.,][0-9]+)?)?\s*(?:(?<noon>[ap])\.?m\b\.?)?\s*"
    r"(?<zone>(?:Z|UTC|GMT)?(?:(?<sign>[-+−])(?<hours>[01]?[0-9])(?::?(?<minutes>[0-5][0-9]))?\b)?)"
)


@dataclass
class Findings:
    """What a block's times leave to be judged, or said, for the whole file. Examples are a line and its cell."""

    examples: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The first date that proves `dmy`, proves `mdy`, or is `doubtful`."""
    zoneless: int = 0
    small: int = 0
    """Numbers that would be epoch times within three years of 1970, and so may be anything."""
    midnights: int = 0
    """Times at the very start of a day, as dates with no time of day are."""
    twice: int = 0
    """Local times that occur twice as the clocks go back. They are read as the first."""


def parse_times(rows: Rows, timezone: str, order: Order | None) -> Findings:
    """Turn `time` into milliseconds. Rows with no such time are refused; those in doubt are only taken out."""
    findings = Findings()
    rows.frame = rows.frame.hstack(_at_once(rows.frame["time"]) or _one_by_one(rows, order, findings))
    if "doubtful" in rows.frame.columns:
        rows.frame = rows.frame.remove(pl.col("doubtful"))
    moment, local = pl.col("moment"), pl.col("local")
    if rows.frame["time"].dtype.is_temporal():  # a date that is far out of range cannot be shown as one
        rows.frame = rows.frame.with_columns(time=moment)
    rounded = pl.col("time").cast(pl.String).str.contains(_EXPONENT)
    if rows.frame["moment"].has_nulls():
        rows.refuse(moment.is_null() & rounded, "time", "its time {} was rounded, so export that column again in full")
    unread = "its time {} is neither epoch time nor a date such as 2024-01-31 14:30:00+08:00"
    rows.refuse(moment.is_null() | ~moment.is_between(EARLIEST, LATEST), "time", unread)

    near_1970 = rows.frame.filter(moment.abs() < 10**11)["time"]
    findings.small = int(near_1970.str.contains(r"^[^-/:]*$|^-[0-9.,]+$").sum()) if near_1970.dtype == pl.String else 0
    findings.zoneless = int(rows.frame["local"].sum())
    if (rows.frame["moment"].head(1) % (1000 * DAY) == 0).all():
        findings.midnights = int((rows.frame["moment"] % (1000 * DAY) == 0).sum())
    if findings.zoneless and timezone != "UTC":
        place = moment.cast(pl.Datetime("ms")).dt.replace_time_zone
        first, last = (place(timezone, ambiguous=which, non_existent="null") for which in ("earliest", "latest"))
        rows.frame = rows.frame.with_columns(
            moment=pl.when(local).then(first.dt.epoch("ms")).otherwise(moment), last=last
        )
        findings.twice = rows.frame.select((local & (pl.col("last").dt.epoch("ms") != moment)).sum()).item()
        rows.refuse(moment.is_null(), "time", f"its time {{}} does not exist in {timezone}, so check --timezone")
    rows.frame = rows.frame.with_columns(time=moment).drop("moment", "local", "doubtful", "last", strict=False)
    return findings


def _at_once(cells: pl.Series) -> list[pl.Series] | None:
    """Return `moment` and `local` if every cell is of one usual kind: a Parquet date, a whole number or ISO 8601."""
    if cells.dtype == pl.String:
        with suppress(pl.exceptions.InvalidOperationError):
            cells.head(1).cast(pl.Int64)  # a cast that fails takes as long as one that works
            if not (moments := _epoch(cells.cast(pl.Int64))).has_nulls():
                return [moments.alias("moment"), pl.repeat(False, len(cells), eager=True).alias("local")]
        text = cells.to_arrow()
        for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
            with suppress(pa.ArrowInvalid):
                text[:1].cast(kind)
                return _at_once(pl.Series(text.cast(kind)))
        return None
    local = getattr(cells.dtype, "time_zone", None) is None
    return [cells.dt.epoch("ms").alias("moment"), pl.repeat(local, len(cells), eager=True).alias("local")]


def _epoch(number: pl.Series, thousandths: pl.Series | int = 0) -> pl.Series:
    """Tell seconds, milliseconds, microseconds and nanoseconds apart by size. A number that fits none gives null.

    The gaps between them hold 202401311430 and 20240131143000, which are dates.
    """
    if number.is_between(EARLIEST // 1000, LATEST // 1000).all():
        return number * 1000 + thousandths
    size = pl.lit(number)
    seconds = pl.when(size.is_between(EARLIEST // 1000, LATEST // 1000)).then(size * 1000 + thousandths)
    finer = (pl.when(each.is_between(LATEST // 40, LATEST)).then(each) for each in (size, size // 1000, size // 10**6))
    return pl.select(pl.coalesce(seconds, *finer)).to_series()


def _one_by_one(rows: Rows, order: Order | None, findings: Findings) -> list[pl.Series]:
    """Return `moment`, `local` and `doubtful` for cells in any mix of forms, reading each distinct cell once."""
    cells = rows.frame.select("line", "time").unique("time", keep="first", maintain_order=True)
    cells = cells.with_columns(number=_decimal(cells["time"]))
    text = pl.when(pl.col("number").is_null()).then("time").str.normalize("NFKC")
    text = text.str.replace(r"^([0-9]{8})T?([0-9]{2})([0-9]{2})([0-9]{2})?", "$1 $2:$3:${4}").str.replace(":$", "")
    cells = cells.with_columns(text=text).with_columns(
        pl.col("text").str.extract_groups(_CLOCK).struct.unnest(), day=pl.col("text").str.replace(_CLOCK, " ")
    )
    days = pl.DataFrame(
        [(day, *parse_day(day, order)) for day in cells["day"].drop_nulls().unique()],
        {"day": pl.String, "days": pl.Int64, "proves": pl.String, "doubtful": pl.Boolean},
        orient="row",
    )
    cells = cells.join(days, on="day", how="left", maintain_order="left")
    kind = pl.when("doubtful").then(pl.lit("doubtful")).otherwise("proves")
    firsts = cells.select("line", "time", kind=kind).drop_nulls().unique("kind", keep="first")
    findings.examples = {kind: (line, cell) for line, cell, kind in firsts.rows()}
    cells = cells.select(
        "time",
        moment=pl.coalesce("number", pl.col("days") * DAY * 1000 + _time_of_day()),
        local=pl.col("number").is_null() & (pl.col("zone").fill_null("") == ""),
        doubtful=pl.col("doubtful").fill_null(False),
    )
    return rows.frame.select("time").join(cells, on="time", maintain_order="left").drop("time").get_columns()


def _decimal(cells: pl.Series) -> pl.Series:
    """Read epoch numbers with a fraction, thousands separators, or an exponent that lost no digit."""
    grouped = cells.str.contains(r"^[0-9]{1,3}(?:[,.'\s][0-9]{3}){2,}$")
    text = cells.str.replace_all(r"[,.'\s]", "").zip_with(grouped, cells.str.replace(",", ".", literal=True))
    exponent, plain = text.str.contains(_EXPONENT), text.str.contains(r"^-?[0-9]+(?:\.[0-9]+)?$")
    value = pl.when(plain | exponent & ~text.str.contains(_SPREADSHEET)).then(text.cast(pl.Float64, strict=False))
    whole, thousandths = pl.select(whole=value.floor(), thousandths=(value % 1 * 1000 + 1e-3).floor())
    moments = _epoch(whole.cast(pl.Int64, strict=False), thousandths.cast(pl.Int64, strict=False))
    return moments.set(exponent, None) if exponent.any() and _rounded(moments.drop_nulls()) else moments


def _rounded(moments: pl.Series) -> bool:
    """Tell whether these distinct times all end in more zeros than chance, or a clock with no seconds, explains."""
    step = int(np.gcd.reduce(moments.to_numpy())) / 1000
    zeros = sum(step % 10**digits == 0 for digits in range(1, 7))
    return zeros * len(moments) >= 4 and (zeros > 2 or step % 60 > 0) and bool((moments > 10**11).any())


def _time_of_day() -> pl.Expr:
    """Return the milliseconds that `_CLOCK`'s groups add to the start of the day in UTC, or null if out of range."""
    hour, minute, second, hours, minutes = (
        pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    thousandths = pl.col("fraction").str.slice(1, 3).str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
    afternoon = pl.coalesce("noon", "half").is_in(["p", "P", "下午"])
    sound = (hour <= pl.when(afternoon.is_null()).then(23).otherwise(12)) & (minute < 60) & (second <= 60)
    hour = pl.coalesce(hour % 12 + 12 * afternoon.cast(pl.Int64), hour)
    offset = (hours * 60 + minutes) * pl.when(pl.col("sign") == "+").then(1).otherwise(-1)
    return pl.when(sound).then(((hour * 60 + minute - offset) * 60 + second) * 1000 + thousandths)
