"""Whether a job's new run may replace the one that is in use."""

import numpy as np
import polars as pl
from scipy.special import stdtrit

from cassubts.model.run import Run
from cassubts.model.target import to_log
from cassubts.pipeline.shards import Shards

TOLERANCE = 0.1
"""A run is worse if its MSLE is higher by more than this share."""
ENOUGH = 30
"""The fewest cascades that can speak for a run that learned from far less."""


def objection(new: Run, old: Run, shards: Shards) -> str | None:
    """Return why `new`, which was trained on `shards`, must not replace `old`, if there is a reason.

    It must not be clearly worse. If it learned from under half as many cascades, it must clearly not be worse.
    """
    if any(getattr(new.protocol, rule) != getattr(old.protocol, rule) for rule in ("clock", "window", "horizon")):
        return None  # the job now asks another question
    ours, theirs = _errors(new, old, shards)
    sizes = len(new.predictions), len(old.predictions)
    shrunk = 2 * sizes[0] < sizes[1]
    little = "It learned from {:,} cascades, and the run in use from {:,}. ".format(*sizes) if shrunk else ""
    if len(ours) < (ENOUGH if shrunk else 2):
        return f"{little}Only {len(ours)} are new to both, too few to show that it is as good." if shrunk else None
    excess = ours - (1 + TOLERANCE) * theirs
    doubt = stdtrit(len(excess) - 1, 0.95) * excess.std(ddof=1) / np.sqrt(len(excess))
    if excess.mean() <= (-doubt if shrunk else doubt):
        return None
    return f"{little}On {len(ours):,} cascades new to both, its MSLE is {ours.mean():.3f} against {theirs.mean():.3f}."


def _errors(new: Run, old: Run, shards: Shards) -> np.ndarray:
    """Return each run's squared log errors on the test cascades that neither was fitted on."""
    fitted = old.predictions.filter(pl.col("split") != "test")["cascade_id"].implode()
    fair = shards.cascades.select((pl.col("split") == "test") & ~pl.col("cascade_id").is_in(fitted))
    rows = np.flatnonzero(fair.to_series())
    same_inputs = (old.protocol.sampling, old.protocol.step) == (new.protocol.sampling, new.protocol.step)
    if not (len(rows) and same_inputs and set(old.record["needs"]) <= shards.manifest["inputs"].keys()):
        return np.empty((2, 0))
    predicted = np.array([run.predict(shards.view(rows))["predicted"] for run in (new, old)])
    return (to_log(predicted, new.protocol.target) - to_log(shards.labels(rows).growth, new.protocol.target)) ** 2
