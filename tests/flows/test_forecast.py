import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from benchmarks.simulate import FIRST_POST, simulate
from cassubts.flows.cli.predict import app
from cassubts.flows.forecast import forecast
from cassubts.model.interface import Forecast, Model
from cassubts.model.run import train
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.shards import Shards


def line(name, posted=FIRST_POST, reposts=12):
    return f"{name}\ta\t{posted}\t{reposts + 1}\ta:0 {' '.join(f'a/{n}:{100 * n}' for n in range(reposts))}\n"


@pytest.fixture(scope="module")
def run(shard_folder, tmp_path_factory):
    return train(shard_folder, out=tmp_path_factory.mktemp("run"), epochs=1)


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [line("z"), line("open", FIRST_POST + 3000), line("=small", reposts=2), line("007", FIRST_POST - 7200)]
    (tmp_path / "new.txt").write_text("".join(lines))
    return tmp_path / "new.txt"


def command(run, *arguments):
    arguments = ["--run", run.path, "--raw", "new.txt", "--out", "forecast.csv", *arguments]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_every_cascade_gets_a_row_in_input_order(run, new):
    table = forecast(run.path, new)
    assert table.columns == ["cascade_id", "observed", "predicted", "note", "as_of", "age", "run"]
    assert table["as_of"].dt.epoch("s")[:2].to_list() == [FIRST_POST + 3600, None]
    assert table.select("age", "run").unique().rows() == [(3600, run.id)]
    assert table.select("cascade_id", "observed", pl.col("predicted") >= 0).rows() == [
        ("z", 13, True),
        ("open", 13, None),
        ("=small", 3, True),
        ("007", 13, True),
    ]
    usual, waiting, small, early = table["note"]
    assert usual is None and "2016-06-01 09:50" in waiting and "fewer than 10" in small and "outside" in early


def test_a_cascade_larger_than_any_in_training_gets_a_note(run, shard_folder, new):
    most = Shards(shard_folder).cascades.filter(split="train")["observed"].max()
    crowds = [("equal", FIRST_POST, most), ("larger", FIRST_POST, most + 1), ("early", FIRST_POST - 7200, most + 1)]
    new.write_text(
        "".join(
            f"{name}\ta\t{posted}\t{size}\ta:0 {' '.join(f'a/{n}:9' for n in range(size - 1))}\n"
            for name, posted, size in crowds
        )
    )
    equal, larger, early = forecast(run, new, until="now")["note"]
    assert equal is None and larger.startswith("larger than any") and larger.endswith(f"{most:,}")
    assert early.startswith("outside") and early.endswith(f"; {larger}")


def test_the_moment_comes_from_the_data_and_not_from_the_files_dates(run, new):
    new.write_text(line("young"))
    os.utime(new, (FIRST_POST + 10**6,) * 2)
    assert forecast(run, new)["predicted"].to_list() == [None]
    assert forecast(run, new, until="now")["predicted"].item() > 0


def test_until_is_the_moment_of_the_data(run, new):
    assert forecast(run, new, until="2016-06-01 11:00")["predicted"].null_count() == 0
    assert forecast(run, new, until="2016-06-01")["predicted"].null_count() == 4


def test_the_command_writes_by_the_ending_and_may_be_run_again(run, new):
    for out in ("forecast.csv", "deep/er/forecast.PARQUET") * 2:
        result = command(run, "--out", out)
        assert result.exit_code == 0 and "=small" in result.stdout and "still open for 1" in result.stdout
    table, written = forecast(run, new), pl.read_csv("forecast.csv")
    assert pl.read_parquet("deep/er/forecast.PARQUET").equals(table)
    assert written["cascade_id"].to_list() == ["z", "open", "'=small", "007"]
    assert written["predicted"].equals(table["predicted"])


def test_a_forecast_inside_the_input_folder_is_not_read_as_input(run, new):
    assert [len(forecast(run, new.parent, out="forecast.csv")) for _ in range(2)] == [4, 4]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "x,y\n1,2\n"),
        ("a.csv", "cascade_id,observed,predicted,note,mine\n"),
        ("a.csv", "cascade_id,observed,predicted,high_priority,note\n"),
        ("a.csv", "cascade_id,observed,predicted,low,high,predicted_7d,note\n"),
        ("a.csv", "cascade_id,observed,predicted,low,high,predicted_manual,low_manual,high_manual,note\n"),
        ("a.parquet", "PAR1"),
    ],
)
def test_a_file_that_is_not_a_forecast_is_left_alone(run, new, name, content):
    (new.parent / name).write_text(content)
    assert "left alone" in command(run, "--out", name).stderr
    assert (new.parent / name).read_text() == content


def test_the_input_is_never_replaced(run, new):
    (new.parent / "link.csv").symlink_to(new)
    assert "is also an input" in command(run, "--out", "link.csv").stderr


