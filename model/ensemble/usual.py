"""What usually comes next, so that history can record by how much a user's cascades beat it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cassubts.model.features.matrix import log_count
from cassubts.model.features.observed import Timelines
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.durations import DAY

STAGES = np.array([0, 1 / 128, 1 / 32, 1 / 8, 1 / 3])
"""The shares of the horizon from which a finished cascade's growth is judged."""
_SOON = 1 / 8  # of the horizon
_RECENT = np.array([0, 0.25, 0.5, 0.75, 0.9])  # shares of the age
_SIDE = 64  # of the grid of age and pace
_TIMES_OF_DAY = np.linspace(0, DAY, 49)


@dataclass(frozen=True)
class Past:
    """Some cascades, as far as each was followed."""

    timelines: Timelines
    posted: Array
    followed: Array
    horizon: int

    @property
    def stages(self) -> Array:
        return np.ceil(STAGES * self.horizon).clip(1, self.horizon - 1).astype(np.int64)

    def joined(self, rows: Array) -> Array:
        """Return the log pace and the log age of the cascade at each of these events, as [rows, 2]."""
        events, row_at = self.timelines.events, self.timelines.row_at
        owner, time = events.owner[rows], events["time"][rows].astype(np.int64)
        return log_count(np.column_stack([row_at(owner, time + 1) - row_at(owner, time + 1 - self._soon), time]))

    @property
    def _soon(self) -> int:
        return int(np.ceil(_SOON * self.horizon))

    def soon(self, rows: Array, since: int) -> tuple[Array, Array, Array, Array]:
        """Of these events, return those whose sequel became known from `since` on, and when.

        Then each one's cell of age and pace, and its sequel as [rows, 2]: the log growth, and if its user came back.
        """
        events, row_at, (earlier, later) = self.timelines.events, self.timelines.row_at, self.timelines.repeats(rows)
        owner, time = events.owner[rows], events["time"][rows].astype(np.int64)
        ends = np.minimum(time + 1 + self._soon, self.horizon)
        known = self.posted[owner] + ends - 1
        closed = np.flatnonzero((known >= since) & (ends > time + 1) & (ends <= self.followed[owner]))
        rows, owner, time, ends, known = (each[closed] for each in (rows, owner, time, ends, known))
        after, back = row_at(owner, time + 1), np.full(len(events.owner), self.horizon, np.int32)
        back[earlier] = events["time"][later]
        age, pace = log_count(time * min(1, 1024 / self.horizon)), log_count(after - row_at(owner, time // 2))
        cells = (1.5 * age).astype(np.int16) * _SIDE + (2 * pace).astype(np.int16)
        return rows, known, cells, np.column_stack([log_count(row_at(owner, ends) - after), back[rows] < ends])

    def finished(self, since: int) -> tuple[Array, Array, Array]:
        """Return the cascades that reached the horizon from `since` on.

        Then their counts and time of day at each stage, as [stages, cascades, any], and their log growth after it.
        """
        closed = np.flatnonzero((self.followed >= self.horizon) & (self.posted + self.horizon > since))
        ages, row_at = self.stages[:, None, None], self.timelines.row_at
        seen = row_at(closed[:, None], ages)
        recent = log_count(seen - row_at(closed[:, None], np.ceil(ages * _RECENT).astype(np.int64)))
        turns = 2 * np.pi * ((self.posted[closed, None] + ages) % DAY / DAY) * [1, 2]
        x = np.concatenate([np.ones_like(seen), recent, recent[..., :3] ** 2 / 8, np.sin(turns), np.cos(turns)], -1)
        return closed, x, log_count(row_at(closed, self.horizon) - seen[..., 0])


class Usual(NamedTuple):
    joined: Array
    """The means of what `Past.joined` gives."""
    soon: Array
    """[cells, 2]: the means of what `Past.soon` gives."""
    finished: Array
    """[stages, any, 1]: a ridge regression for what `Past.finished` gives."""
    day: Array
    """The share of a day's events that come before each half hour of it, in UTC."""

    @classmethod
    def fit(cls, past: Past) -> Self:
        events, always = past.timelines.events, int(past.posted.min())
        rows = np.arange(len(events.owner))
        joined, (*_, cells, sequels) = past.joined(np.delete(rows, events.offsets[:-1])), past.soon(rows, always)
        sums = [np.bincount(cells, each, _SIDE**2) + each.sum() / max(len(each), 1) for each in sequels.T]
        _, x, growth = past.finished(always)
        slopes = np.linalg.solve(x.mT @ x + np.eye(x.shape[-1]), x.mT @ growth[..., None])
        times = (past.posted[events.owner] + events["time"]) % DAY
        day = np.cumsum(np.append(0, np.histogram(times, len(_TIMES_OF_DAY) - 1, (0, DAY))[0] + 5))
        soon = sums / (np.bincount(cells, minlength=_SIDE**2) + 1)
        return cls(joined.sum(0) / max(len(joined), 1), soon.T, slopes, day / day[-1])

    def rhythm(self, start: Array, stop: Array) -> Array:
        """Return how busy the times of day between two moments are, as a multiple of the mean."""
        first, last = (each // DAY + np.interp(each % DAY, _TIMES_OF_DAY, self.day) for each in (start, stop))
        return np.asarray((last - first) * DAY / (stop - start))
