import json
import shutil

import numpy as np
import pytest

from benchmarks.simulate import simulate
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.raw import files
from cassubts.pipeline.shards import Shards


def test_rows_come_back_in_the_order_asked_from_any_shard(prep, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 5000)
    shards, rows = prep(simulate(30)), np.array([29, 3, 3, 17, 0])
    graphs, chosen = shards.graphs(rows, users=True), shards.cascades[rows]
    assert len(shards.manifest["files"]["graphs"]) > 3
    assert graphs.users[graphs.nodes.offsets[:-1]].to_list() == chosen["root"].to_list()
    assert graphs.events.sizes.tolist() == chosen["observed"].to_list()
    assert shards.later(rows).sizes.tolist() == chosen["growth"].to_list()
    assert len(shards.edges()) == shards.cascades["edges"].sum()
    assert len(shards.graphs([])) == 0
    assert len(shards.graphs(np.arange(30) % 2 == 0)) == 15


def test_what_follows_the_window_changes_no_input(prep):
    whole, cut = prep(simulate(30), min_observed=np.int64(10)), prep(simulate(30, cut=3600), min_observed=10)
    assert whole.cascades.drop("growth").equals(cut.cascades.drop("growth"))
    for kind in ("graphs", "snapshots", "users"):  # a file's name holds its checksum
        assert whole.manifest["files"][kind] == cut.manifest["files"][kind]


def test_later_edges_are_stored_on_request(prep):
    line = "1\tr\t1000\t4\tr:0 r/a:5 r/a/b:4000 r/c:90000"
    assert prep(line, later_edges=True).later_edges("1").rows() == [(4000, "a", "b", True)]
    with pytest.raises(InputError, match="--later-edges"):
        prep(line).later_edges("1")


@pytest.mark.parametrize("kind", ["cascades", "index", "graphs", "snapshots", "users", "later"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-40] + b"\x7f" + data[-39:]])
def test_a_damaged_file_is_detected(shard_folder, tmp_path, kind, damage):
    copy = shutil.copytree(shard_folder, tmp_path / "copy")
    path = copy / Shards(copy).manifest["files"][kind][0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name} is missing or damaged: run cascade-prep"):
        Shards(copy).nodes(), Shards(copy).later()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "version 99"), ({"fingerprint": ""}, "altered"), ({"format": "x"}, "not written by")],
)
def test_a_foreign_or_altered_manifest_is_refused(shard_folder, tmp_path, change, message):
    (tmp_path / "manifest.json").write_text(json.dumps(Shards(shard_folder).manifest | change))
    with pytest.raises(InputError, match=message):
        Shards(tmp_path)


def test_with_no_dump_the_error_says_where_to_get_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"data/raw/weibo.*dataset_weibo\.txt.*https://"):
        prepare("weibo")
