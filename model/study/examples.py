"""The single cascades that the figures show, each chosen by a fixed rule."""

from dataclasses import dataclass

import numpy as np

from cassubts.model.features.reduce import largest, total
from cassubts.model.study.hindsight import whole_lives
from cassubts.model.study.trial import Lab, Trial
from cassubts.pipeline.ragged import Array

MOST_NODES = 2000


@dataclass(frozen=True)
class Example:
    row: int
    cascade_id: str
    times: Array
    """Of every entry up to the horizon."""
    peaks: Array
    """Their intervals."""
    forecast: Array | None = None
    """Total size at the window's end and at each horizon."""


def twins(lab: Lab) -> tuple[Example, Example] | None:
    """Return a cascade with a large burst after the window, and the nearest in observed size that has none."""
    late, observed = tallest_late_peak(lab), lab.shards.cascades["observed"].to_numpy()
    bursting, calm = np.flatnonzero(late > 0), np.flatnonzero(late == 0)
    if not len(bursting) or not len(calm):
        return None
    first = _at_rank(bursting, late[bursting] / observed[bursting], 0.95)
    return _example(lab, first), _example(lab, calm[np.abs(observed[calm] - observed[first]).argmin()])


def bursting(lab: Lab, trial: Trial) -> Example:
    """Return a test cascade that is small enough to draw, with three peaks if any has, and the lesser ones tall."""
    cascades, rows, peaks = lab.shards.cascades, trial.test, lab.hindsight.peaks.take(trial.test)
    growth = cascades["growth"].to_numpy()[rows]
    fits = cascades["observed"].to_numpy()[rows] + growth <= MOST_NODES
    lesser = total(peaks, peaks["height"]) - largest(peaks, peaks["height"])
    return _example(lab, rows[np.lexsort((growth, lesser, -np.abs(peaks.sizes - 3), fits))[-1]], trial)


def underrated(lab: Lab, trial: Trial, among: Array) -> Example | None:
    """Return, of the test cascades in the mask, one whose forecast fell shorter than three quarters of them."""
    chosen = among[trial.test]
    if not chosen.any():
        return None
    shortfall = (lab.hindsight.growth[-1, trial.test] - trial.predicted[-1])[chosen]
    return _example(lab, _at_rank(trial.test[chosen], shortfall, 0.75), trial)


def tallest_late_peak(lab: Lab) -> Array:
    """Return the height of each cascade's tallest peak after the window, or 0."""
    peaks = lab.hindsight.peaks
    return largest(peaks, peaks["height"] * (peaks["interval"] * lab.rule.interval >= lab.shards.protocol.window))


def _at_rank(rows: Array, values: Array, share: float) -> int:
    return int(rows[np.argsort(values, kind="stable")[int(share * len(rows))]])


def _example(lab: Lab, row: int, trial: Trial | None = None) -> Example:
    rows, cascade = np.array([row]), lab.shards.cascades.row(int(row), named=True)
    ((_, entries),) = whole_lives(lab.shards, rows)
    forecast = cascade["observed"] + np.append(0, trial.predicted[:, trial.test == row]) if trial else None
    return Example(
        int(row), cascade["cascade_id"], entries["time"], lab.hindsight.peaks.take(rows)["interval"], forecast
    )
