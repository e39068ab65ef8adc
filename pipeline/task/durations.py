"""Durations and moments as people type them, and as whole ticks of a source's clock."""

import re
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from fractions import Fraction
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo

from cassubts.pipeline.errors import InputError

if TYPE_CHECKING:
    import polars as pl

Clock = Literal["seconds", "years", "steps"]

HOUR, DAY = 3600, 86_400
YEAR = 365 * DAY
LONGEST = 2**31 - 1  # shards store times as int32 ticks: 68 years of seconds

UNITS: dict[Clock, dict[str, int]] = {
    "seconds": {"y": YEAR, "d": DAY, "h": HOUR, "m": 60, "s": 1},
    "years": {"y": 1},
    "steps": {"steps": 1},
}
_SPELLINGS = {
    **{word: word[0] for word in ("sec", "second", "min", "minute", "hr", "hour", "day", "yr", "year")},
    "step": "steps",
}
_EXAMPLES = {"seconds": "90m or 2h", "years": "5y", "steps": "3steps"}


def parse_duration(text: str, clock: Clock, flag: str) -> int:
    """Return `text`, such as "2h", in ticks. `flag` names the option in an error."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d{1,12})?)\s*([a-z]+)", str(text).strip().lower())
    unit = _SPELLINGS.get(match[2].removesuffix("s"), match[2]) if match else ""
    if not match or unit not in UNITS[clock]:
        units = ", ".join(reversed(UNITS[clock]))
        raise InputError(f"{flag} {text}: give a number with a unit ({units}), such as {_EXAMPLES[clock]}.")
    ticks = Fraction(match[1]) * UNITS[clock][unit]
    if ticks.denominator != 1 or not 0 < ticks <= LONGEST:
        raise InputError(f"{flag} {text}: give a whole number of {clock}, from 1 to {LONGEST:,}.")
    return int(ticks)


def format_duration(ticks: int, clock: Clock) -> str:
    """Return the shortest spelling that `parse_duration` reads back, keeping one day as the usual 24h."""
    units = {unit: size for unit, size in UNITS[clock].items() if not ticks == size == DAY}
    return next(f"{ticks // size}{unit}" for unit, size in units.items() if ticks % size == 0)


def parse_until(text: str, clock: Clock, timezone: str, flag: str = "--until") -> int:
    """Return the first tick that the data does not cover. A bare date is the start of that day in `timezone`."""
    text = str(text).strip()
    if clock != "seconds":
        if not re.fullmatch(r"\d{1,4}" if clock == "years" else r"\d{1,12}", text):
            raise InputError(f"{flag} {text}: give the last complete {clock[:-1]} as a whole number.")
        return int(text) + 1
    if text.lower() == "now":
        return int(time.time())
    padded = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", lambda m: f"{m[1]}-{m[2]:0>2}-{m[3]:0>2}", text)
    try:
        moment = datetime.fromisoformat(padded)
        if not 1600 <= moment.year <= 9000:
            raise ValueError
    except ValueError:
        raise InputError(f"{flag} {text}: give a date, year first: 2016-06-03 or '2016-06-03 14:30'; or now.") from None
    return int(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp())


def format_moment(tick: int, clock: Clock, timezone: str) -> str:
    """Return the moment at which `tick` starts, for people."""
    if clock != "seconds":
        return f"the end of {'step ' * (clock == 'steps')}{tick - 1}"
    moment = datetime.fromtimestamp(0, ZoneInfo("UTC")) + timedelta(seconds=tick)
    return moment.astimezone(ZoneInfo(timezone)).isoformat(" ")


def parse_durations(given: str | Iterable[str], clock: Clock, flag: str) -> list[int]:
    """Return "6h,2h" or ["6h", "2h"] in ticks, rising and each once."""
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else str(given).split(",")
    ticks = {parse_duration(text, clock, flag) for text in texts if str(text).strip()}
    if not ticks:
        raise InputError(f"{flag} names no time: give one or more, with commas between them.")
    return sorted(ticks)


def as_of(ticks: pl.Expr, clock: Clock) -> pl.Expr:
    """Return moments as a table shows them, and as `--until` takes them: in UTC, or as the last whole year or step."""
    import polars as pl

    return ((ticks * 1000).cast(pl.Datetime("ms", "UTC")) if clock == "seconds" else ticks - 1).alias("as_of")


def ticks_of(moments: pl.Expr, clock: Clock) -> pl.Expr:
    """Undo `as_of`, also for the text that a CSV file has."""
    if clock != "seconds":
        return moments.cast(int) + 1
    return moments.cast(str).str.replace(" ", "T").str.to_datetime("%+", time_zone="UTC").dt.epoch("s")
