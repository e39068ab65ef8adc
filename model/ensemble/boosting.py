"""Boosted trees that learn the whole growth curve at once, from the features and the history."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cassubts.model.ensemble.history import History, fit_history, recall, recall_out_of_fold
from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ridge import apply_ridge, fit_ridge
from cassubts.model.trees import Trees, TreeSettings
from cassubts.pipeline.ragged import Array

_HEAD_START = 0.5  # the trees start from this share of a linear fit, since they draw a slope poorly


@dataclass(frozen=True)
class Boosting:
    history: History
    line: dict[str, Array]
    trees: Trees

    @classmethod
    def fit(cls, inputs: Inputs, curve: Array, seed: int) -> Self:
        """Learn `curve`, [cascades, marks]. Each earlier view of a cascade is one more row with the same labels."""
        cascades, views, _ = inputs.views.shape
        recalled = recall_out_of_fold(inputs, curve[:, -1], seed)
        x, y = _rows(inputs, recalled), np.repeat(curve, views, 0)
        line = fit_ridge(x, y, ridge=100 * views)
        effort = np.sqrt(cascades)
        settings = TreeSettings(
            rounds=int(min(10 * effort, 500)),
            learning_rate=0.025 * max(1, effort / 50),
            min_leaf=8 * views,
            row_share=0.6 / np.sqrt(views),
            l2=1,
            bins=32,
        )
        trees = Trees.fit(x, y - _HEAD_START * apply_ridge(line, x), settings=settings, seed=seed)
        return cls(fit_history(inputs, curve[:, -1]), line, trees)

    def predict(self, inputs: Inputs) -> Array:
        """Return [cascades, marks]."""
        x = _rows(inputs, recall(self.history, inputs), views=1)
        return _HEAD_START * apply_ridge(self.line, x) + self.trees.predict(x).reshape(len(x), -1)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "trees": self.trees.to_array()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "trees": Trees.from_array(state["trees"])})


def _rows(inputs: Inputs, recalled: Array, views: int | None = None) -> Array:
    """Return a row for each of every cascade's first `views`: its features, its history and which view it is."""
    seen = inputs.views[:, :views]
    cascades, views, features = seen.shape
    columns = [seen.reshape(-1, features), np.repeat(recalled, views, 0), np.tile(np.arange(views), cascades)[:, None]]
    return np.hstack(columns, dtype=np.float32)
