"""Exports as they come: tables of messages, posts in a file of their own, placeholders and offsets."""

import json
import re
import shlex
from functools import partial
from itertools import count
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest

from benchmarks.events import as_events
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observe, prepare
from cassubts.pipeline.raw import delimited
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.sources import events

T = 1_706_691_600
TASK = {"window": "1h", "horizon": "24h", "min_observed": 1, "until": "2025-01-01"}
PAGES = {f"{column}_column": f"data.{column}" for column in ("cascade", "user", "time")}
CHAIN = {("ann", "bo"), ("bo", "cy"), ("cy", "di")}


@pytest.fixture(scope="module")
def prep(tmp_path_factory):
    """Prepare files given as text, with `|` for a line's end; as records; or as frames."""
    root, numbers = tmp_path_factory.mktemp("messages"), count()

    def prep(*files, **options):
        (folder := root / str(next(numbers))).mkdir()
        for number, file in enumerate(files):
            if isinstance(file, list):
                (folder / f"{number}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in file))
            else:
                text = file.replace("|", "\n") + "\n" if isinstance(file, str) else file.write_csv()
                (folder / f"{number}.csv").write_text(text)
        return Shards(prepare("events", raw=folder, out=folder / "out", **TASK | options).path)

    return prep


def labels(shards):
    return {name: tuple(rest) for name, *rest in shards.cascades["cascade_id", "root", "observed", "growth"].rows()}


def edges(shards, cascade="p1"):
    return set(shards.to_networkx(cascade).edges)


def notes(shards):
    return " ".join(shards.manifest["notes"])


def counts(shards):
    return shards.manifest["counts"]["dropped"] | shards.manifest["counts"]["skipped"]


def thread(post_parent="", cascade="p1,"):
    rows = [("p1", "ann", post_parent, 0), ("m1", "bo", "p1", 600), ("m2", "cy", "m1", 1200), ("m3", "di", "m2", 1800)]
    lines = [f"{cascade}{name},{user},{parent},{T + age}" for name, user, parent, age in rows]
    return "|".join(["cascade," * bool(cascade) + "id,user,parent,time", *lines, f"{cascade}m4,ed,m1,{T + 9000}"])


@pytest.mark.parametrize("cascade", ["p1,", ""])
@pytest.mark.parametrize("post_parent", ["", "0", "p1", "None"])
def test_parents_that_are_messages_become_their_authors(prep, post_parent, cascade):
    shards = prep(thread(post_parent, cascade))
    assert (labels(shards), edges(shards)) == ({"p1": ("ann", 4, 1)}, CHAIN)
    assert "Parents in 'parent' are read as messages." in notes(shards)


@pytest.mark.parametrize("post_parent", ["0", "ann"])
def test_a_post_among_users_may_have_the_parent_0_or_itself(prep, post_parent):
    shards = prep(f"cascade,user,parent,time|p1,ann,{post_parent},{T}|p1,bo,ann,{T + 5}|p1,cy,0,{T + 9}")
    assert (labels(shards), edges(shards)) == ({"p1": ("ann", 3, 0)}, {("ann", "bo"), ("ann", "cy")})
    assert "read as users" in notes(shards)


def test_0_may_be_a_real_user_or_message(prep):
    assert edges(prep(f"cascade,user,parent,time|p1,1,,{T}|p1,0,1,{T + 1}|p1,2,0,{T + 2}")) == {("1", "0"), ("0", "2")}
    assert labels(prep(f"id,user,parent,time|0,ann,,{T}", f"id,user,parent,time|1,bo,0,{T + 1}")) == {
        "0": ("ann", 2, 0)
    }


def test_a_missing_parent_hangs_off_the_post_and_a_missing_post_drops_its_cascade(prep):
    more = f"|p1,m5,fay,gone,{T + 5}|p2,m6,bo,p2,{T}|p2,m7,cy,,{T + 9}|p3,p3,bo,,{T}"
    shards = prep(thread() + more)
    assert (sorted(labels(shards)), counts(shards)) == (["p1", "p3"], {"no_post": 1})
    assert edges(shards) == CHAIN | {("ann", "fay")}
    assert "1 are not in the data" in notes(shards)


def test_chains_with_no_post_and_loops_are_dropped(prep):
    shards = prep(
        thread(cascade="") + f"|a,bo,gone,{T}|b,cy,a,{T}|x,bo,y,{T}|y,cy,z,{T}", f"id,user,parent,time|z,di,x,{T}"
    )
    assert labels(shards) == {"p1": ("ann", 4, 1)}
    assert set(counts(shards)) == {"no_post"}


def test_a_message_counts_once_though_a_later_export_lost_its_author(prep):
    shards = prep(thread() + f"|p1,m2,cy,m1,{T + 1200}|p1,m5,cy,m1,{T + 1200}", thread().replace("bo", "[deleted]"))
    assert (labels(shards), edges(shards)) == ({"p1": ("ann", 5, 1)}, CHAIN)


def test_row_numbers_called_id_do_not_turn_users_into_messages(prep, dump):
    table = as_events(dump).collect()
    assert prep(table.with_row_index("id")).edges().equals(prep(table).edges())
    assert labels(prep(table.rename({"cascade": "id"}), cascade_column="id")) == labels(prep(table))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (thread().replace(",id,", ",mid,"), {}, "almost no parent in 'parent'.*--id-column"),
        (f"id,user,parent,time|1,a,,{T}|2,b,a,{T}|3,c,a,{T}|4,d,b,{T}", {}, "almost no parent.*--cascade-column"),
        (f"id,thread,user,time|1,p,a,{T}|2,p,b,{T}", {}, "no column 'cascade' among 'id', 'thread'.*--cascade-column"),
        (thread(), {"id_column": "mid"}, "no column 'mid'"),
        ("cascade,user,time|p1,bo,3000|p1,cy,4000", {}, "too small for epoch times.*--offsets.*--time-unit"),
        ('cascade,user,time|p1,bo,"3,000"', {"offsets": True, "time_unit": "s"}, "thousands separators"),
        ("cascade,user,time|p1,bo,3000", {"offsets": True}, "give --time-unit"),
        ("cascade,user,time|p1,a,1.70669e+09|p1,b,1.7067e+09", {}, "was rounded"),
        ("cascade,user,time|p1,a,2024-01-31|p1,b,2024-01-31|p1,c,2024-02-01", {}, "no time of day.*whole days"),
        (f"cascade,user,time|p1,a,0{f'|p1,b,{T}' * 20}", {}, "line 2: its time is 0 or -1"),
        ([{"data": [{"cascade": 1, "user": 2, "time": T}]}], PAGES, r"a list of events.*'\.data\[\]'"),
    ],
)
def test_what_cannot_be_understood_is_refused(prep, text, options, message):
    with pytest.raises(InputError, match=message):
        prep(text, **options)


