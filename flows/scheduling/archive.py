"""A job's past forecasts: a Parquet file each, named by the data's moment in ticks and by the run."""

import re
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import polars as pl

from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.outputs import replace_file
from cassubts.pipeline.task.durations import DAY, HOUR

_NAME = re.compile(r"(-?\d+)-\w+\.parquet")
_WAITS, _FEW = 500, 10


@dataclass(frozen=True)
class Archive:
    folder: Path

    def files(self) -> list[tuple[int, Path]]:
        """Return each file with its moment, the earliest first."""
        names = ((_NAME.fullmatch(path.name), path) for path in self.folder.glob("*"))
        return sorted((int(name[1]), path) for name, path in names if name)

    def add(self, table: pl.DataFrame, moment: int, run: str) -> None:
        """The first forecast as of a moment stays, since that is the one that people saw."""
        if not (path := self.folder / f"{moment}-{run}.parquet").exists():
            replace_file(path, to_parquet(table))

    def drop_before(self, moment: int) -> None:
        for made, path in self.files():
            if made < moment:
                path.unlink()

    def sample(self, span: int, most: int) -> list[Path]:
        """Return the files of the latest `span` ticks, thinned evenly to at most so many."""
        files = self.files()
        recent = [path for moment, path in files if moment >= files[-1][0] - span]
        return recent[:: -(-len(recent) // most) or 1]

    def silence(self, allowed: int | None) -> float | None:
        """Return for how many seconds no newer data has come, if that is longer than allowed.

        By default that is three times the longest recent wait and at least an hour, or two days until waits are known.
        """
        arrived: dict[int, float] = {}
        for moment, path in self.files()[-_WAITS:]:
            arrived[moment] = min(path.stat().st_mtime, arrived.get(moment, time.time()))
        waits = [later - earlier for earlier, later in pairwise(sorted(arrived.values()))]
        usual = max(3 * max(waits, default=0), HOUR if len(waits) >= _FEW else 2 * DAY)
        silent = time.time() - max(arrived.values(), default=time.time())
        return silent if silent > (allowed or usual) else None
