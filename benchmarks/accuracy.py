"""Test scores of CasSubTS, XGBoost and the ensemble on the real sets, beside the yardstick's boosted trees."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from benchmarks.real_sets import REAL, real_splits
from cassubts.model.run import train

MODELS = ("cassubts-plus", "xgboost", "ensemble")


def run() -> Iterator[Row]:
    for split, name in product(("random", "time"), REAL):
        found = [_scores(shards) | {"boosted": boosted} for shards, boosted in real_splits(name, split)]
        listed = {key: " ".join(f"{each[key]:.3f}" for each in found) for key in found[0]}
        for model in MODELS:
            ratio = geometric_mean(each[model] / each["boosted"] for each in found)
            yield Row(
                f"{name}, {split} split, {model}: test MSLE", listed[model], listed["boosted"], f"{ratio:.3f}", ""
            )
        coverage = f"{fmean(each['coverage'] for each in found):.3f}"
        yield Row(f"{name}, {split} split, ensemble: coverage", listed["coverage"], "", coverage, "0.86 to 0.94")


def _scores(shards: Path) -> dict[str, float]:
    with TemporaryDirectory() as out:
        tests = {name: train(shards, name, out=Path(out, name)).metrics["test"] for name in MODELS}
    return {name: test["msle"] for name, test in tests.items()} | {"coverage": tests["ensemble"]["coverage"]}