@pytest.mark.parametrize("nobody", ["[deleted]", "null", "None", ""])
def test_placeholders_count_but_are_no_user_and_no_cascade(prep, nobody):
    shards = prep(thread().replace("bo", nobody).replace("di", nobody) + f"|None,,None,,{T}")
    assert (labels(shards), counts(shards)) == ({"p1": ("ann", 4, 1)}, {"no_cascade": 1})
    assert shards.nodes()["user", "depth"].rows() == [("ann", 0), (None, 1), ("cy", 2), (None, 3)]
    assert prep(thread().replace("ann", nobody)).nodes()["user", "depth"].rows()[:2] == [(None, 0), ("bo", 1)]
    users = prep(
        f"cascade,user,parent,time|p1,ann,,{T}|p1,{nobody},ann,{T + 1}|p1,{nobody},ann,{T + 1}|p1,cy,{nobody},{T + 2}"
    )
    assert users.nodes()["user", "depth"].rows() == [("ann", 0), (None, 1), (None, 1), ("cy", 1)]


POSTS = f"post,author,published|p1,ann,{T}|quiet,bo,{T}"
APART = {"cascade_column": "post", "user_column": "name,author", "time_column": "at,published"}


def test_posts_in_a_file_of_their_own(prep):
    shards = prep(POSTS, f"post,name,at|p1,abe,{T}|p1,cy,{T + 4000}|lost,cy,{T}", **APART)
    assert (labels(shards), counts(shards)) == ({"p1": ("ann", 2, 1), "quiet": ("bo", 1, 0)}, {"no_post": 1})
    assert "Posts are read from" in notes(shards)


