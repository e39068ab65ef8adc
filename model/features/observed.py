"""Features of a cascade at any age. After one pass over the events, each costs a search or a look at the last few."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from cassubts.model.features.matrix import Columns, grouped, log_count
from cassubts.pipeline.ragged import Array, Ragged
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.task.durations import HOUR

_LAST = 32  # events


class Timelines(NamedTuple):
    """The events of some cascades, indexed by age and by user."""

    events: Ragged
    keys: Array
    users: Array
    """As `short_ids` gives them."""

    @classmethod
    def of(cls, events: Ragged) -> Self:
        return cls(events, events.owner << 32 | events["time"], short_ids(events["user"]))

    def repeats(self, rows: Array) -> tuple[Array, Array]:
        """Among these rows, return each event whose user has another in the same cascade later, and that next one."""
        by_user = np.empty((len(rows), 2), "<u4")
        by_user[:, 0], by_user[:, 1] = rows, self.users.take(rows)
        by_user.view("<u8").sort(0)
        rows, users = by_user.T
        again = np.flatnonzero((users[1:] == users[:-1]) & (users[1:] > 0))
        before, after = rows.take(again), rows.take(again + 1)
        same = np.flatnonzero(self.events.owner.take(before) == self.events.owner.take(after))
        return before.take(same), after.take(same)

    def row_at(self, cascades: Array, ages: Array | int) -> Array:
        """Return the row of each cascade's first event from an age on."""
        return np.searchsorted(self.keys, cascades << 32 | np.maximum(ages, 0))


def short_ids(hashes: Array) -> Array:
    """Return 32 bits of each user's number. Two of a million users may then share one."""
    return (hashes >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True)
class Observed:
    """The events of some queries before their moments. `owner` is each query's cascade in `events`."""

    timelines: Timelines
    owner: Array
    ages: Array

    @classmethod
    def of(cls, view: View) -> Self:
        assert view.cascades is not None
        rows, owner = np.unique(view.rows, return_inverse=True)
        return cls(Timelines.of(view.cascades.events(rows)), owner, view.queries["age"].to_numpy())

    def posts_only(self) -> Self:
        posts = {name: column[self.events.offsets[:-1]] for name, column in self.events.columns.items()}
        return replace(self, timelines=Timelines.of(Ragged(np.arange(len(self.events) + 1), posts)))

    @property
    def events(self) -> Ragged:
        return self.timelines.events

    @cached_property
    def start(self) -> Array:
        """The row of each query's post, as [queries, 1]."""
        return self.events.offsets[self.owner, None]

    @cached_property
    def end(self) -> Array:
        return self.row_at(self.ages[:, None])

    def row_at(self, ages: Array) -> Array:
        """Return the row of the first event from each of `ages` on, which are [queries, any]."""
        return self.timelines.row_at(self.owner[:, None], ages)

    def within(self, lengths: Array) -> Array:
        """Count the events, but for the post, in stretches of time that end at the moment."""
        return self.end - np.maximum(self.row_at(self.ages[:, None] - lengths), self.start + 1)

    def back(self, steps: Array) -> tuple[Array, Array]:
        """Return the rows so many events before the last, or the post's, and a mask of those after the post."""
        rows = self.end - 1 - steps
        return np.maximum(rows, self.start), rows > self.start

    def since(self, rows: Array) -> Array:
        """Return the ticks from these events, [queries, any], to the moment."""
        return self.ages[:, None] - self.events["time"][rows]


def observed_features(observed: Observed, queries: pl.DataFrame, horizon: int) -> Columns:
    return grouped(
        age={"log": np.log2(observed.ages), "share": observed.ages / horizon},
        size={"observed": log_count((observed.end - observed.start)[:, 0])},
        pace=_pace(observed, horizon) | _bursts(observed),
        replies=_last_replies(observed) | _all_replies(observed),
        context=_clock(queries) if "hour" in queries.columns else {},
    )


def named(name: str, suffixes: tuple[int, ...], values: Array) -> Columns:
    """Return the columns of [queries, suffixes]."""
    return {f"{name}_{suffix}": column for suffix, column in zip(suffixes, values.T, strict=True)}


