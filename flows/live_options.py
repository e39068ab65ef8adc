"""What a user may ask of a forecast job."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cassubts.flows.forecast_options import ForecastOptions
from cassubts.model.devices import check_device
from cassubts.model.report.folder import check_out
from cassubts.model.run_folder import Record
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import DAY, parse_duration
from cassubts.pipeline.task.protocol import Protocol

KEEP = 90 * DAY


@dataclass(frozen=True)
class LiveOptions:
    """The keys of a job's `forecast` table."""

    COMMAND: ClassVar = "cascade-schedule"
    FILES: ClassVar = ("latest.csv", "latest.html")

    run: Path
    raw: list[Path]
    out: Path
    over: int | list[int] | None = None
    alert: float | None = None
    keep: str | None = None
    max_silence: str | None = None
    posts: Path | None = None
    follows: Path | None = None
    skip_bad_lines: bool = False
    device: str = "auto"
    model: str = ""

    @property
    def sizes(self) -> list[int]:
        return [self.over] if isinstance(self.over, int) else self.over or []

    @property
    def reading(self) -> dict[str, Any]:
        """The options that `forecast` and `score` share."""
        return {name: getattr(self, name) for name in ("posts", "follows", "skip_bad_lines")}

    def patience(self) -> int | None:
        """Return for how many seconds the feed may be silent, if that is stated."""
        return None if self.max_silence is None else parse_duration(self.max_silence, "seconds", "max-silence")

    def folders(self, work: str) -> dict[str, Any]:
        return {"out": self.out / work, "cache": self.out / "cache" / work}

    def kept(self, protocol: Protocol) -> int:
        """Return for how many ticks forecasts stay in the archive."""
        if self.keep is None:
            return max(KEEP if protocol.clock == "seconds" else 0, 3 * protocol.horizon)
        if (keep := parse_duration(self.keep, protocol.clock, "keep")) <= protocol.horizon:
            horizon = protocol.duration(protocol.horizon)
            raise InputError(f"keep {self.keep}: give more than the horizon, {horizon}, or nothing is ever scored.")
        return keep

    def check(self, record: Record) -> None:
        """`record` is that of the run, or of the one that is to be trained."""
        if self.alert is not None and not (self.sizes and 0 < self.alert < 1):
            raise InputError(
                "alert is a chance between 0 and 1 of passing over: give both, as in over = 1000, alert = 0.5."
            )
        if any(self.out.resolve().is_relative_to(path.resolve()) for path in (*self.raw, self.run)):
            raise InputError(f"{self.out} is inside raw or run: give forecasts a folder of their own.")
        protocol, _ = ForecastOptions.given(self.raw, over=self.sizes, **self.reading).check(record)
        self.kept(protocol)
        self.patience()
        check_device(self.device)
        check_out(self.out, self.COMMAND, self.FILES)
