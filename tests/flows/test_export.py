import csv
import pickle
from collections import Counter

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from benchmarks.simulate import FIRST_POST, simulate
from cassubts import export
from cassubts.flows.cli.export import app

SPLITS = ("train", "val", "test")


def lines(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def read_casflow(folder):
    return {each[0]: (part, len(each) - 2, int(each[-1])) for part in SPLITS for each in lines(folder / f"{part}.txt")}


def read_deephawkes(folder):
    paths = {each[0]: len(each) - 1 for part in SPLITS for each in lines(folder / f"shortestpath_{part}.txt")}
    graphs = [(part, each) for part in SPLITS for each in lines(folder / f"cascade_{part}.txt")]
    assert all(int(each[3]) == paths[each[0]] for _, each in graphs)
    return {each[0]: (part, int(each[3]), int(each[5])) for part, each in graphs}


def read_ctcp(folder):
    ids = np.array([row["casid"] for row in csv.DictReader((folder / "cassubts_metadata.csv").read_text().split())])
    np.random.default_rng(0).shuffle(ids)
    rows = csv.DictReader((folder / "cassubts.csv").read_text().split())
    counts = Counter((row["cas"], int(row["time"]) < 3600) for row in rows)
    parts = zip(SPLITS, np.split(ids, [int(0.7 * len(ids)), int(0.85 * len(ids))]), strict=True)
    return {name: (part, counts[name, True], counts[name, False]) for part, names in parts for name in names}


@pytest.mark.parametrize("read", [read_casflow, read_deephawkes, read_ctcp], ids=lambda read: read.__name__)
def test_the_files_read_back_give_the_same_cohort_split_and_labels(prep, tmp_path, read):
    shards, kind = prep(simulate(90), protocol="ctcp"), read.__name__.removeprefix("read_")
    arguments = ["--shards", str(shards.path), "--format", kind, "--out", str(tmp_path / "out")]
    assert [CliRunner().invoke(app, arguments).exit_code for _ in range(2)] == [0, 0]
    expected = shards.cascades.select("cascade_id", "split", "observed", "growth").rows()
    assert read(tmp_path / "out") == {name: tuple(rest) for name, *rest in expected}


def test_paths_are_whole_and_odd_ids_are_numbered(prep, tmp_path):
    shards = prep([f"=a,b\tann\t{FIRST_POST}\t5\tann:0 ann/bo:5 ann/bo/cy:9 ann/bo/cy/ann:20 ann/zoe:9000\n"])
    export(shards, "casflow", tmp_path / "out")
    assert lines(tmp_path / "out/train.txt") == [["0", "0:0", "0,1:5", "0,1,2:9", "0,1,2,0:20", "1"]]
    assert pl.read_parquet(tmp_path / "out/users.parquet")["user"].to_list() == ["ann", "bo", "cy"]
    assert pl.read_parquet(tmp_path / "out/cascades.parquet").row(0)[:2] == ("0", "=a,b")
    assert sorted(pickle.loads((tmp_path / "out/global_graph.pkl").read_bytes())) == ["0", "1", "2"]
