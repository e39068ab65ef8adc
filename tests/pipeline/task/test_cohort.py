from dataclasses import replace

import pytest

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observe
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.resolve import resolve

MIDNIGHT, HOUR, DAY = 1_464_710_400, 3600, 86_400  # 2016-06-01 in Beijing


def line(name, posted=8 * HOUR, times=(5,), root="r"):
    entries = " ".join([f"{root}:0", *(f"{root}/u{number}:{time}" for number, time in enumerate(times))])
    return f"{name}\t{root}\t{MIDNIGHT + posted}\t{len(times) + 1}\t{entries}\n"


def labels(shards):
    return {name: (seen, growth) for name, seen, growth in shards.cascades["cascade_id", "observed", "growth"].rows()}


def test_window_and_horizon_leave_out_their_last_moment(prep):
    assert labels(prep(line("a", times=[HOUR - 1, HOUR, DAY - 1, DAY]))) == {"a": (2, 2)}


@pytest.mark.parametrize(("hours", "kept"), [(None, "bc"), ("18-8", "ad"), ("8-24", "bcd")])
def test_hours_are_beijing_time(prep, hours, kept):
    lines = map(line, "abcd", [8 * HOUR - 1, 8 * HOUR, 18 * HOUR - 1, 18 * HOUR], strict=True)
    assert set(labels(prep(lines, hours=hours))) == set(kept)


def test_drops_are_counted_by_reason(prep):
    lines = [line("a"), line("a"), line("b", 0), line("c", times=[]), line("d", times=[1, 2]), line("e", 9 * HOUR)]
    counts = prep(lines, hours=None, min_observed=2, max_observed=2, until="2016-06-02 08:00").manifest["counts"]
    assert (counts["read"], counts["kept"]) == (6, 1)
    assert counts["dropped"] == dict.fromkeys(["duplicate", "outside_hours", "too_small", "too_large", "too_young"], 1)


@pytest.mark.parametrize("stray", [[], [200 * DAY], [5 * 365 * DAY], [80 * 365 * DAY]])
def test_the_end_is_inferred_from_the_latest_entry_that_is_not_stray(prep, stray):
    lines = [line("old", 0, [2 * DAY]), line("just", DAY), line("young", DAY + 2), line("odd", 0, stray)]
    shards = prep(lines, until=None)
    assert set(labels(shards)) == {"old", "just", "odd"}
    assert "until 2016-06-03 00:00:01+08:00" in shards.manifest["notes"][0]


def test_each_file_has_its_own_end_and_the_fullest_copy_gets_the_latest(prep, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/monday").write_text(line("grows", 0, [5, 5000]) + line("left", 0))
    (tmp_path / "raw/friday").write_text(line("grows", 0, [5]) + line("late", 0, [4 * DAY]))
    assert labels(prep(raw=tmp_path / "raw", until=None)) == {"grows": (2, 1), "late": (1, 0)}


def test_equally_full_copies_are_settled_whatever_their_order(prep):
    copies = [line("a", times=[5, 9000]), line("a", times=[5000, 9000])]
    assert labels(prep(copies)) == labels(prep(copies[::-1]))


@pytest.mark.parametrize("other", [line("a", root="s"), line("a", posted=0)])
def test_one_id_on_two_posts_is_an_error_or_drops_both(prep, other):
    lines = [line("a"), line("b"), other]
    with pytest.raises(InputError, match=r"lines\.txt, line 3: the id 'a' .*lines\.txt, line 1\."):
        prep(lines)
    shards = prep(lines, skip_bad_lines=True)
    assert (set(labels(shards)), shards.manifest["counts"]["dropped"]) == ({"b"}, {"id_clash": 2})


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"hours": "1-2"}, "--hours"), ({"min_observed": 5}, "--min-observed"), ({"until": None}, "--until")],
)
def test_an_empty_cohort_names_its_filter(prep, options, remedy):
    with pytest.raises(InputError, match=f"cohort is empty.*{remedy}"):
        prep(line("a"), **options)


@pytest.mark.parametrize("content", ["", "\n\n"])
def test_an_empty_file_is_named_as_such(prep, content):
    with pytest.raises(InputError, match="holds no cascades"):
        prep(content)


def test_forecasting_keeps_every_cascade_in_order_with_its_reason_and_no_label(tmp_path):
    protocol = resolve(PrepOptions("weibo", min_observed=2))
    raw = tmp_path / "new.txt"
    raw.write_text(
        line("open", 12 * HOUR)
        + line("fine")
        + line("night", 0)
        + line("small", times=[])
        + line("fine")
        + line("both", 0, [])
    )
    cascades = observe(replace(protocol, end=MIDNIGHT + 13 * HOUR - 1), [raw]).cascades
    assert "growth" not in cascades.columns and cascades["followed"][0] == HOUR - 1
    assert cascades["cascade_id", "reason"].rows() == [
        ("open", None),
        ("fine", None),
        ("night", "outside_hours"),
        ("small", "too_small"),
        ("both", "outside_hours"),
    ]
