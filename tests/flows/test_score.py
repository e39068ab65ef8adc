import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from cassubts import forecast, prepare, score, train
from cassubts.flows.cli.score import app
from cassubts.pipeline.errors import InputError
from tests.flows.feeds import DAY, HORIZON, HOUR, START, before, feed, growth_in


@pytest.fixture(scope="module")
def forecasts(live_run):
    """Forecasts every five hours of the twelve days after training."""
    moments = range(START + 20 * DAY, START + 32 * DAY, 5 * HOUR)
    return pl.concat(forecast(live_run, before(moment), over=[20]) for moment in moments)


def test_scores_equal_a_plain_join_and_open_forecasts_are_counted(live_run, forecasts):
    known = before(START + 30 * DAY)
    scores = score(live_run, pl.concat([forecasts, forecasts.head(9)]), known)
    made = forecasts.join(known.group_by(cascade_id="cascade").agg(posted=pl.min("time")), "cascade_id", "left")
    closed = made.filter(pl.col("posted") + HORIZON <= known["time"].max() + 1)
    missing = made["posted"].null_count()
    assert scores.counts == {"scored": len(closed), "open": len(made) - len(closed) - missing, "missing": missing}
    growth = growth_in(known, scores.scored)
    assert scores.scored.columns == [*forecasts.columns, "growth"] and scores.scored["growth"].equals(growth)

    row = scores.scored.with_columns(error=np.log2((pl.col("predicted") + 1) / (pl.col("growth") + 1)))
    undecided, overall = row.filter(pl.col("observed") <= 20), scores.results.row(0, named=True)
    assert overall["msle"] == pytest.approx((row["error"] ** 2).mean())
    assert overall["bias"] == pytest.approx(row["error"].mean())
    assert overall["coverage"] == pytest.approx(growth.is_between(row["low"], row["high"]).mean())
    assert overall["over_20_chance"] == pytest.approx(undecided["over_20"].mean())
    assert overall["over_20_happened"] == pytest.approx((undecided["observed"] + undecided["growth"] > 20).mean())
    counts = dict(scores.results.group_by("by").agg(pl.sum("forecasts")).iter_rows())
    assert counts == {"all": len(row), "age": len(row), "day": len(row), "over_20": len(undecided)}


def test_the_run_is_stale_only_once_growth_has_changed(live_run, forecasts):
    usual = score(live_run, forecasts, feed())
    assert usual.judged >= 200 and not usual.warnings
    halved = forecasts.with_columns(pl.col("predicted", "low", "high") / 2)
    assert any(warning.startswith("Bias is -") for warning in score(live_run, halved, feed()).warnings)
    few = score(live_run, halved.filter(pl.col("cascade_id").rank("dense") < 20), feed())
    assert not few.judged and not few.warnings


def test_forecasts_from_before_the_end_of_training_are_called_hindsight(live_run, forecasts):
    early = forecast(live_run, before(START + 15 * DAY), over=[20])
    assert score(live_run, [early, forecasts], feed()).hindsight == len(early) > 0


def test_a_hole_in_the_data_gives_no_score(live_run, forecasts):
    holed = feed().filter(~pl.col("time").is_between(START + 25 * DAY, START + 27 * DAY))
    scores = score(live_run, forecasts, holed)
    assert scores.counts["cut_short"] and scores.scored["growth"].equals(growth_in(feed(), scores.scored))


@pytest.mark.parametrize("old", [False, True], ids=["today", "release 0.1.0"])
def test_the_command_scores_a_fixed_window_from_csv(tmp_path, old):
    named = feed().with_columns(cascade="=<b>" + pl.col("cascade"))
    named.write_parquet(raw := tmp_path / "feed.parquet")
    span = {"window": "2h", "horizon": "24h", "min_observed": 3}
    run = train(prepare("events", raw=raw, out=tmp_path / "shards", **span).path, "mean", out=tmp_path / "run")
    made = forecast(run, named.filter(pl.col("time") < START + 9 * DAY), out=(file := tmp_path / "then.csv"))
    if old:
        pl.read_csv(file).drop("as_of", "age", "run").write_csv(file)
    flags = ["--run", run.path, "--forecasts", file, "--raw", raw, "--out", tmp_path / "out"]
    result = CliRunner().invoke(app, list(map(str, flags)), catch_exceptions=False)
    scored = pl.read_parquet(tmp_path / "out/scored.parquet")
    assert len(scored) == made["predicted"].count() and f"{len(scored)} scored" in result.stdout
    assert scored["growth"].equals(growth_in(named, scored))
    inside = pl.read_csv(tmp_path / "out/results.csv").filter(group="inside")
    assert inside["forecasts"].item() == (scored["observed"] >= 3).sum()
    assert inside["promised_msle"].item() == pytest.approx(run.metrics["test"]["msle"])
    assert "By day" in (tmp_path / "out/report.html").read_text()


def test_with_nothing_closed_yet_the_report_says_so(live_run, tmp_path):
    now = before(START + 21 * DAY)
    scores = score(live_run, forecast(live_run, now, over=[20]), now, out=tmp_path)
    assert scores.counts["open"] and scores.scored.is_empty()
    assert "cannot be told yet" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no forecast file there yet"),
        ("cascade,user\n1,2\n", "not a forecast of this run"),
        ("cascade_id;age;observed;predicted\n1;2;3;4\n", "not a forecast of this run"),
        ("cascade_id,age,observed,predicted\n1,2,3,many\n", "not a forecast of this run"),
        ("cascade_id,age,observed,predicted\n1,99999999,3,4\n", "ages that this run does not serve"),
    ],
)
def test_other_files_are_refused(live_run, tmp_path, content, message):
    if content:
        (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        score(live_run, tmp_path, feed())
