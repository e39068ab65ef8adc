"""What happened: every event of every cascade, and how long each was followed. Views at any age are cut from this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, Graphs, Ragged, count_before, cuts, in_order
from cassubts.pipeline.shards.ids import hash_ids
from cassubts.pipeline.shards.view import Labels, View
from cassubts.pipeline.stages.graphs import build_graphs
from cassubts.pipeline.stages.snapshots import sample_snapshots
from cassubts.pipeline.task.durations import DAY, HOUR
from cassubts.pipeline.task.protocol import Protocol

_EVENTS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Cascades:
    """The cascades of any-age shards, on disk or in memory.

    table:  a row a cascade, by post time: `cascade_id`, `posted`, `root`, `followed` (the ticks since the post that
            the data covers), the local `hour` and `weekday` where the source has them, and any side tables' columns.
    moment: the first tick that is not known. No method gives anything from then on.
    """

    protocol: Protocol
    table: pl.DataFrame
    moment: int
    _read: Callable[[str, Array], Iterator[tuple[Array, Ragged]]]

    def __len__(self) -> int:
        return len(self.table)

    def resolution(self) -> int:
        """Return the ticks to which ages can be told: a day if events have only dates, and else 1."""
        if self.protocol.clock != "seconds" or ("hour" in self.table.columns and self.table["hour"].to_numpy().any()):
            return 1
        time = next((events["time"] for _, events in self.chunks()), np.empty(0))
        days, rest = np.divmod(time + HOUR, DAY)  # daylight saving time adds or takes an hour
        return DAY if days.any() and np.isin(rest, (0, HOUR, 2 * HOUR)).all() else 1

    def until(self, moment: int) -> Self:
        """Return what was known at an earlier moment. The cascades that stay keep their rows."""
        moment = min(int(moment), self.moment)
        table = self.table.head(int(self.table["posted"].search_sorted(moment, "left")))
        followed = pl.min_horizontal("followed", moment - pl.col("posted"))
        return replace(self, table=table.with_columns(followed=followed), moment=moment)

    def at(self, window: int) -> Self:
        """Return the same cascades under the protocol of one fixed window, whose snapshots their views then have."""
        return replace(self, protocol=self.protocol.at(window))

    def chunks(self, rows: Array | None = None) -> Iterator[tuple[Array, Ragged]]:
        """Yield the events of these rows, or of all, a shard at a time, each lot with its places in `rows`.

        An event has its `time` since the post, by which they are sorted with the post first, and its `user` and
        `parent` as `hash_ids` gives them. A user of 0 is nobody, and a parent of 0 is the post.
        """
        rows = np.arange(len(self)) if rows is None else rows
        known = self.moment - self.table["posted"].to_numpy()[rows]
        for places, events in self._read("events", rows):
            yield places, _before(events, known[places])

    def events(self, rows: Array | None = None) -> Ragged:
        """As `chunks`, all at once and in the order of `rows`."""
        return in_order(self.chunks(rows))

    def count_before(self, rows: Array, ages: Array) -> Array:
        """Return how many events each of `rows` had before each of its `ages`, which is [rows] or [rows, ages]."""
        distinct, which = np.unique(rows, return_inverse=True)
        counts, inside = np.zeros(ages.shape, np.int64), np.empty(len(distinct), np.int64)
        for places, events in self.chunks(distinct):
            inside[:], inside[places] = -1, np.arange(len(places))
            asked = np.flatnonzero(inside[which] >= 0)
            counts[asked] = count_before(events, inside[which[asked]], ages[asked])
        return counts

    def view(self, rows: Array, ages: Array | int) -> View:
        """Return the queries that ask each of `rows` at its age. A row may come more than once."""
        ages = np.broadcast_to(ages, rows.shape).astype(np.int64)
        queries = self.table[rows].drop("followed").with_columns(age=ages, observed=self.count_before(rows, ages))
        known = self.until((queries["posted"].to_numpy() + ages).max()) if len(rows) else self
        return View(self.protocol, queries, rows, known._graphs, known)

    def labels(self, rows: Array, ages: Array | int, held_out: Array | bool = False) -> Labels:
        """Return the labels of `view(rows, ages)`, each as far as its cascade was followed."""
        followed = np.minimum(self.table["followed"].to_numpy()[rows], self.protocol.horizon)
        ages, held_out = np.broadcast_to(ages, rows.shape), np.broadcast_to(held_out, rows.shape)
        observed, total = self.count_before(rows, np.column_stack([ages, np.maximum(followed, ages)])).T
        return Labels(total - observed, held_out, followed, rows, observed, self.count_before)

    def _graphs(self, rows: Array, ages: Array, users: bool) -> Iterator[tuple[Array, Graphs]]:
        for (places, events), (_, links) in zip(self.chunks(rows), self._read("links", rows), strict=True):
            events, links = _before(events, ages[places]), _before(links, ages[places])
            for part in np.split(np.arange(len(places)), cuts(events.sizes, _EVENTS_AT_ONCE)):
                roots = _names(hash_ids(self.table["root"].gather(rows[places[part]])))
                table = pl.concat([_frame(events.take(part), counted=True), _frame(links.take(part), counted=False)])
                yield places[part], sample_snapshots(*build_graphs(roots, table), self.protocol)


def _before(events: Ragged, ages: Array) -> Ragged:
    sizes = events.sizes
    ends = events["time"][events.offsets[1:][sizes > 0] - 1]
    return events if (ends < ages[sizes > 0]).all() else events.where(events["time"] < np.repeat(ages, sizes))


def _frame(events: Ragged, counted: bool) -> pl.DataFrame:
    names = {name: _names(events[name]) for name in ("parent", "user")}
    table = pl.DataFrame({"cascade": events.owner, "time": events["time"].astype(np.int64), **names})
    return table.with_columns(counted=counted)


def _names(ids: Array) -> pl.Series:
    return pl.Series(ids).replace(0, None).cast(pl.String)
