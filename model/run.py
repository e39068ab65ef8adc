"""Training as users call it, and the run that it leaves: shards in, a folder that forecasts on its own out."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.devices import require_device
from cassubts.model.evaluate.metrics import score_splits
from cassubts.model.interface import Fitting, Model
from cassubts.model.registry import DEFAULT_MODEL, choose_settings, model_class
from cassubts.model.run_folder import Record, read_run, write_run
from cassubts.model.state import from_files, table_bytes, to_files
from cassubts.model.target import to_count
from cassubts.model.train_options import RUNS, TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.stages.runner import Progress, silent
from cassubts.pipeline.task.protocol import Protocol

LEVEL = 0.9
METRICS, PREDICTIONS = "metrics.json", "predictions.parquet"
_LIBRARIES = "numpy", "polars", "torch", "torch_geometric", "xgboost"
_LOADING = Lock()


class Run:
    """A run folder, checked and read into memory. It needs the folder no longer, and threads may share it."""

    def __init__(self, path: str | Path, device: str = "auto") -> None:
        require_device(device)
        self.path, self._device = Path(path), device
        self.record, self._files = read_run(self.path)
        self.name: str = self.record["model"]
        self.protocol = Protocol.from_json(self.record["protocol"])
        self.metrics: dict[str, Any] = json.loads(self._files[METRICS])
        self._model: Model | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}: {self.name} on {self.protocol})"

    @property
    def model(self) -> Model:
        """Loaded on first use, since that may import torch."""
        with _LOADING:
            if self._model is None:
                settings = choose_settings(self.name, settings=self.record["settings"])
                model = model_class(self.name)(settings, self.protocol, self._device)
                self._model = model.restore(from_files(self._files))
        return self._model

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The forecast of every cascade of the shards that it was trained on."""
        return pl.read_parquet(self._files[PREDICTIONS])

    def predict(self, view: View | Shards, *, level: float = LEVEL, at: Sequence[int] = ()) -> pl.DataFrame:
        """Return each query's `predicted` growth in counts, with `low` and `high` if the model has them.

        Each moment in `at`, in ticks since the post, adds such columns as `predicted_3h`.
        """
        for rule in ("clock", "window", "sampling", "step"):
            if (ours := getattr(self.protocol, rule)) != (theirs := getattr(view.protocol, rule)):
                raise InputError(f"{self.path} was trained with {rule} {ours}, and these cascades have {theirs}.")
        return _in_counts(self.model, view if isinstance(view, View) else view.view(), level, at)


