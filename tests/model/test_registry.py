"""What must hold for every model."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulate import DAY, simulate
from cassubts.flows.checks import check_model
from cassubts.flows.forecast import forecast
from cassubts.model.defaults import DEFAULTS
from cassubts.model.neural import Neural
from cassubts.model.registry import MODELS, model_class
from cassubts.model.run import Run, train
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.raw import files
from cassubts.pipeline.shards import Shards

CASCADES = 150


def assert_same(found, expected):
    columns = [name for name in ("predicted", "low", "high") if name in expected.columns]
    np.testing.assert_allclose(
        np.log2(1 + found[columns].to_numpy()), np.log2(1 + expected[columns].to_numpy()), atol=1e-3
    )


def prepared(folder, lines):
    (folder / "dump.txt").write_text("".join(lines))
    return Shards(prepare("weibo", raw=folder / "dump.txt", out=folder / "shards", until="2020-01-01").path)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("whole"), simulate(CASCADES))


@pytest.fixture(scope="module")
def blinded(shards, tmp_path_factory):
    """The same lines with the test cascades' futures deleted, in another order and spread over several shards."""
    tested = set(shards.cascades.filter(split="test")["cascade_id"])
    pairs = zip(simulate(CASCADES), simulate(CASCADES, cut=3600), strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK", 50_000)
        lines = [cut if cut.split("\t")[0] in tested else whole for whole, cut in pairs]
        blinded = prepared(tmp_path_factory.mktemp("blinded"), lines[::-1])
    assert len(blinded.manifest["files"]["graphs"]) > 1
    assert blinded.cascades.filter(split="test")["growth"].sum() == 0
    return blinded


@pytest.fixture(scope="module")
def runs(shards, tmp_path_factory):
    return {name: train(shards, name, out=tmp_path_factory.mktemp("run"), epochs=2) for name in MODELS}


@pytest.fixture(params=MODELS)
def run(request, runs):
    return runs[request.param]


def scrambled(line, moment, rng):
    """Replace all that a cascade has from `moment` on with new events, by its own users and by strangers."""
    name, root, posted, _, events = line.split("\t")
    age = max(moment - int(posted), 1)
    kept = [event for event in events.split() if int(event.split(":")[1]) < age]
    paths = rng.choice([event.split(":")[0] for event in kept], rng.integers(50))
    kept += [f"{path}/{rng.integers(3000)}:{age + rng.choice([0, rng.integers(DAY)])}" for path in paths]
    return f"{name}\t{root}\t{posted}\t{len(kept)}\t{' '.join(kept)}\n"


def test_a_wrong_name_is_answered_with_the_valid_ones():
    with pytest.raises(InputError, match=r"Unknown model 'casubts': choose from cassubts, .*xgboost"):
        model_class("casubts")


def test_a_saved_run_forecasts_as_the_trained_model_did(run, shards):
    assert_same(Run(run.path).predict(shards.view(shards.rows("test"))), run.predictions.filter(split="test"))
    assert run.predictions["predicted"].is_finite().all()
    assert {path.suffix for path in run.path.iterdir()} <= {".json", ".parquet", ".safetensors"}


def test_a_batch_gives_what_its_cascades_give_one_at_a_time(run, shards):
    rows = np.r_[shards.rows("test")[:5], shards.cascades["nodes"].arg_max()]
    assert_same(pl.concat(run.predict(shards.view([row])) for row in rows), run.predict(shards.view(rows)))


def test_every_parameter_gets_a_gradient(run, shards):
    model = Run(run.path).model
    if isinstance(model, Neural):
        model.network.train()
        rows = shards.rows("train")
        model.loss(model.on_device(shards.view()).batch(rows), torch.ones(len(rows), 1)).backward()
        weights = model.network.named_parameters()
        assert [name for name, weight in weights if weight.grad is None or not weight.grad.any()] == []
    else:
        assert model.fitted


def test_no_leak_when_trained_afresh(run, blinded, tmp_path):
    assert_same(train(blinded, run.name, out=tmp_path, epochs=2).predictions, run.predictions)


def test_no_leak_when_forecast_afresh(run, tmp_path):
    (tmp_path / "new.txt").write_text("".join(simulate(CASCADES, cut=3600)))
    tested = run.predictions.filter(split="test")
    found = tested.select("cascade_id").join(
        forecast(run, tmp_path / "new.txt", until="2020-01-01"), "cascade_id", maintain_order="left"
    )
    assert_same(found, tested)


def test_a_lone_post_is_forecast(run, tmp_path):
    (tmp_path / "new.txt").write_text("1\tnew\t1464739200\t1\tnew:0\n")
    assert np.isfinite(forecast(run, tmp_path / "new.txt", until="2020-01-01")["predicted"].item())


@pytest.mark.parametrize("name", [name for name in MODELS if name != "mean"])
def test_every_model_learns_and_passes_the_checks_that_users_run(name):
    check_model(name, epochs=15)


@settings(max_examples=4)
@given(last=st.integers(0, 100), seed=st.integers(0, 1000))
def test_scrambling_everything_after_a_views_moment_changes_nothing(runs, shards, tmp_path_factory, last, seed):
    view, rng = shards.view(np.arange(last + 1)), np.random.default_rng(seed)
    moment = view.queries["posted"].max() + 3600
    changed = prepared(
        tmp_path_factory.mktemp("changed"), [scrambled(each, moment, rng) for each in simulate(CASCADES)]
    )
    same_queries = changed.view(np.array([changed.row_of(name) for name in view.queries["cascade_id"]]))
    for run in runs.values():
        assert_same(run.predict(same_queries), run.predict(view))


def test_settings_are_checked_without_importing_a_model(shards):
    assert {name: model_class(name).defaults for name in MODELS} == DEFAULTS
    code = "import sys; from cassubts.flows.cli.train import app\ntry: app()\nfinally: print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, "--shards", shards.path, "--set", "widht=3"], capture_output=True
    )
    assert b"Unknown setting 'widht'" in done.stderr and not {b"torch", b"polars"} & {*done.stdout.split()}
