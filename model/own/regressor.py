"""A scikit-learn regressor as a model. It is stored with skops, since a run folder holds no pickle."""

from abc import abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.model.rivals.simple import features_of
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import Labels, View


class Regressor(Model):
    """It sees the features of `feature-linear`, and learns log growth from `train`."""

    @abstractmethod
    def regressor(self) -> Any:
        """Return a new estimator. Any `random_state` that it leaves unset gets the training's seed."""

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        skops, x = _skops(), features_of(view.take(labels.train))
        self.estimator = self._fit(x, self.log(labels.growth[labels.train]), fitting.seed)
        self.fitted = {"estimator": np.frombuffer(skops.dumps(self.estimator), np.uint8), "features": x.shape[1]}

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        return Forecast(self.estimator.predict(features_of(view)).reshape(-1, 1))

    def restore(self, fitted: dict[str, Any]) -> Self:
        """Beyond what skops trusts, load only such types as the user's own estimator holds once it is fitted."""
        skops, stored = _skops(), fitted["estimator"].tobytes()
        if unknown := skops.get_untrusted_types(data=stored):
            x = np.random.default_rng(0).random((200, fitted["features"]), np.float32)
            own = skops.get_untrusted_types(data=skops.dumps(self._fit(x, 1 + 5 * x[:, 0], 0)))
            if strange := sorted({*unknown} - {*own}):
                raise InputError(f"This run holds a {strange[0]}, which its model does not make: train it again.")
        self.estimator = skops.loads(stored, trusted=unknown)
        return super().restore(fitted)

    def _fit(self, x: Array, y: Array, seed: int) -> Any:
        estimator = self.regressor()
        unset = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unset, seed)).fit(x, y)


def _skops() -> Any:
    if not find_spec("skops"):
        raise InputError('A Regressor needs the sklearn extra: run pip install ".[sklearn]" in your copy of cassubts.')
    import skops.io

    return skops.io
