"""Records by user and time, sorted so that what a user had done by any moment takes one binary search."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cassubts.pipeline.ragged import Array

_TIME = np.uint64(2**32 - 1)
LONG_AGO = -(2**30)
"""The earliest time that a key can hold."""


def key_of(users: ArrayLike, times: ArrayLike) -> Array:
    """Join a user's number, below 2**32, and a time. Times count from the first post that the model saw."""
    since = np.clip(np.asarray(times) - LONG_AGO, 0, 2**32 - 1)
    return np.asarray(users, np.uint64) << np.uint64(32) | since.astype(np.uint64)


def _earlier(keys: Array, ticks: Array | int) -> Array:
    return keys - np.minimum(keys & _TIME, np.asarray(ticks, np.uint64))


def _running(values: Array) -> Array:
    sums = np.zeros((len(values) + 1, values.shape[1]), values.dtype)
    np.cumsum(values, 0, out=sums[1:])
    return sums


class Ledger(NamedTuple):
    keys: Array
    sums: Array
    """[records + 1, values]: running sums. Whole numbers may wrap around, which their differences undo exactly."""

    @classmethod
    def of(cls, keys: Array, values: Array | None = None) -> Self:
        """Sort records, whose `values` are [records, values]. Those with one key go by their last value."""
        if values is None:
            return cls(np.sort(keys).astype(np.uint64, copy=False), np.zeros((len(keys) + 1, 0), np.int32))
        order = np.argsort(keys)
        keys = keys[order]
        same = keys[1:] == keys[:-1]
        tied = np.flatnonzero(np.r_[False, same] | np.r_[same, False]) if same.any() else order[:0]
        order[tied] = order[tied][np.lexsort((values[order[tied], -1], keys[tied]))]
        return cls(keys, _running(values.take(order, 0)))

    def since(self, time: int) -> Self:
        """Forget the records before `time`."""
        kept = self.keys & _TIME >= key_of(0, time)
        return self._replace(keys=self.keys[kept], sums=_running(np.diff(self.sums, axis=0)[kept]))

    def totals(self, keys: Array, lengths: Sequence[Array | int]) -> Array:
        """Return the number of records in stretches before each key, and their sums, as [lengths, 1 + values, keys].

        Most users have no record in a stretch, or one, so its start is searched for only where there are more.
        """
        found = np.zeros((len(lengths), 1 + self.sums.shape[1], len(keys)), np.result_type(self.sums, np.int32))
        if not len(self.keys):
            return found
        ends = np.searchsorted(self.keys, keys)
        latest = self.keys.take(ends - 1, mode="clip")
        for totals, length in zip(found, lengths, strict=True):
            starts = _earlier(keys, length)
            some = np.flatnonzero(latest >= starts)
            last, starts = ends.take(some), starts.take(some)
            first = last - 1
            more = np.flatnonzero(self.keys.take(last - 2, mode="clip") >= starts)
            first[more] = np.searchsorted(self.keys, starts.take(more))
            sums = self.sums.take(last, 0) - self.sums.take(first, 0)
            for total, values in zip(totals, (last - first, *sums.T), strict=True):
                total[some] = values
        return found

    def last_values(self, keys: Array, length: int, count: int) -> Array:
        """Return the last value of the last `count` records in a stretch before each key, the latest first, or 0."""
        first, last = np.searchsorted(self.keys, _earlier(keys, length)), np.searchsorted(self.keys, keys)
        return -np.diff(self.sums[np.maximum(last[:, None] - np.arange(count + 1), first[:, None]), -1])
