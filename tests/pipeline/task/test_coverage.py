# ruff: noqa: SIM300  (TIME and POSTED are columns, not constants)
from itertools import count

import numpy as np
import polars as pl
import pytest

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observe, prepare
from cassubts.pipeline.shards import Shards

HOUR, DAY, START = 3600, 86_400, 1_672_531_200  # 2023-01-01
TIME, POSTED = pl.col("time"), pl.col("posted")
HOLE = START + 10 * DAY + 5 * HOUR, START + 13 * DAY


def made_up(days=24, posts=40, seed=0):
    """A stream in which cascades live for days, and few people are awake at night."""
    rng = np.random.default_rng(seed)
    posted = START + rng.integers(0, days * DAY, days * posts)
    cascade = np.repeat(np.arange(len(posted)), rng.integers(10, 80, len(posted)))
    post = np.diff(cascade, prepend=-1) > 0
    time = posted[cascade] + np.where(post, 0, 1 + rng.lognormal(9, 1.8, len(cascade))).astype(int)
    table = pl.DataFrame({"cascade": cascade, "user": np.arange(len(cascade)), "time": time})
    table = table.with_columns(parent=pl.when(~pl.Series(post)).then(pl.first("user").over("cascade")))
    return table.filter(TIME < START + days * DAY, pl.Series(post | (time % DAY > 5 * HOUR) | (cascade % 20 == 0)))


