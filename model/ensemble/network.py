"""CasSubTS as a member. torch is imported only by a run that uses it."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from cassubts.model.interface import Fitting, Model
from cassubts.model.registry import model_class
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View

if TYPE_CHECKING:
    from cassubts.model.neural import Neural

_PATIENCE = 6
_MOST_PASSES = 300_000  # cascades times epochs


def new_network(ensemble: Model) -> "Neural":
    kind = model_class("cassubts")
    return cast("Neural", kind(kind.defaults.parse({"patience": _PATIENCE}), ensemble.protocol, ensemble.device))


class Networks:
    """Trains CasSubTS on any part of the training cascades, which are encoded once. `val` chooses the epoch."""

    def __init__(self, ensemble: Model, view: View, val: Array, curve: Array) -> None:
        self._ensemble, self._val, self._curve = ensemble, val, curve
        self._data = new_network(ensemble).on_device(view)

    def fit(self, rows: Array, fitting: Fitting) -> "Neural":
        network = new_network(self._ensemble)
        epochs = min(self._ensemble.settings.epochs, math.ceil(_MOST_PASSES / len(rows)))
        network.settings = replace(network.settings, epochs=epochs)
        network.fit_encoded(self._data, self._curve, rows, self._val, fitting)
        return network