@pytest.mark.parametrize(("unit", "ages"), [("s", (3000, 4000)), ("m", (8.5, 75.25)), ("ms", (3_599_999, 3_600_000))])
def test_offsets_with_or_without_a_post_row_or_beside_real_times(prep, unit, ages):
    options = {"offsets": True, "time_unit": unit}
    rows = "p1,bo,{}|p1,cy,{}".format(*ages)
    assert labels(prep(f"cascade,user,time|{rows}", **options)) == {"p1": (None, 2, 1)}
    assert labels(prep(f"cascade,user,time|{rows}|p1,ann,0", **options)) == {"p1": ("ann", 2, 1)}
    named = prep("cascade,parent,user,time|p1,ann,bo,{}|p1,bo,cy,{}".format(*ages), **options)
    assert (labels(named), edges(named), named.cascades["posted"][0]) == ({"p1": ("ann", 2, 1)}, {("ann", "bo")}, 0)
    for posts in POSTS, POSTS.replace(str(T), "2024-01-31 09:00"):
        shards = prep(posts, f"post,name,at|{rows}|p1,ann,0|lost,cy,5", **APART | options)
        assert labels(shards) == {"p1": ("ann", 2, 1), "quiet": ("bo", 1, 0)}
        assert shards.cascades["posted"].to_list() == [T, T]


def test_offsets_in_whole_minutes_count_from_the_second_of_the_post(prep):
    posts = f"post,author,published|p1,ann,{T + 45}|p2,bo,{T + 1}"
    shards = prep(posts, "post,name,at|p1,bo,1|p1,cy,59", **APART, offsets=True, time_unit="m")
    assert sorted(shards.events()["time"]) == [0, 0, 60, 3540]


@pytest.mark.parametrize("total", ["Total,,5050", "Grand Total,3,", "合计,,5050"])
def test_a_row_of_sums_is_no_event(prep, total):
    shards = prep(f"cascade,user,time|total,a,0|total,b,50|total,c,5000|{total}", offsets=True, time_unit="s")
    assert labels(shards) == {"total": ("a", 2, 1)}


def test_dates_alone_serve_a_window_of_whole_days(prep):
    shards = prep("cascade,user,time|p,a,2024-01-30|p,b,2024-01-30|p,c,2024-01-31", window="1d", horizon="2d")
    assert labels(shards) == {"p": ("a", 2, 1)}


def test_no_retweet_stands_in_for_a_post_though_most_posts_are_missing(prep):
    posts = [f"{post},,ann,{T}" for post in range(1, 11)]
    retweets = [f"{100 + post},{post},bo,{T + 60}" for post in range(1, 31)]
    shards = prep("|".join(["id,cascade,user,time", *posts, *retweets]))
    assert (set(labels(shards).values()), counts(shards)) == ({("ann", 2, 0)}, {"no_post": 20})


def test_a_unit_alone_counts_from_a_common_start(prep):
    shards = prep("cascade,user,time|p1,ann,100|p1,bo,159|p1,cy,160", time_unit="m")
    assert (labels(shards), shards.cascades["posted"][0]) == ({"p1": ("ann", 2, 1)}, 6000)


@pytest.mark.parametrize(
    "times", [("1.70669164e+9", "1.706692241e+9", "1.7067e+9"), ("1.7066916e9", "1.70669166e9", "1.7067e9")]
)
def test_an_exponent_that_lost_nothing_is_exact(prep, times):
    assert labels(prep("cascade,user,time|p1,ann,{}|p1,bo,{}|p1,cy,{}".format(*times))) == {"p1": ("ann", 2, 1)}


def test_a_file_with_only_a_header_is_no_error_beside_data(prep):
    assert labels(prep("cascade,id,user,parent,time", thread())) == {"p1": ("ann", 4, 1)}


def jetstream(name, user, age, collection="post", **record):
    commit = {"operation": "create", "collection": f"app.bsky.feed.{collection}", "record": record, "cid": name}
    return {"did": user, "time_us": (T + age) * 10**6, "kind": "commit", "commit": commit}


def reddit(name, user, age, parent=None):
    below = {"link_id": "t3_p1", "parent_id": parent, "body": "Hm"} if parent else {"title": "Snow", "name": "t3_p1"}
    return {"id": name, "author": user, "created_utc": str(T + age) if age % 7 else T + age, **below}


