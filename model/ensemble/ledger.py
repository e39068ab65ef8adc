"""Records by user and time, sorted so that what a user had done by any moment takes one binary search."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cassubts.pipeline.ragged import Array

_TIME = np.uint64(2**32 - 1)
LONG_AGO = -(2**30)
"""The earliest time that a key can hold."""


def key_of(users: ArrayLike, times: ArrayLike) -> Array:
    """Join a user's number, below 2**32, and a time. Times count from the first post that the model saw."""
    return np.asarray(users, np.uint64) << np.uint64(32) | np.clip(np.subtract(times, LONG_AGO), 0, 2**32 - 1).astype(
        np.uint64
    )


def earlier(keys: Array, ticks: Array | int) -> Array:
    return keys - np.minimum(keys & _TIME, np.asarray(ticks, np.uint64))


class Ledger(NamedTuple):
    keys: Array
    sums: Array
    """[records + 1, values]: running sums. Whole numbers may wrap around, which their differences undo exactly."""

    @classmethod
    def of(cls, keys: Array, values: Array | None = None) -> Self:
        """Sort records, whose `values` are [records, values]."""
        if values is None:
            return cls(np.sort(keys), np.zeros((len(keys) + 1, 0), np.int32))
        order, sums = np.argsort(keys), np.zeros((len(keys) + 1, values.shape[1]), values.dtype)
        np.cumsum(values.take(order, 0), 0, out=sums[1:])
        return cls(keys[order], sums)

    def since(self, time: int) -> Self:
        """Forget the records before `time`."""
        kept = self.keys & _TIME >= key_of(0, time)
        return self.of(self.keys[kept], np.diff(self.sums, axis=0)[kept])

    def totals(self, starts: Array, ends: Array) -> Array:
        """Return the number of records from each key up to another, and then their sums, on a new first axis."""
        first, last = np.searchsorted(self.keys, starts), np.searchsorted(self.keys, ends)
        sums = self.sums.take(last, 0) - self.sums.take(first, 0)
        return np.concatenate([(last - first)[None], np.moveaxis(sums, -1, 0)])

    def last_values(self, starts: Array, ends: Array, count: int) -> Array:
        """Return the last value of the last `count` records between two keys, the latest first, and 0 past them."""
        first, last = np.searchsorted(self.keys, starts), np.searchsorted(self.keys, ends)
        return -np.diff(self.sums[np.maximum(last[:, None] - np.arange(count + 1), first[:, None]), -1])
