from datetime import UTC, datetime

import polars as pl
import pytest
from typer.testing import CliRunner

from benchmarks.simulate import FIRST_POST, simulate
from cassubts import forecast, prepare, train
from cassubts.flows.cli.predict import app
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import ticks_of

DAY = 86_400
TRAINED, NOW = FIRST_POST + 4 * DAY, FIRST_POST + 6 * DAY + 8 * 3600


def iso(tick):
    return datetime.fromtimestamp(tick, UTC).isoformat()


@pytest.fixture(scope="module")
def feed():
    rows = []
    for name, _, posted, _, events in (line.split("\t") for line in simulate(200)):
        for path, age in (event.split(":") for event in events.split()):
            *_, parent, user = [None, *path.split("/")]
            rows.append((name, user, parent, int(posted) + int(age)))
    return pl.DataFrame(rows, ["cascade", "user", "parent", "time"], orient="row")


@pytest.fixture(scope="module")
def run(feed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    shards = prepare("events", raw=feed, out=folder / "shards", window="any", horizon="24h", until=iso(TRAINED))
    return train(shards.path, out=folder / "run")


def test_every_open_cascade_is_forecast_as_of_the_moment_largest_first(run, feed):
    known = feed.filter(pl.col("time") < NOW)
    table, moment = forecast(run, known, over=["100", 20], at="12h", explain=True), known["time"].max() + 1
    assert table.columns == [
        *("cascade_id", "as_of", "age", "run", "observed", "predicted", "low", "high", "total"),
        *("predicted_12h", "low_12h", "high_12h", "over_20", "over_100", "why", "note"),
    ]
    expected = known.group_by("cascade").agg(age=moment - pl.min("time"), observed=pl.len()).filter(pl.col("age") < DAY)
    assert len(expected) > 10 and set(table.select("cascade_id", "age", "observed").rows()) == set(expected.rows())
    assert table["as_of"].dt.epoch("s").unique().to_list() == [moment] and table["total"].is_sorted(descending=True)
    assert (table["total"] == table["observed"] + table["predicted"]).all() and (table["low"] >= 0).all()
    assert (table["over_20"] >= table["over_100"]).all() and (
        table.filter(pl.col("observed") > 20)["over_20"] == 1
    ).all()


def test_nothing_after_the_moment_changes_a_forecast(run, feed):
    cut = forecast(run, feed.filter(pl.col("time") < NOW), until=iso(NOW))
    assert cut.equals(forecast(run, feed.sample(fraction=1, shuffle=True, seed=0), until=iso(NOW)))


def test_a_cache_of_hourly_files_gives_what_the_whole_feed_gives(run, feed, tmp_path):
    (raw := tmp_path / "raw").mkdir()
    for (part,), rows in feed.filter(pl.col("time") < NOW).group_by(pl.col("time") // (6 * 3600)):
        rows.write_csv(raw / f"{part}.csv")
    expected = forecast(run, feed, until=iso(NOW))
    for _ in range(2):
        assert forecast(run, raw, until=iso(NOW), cache=tmp_path / "cache").equals(expected)


def test_the_command_replaces_its_own_file_and_a_quiet_feed_is_no_error(run, feed, tmp_path):
    raw, out = tmp_path / "feed.csv", tmp_path / "now.csv"
    arguments = list(map(str, ["--run", run.path, "--raw", raw, "--out", out, "--over", 50, "--explain"]))
    feed.filter(pl.col("time") < NOW).write_csv(raw)
    assert "over_50" in CliRunner().invoke(app, [*arguments, "--until", iso(NOW)], catch_exceptions=False).stdout
    written = pl.read_csv(out, infer_schema=False)
    assert written.select(ticks_of(pl.col("as_of"), "seconds").unique()).item() == NOW
    feed.clear().write_csv(raw)
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.endswith(f"0 cascades in {out}\n")
    assert pl.read_csv(out).columns == written.columns


def test_a_moment_that_the_run_has_seen_past_is_pointed_out(run, feed):
    said = []
    forecast(run, feed, until=iso(TRAINED - DAY), say=said.append)
    assert "cascade-backtest" in said[0]
    with pytest.raises(InputError, match="whole number"):
        forecast(run, feed, over="1e3")
