"""A Gaussian process over features and shared users, solved in time linear in the number of cascades.

The smooth part is projected on a few anchor cascades (Nyström), and the rest is a linear model in which every
user has an effect in each role. So a forecast needs the anchors and a table of effects, and no training cascade.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ensemble.kernel import fit_kernel, matern
from cassubts.pipeline.ragged import Array

_ANCHORS = 512
_MOST_FOR_KERNEL = 2000


class GaussianProcess(NamedTuple):
    scales: Array
    """Of the first features. Any others are not read."""
    anchors: Array
    """[anchors, features], already scaled."""
    weights: Array
    """Of the anchors and then of the features."""
    effects: dict[str, Array]
    """For each role, what each known id adds to log growth."""
    mean: float

    def predict(self, inputs: Inputs) -> Array:
        """Return [cascades, 2]: the forecast from the features, and what the users add to it."""
        x = inputs.x[:, : len(self.scales)].astype(np.float64)
        basis = np.hstack([matern(x * self.scales, self.anchors)[0], x])
        added = sum((inputs.incidence[role] @ effect for role, effect in self.effects.items()), np.zeros(len(x)))
        return np.column_stack([self.mean + basis @ self.weights, added])


def fit_process(inputs: Inputs, growth: Array, seed: int) -> GaussianProcess:
    """Choose a kernel, and return the posterior mean."""
    mean, spread = growth.mean(), growth.std() + 1e-6
    y, sample = (growth - mean) / spread, np.random.default_rng(seed).permutation(len(inputs))[:_MOST_FOR_KERNEL]
    kernel = fit_kernel(inputs.take(sample), y[sample])
    smooth, linear, *by_role = kernel.variances.tolist()

    scaled = inputs.x * kernel.scales.astype(np.float64)
    anchors = scaled[sample[:_ANCHORS]]
    factor = cholesky(matern(anchors, anchors)[0] + 1e-4 * np.eye(len(anchors)), lower=True)
    whiten = np.sqrt(smooth) * solve_triangular(factor, np.eye(len(anchors)), lower=True).T
    slope = np.sqrt(linear / scaled.shape[1])
    pieces = np.array_split(scaled, 1 + len(scaled) // 4096)
    basis = np.hstack([np.concatenate([matern(piece, anchors)[0] @ whiten for piece in pieces]), slope * inputs.x])
    roles, noise = list(zip(by_role, inputs.incidence.values(), strict=True)), kernel.noise_of(inputs)

    def covariance_times(v: Array) -> Array:
        return basis @ (v @ basis) + sum(variance * (each @ (each.T @ v)) for variance, each in roles) + noise * v

    dual = spread * cg(LinearOperator((len(y), len(y)), covariance_times, dtype=float), y, rtol=1e-4, maxiter=1000)[0]
    of_anchors, of_features = np.split(dual @ basis, [len(anchors)])
    effects = [(variance * (each.T @ dual)).astype(np.float32) for variance, each in roles]
    weights = np.append(whiten @ of_anchors, slope * of_features)
    return GaussianProcess(
        kernel.scales, anchors, weights, dict(zip(inputs.incidence, effects, strict=True)), float(mean)
    )
