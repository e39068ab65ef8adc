"""Boosted trees on top of a ridge regression. XGBoost grows them, and they forecast as plain arrays without it."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from cassubts.model.ridge import apply_ridge, fit_ridge
from cassubts.pipeline.ragged import Array, offsets_of

if TYPE_CHECKING:
    from cassubts.model.trees import Trees

_HEAD_START = 0.5  # the trees start from this share of a linear fit, since they draw a slope poorly
_ROWS_AT_ONCE = 256  # so that the work stays in the processor's cache


class Forest(NamedTuple):
    """The nodes of all trees. A leaf is both of its own children."""

    roots: Array
    children: Array
    """[nodes, 2]: where a value below the threshold goes, and where any other."""
    features: Array
    thresholds: Array
    values: Array
    """[nodes, outputs]."""
    base: Array
    depth: int

    @classmethod
    def of(cls, trees: Trees, depth: int) -> Self:
        learner = json.loads(trees.booster.save_raw("json"))["learner"]
        grown = learner["gradient_booster"]["model"]["trees"]
        base = np.array(json.loads(learner["learner_model_param"]["base_score"]))
        left, right, features, conditions = (
            np.concatenate([tree[name] for tree in grown])
            for name in ("left_children", "right_children", "split_indices", "split_conditions")
        )
        sizes, leaf = np.array([len(tree["left_children"]) for tree in grown]), left < 0
        roots, values = offsets_of(sizes)[:-1], conditions[:, None]
        if "leaf_weights" in grown[0]:  # a leaf of several outputs has its row there in place of a right child
            tables = [np.reshape(tree["leaf_weights"], (-1, len(base))) for tree in grown]
            starts = offsets_of(np.array([len(table) for table in tables]))[:-1]
            values = np.concatenate(tables)[np.repeat(starts, sizes) + right * leaf]
        children = np.where(leaf, np.arange(len(leaf)), np.repeat(roots, sizes) + np.array([left, right])).T.copy()
        return cls(roots, children, features * ~leaf, conditions.astype(np.float32), values, base, depth)

    def tolerant(self, features: int) -> Self:
        """Lower the thresholds of the first features by a hair.

        Each is a value seen in training, and another processor may round that same value down in its last bits.
        """
        hair = np.float32(1e-6) * np.abs(self.thresholds) * (self.features < features)
        return self._replace(thresholds=self.thresholds - hair)

    def predict(self, x: Array) -> Array:
        """Return [rows, outputs]."""
        parts = []
        for rows in np.split(x, np.arange(_ROWS_AT_ONCE, len(x), _ROWS_AT_ONCE)):
            flat, starts, node = rows.ravel(), np.arange(len(rows))[:, None] * x.shape[1], self.roots
            for _ in range(self.depth):
                above = flat.take(starts + self.features.take(node)) >= self.thresholds.take(node)
                node = self.children.take(2 * node + above)
            parts.append(self.values.take(node, 0).sum(1))
        return np.concatenate(parts) + self.base


class Boosting(NamedTuple):
    ridge: dict[str, Array]
    forest: Forest

    @classmethod
    def fit(cls, x: Array, growth: Array, cascades: int, seed: int) -> Self:
        """Rows of one cascade tell little more than one of them, so the settings go by the number of cascades."""
        from cassubts.model.trees import Trees, TreeSettings

        repeats = len(x) / cascades
        ridge = fit_ridge(x, growth[:, None], ridge=100 * repeats)
        settings = TreeSettings(
            rounds=int(min(6 * np.sqrt(cascades), 200)),
            learning_rate=0.045,
            depth=5 if len(x) > 5000 else 4,
            min_leaf=10 * repeats,
            row_share=0.5,
            column_share=0.25,
            l2=1,
            bins=32,
        )
        trees = Trees.fit(x, growth - _HEAD_START * apply_ridge(ridge, x)[:, 0], settings=settings, seed=seed)
        return cls(ridge, Forest.of(trees, settings.depth).tolerant(x.shape[1]))

    def predict(self, x: Array) -> Array:
        """Return [rows, outputs]."""
        return _HEAD_START * apply_ridge(self.ridge, x) + self.forest.predict(x)

    @classmethod
    def from_state(cls, state: list[Any]) -> Self:
        return cls(state[0], Forest(*state[1]))
