"""`cascade-backtest` on five real tasks, against the yardstick's: the same queries, their scores, and the time."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.harness import WORK, Row, against, measure, real, script

TASKS = {
    # the file: --horizon, --until, --min-observed, --ages, --origins
    "forum/events.parquet": ("3d", "2024-01-01", 61, "2h,6h,24h", "2023-01-01,2023-07-01"),
    "weibo-ced/events.csv.gz": ("24h", "2015-01-01", 10, "10m,1h,6h", "2012-10-01,2013-03-01"),
    "weibo-aminer/events.csv.gz": ("3d", "2012-12-01", 5, "1h,6h,24h", "2012-08-01,2012-10-01"),
    "r-lists/events.csv.gz": ("14d", "2026-07-01", 1, "1h,6h,2d", "2012-01-01,2016-01-01"),
    "hep-ph-whole/papers.json.gz": ("5y", "2002", 1, "1y,2y,3y", "1997,1998,1999"),
}
SCORES = {"msle": "MSLE", "pinball": "pinball loss"}


def run_slow() -> Iterator[Row]:
    ratios: dict[str, list[float]] = {key: [] for key in SCORES}
    for file, (horizon, until, fewest, ages, origins) in TASKS.items():
        name, raw, source = Path(file).parent.name, real(file), "dblp" if ".json" in file else "events"
        data = "--horizon", horizon, "--until", until, "--min-observed", fewest
        asked = "--ages", ages, "--origins", origins
        with TemporaryDirectory(dir=WORK) as scratch:
            shards, out = Path(scratch, "shards"), Path(scratch, "backtest")
            measure("cascade-prep", source, "--raw", raw, "--window", "any", *data, "--out", shards)
            cost = measure("cascade-backtest", "--shards", shards, "--models", "ensemble", *asked, "--out", out)
            checked = script("yardsticks.backtest", raw, *data, *asked, "--forecasts", out / "forecasts.parquet")
        plain, ours = json.loads(checked.output.splitlines()[-1]).values()
        yield against(f"{name}: `cascade-backtest`, {ours['queries']:,} queries", cost, checked)
        for key, score in SCORES.items():
            ratios[key].append(ours[key] / plain[key])
            yield Row(f"{name}: {score}", f"{ours[key]:.3f}", f"{plain[key]:.3f}", f"{ratios[key][-1]:.3f}")
        yield Row(f"{name}: share inside the 90% range", f"{ours['coverage']:.3f}", f"{plain['coverage']:.3f}")
    for key, score in SCORES.items():
        yield Row(f"{score}, geometric mean of the five", "", ratio=f"{geometric_mean(ratios[key]):.3f}")
