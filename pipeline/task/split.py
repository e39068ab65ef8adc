"""Train, val and test. Only CasFlow's and CTCP's splits depend on the order of the input."""

import random

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from cassubts.pipeline.task.protocol import Protocol

SPLITS = ("train", "val", "test")


def by_post_time(cohort: pl.DataFrame) -> pl.DataFrame:
    """Sort by post time, with ties in the order of a stable hash of the id."""
    return cohort.sort("posted", pl.lit(_hashes(cohort["cascade_id"], 0)), "cascade_id")


def split(cohort: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
    """Add `split`, unless a file gave it, and sort by post time."""
    cohort = by_post_time(cohort)
    if protocol.split == "file":
        return cohort
    order, cuts = np.arange(len(cohort)), -(-np.cumsum(protocol.shares) * len(cohort) // 100)  # rounded up
    if protocol.split == "random":
        order = np.argsort(_hashes(cohort["cascade_id"], protocol.seed + 1).to_numpy(), kind="stable")
    elif protocol.split == "casflow":
        shuffled = cohort["position"].arg_sort().to_list()
        random.Random(protocol.seed).shuffle(shuffled)
        order = np.array(shuffled)
    elif protocol.split == "ctcp":
        order = np.random.default_rng(protocol.seed).permutation(cohort["position"].arg_sort().to_numpy())
        cuts[:-1] = np.cumsum(np.divide(protocol.shares[:-1], 100)) * len(cohort)  # rounded down, floats' error and all
    part = np.empty_like(order)
    part[order] = np.repeat(np.arange(len(SPLITS)), np.diff(cuts, prepend=0))
    return cohort.with_columns(split=pl.Series(SPLITS).gather(part))


def _hashes(ids: pl.Series, seed: int) -> pl.Series:
    """polars' own hash may change between its releases, and a split must not."""
    return pl.Series([xxh3_64_intdigest(name, seed) for name in ids.cast(pl.Binary).to_list()], dtype=pl.UInt64)