EXPORTS = {
    "reddit": [
        [reddit("p1", "ann", 0)],
        [reddit("a", "bo", 7, "t3_p1"), reddit("b", "[deleted]", 9, "t1_a"), reddit("c", "di", 4000, "t1_b")],
    ],
    "bluesky": [
        [
            jetstream("p1", "ann", 0, text="Snow"),
            {"did": "cy", "time_us": T * 10**6, "kind": "identity", "identity": {"handle": "cy.bsky.social"}},
            jetstream("a", "bo", 7, reply={"root": {"cid": "p1"}, "parent": {"cid": "p1", "uri": "at://ann/1"}}),
            jetstream("b", "cy", 9, "repost", subject={"cid": "a", "uri": "at://bo/2"}),
            {"did": "cy", "time_us": T * 10**6, "kind": "commit", "commit": {"operation": "delete", "rkey": "3"}},
            jetstream("c", "di", 4000, "repost", subject={"cid": "p1", "uri": "at://ann/1"}),
        ]
    ],
    "x": [
        "id,conversation_id,referenced_tweets.replied_to.id,referenced_tweets.retweeted.id,author_id,created_at|"
        "p1,p1,,,ann,2024-01-31T09:00:00.000Z|a,a,,p1,bo,2024-01-31T09:10:00.000Z|p1,p1,,,ann,2024-01-31T09:00:00.000Z|"
        "b,b,,p1,cy,2024-01-31T09:20:00.000Z|c,c,,p1,di,2024-01-31T11:00:00.000Z"
    ],
    "weibo-search": [
        "\ufeffid,bid,user_id,用户昵称,微博正文,发布时间,retweet_id|p1,N,ann,安,雪,2024-01-31 17:00,|"
        "a,O,bo,波,转,2024-01-31 17:10,p1|b\t,P,cy,西,转,2024-01-31 17:20,p1\t|c,Q,di,迪,转,2024-01-31 19:00,p1"
    ],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_the_manual_has_a_command_for_each_export(prep, export):
    page = (Path(__file__).parents[3] / "docs/own-data.md").read_text()
    words = shlex.split(re.search(f"--raw {export}/ ([^`]*)", page)[1].replace("\\\n", ""))
    options = {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    shards = prep(*EXPORTS[export], **options)
    assert (labels(shards), shards.cascades["posted"][0]) == ({"p1": ("ann", 3, 1)}, T)
    assert shards.nodes()["depth"].to_list() == [0, 1, 2 if export in ("reddit", "bluesky") else 1]


def test_a_file_with_no_header(prep):
    assert labels(prep(f'"{T}","11","7"|"{T + 4000}","12","7"', columns="time,user,cascade")) == {"7": ("11", 1, 1)}


def as_messages(table):
    """Give each row an id, and make its parent the first message of that user. Return both forms of the table."""
    table = table.sort("time", pl.col("parent").is_not_null()).with_row_index("id", 1)
    firsts = table.group_by("cascade", parent="user").agg(above=pl.min("id"))
    table = table.join(firsts, ["cascade", "parent"], "left").with_columns(post=pl.min("id").over("cascade"))
    known, is_post = pl.col("above") < pl.col("id"), pl.col("id") == pl.col("post")
    table = table.with_columns(
        parent=pl.when(known)
        .then("parent")
        .when(~is_post)
        .then(pl.col("user").filter(is_post).first().over("cascade")),
        above=pl.when(known).then("above").when(~is_post).then("post"),
        cascade="post",
    )
    return table.select("cascade", "user", "parent", "time"), table.select(
        "cascade", "id", "user", "time", parent="above"
    )


def graphs(shards):
    nodes = shards.nodes().sort("cascade_id", maintain_order=True).drop("cascade", strict=False)
    return labels(shards), nodes.rows(), sorted(shards.edges().drop("cascade", strict=False).rows())


@pytest.fixture(scope="module", params=["simulated", "forum"])
def forms(request, prep, dump):
    table = as_events(dump).collect()
    if request.param == "forum":
        table = pl.read_parquet(request.getfixturevalue("shared") / "data/forum/events.parquet")
        table = table.filter(pl.col("cascade") % 100 == 0)
    plain, messages = as_messages(table)
    return plain, messages, graphs(prep(plain))


def as_reddit(messages):
    post = pl.col("parent").is_null()
    kind = pl.when(pl.col("parent") == pl.col("cascade")).then(pl.lit("t3_")).otherwise(pl.lit("t1_"))
    table = messages.select("id", author="user", created_utc="time", link_id="t3_" + pl.col("cascade").cast(str))
    table = table.with_columns(messages.select(parent_id=kind + pl.col("parent").cast(str)))
    return table.filter(messages.select(post).to_series()).drop("link_id", "parent_id"), table.drop_nulls("parent_id")


REDDIT = {"user_column": "author", "time_column": "created_utc", "parent_column": "parent_id"}


@pytest.mark.parametrize("form", ["two files", "chains", "shuffled chains", "some chains", "json lines", "offsets"])
def test_every_form_gives_the_same_labels_and_graphs(prep, forms, form, monkeypatch):
    plain, messages, expected = forms
    monkeypatch.setattr(delimited, "BLOCK", 150_000)
    monkeypatch.setattr(events, "BLOCK_ROWS", 10_000)
    shuffled, age = messages.sample(fraction=1, shuffle=True, seed=0), pl.col("time") - pl.min("time").over("cascade")
    files, options = {
        "two files": (as_reddit(messages), REDDIT | {"cascade_column": "link_id,id"}),
        "chains": (as_reddit(messages), REDDIT),
        "shuffled chains": ([shuffled[::2].drop("cascade"), shuffled[1::2].drop("cascade")], {}),
        "some chains": ([shuffled[::2], shuffled[1::2].drop("cascade")], {}),
        "json lines": ([table.to_dicts() for table in as_reddit(messages)], REDDIT | {"cascade_column": "link_id"}),
        "offsets": ([plain.with_columns(time=age / 60)], {"offsets": True, "time_unit": "m", "until": None}),
    }[form]
    assert graphs(prep(*files, **options)) == expected


def test_a_deep_chain_across_files(prep):
    order = np.random.default_rng(0).permutation(3000) + 1
    table = pl.DataFrame({"id": order, "user": order, "parent": order - 1, "time": T + order})
    assert nx.dag_longest_path_length(prep(*table.iter_slices(500)).to_networkx("1")) == 2999


def test_a_reddit_post_and_comment_may_share_an_id(prep):
    comments = f"id,author,created_utc,parent_id|a,bo,{T + 1},t3_b|b,cy,{T + 2},t1_a|c,di,{T + 3},t1_b|d,ed,{T},t3_a"
    shards = prep(f"id,author,created_utc|a,al,{T}|b,ann,{T}", comments, **REDDIT)
    assert (edges(shards, "b"), edges(shards, "a")) == (CHAIN, {("al", "ed")})


def test_a_forecast_on_only_a_header_or_only_posts_is_no_error(prep, tmp_path):
    protocol = prep(thread(cascade="").replace("parent", "via"), parent_column="via", until=None, horizon="2h").protocol
    for text, found in ("id,user,via,time\n", []), (f"id,user,time\np1,ann,{T}\n", ["p1"]):
        (tmp_path / "new.csv").write_text(text)
        assert observe(protocol, [tmp_path]).cascades["cascade_id"].to_list() == found


def test_a_forecast_on_replies_to_older_posts_is_no_error(prep, tmp_path):
    protocol = prep(thread(cascade=""), until=None, horizon="2h").protocol
    (tmp_path / "new.csv").write_text("id,user,parent,time\n" + "".join(f"m{n},bo,old{n},{T}\n" for n in range(5)))
    assert observe(protocol, [tmp_path]).cascades["reason"].to_list() == ["no_post"] * 5


def test_files_before_the_cut_off_stay_unopened_and_their_cascades_do_not_start_anew(prep, tmp_path, monkeypatch):
    protocol = prep(thread(), until=None, horizon="2h").protocol
    monkeypatch.setattr(events.files, "_GROUP_BYTES", 1)
    (raw := tmp_path / "raw").mkdir()
    for day in range(3):
        (raw / f"{day}.csv").write_text(f"cascade,user,time\np{day},ann,{T + day * 86_400}\np0,bo,{T + day * 86_400}\n")
    look = partial(observe, protocol, [raw], cache=tmp_path / "cache", since=T + 100_000)
    look()
    (raw / "3.csv").write_text(f"cascade,user,time\np2,cy,{T + 2 * 86_400 + 60}\n")
    parsed, parse = [], events.files.parse
    monkeypatch.setattr(
        events.files, "parse", lambda job, file, zero: parsed.append(file.path.name) or parse(job, file)
    )
    assert sorted(look().cascades["cascade_id", "observed", "reason"].rows()) == [("p0", 1, "no_post"), ("p2", 2, None)]
    assert parsed == ["3.csv"]
