"""One model at one seed on one shard folder: found if it has been trained before, and trained if not."""

import json
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from cassubts.model.compare.plan import Plan
from cassubts.model.run import current_run, recipe, train
from cassubts.model.target import to_log
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages.runner import Progress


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


def run_trial(plan: Plan, name: str, shards: Shards, model: str, seed: int, progress: Progress) -> Trial:
    """A run's folder is named for all that decides its numbers, so a new run never replaces an old one."""
    try:
        changes = dict(plan.settings.get(model, {}))
        asked = TrainOptions(model, seed=seed, epochs=plan.epochs, device=plan.device, settings=changes)
        key = sha256(json.dumps(recipe(shards, asked)).encode()).hexdigest()[:12]
        place = f"runs/{model}-{seed}-{key}"
        kept = current_run(folder := Path(plan.out, place), shards, asked)
        run = kept or train(shards, **asdict(replace(asked, out=folder)), progress=progress)
        predicted = to_log(run.predictions.filter(split="test")["predicted"].to_numpy(), shards.protocol.target)
        if not np.isfinite(predicted).all():
            raise InputError("Some of its forecasts are not numbers: check its settings.")
    except Exception as error:  # whatever one model does, the others' results stand
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Trial(name, model, seed, " ".join(message.encode(errors="backslashreplace").decode().split()))
    return Trial(name, model, seed, None, place, kept is not None, run.record["settings"], run.metrics, predicted)
