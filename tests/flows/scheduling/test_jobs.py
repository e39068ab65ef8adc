import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cassubts.flows.cli.schedule import app
from cassubts.flows.scheduling.deployments import _call, next_run
from cassubts.flows.scheduling.jobs import PrepareJob, read_jobs
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.task.options import PrepOptions

NIGHTLY = '[nightly]\nsource = "weibo"\ncron = "0 3 * * *"\n'
LIVE = f"""{NIGHTLY}train.model = "mean"
[live]
interval = "5m"
[live.forecast]
run = "runs/weibo-mean"
raw = []
out = "live"
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(*arguments):
    return CliRunner().invoke(app, [*arguments, "--check"])


def test_a_file_as_people_save_it():
    Path("config/dumps").mkdir(parents=True)
    text = """
        [papers]
        source = "dblp"
        interval = "12 hours"
        train = {model = "mean", out = "run"}
        options = {raw = "dumps", min-observed = 5, until = 1999}
        [posts]
        source = "weibo"
        cron = "0 3 * * mon-fri"
        timezone = "Asia/Shanghai"
        train = true
        options.until = 2016-06-03
    """
    Path("config/jobs.toml").write_text(text, "utf-8-sig", newline="\r\n")
    papers, posts = read_jobs(Path("config/jobs.toml"))
    assert papers.options == PrepOptions("dblp", [Path("config/dumps")], min_observed=5, until="1999")
    assert papers.seconds == 43_200 and papers.train == TrainOptions("mean", Path("config/run"))
    assert posts.options.until == "2016-06-03" and posts.train == TrainOptions()
    given = _call(posts)[1]
    assert given["training"]["out"] == str(Path.cwd() / "runs/weibo-cassubts")
    assert given["options"]["out"] == str(Path.cwd() / "data/processed/weibo")
    assert given["options"]["raw"] == [str(Path.cwd() / "data/raw/weibo")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no jobs"),
        ("[nightly\n", "not TOML.*line 1"),
        ('source = "weibo"', "A job is a table of its own"),
        ('[[jobs]]\nsource = "weibo"', "A job is a table of its own"),
        (NIGHTLY.replace("nightly", '"a/b"'), "Give it a name"),
        (NIGHTLY.replace("weibo", "wiebo"), "Unknown source"),
        (NIGHTLY.replace("0 3", "0 25"), "bad hour"),
        (NIGHTLY.replace("3 * *", "3 31 2"), "bad day-of-month"),
        (NIGHTLY.replace("0 3 * * *", "nightly"), "not five fields"),
        (NIGHTLY.replace("cron", "#"), "Give either cron"),
        (NIGHTLY + 'interval = "1h"', "Give either cron"),
        (NIGHTLY.replace("cron", "interval = 60 #"), "give a number with a unit"),
        (NIGHTLY + 'timezone = "Beijing"', "a zone's name"),
        (NIGHTLY + "trian = true", "Unknown key 'trian' in the job: write train"),
        (NIGHTLY + 'window = "2h"', r"move it under \[nightly.options\]"),
        (NIGHTLY + 'options.windw = "2h"', "Unknown key 'windw' in options: write window"),
        (NIGHTLY + 'options.window = "2 fortnights"', "--window 2 fortnights"),
        (NIGHTLY + 'options.seed = "one"', "seed: Expected int, got str"),
        (NIGHTLY + "options.out = 3", "out: Expected a path"),
        (NIGHTLY + 'options.raw = "dumsp"', "dumsp does not exist"),
        (NIGHTLY + 'options.out = "."', "not a shard folder"),
        (NIGHTLY + 'train = "yes"', "give a table, true or false"),
        (NIGHTLY + 'train.model = "gpt"', "Unknown model"),
        (NIGHTLY + 'train = {model = "mean", settings = {depth = 3}}', "Unknown setting 'depth'"),
        (NIGHTLY + 'train.out = "data/processed/weibo"', "both the shards and the run"),
        (LIVE.replace("weibo-mean", "other"), "runs/other is not a run folder"),
        (LIVE.replace('out = "live"', ""), "missing required field out"),
        (LIVE.replace("[]", '"."'), "inside raw or run"),
        (LIVE + "alert = 0.5", "give both"),
        (LIVE + "over = 100", "--over needs"),
        (LIVE + 'keep = "1h"', "more than the horizon"),
        (LIVE + 'max-silence = "long"', "give a number with a unit"),
        (LIVE + '[check]\ninterval = "1h"\nscore = "nightly"', "name of a sound forecast job"),
        (NIGHTLY + NIGHTLY.replace("nightly", "other"), "job other: Job nightly writes data/processed/weibo too"),
    ],
)
def test_a_wrong_file_is_refused_in_one_line(text, message):
    Path("jobs.toml").write_text(text)
    result = check("jobs.toml")
    assert result.exit_code == 1 and re.fullmatch(f"Error: jobs.toml.*{message}.*\n", result.stderr)


def test_every_wrong_job_is_reported():
    Path("jobs.toml").write_text(NIGHTLY + '[a]\nsource = "x"\ninterval = "1h"\n[b]\nsource = "dblp"')
    assert re.findall(r"job (\w+):", check("jobs.toml").stderr) == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("weibo", "Give either cron"),
        ("job.toml", "neither a file of jobs nor a source"),
        ("jobs.toml --window 2h", "describes its own jobs"),
        ("weibo --interval 1h --silence off", "--silence is for dblp"),
        ("events --interval 1h --window 1h --horizon 2h --timezone Asia/Tokyo", "--data-timezone"),
    ],
)
def test_wrong_flags_are_refused(arguments, message):
    Path("jobs.toml").write_text(NIGHTLY)
    result = check(*arguments.split())
    assert result.exit_code == 1 and message in result.stderr


def test_one_job_by_flags_alone():
    result = check("weibo", "--cron", "30 3 * * *", "--timezone", "Asia/Shanghai", "--out", "fresh", "--model", "mean")
    assert re.fullmatch(r"fresh: next run .* 03:30:00 Asia/Shanghai, into fresh and runs/fresh-mean\n", result.stdout)
    assert not any(Path().iterdir())


def test_an_interval_counts_from_midnight_in_its_zone():
    before = datetime.now(UTC)
    due = next_run(PrepareJob("job", PrepOptions("weibo"), interval="6h", timezone="Asia/Kolkata"))
    assert (due.hour % 6, due.minute, due.second) == (0, 0, 0)
    assert before <= due <= datetime.now(UTC) + timedelta(hours=6)
