"""The state of an ensemble that release 0.1.0 stored, put in terms of today's parts.

It has no networks, so its distribution is that of the held-out errors which it stored.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cassubts.model.ensemble.boosting import Forest
from cassubts.model.ensemble.inputs import SPAN, Inputs
from cassubts.model.ensemble.window import always_known
from cassubts.model.ridge import apply_ridge
from cassubts.model.trees import Trees
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.protocol import Protocol


class ErrorsAround(NamedTuple):
    mean: Array
    widths: Array
    scores: Array

    def quantile(self, level: float) -> Array:
        """The tail beyond it errs small. Past the most extreme score, the tail is taken to be exponential."""
        tail, count = min(level, 1 - level), len(self.scores)
        rank = max(math.floor(tail * (count + 1) + 1e-9), 1)
        score = np.minimum(self.scores[rank - 1], 0) if level < 0.5 else np.maximum(self.scores[-rank], 0)
        return self.mean + max(math.log(1 / tail) / math.log(count + 1), 1) * score * self.widths


class Errors(NamedTuple):
    line: dict[str, Array]
    """From a cascade's features and forecast to how hard it is at each mark."""
    scores: Array
    """[held-out cascades, marks]: errors divided by that, sorted."""

    def around(self, mean: Array, inputs: Inputs, outside: Array) -> ErrorsAround:
        features = np.column_stack([inputs.x[:, : len(self.line["shift"]) - 1], mean[:, -1]])
        return ErrorsAround(
            mean, (1 + outside / 2) * np.maximum(apply_ridge(self.line, features), 0.3) ** 0.7, self.scores
        )


def migrate(stored: dict[str, Any], protocol: Protocol) -> dict[str, Any]:
    members, blend = stored["members"], stored["blend"]
    boosting, process, network = members["boosting"], members["process"], members["network"]
    weights = {"cassubts-plus" if name == "network" else name: weight for name, weight in blend["weights"].items()}
    forest = Forest.of(Trees.from_array(boosting["trees"]), depth=4).tolerant(stored["reader"]["scaler"].shape[1])
    return {
        "reader": {
            **stored["reader"],
            "history": {role: always_known(each) for role, each in boosting["history"].items()},
        },
        "members": {
            "weights": {"constant": blend["intercept"], **weights},
            "trees": _trees(boosting["line"], forest),
            "process": process
            and [process["kernel"][0], *(process[name] for name in ("anchors", "weights", "effects", "mean"))],
            "errors": Errors(**stored["ranges"]),
            "models": {"cassubts-plus": network} if network else {},
        },
        "shares": (stored["marks"] - protocol.window) / (protocol.horizon - protocol.window),
        "explainer": None,
    }


def _trees(line: dict[str, Array], forest: Forest) -> tuple[dict[str, Array], Forest]:
    """Their last input was always 0 in a forecast. Fold that in, and ignore the span that now comes in its place."""
    shift, scale, slope = line["shift"], line["scale"], line["slope"]
    ridge = {
        name: np.concatenate([line[name][:-1], np.zeros((SPAN, *line[name].shape[1:]))])
        for name in ("shift", "scale", "slope")
    }
    settled = np.where(forest.thresholds > 0, np.inf, -np.inf).astype(np.float32)
    thresholds = np.where(forest.features == len(shift) - 1, settled, forest.thresholds)
    return ridge | {"centre": line["centre"] - shift[-1] * scale[-1] * slope[-1]}, forest._replace(
        thresholds=thresholds
    )
