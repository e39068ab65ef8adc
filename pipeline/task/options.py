"""What a user may ask of preparation, declared once for the command, the flows, schedule files and Python."""

from dataclasses import dataclass, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cassubts.pipeline.raw.files import is_frame
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.task.protocol import Sampling, Split, option

_DATED = [name for name, source in SOURCES.items() if source.clock == "seconds"]
_ZONELESS = [name for name in _DATED if SOURCES[name].timezone == "UTC"]


@dataclass(frozen=True)
class _SharedOptions:
    """Options as typed. None means the default of the source or of the named protocol."""

    source: str
    raw: list[Path] | None = option(None, "A file or folder; repeat for more. Default: data/raw/SOURCE.")
    out: Path | None = option(None, "The shard folder. Default: data/processed/SOURCE.")
    window: str | None = option(None, "How long each cascade is observed, such as 2h, 5y or 3steps; or any.")
    horizon: str | None = option(None, "When growth is counted up to, from the post.")
    hours: str | None = option(None, "Keep posts made in these local hours, such as 8-18; 0-24 keeps all.", _DATED)
    min_observed: int | None = option(None, "Fewest events observed. Default: 10, or 1 for --window any.")
    max_observed: int | None = option(None, "Most events observed. Default: no limit.")
    until: str | None = option(None, "When the data ends, or now; for dblp the last whole year. Default: inferred.")
    split: Split | None = option(None, "How cascades go to train, val and test. Default: time.")
    split_file: Path | None = option(None, "A table of cascade_id and split, in place of --split.")
    shares: str | None = option(None, "Percentages of train, val and test. Default: 70/10/20.")
    target: Literal["plus-one", "floor"] | None = option(
        None, "What models learn: log2(growth + 1), the default, or log2(max(growth, 1))."
    )
    seed: int = option(0, "Seed of the random split and of simulation.")
    sampling: Sampling = option("window", "How snapshots are cut from a cascade.")
    step: str | None = option(None, "Length of a snapshot: a duration, or nodes for count. Default: 8 a window.")
    protocol: Literal["cassubts", "deephawkes", "casflow", "ctcp"] = option("cassubts", "A published cohort.")
    posts: Path | None = option(None, "A table of each post's text, photos and follower counts.")
    follows: Path | None = option(None, "A table with the columns follower and followed.")
    later_edges: bool = option(False, "Also store the edges after the window, apart from the inputs.")
    skip_bad_lines: bool = option(False, "Drop and count malformed lines and clashing ids.")
    force: bool = option(False, "Rebuild everything, even if nothing changed.")
    timezone: str | None = option(None, "Zone of --hours and of dates that carry none. Default: UTC.", _ZONELESS)

    @property
    def raw_paths(self) -> list[Any]:
        return listed(self.raw) or [Path("data", "raw", self.source)]

    @property
    def out_path(self) -> Path:
        return Path(self.out or Path("data", "processed", self.source))


def listed(raw: Any) -> list[Any]:
    """Return one input or several as a list of paths and data frames."""
    several = [] if raw is None else [raw] if isinstance(raw, str | Path) or is_frame(raw) else raw
    return [each if is_frame(each) else Path(each) for each in several]


def _own_options() -> list[tuple[str, Any, Any]]:
    """Return each source's own options as fields, with the sources that take them."""
    declared = {each.name: each for source in SOURCES.values() for each in fields(source.options)}
    takers = {name: [key for key in SOURCES if hasattr(SOURCES[key].options, name)] for name in declared}
    return [
        (name, each.type, option(each.default, each.metadata["help"], takers[name])) for name, each in declared.items()
    ]


if TYPE_CHECKING:
    PrepOptions = _SharedOptions
else:
    PrepOptions = make_dataclass("PrepOptions", _own_options(), bases=(_SharedOptions,), frozen=True)
    PrepOptions.__module__, PrepOptions.__doc__ = __name__, _SharedOptions.__doc__