@pytest.fixture(scope="module")
def prep(tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("coverage"), count()

    def prep(files, **options):
        (folder := root / str(next(numbers))).mkdir()
        for number, table in enumerate(files):
            table.drop("posted", strict=False).write_parquet(folder / f"{number}.parquet")
        task = {"window": "2h", "horizon": "12h", "min_observed": 1}
        return Shards(prepare("events", raw=folder, out=folder / "out", **task | options).path)

    return prep


def labels(shards):
    return {
        name: tuple(rest) for name, *rest in shards.cascades.select("cascade_id", "root", "observed", "growth").rows()
    }


def notes(shards):
    return " ".join(shards.manifest["notes"])


@pytest.fixture(scope="module", params=["made up", "forum"])
def whole(request, prep):
    """A stream, its options and its labels."""
    table, options = made_up(), {}
    if request.param == "forum":
        table = pl.read_parquet(request.getfixturevalue("shared") / "data/forum/events.parquet")
        table, options = table.filter(TIME.is_between(START, START + 24 * DAY, "left")), {"min_observed": 20}
    table = table.with_columns(posted=TIME.filter(pl.col("parent").is_null()).min().over("cascade"))
    table = table.drop_nulls("posted")
    return table, options, labels(prep([table], **options))


def own_posts(table, days=1):
    return table.filter(TIME // DAY < POSTED // DAY + days).with_columns(day=POSTED // DAY).partition_by("day")


def parts(table, key):
    return table.with_columns(part=key).partition_by("part")


def late(table, by, day=5):
    """Retype the date of one repost that comes after its cascade's horizon."""
    row = table.select(pl.arg_where((POSTED // DAY == START // DAY + day) & (TIME - POSTED > 12 * HOUR)))[0, 0]
    return table.with_columns(TIME + by * (pl.int_range(pl.len()) == row))


def resaved(table):
    exact = table.with_columns(TIME // 60 * 60 * 1000 + 17_600)
    return [exact.filter(TIME < (START + 15 * DAY) * 1000), table.filter(TIME > START + 9 * DAY), exact.head(500)]


def lost_posts(table):
    lost, rank = pl.col("cascade") % 10 == 0, TIME.rank("ordinal").over("cascade")
    return [table.with_columns(parent=pl.when(~lost | (rank != 6)).then("parent")).filter(~lost | (rank > 1))]


ALL, BY_MIDNIGHT = pl.lit(True), POSTED % DAY <= 12 * HOUR
BESIDE_HOLE = (POSTED + 12 * HOUR <= HOLE[0]) | (POSTED >= HOLE[1])
SHAPES = {  # how to cut the stream, and which cascades that still covers
    "own posts": (own_posts, BY_MIDNIGHT),
    "own posts and a stray": (lambda table: [stray(own_posts(table)[0]), *own_posts(table)[1:]], BY_MIDNIGHT),
    "own posts, two days": (lambda table: own_posts(table, 2), ALL),
    "own posts until 03:00, in one file": (
        lambda table: [table.filter(TIME - POSTED // DAY * DAY < 27 * HOUR)],
        POSTED % DAY <= 15 * HOUR,
    ),
    "the first week followed for 6h, in one file": (
        lambda table: [table.filter((POSTED > START + 7 * DAY) | (TIME - POSTED < 6 * HOUR))],
        POSTED > START + 7 * DAY,
    ),
    "hashed by cascade": (lambda table: parts(table, pl.col("cascade").hash() % 16), ALL),
    "hole": (lambda table: [table.filter(~TIME.is_between(*HOLE, "left"))], BESIDE_HOLE),
    "missing parts": (lambda table: parts(table.filter(~TIME.is_between(*HOLE, "left")), TIME // DAY), BESIDE_HOLE),
    "posts outlast reposts": (
        lambda table: [table.filter(pl.col("parent").is_null() | TIME.is_between(START + 3 * DAY, HOLE[0]))],
        POSTED.is_between(START + 3 * DAY, HOLE[0] - 12 * HOUR),
    ),
    "stray": (lambda table: [late(table, 30 * DAY)], ALL),
    "near stray": (lambda table: [late(table, 20 * DAY)], ALL),
    "lost posts": (lost_posts, pl.col("cascade") % 10 != 0),
    "an earlier export beside parts": (
        lambda table: [
            table.filter(pl.col("cascade") % 3 == 0, TIME < HOLE[0]),
            *parts(table.filter(pl.col("cascade") % 3 != 0), TIME // DAY),
        ],
        (pl.col("cascade") % 3 != 0) | (POSTED + 12 * HOUR <= HOLE[0]),
    ),
    "the last two days' posts, daily": (
        lambda table: [
            table.filter(POSTED >= end - 2 * DAY, TIME < end) for end in range(START + DAY, START + 25 * DAY, DAY)
        ],
        ALL,
    ),
}


def stray(table):
    row = table.filter(pl.col("parent").is_not_null()).head(1)
    return pl.concat([table, row.with_columns(TIME + 15 * DAY)])


@pytest.mark.parametrize("shape", SHAPES)
def test_no_label_is_cut_short_and_most_are_kept(prep, whole, shape):
    (table, options, expected), (cut, covered) = whole, SHAPES[shape]
    found = labels(prep(cut(table), **options))
    assert found.items() <= expected.items()
    assert len(found) >= 0.8 * len(expected.keys() & set(table.filter(covered)["cascade"].cast(str)))


@pytest.mark.parametrize("key", [TIME // DAY, TIME // (4 * HOUR), pl.int_range(pl.len()) % 8])
def test_parts_of_one_stream_give_what_the_single_file_gives(prep, whole, key):
    table, options, expected = whole
    assert labels(prep(parts(table, key), **options)) == expected


def test_exports_that_overlap_count_once_though_one_lost_its_seconds(prep, whole):
    table, options, _ = whole
    table = table.with_columns(TIME // 60 * 60)
    assert labels(prep(resaved(table), **options)) == labels(prep([table], **options))


@pytest.mark.parametrize("lose", [TIME // 1000, (TIME + 500) // 1000, TIME // 60_000 * 60])
def test_a_copy_with_cut_or_rounded_times_adds_nothing(prep, lose):
    table = made_up(3).with_columns(TIME * 1000 + pl.col("user") % 1000)
    assert labels(prep([table.with_columns(time=lose), table])).items() >= labels(prep([table])).items()


def test_posts_followed_to_some_age_have_no_label_past_it(prep, whole):
    table, options, expected = whole
    assert labels(prep([table.filter(TIME - POSTED < 12 * HOUR)], **options)) == expected
    short = table.filter(TIME - POSTED < 6 * HOUR)
    for files in [short], [stray(short)], parts(short, TIME // DAY):
        with pytest.raises(InputError, match="cohort is empty"):
            prep(files, **options)
    assert "followed for only 6h" in notes(prep([short], until="2023-01-25", **options))


def test_exports_of_their_own_posts_put_in_one_file(prep):
    table = made_up(6, 100).with_columns(posted=TIME.min().over("cascade"))
    assert labels(prep([pl.concat(own_posts(table))])).items() <= labels(prep([table])).items()


def test_a_file_for_each_cascade_does_not_select_the_long_lived(prep):
    table = made_up(4, 8).filter((TIME - TIME.min().over("cascade") < HOUR) | (pl.col("cascade") % 2 == 0))
    assert labels(prep(table.partition_by("cascade"))) == labels(prep([table]))


def test_closed_nights_and_weekends_are_no_holes(prep):
    office = made_up(28, 100).filter((TIME % DAY).is_between(8 * HOUR, 18 * HOUR), (TIME - START) // DAY % 7 % 6 > 0)
    assert "hole" not in notes(prep([office]))


def test_until_and_a_named_protocol_drop_nothing_for_doubt_and_print_it(prep):
    table = made_up().filter(~TIME.is_between(*HOLE))
    for options in {"until": "2023-02-01"}, {"protocol": "casflow"}:
        shards = prep([table], **options)
        assert "too_young" not in shards.manifest["counts"]["dropped"]
        assert "hole at 2023-01-11" in notes(shards)
        assert "run until 2023-01-24 23:5" in notes(shards)


def test_live_cascades_are_followed_up_to_one_moment_or_one_age(prep, whole):
    table, options, _ = whole
    protocol, now = prep([table], **options).protocol, START + 20 * DAY + 9 * HOUR
    for live in table.filter(TIME < now), table.filter(TIME < now, POSTED > now - 5 * HOUR):
        seen = observe(protocol, [pl.concat([live, live.tail(1).with_columns(TIME + 60 * DAY)])])
        assert seen.manifest["moment"] == live["time"].max() + 1
        assert (seen.cascades["posted"] + seen.cascades["followed"]).max() == seen.manifest["moment"]
        recent = seen.cascades.filter(POSTED > now - DAY)
        assert (recent["posted"] + recent["followed"] == seen.manifest["moment"]).all()
    followed = observe(protocol, [table.filter(TIME - POSTED < 2 * HOUR)]).cascades["followed"]
    assert followed.max() == 2 * HOUR
    assert (followed == 2 * HOUR).mean() > 0.98


def rows(*lines):
    table = pl.DataFrame([line.split() for line in lines], ["cascade", "user", "parent", "time"], orient="row")
    return table.with_columns(pl.col("parent").replace("-", None), time="2024-" + TIME)


P1 = "p1 ann - 01-31T22:00", "p1 bo ann 01-31T22:10", "p1 cy ann 01-31T23:59"


def test_a_few_rows_are_judged_too(prep):
    with pytest.raises(InputError, match="cohort is empty"):
        prep([rows(*P1), rows(*(line.replace("p1", "p2").replace("01-31", "02-01") for line in P1))])
    shards = prep([rows(*P1, "p0 dee - 01-20T10:00", "p0 ed dee 03-20T10:05")])
    assert list(labels(shards)) == ["p0"]
    assert "until 2024-01-31 23:59:01" in notes(shards)


@pytest.mark.parametrize(
    ("early", "kept"),
    [
        (["x ann 01-31T21:00"], True),
        (["x bo 01-31T21:00"], True),
        (["x ann 01-31T21:59:58", "y ann 01-31T21:59:59"], True),
        (["x ann 01-31T21:00", "y ann 01-31T21:10"], False),
        (["x ann 01-31T21:00", "y ann 01-31T22:00"], False),
        (["x ann 01-31T21:00", "y x 01-31T22:30"], False),
        (["x zed 01-31T21:00", "y zed 01-31T22:30"], False),
    ],
)
def test_earlier_reposts_show_that_the_post_is_missing_but_one_slip_does_not(prep, early, kept):
    table = rows(*P1, *(f"p1 {line}" for line in early), "p0 dee - 01-20T10:00")
    assert ("p1" in labels(prep([table], until="2025-01-01"))) == kept


@pytest.mark.parametrize(
    ("source", "file", "options", "labelled"),
    [
        ("weibo", "weibo-ced/dataset_weibo.txt.gz", {}, 1118),
        ("events", "weibo-aminer/events.csv.gz", {"window": "6h", "horizon": "3d", "min_observed": 5}, 6054),
        ("events", "r-lists/events.csv.gz", {"window": "6h", "horizon": "14d", "min_observed": 1}, 107_062),
    ],
)
def test_sparse_but_whole_data_keeps_its_labels(shared, tmp_path, source, file, options, labelled):
    kept = prepare(source, raw=shared / "data" / file, out=tmp_path, **options).manifest["counts"]["kept"]
    assert kept >= 0.97 * labelled
