"""What the platform and its users have done, kept so that a query can read it as of its own moment.

The run stores the records before `until`, and a forecast adds those from `until` on, so none is counted twice. A
record bears the time at which it became known, and a query reads only earlier ones. The ledgers are:

    events, posts   of the whole platform
    closed          the cascades that reached the horizon, with how far their growth beat what is usual
    posted          the same for each poster, from each of `STAGES` on, with the size then and the growth after
    finished        the same for each user who took part, from the first stage after they did
    soon            the same for the growth soon after each event of a user, and for their coming back
    started         each user's posts
    joined          each user's events, with the cascade's pace and age then, and its poster
    answered        the events that followed each user

A paper is both a user and a poster, so its references are the cascades that its poster joined.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from cassubts.model.ensemble.ledger import LONG_AGO, Ledger, key_of
from cassubts.model.ensemble.usual import Past, Usual
from cassubts.model.features.observed import Timelines, short_ids
from cassubts.pipeline.ragged import Array, Ragged
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.shards.ids import hash_ids
from cassubts.pipeline.stages.runner import on_all_cores

Records = dict[str, tuple[Array, ...]]
"""For each ledger, its keys and then any values, as [records, values]."""

MEMORY = 64  # horizons: no feature looks further back
UNIT = 64  # values are kept in whole 64ths, so that their sums do not depend on their order
_MOST_READ, _MOST_STORED = 8_000_000, 3_000_000  # events; past these, history follows a share of the cascades
_MOST_FOR_USUAL = 1_000_000  # events
_SIEVE = 9  # the bits of a user's number that are dropped to ask roughly whether a query looks them up


@dataclass(frozen=True)
class History:
    horizon: int
    start: int
    """The first post, from which the times of records count."""
    until: int
    posts: int
    """How many cascades there were by `until`."""
    share: float
    usual: Usual
    levels: list[dict[str, Ledger]]
    """The stored ledgers, and then any fresh ones."""

    @classmethod
    def fit(cls, cascades: Cascades) -> Self:
        horizon, posted = cascades.protocol.horizon, cascades.table["posted"].to_numpy()
        sizes = cascades.count_before(np.arange(len(posted)), np.minimum(cascades.moment - posted, 2**31 - 1))
        stored = sizes[posted >= cascades.moment - MEMORY * horizon].sum()
        share = min(1.0, _MOST_READ / sizes.sum(), _MOST_STORED / max(stored, 1))
        order = np.argsort(hash_ids(cascades.table["cascade_id"]))
        some = order[np.cumsum(sizes[order]) - sizes[order] < _MOST_FOR_USUAL]
        usual = Usual.fit(_past(cascades, some, cascades.events(some)))
        history = cls(horizon, int(posted[0]), int(cascades.moment - posted[0]), len(posted), float(share), usual, [])
        return history._adding(cascades, 0, np.ones(2**32 >> _SIEVE, bool))

    def lags(self, cascades: Cascades) -> bool:
        return cascades.moment - self.start > self.until

    def extended(self, cascades: Cascades, users: Iterable[Array]) -> Self:
        """Add what these cascades hold from `until` on, as far as it concerns the platform or these users."""
        wanted = np.zeros(2**32 >> _SIEVE, bool)
        for some in users:
            wanted[some >> _SIEVE] = True
        return self._adding(cascades, self.until, wanted)

    def ticks(self, horizons: float) -> int:
        return int(np.ceil(horizons * self.horizon))

    def follows(self, cascades: pl.DataFrame) -> Array:
        """Mark the cascades that are in the share that history follows."""
        if self.share == 1:
            return np.ones(len(cascades), bool)
        return hash_ids(cascades["cascade_id"]) < self.share * 2.0**64

    def totals(self, name: str, keys: Array, lengths: Sequence[Array | int]) -> Array:
        """As `Ledger.totals`, over all levels."""
        first, *others = (level[name].totals(keys, lengths) for level in self.levels)
        return sum(others, first)

    def state(self) -> dict[str, Any]:
        oldest = self.until - MEMORY * self.horizon
        return {**vars(self), "levels": [{name: ledger.since(oldest) for name, ledger in self.levels[0].items()}]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        stored = {name: Ledger(*each) for name, each in state["levels"][0].items()}
        return cls(**{**state, "usual": Usual(*state["usual"]), "levels": [stored]})

    def _adding(self, cascades: Cascades, since: int, wanted: Array) -> Self:
        rows = np.flatnonzero(self.follows(cascades.table))

        def records(chunk: tuple[Array, Ragged]) -> Records:
            past = _past(cascades, rows[chunk[0]], chunk[1])
            users = past.timelines.users
            kept = wanted.take(users >> _SIEVE) & (users > 0)
            return self._deeds(past, since, kept) | self._outcomes(past, self.start + since, kept)

        def ledger(name: str) -> Ledger:
            return Ledger.of(*map(np.concatenate, zip(*(part.pop(name) for part in parts), strict=True)))

        parts = on_all_cores(records, cascades.chunks(rows))
        names = list(parts[0])
        ledgers = on_all_cores(ledger, names) if len(parts) > 1 else [*map(ledger, names)]
        return replace(self, levels=[*self.levels, dict(zip(names, ledgers, strict=True))])

    def _deeds(self, past: Past, since: int, kept: Array) -> Records:
        """Return the records of what happened from `since` on. Those of users are of the `kept` events."""
        events, users = past.timelines.events, past.timelines.users
        posts, when = events.offsets[:-1], np.repeat(past.posted - self.start, events.sizes) + events["time"]
        new, posters = when >= since, np.repeat(users[posts], events.sizes)
        new_posts, new[posts] = posts[new[posts]], False
        joins = np.flatnonzero(new & kept)
        state = _whole(past.joined(joins)), posters[joins].view(np.int32)
        parents, times = np.where(events["parent"] > 0, short_ids(events["parent"]), posters)[new], key_of(0, when[new])
        return {
            "events": (times.astype(np.uint32),),
            "posts": (key_of(0, when[new_posts]),),
            "started": (key_of(users[new_posts], when[new_posts]),),
            "joined": (key_of(users[joins], when[joins]), np.column_stack(state)),
            "answered": (key_of(parents, LONG_AGO) | times,),
        }

    def _outcomes(self, past: Past, since: int, kept: Array) -> Records:
        """As `_deeds`, for what came of it. Here `since` is a moment."""
        events, users = past.timelines.events, past.timelines.users
        rows, known, cells, sequels = past.soon(np.flatnonzero(kept), since)
        closed, x, growth = past.finished(since)
        outcomes = _whole(np.vstack([growth - (x @ self.usual.finished)[..., 0], x[..., 1], growth])).T
        surprise, ends = outcomes[:, : len(growth)], past.posted + self.horizon - 1 - self.start
        joins = events.rows_of(closed)
        joins, first = joins[kept[joins] & (events["time"][joins] < past.stages[-1])], np.ones(len(users), bool)
        first[past.timelines.repeats(joins)[1]] = first[events.offsets[:-1]] = False
        joins = joins[first[joins]]
        owner, stage = events.owner[joins], np.searchsorted(past.stages, events["time"][joins], "right")
        return {
            "closed": (key_of(0, ends[closed]), surprise[:, 1:].mean(1, keepdims=True).astype(np.int32)),
            "posted": (key_of(users[events.offsets[closed]], ends[closed]), outcomes),
            "finished": (key_of(users[joins], ends[owner]), surprise[np.searchsorted(closed, owner), stage, None]),
            "soon": (key_of(users[rows], known - self.start), _whole(sequels - self.usual.soon[cells])),
        }


def _past(cascades: Cascades, rows: Array, events: Ragged) -> Past:
    posted, followed = (cascades.table[name].to_numpy()[rows] for name in ("posted", "followed"))
    return Past(Timelines.of(events), posted, followed, cascades.protocol.horizon)


def _whole(values: Array) -> Array:
    return np.rint(UNIT * values).astype(np.int32)
