"""Splitting training cascades, so that each is judged by a fit that never saw it."""

from collections.abc import Iterator

import numpy as np

from cassubts.pipeline.ragged import Array


def folds(order: Array, count: int) -> Iterator[tuple[Array, Array]]:
    """Yield the rows to fit on and the rows held out, both rising. Each run of `order` is held out in turn."""
    for held in np.array_split(order, min(count, len(order))):
        yield np.setdiff1d(order, held), np.sort(held)
