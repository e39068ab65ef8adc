"""What the data covers: how far each cascade was followed, and the moment of the data."""

import time
from typing import NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.task.durations import DAY, format_moment
from cassubts.pipeline.task.protocol import Protocol


class Coverage(NamedTuple):
    end: pl.Series
    """For each cascade, the first tick after its post that the data does not cover."""
    moment: int
    """The first tick after all that the data covers: the moment as of which a forecast is made."""
    notes: list[str]


def survey(events: Events, protocol: Protocol) -> pl.DataFrame:
    """Return the little that `cover` needs of one block's events. It is cached, so it ignores `protocol.end`."""
    return pl.DataFrame({"events": [len(events.events)]})


def cover(cascades: pl.DataFrame, surveys: pl.DataFrame, protocol: Protocol) -> Coverage:
    """Both tables have `capture`, a number. `cascades` also has `file`, its name, and `stated`, the reader's end."""
    ends, notes = {}, []
    for (number,), table in cascades.group_by("capture", maintain_order=True):
        known = protocol.end if protocol.end is not None else table["stated"][0]
        ends[number] = _infer_end(table.filter(pl.col("problem").is_null()), protocol) if known is None else known
        if protocol.end is None and protocol.source != "synthetic":
            moment = format_moment(ends[number], protocol.clock, protocol.timezone)
            notes.append(f"{table['file'][0]} is taken to run until {moment}; --until states otherwise.")
    return Coverage(cascades["capture"].replace_strict(ends, return_dtype=pl.Int64), max(ends.values()), notes)


def _infer_end(cascades: pl.DataFrame, protocol: Protocol) -> int:
    last = np.sort((cascades["posted"] + cascades["last"]).drop_nulls().to_numpy())
    if protocol.clock == "seconds":
        last = last[last <= time.time()]
        tail = last[-(min(max(3, len(last) // 100), len(last) // 2) + 1) :]
        gaps = np.flatnonzero(np.diff(tail) > protocol.horizon + np.maximum(90 * DAY, (tail[:-1] - last[:1]) // 4))
        last = tail[: gaps[0] + 1] if len(gaps) else tail
    return int(last[-1]) + 1 if len(last) else 0
