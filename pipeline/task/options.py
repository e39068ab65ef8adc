"""What a user may ask of preparation, declared once for the command, the flows, schedule files and Python."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from cassubts.pipeline.task.protocol import Sampling, Split

_DATED = ("weibo", "paths", "events")


def _option(default: Any, help: str, *only: str, reader: bool = False) -> Any:
    """Declare an option. `only` lists the sources that take it; `reader` options reach `Protocol.reader`."""
    return field(default=default, metadata={"help": help, "only": only, "reader": reader})


def _for(source: str, default: Any, help: str) -> Any:
    return _option(default, help, source, reader=True)


@dataclass(frozen=True)
class PrepOptions:
    """Options as typed. None means the default of the source or of the named protocol."""

    source: str
    raw: list[Path] | None = _option(None, "A file or folder; repeat for more. Default: data/raw/SOURCE.")
    out: Path | None = _option(None, "The shard folder. Default: data/processed/SOURCE.")
    window: str | None = _option(None, "How long each cascade is observed, such as 2h, 5y or 3steps.")
    horizon: str | None = _option(None, "When growth is counted up to, from the post.")
    hours: str | None = _option(None, "Keep posts made in these local hours, such as 8-18; 0-24 keeps all.", *_DATED)
    min_observed: int | None = _option(None, "Fewest entries inside the window. Default: 10.")
    max_observed: int | None = _option(None, "Most entries inside the window. Default: no limit.")
    until: str | None = _option(None, "When the data ends; for dblp the last complete year. Default: inferred.")
    split: Split | None = _option(None, "How cascades go to train, val and test. Default: time.")
    seed: int = _option(0, "Seed of the random split and of simulation.")
    sampling: Sampling = _option("window", "How snapshots are cut from a cascade.")
    step: str | None = _option(None, "Length of a snapshot: a duration, or nodes for count. Default: 8 a window.")
    protocol: Literal["cassubts", "deephawkes", "casflow", "ctcp"] = _option("cassubts", "A published cohort.")
    posts: Path | None = _option(None, "A table of each post's text, photos and follower counts.")
    follows: Path | None = _option(None, "A table with the columns follower and followed.")
    later_edges: bool = _option(False, "Also store the edges after the window, apart from the inputs.")
    skip_bad_lines: bool = _option(False, "Drop and count malformed lines and clashing ids.")
    force: bool = _option(False, "Rebuild everything, even if nothing changed.")
    timezone: str | None = _option(None, "Zone of --hours and of dates that carry none. Default: UTC.", *_DATED[1:])

    time_unit: Literal["s", "m", "h", "d", "y", "steps"] = _for("paths", "s", "Unit of the time after each path.")

    silence: Literal["window", "horizon", "off"] = _for(
        "dblp", "window", "Where 3 years without a citation drop a paper. horizon selects on the label."
    )

    cascade_column: str = _for("events", "cascade", "The column that names the cascade.")
    user_column: str = _for("events", "user", "The column that names the user.")
    time_column: str = _for("events", "time", "The column that holds the time.")
    parent_column: str = _for("events", "parent", "The column that names the user who was reposted.")
    date_order: Literal["dmy", "mdy"] | None = _for("events", None, "How to read dates such as 01/02/2024.")

    nodes: int = _for("synthetic", 880, "Nodes in the network.")
    edges: int | None = _for("synthetic", None, "Edges in the network. Default: 1,992 for every 880 nodes.")
    cascades: int = _for("synthetic", 30_000, "Cascades to simulate, before the cohort is chosen.")
    spread: Literal["both", "ic", "lt"] = _for("synthetic", "both", "Independent cascade, linear threshold or both.")
    probability: float = _for("synthetic", 0.25, "Independent cascade: the chance that one edge passes it on.")
    threshold: float = _for("synthetic", 1.0, "Linear threshold: thresholds are uniform from 0 to this.")

    @property
    def raw_paths(self) -> list[Path]:
        given = [self.raw] if isinstance(self.raw, str | Path) else self.raw
        return [Path(path) for path in given or [Path("data", "raw", self.source)]]

    @property
    def out_path(self) -> Path:
        return Path(self.out or Path("data", "processed", self.source))
