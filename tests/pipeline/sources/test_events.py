import gzip
import pickle
import zipfile
from datetime import UTC, datetime
from itertools import count

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.events import as_events
from cassubts.pipeline import prepare as preparing
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.raw import columnar, delimited
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.sources import events
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.task.options import PrepOptions

TASK = {"window": "1h", "horizon": "24h", "min_observed": 1, "until": "2025-01-01"}
T = 1_706_711_400
HEADER = "cascade,user,parent,time\n"
CLEAN = (
    f"{HEADER}01,007,,{T}\n01,7,007,{T + 5}\n01,7,007,{T + 5}\n1,9223372036854775809,,{T + 1}\n"
    f"01,1e3,7,{T + 3599}\n01,8,,{T + 9}\n01,9,7,{T + 3600}\n1,5,9223372036854775809,{T + 86_401}\n"
)


@pytest.fixture(scope="module")
def prep(tmp_path_factory):
    """Prepare a path, or files with these contents."""
    root, numbers = tmp_path_factory.mktemp("events"), count()

    def prep(*contents, raw=None, name="table.csv", **options):
        (folder := root / str(next(numbers))).mkdir()
        for number, content in enumerate(contents):
            (folder / f"{number}-{name}").write_bytes(content.encode() if isinstance(content, str) else content)
        return Shards(prepare("events", raw=raw or folder, **{"out": folder / "out", **TASK, **options}).path)

    return prep


@pytest.fixture(scope="module")
def table(dump):
    return as_events(dump).collect()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 100_000)
    monkeypatch.setattr(columnar, "BLOCK_ROWS", 4000)
    monkeypatch.setattr(events, "BLOCK_ROWS", 5000)


def inputs(shards):
    return [frame.rows() for frame in (shards.nodes(), shards.events(), shards.changes())]


def content(shards):
    return shards.cascades.rows(), inputs(shards), shards.later()["time"].tolist()


def labels(shards):
    return shards.cascades.select("cascade_id", "root", "observed", "growth").rows()


def notes(shards):
    return " ".join(shards.manifest["notes"])


def test_a_small_table_exactly(prep):
    shards = prep(CLEAN)
    assert labels(shards) == [("01", "007", 5, 1), ("1", "9223372036854775809", 1, 0)]
    assert set(shards.to_networkx("01").edges) == {("007", "7"), ("007", "8"), ("7", "1e3")}
    assert (
        notes(shards) == "Parents in 'parent' are read as users. A cascade's post is its earliest row with no parent."
    )


@pytest.mark.parametrize("user", ["007", "+7", "-0", "1e3", "1_0", "0x10", "٧", "18446744073709551616", "=1+1"])
def test_ids_stay_text(prep, user):
    shards = prep(f"{HEADER}{user},{user},,{T}\n{user},2,{user},{T}\n")
    assert labels(shards) == [(user, user, 2, 0)]
    assert shards.nodes()["user"].to_list() == [user, "2"]


def test_an_accent_is_one_letter_however_it_is_stored(prep):
    assert prep(f"{HEADER}c,\u00e9,,{T}\nc,2,e\u0301,{T}\n").nodes()["user"].to_list() == ["\u00e9", "2"]


def test_equals_path_lines_whatever_the_order_form_and_blocks(prep, table, shard_folder, tmp_path, small_blocks):
    options = {"hours": "8-18", "timezone": "Asia/Shanghai", "min_observed": 10}
    expected = content(Shards(shard_folder))
    assert content(prep(table.sample(fraction=1, shuffle=True, seed=0).write_csv(), **options)) == expected

    parts = [table.filter(pl.col("time") % 4 == part) for part in range(4)]
    parts[0].with_columns(pl.from_epoch("time").dt.replace_time_zone("UTC")).write_parquet(
        tmp_path / "a.parquet", row_group_size=1000
    )
    local = parts[1].with_columns(pl.from_epoch(pl.col("time") + 8 * 3600).dt.strftime("%Y/%-m/%-d %-I:%M:%S %p"))
    (tmp_path / "b.tsv.gz").write_bytes(gzip.compress(local.write_csv(separator="\t").encode()))
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("c.csv", parts[2].with_columns(pl.col("time") * 1000).write_csv(null_value="NULL"))
        with archive.open("d.parquet", "w") as member:
            parts[3].cast({"parent": pl.Float64}).write_parquet(member)
    shards = prep(raw=tmp_path, **options)
    assert content(shards) == expected
    assert "b.tsv.gz: dates with no zone are read as Asia/Shanghai" in notes(shards)


