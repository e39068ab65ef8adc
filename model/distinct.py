"""Finding equal rows, so that a network works out each distinct case once."""

import numpy as np

from cassubts.pipeline.ragged import Array, Ragged, run_starts


def distinct(*keys: Array) -> tuple[Array, Array]:
    """Number the distinct rows of these keys in sorted order. Return a row with each number, and each row's number.

    The keys are whole numbers, 0 or more.
    """
    joined, bound = keys[0].astype(np.int64), int(keys[0].max(initial=0)) + 1
    for key in keys[1:]:
        radix = int(key.max(initial=0)) + 1
        if bound * radix >= 2**63:
            joined, bound = distinct(joined)[1], len(joined)
        joined, bound = joined * radix + key, bound * radix
    order = np.argsort(joined)
    starts = run_starts(joined[order])
    number = np.empty_like(order)
    number[order] = np.cumsum(starts) - 1
    return order[starts], number


def tally(cascades: int, owner: Array, signs: Array | None, **keys: Array) -> Ragged:
    """Return each cascade's distinct rows of `keys`, with a `count` of them, or the sum of their `signs`."""
    example, number = distinct(owner, *keys.values())
    columns = {name: key[example] for name, key in keys.items()}
    return Ragged.group(owner[example], cascades, **columns, count=np.bincount(number, signs).astype(np.int64))
