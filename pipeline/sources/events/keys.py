"""Ids as 64-bit keys, and the chains of parents that lead from a message to its cascade.

A cascade's key is odd, and so is that of its post. Any other message has an even key, so that the two kinds of id never
meet, though Reddit's `t3_abc` and `t1_abc` are both `abc` in their own rows.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cassubts.pipeline.ragged import Array

ODD = np.uint64(1)


def key_of(ids: pl.Series) -> Array:
    """Return each id's key as a message, or as a post if its prefix says so. No id gives 0."""
    text = ids.cast(pl.String)
    post = text.str.starts_with("t3_")
    if (prefixed := post | text.str.starts_with("t1_")).any():
        bare = text.str.slice(3)
        text = bare if prefixed.all() else bare.zip_with(prefixed, text)
    keys: Array = text.hash().to_numpy() & ~ODD | post.fill_null(False).to_numpy()
    return keys * ids.is_not_null().to_numpy() if ids.has_nulls() else keys


def find(keys: Array, among: Array) -> Array:
    """Return the first place of each key `among` others, or -1."""
    asked = np.zeros(2**22, bool)
    asked[keys >> 42] = True
    likely = np.flatnonzero(asked[among >> 42])  # few messages are parents, so this spares most of the hash table
    return np.append(likely, -1)[pc.index_in(keys, value_set=pa.array(among[likely])).fill_null(-1)]


def follow(parent: Array) -> Array:
    """Return the top of each row's chain, given its parent's row or -1. Each round doubles the reach."""
    top = np.where(parent < 0, np.arange(len(parent), dtype=parent.dtype), parent)
    rising = np.flatnonzero(parent >= 0)
    for _ in range(len(parent).bit_length()):  # rows in a loop never arrive
        top[rising] = above = top.take(top.take(rising))
        rising = rising[parent.take(above) >= 0]
    return top
