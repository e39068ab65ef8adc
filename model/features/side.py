"""Features read from the cascade table: the poster's following, the post's content, and the context."""

import re

import numpy as np
import polars as pl

from cassubts.model.features.matrix import Columns, grouped, log_count
from cassubts.model.features.topics import HASHTAG, LINK, MENTION, Topics
from cassubts.pipeline.ragged import Array

_FOLLOWING = re.compile("context_follow_.*|post_followers|post_following")
_BUILT_IN = {"post_text", "post_photos", "post_followers", "post_following"}
_MOST_CATEGORIES = 20


def usable_inputs(cascades: pl.DataFrame) -> list[str]:
    """Return the columns that features can be made from, and that hold a value for some cascade."""
    wanted = re.compile("hour|weekday|context_.*|post_.*")
    return [each.name for each in cascades if wanted.fullmatch(each.name) and each.null_count() < len(each)]


def categories_of(cascades: pl.DataFrame, inputs: list[str]) -> dict[str, list[str]]:
    """Return the commonest values of each column of `--post-features` that does not hold only numbers."""
    found = {}
    for name in inputs:
        column = cascades[name].drop_nulls()
        if name not in _BUILT_IN and column.cast(pl.Float64, strict=False).has_nulls():
            counts = column.value_counts().sort("count", name, descending=[True, False])
            found[name] = counts[name].head(_MOST_CATEGORIES).to_list()
    return found


def category_features(cascades: pl.DataFrame, categories: dict[str, list[str]]) -> Columns:
    """A value that is missing, rare or new is none of the categories."""
    return {
        f"content.{name}={value}": cascades[name].eq_missing(value).to_numpy()
        for name, values in categories.items()
        for value in values
    }


def side_features(cascades: pl.DataFrame, inputs: list[str], topics: Topics | None) -> Columns:
    """Return the groups `following`, `content` and `context`, with NaN for what is not known."""
    groups: dict[str, Columns] = {"following": {}, "content": {}, "context": {}}
    for name in inputs:
        if name == "post_text":
            groups["content"] |= _text(cascades[name].cast(pl.String), topics)
            continue
        values, short = cascades[name].cast(pl.Float64, strict=False).to_numpy(), re.sub("^(context|post)_", "", name)
        if name == "hour":
            angle = values * (2 * np.pi / 24)
            waves = {f"hour_{wave.__name__}_{n}": wave(n * angle) for n in (1, 2) for wave in (np.sin, np.cos)}
            groups["context"] |= {"hour": values, **waves}
        elif name == "weekday":
            groups["context"] |= {"weekday": values, "weekend": np.clip(values - 5, 0, 1)}
        elif name == "post_photos":
            groups["content"] |= {"photo": np.sign(values), "photos": _signed_log(values)}
        elif name == "context_follow_pagerank":
            groups["following"][short] = np.log2(np.maximum(values, 1e-12))
        elif name.startswith("post_") and name not in _BUILT_IN:
            groups["content"][name] = _signed_log(values)
        else:
            groups["following" if _FOLLOWING.fullmatch(name) else "context"][short] = _signed_log(values)
    return grouped(**groups)


def _text(text: pl.Series, topics: Topics | None) -> Columns:
    text = text.fill_null("")
    marks = {"link": LINK, "hashtag": HASHTAG, "mention": MENTION}
    plain = text.str.replace_all(LINK, " ")
    columns = {
        "length": log_count(text.str.len_chars().to_numpy()),
        **{name: (text if name == "link" else plain).str.contains(mark).to_numpy() for name, mark in marks.items()},
    }
    if topics:
        columns |= {f"topic_{number + 1}": share for number, share in enumerate(topics.shares(text).T)}
    return columns


def _signed_log(values: Array) -> Array:
    return np.sign(values) * log_count(np.abs(values))
