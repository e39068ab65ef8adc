"""The checks that every model must pass, from raw events to forecasts, on made-up cascades."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.registry import Given
from cassubts.model.run import Run, train
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.task.durations import DAY

_CASCADES, _WINDOW, _FIRST_POST = 300, 3600, 1_600_000_000
_TOLERANCE = 1e-3  # in log2
_FAULTS = {
    "learning": "its test MSLE is over half that of the training mean, where growth follows size",
    "saving": "the saved run forecasts otherwise than the trained model did. Keep all that it learns in `fitted`",
    "batching": "a cascade's forecast changes with the cascades that are forecast beside it",
    "leaks": "its forecasts change with what happened after their moment",
}


def check_model(model: Given, epochs: int = 20, **options: Any) -> None:
    """Train a model as `train` would, and raise an AssertionError that names each check that it fails."""
    with TemporaryDirectory() as scratch:
        events = _events(np.random.default_rng(0))
        shards = _prepared(events, Path(scratch, "shards"))
        run = train(shards, model, out=Path(scratch, "run"), epochs=epochs, **options)
        scores, last = run.metrics["test"], shards.rows("test")[-8:]

        moment = shards.cascades["posted"][-1] + _WINDOW
        changed = pl.when(pl.col("time") >= moment).then(pl.lit("0")).otherwise("cascade")  # the first takes them all
        scrambled = _prepared(events.with_columns(cascade=changed), Path(scratch, "scrambled"))
        together = _logs(run, shards, np.arange(len(shards)))
        passed = {
            "learning": scores["msle"] < scores["training_mean"]["msle"] / 2,
            "saving": _same(together, np.log2(1 + run.predictions["predicted"].to_numpy())),
            "batching": _same(together[last], np.concatenate([_logs(run, shards, row) for row in last[:, None]])),
            "leaks": _same(together, _logs(run, scrambled, np.arange(len(shards)))),
        }
    if failed := [f"{name}: {fault}." for name, fault in _FAULTS.items() if not passed[name]]:
        raise AssertionError("\n".join([f"{run.name} fails {len(failed)} of {len(passed)} checks.", *failed]))


def _events(rng: np.random.Generator) -> pl.DataFrame:
    """Return trees that grow after the window in proportion to their size in it. Small ones fall silent early."""
    rows = []
    for cascade in range(_CASCADES):
        size = int(2 ** rng.uniform(3.4, 6.5))
        ages = [0, *np.sort(rng.integers(1, 39 * size, size)), *rng.integers(_WINDOW, DAY, rng.poisson(size))]
        for user, age in enumerate(ages):
            parent = f"{cascade}-{user // 2 * (user % 2)}" if user else None
            rows.append((str(cascade), f"{cascade}-{user}", parent, _FIRST_POST + 10 * cascade + int(age)))
    return pl.DataFrame(rows, ["cascade", "user", "parent", "time"], orient="row")


def _prepared(events: pl.DataFrame, out: Path) -> Shards:
    return Shards(prepare("events", raw=events, out=out, window="1h", horizon="24h", until="2021-01-01").path)


def _logs(run: Run, shards: Shards, rows: Array) -> Array:
    return np.log2(1 + run.predict(shards.view(rows))["predicted"].to_numpy())


def _same(one: Array, other: Array) -> bool:
    return np.allclose(one, other, rtol=0, atol=_TOLERANCE)
