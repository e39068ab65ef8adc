"""Features of a cascade at any age. Each costs a search or a look at the last few events, however large it is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from cassubts.model.features.matrix import Columns, grouped, log_count
from cassubts.pipeline.ragged import Array, Ragged
from cassubts.pipeline.shards.view import View


@dataclass(frozen=True)
class Observed:
    """The events of some queries before their moments. `owner` is each query's cascade in `events`."""

    events: Ragged
    owner: Array
    ages: Array

    @classmethod
    def of(cls, view: View) -> Self:
        assert view.cascades is not None
        rows, owner = np.unique(view.rows, return_inverse=True)
        return cls(view.cascades.events(rows), owner, view.queries["age"].to_numpy())

    def posts_only(self) -> Self:
        posts = {name: column[self.events.offsets[:-1]] for name, column in self.events.columns.items()}
        return replace(self, events=Ragged(np.arange(len(self.events) + 1), posts))

    @cached_property
    def start(self) -> Array:
        """The row of each query's post, as [queries, 1]."""
        return self.events.offsets[self.owner, None]

    @cached_property
    def end(self) -> Array:
        return self.row_at(self.ages[:, None])

    @cached_property
    def _keys(self) -> Array:
        return self.events.owner << 32 | self.events["time"]

    def row_at(self, ages: Array) -> Array:
        """Return the row of the first event from each of `ages` on, which are [queries, any]."""
        return np.searchsorted(self._keys, self.owner[:, None] << 32 | np.maximum(ages, 0))

    def within(self, lengths: Array) -> Array:
        """Count the events, but for the post, in stretches of time that end at the moment."""
        return self.end - np.maximum(self.row_at(self.ages[:, None] - lengths), self.start + 1)

    def last(self, count: int) -> tuple[Array, Array]:
        """Return the rows of the last events after the post, the latest first, and a mask of those that exist."""
        rows = self.end - 1 - np.arange(count)
        return np.maximum(rows, self.start), rows > self.start


def observed_features(observed: Observed, queries: pl.DataFrame, horizon: int) -> Columns:
    return grouped(
        age={"log": np.log2(observed.ages), "share": observed.ages / horizon},
        size={"observed": log_count((observed.end - observed.start)[:, 0])},
        pace=_pace(observed, horizon),
        replies=_replies(observed),
        context=_clock(queries) if "hour" in queries.columns else {},
    )


def named(name: str, suffixes: tuple[int, ...], values: Array) -> Columns:
    """Return the columns of [queries, suffixes]."""
    return {f"{name}_{suffix}": column for suffix, column in zip(suffixes, values.T, strict=True)}


def _pace(observed: Observed, horizon: int) -> Columns:
    """How much of the cascade is recent, and how long its first and last few events took."""
    time, start, end, age = observed.events["time"], observed.start, observed.end, observed.ages[:, None]
    size = end - start
    percents, parts, lasts, firsts, quarters = (
        (10, 25, 50, 66, 75, 90, 97),
        (256, 32),
        (1, 2, 4, 8, 16, 32),
        (1, 3, 9),
        (1, 2, 3),
    )
    recent = observed.within(np.maximum(age * (100 - np.array(percents)) // 100, 1))
    last_took = age - time[np.maximum(end - lasts, start)]
    first_took = np.where(size > firsts, time[np.minimum(start + firsts, end - 1)], age)
    return {
        **named("after", percents, log_count(recent)),
        **named("share_after", percents, recent / size),
        **named("last_part", parts, log_count(observed.within(-(-horizon // np.array(parts))))),
        **named("last_took", lasts, np.log2(last_took / age + 1e-3)),
        **named("first_took", firsts, np.log2(first_took / age + 1e-3)),
        **named("time_to_quarter", quarters, time[start + (size - 1) * quarters // 4] / age),
    }


def _replies(observed: Observed) -> Columns:
    """Who made the last events and whom they followed: the poster, a few who argue, a hub, or a crowd."""
    rows, exists = observed.last(32)
    poster = observed.events["user"][observed.start]
    users, parents = (observed.events[name][rows] * exists for name in ("user", "parent"))
    parents *= parents != poster
    by_poster, to_poster = (users == poster) & exists, (parents == 0) & exists
    columns = {
        "last_by_poster": by_poster[:, 0],
        "last_to_poster": to_poster[:, 0],
        "last_came_back": (users[:, 1:] == users[:, :1]).any(1) & (users[:, 0] > 0),
        "last_answers_back": (users[:, 0] == parents[:, 1]) & (users[:, 0] > 0),
    }
    for count in (4, 32):
        size = np.maximum(exists[:, :count].sum(1), 1)
        columns[f"by_poster_{count}"] = by_poster[:, :count].sum(1) / size
        columns[f"to_poster_{count}"] = to_poster[:, :count].sum(1) / size
        for name, ids in {"users": np.sort(users[:, :count]), "parents": np.sort(parents[:, :count])}.items():
            new, place = np.diff(ids, prepend=np.uint64(0)) > 0, np.arange(count, dtype=np.int8)
            repeats = (1 + place - np.maximum.accumulate(new * place, 1)) * (ids > 0)
            columns |= {f"{name}_{count}": new.sum(1) / size, f"top_of_{name}_{count}": repeats.max(1) / size}
    return columns


def _clock(queries: pl.DataFrame) -> Columns:
    """The local time of day and of week at the moment."""
    weekday, hour, posted, age = (queries[name].to_numpy() * 1.0 for name in ("weekday", "hour", "posted", "age"))
    days = weekday + (hour + (posted % 3600 + age) / 3600) / 24
    turns = {"day_1": days, "day_2": 2 * days, "day_3": 3 * days, "week_1": days / 7, "week_2": 2 * days / 7}
    return {
        f"{name}_{wave.__name__}": wave(2 * np.pi * each) for name, each in turns.items() for wave in (np.sin, np.cos)
    }
