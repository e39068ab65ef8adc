"""What a user may ask of the study, and the horizons and peak rule that this means on a shard folder's clock."""

import math
from dataclasses import dataclass

from cassubts.model.settings import option
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import DAY, HOUR, UNITS, YEAR, parse_duration, parse_durations
from cassubts.pipeline.task.protocol import Protocol

RUNGS = 8
INTERVALS = 73
"""The paper's horizon in hours. The peak rule compares with the mean, so it needs a like number of intervals."""
MOST_HORIZONS = 100
MOST_INTERVALS = 10_000
_ROUND_SECONDS = (YEAR, DAY, HOUR, 1800, 900, 300, 60, 1)


@dataclass(frozen=True)
class PeakRule:
    k: float
    w: int
    m: float
    interval: int
    """In ticks."""
    intervals: int
    """From the post to the horizon. The last may be short."""


@dataclass(frozen=True)
class StudyOptions:
    horizons: str | None = option(None, "Such as 75m,6h,24h. Default: 8, from just after the window to the horizon.")
    peak_k: float = option(4, "A peak is at least this many times the cascade's mean count per interval.")
    peak_w: int = option(2, "A peak is the highest within this many intervals on each side.")
    peak_m: float = option(10, "Adjacent peaks differ in height by more than this.")
    peak_interval: str | None = option(None, "Length of an interval. Default: about a 73rd of the horizon.")
    seed: int = option(0, "Seed of the trees and of the posts that the drift experiment holds out.")

    def __post_init__(self) -> None:
        for name, least in (("peak_k", 0), ("peak_w", 1), ("peak_m", -1), ("seed", 0)):
            if not least <= (value := getattr(self, name)) <= 2**32:
                raise InputError(f"--{name.replace('_', '-')} {value}: give a number from {least} to {2**32:,}.")

    def ladder(self, protocol: Protocol) -> list[int]:
        """Return the horizons in ticks, rising. By default the time past the window grows by a steady factor."""
        window, last = protocol.window, protocol.horizon
        if self.horizons is None:
            first = min(_first_step(protocol), last - window)
            leads = [first * ((last - window) / first) ** (rung / (RUNGS - 1)) for rung in range(1, RUNGS - 1)]
            between = [_rounded(window + lead, lead / 2, protocol) for lead in leads]
            return sorted({window + first, *(each for each in between if window + first < each < last), last})
        chosen = parse_durations(self.horizons, protocol.clock, "--horizons")
        if chosen[0] <= window or chosen[-1] > last or len(chosen) > MOST_HORIZONS:
            raise InputError(
                f"--horizons {self.horizons}: give up to {MOST_HORIZONS}, after the window "
                f"({protocol.duration(window)}) and no later than the shards' horizon ({protocol.duration(last)})."
            )
        return chosen

    def peak_rule(self, protocol: Protocol) -> PeakRule:
        shortest = math.ceil(protocol.horizon / MOST_INTERVALS)
        interval = _rounded(protocol.horizon / INTERVALS, protocol.horizon / INTERVALS / 3, protocol)
        if self.peak_interval is not None:
            interval = parse_duration(self.peak_interval, protocol.clock, "--peak-interval")
            if not shortest <= interval < protocol.horizon:
                raise InputError(
                    f"--peak-interval {self.peak_interval}: give at least {protocol.duration(shortest)}, "
                    f"and less than the horizon ({protocol.duration(protocol.horizon)})."
                )
        return PeakRule(self.peak_k, self.peak_w, self.peak_m, interval, math.ceil(protocol.horizon / interval))


def _first_step(protocol: Protocol) -> int:
    """The paper looks 15 minutes past a window of 60."""
    return _rounded(protocol.window / 4, protocol.window / 16, protocol) if protocol.clock == "seconds" else 1


def _rounded(ticks: float, coarsest: float, protocol: Protocol) -> int:
    """Round to the largest usual unit up to `coarsest`, but to none that is finer than the data's own."""
    units = _ROUND_SECONDS if protocol.clock == "seconds" else ()
    finest = UNITS[protocol.clock].get(protocol.reader.get("time_unit", ""), 1)
    unit = next((unit for unit in units if finest <= unit <= coarsest), finest)
    return max(round(ticks / unit), 1) * unit
