import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cassubts.pipeline.raw.rows import PLACEHOLDERS
from cassubts.pipeline.shards.ids import hash_ids
from cassubts.pipeline.sources.path_text import PathText

users = st.sampled_from(
    ["1", "-1", "-12", "null", "[deleted]", "12345678", "用户名字很长", "\0a", "a" * 17, "b" * 56, "c" * 70]
)
times = st.from_regex(r"[-+]?0{0,3}[0-9]{1,11}", fullmatch=True)
events = st.tuples(st.lists(users, min_size=1, max_size=4), times, st.sampled_from([" ", "  "]))


@given(st.lists(st.lists(events, max_size=5), max_size=4))
def test_events_are_those_that_splitting_gives(lines):
    fields = ["".join(f"{'/'.join(path)}:{time}{gap}" for path, time, gap in line)[:-1] for line in lines]
    text = PathText(pl.Series(fields, dtype=pl.String))
    found, paths = text.events(), [[None, *path] for line in lines for path, _, _ in line]
    assert found["cascade", "time"].rows() == [(n, int(time)) for n, line in enumerate(lines) for _, time, _ in line]
    names = text.names(found)
    assert names.rows() == [tuple(None if each in PLACEHOLDERS else each for each in path[:-3:-1]) for path in paths]
    assert [each.tolist() for each in text.hashes(found)] == [hash_ids(each).tolist() for each in names]
    assert text.passing("-1").tolist() == ["-1" in path for path in paths]


@pytest.mark.parametrize(
    "field", ["a:1:2", "a::1 b", "a:1/b:2", "a:1/b", "a:1 b", "a:1:2 b", "abc:1:2 b", "ab:1234:5 b"]
)
@pytest.mark.parametrize("shift", range(4))
def test_a_colon_too_many_or_too_few_is_refused_wherever_it_lies(field, shift):
    with pytest.raises(ValueError, match="is not"):
        PathText(pl.Series([" " * shift + field])).events()


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"a1-é:/ \t\r", "a:1", "a/b:20 ", "0" * 6]), max_size=6).map("".join))
def test_only_what_is_malformed_is_refused(field):
    event = r"[^ \t\r:/]+(/[^ \t\r:/]+)*:[-+]?0*[0-9]{1,11}"
    if re.fullmatch(rf" *({event}( +|\Z))*", field):
        assert PathText(pl.Series([field])).events()["time"].to_list() == [*map(int, re.findall(r":(\S+)", field))]
    else:
        with pytest.raises(ValueError, match="is not"):
            PathText(pl.Series([field])).events()
