"""The forward score of an any-age run: fit at an earlier origin, and forecast the cascades that have closed since."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.evaluate.metrics import score_part
from cassubts.model.forecast_table import forecast_table
from cassubts.model.interface import Model
from cassubts.model.queries import askable
from cassubts.model.target import to_count
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.task.durations import UNITS

_AGES = 1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4, 0.9  # shares of the horizon
_HELD_OUT = 0.2  # of the closed cascades, the latest
_MOST_ASKED = 10_000  # cascades


def score_any_age(
    model: Model, cascades: Cascades, level: float, refit: Callable[[Cascades], Model]
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return the forward forecasts and the scores: `train`, and `forward` if the data is long enough for one."""
    protocol, posted = cascades.protocol, cascades.table["posted"].to_numpy()
    closed = np.flatnonzero(cascades.table["followed"].to_numpy() >= protocol.horizon)
    seen = _forecasts(model, cascades, closed[:: 1 + 10 * len(closed) // _MOST_ASKED], posted[0], level)
    mean = to_count(np.asarray(model.log(seen["growth"].to_numpy()).sum() / max(len(seen), 1)), protocol.target)
    scores = {"train": score_part(seen, mean, protocol.target)}

    first, last = (posted[closed[int(share * len(closed))]] for share in (_HELD_OUT, 1 - _HELD_OUT))
    origin = int(max(last, first + protocol.horizon))
    later = closed[posted[closed] + protocol.horizon > origin + 1]
    if not len(later):
        return seen.clear(), scores
    try:
        earlier = refit(cascades.until(origin))
    except InputError:  # too little had closed by then
        return seen.clear(), scores
    asked = _forecasts(earlier, cascades, later[:: 1 + len(later) // _MOST_ASKED], origin, level)
    if asked.is_empty():
        return asked, scores
    by_age = [
        {"age": age, **score_part(part, mean, protocol.target)}
        for (age,), part in asked.sort("age").group_by("age", maintain_order=True)
    ]
    return asked, scores | {"forward": {"origin": origin, **score_part(asked, mean, protocol.target), "by_age": by_age}}


def _forecasts(model: Model, cascades: Cascades, rows: Array, since: int, level: float) -> pl.DataFrame:
    """Ask these cascades at each age of a fixed ladder that they reached from `since` on."""
    protocol, least = cascades.protocol, cascades.resolution()
    ticks = [max(int(share * protocol.horizon), least) for share in _AGES]
    units = UNITS[protocol.clock].values()
    ladder = np.unique([next(age - age % unit for unit in units if unit <= age) for age in ticks])
    ages = np.tile(ladder, (len(rows), 1))
    kept = askable(cascades, rows, ages) & (cascades.table["posted"].to_numpy()[rows, None] + ages >= since)
    rows, ages = rows[np.nonzero(kept)[0]], ages[kept]
    view, growth = cascades.view(rows, ages), cascades.labels(rows, ages).growth
    return view.queries.select("cascade_id", "age", "observed", growth=growth).hstack(
        forecast_table(model, view, level)
    )
