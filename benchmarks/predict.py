"""Forecasting by command and with the run loaded, at a fixed window and at any age; and scoring the forecasts."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.dumps.weibo import DAY, MIDNIGHT
from benchmarks.harness import COMPLETE, Cost, Row, against, measure, real, weibo_dump, weibo_shards

MANY = 10_000
NOW, MOMENT = MIDNIGHT + 4 * DAY, "2016-06-05"

_LOADED = """
import statistics, sys, timeit
from cassubts import Run, forecast
folder, raw, until, repeat = sys.argv[1:]
run = Run(folder)
print(statistics.median(timeit.repeat(lambda: forecast(run, raw, until=until), number=1, repeat=int(repeat))))
"""


def run() -> Iterator[Row]:
    """CasSubTS at a window of an hour."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        measure("cascade-train", "--shards", weibo_shards(), "--out", folder / "run", "--epochs", 1)
        few, many = (_command(folder, _write(folder, _lines(count)), COMPLETE[1]) for count in (10, MANY))
        yield Row("`cascade-predict` on 10 cascades", str(few))
        yield against("on 10,000, against 10", many, few, "1.5")
        yield _loaded("one cascade", folder, _write(folder, _lines(1)), COMPLETE[1], 101, "20 ms")


def run_any_age() -> Iterator[Row]:
    """The ensemble, trained on 10,000 cascades, forecasts others that are up to a day old."""
    with TemporaryDirectory() as scratch:
        folder, lines = Path(scratch), _lines(2 * MANY)
        yield _train(folder, "weibo", _write(folder, lines[MANY:]), "--until", "2016-06-03")
        few = _command(folder, _write(folder, [_live(line, NOW) for line in lines[:10]]), MOMENT)
        yield Row("`cascade-predict` on 10 cascades", str(few), target="1 s")
        yield _loaded("one cascade", folder, _write(folder, [_live(lines[0], NOW)]), MOMENT, 101, "20 ms")
        raw = _write(folder, [_live(line, NOW) for line in lines[:MANY]])
        yield _loaded("10,000 cascades", folder, raw, MOMENT, 5, "500 ms")
        yield Row("`cascade-predict` on those", str(_command(folder, raw, MOMENT)))
        yield _score(folder, _write(folder, [_live(line, NOW + DAY) for line in lines[:MANY]]), COMPLETE[1])


def run_real() -> Iterator[Row]:
    """The ensemble, trained on the forum until July 2023, forecasts the threads that are open a week later."""
    raw, moment = real("forum/events.parquet"), "2023-07-08"
    with TemporaryDirectory() as scratch:
        folder, feed = Path(scratch), Path(scratch, "feed.parquet")
        yield _train(folder, "events", raw, "--horizon", "3d", "--min-observed", 61, "--until", "2023-07-01")
        posted = pl.from_epoch(pl.min("time").over("cascade"))
        pl.read_parquet(raw).filter(posted.is_between(pl.date(2023, 6, 28), pl.date(2023, 7, 8))).write_parquet(feed)
        yield Row("`cascade-predict` on the last ten days", str(_command(folder, feed, moment)))
        yield _loaded("the same", folder, feed, moment, 11)
        yield _score(folder, raw, "2024-01-01")


def run_feed_slow() -> Iterator[Row]:
    """`cascade-predict --cache` after one new file, in a folder that holds the forum's two years, or ten times that."""
    raw = real("forum/events.parquet")
    events = pl.read_parquet(raw).with_columns(pl.col("cascade").cast(pl.Int64))
    now = events["time"].max() // DAY * DAY - 7 * DAY
    with TemporaryDirectory() as scratch:
        folder, costs = Path(scratch), []
        _train(folder, "events", raw, "--horizon", "3d", "--min-observed", 61, "--until", _day(now))
        for name, period, copies in (("daily", DAY, 1), ("daily, ten times the history", DAY, 10), ("hourly", 3600, 1)):
            (feed := folder / name).mkdir()
            for copy in range(copies):
                earlier = pl.col("time") - copy * 730 * DAY, pl.col("cascade") + copy * 10**9
                _deliver(events.filter(pl.col("time") < now).with_columns(earlier), feed, period)
            places = (
                "--run",
                folder / "run",
                "--raw",
                feed,
                "--out",
                folder / "now.csv",
                "--cache",
                folder / f"{name}-cache",
            )
            measure("cascade-predict", *places)
            after = []
            for hour in range(now, now + 3 * 3600, 3600):
                _deliver(events.filter(pl.col("time").is_between(hour, hour + 3600, "left")), feed, 3600)
                after.append(measure("cascade-predict", *places))
            costs.append(min(after))
            yield against(f"{len(list(feed.iterdir())):,} files, {name}", costs[-1], costs[0], "3 s, 1.5")


def _day(tick: int) -> str:
    return f"{datetime.fromtimestamp(tick, UTC):%F}"


def _deliver(events: pl.DataFrame, feed: Path, period: int) -> None:
    for (start,), rows in events.group_by(start=pl.col("time") // period * period):
        rows.write_csv(feed / f"{start}.csv")


def _lines(count: int) -> list[str]:
    with weibo_dump().open() as dump:
        return list(islice(dump, count))


def _live(line: str, seen: int) -> str:
    """Move a cascade of the dump to the day before `NOW`, and return it as it was at the moment `seen`."""
    name, root, posted, _, paths = line.split("\t")
    moved = NOW - DAY + int(posted) - MIDNIGHT
    events = [event for event in paths.split() if moved + int(event.partition(":")[2]) < seen]
    return f"{name}\t{root}\t{moved}\t{len(events)}\t{' '.join(events)}\n"


def _write(folder: Path, lines: list[str]) -> Path:
    (path := folder / "lines.txt").write_text("".join(lines))
    return path


def _train(folder: Path, source: str, raw: Path, *options: object) -> Row:
    measure("cascade-prep", source, "--raw", raw, "--window", "any", *options, "--out", folder / "shards")
    return Row("`cascade-train`", str(measure("cascade-train", "--shards", folder / "shards", "--out", folder / "run")))


def _command(folder: Path, raw: Path, until: str) -> Cost:
    places = "--run", folder / "run", "--raw", raw, "--out", folder / "forecast.csv"
    return measure("cascade-predict", *places, "--until", until, repeat=3)


def _loaded(what: str, folder: Path, raw: Path, until: str, repeat: int, target: str = "") -> Row:
    seconds = float(measure("python", "-c", _LOADED, folder / "run", raw, until, repeat).output.split()[-1])
    return Row(f"{what} through Python, with the run loaded", f"{1000 * seconds:.1f} ms", target=target)


def _score(folder: Path, raw: Path, until: str) -> Row:
    places = "--run", folder / "run", "--forecasts", folder / "forecast.csv", "--raw", raw, "--out", folder / "score"
    return Row("`cascade-score` on those forecasts", str(measure("cascade-score", *places, "--until", until)))