def test_bad_lines_are_named_or_counted(run, new):
    new.write_text(line(1) + "cut\n" + line(2))
    assert "new.txt, line 2" in command(run).stderr and not (new.parent / "forecast.csv").exists()
    assert "Left out 1" in command(run, "--skip-bad-lines").stderr and len(pl.read_csv("forecast.csv")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "forecast.xlsx"], ".csv or .parquet"),
        (["--out", "new.txt/forecast.csv"], "a file is in the way"),
        (["--device", "cuda:99"], "not available"),
        (["--run", "."], "not a run folder"),
        (["--raw", "missing.txt"], "no such file"),
        (["--until", "tomorrow"], "give a date"),
        (["--at", "3h"], "--model ensemble"),
        (["--user-column", "who"], "is for events"),
    ],
)
def test_a_wrong_option_gets_one_line(run, new, arguments, message):
    result = command(run, *arguments)
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1


class Steady(Model):
    """Growth is the hours since the post, and the range reaches `level` either way on the log scale."""

    gives_ranges = True

    def fit(self, view, labels, fitting):
        self.fitted["needs"] = ["posts"] if any(name.startswith("post_") for name in view.queries.columns) else []

    def predict(self, view, horizons):
        middle = np.tile(np.log2(1 + np.array(horizons) / 3600), (len(view), 1))
        return Forecast(middle, lambda levels: middle[..., None] + 2 * np.array(levels) - 1)

    @property
    def needs(self):
        return self.fitted["needs"]


@pytest.fixture
def steady(monkeypatch, tmp_path):
    for module in ("run", "registry"):
        monkeypatch.setattr(f"cassubts.model.{module}.model_class", lambda name: Steady)
    return lambda shards: train(shards, "ensemble", out=tmp_path / "steady")


def test_ranges_and_curves(steady, shard_folder, new):
    run = steady(shard_folder)
    assert run.metrics["test"]["width_log"] == pytest.approx(1.8)
    forecast(run, new, at="2h,", out="forecast.csv")
    table = forecast(run, new, at=["6h", "90m"], level=0.5, out="forecast.csv")
    assert table.columns[2:8] == ["predicted", "low", "high", "predicted_90m", "low_90m", "high_90m"]
    assert table.select("predicted", "predicted_6h", "high_6h").row(0) == pytest.approx((24, 6, 7 * 2**0.5 - 1))
    assert table.row(1)[2:-4] == (None,) * 9
    for option, message in [({"at": "1h"}, "after this run's window"), ({"at": "2d"}, "24h"), ({"level": 90}, "0.9")]:
        with pytest.raises(InputError, match=message):
            forecast(run, new, **option)


def test_a_plot_replaces_only_a_plot(steady, shard_folder, new):
    run, plot = steady(shard_folder), new.parent / "curves.svg"
    assert [command(run, "--plot", plot).exit_code for _ in range(2)] == [0, 0]
    assert all(text in plot.read_text() for text in ("=small", "observed", "90% range"))
    plot.write_text("<svg/>")
    assert "left alone" in command(run, "--plot", plot).stderr


def test_posts_are_asked_for_only_by_a_model_that_uses_them(steady, prep, new):
    (posts := new.parent / "posts.csv").write_text("cascade,photos\n1,2\nz,1\n")
    assert "--posts is not read" in command(steady(prep(simulate(20))), "--posts", posts).stderr
    using = steady(prep(simulate(20), posts=posts))
    assert "give --posts" in command(using).stderr
    assert command(using, "--posts", posts).exit_code == 0


def test_a_cascade_that_the_posts_table_lacks_gets_a_note(steady, prep, new):
    (posts := new.parent / "posts.csv").write_text("cascade,photos\n1,2\nz,1\n")
    run = steady(prep(simulate(20), posts=posts))
    noted = ["--posts has nothing" in (note or "") for note in forecast(run, new, posts=posts)["note"]]
    assert noted == [False, False, True, True]
    new.write_text(line("alone"))
    assert "--posts has nothing" in forecast(run, new, posts=posts, until="now")["note"].item()


def events_table(cut):
    rows = []
    for name, _, posted, _, entries in (text.split("\t") for text in simulate(60, cut=cut)):
        for path, time in (entry.split(":") for entry in entries.split()):
            *_, parent, user = [None, *path.split("/")]
            rows.append((name, user, int(posted) + int(time), parent))
    return pl.DataFrame(rows, ["cascade", "user", "time", "parent"], orient="row")


