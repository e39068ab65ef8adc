from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from cassubts.model.ensemble.gaussian_process import fit_process
from cassubts.model.ensemble.window import WindowReader


@pytest.fixture(scope="module")
def training(recurring):
    rows = recurring.rows("train")
    return recurring.view(rows), np.log2(1 + recurring.labels(rows).growth)


def read(reader, view):
    (inputs,) = reader.read(view)[0].map(lambda inputs, _: inputs)
    return inputs


def known_posts(inputs):
    return np.expm1(inputs.x[:, inputs.names.index("poster.poster_often")]).round()


def test_in_hindsight_a_training_cascade_sees_only_others(training):
    view, growth = training
    reader, inputs = WindowReader.fit(view, growth, history=True, seed=0)
    roots = view.queries["root"].to_numpy()
    for root in np.unique(roots):
        assert sorted(known_posts(inputs)[roots == root]) == list(range((roots == root).sum()))
    assert known_posts(read(reader, view)).tolist() == (roots[:, None] == roots).sum(1).tolist()


def test_under_a_time_split_history_holds_only_what_had_finished(training):
    view, growth = training
    view = replace(view, queries=view.queries.with_columns(posted=3600 * pl.int_range(pl.len())))
    reader, inputs = WindowReader.fit(view, growth, history=True, seed=0)
    roots, posted = (view.queries[name].to_numpy() for name in ("root", "posted"))
    finished = posted + view.protocol.horizon <= posted[:, None] + view.protocol.window
    expected = (finished & (roots[:, None] == roots)).sum(1).tolist()
    assert known_posts(inputs).tolist() == expected == known_posts(read(reader, view)).tolist()
    assert ((reader.for_process(inputs, view).incidence["poster"].sum(1) > 0) == finished[-1]).all()


def test_the_process_gives_users_weight_only_where_they_matter(training):
    view, growth = training
    reader, inputs = WindowReader.fit(view, growth, history=True, seed=0)
    inputs, shuffled = reader.for_process(inputs, view), np.random.default_rng(0).permutation(growth)
    real, unrelated = (fit_process(inputs, labels, seed=0).predict(inputs)[:, 1].var() for labels in (growth, shuffled))
    assert unrelated < 0.1 * real
