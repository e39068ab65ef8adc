"""What the stages of one preparation share."""

from dataclasses import dataclass, field
from pathlib import Path

from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.storage.cache import Cache
from cassubts.pipeline.storage.store import Store
from cassubts.pipeline.task.protocol import Protocol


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
    """The files of `--posts` and `--follows`, under those names, if given."""

    @property
    def scratch(self) -> Path:
        """A folder for temporary files, which workers can reach. It is emptied when the job ends."""
        return self.store.scratch
