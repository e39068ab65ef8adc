import numpy as np
import polars as pl
import pytest

from benchmarks.simulate import simulate
from cassubts.flows.forecast import forecast
from cassubts.model.run import train
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.shards import Shards

QUICK = {"network": False}


def logs(run, view, at):
    mean, quantiles, *_ = run.model.predict(view, at)
    return mean, *np.moveaxis(quantiles([0.05, 0.95]), -1, 0)


def test_history_cuts_the_error_where_users_recur(ensemble_run, recurring, tmp_path):
    without = train(recurring, "ensemble", out=tmp_path, settings={**QUICK, "history": False})
    assert ensemble_run.metrics["test"]["msle"] < 0.5 * without.metrics["test"]["msle"]


def test_curves_never_fall_and_end_at_the_forecast(ensemble_run, recurring):
    rows, at = recurring.rows("test"), [3601, 3900, 7200, 10_800, 43_200, 86_399, 86_400]
    predicted, low, high = curves = logs(ensemble_run, recurring.view(rows), at)
    assert (np.diff(curves) >= 0).all()
    assert ((low >= 0) & (low <= predicted)).all() and (predicted <= high)[:, 1:].all()
    # A second after the window, the range may be 0 to 0 while the mean is a small fraction.
    assert (predicted[:, 0] <= np.maximum(high[:, 0], 0.1)).all()
    np.testing.assert_allclose(2 ** predicted[:, -1] - 1, ensemble_run.predictions["predicted"][rows])
    alone = logs(ensemble_run, recurring.view(rows), [7200, 86_400])
    np.testing.assert_allclose(alone, np.array(curves)[:, :, [2, -1]])


def test_ranges_hold_at_every_moment(ensemble_run, recurring):
    rows, at = recurring.rows("test"), [3660, 3900, 10_800, 86_400]
    _, low, high = logs(ensemble_run, recurring.view(rows), at)
    actual = np.log2(1 + recurring.labels(rows).growth_by(np.array(at)))
    np.testing.assert_allclose(2 ** actual[:, -1] - 1, recurring.cascades["growth"][rows])
    assert ((low <= actual) & (actual <= high)).mean(0).min() > 0.85
    counts = ensemble_run.predict(recurring, at=[43_200])["low_12h"]
    assert (counts <= counts.round()).all()


def test_a_cascade_larger_than_any_in_training_grows_more_and_is_less_sure(ensemble_run, tmp_path):
    entries = [" ".join(f"p/u{n}:{1 + n * 3599 // size}" for n in range(size)) for size in (50, 5000)]
    (tmp_path / "new.txt").write_text("".join(f"{n}\tp\t1464739200\t1\tp:0 {each}\n" for n, each in enumerate(entries)))
    usual, huge = forecast(ensemble_run, tmp_path / "new.txt", until="2020-01-01").iter_rows(named=True)
    assert 30 < huge["predicted"] / usual["predicted"] < 300
    assert huge["high"] / huge["low"] > 5 * usual["high"] / usual["low"]


@pytest.mark.parametrize(("cascades", "cut"), [(4, 86_400), (30, 86_400), (30, 3600)])
def test_a_tiny_cohort_trains_even_if_nothing_grows(prep, tmp_path, cascades, cut):
    shards = prep(simulate(cascades, cut=cut))
    forecasts = train(shards, "ensemble", out=tmp_path / "run", epochs=1).predictions
    assert forecasts.select((pl.col("predicted").is_between("low", "high") & pl.col("high").is_finite()).all()).item()


def test_a_clock_of_steps_with_one_mark(tmp_path):
    shards = Shards(prepare("synthetic", out=tmp_path / "shards").path)
    run = train(shards, "ensemble", out=tmp_path / "run", settings={**QUICK, "most_cascades": 150})
    assert run.metrics["test"]["msle"] < run.metrics["test"]["training_mean"]["msle"]
    assert run.metrics["facts"]["capped"] == len(shards.rows("train")) - 150


def test_a_run_trained_with_posts_uses_them_and_asks_for_them(tmp_path):
    raw, posts = tmp_path / "dump.txt", tmp_path / "posts.csv"
    raw.write_text("".join(simulate(80)))
    posts.write_text("cascade,followers\n" + "".join(f"{n},{n * n}\n" for n in range(1, 81)))
    shards = prepare("weibo", raw=raw, posts=posts, out=tmp_path / "shards", until="2020-01-01").path
    run = train(shards, "ensemble", out=tmp_path / "run", settings=QUICK)
    with pytest.raises(InputError, match="give --posts"):
        forecast(run, raw)
    both = run.predictions.join(forecast(run, raw, posts=posts), "cascade_id")
    np.testing.assert_allclose(both["predicted_right"], both["predicted"], rtol=1e-5)


def test_too_few_cascades_to_fold_are_refused(recurring):
    with pytest.raises(InputError, match="most_cascades"):
        train(recurring, "ensemble", settings={"most_cascades": 1})


def test_a_fixed_window_gives_chances_and_reasons_and_owns_up_to_hindsight(ensemble_run, recurring):
    rows = recurring.rows("test")
    found = ensemble_run.predict(recurring.view(rows), over=[70], explain=True)
    passed = (recurring.cascades["observed"] + recurring.cascades["growth"]).to_numpy()[rows] > 70
    assert np.mean((found["over_70"].to_numpy() - passed) ** 2) < 0.6 * passed.var()
    assert found["why"].str.contains("history").mean() > 0.5 and ensemble_run.metrics["hindsight"]
