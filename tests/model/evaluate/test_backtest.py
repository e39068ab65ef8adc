import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from benchmarks.simulate import DAY, FIRST_POST, simulate
from cassubts import backtest, forecast, prepare, train
from cassubts.flows.cli.backtest import app
from cassubts.model.evaluate.backtest import with_errors
from cassubts.model.rivals.simple import Mean
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import format_moment

HORIZON, AGES = 6 * 3600, [600, 3600]
ORIGINS = [FIRST_POST + 4 * DAY + 4 * 3600, FIRST_POST + 6 * DAY]
MODELS = ["ensemble", "feature-linear", "hawkes", "cassubts"]
LINES = simulate(300)


def text(moment):
    return format_moment(moment, "seconds", "UTC")


def events_of(lines):
    rows = []
    for name, _, posted, _, events in (line.split("\t") for line in lines):
        for path, time in (event.split(":") for event in events.split()):
            parent, user = [None, *path.split("/")][-2:]
            rows.append((name, user, parent, int(posted) + int(time)))
    return pl.DataFrame(rows, ["cascade", "user", "parent", "time"], orient="row")


EVENTS, END = events_of(LINES), FIRST_POST + 8 * DAY


def prepared(out, until=END, events=EVENTS, **options):
    options = {"window": "any", "horizon": "6h", "min_observed": 3, **options}
    return prepare("events", raw=events.filter(pl.col("time") < until), out=out, until=text(until), **options).path


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("shards"))


def run_backtest(shards, **options):
    return backtest(shards, **{"origins": [*map(text, ORIGINS)], "ages": "10m,1h", "epochs": 1, **options})


@pytest.fixture(scope="module")
def done(shards):
    return run_backtest(shards, models=MODELS)


def test_every_model_gets_the_queries_and_counts_of_the_raw_events(done):
    expected = []
    for (name,), events in EVENTS.group_by("cascade"):
        times = events["time"] - (posted := events["time"].min())
        for age in AGES:
            origins, observed = [each for each in ORIGINS if each <= posted + age], (times < age).sum()
            if origins and observed >= 3:
                expected.append((origins[-1], name, age, observed, (times < HORIZON).sum() - observed))
    assert done.forecasts.columns == [
        "model",
        "origin",
        "cascade_id",
        "age",
        "observed",
        "growth",
        "predicted",
        "quantiles",
    ]
    for model in MODELS:
        assert sorted(done.forecasts.filter(model=model)[:, 1:6].rows()) == sorted(expected)
    quantiles = np.array(done.forecasts["quantiles"].to_list())
    assert quantiles.shape[1] == 19 and (np.diff(quantiles, prepend=0) >= 0).all()


def test_results_hold_the_scores_of_the_forecasts(done):
    some = done.forecasts.filter(model="hawkes", origin=ORIGINS[0], age=3600)
    row = done.results.filter(model="hawkes", origin="2016-06-05 04:00", age="1h").row(0, named=True)
    assert row["forecasts"] == len(some)
    assert row["msle"] == pytest.approx((((some["predicted"] + 1) / (some["growth"] + 1)).log(2) ** 2).mean())
    assert len(done.results) == len(MODELS) * 9 and done.overall["msle"].is_sorted()


@pytest.mark.parametrize(("model", "window"), [("ensemble", "any"), ("feature-linear", "1h"), ("cassubts", "1h")])
def test_replay_through_the_commands_gives_the_backtests_forecast(done, tmp_path, model, window):
    run = train(prepared(tmp_path / "shards", ORIGINS[0], window=window), model, out=tmp_path / "run", epochs=1)
    for query in done.forecasts.filter(model=model, origin=ORIGINS[0], age=3600).gather_every(30).iter_rows(named=True):
        moment = EVENTS.filter(cascade=query["cascade_id"])["time"].min() + 3600
        served = forecast(run, EVENTS.filter(pl.col("time") < moment), until=text(moment))
        predicted = served.filter(cascade_id=query["cascade_id"])["predicted"].item()
        assert np.log2(1 + predicted) == pytest.approx(np.log2(1 + query["predicted"]), abs=0.01)


def test_scrambling_everything_after_a_moment_changes_no_earlier_forecast(done, tmp_path):
    moment = ORIGINS[0] + 3 * 3600
    past, future = (EVENTS.filter(chosen) for chosen in (pl.col("time") < moment, pl.col("time") >= moment))
    future = future.with_columns(pl.col("user").shuffle(0)).sample(fraction=0.5, seed=0)
    again = run_backtest(prepared(tmp_path, events=pl.concat([past, future.drop_nulls("parent")])), models=MODELS)
    posts = past.group_by(cascade_id="cascade").agg(posted=pl.min("time"))
    before, after = (
        each.forecasts.join(posts, "cascade_id", maintain_order="left").filter(
            pl.col("posted") + pl.col("age") <= moment
        )
        for each in (done, again)
    )
    assert len(before) > 30 and not before["growth"].equals(after["growth"])
    assert_frame_equal(before.drop("growth"), after.drop("growth"), rel_tol=1e-3, abs_tol=1e-3)


