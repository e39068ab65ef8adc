"""Training as users call it, and the run that it leaves: shards in, a folder that forecasts on its own out."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from importlib.metadata import version
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.devices import require_device
from cassubts.model.evaluate.forward import score_any_age
from cassubts.model.evaluate.metrics import score_splits
from cassubts.model.forecast_table import forecast_table
from cassubts.model.interface import Fitting, Model
from cassubts.model.queries import require_closed, sample_queries
from cassubts.model.registry import Given, identity, label, model_class, name_of, stored_class
from cassubts.model.run_folder import RECORD, Record, read_run, write_run
from cassubts.model.state import from_files, table_bytes, to_files
from cassubts.model.train_options import RUNS, TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.stages.runner import Progress, silent
from cassubts.pipeline.task.protocol import Protocol

LEVEL = 0.9
METRICS, PREDICTIONS = "metrics.json", "predictions.parquet"
_LIBRARIES = "numpy", "polars", "torch", "torch_geometric", "xgboost"
_LOADING = Lock()

_Trained = tuple[Model, pl.DataFrame, dict[str, Any], Record]
"""A model, its predictions, its scores, and what it learned from."""


class Run:
    """A run folder, checked and read into memory. It needs the folder no longer, and threads may share it.

    A run of your own model needs its class: import it, or name it as `model`.
    """

    def __init__(self, path: str | Path, device: str = "auto", model: Given | None = None) -> None:
        require_device(device)
        if model:
            model_class(model)
        self.path, self._device = Path(path), device
        self.record, self._files = read_run(self.path)
        self.name: str = self.record["model"]
        self.protocol = Protocol.from_json(self.record["protocol"])
        self.metrics: dict[str, Any] = json.loads(self._files[METRICS])
        learned = {name: digest for name, digest in self.record["files"].items() if name not in (METRICS, PREDICTIONS)}
        self.id = sha256(json.dumps([self.name, learned], sort_keys=True).encode()).hexdigest()[:8]
        """Names what was learned, wherever the folder is."""
        self._model: Model | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}: {self.name} on {self.protocol})"

    @property
    def model(self) -> Model:
        """Loaded on first use, since that may import torch."""
        with _LOADING:
            if self._model is None:
                kind = stored_class(self.record, self.path)
                known = {name: each for name, each in self.record["settings"].items() if hasattr(kind.defaults, name)}
                model = kind(kind.defaults.parse(known), self.protocol, self._device)
                self._model = model.restore(from_files(self._files))
        return self._model

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The forecast of every cascade of the shards that it was trained on, or an any-age run's forward forecasts."""
        return pl.read_parquet(self._files[PREDICTIONS])

    def predict(
        self,
        view: View | Shards,
        *,
        level: float = LEVEL,
        at: Sequence[int] = (),
        over: Sequence[int] = (),
        explain: bool = False,
    ) -> pl.DataFrame:
        """Return each query's `predicted` growth in counts, with `low` and `high` if the model has them.

        at:      each time, in ticks since the post, adds such columns as `predicted_3h`. They are 0 for an older query.
        over:    each count N adds `over_N`, the chance that the total at the horizon passes it.
        explain: adds `why`.
        """
        for rule in ("clock", "window", "sampling", "step"):
            if (ours := getattr(self.protocol, rule)) != (theirs := getattr(view.protocol, rule)):
                raise InputError(f"{self.path} was trained with {rule} {ours}, and these cascades have {theirs}.")
        view = view if isinstance(view, View) else view.view()
        if self.protocol.any_age and (view.queries["age"] >= self.protocol.horizon).any():
            raise InputError(
                f"{self.path} forecasts only cascades younger than {self.protocol.duration(self.protocol.horizon)}."
            )
        return forecast_table(self.model, view, level, at, over, explain)


