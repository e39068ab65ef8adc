"""What the platform and its users had done by each query's moment.

The run stores the records before `until`, and a forecast adds those from `until` on, so none is counted twice. A
record bears the time at which it became known, and a query reads only earlier ones. The ledgers are:

    events, posts   of the whole platform
    joined          each user's events, with the cascade's pace, age and size then, and its poster
    answered        the events that followed each user
    soon            how far the growth soon after a user's event beat what is usual at that age and pace
    finished        the same for the growth of a poster's cascade up to the horizon

A paper is both a user and a poster, so its references are the cascades that its poster joined.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from cassubts.model.ensemble.ledger import LONG_AGO, Ledger, key_of
from cassubts.model.features.matrix import Columns, grouped, log_count
from cassubts.model.features.observed import Observed, named
from cassubts.pipeline.ragged import Array, Ragged
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.shards.ids import hash_ids
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.task.protocol import Protocol

Records = dict[str, tuple[Array, ...]]
"""For each ledger, its keys and then any values."""

_MEMORY = 64  # horizons: no feature looks further back
_MOST_READ, _MOST_STORED = 8_000_000, 3_000_000  # events; past these, history follows a share of the cascades
_LAST = 16  # the users, and the references, that a query looks up
_UNIT = 64  # values are kept in whole 64ths, so that their sums do not depend on their order
_SIDE = 64  # of the grid of age and pace
_SIEVE = 10  # the bits of a user's number that are dropped to ask roughly whether a query looks them up
_THIN = 50  # new events that are this many times rarer than the stored ones are not the whole feed


@dataclass(frozen=True)
class History:
    horizon: int
    start: int
    """The first post, from which the times of records count."""
    until: int
    share: float
    usual: dict[str, Array]
    """For `soon` and `finished`, the mean log growth in each cell of age and pace."""
    levels: list[dict[str, Ledger]]
    """The stored ledgers, and then any fresh ones."""

    @classmethod
    def fit(cls, cascades: Cascades) -> Self:
        horizon, posted = cascades.protocol.horizon, cascades.table["posted"].to_numpy()
        sizes = cascades.count_before(np.arange(len(posted)), np.minimum(cascades.moment - posted, 2**31 - 1))
        stored = sizes[posted >= cascades.moment - _MEMORY * horizon].sum()
        share = min(1.0, _MOST_READ / sizes.sum(), _MOST_STORED / max(stored, 1))
        history = cls(horizon, int(posted[0]), int(cascades.moment - posted[0]), float(share), {}, [])
        records = history._gather(cascades, 0, np.ones(2**32 >> _SIEVE, bool))
        usual = {name: _cell_means(*records[name][1:]) for name in ("soon", "finished")}
        return replace(history, usual=usual)._with(records)

    def extended(self, cascades: Cascades, queries: Iterable[Observed]) -> Self:
        """Add what these cascades hold from `until` on, as far as these queries will look it up."""
        if cascades.moment - self.start <= self.until:
            return self
        wanted = np.zeros(2**32 >> _SIEVE, bool)
        for observed in queries:
            wanted[_looked_up(observed)[0] >> _SIEVE] = True
        return self._with(self._gather(cascades, self.until, wanted))

    def features(self, observed: Observed, view: View) -> Columns:
        """Where the input is far from the whole feed, users are taken as stored, and the platform as usual (NaN)."""
        now, own = view.queries["posted"].to_numpy() + observed.ages - self.start, self._sampled(view.queries)
        lengths = np.column_stack([np.maximum(now - self.until, 0), *self._stretches(now, observed.ages)])
        events, posts = (self._totals(name, key_of(0, now), list(lengths.T))[:, 0].T for name in ("events", "posts"))
        if not of_papers(view.protocol):
            events -= own[:, None] * observed.within(lengths)
        usual = self._totals("events", key_of(0, [self.until]), [self.horizon]).item()
        expected = usual * np.minimum(lengths[:, 0] / self.horizon, 1)
        thin = _THIN * (events[:, 0] + 1) < expected
        rates = np.where(thin[:, None], np.nan, log_count(np.stack([events, posts])) - np.log2(lengths.clip(1)))
        now = np.where(thin, self.until, now)

        users, weights = _looked_up(observed)
        poster, others = self._pooled(key_of(users, now[:, None]) * (users > 0), weights)
        if of_papers(view.protocol):  # the rest would only repeat the paper's own citations
            poster = {name: each for name, each in poster.items() if name.startswith("joined")}
        references = self._references(users[:, 0], now)
        return grouped(platform=_busy(*rates[..., 1:]), poster=poster, references=references, users=others)

    def state(self) -> dict[str, Any]:
        oldest = self.until - _MEMORY * self.horizon
        return {**vars(self), "levels": [{name: ledger.since(oldest) for name, ledger in self.levels[0].items()}]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "levels": [{name: Ledger(*each) for name, each in state["levels"][0].items()}]})

    def _ticks(self, horizons: float) -> int:
        return int(np.ceil(horizons * self.horizon))

    def _sampled(self, cascades: pl.DataFrame) -> Array:
        if self.share == 1:
            return np.ones(len(cascades), bool)
        return hash_ids(cascades["cascade_id"]) < self.share * 2.0**64

    def _gather(self, cascades: Cascades, since: int, wanted: Array) -> Records:
        rows = np.flatnonzero(self._sampled(cascades.table))
        posted, followed = (cascades.table[name].to_numpy()[rows] for name in ("posted", "followed"))
        parts = [
            self._records(events, posted[places] - self.start, followed[places], since, wanted)
            for places, events in cascades.chunks(rows)
        ]
        return {
            name: tuple(map(np.concatenate, zip(*(part[name] for part in parts), strict=True))) for name in parts[0]
        }

    def _records(self, events: Ragged, posted: Array, followed: Array, since: int, wanted: Array) -> Records:
        """Return the records of some cascades that became known from `since` on, for the `wanted` users."""
        owner, time, users = events.owner, events["time"].astype(np.int64), _short(events["user"])
        posts, keys, when, soon = events.offsets[:-1], owner << 32 | time, posted[owner] + time, self._ticks(1 / 8)
        kept = wanted[users >> _SIEVE] & (users > 0)

        def row_at(rows: Array, ages: Array) -> Array:
            return np.searchsorted(keys, owner[rows] << 32 | np.maximum(ages, 0))

        def outcomes(rows: Array, ahead: int) -> tuple[Array, ...]:
            ends = np.minimum(time[rows] + 1 + ahead, self.horizon)
            known = posted[owner[rows]] + ends - 1
            closed = (known >= since) & (ends > time[rows] + 1) & (ends <= followed[owner[rows]])
            rows, ends = rows[closed], ends[closed]
            after = row_at(rows, time[rows] + 1)
            age = 1.5 * log_count(time[rows] * min(1, 1024 / self.horizon))
            pace = 2 * log_count(after - row_at(rows, time[rows] // 2))
            cell = age.astype(np.int16) * _SIDE + pace.astype(np.int16)
            return key_of(users[rows], known[closed]), cell, _whole(row_at(rows, ends) - after)

        new = when >= since
        new_posts, new[posts] = posts[new[posts]], False
        joins, posters = np.flatnonzero(new & kept), users[posts][owner]
        after = row_at(joins, time[joins] + 1)
        pace, size = after - row_at(joins, time[joins] + 1 - soon), after - posts[owner[joins]]
        state = *map(_whole, (pace, time[joins], size)), posters[joins].view(np.int32)
        parents, times = np.where(events["parent"] > 0, _short(events["parent"]), posters)[new], key_of(0, when[new])
        return {
            "events": (times,),
            "posts": (key_of(0, when[new_posts]),),
            "joined": (key_of(users[joins], when[joins]), *state),
            "answered": (key_of(parents, LONG_AGO) | times,),
            "soon": outcomes(np.flatnonzero(kept), soon),
            "finished": outcomes(posts[kept[posts]], self.horizon),
        }

    def _with(self, records: Records) -> Self:
        ledgers = {}
        for name, (keys, *values) in records.items():
            if name in self.usual:
                cell, growth = values
                values = [growth - self.usual[name][cell]]
            ledgers[name] = Ledger.of(keys, np.column_stack(values) if values else None)
        return replace(self, levels=[*self.levels, ledgers])

    def _totals(self, name: str, keys: Array, lengths: Sequence[Array | int]) -> Array:
        first, *others = (level[name].totals(keys, lengths) for level in self.levels)
        return sum(others, first)

    def _stretches(self, now: Array, ages: Array) -> list[Array]:
        fixed = [np.minimum(self._ticks(horizons), now.clip(1)) for horizons in (1 / 256, 1 / 32, 1 / 4, 2, 16)]
        return [*fixed, ages, (ages + 1) // 2]

    def _pooled(self, keys: Array, weights: Array) -> tuple[Columns, Columns]:
        """Return the features of the poster, whose key comes first, and those of the last users."""
        keys, place = np.unique(keys, return_inverse=True)
        weights = (weights / np.maximum(weights.sum(1, keepdims=True), 1)).astype(np.float32)
        poster: Columns = {}
        others: Columns = {}
        for name, each in self._of_users(keys).items():
            values = np.where(keys > 0, each, 0).astype(np.float32).take(place.T)
            poster[name], last = values[0], values[1:]
            others |= {name: (last * weights.T).sum(0), f"{name}_last": last[0], f"{name}_most": last.max(0)}
        return poster, others

    def _of_users(self, keys: Array) -> Columns:
        def totals(name: str, *horizons: float) -> dict[str, Array]:
            found = self._totals(name, keys, [*map(self._ticks, horizons)]).astype(np.float32)
            return {f"{name}_{each:g}": part for each, part in zip(horizons, found, strict=True)}

        joined = totals("joined", 1 / 4, 4, 16, _MEMORY)
        count, *sums, _ = joined.pop("joined_16")
        columns = {
            f"joined_at_{name}": total / _UNIT / np.maximum(count, 1)
            for name, total in zip(("pace", "age", "size"), sums, strict=True)
        }
        columns |= {name: log_count(each[0]) for name, each in (joined | totals("answered", 1 / 5, 16)).items()}
        for ledger in self.usual:
            for name, (count, surprise) in totals(ledger, 8, _MEMORY).items():
                columns[name] = surprise / _UNIT / (count + 3)
            columns[f"{ledger}_known"] = log_count(count)
        return columns

    def _references(self, posters: Array, now: Array) -> Columns:
        """How much the posters of the last cascades that the poster joined have been answered: lately, and before."""
        keys, fifth = key_of(posters, now), self._ticks(1 / 5)
        found = np.hstack(
            [level["joined"].last_values(keys, self._ticks(_MEMORY), _LAST) for level in self.levels[::-1]]
        )
        found = found.view(np.uint32)
        owner, place = np.nonzero((found > 0) & (np.cumsum(found > 0, 1) <= _LAST) & (found != posters[:, None]))
        keys, place = np.unique(key_of(found[owner, place], now[owner]), return_inverse=True)
        lately, twice, ever = self._totals("answered", keys, [fifth, 2 * fifth, 16 * fifth])[:, 0, place]
        count, most = np.bincount(owner, minlength=len(now)), np.zeros(len(now))
        np.maximum.at(most, owner, log_count(lately))
        counts = {"lately": lately, "before": twice - lately, "ever": ever}
        means = {name: np.bincount(owner, log_count(each), len(now)) / count.clip(1) for name, each in counts.items()}
        return {**means, "most_lately": most, "count": log_count(count)}


def of_papers(protocol: Protocol) -> bool:
    return protocol.source == "dblp"


def _looked_up(observed: Observed) -> tuple[Array, Array]:
    """Return each query's poster and then its last users, or 0, with weights for those that favour the latest."""
    rows, exists = observed.last(_LAST)
    users = _short(observed.events["user"][np.hstack([observed.start, rows])])
    users[:, 1:] *= exists
    return users, exists * np.exp2(3 * observed.events["time"][rows] / observed.ages[:, None])


def _busy(events: Array, posts: Array) -> Columns:
    """Compare the log rates over each of `_stretches`. A rate itself would only tell the date."""
    return {
        **named("events", (1, 2, 3, 4), -np.diff(events[:, :5])),
        **named("posts", (1, 2, 3, 4), -np.diff(posts[:, :5])),
        **named("events_in_age_part", (1, 2), events[:, 5:] - events[:, 3:4]),
        "events_per_post": events[:, 3] - posts[:, 3],
    }


def _short(hashes: Array) -> Array:
    """Two of a million users may share a number, and then their history."""
    return (hashes >> np.uint64(32)).astype(np.uint32)


def _whole(counts: Array) -> Array:
    return (_UNIT * log_count(counts)).astype(np.int32)


def _cell_means(cell: Array, growth: Array) -> Array:
    mean = growth.sum() / max(len(growth), 1)
    return ((np.bincount(cell, growth, _SIDE**2) + mean) / (np.bincount(cell, minlength=_SIDE**2) + 1)).astype(np.int32)
