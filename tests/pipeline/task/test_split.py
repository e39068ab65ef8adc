from collections import Counter

import polars as pl

from cassubts.pipeline.task.protocol import Protocol
from cassubts.pipeline.task.split import split

COHORT = pl.DataFrame({"cascade_id": map(str, range(100)), "posted": [n // 30 for n in range(100)]})


def splits(cohort, **settings):
    return dict(split(cohort, Protocol("weibo", 1, 2, 1, **settings))["cascade_id", "split"].rows())


def test_the_time_split_is_70_10_20_with_the_latest_in_test():
    chosen = splits(COHORT)
    assert Counter(chosen.values()) == {"train": 70, "val": 10, "test": 20}
    assert {chosen[str(n)] for n in range(60)} == {"train"}
    assert {chosen[str(n)] for n in range(90, 100)} == {"test"}
    assert chosen == splits(COHORT.reverse())


def test_the_random_split_depends_on_the_seed_alone():
    chosen = splits(COHORT, split="random")
    assert chosen == splits(COHORT.reverse(), split="random")
    assert chosen != splits(COHORT, split="random", seed=1)
    assert {chosen[str(n)] for n in range(60)} == {"train", "val", "test"}
