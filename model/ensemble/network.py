"""A few small networks that each give a mixture for the growth up to any mark. They forecast in numpy."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from cassubts.model.ensemble.mixture import Mixture
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.protocol import Target

COMPONENTS = 3
_LEAST_SCALE = 0.03
_ROWS_AT_ONCE = 256  # so that the work stays in the processor's cache


def forward(weights: dict[str, Any], x: Any, library: ModuleType) -> tuple[Any, Any, Any]:
    """Return the mixture's logits, centres and scales, each [networks, rows, components], in numpy or in torch."""

    def layer(values: Any, name: str) -> Any:
        """numpy adds in double precision, so that a row's place does not show, and does the rest in single."""
        half = values @ weights[name]
        half += weights[f"{name}_bias"]
        half = (half.astype(np.float32) if library is np else half) / 2
        return half + half * library.tanh(half)

    hidden = layer(x, "first")
    hidden = hidden + layer(hidden, "second")
    out = hidden @ weights["last"] + weights["last_bias"]
    logits, centres, scales = (out[..., part * COMPONENTS : (part + 1) * COMPONENTS] for part in range(3))
    scales = library.log1p(library.exp(scales.clip(-20, 20)))
    return (
        logits,
        weights["mean"] + weights["spread"] * (centres + x @ weights["line"]),
        weights["spread"] * 0.7 * scales + _LEAST_SCALE,
    )


class Network(NamedTuple):
    scale: dict[str, Array]
    """Standardises a query's features followed by a span."""
    weights: dict[str, Array]
    stretch: float
    """What the mixture is widened by, to suit cascades that a network did not see."""

    def predict(self, x: Array, spans: Array, target: Target) -> Mixture:
        """Return the mixture of all networks. `spans` are [queries, marks, SPAN]."""
        marks = []
        for span in spans.swapaxes(0, 1):
            rows = (np.hstack([x, span]) - self.scale["shift"]) * self.scale["scale"]
            blocks = np.split(rows, np.arange(_ROWS_AT_ONCE, len(x), _ROWS_AT_ONCE))
            logits, *rest = np.concatenate([forward(self.weights, block, np) for block in blocks], 2)
            shares = np.exp(logits.clip(-30, 30))
            shares /= shares.sum(-1, keepdims=True) * len(shares)
            marks.append([each.swapaxes(1, 2).reshape(-1, len(x)) for each in (shares, *rest)])
        weights, centres, scales = np.stack(marks, -1)
        return Mixture(weights, centres, scales, target).stretched(self.stretch)
