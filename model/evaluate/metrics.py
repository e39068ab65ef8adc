"""The scores of a forecast. Every model is scored here, from the counts in its `predictions.parquet`."""

from typing import Any

import numpy as np
import polars as pl

from cassubts.model.target import to_count, to_log
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.protocol import Target

SCORES = {
    "msle": "MSLE",
    "r2_log": "R² log",
    "r2_count": "R² count",
    "mape_log": "MAPE log",
    "mape_count": "MAPE count",
}
"""The heading of each score, by its key."""
PUBLISHED_SCORES = {"mape_casflow": "MAPE (CasFlow)", "male": "MALE", "pearson": "Pearson"}
"""Those that the papers on CasFlow and CTCP add."""


def score(growth: Array, predicted: Array, target: Target) -> dict[str, float | None]:
    """Return `SCORES` and `PUBLISHED_SCORES`. MAPE is a fraction. A score that is undefined is None."""
    actual_log, predicted_log = to_log(growth, target), to_log(predicted, target)
    true, forecast = np.maximum(growth, 1), np.maximum(predicted, 1)
    return {
        "msle": _mean((predicted_log - actual_log) ** 2),
        "r2_log": _r2(actual_log, predicted_log),
        "r2_count": _r2(growth, predicted),
        "mape_log": _mape(actual_log, predicted_log),
        "mape_count": _mape(growth, predicted),
        "mape_casflow": _mean(np.abs(np.log2((forecast + 1) / (true + 1))) / np.log2(true + 2)),
        "male": _mean(np.abs(predicted_log - actual_log)),
        "pearson": _pearson(actual_log, predicted_log),
    }


def score_range(growth: Array, low: Array, high: Array, target: Target) -> dict[str, float | None]:
    """Return the share of cascades inside their range, and its mean width on both scales."""
    actual, low_log, high_log = (to_log(counts, target) for counts in (growth, low, high))
    rounding = 1e-9
    return {
        "coverage": _mean((low_log - rounding <= actual) & (actual <= high_log + rounding)),
        "width_log": _mean(high_log - low_log),
        "width_count": _mean(high - low),
    }


def score_splits(predictions: pl.DataFrame, target: Target) -> dict[str, Any]:
    """Return each split's scores, with those of always predicting the training mean under `training_mean`."""
    mean = to_count(to_log(predictions.filter(split="train")["growth"].to_numpy(), target).mean(), target)
    return {split: score_part(predictions.filter(split=split), mean, target) for split in ("train", "val", "test")}


def score_part(part: pl.DataFrame, training_mean: Array, target: Target) -> dict[str, Any]:
    growth = part["growth"].to_numpy().astype(np.float64)
    bounds = [part[name].to_numpy() for name in ("low", "high") if name in part.columns]
    return {
        "cascades": len(part),
        **score(growth, part["predicted"].to_numpy(), target),
        **(score_range(growth, bounds[0], bounds[1], target) if bounds else {}),
        "training_mean": score(growth, np.full(len(part), training_mean), target),
    }


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def _r2(actual: Array, predicted: Array) -> float | None:
    varies = len(actual) and np.ptp(actual) > 0
    return float(1 - np.mean((predicted - actual) ** 2) / actual.var()) if varies else None


def _pearson(actual: Array, predicted: Array) -> float | None:
    both_vary = len(actual) and np.ptp(actual) > 0 and np.ptp(predicted) > 1e-9
    return float(np.corrcoef(actual, predicted)[0, 1]) if both_vary else None


def _mape(actual: Array, predicted: Array) -> float | None:
    counted = actual > 0
    return _mean(np.abs(predicted[counted] / actual[counted] - 1))
