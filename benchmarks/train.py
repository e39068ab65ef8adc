"""How fast CasSubTS trains with default settings, beside the same network written the usual torch-geometric way."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import (
    COMPLETE,
    WORK,
    Row,
    against,
    measure,
    real,
    script,
    tenfold_dump,
    trained,
    weibo_dump,
    weibo_shards,
)


def forum_shards() -> Path:
    task, out = "--window 6h --horizon 3d --min-observed 61 --until 2024-01-01", WORK / "forum-6h"
    measure("cascade-prep", "events", "--raw", real("forum/events.parquet"), *task.split(), "--out", out)
    return out


def run() -> Iterator[Row]:
    yield _beside_the_textbook("the simulated Weibo dump at 1h", weibo_shards())
    for sampling in ("cumulative", "count"):
        with TemporaryDirectory(dir=WORK) as shards:
            measure("cascade-prep", "weibo", "--raw", weibo_dump(), "--out", shards, "--sampling", sampling, *COMPLETE)
            cost, metrics = trained(Path(shards), "--epochs", 1)
        speed = metrics["facts"]["cascades_per_second"]
        yield Row(f"the same, `--sampling {sampling}`", f"{speed:,.0f} cascades/s, {cost.gib:.2f} GiB")


def run_real() -> Iterator[Row]:
    yield _beside_the_textbook("the forum at 6h", forum_shards(), "24,000 cascades/s")


def run_scale() -> Iterator[Row]:
    once, _ = trained(weibo_shards(), "--epochs", 1)
    with TemporaryDirectory(dir=WORK) as shards:
        measure("cascade-prep", "weibo", "--raw", tenfold_dump(), "--out", shards, *COMPLETE)
        tenfold, _ = trained(Path(shards), "--epochs", 1)
    yield against("`cascade-train --epochs 1` on ten times the Weibo dump, against once", tenfold, once, "3 GiB")


def run_any_age_scale() -> Iterator[Row]:
    with TemporaryDirectory(dir=WORK) as shards:
        measure("cascade-prep", "weibo", "--raw", tenfold_dump(), "--out", shards, "--window", "any", *COMPLETE)
        yield Row(
            "`cascade-train` on ten times the Weibo dump, at any age", str(trained(Path(shards))[0]), target="4 GiB"
        )


def _beside_the_textbook(data: str, shards: Path, target: str = "") -> Row:
    cost, metrics = trained(shards, "--epochs", 3, "--device", "cpu")
    speed, batch_size = (metrics["facts"][name] for name in ("cascades_per_second", "batch_size"))
    textbook = float(script("yardsticks.textbook", shards, batch_size).output.split()[-1])
    what, measured = f"CasSubTS on {data}, batches of {batch_size}", f"{speed:,.0f} cascades/s, {cost.gib:.2f} GiB"
    return Row(what, measured, f"{textbook:,.0f} cascades/s", f"{speed / textbook:.1f}", target)
