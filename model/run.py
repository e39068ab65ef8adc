"""Training as users call it, and the run that it leaves: shards in, a folder that forecasts on its own out."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.devices import require_device
from cassubts.model.evaluate.metrics import score_splits
from cassubts.model.interface import Fitting, Model, Progress
from cassubts.model.registry import DEFAULT_MODEL, choose_settings, model_class
from cassubts.model.run_folder import Record, read_run, write_run
from cassubts.model.state import from_files, table_bytes, to_files
from cassubts.model.target import to_count
from cassubts.model.train_options import RUNS, TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.task.protocol import Protocol

LEVEL = 0.9
METRICS, PREDICTIONS = "metrics.json", "predictions.parquet"


class Run:
    """A run folder, checked and read into memory. It needs the folder no longer, and never the shards."""

    def __init__(self, path: str | Path, device: str = "auto") -> None:
        require_device(device)
        self.path, self._device = Path(path), device
        self.record, self._files = read_run(self.path)
        self.name: str = self.record["model"]
        self.protocol = Protocol.from_json(self.record["protocol"])
        self.metrics: dict[str, Any] = json.loads(self._files[METRICS])

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}: {self.name} on {self.protocol})"

    @cached_property
    def model(self) -> Model:
        settings = choose_settings(self.name, settings=self.record["settings"])
        model = model_class(self.name)(settings, self.protocol, self._device)
        model.fitted = from_files(self._files)
        return model

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The forecast of every cascade of the shards that it was trained on."""
        return pl.read_parquet(self._files[PREDICTIONS])

    def predict(
        self, shards: Shards, rows: Array | None = None, level: float = LEVEL, at: Sequence[int] = ()
    ) -> pl.DataFrame:
        """Return `predicted` growth in counts for these rows, or for all, with `low` and `high` if the model has them.

        Each moment in `at`, in ticks since the post, adds such columns as `predicted_3h`.
        """
        for rule in ("clock", "window", "sampling", "step"):
            if (ours := getattr(self.protocol, rule)) != (theirs := getattr(shards.protocol, rule)):
                raise InputError(f"{self.path} was trained with {rule} {ours}, and {shards.path} has {theirs}.")
        rising, place = np.unique(np.arange(len(shards)) if rows is None else rows, return_inverse=True)
        return _in_counts(self.model, shards, rising, level, at)[place]


def train(
    shards: str | Path | Shards,
    model: str = DEFAULT_MODEL,
    *,
    progress: Progress = Fitting.progress,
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
    began = time.perf_counter()
    fitted.fit(shards, fitting)
    seconds = time.perf_counter() - began
    progress("Scoring", 1.0)
    forecasts = _in_counts(fitted, shards, np.arange(len(shards)), LEVEL, ())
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
        "needs": list(fitted.needs),
        "most_observed": shards.cascades["observed"][shards.rows("train")].max(),
    }
    files = {METRICS: json.dumps(metrics, indent=1).encode(), PREDICTIONS: table_bytes(predictions)}
    folder = _new_folder(model) if asked.out is None else Path(asked.out)
    write_run(folder, record, files | to_files(fitted.fitted))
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


def _in_counts(model: Model, shards: Shards, rows: Array, level: float, at: Sequence[int]) -> pl.DataFrame:
    protocol = model.protocol
    if not model.gives_ranges:
        logs = {"predicted": model.predict(shards, rows) if len(rows) else np.empty(0)}
    else:
        moments = sorted({*at, protocol.horizon})
        parts = model.outlook(shards, rows, level, moments) if len(rows) else np.empty((3, 0, len(moments)))
        endings = {"": protocol.horizon} | {f"_{protocol.duration(moment)}": moment for moment in sorted(at)}
        logs = {
            name + ending: part[:, moments.index(moment)]
            for ending, moment in endings.items()
            for name, part in zip(("predicted", "low", "high"), parts, strict=True)
        }
    return pl.DataFrame({name: to_count(log, protocol.target) for name, log in logs.items()})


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
