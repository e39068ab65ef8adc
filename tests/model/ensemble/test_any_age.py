import json
import subprocess
import sys
from copy import copy

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cassubts import Shards, forecast, prepare, train
from cassubts.model.ensemble import drift, history, inputs
from cassubts.model.ensemble.history_features import history_features, looked_up
from cassubts.model.interface import Fitting
from cassubts.model.run import fit_model
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import format_moment

HOUR, DAY, START = 3600, 86_400, 1_600_041_600
HORIZON, ORIGIN, END = 6 * HOUR, START + 12 * DAY, START + 20 * DAY


def feed():
    """Cascades whose size follows their poster's hidden influence. Many never get a second event."""
    rng, rows = np.random.default_rng(0), []
    influence = rng.normal(0.5, 1.5, 30)
    for name, posted in enumerate(np.sort(rng.integers(START, END - HORIZON, 2000))):
        poster = rng.integers(30)
        delays = 1 + rng.exponential(2 * HOUR, rng.poisson(np.exp(influence[poster] + rng.normal(0, 0.4)))).astype(int)
        rows.append((str(name), f"p{poster}", posted))
        rows += [(str(name), f"u{rng.integers(200)}", posted + delay) for delay in delays[delays < HORIZON]]
    return pl.DataFrame(rows, ["cascade", "user", "time"], orient="row")


EVENTS = feed()


def text(moment):
    return format_moment(moment, "seconds", "UTC")


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    def prepared(until, events=EVENTS, horizon="6h"):
        raw, out = events.filter(pl.col("time") < until), tmp_path_factory.mktemp("shards")
        return Shards(prepare("events", raw=raw, out=out, window="any", horizon=horizon, until=text(until)).path)

    return prepared