def test_rows_after_the_window_change_no_input(prep, table):
    early = table.filter(pl.col("time") < pl.col("time").min().over("cascade") + 3600)
    assert len(early) < len(table)
    assert inputs(prep(early.write_csv())) == inputs(prep(table.write_csv()))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\r"),
        "\ufeff" + CLEAN.replace("\n", "\r\n").strip(),
        CLEAN.replace(",", " , ").replace("\n", "\n \n"),
        "sep=,\nCascade, export of today\n\n" + CLEAN.replace(HEADER, HEADER.title()) + ",,,\n",
        HEADER + CLEAN.removeprefix(HEADER).replace("\n", ",\n"),
        CLEAN.replace("\n", ',"a\nb"\n').replace('"a\nb"', "text", 1),
        CLEAN.replace("\n1,9", f"\n{HEADER}1,9"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace("1e3,7,", "1e3,7.0,"),
    ],
)
def test_a_table_as_people_save_it(prep, saved):
    assert content(prep(saved)) == content(prep(CLEAN))


def test_other_column_names(prep):
    names = {"cascade_column": "Post ID", "user_column": "who", "parent_column": "via", "time_column": "时间"}
    assert content(prep(CLEAN.replace(HEADER, "post id,who,via,时间\n"), **names)) == content(prep(CLEAN))
    with pytest.raises(InputError, match=r"no column 'via'.*--parent-column"):
        prep(CLEAN, parent_column="via")


@pytest.mark.parametrize("rows", [["c,10", "c,9"], ["c,9", "c,10"]])
def test_with_no_parent_column_the_earliest_row_is_the_post_and_a_tie_goes_by_id(prep, rows):
    shards = prep(f"cascade,user,time\nc,1,{T + 1}\n" + "".join(f"{row},{T}\n" for row in rows))
    assert set(shards.to_networkx("c").edges) == {("10", "9"), ("10", "1")}
    assert "no parent column" in notes(shards)


def test_the_window_counts_from_the_very_millisecond(prep):
    assert labels(prep(f"{HEADER}c,1,,{T}900\nc,2,1,{T + 3600}899\nc,3,1,{T + 3600}900\n")) == [("c", "1", 2, 1)]


def test_no_post_and_rows_before_the_post_are_counted(prep):
    shards = prep(CLEAN + f"01,3,007,{T - 1}\nlost,2,1,{T}\n")
    assert content(shards) == content(prep(CLEAN))
    counts = shards.manifest["counts"]
    assert (counts["dropped"], counts["skipped"]) == ({"no_post": 1}, {"before_post": 1})


def test_files_that_overlap_count_once(prep):
    rows = CLEAN.splitlines(keepends=True)
    shards = prep("".join(rows[:6]), HEADER + "".join(rows[3:]), "".join(rows[:6]))
    assert content(shards) == content(prep(CLEAN))
    assert shards.manifest["counts"]["skipped"] == {"shared_row": 8}


def test_an_old_file_is_not_parsed_again(prep, tmp_path, monkeypatch):
    more = f"{HEADER}01,4,7,{T + 50}\nnew,1,,{T}\n"
    expected = content(prep(CLEAN, more))
    (tmp_path / "b.csv").write_text(CLEAN)
    prep(raw=tmp_path, out=tmp_path / "out")
    (tmp_path / "a.csv").write_text(more)
    parsed, parse = [], events.files.parse
    monkeypatch.setattr(
        events.files, "parse", lambda job, file, zero: parsed.append(file.path.name) or parse(job, file)
    )
    assert content(prep(raw=tmp_path, out=tmp_path / "out")) == expected
    assert parsed == ["a.csv"]


def test_work_and_results_pickle_small(table, tmp_path, small_blocks):
    sizes = []

    class Distant(Runner):
        def run_all(self, tasks, processes=False):
            for work, block in tasks:
                for result in super().run_all([(pickle.loads(sent := pickle.dumps(work)), block)]):
                    sizes.extend([len(sent), len(pickle.dumps(result))])
                    yield result

    table.write_csv(raw := tmp_path / "table.csv")
    preparing.run(PrepOptions("events", raw=raw, out=tmp_path / "out", **TASK), Distant())
    assert len(sizes) > 10
    assert max(sizes) < 5000


def test_blocks_keep_the_order_of_the_input(prep, monkeypatch):
    monkeypatch.setattr(events, "BLOCK_ROWS", 2)
    table = HEADER + "".join(f"{name},1,,{T + at}\n" for at, name in enumerate("abcdefghij"))
    lines = [f"{name}\t1\t{T + at}\t1\t1:0\n" for at, name in enumerate("abcdefghij")]
    (path := prep(table).path.parent / "lines.txt").write_text("".join(lines))
    expected = Shards(prepare("paths", raw=path, out=path.parent / "paths", split="casflow", **TASK).path)
    assert prep(table, split="casflow").cascades.equals(expected.cascades)


