import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.simulate import simulate
from cassubts.model.features import Features
from cassubts.model.features.side import side_features
from cassubts.model.features.topics import Topics, words
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observe, prepare
from cassubts.pipeline.shards import Shards

SUBJECTS = ["goal match league striker", "oven flour butter sugar"]


@pytest.fixture(scope="module")
def posts(shard_folder, tmp_path_factory):
    """Only test posts have the word `secret` or many followers, and some training posts have no count."""
    cascades, path = Shards(shard_folder).cascades, tmp_path_factory.mktemp("posts") / "posts.csv"
    rows = [
        (name, SUBJECTS[row % 2] + " secret" * (split == "test"), 10**6 if split == "test" else (row % 3 and 7) or None)
        for row, (name, split) in enumerate(cascades.select("cascade_id", "split").rows())
    ]
    pl.DataFrame(rows, ["cascade", "text", "followers"], orient="row").write_csv(path)
    return path


@pytest.fixture(scope="module")
def shards(dump, posts):
    return Shards(prepare("weibo", raw=dump, out=posts.parent / "shards", until="2020-01-01", posts=posts).path)


@pytest.fixture(scope="module")
def features(shards):
    return Features.fit(shards.view(shards.rows("train")))


def test_everything_is_fitted_on_training_rows(shards, features):
    table = features.table(shards.view())
    assert features.topics.vocabulary == sorted(" ".join(SUBJECTS).split())
    assert table.groups == ["dynamics", "repost", "following", "content", "context"]
    assert np.isfinite(table.values).all()
    unknown = shards.cascades["post_followers"].is_null().to_numpy()
    assert set(table["following.followers"][unknown]) == {3}
    assert np.array_equal(table["following.followers_known"], ~unknown)


def test_topics_tell_subjects_apart(features):
    first, second, unseen = features.topics.shares(pl.Series([*SUBJECTS, "flour and sugar"])).argmax(axis=1)
    assert first != second == unseen


def test_rows_come_in_the_order_asked_for_after_a_trip_through_json(shards, features):
    rows, loaded = np.array([9, 2, 9, 0]), Features.from_json(json.loads(json.dumps(features.to_json())))
    assert np.array_equal(loaded.table(shards.view(rows)).values, features.table(shards.view()).values[rows])


def test_cascades_cut_at_the_window_and_unlabelled_give_the_same(shards, features, posts, tmp_path):
    (tmp_path / "cut.txt").write_text("".join(simulate(300, cut=3600)))
    new = observe(replace(shards.protocol, end=2 * 10**9), [tmp_path / "cut.txt"], {"posts": posts})
    same = np.array([new.row_of(name) for name in shards.cascades["cascade_id"]])
    assert np.array_equal(features.table(new.view(same)).values, features.table(shards.view()).values)


def test_a_missing_input_names_its_option(features, shard_folder):
    with pytest.raises(InputError, match="give --posts"):
        features.table(Shards(shard_folder).view())


def test_a_posts_table_that_lacks_a_column_is_told_which(shards, features):
    with pytest.raises(InputError, match=r"lacks columns .*: add text\.$"):
        features.side_table(shards.cascades.drop("post_text"))


def test_marks_in_a_text():
    texts = ["看http://t.cn/a#b好", "#话题# 你好@小明", "write to me@example.com", None]
    found = side_features(pl.DataFrame({"post_text": texts}), ["post_text"], None)
    marks = [found[f"content.{name}"].tolist() for name in ("link", "hashtag", "mention")]
    assert marks == [[1, 0, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0]]
    assert (2 ** found["content.length"] - 1).round().tolist() == [17, 10, 23, 0]


def test_chinese_is_cut_into_words_and_other_scripts_are_not():
    assert words("我们喜欢北京的天气 Café http://t.cn/abc 2016") == ["我们", "喜欢", "北京", "天气", "café"]


def test_texts_with_no_word_in_common_have_no_topics():
    assert Topics.fit(pl.Series(["one", "another", None])) is None


def test_topic_shares_are_those_of_scikit_learn():
    rng, known = np.random.default_rng(0), " ".join(SUBJECTS).split()
    texts = pl.Series([" ".join(rng.choice(known, size)) for size in rng.integers(1, 9, 40)])
    matrix = TfidfVectorizer(analyzer=words).fit_transform(texts)
    expected = LatentDirichletAllocation(10, random_state=0).fit(matrix).transform(matrix)
    np.testing.assert_allclose(Topics.fit(texts).shares(texts), expected, atol=1e-6)
    assert Topics.fit(texts).shares(texts[:0]).shape == (0, 10)


def test_text_without_the_topics_extra_names_it(shards, features, monkeypatch):
    monkeypatch.setattr("cassubts.model.features.topics.find_spec", lambda name: None)
    for call in (Features.fit, features.table):
        with pytest.raises(InputError, match=r"pip install .*\[topics\]"):
            call(shards.view())


def test_further_post_columns_are_numbers_or_the_categories_of_training(shards):
    view = shards.view(np.arange(4))
    given = {"post_score": ["3", "-1", None, "0"], "post_board": ["b", "a", "b", None]}
    features = Features.fit(replace(view, queries=view.queries.with_columns(pl.DataFrame(given))))
    table = features.side_table(
        view.queries.with_columns(pl.DataFrame(given | {"post_board": ["a", "b", "new", None]}))
    )
    assert table["content.post_score"].tolist() == [2, -1, 0, 0]
    assert [table[f"content.post_board={each}"].tolist() for each in "ab"] == [[1, 0, 0, 0], [0, 1, 0, 0]]
