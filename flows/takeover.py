"""Whether a job's new run may replace the one that is in use."""

import numpy as np
import polars as pl
from scipy.special import stdtrit

from cassubts.model.evaluate.scoring import errors
from cassubts.model.run import Run, diverged
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards

TOLERANCE = 0.1
"""A run is worse if its MSLE is higher by more than this share."""
ENOUGH = 30
"""The fewest cascades that can speak for a run that learned from far less."""


def objection(new: Run, old: Run, shards: Shards) -> str | None:
    """Return why `new`, which was trained on `shards`, must not replace `old`, if there is a reason.

    It must not be clearly worse. If it learned from under half as many cascades, it must clearly not be worse.
    """
    if diverged(new.metrics):
        return "It is far worse than predicting the mean."
    if any(getattr(new.protocol, rule) != getattr(old.protocol, rule) for rule in ("clock", "window", "horizon")):
        return None  # the job now asks another question
    ours, theirs = _errors(new, old, shards)
    sizes = [run.record["cascades"] if run.protocol.any_age else len(run.predictions) for run in (new, old)]
    shrunk = 2 * sizes[0] < sizes[1]
    little = "It learned from {:,} cascades, and the run in use from {:,}. ".format(*sizes) if shrunk else ""
    if len(ours) < (ENOUGH if shrunk else 2):
        return f"{little}Only {len(ours)} are new to both, too few to show that it is as good." if shrunk else None
    excess = ours - (1 + TOLERANCE) * theirs
    doubt = stdtrit(len(excess) - 1, 0.95) * excess.std(ddof=1) / np.sqrt(len(excess))
    if excess.mean() <= (-doubt if shrunk else doubt):
        return None
    return f"{little}On {len(ours):,} cascades new to both, its MSLE is {ours.mean():.3f} against {theirs.mean():.3f}."


def _errors(new: Run, old: Run, shards: Shards) -> Array:
    """Return each run's MSLE on each cascade for which both have forecasts whose outcome they were not fitted on."""
    same_inputs = (old.protocol.sampling, old.protocol.step) == (new.protocol.sampling, new.protocol.step)
    loadable = old.record.get("source_hash") in (None, new.record.get("source_hash"))  # a user's model, unedited
    if not (same_inputs and loadable and set(old.record["needs"]) <= shards.manifest["inputs"].keys()):
        return np.empty((2, 0))
    both = (_forward if new.protocol.any_age else _tested)(new, old, shards)
    squared = {
        name: errors(both.select("growth", predicted=name), new.protocol.target)["msle"]
        for name in ("predicted", "old")
    }
    return both.select("cascade_id", **squared).group_by("cascade_id").mean().drop("cascade_id").to_numpy().T


def _tested(new: Run, old: Run, shards: Shards) -> pl.DataFrame:
    """Return the new run's test forecasts, with the `old` one's, less the cascades that this was fitted on."""
    tested = new.predictions.with_row_index().filter(split="test")
    tested = tested.join(old.predictions.filter(pl.col("split") != "test"), "cascade_id", "anti")
    return tested.with_columns(old=old.predict(shards.view(tested["index"].to_numpy()))["predicted"])


def _forward(new: Run, old: Run, shards: Shards) -> pl.DataFrame:
    """Return the new run's forward forecasts, with the `old` one's: its forward ones, or fresh ones for later data."""
    cascades, query = shards.any_age(), ["cascade_id", "age"]
    asked = new.predictions.join(cascades.table.select("cascade_id", "posted").with_row_index(), "cascade_id")
    later = asked.filter(pl.col("posted") + pl.col("age") >= old.record["moment"])
    fresh = old.predict(cascades.view(later["index"].cast(pl.Int64).to_numpy(), later["age"].to_numpy()))
    stored = asked.join(old.predictions.select(*query, old="predicted"), query)
    return pl.concat([stored, later.with_columns(old=fresh["predicted"])])
