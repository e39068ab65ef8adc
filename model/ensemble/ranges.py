"""Conformal ranges: quantiles of held-out errors, each measured against how hard its cascade looked."""

import math
from typing import NamedTuple

import numpy as np

from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ridge import apply_ridge, fit_ridge, folds
from cassubts.pipeline.ragged import Array

_PENALTY = 2000
_EASIEST = 0.3  # of the mean error
_UNSEEN = 0.5  # what a range gains with each doubling or halving of size past the training cascades
_POWER = 0.7  # the narrowest ranges for a given coverage grow more slowly than the error does


class Ranges(NamedTuple):
    line: dict[str, Array]
    """From a cascade's features and forecast to the size of its error at each mark, as a multiple of the mean."""
    scores: Array
    """[held-out cascades, marks]: errors divided by difficulty, sorted."""

    def widths(self, predicted: Array, inputs: Inputs) -> Array:
        """Return how hard each cascade looks at each mark."""
        unseen = 1 + _UNSEEN * np.abs(inputs.beyond).max(1, keepdims=True)
        return unseen * _difficulty(self.line, _with_forecast(predicted, inputs.x))

    def offset(self, level: float) -> Array:
        """Return a quantile's distance from the forecast at each mark, in widths. The tail beyond it errs small."""
        tail, count = min(level, 1 - level), len(self.scores)
        rank = max(math.floor(tail * (count + 1) + 1e-9), 1)
        stretch = max(math.log(1 / tail) / math.log(count + 1), 1)  # past the extremes, assume an exponential tail
        return stretch * (np.minimum(self.scores[rank - 1], 0) if level < 0.5 else np.maximum(self.scores[-rank], 0))


def fit_ranges(predicted: Array, x: Array, curve: Array, seed: int) -> Ranges:
    """`predicted` comes from fits that never saw these cascades, and so does the difficulty in their scores."""
    errors, features = curve - predicted, _with_forecast(predicted, x)
    sizes = (np.abs(errors) + 1e-9) / (np.abs(errors).mean(0) + 1e-9)
    for kept, held in folds(np.random.default_rng(seed).permutation(len(x)), 10):
        errors[held] /= _difficulty(fit_ridge(features[kept], sizes[kept], _PENALTY), features[held])
    return Ranges(fit_ridge(features, sizes, _PENALTY), np.sort(errors, 0))


def _with_forecast(predicted: Array, x: Array) -> Array:
    return np.column_stack([x, predicted[:, -1]])


def _difficulty(ridge: dict[str, Array], features: Array) -> Array:
    return np.maximum(apply_ridge(ridge, features), _EASIEST) ** _POWER
