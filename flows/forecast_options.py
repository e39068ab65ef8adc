"""What a user may ask of a forecast, checked against the run's record before anything heavy is imported."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from cassubts.model.run_folder import Record
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.storage.outputs import check_writable
from cassubts.pipeline.task.durations import parse_durations, parse_until
from cassubts.pipeline.task.options import PrepOptions, listed
from cassubts.pipeline.task.protocol import Protocol
from cassubts.pipeline.task.resolve import check_fields, check_timezone

_PLACES = {"out", "posts", "follows", "plot", "cache"}
TABLES, PICTURES = (".csv", ".parquet"), (".png", ".svg", ".pdf")

_WRITTEN = {"timezone", *(each.name for source in ("paths", "events") for each in fields(SOURCES[source].options))}
_WRITTEN -= {"post_features"}
READER_OPTIONS = [option for option in fields(PrepOptions) if option.name in _WRITTEN]
"""The options of `cascade-prep` that say how a file is written, and so may differ for a new file."""

CREATOR = "cassubts cascade-predict"
"""What a picture of ours names as its maker."""
_OUR_COLUMN = re.compile(
    r"cascade_id|as_of|age|run|observed|total|why|note|title|over_\d+|(predicted|low|high)(_\d+(y|d|h|m|s|steps))?"
)


@dataclass(frozen=True)
class ForecastOptions:
    raw: Sequence[Any]
    out: Path | None = None
    until: str | None = None
    skip_bad_lines: bool = False
    posts: Any = None
    follows: Any = None
    level: float | None = None
    at: str | Sequence[str] | None = None
    over: Sequence[int] = ()
    explain: bool = False
    plot: Path | None = None
    cache: Path | None = None
    reader: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def given(cls, raw: Any, **options: Any) -> ForecastOptions:
        """Take the options as keywords, where None means the default and a path may be text."""
        options = {name: value for name, value in options.items() if value is not None}
        options |= {name: listed(options[name])[0] for name in options.keys() & _PLACES}
        options["over"] = _thresholds(options.get("over", ()))
        reader = {option.name: options.pop(option.name) for option in READER_OPTIONS if option.name in options}
        return cls(listed(raw), **options, reader=reader)

    def check(self, record: Record) -> tuple[Protocol, list[int]]:
        """Return the rules by which to read the input, and the moments of `at` in ticks; or say what is wrong."""
        for path in self.raw:
            if isinstance(path, Path) and not path.exists():
                raise InputError(f"--raw {path}: there is no such file or folder.")
        for flag, target, endings in (("--out", self.out, TABLES), ("--plot", self.plot, PICTURES)):
            if target is not None and target.suffix.lower() not in endings:
                raise InputError(f"{flag} {target}: give a name that ends in {' or '.join(endings)}.")
            if target is not None:
                check_writable(Path(os.path.realpath(target)).parent, f"{flag} {target}")
        for name in record["needs"]:
            if getattr(self, name) is None:
                raise InputError(f"This run was trained with --{name}, and its model uses them: give --{name} too.")
        for name in ("level", "at", "over", "explain", "plot"):
            if getattr(self, name) not in (None, False, ()) and not record["gives_ranges"]:
                raise InputError(
                    f"--{name} needs a model with ranges and growth curves, and this run is {record['model']}: "
                    "train with --model ensemble."
                )
        if self.level is not None and not 0 < self.level < 1:
            raise InputError(f"--level {self.level:g}: give a share between 0 and 1, such as 0.9.")
        trained = Protocol.from_json(record["protocol"])
        return self._protocol(trained), self._moments(trained)

    def outputs(self) -> list[Path]:
        """Return the files to be written, once it is sure that none would replace anything of the user's."""
        outputs = {flag: path for flag, path in (("--out", self.out), ("--plot", self.plot)) if path}
        given = [path for path in (*self.raw, self.posts, self.follows) if isinstance(path, Path)]
        for flag, path in outputs.items():
            if path.exists() and any(each.exists() and path.samefile(each) for each in given):
                raise InputError(f"{flag} {path} is also an input, and would be lost: give another {flag}.")
            if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or _is_ours(path))):
                raise InputError(
                    f"{path} exists and is not from cascade-predict, so it is left alone: give another {flag}."
                )
        return list(outputs.values())

    def _protocol(self, trained: Protocol) -> Protocol:
        reader = asdict(SOURCES[trained.source].options()) | trained.reader  # an older run may lack some
        if self.reader:
            unit = self.reader.get("time_unit")
            if unit and trained.source == "paths" and (unit == "steps") != (trained.clock == "steps"):
                raise InputError(f"--time-unit {unit}: this run counts in {trained.clock}, so its input must too.")
            check_fields(PrepOptions(trained.source, **self.reader))
            reader |= self.reader
        zone = check_timezone(reader.pop("timezone", trained.timezone))
        end = None if self.until is None else parse_until(self.until, trained.clock, zone)
        reading: dict[str, Any] = {
            "reader": reader,
            "timezone": zone,
            "skip_bad_lines": self.skip_bad_lines,
            "end": end,
        }
        return replace(trained, **reading, later_edges=False, posted_before=None)

    def _moments(self, trained: Protocol) -> list[int]:
        moments = [] if self.at is None else parse_durations(self.at, trained.clock, "--at")
        after = "" if trained.any_age else f"after this run's window, {trained.duration(trained.window)}, and "
        for moment in moments:
            if not trained.window < moment <= trained.horizon:
                raise InputError(
                    f"--at {trained.duration(moment)}: give a time since the post that is {after}"
                    f"within this run's horizon, {trained.duration(trained.horizon)}."
                )
        return moments


def _thresholds(given: Any) -> tuple[int, ...]:
    """Read 1000, "1000" or a list of those."""
    texts = [str(each).strip() for each in (given if isinstance(given, list | tuple) else [given])]
    for text in texts:
        if not re.fullmatch(r"\d{1,12}", text):
            raise InputError(f"--over {text}: give a whole number of events, such as 1000. Repeat it for more.")
    return tuple(sorted(set(map(int, texts))))


def _is_ours(path: Path) -> bool:
    """A table to which someone has added a column is no longer ours."""
    import polars as pl

    with path.open("rb") as file:
        if path.suffix.lower() in PICTURES:
            return CREATOR.encode() in file.read(1 << 24)
        columns = file.readline(1 << 20).decode("utf-8-sig", "replace").strip().split(",")
        if path.suffix.lower() == ".parquet":
            with suppress(pl.exceptions.PolarsError):
                columns = list(pl.read_parquet_schema(path))
    ranges = [{name.removeprefix(kind) for name in columns if name.startswith(kind)} for kind in ("predicted", "low")]
    whole = {"cascade_id", "observed", "note"} < set(columns) and ranges[0] == (ranges[1] or {""})
    return whole and all(map(_OUR_COLUMN.fullmatch, columns))
