"""Standardised inputs, ridge regression, and the folds of a cross-validation."""

from collections.abc import Iterator

import numpy as np

from cassubts.pipeline.ragged import Array


def fit_scale(inputs: Array, least_spread: float = 0.1) -> dict[str, Array]:
    """Return the `shift` and `scale` that standardise each column. One that never varies is ignored."""
    spread = inputs.std(0, dtype=np.float64)
    return {"shift": inputs.mean(0, dtype=np.float64), "scale": (spread > 1e-6) / np.maximum(spread, least_spread)}


def fit_ridge(inputs: Array, wanted: Array, ridge: float = 10.0) -> dict[str, Array]:
    """As `fit_scale`, with the `centre` of `wanted` and the `slope` of a ridge regression on it."""
    fitted, centre = fit_scale(inputs), wanted.mean(0)
    x = (inputs - fitted["shift"]) * fitted["scale"]
    slope = np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), x.T @ (wanted - centre))
    return {**fitted, "centre": centre, "slope": slope}


def apply_ridge(fitted: dict[str, Array], inputs: Array) -> Array:
    return (inputs - fitted["shift"]) * fitted["scale"] @ fitted["slope"] + fitted["centre"]


def folds(order: Array, count: int) -> Iterator[tuple[Array, Array]]:
    """Yield the rows to fit on and the rows held out, both rising. Each run of `order` is held out in turn."""
    for held in np.array_split(order, min(count, len(order))):
        yield np.setdiff1d(order, held), np.sort(held)
