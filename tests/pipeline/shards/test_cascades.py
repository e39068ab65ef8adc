import numpy as np
import polars as pl
import pytest

from benchmarks.simulate import FIRST_POST, simulate
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw import files
from cassubts.pipeline.shards.ids import hash_ids

LINES = simulate(40)


@pytest.fixture
def cascades(prep, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 8000)
    return prep(LINES, window="any").any_age()


def shapes(graphs):
    """Each cascade's nodes and events, without the node numbers, which break ties by id."""
    nodes = zip(graphs.nodes.owner, *(graphs.nodes[name] for name in ("time", "in_degree", "out_degree")), strict=True)
    events = zip(graphs.events.owner, graphs.events["time"], graphs.events["step"], strict=True)
    return sorted(nodes), sorted(events), graphs.snapshots.tolist()


@pytest.mark.parametrize("window", [600, 7200])
def test_a_view_at_one_age_is_that_windows_shards(cascades, prep, window):
    shards, rows = prep(LINES, window=f"{window}s"), np.arange(len(cascades))
    view, labels = cascades.at(window).view(rows, window), cascades.labels(rows, window)
    assert view.queries.select(shards.view().queries.columns).equals(shards.view().queries)
    assert shapes(view.graphs()) == shapes(shards.graphs())
    assert labels.growth.tolist() == shards.cascades["growth"].to_list()
    marks = np.array([window + 1, 20_000, 86_400])
    assert (labels.growth_by(marks) == shards.labels().growth_by(marks)).all()


def test_one_cascade_may_be_asked_at_several_ages(cascades):
    view = cascades.view(np.array([7, 2, 7]), np.array([3600, 1, 60]))
    alone = [cascades.view(np.array([row]), age) for row, age in ((7, 3600), (2, 1), (7, 60))]
    assert view.queries["observed"].to_list() == [each.queries["observed"].item() for each in alone]
    assert view.graphs().events.sizes.tolist() == view.queries["observed"].to_list()


def test_until_gives_what_the_file_cut_at_that_moment_gives(cascades, prep):
    moment, cut = FIRST_POST + 3 * 86_400 + 7200, []
    for name, root, posted, _, paths in (line.split("\t") for line in LINES):
        if kept := [path for path in paths.split() if int(posted) + int(path.split(":")[1]) < moment]:
            cut.append(f"{name}\t{root}\t{posted}\t{len(kept)}\t{' '.join(reversed(kept))}\n")
    then, known = prep(cut[::-1], window="any", until="2016-06-04 10:00").any_age(), cascades.until(moment)
    assert 0 < len(known) < len(cascades) and then.table.equals(known.table)
    for name in ("time", "user", "parent"):
        assert then.events()[name].tolist() == known.events()[name].tolist()


def test_a_young_cascade_is_labelled_as_far_as_it_was_followed(prep):
    line = f"p\ta\t{FIRST_POST}\t4\ta/c:900 a:0 a/b:0 a/b/d:5000\n"
    cascades = prep([line], window="any", until="2016-06-01 09:00").any_age()
    labels = cascades.labels(np.array([0]), 60)
    assert (labels.growth.item(), labels.followed.item()) == (1, 3600)
    assert labels.growth_by(np.array([900, 901, 86_400])).tolist() == [[0, 1, 1]]
    assert cascades.events()["user"].tolist() == hash_ids(pl.Series(["a", "b", "c"])).tolist()


def test_any_age_has_no_filter_on_hours_or_size_and_no_split(prep):
    shards = prep([f"p\ta\t{FIRST_POST - 7200}\t1\ta:0\n"], window="any", hours=None, min_observed=None)
    assert len(shards) == shards.protocol.min_observed == 1
    with pytest.raises(InputError, match="cascade-backtest"):
        shards.rows("train")
    with pytest.raises(InputError, match="--split is for one fixed window"):
        prep(LINES, window="any", split="random")


def test_ids_hash_the_same_in_every_release_and_any_company():
    ids = pl.Series(["7", "007", "", None, "-1", "a long id, over eight bytes", "a long id, over eight byte5", "北京"])
    hashes = hash_ids(ids)
    assert hashes[2:5].tolist() == [0, 0, 0] and len(set(hashes.tolist())) == 6
    assert [hash_ids(ids[n : n + 1]).item() for n in range(len(ids))] == hashes.tolist()
    assert hashes[[0, 5]].tolist() == [395110659531182246, 12859777073047050097]