def test_forward_errors_give_wider_ranges_where_errors_were_larger():
    rng = np.random.default_rng(0)
    before = np.repeat([3.0, 9.0], 2000)
    quantiles = with_errors(np.array([3.0, 10.0]), before, before + rng.normal(1, before / 9))
    np.testing.assert_allclose(quantiles[:, [0, 9, 18]], [[3.45, 4, 4.55], [9.36, 11, 12.64]], atol=0.1)


def test_the_command_needs_no_origins_or_ages_and_writes_its_files(shards, tmp_path):
    result = CliRunner().invoke(app, ["--shards", shards, "--out", tmp_path, "--models", "mean,szabo-huberman"])
    assert result.exit_code == 0, result.stderr
    assert "at ages 10m, 30m, 2h, refitted at 2016-06-0" in result.stdout and "current count" in result.stdout
    assert pl.read_parquet(tmp_path / "forecasts.parquet")["origin"].n_unique() == 2
    assert pl.read_csv(tmp_path / "results.csv")["model"][0] == "szabo-huberman"
    page = (tmp_path / "report.html").read_text()
    assert all(part in page for part in ("MSLE by age", "Pinball loss by origin", "diagonal", "the current count"))


def test_a_model_that_fails_is_named_and_the_others_stand(shards, tmp_path, monkeypatch):
    def fit(*arguments):
        raise InputError("<b>No luck.")

    monkeypatch.setattr(Mean, "fit", fit)
    result = CliRunner().invoke(app, ["--shards", shards, "--out", tmp_path, "--models", "mean,hawkes"])
    assert result.exit_code == 1 and "Left out: mean at" in result.stderr
    assert set(pl.read_parquet(tmp_path / "forecasts.parquet")["model"]) == {"hawkes"}
    assert "&lt;b&gt;No luck." in (tmp_path / "report.html").read_text()


def test_data_that_is_too_short_is_told_a_horizon_that_would_do(tmp_path):
    one_day = FIRST_POST + 11 * 3600
    events = events_of(re.sub(r"\t\d{10}\t", f"\t{FIRST_POST + 130 * n}\t", line) for n, line in enumerate(LINES))
    with pytest.raises(InputError, match="too short") as error:
        backtest(prepared(tmp_path / "long", one_day, events, horizon="24h"))
    horizon = re.search(r"--horizon (\w+)", str(error.value))[1]
    assert len(backtest(prepared(tmp_path / "short", one_day, events, horizon=horizon), models="mean").forecasts) > 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"origins": "2016-06-01"}, "only 0 cascades .* --origins '2016-06-0"),
        ({"origins": "2017-01-01"}, "give earlier --origins"),
        ({"origins": "June"}, "--origins June: give a date"),
        ({"ages": "1h,6h"}, "--ages 6h: give ages under"),
        ({"ages": "1s"}, "later --ages"),
        ({"models": "hawks"}, "Unknown model"),
        ({"settings": {"cascn": {"width": 3}}}, "add it to --models"),
    ],
)
def test_what_cannot_be_backtested_is_told_why(shards, options, message):
    with pytest.raises(InputError, match=message):
        run_backtest(shards, **{"models": "mean", **options})


def test_dates_with_no_time_of_day_are_asked_only_at_whole_days(tmp_path):
    stretched = FIRST_POST + (pl.col("time") - FIRST_POST) * 40
    raw = EVENTS.with_columns(time=pl.from_epoch(stretched).dt.date().cast(pl.String))
    options = {"raw": raw, "window": "any", "until": text(FIRST_POST + 330 * DAY)}
    for horizon in ("1d", "60h"):
        with pytest.raises(InputError, match=r"no time of day.*--horizon in whole days, two or more"):
            prepare("events", out=tmp_path / "refused", horizon=horizon, **options)
    shards = prepare("events", out=tmp_path / "shards", horizon="10d", **options).path
    assert set(backtest(shards, models="mean").forecasts["age"]) == {DAY, 3 * DAY}
    assert set(train(shards, out=tmp_path / "run", epochs=1).predictions["age"] % DAY) == {0}
    midnight, noon = (
        forecast(tmp_path / "run", raw, until=f"{raw['time'].sort()[len(raw) // 2]} {hour}:00") for hour in ("00", "12")
    )
    assert len(noon) and noon.equals(midnight)
    with pytest.raises(InputError, match="--ages 6h: the events have no time of day"):
        backtest(shards, models="mean", ages="6h,2d")


def test_shards_of_one_window_are_refused(shard_folder):
    with pytest.raises(InputError, match="--window any"):
        backtest(shard_folder)


def test_a_default_origin_waits_for_labels_where_the_horizon_is_long(tmp_path):
    papers = [{"id": str(n), "year": 1990 + n // 30, "references": [str(n // 2), str(n // 3)]} for n in range(330)]
    pl.DataFrame(papers).write_ndjson(tmp_path / "papers.json")
    shards = prepare("dblp", raw=tmp_path / "papers.json", out=tmp_path / "any", window="any", horizon="5y", until=2000)
    results = backtest(shards.path, models="mean").results
    assert (set(results["origin"]), set(results["age"])) == ({"all", "1995"}, {"all", "1y", "2y", "3y"})
