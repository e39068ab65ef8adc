"""The forecasters that are blended. Together they set the mean, and the networks give the distribution its shape."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cassubts.model.ensemble.boosting import Boosting
from cassubts.model.ensemble.curve import rising
from cassubts.model.ensemble.drift import corrected
from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ensemble.mixture import Mixture
from cassubts.model.ensemble.network import Network
from cassubts.model.interface import Model
from cassubts.model.registry import model_class
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View

if TYPE_CHECKING:
    from cassubts.model.ensemble.gaussian_process import GaussianProcess
    from cassubts.model.ensemble.migration import Errors, ErrorsAround

_UNSEEN = 0.15  # what a range gains with each doubling or halving of size past the training cascades


@dataclass(frozen=True)
class Members:
    weights: dict[str, Array | float]
    """Of each vote and of a constant 1: one number, or one for each mark."""
    trees: Boosting
    process: GaussianProcess | None
    shape: Network | Errors
    models: dict[str, Model]
    """Whole models that vote too, by their names in the registry."""

    def distribution(self, inputs: Inputs, view: View, marks: Array, slopes: Array | None) -> Mixture | ErrorsAround:
        """Outside the sizes of training, growth follows size in proportion, and is less sure."""
        spans = inputs.spans(marks, view.protocol.horizon)
        votes = {"constant": 1.0, "trees": self.trees.predict(np.hstack([inputs.x, spans[:, -1]]))}
        if self.process:
            votes["process"], votes["users"] = np.hsplit(self.process.predict(inputs), 2)
        votes |= {name: model.predict(view, [view.protocol.horizon]).mean for name, model in self.models.items()}
        beyond, outside = inputs.beyond[:, 1:], np.abs(inputs.beyond).max(1, keepdims=True)
        if not isinstance(self.shape, Network):
            return self.shape.around(rising(self._blend(votes) + beyond), inputs, outside)
        mixture = self.shape.predict(inputs.x, spans, view.protocol.target)
        votes["network"] = last = mixture.mean[:, -1:]
        mean = np.maximum(self._blend(votes), last / 2)
        mean = mean if slopes is None else np.maximum(corrected(mean, inputs.x, slopes), last / 4)
        mean = mean * mixture.mean / np.maximum(last, 1e-9)
        beyond = np.where(beyond > 0, beyond, inputs.beyond.min(1, keepdims=True).clip(max=0))
        return mixture.stretched(1 + _UNSEEN * outside).moved_to(np.log2(1 + (np.exp2(mean) - 1) * np.exp2(beyond)))

    def _blend(self, votes: dict[str, Any]) -> Array:
        return np.asarray(sum(weight * votes[name] for name, weight in self.weights.items()))

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "trees": self.trees,
            "process": self.process,
            "network": self.shape,
            "models": {},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], ensemble: Model) -> Self:
        process, models = None, {}
        if state["process"]:
            from cassubts.model.ensemble.gaussian_process import GaussianProcess

            process = GaussianProcess(*state["process"])
        for name, fitted in state["models"].items():
            kind = model_class(name)
            models[name] = kind(kind.defaults, ensemble.protocol, ensemble.device).restore(fitted)
        shape = state.get("errors") or Network(*state["network"])
        return cls(state["weights"], Boosting.from_state(state["trees"]), process, shape, models)
