"""What the members read of each query: its features, held to their training range and standardised."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from cassubts.model.ensemble.history import History
from cassubts.model.ensemble.history_features import history_features, looked_up
from cassubts.model.features import Features
from cassubts.model.features.matrix import FeatureMatrix
from cassubts.model.features.observed import Observed, observed_features
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.stages.runner import Runner, on_all_cores

if TYPE_CHECKING:
    from cassubts.model.ensemble.incidence import Incidence

SPAN = 6
_FEATURE_SET = 2  # stored with a run, whose weights mean nothing for other features
_ALL_CORES = Lock()  # so that two threads with one run do not undo each other's limit on BLAS
_ACTIVITY = {"size.observed", "pace.after_50", "dynamics.observed", "dynamics.after_50"}
_SOFTENED_FROM = 4  # standard deviations
_AT_ONCE, _FEWEST_FOR_A_CORE = 16_384, 1024  # queries


@dataclass(frozen=True)
class Inputs:
    names: tuple[str, ...]
    x: Array
    """[queries, names]."""
    ages: Array
    beyond: Array
    """[queries, 2]: by how many doublings its size and its recent size lie outside their training range."""
    incidence: Incidence = field(default_factory=dict)
    uncited: Inputs | None = None
    """For papers, the inputs that each would have had with no citation."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def activity(self) -> Array:
        return self.x[:, _activity(self.names)]

    def take(self, places: Array) -> Inputs:
        incidence = {role: matrix[places] for role, matrix in self.incidence.items()}
        return Inputs(self.names, self.x[places], self.ages[places], self.beyond[places], incidence)

    def where(self, kept: Array, other: Inputs) -> Inputs:
        x, beyond = (np.where(kept[:, None], *pair) for pair in ((self.x, other.x), (self.beyond, other.beyond)))
        return replace(self, x=x, beyond=beyond)

    def spans(self, ends: Array, horizon: int) -> Array:
        """Describe the time from each query's moment to each of its `ends`, as [queries, ends, SPAN]."""
        ahead, ages = ends - self.ages[:, None], self.ages[:, None]
        ratios = ahead / ends, 1 - np.sqrt(ages / ends), ahead / (horizon - ages), ahead / (ahead + horizon / 16)
        return np.stack([np.log2(ahead), np.log2(np.log2(ends / ages)), *ratios], -1, dtype=np.float32)


def fit_scaler(table: FeatureMatrix, tail: float = 0) -> Array:
    """Return [4, features]: the mean, the inverse of the standard deviation (0 for a constant), the least and the most.

    The range leaves out `tail` of the queries at either end, except for the two sizes.
    """
    sample, sizes = table.values[:: 1 + len(table.values) // 20_000], _activity(table.names)
    least, most = np.quantile(sample, [tail, 1 - tail], 0)
    least[sizes], most[sizes] = table.values[:, sizes].min(0), table.values[:, sizes].max(0)
    held = sample.clip(least, most)
    spread = held.std(0)
    return np.array([held.mean(0), (spread > 1e-5) / np.maximum(spread, 0.02), least, most], np.float32)


def scaled(table: FeatureMatrix, scaler: Array, ages: Array) -> Inputs:
    """A value that is not known is taken to be the mean."""
    mean, inverse, least, most = scaler
    held, sizes = np.clip(table.values, least, most), _activity(table.names)
    x = _SOFTENED_FROM * np.arcsinh((held - mean) * (inverse / _SOFTENED_FROM))
    x[np.isnan(x)] = 0
    return Inputs(table.names, np.ascontiguousarray(x), ages, table.values[:, sizes] - held[:, sizes])


def parts_of(view: View) -> list[View]:
    """Split queries into parts that bound the memory, and that give each core one."""
    count = max(-(-len(view) // _AT_ONCE), min(len(view) // _FEWEST_FOR_A_CORE, Runner.workers))
    return [view] if count < 2 else [*map(view.take, np.array_split(np.arange(len(view)), count))]


def _for_each[T](work: Callable[[View], T], parts: list[View]) -> list[T]:
    """Work on all cores. BLAS gets no threads of its own to compete with them."""
    if len(parts) == 1:
        return [work(parts[0])]
    with _ALL_CORES, threadpool_limits(1, "blas"):
        return on_all_cores(work, parts)


@dataclass(frozen=True)
class Reading:
    """The parts of a view, whose inputs are made as they are used."""

    parts: list[View]
    inputs: Callable[[View], Inputs]

    def map[T](self, use: Callable[[Inputs, View], T]) -> list[T]:
        return _for_each(lambda part: use(self.inputs(part), part), self.parts)


@dataclass(frozen=True)
class AnyAgeReader:
    """Turns a view of any-age shards into `Inputs`."""

    features: Features
    history: History | None
    scaler: Array

    @classmethod
    def fit(cls, view: View, history: History | None) -> tuple[Self, Inputs]:
        """Return the reader, and the inputs of these queries."""
        reader = cls(Features.fit(view.take(np.unique(view.rows, return_index=True)[1])), history, np.empty(0))
        parts = on_all_cores(lambda part: reader._table(part, Observed.of(part)), parts_of(view))
        table = FeatureMatrix(parts[0].names, np.concatenate([part.values for part in parts]))
        scaler = fit_scaler(table, tail=0.001)
        return replace(reader, scaler=scaler), scaled(table, scaler, view.queries["age"].to_numpy())

    def read(self, *views: View) -> list[Reading]:
        """History is first brought up to the moments of the first view, which has any others in its past."""
        cascades, groups, reader = views[0].cascades, [*map(parts_of, views)], self
        assert cascades is not None
        kept = None if sum(map(len, views)) <= 2 * _AT_ONCE else 0  # both passes share events, unless they are too many
        observe = lru_cache(kept)(Observed.of)
        if self.history and self.history.lags(cascades):
            users = _for_each(lambda part: looked_up(observe(part)), [*chain(*groups)])
            reader = replace(self, history=self.history.extended(cascades, users))
        return [Reading(parts, lambda part: reader._inputs(part, observe(part))) for parts in groups]

    def _inputs(self, view: View, observed: Observed) -> Inputs:
        inputs = scaled(self._table(view, observed), self.scaler, observed.ages)
        if view.protocol.of_papers:
            return replace(inputs, uncited=scaled(self._table(view, observed.posts_only()), self.scaler, observed.ages))
        return inputs

    def _table(self, view: View, observed: Observed) -> FeatureMatrix:
        columns = observed_features(observed, view.queries, view.protocol.horizon)
        columns |= history_features(self.history, observed, view) if self.history else {}
        _, first, cascade = np.unique(view.rows, return_index=True, return_inverse=True)
        side = self.features.side_table(view.queries[first])
        return FeatureMatrix.of(columns, len(view)).join(FeatureMatrix(side.names, side.values[cascade]))

    def state(self) -> dict[str, Any]:
        return {
            "feature_set": _FEATURE_SET,
            "features": self.features.to_json(),
            "history": self.history and self.history.state(),
            "scaler": self.scaler,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if state.get("feature_set") != _FEATURE_SET:
            raise InputError("This run learned from other features than this version makes: train it again.")
        history = state["history"] and History.from_state(state["history"])
        return cls(Features.from_json(state["features"]), history, state["scaler"])


def _activity(names: tuple[str, ...]) -> list[int]:
    return [place for place, name in enumerate(names) if name in _ACTIVITY]