def _pace(observed: Observed, horizon: int) -> Columns:
    """How much of the cascade is recent, and how long its first and last few events took."""
    time, start, end, age = observed.events["time"], observed.start, observed.end, observed.ages[:, None]
    percents, parts, quarters = (10, 25, 50, 66, 75, 90, 97), (256, 32), (1, 2, 3)
    size, lasts, firsts = end - start, (1, 2, 4, 8, 16, 32), (1, 3, 9)
    recent = observed.within(np.maximum(age * (100 - np.array(percents)) // 100, 1))
    last_took = observed.since(np.maximum(end - lasts, start))
    first_took = np.where(size > firsts, time[np.minimum(start + firsts, end - 1)], age)
    return {
        **named("after", percents, log_count(recent)),
        **named("share_after", percents[-2:], recent[:, -2:] / size),
        **named("last_part", parts, log_count(observed.within(-(-horizon // np.array(parts))))),
        **named("last_took", lasts, np.log2(last_took / age + 1e-3)),
        **named("first_took", firsts, np.log2(first_took / age + 1e-3)),
        **named("time_to_quarter", quarters, time[start + (size - 1) * quarters // 4] / age),
    }


def _bursts(observed: Observed) -> Columns:
    """How even the gaps between the last events are."""
    rows, exists = observed.back(np.arange(_LAST + 1))
    columns = {}
    for count in (8, _LAST):
        gaps = np.diff(observed.since(rows[:, : count + 1])).astype(np.float32)
        total = gaps.sum(1) + 1e-3
        columns[f"evenness_{count}"] = np.sqrt(gaps).sum(1) / np.sqrt(total * exists[:, :count].sum(1).clip(1))
        columns[f"longest_gap_{count}"] = gaps.max(1) / total
    return columns


def _last_replies(observed: Observed) -> Columns:
    """Who made the last events and whom they followed: the poster, two who argue, a hub, or a crowd."""
    rows, exists = observed.back(np.arange(_LAST))
    poster, user = (observed.events["user"][each] for each in (observed.start[:, 0], rows[:, 0]))
    parents = observed.events["parent"][rows] * exists
    to_poster, ids = (parents == 0) & exists, np.sort(parents)
    new, place = np.diff(ids, prepend=np.uint64(0)) > 0, np.arange(_LAST, dtype=np.int8)
    repeats = (1 + place - np.maximum.accumulate(new * place, 1)) * (ids > 0)
    return {
        "last_by_poster": (user == poster) & exists[:, 0],
        "last_to_poster": to_poster[:, 0],
        "last_answers_back": (user == parents[:, 1]) & (user > 0),
        "to_poster_4": to_poster[:, :4].sum(1) / exists[:, :4].sum(1).clip(1),
        "parents": new.sum(1) / exists.sum(1).clip(1),
        "top_of_parents": repeats.max(1) / exists.sum(1).clip(1),
    }


def _all_replies(observed: Observed) -> Columns:
    """The shares of all events, and of those in the later half of the age, that are of three kinds."""
    events, users = observed.events, observed.timelines.users
    kinds = {
        "came_back": np.sort(observed.timelines.repeats(np.arange(len(users)))[1]),
        "by_poster": np.flatnonzero((users == np.repeat(users[events.offsets[:-1]], events.sizes)) & (users > 0)),
        "to_others": np.flatnonzero(events["parent"]),
    }
    bounds = np.hstack([observed.start + 1, observed.row_at(observed.ages[:, None] // 2), observed.end])
    columns: Columns = {}
    for name, rows in kinds.items():
        before = np.searchsorted(rows, bounds)
        columns |= named(name, (1, 2), (before[:, 2:] - before[:, :2]) / (observed.end - bounds[:, :2] + 1))
    return columns


def _clock(queries: pl.DataFrame) -> Columns:
    """The local time of day and of week at the moment."""
    weekday, hour, posted, age = (queries[name].to_numpy() * 1.0 for name in ("weekday", "hour", "posted", "age"))
    days = weekday + (hour + (posted % HOUR + age) / HOUR) / 24
    turns = {"day_1": days, "day_2": 2 * days, "day_3": 3 * days, "week_1": days / 7, "week_2": 2 * days / 7}
    return {
        f"{name}_{wave.__name__}": wave(2 * np.pi * each) for name, each in turns.items() for wave in (np.sin, np.cos)
    }
