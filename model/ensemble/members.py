"""The forecasters that are blended, fitted on the same cascades."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cassubts.model.ensemble.boosting import Boosting
from cassubts.model.ensemble.gaussian_process import Process
from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ensemble.kernel import Kernel
from cassubts.model.ensemble.network import new_network
from cassubts.model.interface import Model
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View

if TYPE_CHECKING:
    from cassubts.model.neural import Neural

Votes = dict[str, Array]
"""Forecasts by name, each [cascades, marks], or [cascades, 1] for the horizon alone."""


@dataclass(frozen=True)
class Members:
    boosting: Boosting
    process: Process | None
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
            process = Process(**{**state["process"], "kernel": Kernel(*state["process"]["kernel"])})
        if state["network"]:
            network = new_network(ensemble).restore(state["network"])
        return cls(Boosting.from_state(state["boosting"]), process, network)
