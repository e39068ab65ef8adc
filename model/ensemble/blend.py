"""Stacking: the members' weights at each mark, fitted on out-of-fold forecasts."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from cassubts.model.ensemble.members import Votes
from cassubts.pipeline.ragged import Array

_USUAL = {"trees": 0.4, "process": 0.45, "users": 0.6, "network": 0.15}
_LEEWAY = 0.25  # the prior standard deviation of a weight, which keeps a small cohort near the usual ones


class Blend(NamedTuple):
    weights: dict[str, Array]
    intercept: Array
    """Each is [marks]."""

    def __call__(self, votes: Votes) -> Array:
        return sum((weight * votes[name] for name, weight in self.weights.items()), self.intercept)


def fit_blend(votes: Votes, curve: Array) -> Blend:
    """No weight is negative. They need not add up to 1, since `users` is a correction and not a forecast."""
    stacked = np.stack([np.broadcast_to(vote, curve.shape) for vote in votes.values()], -1)
    usual = np.array([_USUAL[name] for name in votes]) / sum(_USUAL[name] for name in votes if name != "users")
    weights = []
    for x, y in zip((stacked - stacked.mean(0)).swapaxes(0, 1), (curve - curve.mean(0)).T, strict=True):
        pull = (y - x @ usual).std() / _LEEWAY + 1e-6
        weights.append(nnls(np.vstack([x, pull * np.eye(len(usual))]), np.append(y, pull * usual))[0])
    intercept = curve.mean(0) - (stacked.mean(0) * weights).sum(1)
    return Blend(dict(zip(votes, np.transpose(weights), strict=True)), intercept)