def train(
    shards: str | Path | Shards,
    model: Given = "",
    *,
    progress: Progress = silent,
    keep_interrupted: bool = False,
    **options: Any,
) -> Run:
    """Do what `cascade-train` does, and return the run. The keywords are the fields of `TrainOptions`."""
    asked = TrainOptions(name_of(model) if model else "", **options)
    asked.check()
    require_device(asked.device)
    shards = shards if isinstance(shards, Shards) else Shards(shards)
    protocol = shards.protocol
    asked = asked.for_protocol(protocol)
    fitting = Fitting(int(asked.seed), progress, keep_interrupted)
    if asked.resume and asked.out is not None:
        if finished := current_run(Path(asked.out), shards, asked):
            return finished
        fitting.checkpoint = _checkpoint(Path(asked.out), recipe(shards, asked))
    fitted, predictions, scores, learned = (_at_any_age if protocol.any_age else _at_window)(shards, asked, fitting)
    metrics = {
        "model": label(asked.model),
        "target": protocol.target,
        **({"level": LEVEL} if fitted.gives_ranges else {}),
        **scores,
        "interrupted": fitting.interrupted,
        "facts": fitted.facts,
    }
    record = {
        **recipe(shards, asked),
        "source": asked.model,
        "protocol": protocol.to_json(),
        "gives_ranges": fitted.gives_ranges,
        "libraries": {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
        "needs": list(fitted.needs),
        **learned,
    }
    files = {METRICS: json.dumps(metrics, indent=1).encode(), PREDICTIONS: table_bytes(predictions)}
    folder = _new_folder(label(asked.model)) if asked.out is None else Path(asked.out)
    flaw = "interrupted" if fitting.interrupted else "diverged" if diverged(metrics) else None
    if spared := flaw and _holds_finished_run(folder):
        folder = folder.with_name(f"{folder.name}.{flaw}")
    resumable = {"checkpoint": fitting.checkpoint} if fitting.interrupted else {}
    write_run(folder, record, files | to_files(fitted.fitted | resumable))
    if spared and flaw == "diverged":
        raise InputError(
            f"This training is far worse than predicting the mean, so the run in {asked.out} stays, and the new one is "
            f"in {folder}. Check its settings, such as learning_rate."
        )
    return Run(folder, asked.device)


def fit_model(cascades: Cascades, asked: TrainOptions, fitting: Fitting) -> Model:
    """Fit what `cascade-train` saves for any-age shards: one model, on all that these cascades hold."""
    kind = model_class(asked.model)
    if not kind.any_age:
        raise InputError(
            f"{asked.model} needs one fixed window, and these shards were made with --window any: "
            "give --model ensemble, or prepare them with a window, such as --window 1h."
        )
    rows, ages = sample_queries(cascades, fitting.seed)
    require_closed(cascades, rows)
    model = kind(asked.chosen_settings(), cascades.protocol, asked.device)
    model.fit(replace(cascades.view(rows, ages), cascades=cascades), cascades.labels(rows, ages), fitting)
    return model


def _at_any_age(shards: Shards, asked: TrainOptions, fitting: Fitting) -> _Trained:
    cascades, began = shards.any_age(), time.perf_counter()
    model = fit_model(cascades, asked, fitting)
    scoring = Fitting(fitting.seed, lambda what, share: fitting.progress(f"Forward score: {what}", share))
    predictions, scores = score_any_age(model, cascades, LEVEL, lambda earlier: fit_model(earlier, asked, scoring))
    rows = np.arange(len(cascades))
    most = cascades.count_before(rows, np.full(len(rows), shards.protocol.horizon - 1)).max()
    learned = {"most_observed": int(most), "cascades": len(cascades), "moment": int(cascades.moment)}
    return model, predictions, {**scores, "hindsight": False, "seconds": time.perf_counter() - began}, learned


def _at_window(shards: Shards, asked: TrainOptions, fitting: Fitting) -> _Trained:
    protocol, cascades = shards.protocol, shards.cascades
    if not (len(shards.rows("train")) and len(shards.rows("val"))):
        raise InputError(f"{shards.path} has only {len(shards)} cascades, too few to fill train and val: prepare more.")
    model = model_class(asked.model)(asked.chosen_settings(), protocol, asked.device)
    known, began = np.union1d(shards.rows("train"), shards.rows("val")), time.perf_counter()
    model.fit(shards.view(known), shards.labels(known), fitting)
    seconds = time.perf_counter() - began
    fitting.progress("Scoring", 1.0)
    predictions = cascades.select("cascade_id", "split", "growth").hstack(forecast_table(model, shards.view(), LEVEL))
    posted, train = cascades["posted"].to_numpy(), cascades.filter(split="train")
    hindsight = (posted[shards.rows("test")] + protocol.window < posted[known].max() + protocol.horizon).any()
    learned = {"most_observed": train["observed"].max(), "cascades": len(train)}
    scores = {**score_splits(predictions, protocol.target), "hindsight": bool(hindsight), "seconds": seconds}
    return model, predictions, scores, learned


def recipe(shards: Shards, asked: TrainOptions) -> Record:
    """Return all that decides a run's numbers, as its record has it."""
    return {
        "release": version("cassubts"),
        **identity(asked.model),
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


def diverged(metrics: dict[str, Any]) -> bool:
    """Whether a model does far worse than the training mean on the very cascades that it was given."""
    given = [each for split in ("train", "val") if (each := metrics.get(split)) and each["cascades"]]
    excess = sum(each["cascades"] * (each["msle"] - 1.5 * each["training_mean"]["msle"] - 0.05) for each in given)
    return not excess <= 0  # NaN counts too


def _checkpoint(out: Path, wanted: Record) -> dict[str, Any] | None:
    """Return where this very training was interrupted, or None if none into `out` was."""
    places = out, out.with_name(f"{out.name}.interrupted")
    stopped = [run for place in places if (place / RECORD).is_file() and (run := Run(place)).metrics["interrupted"]]
    for run in stopped:
        if wanted.items() <= run.record.items():
            return from_files(run._files).get("checkpoint")
    if stopped:
        changed = [
            "shards" if key == "fingerprint" else key for key in wanted if wanted[key] != stopped[0].record.get(key)
        ]
        raise InputError(
            f"--resume: the training in {stopped[0].path} differs in its {' and '.join(changed)}. "
            "Give the options that it had, or leave out --resume to start again."
        )
    return None


def _holds_finished_run(folder: Path) -> bool:
    try:
        metrics = Run(folder).metrics
    except InputError:
        return False
    return not (metrics["interrupted"] or diverged(metrics))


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
