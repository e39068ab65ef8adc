"""What every model offers. Growth is on the log scale of the protocol's target throughout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cassubts.model.settings import Settings
from cassubts.model.target import to_log
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import Labels, View
from cassubts.pipeline.stages.runner import Progress, on_all_cores, silent
from cassubts.pipeline.task.protocol import Protocol


@dataclass
class Fitting:
    """The circumstances of one training."""

    seed: int = 0
    progress: Progress = silent
    keep_interrupted: bool = False
    """Whether Ctrl-C ends training at the best epoch so far. If not, it is raised."""
    interrupted: bool = False
    """Set by the trainer once that has happened."""
    checkpoint: dict[str, Any] | None = None
    """The trainer's state after its last whole epoch: where to resume, and with `keep_interrupted`, kept up to date."""


class Forecast(NamedTuple):
    """The log growth of each query, from its moment up to each horizon."""

    mean: Array
    """[queries, horizons]."""
    quantiles: Callable[[Sequence[float]], Array] | None = None
    """From levels between 0 and 1 to [queries, horizons, levels], if the model gives a distribution."""
    above: Callable[[Array], Array] | None = None
    """From a count for each query to the chance that its growth up to the last horizon passes that count."""
    moves: Callable[[], dict[str, Array]] | None = None
    """Returns how far each of some things, named in a user's words, moved each query's last `mean`."""

    @classmethod
    def concat(cls, parts: Sequence[Any]) -> Self:
        """Join the forecasts that one model made for successive queries."""

        def quantiles(levels: Sequence[float]) -> Array:
            return np.concatenate(on_all_cores(lambda part: part.quantiles(levels), parts))

        def above(counts: Array) -> Array:
            pieces = np.split(counts, np.cumsum([len(part.mean) for part in parts[:-1]]))
            return np.concatenate([part.above(piece) for part, piece in zip(parts, pieces, strict=True)])

        def moves() -> dict[str, Array]:
            found = [part.moves() for part in parts]
            return {name: np.concatenate([each[name] for each in found]) for name in found[0]}

        first, mean = parts[0], np.concatenate([part.mean for part in parts])
        return cls(mean, first.quantiles and quantiles, first.above and above, first.moves and moves)


class Model(ABC):
    """A forecaster. All that it learns goes in `fitted`, which a run folder saves and restores.

    fitted: numpy arrays, polars frames and JSON values, in dicts (with text keys) and lists of any depth.
    facts:  JSON values about the training, for `metrics.json`.
    """

    defaults: ClassVar[Settings] = Settings()
    gives_ranges: ClassVar[bool] = False
    """Whether its forecasts have quantiles, and can end before the protocol's horizon."""
    any_age: ClassVar[bool] = False
    """Whether it can be fitted on any-age shards: on queries of every age, with labels that may stop short."""

    def __init__(self, settings: Any, protocol: Protocol, device: str = "auto") -> None:
        self.settings, self.protocol, self.device = settings, protocol, device
        self.fitted: dict[str, Any] = {}
        self.facts: dict[str, Any] = {}

    @abstractmethod
    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        """Learn from the queries in `labels.train`, and make any choice on those in `labels.val`."""

    @abstractmethod
    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        """Forecast one or more queries, and change nothing: several threads may call this at once.

        `horizons` are rising ticks since the post. The last is the protocol's, and without `gives_ranges` the only one.
        """

    def restore(self, fitted: dict[str, Any]) -> Self:
        """Take up what an earlier fit learned. Extend this to rebuild objects from it, such as a network."""
        self.fitted = fitted
        return self

    def log(self, growth: Array) -> Array:
        """Return counts on the scale that the model learns."""
        return to_log(growth, self.protocol.target)

    @property
    def needs(self) -> Sequence[str]:
        """Which of `posts` and `follows` the fitted model cannot forecast without."""
        return ()
