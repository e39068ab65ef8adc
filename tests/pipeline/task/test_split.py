from collections import Counter

import numpy as np
import polars as pl
import pytest

from benchmarks.simulate import simulate
from cassubts.pipeline.errors import InputError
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


def test_ctcps_split_is_its_shuffle_of_the_file_with_cuts_rounded_down(prep):
    ids = np.array([str(number + 1) for number in range(90)])
    np.random.default_rng(0).shuffle(ids)
    cascades = prep(simulate(90), protocol="ctcp").cascades
    for name, part in zip(("train", "val", "test"), np.split(ids, [62, 76]), strict=True):
        assert set(cascades.filter(split=name)["cascade_id"]) == set(part)


def test_shares_and_target_are_options(prep):
    shards = prep(simulate(20), shares="50/25/25", target="floor")
    assert list(shards.manifest["counts"]["splits"].values()) == [10, 5, 5]
    assert shards.protocol.target == "log2(max(growth, 1))"
    with pytest.raises(InputError, match="add up to 100"):
        prep(simulate(20), shares="70/20/20")


@pytest.mark.parametrize(
    ("source", "protocol", "posts", "age", "counts"),
    [
        ("twitter", "casflow", [1334073599, 1334073600], 86_400, (1, 2)),
        ("twitter", "ctcp", [1334073599, 1334073600], 86_400, (2, 1)),
        ("aps", "casflow", ["1996-12-31", "1997-01-01"], 3000, (1, 1)),
        ("aps", "ctcp", ["1997-12-31", "1998-01-01"], 3000, (1, 2)),
    ],
)
def test_published_cohorts_beyond_weibo(prep, source, protocol, posts, age, counts):
    lines = [f"{n}\ta\t{posted}\t3\ta:0 a/b:{age} a/c:{3 * age}\n" for n, posted in enumerate(posts)]
    shards = prep(lines, source, protocol=protocol, until=None)
    assert shards.cascades.select("cascade_id", "observed", "growth").rows() == [("0", *counts)]


def test_a_file_may_give_the_split(prep, tmp_path):
    (given := tmp_path / "split.csv").write_text("Cascade_ID;Split\n1;Test\n3;validation\n4;train\n4;train\n99;test\n")
    shards = prep(simulate(4), split_file=given)
    assert dict(shards.cascades.select("cascade_id", "split").rows()) == {"1": "test", "3": "val", "4": "train"}
    assert shards.manifest["counts"]["dropped"] == {"not_in_split": 1}
    for rows, message in [("1,test\n1,val\n", "in two splits"), ("1,other\n", "line 2"), ("x,val\n", "spells ids")]:
        given.write_text(f"cascade_id,split\n{rows}")
        with pytest.raises(InputError, match=message):
            prep(simulate(4), split_file=given)
