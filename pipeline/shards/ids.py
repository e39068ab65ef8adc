"""Users as 64-bit numbers that hold across shards, runs and releases. polars' own hash may change with its version.

Among ten million users, two share a number in 3 data sets in a million.
"""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import MADE_UP_ROOT, NOBODY, Array, offsets_of

_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def hash_ids(ids: pl.Series) -> Array:
    """Return a number for each id, from its text eight bytes at a time. Null, nobody and a made-up root give 0."""
    ids = ids.cast(pl.String)
    sizes = ids.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    text = ids.str.join("").cast(pl.Binary).item() + bytes(8)
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))  # one for each byte
    starts = offsets_of(sizes)[:-1]
    hashes = _mix(_mix(sizes.astype(np.uint64)) ^ (words[starts] & _MASKS[np.minimum(sizes, 8)]))
    rows, done = np.flatnonzero(sizes > 8), 8
    while len(rows):
        left = sizes[rows] - done
        hashes[rows] = _mix(hashes[rows] ^ (words[starts[rows] + done] & _MASKS[np.minimum(left, 8)]))
        rows, done = rows[left > 8], done + 8
    hashes[((ids == MADE_UP_ROOT) | ids.str.starts_with(NOBODY)).arg_true().to_numpy()] = 0
    return hashes


def _mix(numbers: Array) -> Array:
    """Spread every bit over all 64, in place. No two numbers give the same, and 0 stays 0."""
    numbers *= np.uint64(0x9E3779B97F4A7C15)
    numbers ^= numbers >> np.uint64(32)
    numbers *= np.uint64(0xD6E8FEB86659FD93)
    numbers ^= numbers >> np.uint64(32)
    return numbers
