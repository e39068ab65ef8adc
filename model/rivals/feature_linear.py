"""Feature-linear: ridge regression on standardised structural and temporal features.

The baseline of that name in the CasSubTS paper, which does not list its features: ours are those of `inputs`.

    w = argmin ‖X w − (y − ȳ)‖² + ridge · ‖w‖²
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.model.ridge import apply_ridge, fit_ridge
from cassubts.model.rivals.inputs import features_of
from cassubts.model.settings import Positive, Settings
from cassubts.pipeline.shards.view import Labels, View

_RIDGES = [10.0**power for power in range(6)]


@dataclass(frozen=True)
class LinearSettings(Settings):
    ridge: Positive | None = None
    """None: the power of ten, from 1 to 100,000, that does best on `val`."""


class FeatureLinear(Model):
    defaults = LinearSettings()
    settings: LinearSettings

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        x, y, train, val = features_of(view), self.log(labels.growth), labels.train, labels.val
        ridges = [self.settings.ridge] if self.settings.ridge else _RIDGES
        lines = {ridge: fit_ridge(x[train], y[train], ridge) for ridge in ridges}
        best = min(lines, key=lambda ridge: np.mean((apply_ridge(lines[ridge], x[val]) - y[val]) ** 2))
        self.fitted, self.facts = lines[best], {"ridge": best}

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        return Forecast(apply_ridge(self.fitted, features_of(view))[:, None])
