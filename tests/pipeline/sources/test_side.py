import gzip

import networkx as nx
import numpy as np
import polars as pl
import pytest

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.raw import delimited
from cassubts.pipeline.shards import Shards

ROOTS = {"01": "7", "2": "007", "3": "7", "4": "stranger"}


@pytest.fixture
def joined(tmp_path):
    raw = tmp_path / "lines.txt"
    raw.write_text("".join(f"{name}\t{root}\t{at}\t1\t{root}:0\n" for at, (name, root) in enumerate(ROOTS.items())))

    def join(flag, content, **options):
        table = content
        if isinstance(content, str):
            table = tmp_path / "table.csv"
            table.write_text(content)
        options |= {flag: table, "window": "1h", "horizon": "2h", "min_observed": 1, "until": "2020-01-01"}
        prepared = prepare("paths", raw=raw, out=tmp_path / "out", **options)
        cascades = Shards(prepared.path).cascades
        assert cascades["cascade_id"].to_list() == list(ROOTS)
        return cascades.select("^(post_|context_follow_).*$"), [
            note for note in prepared.manifest["notes"] if note.startswith("--")
        ]

    return join


def test_posts_join_by_id_as_text(joined):
    table = 'Cascade,text,photos,followers,following\n3,"a, ""b""\nc",1,"3,032",5.0\n1,no,0,0,0\n01,,TRUE,NA,\n'
    posts, notes = joined("posts", table)
    assert posts.to_dict(as_series=False) == {
        "post_text": [None, None, 'a, "b"\nc', None],
        "post_photos": [1, None, 1, None],
        "post_followers": [None, None, 3032, None],
        "post_following": [None, None, 5, None],
    }
    assert notes == ["--posts has the id of 2 of 4 cascades; the rest are unknown."]


def test_posts_may_have_any_of_the_columns_and_repeat_a_row(joined):
    posts, notes = joined("posts", "followers;cascade_id\n1;01\n2;2\n3;3\n4;4\n4;4\n")
    assert (posts.to_dict(as_series=False), notes) == ({"post_followers": [1, 2, 3, 4]}, [])


def test_further_columns_are_used_only_if_named(joined):
    table = 'cascade,Topic,length,likes,line\n01,sport,"1,200",5,TRUE\n2,NA,3.0,6,false\n3,7,"1.234,5",7,\n4,,,,\n'
    posts, notes = joined("posts", table, post_features="topic, length,line")
    assert posts.to_dict(as_series=False) == {
        "post_topic": ["sport", None, "7", None],
        "post_length": ["1200", "3", "1234.5", None],
        "post_line": ["1", "0", None, None],
    }
    assert notes == ["--posts has columns that are not used: 'likes'. --post-features names those to use."]
    with pytest.raises(InputError, match="no column 'score' among"):
        joined("posts", table, post_features="topic,score")
    with pytest.raises(InputError, match="give that table too"):
        joined("follows", "follower,followed\n1,7\n", post_features="topic")


@pytest.mark.parametrize(
    ("flag", "table", "message"),
    [
        ("posts", "cascade,photos\n9,1\n", "matches no cascade"),
        ("posts", "cascade,photos\n", "matches no cascade"),
        ("posts", "cascade,likes\n2,1\n", "line 1: there is no column 'text'"),
        ("posts", "cascade,photos\n2,1\n3,1\n2,2\n", r"line 4: the cascade '2' has other values in .*line 2"),
        ("posts", "cascade,followers\n2,1.2万\n", "line 2: its followers '1.2万' is not"),
        ("posts", "cascade,followers\n2,1.000\n", "line 2: its followers '1.000' is not"),
        ("posts", "cascade,followers\n2,-1\n", "line 2: its followers '-1' is not"),
        ("follows", "follower,followed\n1,2\n", "matches no cascade"),
        ("follows", "follower,followed\n", "matches no cascade"),
        ("follows", "1,7\n", "no column 'follower'"),
        ("follows", "follower,followed\n1,7\n1.2E+18,7\n", r"line 3: its follower '1.2E\+18'"),
        ("follows", "follower,followed\n1,\n", "line 2: its followed is empty"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(joined, flag, table, message):
    with pytest.raises(InputError, match=message):
        joined(flag, table)


def test_bad_posts_can_be_skipped(joined):
    posts, notes = joined("posts", "cascade,photos\n2,1\n3,1\n2,2\n4,many\n", skip_bad_lines=True)
    assert posts["post_photos"].to_list() == [None, None, 1, None]
    assert "skipped: 3" in notes[-1]


def test_follows_equal_networkx_in_any_order_and_across_files(joined, tmp_path, monkeypatch):
    users = np.array(["007", *map(str, range(25))])
    edges = [(one, other) for one, other in np.random.default_rng(0).choice(users, (300, 2)).tolist() if one != other]
    frame = pl.DataFrame(edges, ["follower", "followed"], orient="row")
    found, notes = joined("follows", frame.write_csv())

    graph = nx.DiGraph(edges)
    rank = nx.pagerank(graph, tol=1e-12)
    for row, root in zip(found.rows(), ("7", "007", "7"), strict=False):
        mutual = len(set(graph.pred[root]) & set(graph.succ[root]))
        expected = (graph.in_degree(root), graph.out_degree(root), graph.degree(root), mutual, rank[root])
        assert row == pytest.approx(expected, rel=1e-6)
    assert found.columns == [f"context_follow_{name}" for name in ("in", "out", "total", "mutual", "pagerank")]
    assert found.row(3) == (None,) * 5
    assert notes == ["--follows has the poster of 3 of 4 cascades; the rest are unknown."]

    monkeypatch.setattr(delimited, "BLOCK", 200)
    (folder := tmp_path / "parts").mkdir()
    (folder / "a.tsv.gz").write_bytes(gzip.compress(frame[:200].reverse().write_csv(separator="\t").encode()))
    frame[150:].write_parquet(folder / "b.parquet")
    assert joined("follows", folder)[0].equals(found)


def test_real_posts(shared, tmp_path):
    folder = shared / "data" / "weibo-ced"
    raw = tmp_path / "lines.txt"
    with gzip.open(folder / "dataset_weibo.txt.gz") as lines:
        raw.write_bytes(b"".join(lines.readlines(500_000)))
    prepared = prepare("weibo", raw=raw, out=tmp_path / "out", posts=folder / "posts.csv", until="2020-01-01")
    posts = pl.read_csv(folder / "posts.csv", schema_overrides={"cascade": pl.String})
    both = Shards(prepared.path).cascades.join(posts, left_on="cascade_id", right_on="cascade")
    assert len(both) == prepared.manifest["counts"]["kept"]
    assert both["post_followers"].equals(both["followers"])
    assert both["post_text"].equals(both["text"].str.strip_chars())
