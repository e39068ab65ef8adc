"""The sources. Each is a line here and a reader module, whose `captures(job)` gives its events."""

from dataclasses import dataclass

from cassubts.pipeline.task.durations import DAY, Clock
from cassubts.pipeline.task.protocol import ALL_HOURS


@dataclass(frozen=True)
class Source:
    reader: str
    """The module, in this package."""
    summary: str
    expects: str | None
    """What to tell a user who has no input. None if the source needs none."""
    window: str | None = None
    horizon: str | None = None
    clock: Clock = "seconds"
    timezone: str = "UTC"
    hours: tuple[int, int] = ALL_HOURS
    followed: int | None = None
    """How long the usual dump follows a post. A longer horizon needs input with a later entry."""


_WEIBO = "dataset_weibo.txt, the 2016 Weibo dump that https://github.com/CaoQi92/DeepHawkes links to"
_DBLP = "a DBLP citation dump from https://www.aminer.org/citation, or SNAP's edge list with its file of dates"
_PATHS = "path lines, such as the Twitter or APS dataset.txt that https://github.com/Xovee/casflow links to"
_EVENTS = "a CSV, TSV or Parquet table with the columns cascade, user, time and, if you have it, parent"

SOURCES = {
    "weibo": Source("paths", "Weibo path lines.", _WEIBO, "1h", "24h", "seconds", "Asia/Shanghai", (8, 18), DAY),
    "dblp": Source("dblp", "Citation dumps from AMiner or SNAP.", _DBLP, "5y", "8y", "years"),
    "synthetic": Source("synthetic", "Simulated spread on a scale-free network.", None, "3steps", "4steps", "steps"),
    "paths": Source("paths", "Other path lines, such as CasFlow's Twitter and APS.", _PATHS),
    "events": Source("events", "Your own table of events.", _EVENTS),
}
