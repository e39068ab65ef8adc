"""The sources. Each is a line here, with any options of its own, and a module whose `captures(job)` reads it.

Nothing heavy is imported here, so that a command's help is quick.
"""

from dataclasses import dataclass, field
from typing import Literal

from cassubts.pipeline.task.durations import Clock
from cassubts.pipeline.task.protocol import ALL_HOURS, option


@dataclass(frozen=True)
class Options:
    """A source's own options extend this. They become flags and keywords, and reach it in `protocol.reader`.

    Two sources share an option by sharing the class that declares it.
    """


@dataclass(frozen=True)
class FileOptions(Options):
    encoding: str | None = option(None, "Encoding of text that is not UTF-8, such as cp1252, gbk or utf-16.")
    post_features: str | None = option(None, "Further columns of --posts to learn from, such as topic,length.")


@dataclass(frozen=True)
class TimeOptions(FileOptions):
    time_unit: Literal["ns", "us", "ms", "s", "m", "h", "d", "y", "steps"] | None = option(
        None, "Unit of numeric times. Default: seconds in path lines, and epoch times of any unit in a table."
    )


@dataclass(frozen=True)
class CitationOptions(FileOptions):
    silence: Literal["window", "horizon", "off"] = option(
        "window", "Drop a paper that is not cited for 3 years within this span. horizon leaks the label."
    )


@dataclass(frozen=True)
class EventOptions(TimeOptions):
    cascade_column: str = option("cascade", "The column of cascade ids. Given a,b, each file uses the first it has.")
    user_column: str = option("user", "The column that names the user.")
    time_column: str = option("time", "The column that holds the time.")
    parent_column: str = option("parent", "The column that names the message, or the user, that was reposted.")
    id_column: str = option("id", "The column that holds each row's own message id.")
    columns: str | None = option(None, "The names of the columns, as a,b,c, for a file with no header.")
    offsets: bool = option(False, "Read numeric times as the time since the post, in --time-unit.")
    date_order: Literal["dmy", "mdy"] | None = option(None, "How to read dates such as 01/02/2024.")


@dataclass(frozen=True)
class SimulationOptions(Options):
    nodes: int = option(880, "Nodes in the network.")
    edges: int | None = option(None, "Edges in the network. Default: 1,992 for every 880 nodes.")
    cascades: int = option(30_000, "Cascades to simulate, before the cohort is chosen.")
    spread: Literal["both", "ic", "lt"] = option("both", "Independent cascade, linear threshold or both.")
    probability: float = option(0.25, "Independent cascade: the chance that one edge passes it on.")
    threshold: float = option(1.0, "Linear threshold: thresholds are uniform from 0 to this.")


@dataclass(frozen=True)
class Source:
    reader: str
    """The module, in this package."""
    summary: str
    expects: str | None
    """What to tell a user who has no input. None if the source needs none."""
    options: type[Options] = Options
    window: str | None = None
    horizon: str | None = None
    clock: Clock = "seconds"
    timezone: str = "UTC"
    hours: tuple[int, int] = ALL_HOURS
    fixed: dict[str, str] = field(default_factory=dict)
    """Options of its reader that are not the user's to choose."""


_WEIBO = "dataset_weibo.txt, the 2016 Weibo dump that https://github.com/CaoQi92/DeepHawkes links to"
_DBLP = "a DBLP citation dump from https://www.aminer.org/citation, or SNAP's edge list with its file of dates"
_PATHS = "path lines, such as the Twitter or APS dataset.txt that https://github.com/Xovee/casflow links to"
_EVENTS = "a table (CSV, Parquet, JSON lines or .xlsx) with the columns cascade, user, time and, if you have it, parent"

SOURCES = {
    "weibo": Source(
        "paths", "Weibo path lines.", _WEIBO, FileOptions, "1h", "24h", "seconds", "Asia/Shanghai", (8, 18)
    ),
    "dblp": Source(
        "dblp",
        "Citation dumps from AMiner, OpenAlex, Semantic Scholar and others.",
        _DBLP,
        CitationOptions,
        "5y",
        "8y",
        "years",
    ),
    "synthetic": Source("synthetic", "Simulated spread.", None, SimulationOptions, "3steps", "4steps", "steps"),
    "twitter": Source(
        "paths", "CasFlow's Twitter hashtags.", _PATHS, FileOptions, "1d", "15d", "seconds", "Asia/Shanghai"
    ),
    "aps": Source("paths", "CasFlow's APS citations.", _PATHS, FileOptions, "1095d", "7305d", fixed={"time_unit": "d"}),
    "paths": Source("paths", "Other path or sequence lines, such as CasFlow's and MS-HGAT's.", _PATHS, TimeOptions),
    "events": Source("events", "Your own table of events.", _EVENTS, EventOptions),
}