@pytest.fixture(scope="module")
def run(prepared, tmp_path_factory):
    return train(prepared(ORIGIN), out=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def cascades(prepared):
    return prepared(END).any_age()


@pytest.fixture(scope="module")
def later(cascades):
    return np.flatnonzero(cascades.table["posted"] >= ORIGIN)


def quick(cascades, **settings):
    return fit_model(cascades, TrainOptions("ensemble", epochs=2, settings=settings), Fitting())


@pytest.mark.parametrize("age", [1, 600, HOUR, HORIZON - 600])
def test_ranges_and_chances_hold_at_every_age(run, cascades, later, age):
    view, growth = cascades.view(later, age), cascades.labels(later, age).growth
    found, total = run.predict(view, over=[1, 5]), view.queries["observed"].to_numpy() + growth
    assert (growth < found["low"].to_numpy()).mean() < 0.08 > (growth > found["high"].to_numpy()).mean()
    assert found["low"].min() == 0 and found["predicted"].is_between(found["low"], found["high"]).all()
    for count in (1, 5):
        chance = found[f"over_{count}"].to_numpy()
        assert chance.mean() == pytest.approx((total > count).mean(), abs=0.04)
        assert (chance[view.queries["observed"] > count] == 1).all()


def test_chances_agree_with_the_quantiles(run, cascades, later):
    found = run.model.predict(cascades.view(later, HOUR), [HORIZON])
    counts = np.rint(np.exp2(found.quantiles([0.8])[:, 0, 0]) - 1)
    assert (found.above(counts) <= 0.2 + 1e-6).all() and (found.above(counts - 1) > 0.2 - 1e-6).all()


def test_curves_start_at_each_moment_and_rise_to_the_forecast(run, cascades, later):
    view = cascades.view(later, np.resize([60, HOUR, 3 * HOUR], len(later)))
    found = run.predict(view, at=[HOUR, 2 * HOUR, 5 * HOUR])
    assert_frame_equal(found.select("predicted", "low", "high"), run.predict(view))
    for name in ("predicted", "low", "high"):
        curve = found.select(f"{name}_1h", f"{name}_2h", f"{name}_5h", name).to_numpy()
        assert (np.diff(curve) >= 0).all() and not curve[2::3, :2].any()
    actual = cascades.labels(later, view.queries["age"].to_numpy()).growth_by(np.array([2 * HOUR]))[:, 0]
    assert np.log2(found["predicted_2h"] + 1).mean() == pytest.approx(np.log2(actual + 1).mean(), abs=0.08)


def test_history_cuts_the_error_and_is_named_as_the_reason(run, cascades, later):
    view, growth = cascades.view(later, 1), np.log2(cascades.labels(later, 1).growth + 1)
    models = run.model, quick(cascades.until(ORIGIN), history=False)
    with_it, without = (np.mean((each.predict(view, [HORIZON]).mean[:, 0] - growth) ** 2) for each in models)
    assert with_it < 0.5 * without
    why = run.predict(view, explain=True)["why"]
    assert why.str.contains(r"^[a-z' ]+ [+-]\d+%(; [a-z' ]+ [+-]\d+%){1,2}$").all()
    assert why.filter(growth > 4).str.starts_with("poster's history +").mean() > 0.8


def test_stored_and_newer_history_give_what_the_whole_data_gives(run, cascades, monkeypatch):
    moment, posted = ORIGIN + 2 * DAY, cascades.table["posted"].to_numpy()
    live = np.flatnonzero((posted < moment) & (posted > moment - HORIZON))
    view = cascades.view(live, moment - posted[live])
    expected = run.predict(view).with_columns(view.queries["cascade_id"]).sort("cascade_id")
    for since in (START, ORIGIN - HORIZON):
        raw = EVENTS.filter(pl.col("time") < moment, pl.col("time").min().over("cascade") >= since)
        found = forecast(run, raw.sample(fraction=1, shuffle=True, seed=0), until=text(moment))
        assert_frame_equal(found.select(expected.columns).sort("cascade_id"), expected)

    rows = np.arange(len(cascades.until(ORIGIN)), len(cascades), 9)
    stored, view = run.model.reader.history, cascades.view(rows, HOUR)
    monkeypatch.setattr(history.Usual, "fit", lambda past: stored.usual)
    whole = history.History.fit(view.cascades)
    observed = inputs.Observed.of(view)
    both = stored.extended(view.cascades, [looked_up(observed)])
    ours, theirs = (history_features(each, observed, view) for each in (both, whole))
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def test_a_forecast_does_not_depend_on_the_other_queries(run, cascades, later, monkeypatch):
    options = {"at": [2 * HOUR], "over": [5], "explain": True}
    together = run.predict(cascades.view(later, HOUR), **options)
    assert_frame_equal(run.predict(cascades.view(later[3:4], HOUR), **options), together[3])
    monkeypatch.setattr(inputs, "_AT_ONCE", 300)
    assert_frame_equal(run.predict(cascades.view(later[::-1], HOUR), **options).reverse(), together)


def without_drift(run):
    model = copy(run.model)
    model.drift = None
    return model


def test_a_run_learns_from_the_cascades_that_have_finished_since(run, prepared):
    """After training, four cascades in five get as many events again in their last hour."""
    posted = pl.col("time").min().over("cascade")
    again = EVENTS.filter(posted >= ORIGIN, pl.col("time") > posted, pl.col("cascade").cast(int) % 5 > 0)
    late = again.join(EVENTS.group_by("cascade").agg(first=pl.min("time")), "cascade").select(
        "cascade", "user", time=pl.col("first") + HORIZON - 1 - pl.col("time") % HOUR
    )
    cascades = prepared(END, pl.concat([EVENTS, late])).any_age()
    rows = np.flatnonzero(cascades.table["posted"] >= END - 2 * DAY)
    ages = np.resize([60, 600, HOUR, 3 * HOUR, 4 * HOUR], len(rows))
    view, growth = cascades.view(rows, ages), np.log2(cascades.labels(rows, ages).growth + 1)
    ours, stale = (growth - each.predict(view, [HORIZON]).mean[:, 0] for each in (run.model, without_drift(run)))
    assert abs(ours.mean()) < 0.1 < 0.3 < stale.mean() and np.mean(ours**2) < 0.85 * np.mean(stale**2)


def test_each_query_learns_only_from_what_had_finished_by_its_moment(run, cascades, later, monkeypatch):
    monkeypatch.setattr(drift, "_LATEST", 40)
    rows = later[::70]
    together, plain = (
        each.predict(cascades.view(rows, HOUR), [HORIZON]).mean for each in (run.model, without_drift(run))
    )
    alone = [run.model.predict(cascades.view(rows[[place]], HOUR), [HORIZON]).mean[0] for place in range(len(rows))]
    np.testing.assert_allclose(together, alone, atol=1e-6)
    assert together[0] == pytest.approx(plain[0]) and (together[1:] != plain[1:]).mean() > 0.8


@pytest.mark.parametrize(
    "kept",
    [
        pl.len().over("cascade") > 8,
        pl.col("time").rank("ordinal").over("cascade") <= 5,
        pl.col("time") < pl.col("time").min().over("cascade") + 4 * HOUR,
    ],
    ids=["picked by size", "capped", "cut short"],
)
def test_finished_cascades_that_are_not_as_in_training_teach_nothing(run, prepared, kept):
    cascades = prepared(END, EVENTS.filter(kept)).any_age()
    view = cascades.view(np.arange(len(cascades))[-20:], HOUR)
    np.testing.assert_array_equal(*(each.predict(view, [HORIZON]).mean for each in (run.model, without_drift(run))))


def test_one_cascade_without_its_feed_is_forecast_from_the_stored_history(run, cascades, later):
    names = cascades.table["cascade_id"].gather(later[-12:])
    with_feed, alone = run.predict(cascades.view(later[-12:], 600))["predicted"], []
    for name in names:
        own = EVENTS.filter(cascade=name)
        moment = own["time"].min() + 600
        alone.append(forecast(run, own.filter(pl.col("time") < moment), until=text(moment))["predicted"].item())
    assert np.abs(np.log2(np.add(alone, 1) / (with_feed.to_numpy() + 1))).mean() < 0.3


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_events_that_came_too_late_for_the_stored_history_are_still_forecast(run):
    posted = ORIGIN - HOUR
    late = pl.DataFrame(
        {"cascade": "late", "user": [f"w{n}" for n in range(300)], "time": posted + 10 * np.arange(300)}
    )
    raw = pl.concat([EVENTS.filter(pl.col("time") < ORIGIN), late])
    assert 1 < forecast(run, raw, until=text(ORIGIN)).filter(cascade_id="late")["predicted"].item() < 3000


def test_young_cascades_are_learned_from(prepared):
    """Only the young ones show that a poster called `new` draws a crowd at once."""
    posts = [(f"n{n}", "new", ORIGIN - 4 * HOUR + 60 * n) for n in range(150)]
    crowd = [(name, f"v{n}", time + 600 + 60 * n) for name, _, time in posts for n in range(40)]
    events = pl.concat([EVENTS, pl.DataFrame(posts + crowd, EVENTS.schema, orient="row")])
    cascades = prepared(ORIGIN, events).any_age()
    view = cascades.view(np.flatnonzero(cascades.table["root"] == "new"), 1200)
    assert 15 < np.exp2(quick(cascades).predict(view, [2 * HOUR, HORIZON]).mean[:, 0].mean()) < 60


def test_the_forward_score_is_that_of_the_runs_predictions(run):
    score, found = run.metrics["forward"], run.predictions
    assert score["msle"] == pytest.approx(
        np.mean(np.log2((found["predicted"] + 1) / (found["growth"] + 1)).to_numpy() ** 2)
    )
    assert score["msle"] < 0.5 * score["training_mean"]["msle"] and 0.86 < score["coverage"] < 0.99
    assert [each["age"] for each in score["by_age"]] == sorted(found["age"].unique())
    assert START < score["origin"] < ORIGIN - HORIZON and not run.metrics["hindsight"]


def test_a_run_with_other_features_is_told_to_train_again(run, monkeypatch):
    monkeypatch.setattr(inputs, "_FEATURE_SET", 0)
    with pytest.raises(InputError, match="train it again"):
        forecast(run.path, EVENTS.filter(pl.col("time") < ORIGIN))


def test_stored_history_is_bounded(cascades, monkeypatch):
    monkeypatch.setattr(history, "_MOST_STORED", 2000)
    stored = history.History.fit(cascades).state()["levels"][0]
    assert 1000 < len(stored["events"].keys) + len(stored["posts"].keys) < 3000


def test_data_too_short_for_the_horizon_is_told_one_that_would_do(prepared, tmp_path):
    with pytest.raises(InputError, match=r"too short to learn growth up to 3d.* --horizon 12h"):
        train(prepared(START + 2 * DAY, horizon="3d"), out=tmp_path)
    assert "forward" in train(prepared(START + 2 * DAY, horizon="12h"), out=tmp_path, epochs=1).metrics


def test_a_model_for_one_window_is_refused(prepared, tmp_path):
    with pytest.raises(InputError, match="xgboost needs one fixed window"):
        train(prepared(START + DAY), "xgboost", out=tmp_path)


@pytest.mark.parametrize(
    "events", [EVENTS.unique("cascade", keep="first"), EVENTS.with_columns(user=pl.lit(None, str))]
)
def test_a_few_cascades_train_even_with_no_growth_or_no_users(prepared, tmp_path, events):
    run = train(prepared(START + 8 * HOUR, events), out=tmp_path, epochs=1)
    found = forecast(run, EVENTS.filter(pl.col("time") < START + DAY), until=text(START + DAY), explain=True)
    assert len(found) and found["high"].is_finite().all()


def test_a_posters_other_posts_are_read_as_of_the_moment(prepared):
    posts = {"closed": 0, "just before": 9 * HOUR, "asked": 10 * HOUR, "since": 11 * HOUR, "too late": 12 * HOUR}
    rows = [(name, "poster", START + time) for name, time in posts.items()]
    rows += [("closed", f"u{number}", START + 3 * HOUR + number) for number in range(7)]
    cascades = prepared(START + DAY, pl.DataFrame(rows, ["cascade", "user", "time"], orient="row")).any_age()
    view = cascades.view(np.array([2]), 2 * HOUR)
    found = history_features(history.History.fit(cascades), inputs.Observed.of(view), view)
    names = "users.posted_since_0", "poster.posts_before_2", "poster.posts_before_3", "poster.posts_8"
    assert [2 ** found[name].item() - 1 for name in names] == pytest.approx([1, 0, 2, 1])
    assert found["poster.grew_8"].item() == pytest.approx(3 / 2)  # log2(1 + 7), shrunk by one record


def test_a_clock_of_steps(tmp_path):
    run = train(prepare("synthetic", out=tmp_path / "shards", window="any").path, out=tmp_path / "run", epochs=2)
    assert run.metrics["train"]["msle"] < run.metrics["train"]["training_mean"]["msle"]


def test_an_uncited_paper_gets_no_more_than_a_cited_one_like_it(tmp_path):
    rng, papers = np.random.default_rng(0), []
    for number in range(600):
        cited = np.unique(rng.integers(max(number - 200, 0), max(number, 1), 3)).astype(str).tolist()
        papers.append({"id": str(number), "year": 1990 + number // 60, "references": cited})
    for number, like in enumerate(papers[-180:]):
        papers += [like | {"id": f"{kind}-{number}"} for kind in ("cited", "uncited")]
        papers.append({"id": f"citer-{number}", "year": like["year"], "references": [f"cited-{number}"]})
    (raw := tmp_path / "papers.json").write_text("\n".join(map(json.dumps, papers)))
    shards = prepare("dblp", raw=raw, out=tmp_path / "shards", window="any", horizon="4y", until="1999").path
    found = forecast(train(shards, out=tmp_path / "run", epochs=2), raw, until="1999").sort("cascade_id")
    cited, uncited = (found.filter(pl.col("cascade_id").str.starts_with(kind)) for kind in ("cited", "uncited"))
    assert len(cited) == 180 and (uncited["predicted"] <= cited["predicted"]).all()


def test_an_input_without_the_older_papers_does_not_move_the_forecasts_of_new_ones(tmp_path):
    rng, papers, appeal = np.random.default_rng(0), [], np.empty(0)
    for year in range(1990, 2000):  # a paper with many references is cited more
        older, sizes = np.flatnonzero(np.arange(len(appeal)) >= len(appeal) - 600), rng.integers(1, 16, 200)
        for size in sizes:
            cited = rng.choice(older, size, p=appeal[older] / appeal[older].sum()) if len(older) else []
            papers.append({"id": str(len(papers)), "year": year, "references": [*map(str, cited)]})
        appeal = np.append(appeal, sizes)
    table = pl.DataFrame(papers, infer_schema_length=None)
    table.write_ndjson(whole := tmp_path / "whole.json")
    table.filter(year=1999).write_ndjson(newest := tmp_path / "newest.json")
    shards = prepare("dblp", raw=whole, out=tmp_path / "shards", window="any", horizon="3y", until="1998").path
    run = train(shards, out=tmp_path / "run", epochs=10)
    full, part = (forecast(run, raw, until="1999").filter(age=1) for raw in (whole, newest))
    assert np.log2(1 + part["predicted"]).mean() == pytest.approx(np.log2(1 + full["predicted"]).mean(), abs=0.3)
    assert not full["note"].str.contains("lacks papers").any()
    assert part["note"].str.contains("lacks papers").all(ignore_nulls=False)


def test_a_forecast_imports_no_library_for_fitting(run, tmp_path):
    EVENTS.filter(pl.col("time") < ORIGIN + DAY).write_csv(tmp_path / "feed.csv")
    code = (
        "import sys, cassubts; assert len(cassubts.forecast(*sys.argv[1:], explain=True));"
        "assert not {'torch', 'xgboost', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, run.path, tmp_path / "feed.csv"], check=True)
