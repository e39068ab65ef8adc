"""Standardised inputs, and a ridge regression on them."""

import numpy as np

from cassubts.pipeline.ragged import Array


def fit_scale(inputs: Array) -> dict[str, Array]:
    """Return the `shift` and `scale` that standardise each column. One that never varies is ignored."""
    spread = inputs.std(0, dtype=np.float64)
    return {"shift": inputs.mean(0, dtype=np.float64), "scale": (spread > 1e-6) / np.maximum(spread, 0.1)}


def fit_line(inputs: Array, wanted: Array, ridge: float = 10.0) -> dict[str, Array]:
    """As `fit_scale`, with the `centre` of `wanted` and the `slope` of a ridge fit to it."""
    line, centre = fit_scale(inputs), wanted.mean(0)
    x = (inputs - line["shift"]) * line["scale"]
    slope = np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), x.T @ (wanted - centre))
    return {**line, "centre": centre, "slope": slope}


def on_line(line: dict[str, Array], inputs: Array) -> Array:
    """Return what a line from `fit_line` gives for these inputs."""
    return (inputs - line["shift"]) * line["scale"] @ line["slope"] + line["centre"]
