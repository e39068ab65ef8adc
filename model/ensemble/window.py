"""The inputs at one fixed window: the features of the whole graph, who took part, and how their cascades had fared."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import vstack

from cassubts.model.ensemble.incidence import Incidence, Vocabulary, incidence_of, mentions, vocabulary_of
from cassubts.model.ensemble.inputs import Inputs, Reading, fit_scaler, parts_of, scaled
from cassubts.model.ensemble.ledger import LONG_AGO, Ledger, key_of
from cassubts.model.features import Features, graph_features
from cassubts.model.features.matrix import Columns, FeatureMatrix
from cassubts.model.ridge import apply_ridge, fit_ridge
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View

_ROLES = ("poster", "reposter", "hub")
_SHRINKAGE = 2  # every user is taken to have this many more cascades, all of them average
_MOST_RECORDS = 1_000_000  # of a role


@dataclass(frozen=True)
class WindowReader:
    """Turns a view of fixed-window shards into `Inputs`."""

    features: Features
    vocabulary: Vocabulary
    first_post: int
    scaler: Array
    history: dict[str, Ledger]
    """For each role, a user's training cascades: 1, how far each beat its expected growth, its growth and its size."""

    @classmethod
    def fit(cls, view: View, growth: Array, history: bool, seed: int) -> tuple[Self, Inputs]:
        """Return the reader, and the inputs of these queries.

        Under a time split, a cascade enters history when it reaches the horizon. Any other split is hindsight: a
        forecast sees every training cascade, and a training cascade sees those before it in a random order.
        """
        protocol, posted = view.protocol, view.queries["posted"].to_numpy()
        chunks = view.chunks(users=True) if history else ()
        vocabulary = vocabulary_of(mentions(graphs, posted[places], protocol) for places, graphs in chunks)
        reader = cls(Features.fit(view), vocabulary, int(posted.min()), np.empty(0), {})
        table, incidence = reader._table(view)
        reader = replace(reader, scaler=fit_scaler(table))
        inputs = replace(scaled(table, reader.scaler, view.queries["age"].to_numpy()), incidence=incidence)

        surprise = growth - apply_ridge(fit_ridge(inputs.x, growth, ridge=30), inputs.x)
        outcomes = np.column_stack([np.ones(len(view)), surprise, growth - growth.mean(), inputs.activity[:, 0]])
        present = {role: matrix.sign() for role, matrix in incidence.items() if role in _ROLES}

        def known_from(times: Array) -> dict[str, Ledger]:
            ledgers = {}
            for role, matrix in present.items():
                owner, users = (each[-_MOST_RECORDS:] for each in matrix.nonzero())
                ledgers[role] = Ledger.of(key_of(users, times[owner]), outcomes[owner])
            return ledgers

        if _keeps_time(view):
            reader = replace(reader, history=known_from(posted - reader.first_post + protocol.horizon - 1))
            return reader, reader._recalled(inputs, reader._moments(view))
        order = np.random.default_rng(seed).permutation(len(view))
        whole = {role: always_known(matrix.T @ outcomes) for role, matrix in present.items()}
        return replace(reader, history=whole), replace(reader, history=known_from(order))._recalled(inputs, order)

    def read(self, *views: View) -> list[Reading]:
        return [Reading(parts_of(view), self._inputs) for view in views]

    def _inputs(self, view: View) -> Inputs:
        table, incidence = self._table(view)
        inputs = replace(scaled(table, self.scaler, view.queries["age"].to_numpy()), incidence=incidence)
        return self._recalled(inputs, self._moments(view))

    def for_process(self, inputs: Inputs, view: View) -> Inputs:
        """Return training inputs without the history, since the process gives each user an effect of its own.

        Under a time split it meets users only in the cascades that had finished by the last one's moment.
        """
        features, incidence = self.scaler.shape[1], inputs.incidence
        if _keeps_time(view):
            posted = view.queries["posted"].to_numpy()
            finished = posted[:, None] + view.protocol.horizon <= posted.max() + view.protocol.window
            incidence = {role: matrix.multiply(finished).tocsr() for role, matrix in incidence.items()}
        return replace(inputs, names=inputs.names[:features], x=inputs.x[:, :features], incidence=incidence)

    def _moments(self, view: View) -> Array:
        return view.queries["posted"].to_numpy() - self.first_post + view.protocol.window

    def _table(self, view: View) -> tuple[FeatureMatrix, Incidence]:
        protocol, posted = view.protocol, view.queries["posted"].to_numpy()
        side = self.features.side_table(view.queries)
        side = side.join(FeatureMatrix.of({"context.posted": posted - self.first_post}, len(view)))
        places, tables, parts = [], [], []
        for chosen, graphs in view.chunks(users=bool(self.vocabulary)):
            places.append(chosen)
            tables.append(graph_features(graphs, protocol.window))
            found = mentions(graphs, posted[chosen], protocol) if self.vocabulary else {}
            parts.append(incidence_of(found, self.vocabulary, len(chosen)))
        order = np.argsort(np.concatenate(places))
        table = FeatureMatrix(tables[0].names, np.concatenate([each.values for each in tables])[order])
        return table.join(side), {role: vstack([part[role] for part in parts], "csr")[order] for role in parts[0]}

    def _recalled(self, inputs: Inputs, moments: Array) -> Inputs:
        """Add five features a role: how well known its users were, in two ways, and their three shrunk means."""
        columns: Columns = {}
        for role, ledger in self.history.items():
            matrix = inputs.incidence[role]
            owner = np.repeat(np.arange(len(inputs)), np.diff(matrix.indptr))
            totals = ledger.totals(key_of(matrix.indices, moments[owner]), [2**32])
            count, *sums = totals[0, 1:].astype(np.float32)
            shrunk = [each / (count + _SHRINKAGE) for each in (count, *sums)]
            often, trust, *means = (
                np.bincount(owner, matrix.data**2 * each, len(inputs)) for each in (np.log1p(count), *shrunk)
            )
            values = often, trust, *(each / (trust + 0.05) for each in means)
            group, names = "poster" if role == "poster" else "users", ("often", "trust", "surprise", "growth", "size")
            columns |= {f"{group}.{role}_{name}": each for name, each in zip(names, values, strict=True)}
        table = FeatureMatrix(inputs.names, inputs.x).join(FeatureMatrix.of(columns, len(inputs)))
        return replace(inputs, names=table.names, x=table.values)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "features": self.features.to_json()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        vocabulary: dict[str, pl.DataFrame] = {group: ids.rechunk() for group, ids in state["vocabulary"].items()}
        history = {role: Ledger(*each) for role, each in state["history"].items()}
        return cls(Features.from_json(state["features"]), vocabulary, state["first_post"], state["scaler"], history)


def _keeps_time(view: View) -> bool:
    """Whether history is as of the moment: under a time split, unless every post has the same made-up time."""
    return view.protocol.split == "time" and view.queries["posted"].n_unique() > 1


def always_known(totals: Array) -> Ledger:
    """Return a ledger in which each user has one record, a row of `totals`, that every moment sees."""
    return Ledger.of(key_of(np.arange(len(totals)), LONG_AGO), totals.astype(np.float64))
