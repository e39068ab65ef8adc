"""The real sets as shard folders, each with the test MSLE of the yardstick's boosted trees."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import measure, real, script

SEEDS = range(3)

REAL = {
    # name: the source, the file, our options, the yardstick's
    "weibo-ced": (
        "weibo",
        "weibo-ced/dataset_weibo.txt.gz",
        "--window 1h --hours 0-24",
        "--window 3600 --horizon 86400 --hours 0-24",
    ),
    "hepph": (
        "dblp",
        "hepph/dblp-ref-0.json",
        "--window 3y --horizon 5y --until 1999",
        "--window 3 --horizon 5 --until 1999",
    ),
}


def real_splits(name: str, split: str = "random") -> Iterator[tuple[Path, float]]:
    """Yield a temporary shard folder for each seed of a split, with the yardstick's test MSLE on it."""
    from cassubts.pipeline.shards import Shards

    source, file, ours, theirs = REAL[name]
    raw = real(file)
    with TemporaryDirectory() as scratch:
        shards, splits = Path(scratch, "shards"), Path(scratch, "splits.csv")
        for seed in SEEDS if split == "random" else [0]:
            options = ("--split", split, "--seed", seed, *ours.split())
            measure("cascade-prep", source, "--raw", raw, "--out", shards, *options)
            Shards(shards).cascades.select("cascade_id", "split").write_csv(splits)
            boosted = script("yardsticks.boosted", source, raw, *theirs.split(), "--splits", splits)
            yield shards, float(boosted.output)
