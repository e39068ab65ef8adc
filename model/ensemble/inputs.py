"""What the trees and the process read of a cascade: the shared features, standardised, and its incidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import vstack

from cassubts.model.ensemble.incidence import Incidence, Vocabulary, incidence_of, mentions, vocabulary_of
from cassubts.model.features import Features, graph_features
from cassubts.model.ridge import fit_scale
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View

_ACTIVITY = ("dynamics.observed", "dynamics.after_50")
_SOFTENED_FROM = 4  # standard deviations


@dataclass(frozen=True)
class Inputs:
    views: Array
    """[cascades, views, features]: each cascade when its window closes, and then at any earlier cuts."""
    activity: Array
    """[cascades, 2]: the features for its size and for its recent size."""
    beyond: Array
    """[cascades, 2]: by how many doublings those two lie outside their training range, to which all are held."""
    incidence: Incidence

    def __len__(self) -> int:
        return len(self.views)

    @property
    def x(self) -> Array:
        return self.views[:, 0]

    def take(self, cascades: Array) -> "Inputs":
        incidence = {role: matrix[cascades] for role, matrix in self.incidence.items()}
        return Inputs(self.views[cascades], self.activity[cascades], self.beyond[cascades], incidence)


@dataclass(frozen=True)
class Reader:
    """Turns a view into `Inputs`. It is fitted on training cascades, and never sees a label."""

    features: Features
    vocabulary: Vocabulary
    first_post: int
    scaler: Array | None = None
    """[4, features]: the mean, the inverse of the standard deviation (0 for a constant), the least and the most."""

    @classmethod
    def fit(cls, view: View, history: bool, cuts: Sequence[int]) -> tuple[Self, Inputs]:
        """Return the reader, and the inputs of these queries."""
        posted = view.queries["posted"].to_numpy()
        chunks = view.chunks(users=True) if history else ()
        vocabulary = vocabulary_of(mentions(graphs, posted[places], view.protocol) for places, graphs in chunks)
        reader = cls(Features.fit(view), vocabulary, int(posted.min()))
        views, activity, incidence = reader._unscaled(view, cuts)
        x = views[:, 0]
        reader = replace(reader, scaler=np.array([*fit_scale(x, 1e-6).values(), x.min(0), x.max(0)], np.float32))
        return reader, reader._scaled(views, activity, incidence)

    def read(self, view: View) -> Inputs:
        return self._scaled(*self._unscaled(view, ()))

    def _unscaled(self, view: View, cuts: Sequence[int]) -> tuple[Array, list[int], Incidence]:
        protocol, posted = view.protocol, view.queries["posted"].to_numpy()
        side = self.features.side_table(view.queries).values
        side = np.column_stack([side, (posted - self.first_post).astype(np.float32)])
        places, views, parts = [], [], []
        for chosen, graphs in view.chunks(users=bool(self.vocabulary)):
            places.append(chosen)
            tables = [graph_features(graphs, window) for window in (protocol.window, *cuts)]
            views.append(np.stack([np.hstack([table.values, side[chosen]]) for table in tables], 1))
            found = mentions(graphs, posted[chosen], protocol) if self.vocabulary else {}
            parts.append(incidence_of(found, self.vocabulary, len(chosen)))
        order = np.argsort(np.concatenate(places))
        incidence = {role: vstack([part[role] for part in parts], "csr")[order] for role in parts[0]}
        return np.concatenate(views)[order], [tables[0].names.index(name) for name in _ACTIVITY], incidence

    def _scaled(self, views: Array, activity: list[int], incidence: Incidence) -> Inputs:
        assert self.scaler is not None
        mean, inverse, least, most = self.scaler
        held = np.clip(views[:, 0], least, most)
        beyond = views[:, 0, activity] - held[:, activity]
        views[:, 0] = held
        views = _SOFTENED_FROM * np.arcsinh((views - mean) * (inverse / _SOFTENED_FROM))
        return Inputs(views, views[:, 0, activity], beyond, incidence)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "features": self.features.to_json()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        vocabulary: dict[str, pl.DataFrame] = {group: ids.rechunk() for group, ids in state["vocabulary"].items()}
        return cls(Features.from_json(state["features"]), vocabulary, state["first_post"], state["scaler"])