def test_the_order_of_day_and_month_is_proven_or_asked_for(prep):
    doubtful = f"{HEADER}c,1,,01/02/2024 10:00\n"
    with pytest.raises(InputError, match=r"line 2: the date '01/02/2024 10:00' is ambiguous.*--date-order"):
        prep(doubtful, skip_bad_lines=True)
    for shards in prep(doubtful, date_order="dmy"), prep(doubtful + "c,2,1,13/02/2024 10:00\n"):
        assert shards.cascades["posted"][0] == datetime(2024, 2, 1, 10, tzinfo=UTC).timestamp()
        assert "read as UTC" in notes(shards)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no usable row"),
        (HEADER, "table.csv has no usable row"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
        (CLEAN.replace("user", "who"), "line 1: there is no column 'user' among 'cascade', 'who'.*--user-column"),
        (CLEAN.replace("parent", "User"), "two columns are called"),
        (CLEAN + f"1,1.2E+18,5,{T}\n", r"line 10: its user '1.2E\+18' is an id that was rounded"),
        (CLEAN + f"#REF!,1,5,{T}\n", "line 10: its cascade '#REF!'"),
        (CLEAN + f",1,5,{T}\n", "line 10: its cascade is empty"),
        (CLEAN + "1,2,5", "line 10: its time is empty"),
        (CLEAN + f"1,2,5,{T},6\n", "line 10: it has 5 cells"),
        (CLEAN + f'1,"2,5,{T}\n1,2,5,{T}\n', "line 10: a quoted cell"),
        ((CLEAN + f"1,é,5,{T}\n").encode("latin-1"), "line 10: .* is not UTF-8"),
        (f"{HEADER}c,1,,13/01/2024\nc,2,1,01/14/2024\n", "line 2: '13/01/2024' has the day first, but .* line 3"),
        (f"{HEADER}c,1,,45322.6\n", "45322 look like the day numbers of a spreadsheet"),
        (f"{HEADER}c,1,,20240131\n", "20240131 look like dates"),
        (f"{HEADER}c,1,2,{T}\n", "no post"),
    ],
)
def test_bad_input_is_named(prep, text, message):
    with pytest.raises(InputError, match=message):
        prep(text)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.Series("user", [1.2e18]), "row 1: its user .* rounded as a number"),
        (pl.Series("user", [2.0**24], pl.Float32), "row 1: its user .* 32-bit float"),
        (pl.Series("user", [[1]]), "'user' is nested"),
        (pl.Series("time", [2**62], pl.Datetime("ms")), "row 1: its time"),
    ],
    ids=["rounded", "narrow", "nested", "far"],
)
def test_bad_parquet_is_named(prep, tmp_path, column, message):
    pl.DataFrame({"cascade": [1], "user": [1], "time": [T]}).with_columns(column).write_parquet(tmp_path / "table")
    with pytest.raises(InputError, match=message):
        prep(raw=tmp_path)


def test_a_line_past_the_limit_is_refused(prep, monkeypatch, small_blocks):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 1000)
    with pytest.raises(InputError, match="has a line of over"):
        prep(CLEAN + "," * 200_000)


def test_bad_lines_can_be_skipped(prep):
    shards = prep(CLEAN + f"1,1.2E+18,5,{T}\n1,2,5,never\n1,2,5,{T},6\n", skip_bad_lines=True)
    assert content(shards) == content(prep(CLEAN))
    assert shards.manifest["counts"]["skipped"] == {"bad_line": 3}


@given(st.booleans(), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), min_size=1))
def test_damage_gives_shards_or_one_line(prep, tmp_path_factory, as_parquet, edits):
    data = bytearray(CLEAN.encode())
    if as_parquet:
        pl.read_csv(bytes(data), infer_schema=False).write_parquet(path := tmp_path_factory.mktemp("p") / "table")
        data = bytearray(path.read_bytes())
    for share, length, new in edits[:3]:
        at = int(share * len(data))
        data[at : at + (len(new) if as_parquet else length)] = new
    try:
        prep(bytes(data)).verify()
    except InputError as error:
        assert "\n" not in str(error)


def test_real_table_equals_real_path_lines(prep, shared, tmp_path):
    folder = shared / "data" / "weibo-ced"
    lines = prepare("weibo", raw=folder / "dataset_weibo.txt.gz", out=tmp_path, hours="0-24", until="2020-01-01")
    shards = prep(raw=folder / "events.csv.gz", min_observed=10, timezone="Asia/Shanghai")
    assert labels(shards) == labels(Shards(lines.path))
    assert shards.edges().equals(Shards(lines.path).edges())


def test_a_later_row_does_not_change_what_na_meant(prep):
    early = "cascade,user,parent,time\np,a,NA,2019-01-01 09:00\np,b,a,2019-01-01 09:10\n"
    task = {"window": "1h", "horizon": "24h"}
    assert prep(early + "p,d,,2019-01-01 15:00\n", **task).nodes().equals(prep(early, **task).nodes())
