"""Every release must open the folders in `format-1`, which release 0.1.0 made from simulated input. Never remake them.

`made-with.json` has the options of each folder in `sources`, and of the forecast that each of `runs` gave.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from polars import read_parquet
from polars.testing import assert_frame_equal

from cassubts.flows.forecast import forecast
from cassubts.model.run import Run
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.shards import Shards

STORED = Path(__file__).parent / "format-1"
MADE_WITH = json.loads((STORED / "made-with.json").read_text())


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return shutil.copytree(STORED, tmp_path_factory.mktemp("stored") / "format-1")


@pytest.fixture
def kept(copy, monkeypatch):
    monkeypatch.chdir(copy)
    return copy


def test_the_shards_hold_what_their_dump_gives_today(kept, prep, content_of):
    shards, fresh = Shards(kept / "shards"), prep(raw=kept / "dump.txt", hours=None, min_observed=None)
    shards.verify()
    fresh.cascades = fresh.cascades.select(shards.cascades.columns)
    assert content_of(shards) == content_of(fresh)


@pytest.mark.parametrize("name", MADE_WITH["sources"])
def test_the_shards_of_each_source_hold_what_their_input_gives_today(kept, name, content_of, tmp_path):
    shards, fresh = Shards(f"sources/{name}"), Shards(prepare(out=tmp_path, **MADE_WITH["sources"][name]).path)
    shards.verify()
    fresh.cascades = fresh.cascades.select(shards.cascades.columns)
    assert content_of(shards) == content_of(fresh)


def test_the_run_forecasts_as_it_did(kept):
    run = Run(kept / "run")
    found = run.predictions.join(forecast(run, "dump.txt", until="2020-01-01"), "cascade_id", maintain_order="left")
    np.testing.assert_allclose(found["predicted_right"], run.predictions["predicted"], rtol=1e-4)


@pytest.mark.parametrize("name", MADE_WITH["runs"])
def test_every_kind_of_run_forecasts_as_it_did(kept, name):
    run, made = Run(f"runs/{name}"), MADE_WITH["runs"][name]
    then, now = read_parquet(f"forecasts/{name}.parquet").drop("note"), forecast(run, **made["forecast"])
    assert_frame_equal(now.select(then.columns), then, rel_tol=1e-4, abs_tol=1e-4)
    on_shards = run.predict(Shards(f"sources/{made['shards']}"))
    assert_frame_equal(on_shards, run.predictions.select(on_shards.columns), rel_tol=1e-4, abs_tol=1e-4)
