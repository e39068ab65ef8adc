"""Users as 64-bit numbers that hold across shards, runs and releases. polars' own hash may change with its version.

Among ten million users, two share a number in 3 data sets in a million.
"""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import MADE_UP_ROOT, NOBODY, Array, offsets_of

_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_MADE_UP = int.from_bytes(MADE_UP_ROOT.encode(), "little")


def hash_ids(ids: pl.Series) -> Array:
    """Return a number for each id, from its text eight bytes at a time. Null, nobody and a made-up root give 0."""
    if ids.is_empty():  # as links mostly are, and a live forecast counts its milliseconds
        return np.empty(0, np.uint64)
    ids = ids.cast(pl.String)
    sizes = ids.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    return hash_slices(ids.str.join("").cast(pl.Binary).item() + bytes(8), offsets_of(sizes)[:-1], sizes)


def hash_slices(text: bytes, starts: Array, sizes: Array) -> Array:
    """As `hash_ids`, for ids that lie in a text with eight bytes to spare at its end."""
    words = words_of(text)
    hashes = words[starts]
    hashes &= _MASKS.take(sizes, mode="clip")
    nobody = (hashes.astype(np.uint8) == ord(NOBODY)) | ((hashes == _MADE_UP) & (sizes == len(MADE_UP_ROOT)))
    hashes ^= _mix(np.arange(sizes.max(initial=0) + 1, dtype=np.uint64)).take(sizes)
    _mix(hashes)
    rows, done = np.flatnonzero(sizes > 8), 8
    while len(rows):
        left = sizes[rows] - done
        hashes[rows] = _mix(hashes[rows] ^ (words[starts[rows] + done] & _MASKS.take(left, mode="clip")))
        rows, done = rows[left > 8], done + 8
    hashes[nobody] = 0
    return hashes


def words_of(text: bytes | memoryview) -> Array:
    """Return the eight bytes from each place in a text on, as one number. Nothing is copied."""
    return np.ndarray(len(text) - 7, "<u8", text, strides=(1,))


def _mix(numbers: Array) -> Array:
    """Spread every bit over all 64, in place. No two numbers give the same, and 0 stays 0."""
    numbers *= np.uint64(0x9E3779B97F4A7C15)
    numbers ^= numbers >> np.uint64(32)
    numbers *= np.uint64(0xD6E8FEB86659FD93)
    numbers ^= numbers >> np.uint64(32)
    return numbers
