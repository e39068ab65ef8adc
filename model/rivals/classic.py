"""Two classic forecasters with a handful of parameters. Both are fitted for the squared log error that is scored."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import polars as pl
from scipy.optimize import least_squares

from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.pipeline.ragged import Array, Graphs, interval_of
from cassubts.pipeline.shards.view import Labels, View

_MOST_CASCADES = 20_000
_INTERVALS = 24


class Formula(Model):
    """Growth in counts as a formula with a few positive parameters."""

    start: ClassVar[dict[str, float]]
    """Where the search for each parameter begins."""

    @abstractmethod
    def inputs(self, view: View) -> Array: ...

    @abstractmethod
    def growth(self, inputs: Array, **parameters: float) -> Array: ...

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        train = labels.train[-_MOST_CASCADES:]
        inputs, wanted = self.inputs(view.take(train)), self.log(labels.growth[train])

        def parameters(logs: Array) -> dict[str, float]:
            return {
                name: float(start * np.exp(log)) for (name, start), log in zip(self.start.items(), logs, strict=True)
            }

        def errors(logs: Array) -> Array:
            """The logs are added as a weak prior, so that a parameter which changes nothing stays where it is."""
            return np.append(self.log(self.growth(inputs, **parameters(logs))) - wanted, 0.1 * logs)

        self.fitted = parameters(least_squares(errors, np.zeros(len(self.start)), bounds=(-9, 9), ftol=1e-5).x)
        self.facts |= self.fitted

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        return Forecast(self.log(self.growth(self.inputs(view), **self.fitted))[:, None])


class SzaboHuberman(Formula):
    """Szabo and Huberman, "Predicting the popularity of online content", CACM 2010: the final size is a fixed multiple.

    growth = factor · observed
    """

    start: ClassVar = {"factor": 1.0}

    def inputs(self, view: View) -> Array:
        return view.queries["observed"].to_numpy()

    def growth(self, inputs: Array, **parameters: float) -> Array:
        return parameters["factor"] * inputs


class Hawkes(Formula):
    """A self-exciting process with a power-law kernel, forecast as in SEISMIC (Zhao et al., KDD 2015).

        λ(t) = p Σ_i w_i φ(t − t_i)        Φ(t) = ∫ φ = 1 − (1 + t / delay)^−tail
        growth = scale · p Σ_i w_i (Φ(horizon − t_i) − Φ(window − t_i)) / (1 − γ min(p, 1)),  γ = echo / (1 + echo)

    Each cascade's infectiousness p is its events over its exposure Σ_i w_i φ, with recent times counting for more.

    Departures:
    - There are no follower counts, so w is 1 for every event, and `post` for the post.
    - p is shrunk by `prior_events` and `prior_exposure`, and the kernel is fitted with the rest.
    - Times are known to one of 24 equal parts of the window, which is the unit of time.
    """

    start: ClassVar = {
        **{"delay": 0.5, "tail": 0.5, "post": 5.0, "recency": 2.0},
        **{"scale": 1.0, "echo": 0.3, "prior_events": 0.5, "prior_exposure": 1.0},
    }

    def inputs(self, view: View) -> Array:
        """Return the events in each part of the window, less the post."""
        window = self.protocol.window
        parts = min(_INTERVALS, window)

        def counts(graphs: Graphs, queries: pl.DataFrame) -> Array:
            events = graphs.events
            cell = events.owner * parts + interval_of(events["time"], parts, window)
            counted = np.bincount(cell, events["counted"], len(graphs) * parts).reshape(-1, parts)
            return np.maximum(counted - np.eye(1, parts), 0)

        return view.stack(counts)

    def growth(self, inputs: Array, **parameters: float) -> Array:
        delay, tail, post, recency, scale, echo, prior_events, prior_exposure = map(parameters.__getitem__, self.start)
        edges = np.linspace(0, 1, inputs.shape[1] + 1)
        middles = (edges[1:] + edges[:-1]) / 2
        since = np.append(edges, self.protocol.horizon / self.protocol.window) - np.append(middles, 0)[:, None]
        spent = np.diff(-((1 + np.maximum(since, 0) / delay) ** -tail))  # [source, each part and then the future]
        recent = np.exp(recency * (middles - middles[-1]))
        reach = np.column_stack([spent[:, :-1] @ recent, spent[:, -1]])
        exposure, remaining = (inputs @ reach[:-1] + post * reach[-1]).T
        infectiousness = (inputs @ recent + prior_events) / (exposure + prior_exposure)
        return scale * infectiousness * remaining / (1 - echo / (1 + echo) * np.minimum(infectiousness, 1))
