"""What a user may ask of a backtest, and the origins and ages that this means for some cascades."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cassubts.model.registry import by_model, model_names
from cassubts.model.report.folder import check_out
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import DAY, YEAR, format_moment, parse_durations, parse_until
from cassubts.pipeline.task.protocol import Protocol

if TYPE_CHECKING:
    from cassubts.pipeline.shards.cascades import Cascades

COMMAND = "cascade-backtest"
FORECASTS, RESULTS, REPORT = FILES = "forecasts.parquet", "results.csv", "report.html"
DEFAULT_MODELS = "ensemble", "xgboost", "hawkes", "szabo-huberman"
FEWEST_LABELS = 20
"""Cascades that must have reached their horizon by the first origin."""

_ROUND_SECONDS = [
    *(1, 2, 5, 10, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 30, 60, 120, 180, 360, 720)),
    *(DAY * days for days in (1, 2, 3, 7, 14, 30, 90, 180)),
    *(YEAR * years for years in (1, 2, 3, 5, 10)),
]


@dataclass(frozen=True)
class BacktestOptions:
    """Lists may also be given as text with commas."""

    out: str | Path | None = None
    models: Any = DEFAULT_MODELS
    origins: str | Sequence[Any] | None = None
    ages: str | Sequence[str] | None = None
    seed: int = 0
    epochs: int | None = None
    device: str = "auto"
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Changes to the default settings, by model."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", by_model(self.settings, model_names(self.models)))
        for training in self.trainings():
            training.check_choices()
        if self.out is not None:
            check_out(Path(self.out), COMMAND, FILES)

    def trainings(self) -> list[TrainOptions]:
        shared: dict[str, Any] = {"seed": self.seed, "epochs": self.epochs, "device": self.device}
        return [
            TrainOptions(name, settings={**self.settings.get(name, {})}, **shared) for name in model_names(self.models)
        ]

    def chosen_ages(self, cascades: Cascades) -> list[int]:
        """Return ticks, rising. By default, round ages near a 36th, a 12th and a third of the horizon."""
        protocol, least = cascades.protocol, cascades.resolution()
        if self.ages is None:
            shares = (1 / 36, 1 / 12, 1 / 3) if protocol.clock == "seconds" else (0.2, 0.4, 0.6)
            ages = sorted(
                {_round_lengths(max(round(share * protocol.horizon), least), protocol)[0] for share in shares}
            )
        else:
            ages = parse_durations(self.ages, protocol.clock, "--ages")
        if part := next((age for age in ages if age % least), None):
            raise InputError(
                f"--ages {protocol.duration(part)}: the events have no time of day, so that forecast would see the "
                "rest of its day. Give whole days."
            )
        if ages[-1] >= protocol.horizon:
            horizon = protocol.duration(protocol.horizon)
            raise InputError(f"--ages {protocol.duration(ages[-1])}: give ages under the shards' horizon, {horizon}.")
        return ages

    def chosen_origins(self, cascades: Cascades) -> list[int]:
        """Return ticks, rising, once it is sure that there are labels to learn from by the first."""
        protocol = cascades.protocol
        if self.origins is None:
            if origins := _usual_origins(cascades, protocol.horizon):
                return origins
            raise InputError(f"The data is too short to learn and then to forecast. {_remedy(cascades)}")
        given = self.origins if isinstance(self.origins, list | tuple) else str(self.origins).split(",")
        texts = [str(each) for each in given if str(each).strip()] or [""]
        origins = sorted({parse_until(text, protocol.clock, protocol.timezone, "--origins") for text in texts})
        if (labels := len(_closed_posts(cascades.until(origins[0]), protocol.horizon))) < FEWEST_LABELS:
            raise InputError(
                f"By the first origin, {origin_name(origins[0], protocol)}, only {labels} cascades had reached their "
                f"horizon, and a model needs {FEWEST_LABELS}. {_remedy(cascades)}"
            )
        return origins


def origin_name(origin: int, protocol: Protocol) -> str:
    """Return an origin as `--origins` takes it."""
    if protocol.clock != "seconds":
        return str(origin - 1)
    return format_moment(origin, "seconds", protocol.timezone)[:19].removesuffix(":00").removesuffix(" 00:00")


def _usual_origins(cascades: Cascades, horizon: int) -> list[int]:
    """Return round moments by which about 60% and 80% of the labelled cascades were posted.

    An origin is put off until a fifth of them have reached this horizon, and dropped if that leaves under a tenth.
    """
    protocol, posted = cascades.protocol, _closed_posts(cascades, horizon)
    if len(posted) < 2 * FEWEST_LABELS:
        return []
    origins = {posted[len(posted) * percent // 100] for percent in (60, 80)}
    if protocol.clock == "seconds":
        digits = 10 if (span := posted[-1] - posted[0]) > 30 * DAY else 13 if span > DAY // 2 else 16
        moments = (format_moment(origin, "seconds", protocol.timezone)[:digits] for origin in origins)
        origins = {parse_until(moment, "seconds", protocol.timezone) for moment in moments}
    learnable = posted[max(len(posted) // 5, FEWEST_LABELS - 1)] + horizon
    latest = posted[-max(len(posted) // 10, FEWEST_LABELS)] + 1
    return sorted({later for origin in origins if (later := max(origin, learnable)) <= latest})


def _closed_posts(cascades: Cascades, horizon: int) -> list[int]:
    """Return the rising post times of the cascades that were followed up to `horizon`."""
    return cascades.table["posted"].filter(cascades.table["followed"] >= horizon).to_list()


def _remedy(cascades: Cascades) -> str:
    protocol = cascades.protocol
    if origins := _usual_origins(cascades, protocol.horizon):
        return f"Give later origins, such as --origins '{','.join(origin_name(each, protocol) for each in origins)}'."
    return shorter_horizon(cascades)


def shorter_horizon(cascades: Cascades) -> str:
    """Say which horizon the data is long enough for, with room for a forward score."""
    protocol = cascades.protocol
    for horizon in _round_lengths(protocol.horizon - 1, protocol):
        if horizon > 1 and _usual_origins(cascades, horizon):
            return f"Prepare it again with --horizon {protocol.duration(horizon)}, which would do."
    return "No horizon would do: it needs more cascades, posted at different times."


def _round_lengths(most: int, protocol: Protocol) -> Sequence[int]:
    """Return the lengths of time that people would choose, falling from `most` ticks."""
    lengths = _ROUND_SECONDS if protocol.clock == "seconds" else [*range(1, 100), *range(100, 10_000, 100)]
    return [length for length in reversed(lengths) if length <= most]