def train(
    shards: str | Path | Shards,
    model: str = DEFAULT_MODEL,
    *,
    progress: Progress = silent,
    keep_interrupted: bool = False,
    **options: Any,
) -> Run:
    """Do what `cascade-train` does, and return the run. The keywords are the fields of `TrainOptions`."""
    asked = TrainOptions(model, **options)
    asked.check()
    require_device(asked.device)
    shards = shards if isinstance(shards, Shards) else Shards(shards)
    if not (len(shards.rows("train")) and len(shards.rows("val"))):
        raise InputError(f"{shards.path} has only {len(shards)} cascades, too few to fill train and val: prepare more.")

    kind = model_class(model)
    fitted = kind(asked.chosen_settings(), shards.protocol, asked.device)
    fitting = Fitting(int(asked.seed), progress, keep_interrupted)
    began, known = time.perf_counter(), np.union1d(shards.rows("train"), shards.rows("val"))
    fitted.fit(shards.view(known), shards.labels(known), fitting)
    seconds = time.perf_counter() - began
    progress("Scoring", 1.0)
    forecasts = _in_counts(fitted, shards.view(), LEVEL, ())
    predictions = shards.cascades.select("cascade_id", "split", "growth").hstack(forecasts)
    metrics = {
        "model": model,
        "target": shards.protocol.target,
        **({"level": LEVEL} if kind.gives_ranges else {}),
        **score_splits(predictions, shards.protocol.target),
        "seconds": seconds,
        "interrupted": fitting.interrupted,
        "facts": fitted.facts,
    }
    record = {
        **recipe(shards, asked),
        "protocol": shards.protocol.to_json(),
        "gives_ranges": kind.gives_ranges,
        "libraries": {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
        "needs": list(fitted.needs),
        "most_observed": shards.cascades["observed"][shards.rows("train")].max(),
    }
    files = {METRICS: json.dumps(metrics, indent=1).encode(), PREDICTIONS: table_bytes(predictions)}
    folder = _new_folder(model) if asked.out is None else Path(asked.out)
    flaw = "interrupted" if fitting.interrupted else "diverged" if _diverged(metrics) else None
    if spared := flaw and _holds_finished_run(folder):
        folder = folder.with_name(f"{folder.name}.{flaw}")
    write_run(folder, record, files | to_files(fitted.fitted))
    if spared and flaw == "diverged":
        raise InputError(
            f"This training is far worse than predicting the mean, so the run in {asked.out} stays, and the new one is "
            f"in {folder}. Check its settings, such as learning_rate."
        )
    return Run(folder, asked.device)


def recipe(shards: Shards, asked: TrainOptions) -> Record:
    """Return all that decides a run's numbers, as its record has it."""
    return {
        "release": version("cassubts"),
        "model": asked.model,
        "seed": int(asked.seed),
        "settings": json.loads(json.dumps(asdict(asked.chosen_settings()))),
        "fingerprint": shards.fingerprint,
    }


def current_run(folder: Path, shards: Shards, asked: TrainOptions) -> Run | None:
    """Return the run in `folder`, if it is sound and training would only make it again."""
    try:
        run = Run(folder, asked.device)
    except InputError:
        return None
    return run if recipe(shards, asked).items() <= run.record.items() and not run.metrics["interrupted"] else None


def mean_and_range(model: Model, view: View, level: float, horizons: Sequence[int]) -> Array:
    """Return counts as [queries, horizons, 1], or as [queries, horizons, 3] with the low and the high end."""
    if not len(view):
        return np.empty((0, len(horizons), 3 if model.gives_ranges else 1))
    mean, quantiles = model.predict(view, horizons)
    ends = [quantiles([(1 - level) / 2, (1 + level) / 2])] if quantiles else []
    return to_count(np.concatenate([mean[..., None], *ends], -1), model.protocol.target)


def _in_counts(model: Model, view: View, level: float, at: Sequence[int]) -> pl.DataFrame:
    protocol, at = model.protocol, sorted(at) if model.gives_ranges else []
    horizons = sorted({*at, protocol.horizon})
    counts = mean_and_range(model, view, level, horizons)
    endings = {"": protocol.horizon} | {f"_{protocol.duration(horizon)}": horizon for horizon in at}
    return pl.DataFrame(
        {
            name + ending: column
            for ending, horizon in endings.items()
            for name, column in zip(("predicted", "low", "high"), counts[:, horizons.index(horizon)].T, strict=False)
        }
    )


def _diverged(metrics: dict[str, Any]) -> bool:
    """Whether a model does far worse than the training mean on the very cascades that it was given."""
    given = metrics["train"], metrics["val"]
    excess = sum(each["cascades"] * (each["msle"] - 1.5 * each["training_mean"]["msle"] - 0.05) for each in given)
    return not excess <= 0  # NaN counts too


def _holds_finished_run(folder: Path) -> bool:
    try:
        metrics = Run(folder).metrics
    except InputError:
        return False
    return not (metrics["interrupted"] or _diverged(metrics))


def _new_folder(model: str) -> Path:
    """Claim a name under `runs/`, even if another training ends in the same second."""
    stem = f"{model}-{datetime.now().astimezone():%Y%m%d-%H%M%S}"
    for number in count(1):
        folder = RUNS / (stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder
