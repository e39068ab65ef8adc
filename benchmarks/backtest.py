"""`cascade-backtest` on five real tasks, against the yardstick's: the same queries, their scores, and the time."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import WORK, Row, against, measure, real, script
from cassubts import Run, Shards

TASKS = {
    # the file: --horizon, --until, --min-observed, --ages, --origins
    "forum/events.parquet": ("3d", "2024-01-01", 61, "2h,6h,24h", "2023-01-01,2023-07-01"),
    "weibo-ced/events.csv.gz": ("24h", "2015-01-01", 10, "10m,1h,6h", "2012-10-01,2013-03-01"),
    "weibo-aminer/events.csv.gz": ("3d", "2012-12-01", 5, "1h,6h,24h", "2012-08-01,2012-10-01"),
    "r-lists/events.csv.gz": ("14d", "2026-07-01", 1, "1h,6h,2d", "2012-01-01,2016-01-01"),
    "hep-ph-whole/papers.json.gz": ("5y", "2002", 1, "1y,2y,3y", "1997,1998,1999"),
}
SCORES = {"msle": "MSLE", "pinball": "pinball loss"}
CHANCES = [0.05, 0.25, 0.5, 0.75, 0.95]


def run_slow() -> Iterator[Row]:
    ratios: dict[str, list[float]] = {key: [] for key in SCORES}
    for file, (horizon, until, fewest, ages, origins) in TASKS.items():
        name, raw, source = Path(file).parent.name, real(file), "dblp" if ".json" in file else "events"
        data, asked = ("--horizon", horizon, "--min-observed", fewest), ("--ages", ages, "--origins", origins)
        with TemporaryDirectory(dir=WORK) as scratch:
            shards, early, run, out = (Path(scratch, each) for each in ("shards", "early", "run", "backtest"))
            for folder, end in ((shards, until), (early, origins.rpartition(",")[2])):
                measure("cascade-prep", source, "--raw", raw, "--window", "any", *data, "--until", end, "--out", folder)
            cost = measure("cascade-backtest", "--shards", shards, "--models", "ensemble", *asked, "--out", out)
            file_asked = *asked, "--forecasts", out / "forecasts.parquet"
            checked = script("yardsticks.backtest", raw, *data, "--until", until, *file_asked)
            measure("cascade-train", "--shards", early, "--out", run)
            further = [*_ranges_and_ranks(out), *_replay_and_chances(Run(run), Shards(shards), out)]
        plain, ours = json.loads(checked.output.splitlines()[-1]).values()
        yield against(f"{name}: `cascade-backtest`, {ours['queries']:,} queries", cost, checked)
        for key, score in SCORES.items():
            ratios[key].append(ours[key] / plain[key])
            yield Row(f"{name}: {score}", f"{ours[key]:.3f}", f"{plain[key]:.3f}", f"{ratios[key][-1]:.3f}")
        yield from (row._replace(what=f"{name}: {row.what}") for row in further)
    for key, score in SCORES.items():
        yield Row(f"{score}, geometric mean of the five", "", ratio=f"{geometric_mean(ratios[key]):.3f}")


def _ranges_and_ranks(out: Path) -> Iterator[Row]:
    results = pl.read_csv(out / "results.csv", schema_overrides={"origin": pl.String, "age": pl.String})
    below, above = results.filter(origin="all", age="all")["below", "above"].row(0)
    yield Row("under the 5% quantile; over the 95% one", f"{below:.1%}; {above:.1%}", target="8%")
    worst = results.filter(origin="all")["below", "above"].max_horizontal().max()
    yield Row("the most of either at one age", f"{worst:.1%}", target="10%")
    found = results.filter(pl.col("origin") != "all", pl.col("age") != "all").select(pl.col("^top_hits.*$").sum())
    yield Row("top ten found, against the current count", *(f"{each:.0f}" for each in found.row(0)))


def _replay_and_chances(run: Run, shards: Shards, out: Path) -> Iterator[Row]:
    """Ask a run that was trained until the last origin what the backtest was asked from then on."""
    cascades = shards.any_age()
    queries = pl.read_parquet(out / "forecasts.parquet").filter(pl.col("origin") == pl.max("origin"))
    queries = queries.join(cascades.table.select("cascade_id").with_row_index("row"), "cascade_id")
    total = queries["observed"] + queries["growth"]
    levels = sorted({int(total.quantile(share)) for share in (0.5, 0.9)})
    again = run.predict(cascades.view(queries["row"].to_numpy(), queries["age"].to_numpy()), over=levels)
    gap = ((again["predicted"] + 1) / (queries["predicted"] + 1)).log(2).abs().max()
    yield Row("the largest gap in log2 between that run and the backtest", f"{gap:.4f}", target="0.01")
    pairs = pl.concat(
        pl.DataFrame({"chance": again[f"over_{level}"], "passed": total > level}).filter(queries["observed"] <= level)
        for level in levels
    )
    bins = pairs.group_by(bin=pl.Series(np.searchsorted(CHANCES, pairs["chance"]))).agg(pl.all().mean(), pl.len())
    cells = (f"{chance:.0%}, {passed:.0%} of {count}" for _, chance, passed, count in bins.sort("bin").rows())
    yield Row("chances of `--over`, and how often it happened", "; ".join(cells))
