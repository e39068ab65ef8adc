"""The rules that decide a shard folder's numbers. The manifest and every run record them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from cassubts.pipeline.task.durations import Clock, format_duration

Sampling = Literal["window", "cumulative", "count"]
Split = Literal["time", "random", "casflow", "ctcp"]
Target = Literal["log2(growth + 1)", "log2(max(growth, 1))"]

ALL_HOURS, SNAPSHOTS = (0, 24), 8
SIDE_COLUMNS = {"posts": "post_", "follows": "context_follow_"}
"""How the names begin of the columns that `--posts` and `--follows` add to the table of cascades."""


def usual_step(window: int, clock: Clock) -> float:
    return window / SNAPSHOTS if clock == "seconds" else 1


def option(default: Any, help: str, only: Iterable[str] = ()) -> Any:
    """Declare a dataclass field that commands offer as a flag. `only` lists the sources that take it, if not all do."""
    return field(default=default, metadata={"help": help, "only": tuple(only)})


@dataclass(frozen=True)
class Protocol:
    """Every setting, resolved. `window`, `horizon`, `end` and `step` are in ticks of `clock`."""

    source: str
    window: int
    """0 stands for any age."""
    horizon: int
    step: float
    """The length of a snapshot: ticks, or nodes under `count` sampling."""
    clock: Clock = "seconds"
    timezone: str = "UTC"
    name: str = "cassubts"
    hours: tuple[int, int] = ALL_HOURS
    min_observed: int = 10
    max_observed: int | None = None
    posted_before: int | None = None
    end: int | None = None
    """The first tick that the data does not cover, if `--until` stated it."""
    split: Split | Literal["file"] = "time"
    shares: tuple[int, int, int] = (70, 10, 20)
    seed: int = 0
    target: Target = "log2(growth + 1)"
    sampling: Sampling = "window"
    later_edges: bool = False
    skip_bad_lines: bool = False
    reader: dict[str, Any] = field(default_factory=dict)
    """The options that only this source takes."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "hours": tuple(fields["hours"]), "shares": tuple(fields["shares"])})

    @property
    def any_age(self) -> bool:
        return not self.window

    @property
    def of_papers(self) -> bool:
        return self.source == "dblp"

    def at(self, window: int) -> Self:
        """Return the protocol that asks at one age, with the usual snapshots."""
        return replace(
            self, window=window, step=self.step if self.sampling == "count" else usual_step(window, self.clock)
        )

    def duration(self, ticks: int) -> str:
        return format_duration(ticks, self.clock)

    def __str__(self) -> str:
        hours = "" if self.hours == ALL_HOURS else ", hours {}-{}".format(*self.hours)
        window = "any" if self.any_age else self.duration(self.window)
        split = "" if self.any_age else f", {self.split} split {'/'.join(map(str, self.shares))}"
        split = ", split from a file" if self.split == "file" else split
        return f"{self.source}: window {window}, horizon {self.duration(self.horizon)}{hours}{split}"
