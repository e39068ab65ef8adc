"""How alike two cascades' growth is expected to be, chosen by marginal likelihood.

    k(a, b) = smooth * matern(a, b) + linear * (x_a . x_b) + sum over roles of role * (users_a . users_b)

The Matérn kernel (3/2) has a scale for each feature, and the noise depends on the cascade's activity.
A role that says nothing about growth gets a variance near 0, so each data set decides what history is worth.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from cassubts.model.ensemble.inputs import Inputs
from cassubts.pipeline.ragged import Array

_STEPS = 14
_REACH = 6  # how far a parameter's logarithm may move from its start
_LEAST_NOISE = 0.01


class Kernel(NamedTuple):
    """For labels of mean 0 and variance 1."""

    scales: Array
    variances: Array
    """Of the smooth part, the linear part and then each role."""
    noise: Array
    """The line from activity to the logarithm of the noise's variance."""

    def noise_of(self, inputs: Inputs) -> Array:
        return np.exp(inputs.activity @ self.noise[:-1] + self.noise[-1]) + _LEAST_NOISE


def matern(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the kernel between the rows of `a` and `b`, and the exponential in it, which its gradient needs."""
    distance = np.sqrt(3 * np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0))
    decay = np.exp(-distance)
    return decay * (1 + distance), decay


def fit_kernel(inputs: Inputs, y: Array) -> Kernel:
    """Take time cubic in the number of cascades. Priors keep the many scales close to each other."""
    x, features = inputs.x, inputs.x.shape[1]
    grams = [x @ x.T / features, *((each @ each.T).astype(np.float32).toarray() for each in inputs.incidence.values())]
    activity = np.column_stack([inputs.activity, np.ones(len(x))])
    start = np.r_[np.full(features, np.log(0.35 / np.sqrt(features))), 0, np.full(len(grams), -3), 0, 0, -1]
    firmness = np.where(np.arange(len(start)) < features, 10, 0.15)

    def kernel_of(logs: Array) -> Kernel:
        scales, variances, noise = np.split(logs, [features, features + 1 + len(grams)])
        return Kernel(np.exp(scales).astype(np.float32), np.exp(variances).astype(np.float32), noise)

    def cost(steps: Array) -> tuple[float, Array]:
        """The negative log posterior and its gradient. `steps` counts in prior standard deviations."""
        kernel = kernel_of(start + steps / np.sqrt(firmness))
        scaled, noise = x * kernel.scales, kernel.noise_of(inputs)
        smooth, decay = matern(scaled, scaled)
        parts = [smooth, *grams]
        covariance = np.diag(noise.astype(np.float32))
        for variance, part in zip(kernel.variances, parts, strict=True):
            covariance += variance * part
        inverse, log_determinant = _invert(covariance)
        dual = inverse @ y.astype(np.float32)
        slope = inverse - np.outer(dual, dual)  # twice the gradient with respect to the covariance
        decay *= slope
        gradient = np.r_[
            -3 * kernel.variances[0] * (decay.sum(1) @ scaled**2 - (decay @ scaled * scaled).sum(0)),
            kernel.variances * [np.vdot(slope, part) for part in parts] / 2,
            (slope.diagonal() * (noise - _LEAST_NOISE)) @ activity / 2,
        ]
        return (y @ dual + log_determinant + steps @ steps) / 2, gradient / np.sqrt(firmness) + steps

    bounds = [(-reach, reach) for reach in _REACH * np.sqrt(np.minimum(firmness, 1))]
    best = minimize(cost, np.zeros(len(start)), jac=True, bounds=bounds, options={"maxfun": _STEPS})
    return kernel_of(start + best.x / np.sqrt(firmness))


def _invert(covariance: Array) -> tuple[Array, float]:
    factor = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    lower, _ = lapack.spotri(factor, lower=True)
    return lower.T + np.tril(lower, -1), 2 * float(np.log(factor.diagonal()).sum())
