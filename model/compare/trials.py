"""One model on one shard folder: its settings chosen on `val`, and then a run for each seed, found or trained."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.compare.plan import Plan
from cassubts.model.evaluate.metrics import score
from cassubts.model.registry import choose_settings, label
from cassubts.model.reuse import reusing
from cassubts.model.run import current_run, recipe, train
from cassubts.model.target import to_log
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.sources.predictions import read_predictions
from cassubts.pipeline.stages.runner import Progress

_SPREAD = 0.8, 0.3, 0.55  # after the defaults, the first setting is tried this far along its range


@dataclass(frozen=True)
class Trial:
    """What a comparison keeps of a run. One that failed has only an `error`."""

    shards: str
    model: str
    seed: int
    error: str | None = None
    run: str | None = None
    """Its folder, inside the comparison's."""
    resumed: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    predicted: Array = field(default_factory=lambda: np.empty(0))
    """The log growth of each test cascade."""
    tried: dict[str, Any] | None = None
    """The changes that it tried, if it was part of a search. Then it is not scored on `test`."""

    @property
    def val_msle(self) -> float:
        return math.inf if self.error else self.metrics["val"]["msle"]


def trials_of(plan: Plan, name: str, shards: Shards, model: str, progress: Progress) -> Iterator[Trial]:
    """Yield the trials of the search, if there is one, and then one for each seed."""
    encoded: dict[Any, Any] = {}

    def attempt(changes: dict[str, Any], seed: int = 0) -> Trial:
        asked = TrainOptions(model, seed=seed, epochs=plan.epochs, device=plan.device, settings=changes)
        with reusing(encoded):
            return _trial(
                Path(plan.out), name, shards, asked, lambda what, _: progress(f"{label(model)}, seed {seed}: {what}", 0)
            )

    values, ranges = plan.values(model), plan.ranges(model)
    grid = [dict(zip(values, each, strict=True)) for each in product(*values.values())]
    best, first = grid[0], None
    if ranges or len(grid) > 1:
        searched: list[tuple[dict[str, Any], Trial]] = []
        varied = [*(key for key, each in values.items() if len(each) > 1), *ranges]
        for changes in _tune(plan, model, lambda: searched[-1][1].val_msle) if ranges else grid:
            searched.append((changes, attempt(changes)))
            yield replace(searched[-1][1], tried={key: changes[key] for key in varied})
        best, first = min(searched, key=lambda each: each[1].val_msle)
    yield first or attempt(best)
    yield from (attempt(best, seed) for seed in range(1, plan.seeds))


def imported(plan: Plan, opened: dict[str, Shards]) -> Iterator[Trial]:
    """Score the forecasts that were made elsewhere. Growth is in counts, and a negative one counts as 0."""
    for model in plan.predictions:
        for number, (file, (name, shards)) in enumerate(zip(plan.files(model), cycle(opened.items()))):
            about, target = f"--predictions {model} for {name}", shards.protocol.target
            given = read_predictions(file, shards.protocol)
            if len(twice := given.filter(pl.col("cascade_id").is_duplicated())):
                raise InputError(f"{about} has two forecasts of the cascade {twice['cascade_id'][0]!r}: keep one.")
            joined = shards.cascades.join(given, "cascade_id", "left", maintain_order="left")
            val, test = (
                joined.filter(split=split).with_columns(pl.col("predicted").clip(0)) for split in ("val", "test")
            )
            if len(lacking := test.filter(pl.col("predicted").is_null())):
                raise InputError(
                    f"{about} lacks {len(lacking):,} of the {len(test):,} test cascades, such as "
                    f"{lacking['cascade_id'][0]!r}: forecast them all. cascade-export writes the cohort and its split."
                )
            metrics: dict[str, Any] = {"val": {"msle": None}, "seconds": None, "facts": {}}
            for split, part in (("val", val), ("test", test)):
                if not part["predicted"].has_nulls():
                    metrics[split] = score(part["growth"].to_numpy(), part["predicted"].to_numpy(), target)
            predicted = to_log(test["predicted"].to_numpy(), target)
            yield Trial(name, model, number // len(opened), metrics=metrics, predicted=predicted)


def _tune(plan: Plan, model: str, last_error: Callable[[], float]) -> Iterator[dict[str, Any]]:
    """Yield the defaults, a few random settings, and then those that Optuna's TPE expects most of.

    The sampler is seeded, so models with the same ranges get the same random tries, and a longer search resumes.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=1 + len(_SPREAD), seed=0))
    defaults, values, ranges = choose_settings(model), plan.values(model), plan.ranges(model)
    start = {key: min(max(getattr(defaults, key) or low, low), high) for key, (low, high) in ranges.items()}
    study.enqueue_trial(start | dict.fromkeys(values, 0))
    for (key, (low, high)), share in product(list(ranges.items())[:1], _SPREAD):
        study.enqueue_trial(start | {key: type(high)(low * (high / low) ** share)})
    for _ in range(plan.tune):
        trial = study.ask()
        changes = {key: each[trial.suggest_categorical(key, range(len(each)))] for key, each in values.items()}
        for key, (low, high) in ranges.items():
            if isinstance(low, int) and isinstance(high, int):
                changes[key] = trial.suggest_int(key, low, high, log=True)
            else:
                changes[key] = float(f"{trial.suggest_float(key, low, high, log=True):.2g}")
        yield changes
        study.tell(trial, last_error())


def _trial(out: Path, name: str, shards: Shards, asked: TrainOptions, progress: Progress) -> Trial:
    """A run's folder is named for all that decides its numbers, so a new run never replaces an old one."""
    model, seed = label(asked.model), asked.seed
    try:
        key = sha256(json.dumps(recipe(shards, asked)).encode()).hexdigest()[:12]
        place = f"runs/{model}-{seed}-{key}"
        kept = current_run(out / place, shards, asked)
        run = kept or train(shards, **asdict(replace(asked, out=out / place)), progress=progress)
        if not run.predictions["predicted"].is_finite().all():
            raise InputError("Some of its forecasts are not numbers: check its settings.")
        predicted = to_log(run.predictions.filter(split="test")["predicted"].to_numpy(), shards.protocol.target)
    except Exception as error:  # whatever one model does, the others' results stand
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Trial(name, model, seed, " ".join(message.encode(errors="backslashreplace").decode().split()))
    return Trial(name, model, seed, None, place, kept is not None, run.record["settings"], run.metrics, predicted)
