"""Learning after training: errors on the cascades that have reached the horizon since then correct later forecasts.

    corrected = mean + min(mean, 1) · ([1, x] ⊗ [1, age]) · slopes

The slopes are a ridge regression on the errors of the latest such cascades, each asked again at a few ages. They are
renewed at fixed moments, so a forecast in a backtest is the one that would have been made live.
"""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import NamedTuple, Self

import numpy as np

from cassubts.model.queries import ages_at, askable, by_post_time
from cassubts.model.target import to_log
from cassubts.pipeline.ragged import Array, offsets_of, ranges
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.shards.ids import hash_ids
from cassubts.pipeline.shards.view import View

_LATEST, _AGES = 2500, 4  # how many cascades are asked again, and at how many ages
_RENEWALS = 4  # in a horizon
_RIDGE = 1000.0, 12_000.0  # of the constant, and of each other term
_LEAST_SHARE = 0.6  # of the small, the large and the long-lived cascades that training leads one to expect
_MOST = 1  # doubling, by which a forecast may be moved


def corrected(mean: Array, x: Array, slopes: Array) -> Array:
    """Shapes: [queries, 1], [queries, features] with the age first, [queries, terms] -> [queries, 1]."""
    return mean + np.vecdot(_terms(mean, x), slopes).clip(-_MOST, _MOST)[:, None]


def _terms(mean: Array, x: Array) -> Array:
    plain = mean.clip(0, 1) * np.insert(x, 0, 1, 1)
    return np.hstack([plain, plain * x[:, :1]])


@dataclass(frozen=True)
class Review:
    """Finished cascades, asked again. From each of `moments` on, the queries from `first` to `last` count."""

    view: View
    growth: Array
    moments: Array
    first: Array
    last: Array
    trusted: Array

    def slopes(self, mean: Array, x: Array) -> Array:
        """Return [moments, terms], from the forecasts of `view` before any correction, and their features."""
        terms, found = _terms(mean[:0], x[:0]).shape[1], []
        products = np.diag(np.repeat(_RIDGE, [1, terms]))
        for ends in zip(*(pairwise([0, *each]) for each in (self.first, self.last)), strict=True):
            gone, come = (
                np.hstack([_terms(mean[rows], x[rows]), self.growth[rows, None] - mean[rows]])
                for rows in starmap(slice, ends)
            )
            products += come.T @ come - gone.T @ gone
            found.append(np.linalg.solve(products[:-1, :-1], products[:-1, -1]))
        return np.array(found) * self.trusted[:, None]

    def renewal(self, view: View) -> Array:
        """Return each query's row of `slopes`."""
        return np.searchsorted(self.moments, view.moments, "right") - 1


class Drift(NamedTuple):
    since: int
    """The end of the training data."""
    sizes: Array
    """The median and the ninth decile, at the horizon, of the latest cascades in training."""
    shares: Array
    """How many of those were of each of `_kinds`."""

    @classmethod
    def fit(cls, cascades: Cascades) -> Self:
        counts = _late_sizes(cascades, _closed(cascades, cascades.table["posted"][0])[-_LATEST:])
        sizes = np.quantile(counts[1], [0.5, 0.9])
        return cls(cascades.moment, sizes, _kinds(counts, sizes).mean(1))

    def review(self, view: View) -> Review | None:
        """Return what these queries can learn from, if anything."""
        assert view.cascades is not None
        cascades, horizon = view.cascades, view.protocol.horizon
        if not len(closed := _closed(cascades, self.since)):
            return None
        moments = np.unique(view.moments - (view.moments - self.since) % -(-horizon // _RENEWALS))
        last = np.searchsorted(cascades.table["posted"].to_numpy()[closed] + horizon, moments, "right")
        first = np.maximum(last - _LATEST, 0)
        unseen = np.maximum(first, np.append(0, last[:-1]))
        used = ranges(unseen, last - unseen)
        rows, bounds = closed[used], np.searchsorted(used, [first, last])

        phases = hash_ids(cascades.table["cascade_id"].gather(rows))[:, None] / 2.0**64
        ages = ages_at((np.arange(_AGES) + phases) / _AGES, horizon)
        kept = askable(cascades, rows, ages) & (np.diff(ages, prepend=0) > 0)
        place, ages, trusted = np.nonzero(kept)[0], ages[kept], self._trusted(_late_sizes(cascades, rows), bounds)
        if not (len(place) and trusted.any()):
            return None
        growth = to_log(cascades.labels(rows[place], ages).growth, view.protocol.target)
        first, last = np.searchsorted(place, bounds)
        return Review(cascades.view(rows[place], ages), growth, moments, first, last, trusted)

    def _trusted(self, counts: Array, bounds: Array) -> Array:
        """Where one kind is clearly too rare, the cascades were picked by their outcome, capped or cut short."""
        found = np.vstack([np.diff(offsets_of(kind)[bounds], axis=0) for kind in _kinds(counts, self.sizes)])
        least = _LEAST_SHARE * self.shares[:, None] * np.diff(bounds, axis=0)
        return np.asarray((found >= least - np.sqrt(least)).all(0))


def _kinds(counts: Array, sizes: Array) -> Array:
    """Mark the small cascades, the large ones, and those that still grew at the end."""
    before, final = counts
    return np.array([final < sizes[0], final > sizes[1], final > before])


def _closed(cascades: Cascades, since: int) -> Array:
    """Return the rows of those posted from `since` on that reached the horizon, by post time and then by id."""
    posted, followed = (cascades.table[name].to_numpy() for name in ("posted", "followed"))
    return by_post_time(cascades, np.flatnonzero((followed >= cascades.protocol.horizon) & (posted >= since)))


def _late_sizes(cascades: Cascades, rows: Array) -> Array:
    """Return [2, rows]: the sizes at seven eighths of the horizon, and at the horizon."""
    horizon = cascades.protocol.horizon
    return cascades.count_before(rows, np.tile([7 * horizon // 8, horizon], (len(rows), 1))).T
