import polars as pl
import pytest
from typer.testing import CliRunner

from benchmarks.simulate import simulate
from cassubts import Shards, prepare
from cassubts.flows import train as flow
from cassubts.flows.cli.train import app
from cassubts.flows.takeover import objection
from cassubts.model.run import Run, train
from cassubts.pipeline.errors import InputError
from tests.flows.feeds import DAY, START, before


@pytest.fixture
def judge(prep, tmp_path):
    """The objection to a model of some cascades, in place of a ridge regression on 600."""
    old = train(prep(simulate(600)), "feature-linear", out=tmp_path / "old")

    def judge(model, lines, **options):
        shards = prep(lines, **options)
        return objection(train(shards, model, out=tmp_path / "new"), old, shards)

    return judge


def test_a_run_as_good_takes_over_and_a_constant_does_not(judge):
    lines = [*simulate(600), *simulate(100, seed=1)]
    assert judge("feature-linear", lines) is None
    assert "its MSLE is" in judge("mean", lines)
    assert judge("mean", lines, window="2h") is None


@pytest.mark.parametrize("seed", [0, 1], ids=["known cascades", "new cascades"])
def test_too_little_evidence_lets_nothing_through_that_learned_from_far_less(judge, seed):
    assert "from 18 cascades, and the run in use from 600" in judge("feature-linear", simulate(18, seed=seed))


def test_a_job_fails_on_a_rejected_run_trains_it_once_and_can_be_overruled(api, tmp_path, monkeypatch):
    (raw := tmp_path / "dump.txt").write_text("".join(simulate(200)))
    options = {"source": "weibo", "raw": [raw], "out": tmp_path / "shards", "until": "2020-01-01"}
    training = {"model": "mean", "out": (out := tmp_path / "run")}
    good = flow.train_flow(options, training).record
    raw.write_text("".join(simulate(30)))
    with pytest.raises(InputError, match=r"was rejected.*too few"):
        flow.train_flow(options, training)
    monkeypatch.setattr(flow, "train", None)
    with pytest.raises(InputError, match=r"was rejected.*cascade-train --restore"):
        flow.train_flow(options, training)
    assert Run(out).record == good
    assert CliRunner().invoke(app, ["--restore", str(out / "rejected")]).exit_code == 0
    assert flow.train_flow(options, training).record != good == Run(out / "previous").record


@pytest.mark.parametrize(("first", "last", "verdict"), [(0, 26, None), (20, 22.5, "It learned from")])
def test_an_any_age_run_is_judged_on_its_forward_forecasts(live_run, tmp_path, first, last, verdict):
    raw = before(START + last * DAY).filter(pl.min("time").over("cascade") >= START + first * DAY)
    shards = Shards(prepare("events", raw=raw, out=tmp_path / "shards", window="any", horizon="24h").path)
    new = train(shards, out=tmp_path / "run")
    if verdict:
        assert verdict in objection(new, live_run, shards)
    else:
        assert objection(new, live_run, shards) is None
        new.predictions = new.predictions.with_columns(predicted=5.0)
        assert "its MSLE is" in objection(new, live_run, shards)