def papers(last):
    rng, lines = np.random.default_rng(0), []
    for paper in range(400):
        cited = [str(int(paper * draw**2)) for draw in rng.random(12)]
        lines.append({"id": str(paper), "year": 1990 + paper // 40, "references": cited})
    return "".join(json.dumps(paper) + "\n" for paper in lines if paper["year"] <= last)


def spread_lines(shards):
    lines = []
    for name, root in shards.cascades.filter(split="test").select("cascade_id", "root").rows():
        graphs = shards.graphs(np.array([shards.row_of(name)]), users=True)
        users, events = (
            graphs.users.to_list(),
            zip(*(graphs.events[k] for k in ("source", "target", "time")), strict=True),
        )
        entries = [f"{users[source]}/{users[target]}:{time}" for source, target, time in events][1:]
        lines.append(f"{name}\t{root}\t0\t{len(entries) + 1}\t{root}:0 {' '.join(entries)}\n")
    return "".join(lines)


@pytest.mark.parametrize(
    ("source", "sampling"),
    [("weibo", "cumulative"), ("paths", "count"), ("events", "window"), ("dblp", "window"), ("synthetic", "window")],
)
def test_no_leak_from_any_source(tmp_path, source, sampling):
    whole, cut, until = tmp_path / "whole.txt", tmp_path / "cut.txt", "2020-01-01"
    options = {"raw": whole, "window": "1h", "horizon": "24h", "until": "2020-01-01"}
    if source == "synthetic":
        options, until = {"cascades": 400}, "9"
    elif source == "dblp":
        options, until = options | {"window": "3y", "horizon": "5y", "until": "1999", "min_observed": 3}, "1997"
        whole.write_text(papers(1999))
        cut.write_text(papers(1997))
    else:
        for path, end in ((whole, 86_400), (cut, 3600)):
            path.write_text(events_table(end).write_csv() if source == "events" else "".join(simulate(60, cut=end)))
    shards = Shards(prepare(source, out=tmp_path / "shards", sampling=sampling, **options).path)
    if source == "synthetic":
        cut.write_text(spread_lines(shards))
    run = train(shards, out=tmp_path / "run", epochs=1)
    tested = run.predictions.filter(split="test")
    both = tested.join(forecast(run, cut, until=until), "cascade_id")
    assert len(both) == len(tested) > 5
    np.testing.assert_allclose(np.log2(1 + both["predicted_right"]), np.log2(1 + both["predicted"]), atol=1e-4)


def test_reader_options_are_the_runs_unless_given(tmp_path):
    table, raw = events_table(86_400).rename({"user": "who"}), tmp_path / "events.csv"
    table.write_csv(raw)
    span = {"window": "1h", "horizon": "24h", "until": "2020-01-01"}
    shards = prepare("events", raw=raw, out=tmp_path / "shards", user_column="who", **span).path
    run = train(shards, out=tmp_path / "run", epochs=1)
    expected = forecast(run, raw)
    local = [f"{datetime.fromtimestamp(time, ZoneInfo('Asia/Tokyo')):%F %T}" for time in table["time"]]
    table.rename({"who": "user"}).with_columns(time=pl.Series(local)).write_csv(raw)
    assert forecast(run, raw, user_column="user", timezone="Asia/Tokyo").equals(expected)


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("table"), events_table(86_400)
    posts = table.select("cascade").unique().with_columns(photos=pl.col("cascade").cast(int) % 3)
    span = {"window": "1h", "horizon": "24h", "until": "2020-01-01"}
    shards = prepare("events", raw=table, posts=posts, out=folder / "shards", **span).path
    return train(shards, "ensemble", out=folder / "run", settings={"network": False}), table, posts, span


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_a_frame_and_its_file_give_the_same_shards_and_forecasts(table_run, convert, content_of, tmp_path):
    run, table, posts, span = table_run
    table.write_csv(tmp_path / "events.csv")
    posts.write_csv(tmp_path / "posts.csv")
    inputs = [
        {"raw": tmp_path / "events.csv", "posts": tmp_path / "posts.csv"},
        {"raw": convert(table), "posts": convert(posts)},
    ]
    of_file, of_frame = (
        content_of(Shards(prepare("events", out=tmp_path / "out", **span, **each).path)) for each in inputs
    )
    assert of_file == of_frame
    assert forecast(run, **inputs[0]).equals(forecast(run, **inputs[1]))


def test_threads_share_one_run_and_a_frame_touches_no_disk(table_run):
    run, table, posts, _ = table_run
    frames = [table.filter(pl.col("cascade").cast(int) % 4 == part) for part in range(4)] * 2
    expected, touched = [forecast(run, frame, posts=posts) for frame in frames], []
    watched = {"open", "os.mkdir", "tempfile.mkdtemp", "tempfile.mkstemp"}
    sys.addaudithook(lambda event, args: event in watched and touched.append(args))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda frame: forecast(run, frame, posts=posts), frames))
    watched.clear()
    assert not touched and all(one.equals(other) for one, other in zip(found, expected, strict=True))


def test_input_too_large_for_memory_gives_the_same(run, new, monkeypatch):
    expected = forecast(run, new)
    monkeypatch.setattr("cassubts.pipeline.prepare.MOST_IN_MEMORY", 0)
    assert forecast(run, new).equals(expected)
