"""Training on the shards of ten times the Weibo dump."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import COMPLETE, WORK, Row, against, measure, tenfold_dump, weibo_shards
from benchmarks.train import trained


def run() -> Iterator[Row]:
    once, _ = trained(weibo_shards(), "--epochs", 1)
    with TemporaryDirectory(dir=WORK) as shards:
        measure("cascade-prep", "weibo", "--raw", tenfold_dump(), "--out", shards, *COMPLETE)
        tenfold, _ = trained(Path(shards), "--epochs", 1)
    yield against("`cascade-train --epochs 1` on ten times the Weibo dump, against once", tenfold, once, "3 GiB")
