"""The unit of every experiment: trees for each horizon, fitted on some cascades and scored on others."""

import re
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cassubts.model.features.matrix import FeatureMatrix
from cassubts.model.report.intervals import resampled_means
from cassubts.model.study.hindsight import Hindsight
from cassubts.model.study.options import PeakRule
from cassubts.model.target import to_count, to_log
from cassubts.model.trees import Trees, TreeSettings
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages.runner import Progress

FEWEST_TRAIN, FEWEST_VAL, FEWEST_TEST = 50, 10, 20

_IN_THE_PAPER = re.compile(
    r"dynamics\.(interval_\d+|level|trend|peak|stability)|repost\.poster_(?!share).*"
    r"|following\..*|content\.(length|link|hashtag|mention|photo|topic_\d+)"
)
_TREES = TreeSettings(rounds=400, patience=25, learning_rate=0.06)
_UNWATCHED_TREES = replace(_TREES, rounds=50)


@dataclass(frozen=True)
class Trial:
    """Each score is [horizons, 1 + draws], from `resampled_means`. Trials with the same test rows are paired."""

    train: int
    test: Array
    predicted: Array
    """Growth in counts, [horizons, test], from the trees that were fitted on its logarithm."""
    rmse: Array
    """Of total size, which is that of growth, from trees that were fitted on counts."""
    msle: Array
    bias: Array
    """The mean of predicted less actual log growth."""
    power: Array
    """The share of MSLE that is saved over assuming the training rows' average log growth."""

    @property
    def rmse_factor(self) -> Array:
        """RMSE over that at the shortest horizon; NaN if that is 0."""
        return self.rmse / np.where(self.rmse[0] > 0, self.rmse[0], np.nan)

    @property
    def power_loss(self) -> Array:
        return self.power[0] - self.power


@dataclass
class Experiment:
    name: str
    trials: dict[str, Trial] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each group or stratum with no trial has none."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The cascades in each group or stratum, in the order in which they are reported."""

    def skip(self, name: str, cascades: int, reason: str) -> None:
        self.sizes[name], self.skipped[name] = cascades, reason


@dataclass(frozen=True)
class Lab:
    """What the experiments share. Inputs come from `features` alone."""

    shards: Shards
    features: FeatureMatrix
    hindsight: Hindsight
    horizons: list[int]
    rule: PeakRule
    seed: int
    progress: Progress

    @cached_property
    def paper_features(self) -> FeatureMatrix:
        return of_the_paper(self.features)

    def horizon(self, rung: int) -> str:
        return self.shards.protocol.duration(self.horizons[rung])

    def run(
        self, experiment: Experiment, name: str, members: Array | None = None, inputs: FeatureMatrix | None = None
    ) -> None:
        """Add a trial on the cascades in the mask `members`, split as the shards are, or say why there is none.

        A stratum with too few `test` cascades is scored on its `val` ones too, and its trees are not stopped early.
        """
        members = np.ones(len(self.shards), bool) if members is None else members
        train, val, test = (rows[members[rows]] for rows in map(self.shards.rows, ("train", "val", "test")))
        if len(test) < FEWEST_TEST:
            val, test = val[:0], np.union1d(val, test)
        size = experiment.sizes[name] = int(members.sum())
        if reason := too_small(len(train), len(test)):
            if self.shards.protocol.split == "time" and not too_small(size * 6 // 10, size // 5):
                reason += "; cascade-prep --split random would share them out"
            experiment.skipped[name] = reason if size else "there are no such cascades"
        else:
            self.progress(f"{experiment.name}: {name}", None)
            (experiment.trials[name],) = self.trials(inputs or self.paper_features, train, val, test)

    def trials(self, inputs: FeatureMatrix, train: Array, val: Array, *tests: Array) -> list[Trial]:
        """Fit for each horizon and each scale, and score on each of `tests`."""
        growth = self.hindsight.growth
        logs, counts = (self._fit(inputs, y, train, val) for y in (to_log(growth, self.shards.protocol.target), growth))
        return [self._score(train, test, logs[:, test], counts[:, test]) for test in tests]

    def _fit(self, inputs: FeatureMatrix, wanted: Array, train: Array, val: Array) -> Array:
        """Forecast `wanted`, [horizons, cascades], outside `train`. With no inputs, assume its mean."""
        forecasts = np.repeat(wanted[:, train].mean(axis=1, keepdims=True), wanted.shape[1], axis=1)
        if inputs.names:
            others, watched = np.setdiff1d(np.arange(wanted.shape[1]), train), len(val) >= FEWEST_VAL
            x_train, x_val, x_others = (inputs.values[rows] for rows in (train, val, others))
            for forecast, y in zip(forecasts, wanted, strict=True):
                stop, settings = ((x_val, y[val]), _TREES) if watched else (None, _UNWATCHED_TREES)
                forecast[others] = Trees.fit(x_train, y[train], stop, settings, self.seed).predict(x_others)
        return np.maximum(forecasts, 0)

    def _score(self, train: Array, test: Array, logs: Array, counts: Array) -> Trial:
        target, growth = self.shards.protocol.target, self.hindsight.growth
        actual, average = to_log(growth[:, test], target), to_log(growth[:, train], target).mean(axis=1, keepdims=True)
        errors = np.array(
            [(counts - growth[:, test]) ** 2, (logs - actual) ** 2, logs - actual, (average - actual) ** 2]
        )
        squared, msle, bias, plain = resampled_means(errors, seed=zlib.crc32(test.tobytes()))
        power = 1 - np.divide(msle, plain, out=np.ones_like(msle), where=plain > 1e-12)
        return Trial(len(train), test, to_count(logs, target), np.sqrt(squared), msle, bias, power)


def of_the_paper(features: FeatureMatrix) -> FeatureMatrix:
    """Return the features that Cao, Liu and Xu list. Their findings are judged on these."""
    kept = [place for place, name in enumerate(features.names) if _IN_THE_PAPER.fullmatch(name)]
    return FeatureMatrix(tuple(features.names[place] for place in kept), features.values[:, kept])


def too_small(train: int, test: int) -> str | None:
    if train >= FEWEST_TRAIN and test >= FEWEST_TEST:
        return None
    return (
        f"too small to score, with {train:,} to train on and {test:,} to test on, "
        f"where {FEWEST_TRAIN} and {FEWEST_TEST} cascades are needed"
    )
