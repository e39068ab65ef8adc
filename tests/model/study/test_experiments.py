"""The study on simulated cascades in which the truth is known."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from benchmarks.simulate import DAY, FIRST_POST, simulate
from cassubts.model.study.hindsight import look_back
from cassubts.model.study.options import PeakRule
from cassubts.model.study.run import study
from cassubts.model.trees import Trees
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.shards import Shards


def shards_of(folder, cascades, seed=0, posted=lambda at: at, later=lambda name, at, entries: entries, **options):
    """Prepare simulated lines, after changing their post times and their entries after the window."""
    lines = []
    for line in simulate(cascades, seed):
        name, root, at, _, paths = line.split("\t")
        early = [entry for entry in paths.split() if seconds(entry) < 3600]
        entries = early + later(name, int(at), paths.split()[len(early) :])
        lines.append(f"{name}\t{root}\t{posted(int(at))}\t{len(entries)}\t{' '.join(entries)}\n")
    folder.mkdir(exist_ok=True)
    (folder / "dump.txt").write_text("".join(lines))
    return prepare("weibo", raw=folder / "dump.txt", out=folder / "shards", until="2020-01-01", **options).path


def seconds(entry):
    return int(entry.rpartition(":")[2])


def verdict(found, words):
    return next(each.verdict for each in found.findings if words in each.claim)


def notes(found, experiment):
    return dict(found.results.filter(experiment=experiment).drop_nulls("note").select("group", "note").rows())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("factor", "expected"), [(3, "Holds"), (1, "Not found")])
def test_drift_is_found_only_where_it_was_planted(tmp_path, seed, factor, expected):
    def later(name, at, entries):
        return entries * (factor if at > FIRST_POST + 3.5 * DAY else 1)

    assert verdict(study(shards_of(tmp_path, 700, seed, later=later), horizons="24h"), "drift") == expected


def test_noisy_nights_are_found(tmp_path):
    rng, night = np.random.default_rng(0), lambda at: at % 2 == 0

    def later(name, at, entries):
        return entries * (rng.choice([0, 8]) if night(at) else 1)

    def posted(at):
        return at - at % DAY + (20 if night(at) else 4) * 3600 + at % 3600  # 04:00 or 12:00 in Beijing

    found = study(shards_of(tmp_path, 700, posted=posted, later=later, hours="0-24"), horizons="24h")
    assert verdict(found, "quiet hours") == "Holds"


@pytest.mark.parametrize("predictable_until", [3600, 7200])
def test_the_opening_says_how_far_forecasts_reach(tmp_path, predictable_until):
    rng = np.random.default_rng(0)

    def later(name, at, entries):
        kept = [entry for entry in entries if seconds(entry) < predictable_until]
        return kept + ["1/2:50000"] * (int(rng.choice([100, 800])) - len(kept))

    found = study(shards_of(tmp_path, 400, later=later, max_observed=100), horizons="2h,24h")
    expected = "up to 2h from the post, and not clearly beyond" if predictable_until > 3600 else "do not clearly beat"
    assert expected in found.opening[0]


def test_scores_are_those_of_the_baseline_worked_out_directly(shard_folder):
    cascades, results = Shards(shard_folder).cascades, study(shard_folder, horizons="2h,24h").results
    train, test = (cascades.filter(split=name)["growth"].to_numpy() for name in ("train", "test"))
    average = np.log2(train + 1).mean()
    row = results.filter(group="average growth", horizon="24h").row(0, named=True)
    assert row["msle"] == pytest.approx(np.mean((np.log2(test + 1) - average) ** 2), abs=1e-5)
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean((test - train.mean()) ** 2)), abs=1e-5)
    assert (row["train"], row["test"], row["power"]) == (len(train), len(test), 0)
    assert row["rmse_low"] < row["rmse"] < row["rmse_high"]
    shares = dict(results.filter(experiment="bursts").select("group", "share").rows())
    assert shares["no burst"] + shares["one peak"] + shares["several peaks"] == pytest.approx(1, abs=1e-5)
    assert shares["no burst"] + shares["weak burst"] + shares["strong burst"] == pytest.approx(1, abs=1e-5)


def test_hindsight_counts_what_the_lines_hold(dump, shard_folder):
    shards = Shards(shard_folder)
    lines = {name: (int(at), paths.split()) for name, _, at, _, paths in (line.split("\t") for line in dump.open())}
    kept = [lines[name] for name in shards.cascades["cascade_id"]]
    found = look_back(shards, [4500, DAY], PeakRule(0, 24, 0, 3600, 24))
    for horizon, growth in zip((4500, DAY), found.growth, strict=True):
        assert growth.tolist() == [sum(3600 <= seconds(entry) < horizon for entry in paths) for _, paths in kept]
    tallest = [max(Counter(seconds(entry) // 3600 for entry in paths).values()) for _, paths in kept]
    assert found.peaks["height"].tolist() == tallest
    hours = Counter(((at + seconds(entry)) // 3600 + 8) % 24 for at, paths in kept for entry in paths[1:])
    assert found.reposts_by_hour.tolist() == [hours[hour] for hour in range(24)]


def test_what_comes_after_the_window_reaches_no_input(tmp_path, monkeypatch):
    def inputs(folder, later):
        seen, fit = [], Trees.fit
        with monkeypatch.context() as patch:
            patch.setattr(Trees, "fit", lambda x, *rest: seen.append(x) or fit(x, *rest))
            study(shards_of(folder, 200, later=later), horizons="24h")
        return seen

    plain = inputs(tmp_path / "plain", lambda name, at, entries: entries)
    bursting = inputs(tmp_path / "bursting", lambda name, at, entries: entries + ["1/2:9000"] * 99 * (int(name) % 2))
    assert np.array_equal(plain[0], bursting[0])
    assert max(x.shape[1] for x in bursting) == plain[0].shape[1]


@pytest.mark.parametrize(
    ("posted", "options", "activity", "drift"),
    [
        (lambda at: FIRST_POST + at % 36000, {}, "--hours 0-24", "less than two days"),
        (lambda at: FIRST_POST, {"hours": "0-24"}, "same time of day", "same post time"),
    ],
)
def test_what_the_data_cannot_support_is_named_and_the_rest_runs(tmp_path, posted, options, activity, drift):
    found = study(shards_of(tmp_path, 200, posted=posted, **options), horizons="24h")
    assert activity in notes(found, "activity")["quiet hours"]
    assert drift in notes(found, "drift")["later period"]
    assert "--follows" in notes(found, "features")["following network"]
    assert "--posts" in notes(found, "features")["content"]
    assert (verdict(found, "drift"), verdict(found, "quiet hours")) == ("Not tested", "Not tested")
    assert found.results.filter(group="all features")["msle"].item() > 0


def test_a_missing_text_that_gives_growth_away_is_no_finding_about_content(tmp_path):
    ids = np.arange(1, 501)
    pl.DataFrame({"cascade": ids, "text": np.where(ids % 2, "", "some words")}).write_csv(tmp_path / "posts.csv")

    def later(name, at, entries):
        return entries * (20 if int(name) % 2 else 1)

    found = study(shards_of(tmp_path, 500, later=later, posts=tmp_path / "posts.csv"), horizons="24h")
    power = dict(found.results.select("group", "power").rows())
    assert power["content"] > 0.4
    assert power["whether a post has text"] > 0.4
    assert abs(power["content, on posts with text"]) < 0.05


@pytest.mark.parametrize(("burst", "expected"), [(0, "Does not hold"), (500, "Holds")])
def test_only_a_peak_after_the_window_makes_a_cascade_burst(tmp_path, burst, expected):
    shards = shards_of(tmp_path, 100, later=lambda name, at, entries: ["1/2:50000"] * burst)
    assert verdict(study(shards, horizons=["24h"], seed=np.int64(1)), "Most cascades burst") == expected


def test_findings_are_judged_on_the_papers_own_features_and_rmse_on_a_fit_to_counts(shard_folder, monkeypatch):
    fits, fit = [], Trees.fit
    monkeypatch.setattr(Trees, "fit", lambda x, y, *rest: fits.append((x.shape[1], y)) or fit(x, y, *rest))
    groups = (
        study(shard_folder, horizons="24h")
        .results.filter(experiment="features")
        .filter(pl.col("note").is_null())["group"]
        .to_list()
    )
    groups.remove("average growth")
    widths = dict(zip(groups, (width for width, _ in fits[::2]), strict=False))
    assert (widths["repost network"], widths["repost network, extended"], widths["early dynamics"]) == (5, 26, 16)
    assert widths["the paper's features"] == 21 == fits[-1][0]
    np.testing.assert_allclose(fits[0][1], np.log2(1 + fits[1][1]))
