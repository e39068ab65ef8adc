"""One number for each cascade, from the rows of a packed table."""

import numpy as np

from cassubts.pipeline.ragged import Array, Ragged


def total(table: Ragged, values: Array) -> Array:
    return np.bincount(table.owner, values, len(table))


def mean(table: Ragged, values: Array) -> Array:
    return total(table, values) / np.maximum(table.sizes, 1)


def largest(table: Ragged, values: Array) -> Array:
    """Return the largest of values that are 0 or more."""
    result = np.zeros(len(table), values.dtype)
    np.maximum.at(result, table.owner, values)
    return result


def nth(table: Ragged, values: Array, place: Array | int) -> Array:
    """Return each cascade's value at `place`, or at its nearest row. A cascade with no rows gets 0."""
    row = table.offsets[:-1] + np.clip(place, 0, table.sizes - 1)
    return np.append(values, 0)[np.where(table.sizes > 0, row, -1)]
