"""The trials on one shard folder, summed up over seeds and set against each other."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cassubts.model.compare.trials import Trial
from cassubts.model.registry import DEFAULT_MODEL
from cassubts.model.report.intervals import Estimate, estimate, resampled_means
from cassubts.model.target import targets
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards


class Spread(NamedTuple):
    """A mean over seeds, and the standard deviation if there are several."""

    mean: float
    deviation: float | None

    def __format__(self, style: str) -> str:
        return f"{self.mean:{style}}" + ("" if self.deviation is None else f" ± {self.deviation:{style}}")


class Standings:
    """`trials` has, for each model that has a result, those of its seeds that do."""

    def __init__(self, name: str, shards: Shards, trials: Sequence[Trial]) -> None:
        self.name, self.shards = name, shards
        self.failed = [trial for trial in trials if trial.error]
        self.trials: dict[str, list[Trial]] = {}
        for trial in trials:
            if not trial.error:
                self.trials.setdefault(trial.model, []).append(trial)
        test = shards.rows("test")
        self.actual, self.observed = targets(shards)[test], shards.cascades["observed"].to_numpy()[test]

    @cached_property
    def ranking(self) -> list[str]:
        """The models by test MSLE, the best first."""
        return sorted(self.trials, key=lambda model: self.errors(model).mean())

    @property
    def trained(self) -> list[str]:
        """The ranking, less the forecasts that were made elsewhere."""
        return [model for model in self.ranking if self.trials[model][0].run]

    @cached_property
    def ablations(self) -> list[str]:
        """Those that ran beside the whole model."""
        return [
            name for name in self.trials if name.startswith(f"{DEFAULT_MODEL}-no-") and DEFAULT_MODEL in self.trials
        ]

    def errors(self, model: str) -> Array:
        """Return the squared log errors: [seeds, test cascades]."""
        return (np.array([trial.predicted for trial in self.trials[model]]) - self.actual) ** 2

    def score(self, model: str, name: str) -> Spread | None:
        """Return one of the test scores, or None if the model has no result or the score is undefined."""
        scores = [trial.metrics["test"][name] for trial in self.trials.get(model, [])]
        return _spread(scores) if scores and None not in scores else None

    def seconds(self, model: str) -> Spread:
        return _spread([trial.metrics["seconds"] for trial in self.trials[model]])

    def gap(self, model: str, other: str) -> Estimate:
        """Return how much higher the MSLE of `model` is than that of `other`, with its interval."""
        return estimate(self._draws[model] - self._draws[other])

    @cached_property
    def level_with_best(self) -> list[str]:
        """The other models that cannot be told from the best."""
        return [model for model in self.ranking[1:] if not self.gap(model, self.ranking[0]).sign]

    @cached_property
    def _draws(self) -> dict[str, Array]:
        """Each model's MSLE and its resamples: of the same cascades for all models, and of the model's own seeds."""
        sizes = [len(trials) for trials in self.trials.values()]
        by_seed = resampled_means(np.concatenate([self.errors(model) for model in self.trials]))
        draws = {}
        for model, means in zip(self.trials, np.split(by_seed, np.cumsum(sizes)[:-1]), strict=True):
            drawn = np.random.default_rng(list(model.encode())).integers(len(means), size=means.shape)
            drawn[:, 0] = np.arange(len(means))
            draws[model] = np.take_along_axis(means, drawn, 0).mean(0)
        return draws


def _spread(values: Sequence[float]) -> Spread:
    return Spread(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)
