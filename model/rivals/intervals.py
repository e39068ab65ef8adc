"""The equal parts of the window, which are a rival's snapshots or the steps of its time decay."""

import numpy as np

from cassubts.pipeline.ragged import Array


def interval_count(most: int, window: int) -> int:
    """A window of a few years or simulation steps has an interval for each."""
    return min(most, window)


def interval_of(time: Array, most: int, window: int) -> Array:
    return time.astype(np.int64) * interval_count(most, window) // window
