"""Boosted trees, fitted one way for the `xgboost` model, the ensemble and the study."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xgboost

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array

_SCALAR_LEAVES = b"size_leaf_vectorSL\0\0\0\0\0\0\0\x011}"


@dataclass(frozen=True)
class TreeSettings:
    rounds: int = 1500
    """The most trees; all of them are grown if there are no rows to stop on."""
    patience: int = 100
    learning_rate: float = 0.02
    depth: int = 4
    min_leaf: float = 10
    row_share: float = 0.6
    column_share: float = 0.3
    l2: float = 5
    bins: int = 64


@dataclass(frozen=True)
class Trees:
    booster: xgboost.Booster

    @classmethod
    def fit(
        cls,
        x: Array,
        y: Array,
        val: tuple[Array, Array] | None = None,
        settings: TreeSettings = TreeSettings(),
        seed: int = 0,
    ) -> Self:
        """Fit by squared error. With `val`, a pair like `x` and `y`, keep as many trees as suit it best.

        The columns of a 2-D `y` share each tree.
        """
        parameters = {
            "eta": settings.learning_rate,
            "max_depth": settings.depth,
            "min_child_weight": settings.min_leaf,
            "subsample": settings.row_share,
            "colsample_bynode": settings.column_share,
            "lambda": settings.l2,
            "max_bin": settings.bins,
            "multi_strategy": "multi_output_tree" if y.ndim > 1 else "one_output_per_tree",
            "seed": seed % 2**63,
        }
        train = xgboost.QuantileDMatrix(x, y, max_bin=settings.bins)
        if val is None or not len(val[1]):
            return cls(xgboost.train(parameters, train, settings.rounds))
        watched = [(xgboost.QuantileDMatrix(*val, ref=train, max_bin=settings.bins), "val")]
        stop = xgboost.callback.EarlyStopping(rounds=settings.patience, save_best=True)
        return cls(
            xgboost.train(parameters, train, settings.rounds, evals=watched, callbacks=[stop], verbose_eval=False)
        )

    def __len__(self) -> int:
        return self.booster.num_boosted_rounds()

    def predict(self, x: Array) -> Array:
        return self.booster.inplace_predict(x) if len(x) else np.empty(0, np.float32)

    def to_array(self) -> Array:
        """Return the bytes of XGBoost's own UBJSON format."""
        return np.frombuffer(self.booster.save_raw("ubj"), np.uint8)

    @classmethod
    def from_array(cls, stored: Array) -> Self:
        """XGBoost silently misreads the trees of a later release, and crashes on vector leaves from before 3.2."""
        content, installed = bytearray(stored), tuple(map(int, xgboost.__version__.split(".")[:2]))
        saved = content[-6], content[-4]  # the format ends with its release: major, minor and patch
        if saved > installed or (saved < (3, 2) and _SCALAR_LEAVES not in content):
            remedy = "upgrade xgboost" if saved > installed else "run cascade-train again"
            raise InputError(f"xgboost {xgboost.__version__} cannot read trees of {saved[0]}.{saved[1]}: {remedy}.")
        return cls(xgboost.Booster(model_file=content))
