"""The forecasters that are blended, fitted on the same cascades. torch is imported only by a run that uses it."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from cassubts.model.ensemble.boosting import Boosting
from cassubts.model.ensemble.gaussian_process import GaussianProcess
from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ensemble.kernel import Kernel
from cassubts.model.interface import Fitting, Model
from cassubts.model.registry import model_class
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View

if TYPE_CHECKING:
    from cassubts.model.neural import Neural

Votes = dict[str, Array]
"""Forecasts by name, each [cascades, marks], or [cascades, 1] for the horizon alone."""

_PATIENCE = 6
_MOST_PASSES = 300_000  # cascades times epochs


def new_network(ensemble: Model) -> "Neural":
    kind = model_class("cassubts-plus")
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


@dataclass(frozen=True)
class Members:
    boosting: Boosting
    process: GaussianProcess | None
    network: "Neural | None"

    def vote(self, inputs: Inputs, view: View) -> Votes:
        """`inputs` are those of `view`."""
        votes = {"trees": self.boosting.predict(inputs)}
        if self.process:
            votes["process"], added = np.hsplit(self.process.predict(inputs), 2)
            votes |= {"users": added} if self.process.effects else {}
        if self.network:
            votes["network"] = self.network.predict(view, [view.protocol.horizon]).mean
        return votes

    def state(self) -> dict[str, Any]:
        return {
            "boosting": self.boosting.state(),
            "process": self.process and self.process._asdict(),
            "network": self.network and self.network.fitted,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], ensemble: Model) -> Self:
        process = network = None
        if state["process"]:
            process = GaussianProcess(**{**state["process"], "kernel": Kernel(*state["process"]["kernel"])})
        if state["network"]:
            network = new_network(ensemble).restore(state["network"])
        return cls(Boosting.from_state(state["boosting"]), process, network)
