"""Growth in counts to the log scale that models learn, and back."""

import numpy as np

from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.task.protocol import Target

_LARGEST = 40.0  # a million million: keeps a wild forecast finite


def to_log(growth: Array, target: Target) -> Array:
    return np.log2(growth + 1.0 if target == "log2(growth + 1)" else np.maximum(growth, 1.0))


def to_count(log: Array, target: Target) -> Array:
    """Invert `to_log`. Neither target is ever negative, so a forecast below 0 counts as 0."""
    count = np.exp2(np.clip(log, 0, _LARGEST, dtype=np.float64)) - (target == "log2(growth + 1)")
    return count.round(9)  # so that a whole count comes back whole


def targets(shards: Shards) -> Array:
    """Return the log growth of every cascade."""
    return to_log(shards.cascades["growth"].to_numpy(), shards.protocol.target)
