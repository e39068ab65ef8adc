"""What the stages of one preparation share."""

from dataclasses import dataclass, field
from pathlib import Path

from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.storage.cache import Cache
from cassubts.pipeline.storage.store import Store
from cassubts.pipeline.task.protocol import Protocol


@dataclass(frozen=True)
class Cutoff:
    """What will not be used, so that a reader may skip the work. It is free to yield everything all the same."""

    age: int | None = None
    """Events from this age on."""
    links_age: int | None = None
    """Links from this age on."""
    fewest: int = 0
    """Cascades with fewer events in the window, and unless this is 0, those with no label. Count them as dropped."""
    since: int | None = None
    """Events before this moment."""


@dataclass(frozen=True)
class Job:
    protocol: Protocol
    files: list[RawFile]
    store: Store
    cache: Cache
    runner: Runner
    release: str
    """Names the code that writes the shards. It belongs in every cache key."""
    labelled: bool = True
    """False when forecasting: every cascade is kept, and nothing after its window is stored."""
    side: dict[str, list[RawFile]] = field(default_factory=dict)
    """The files of `--posts`, `--follows` and `--split-file`, under those names, if given."""
    since: int | None = None

    @property
    def cutoff(self) -> Cutoff:
        protocol = self.protocol
        if protocol.any_age:
            return Cutoff(None, protocol.horizon if self.labelled else 0, since=self.since)
        if not self.labelled:
            return Cutoff(protocol.window, protocol.window, since=self.since)
        links_age = protocol.horizon if protocol.later_edges else protocol.window
        return Cutoff(protocol.horizon, links_age, protocol.min_observed)

    @property
    def scratch(self) -> Path:
        """A folder for temporary files, which workers can reach. It is emptied when the job ends."""
        return self.store.scratch
