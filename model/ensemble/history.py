"""User history as features: how often a cascade's users took part in training cascades, and how those fared."""

import numpy as np

from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ridge import apply_ridge, fit_ridge, folds
from cassubts.pipeline.ragged import Array

History = dict[str, Array]
"""For each role, [known ids, 4]: the number of the user's cascades, and the sums of how far they beat their
expected growth, of their growth and of their size, each less its mean."""

_ROLES = ("poster", "reposter", "hub")
_SHRINKAGE = 2  # every user is taken to have this many more cascades, all of them average
_FOLDS = 10


def fit_history(inputs: Inputs, growth: Array) -> History:
    surprise = growth - apply_ridge(fit_ridge(inputs.x, growth, ridge=30), inputs.x)
    outcomes = np.column_stack([np.ones(len(inputs)), surprise, growth - growth.mean(), inputs.activity[:, 0]])
    present = {role: matrix.sign() for role, matrix in inputs.incidence.items() if role in _ROLES}
    return {role: (matrix.T @ outcomes).astype(np.float32) for role, matrix in present.items()}


def recall(history: History, inputs: Inputs) -> Array:
    """Return [cascades, 5 a role]: how well known its users are, in two ways, and their three shrunk means."""
    columns = [np.empty((len(inputs), 0))]
    for role, records in history.items():
        matrix = inputs.incidence[role]
        owner = np.repeat(np.arange(len(inputs)), np.diff(matrix.indptr))
        count, *sums = records[matrix.indices].T
        shrunk = [each / (count + _SHRINKAGE) for each in (count, *sums)]
        often, trust, *totals = (
            np.bincount(owner, matrix.data**2 * each, len(inputs)) for each in (np.log1p(count), *shrunk)
        )
        columns.append(np.column_stack([often, trust, *(total / (trust + 0.05) for total in totals)]))
    return np.hstack(columns)


def recall_out_of_fold(inputs: Inputs, growth: Array, seed: int) -> Array:
    """As `recall`, for training cascades. Neither the sums nor the expected growth see a cascade's own label."""
    parts = list(folds(np.random.default_rng(seed).permutation(len(inputs)), _FOLDS))
    recalled = [recall(fit_history(inputs.take(kept), growth[kept]), inputs.take(held)) for kept, held in parts]
    return np.concatenate(recalled)[np.argsort(np.concatenate([held for _, held in parts]))]
