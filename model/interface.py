"""What every model offers. Growth is on the log scale of the protocol's target throughout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from cassubts.model.settings import Settings
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.task.protocol import Protocol

Progress = Callable[[str, float], None]
"""Hears what is being done, and the share of it that is done."""


@dataclass
class Fitting:
    """The circumstances of one training."""

    seed: int = 0
    progress: Progress = lambda what, share: None
    keep_interrupted: bool = False
    """Whether Ctrl-C ends training at the best epoch so far. If not, it is raised."""
    interrupted: bool = False
    """Set by the trainer once that has happened."""


class Outlook(NamedTuple):
    """Growth up to some moments, with its range. Each is [cascades, moments]."""

    predicted: Array
    low: Array
    high: Array


class Model(ABC):
    """A forecaster. All that it learns goes in `fitted`, which a run folder saves and restores.

    fitted: numpy arrays, polars frames and JSON values, in dicts (with text keys) and lists of any depth.
    facts:  JSON values about the training, for `metrics.json`.
    """

    defaults: ClassVar[Settings] = Settings()
    gives_ranges: ClassVar[bool] = False
    """Whether it has an `outlook`."""

    def __init__(self, settings: Any, protocol: Protocol, device: str = "auto") -> None:
        self.settings, self.protocol, self.device = settings, protocol, device
        self.fitted: dict[str, Any] = {}
        self.facts: dict[str, Any] = {}

    @abstractmethod
    def fit(self, shards: Shards, fitting: Fitting) -> None:
        """Learn from `train`, and make any choice on `val`."""

    @abstractmethod
    def predict(self, shards: Shards, rows: Array) -> Array:
        """Return the log growth of these rows, which rise. The shards may have no `growth` or `split`."""

    def outlook(self, shards: Shards, rows: Array, level: float, at: Sequence[int]) -> Outlook:
        """Return the log growth up to each of `at`, and a range that holds it with probability `level`.

        `at` is in ticks since the post: rising, after the window, and ending with the horizon.
        """
        raise NotImplementedError

    @property
    def needs(self) -> Sequence[str]:
        """Which of `posts` and `follows` the fitted model cannot forecast without."""
        return ()
