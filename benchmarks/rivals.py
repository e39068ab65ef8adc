"""How fast the neural rivals train with default settings, and how the plain ones fare beside the yardstick's trees."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks.harness import Row, trained, weibo_shards
from benchmarks.real_sets import REAL, real_splits
from benchmarks.train import forum_shards

OLDER = ("feature-deep", "deepcas", "deephawkes", "cascn", "casseqgcn")
NEWER = ("casflow", "ctcp")


def run() -> Iterator[Row]:
    targets = dict.fromkeys(OLDER, "4 GiB") | dict.fromkeys(NEWER, "180 s an epoch, 4 GiB")
    yield from _speeds("the simulated Weibo dump at 1h", weibo_shards(), 1, targets)


def run_real() -> Iterator[Row]:
    targets = dict.fromkeys(OLDER, "5,000 cascades/s") | {"deepcas": "3,000 cascades/s"} | dict.fromkeys(NEWER, "")
    yield from _speeds("the forum at 6h", forum_shards(), 2, targets)


def run_trees_slow() -> Iterator[Row]:
    for name in REAL:
        pairs = [
            (trained(shards, "--model", "xgboost")[1]["test"]["msle"], theirs) for shards, theirs in real_splits(name)
        ]
        ours, theirs = (" ".join(f"{msle:.3f}" for msle in column) for column in zip(*pairs, strict=True))
        ratio = geometric_mean(one / other for one, other in pairs)
        yield Row(f"`xgboost`'s test MSLE on {name}, three splits", ours, theirs, f"{ratio:.3f}", "1.03")


def _speeds(data: str, shards: Path, epochs: int, targets: dict[str, str]) -> Iterator[Row]:
    for model, target in targets.items():
        cost, metrics = trained(shards, "--model", model, "--epochs", epochs, "--device", "cpu")
        speed = metrics["facts"]["cascades_per_second"]
        measured = f"{speed:,.0f} cascades/s, {metrics['train']['cascades'] / speed:.2f} s an epoch, {cost.gib:.2f} GiB"
        yield Row(f"`{model}` on {data}", measured, target=target)
