import gzip
import json
import tarfile
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw import columnar, delimited, files, json_lines
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import find, unpack
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.stages.runner import Runner

COLUMNS = Columns({name: (name,) for name in ("user", "parent", "time")}, ("user", "time"), "")
TABLE = pl.DataFrame(
    {
        "User": [" ann", "bo", "007"],
        "parent": [None, 2**62 + 1, 7],
        "time": [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)],
        "other": [[1], [], [2, 3]],
    }
)


CSV = "user,parent,time\n安娜,,1\nbo,安娜,2\n"
ROWS = [(2, "安娜", None, "1"), (3, "bo", "安娜", "2")]


def cells(rows):
    rows.check_ids("user")
    return rows.frame.select("line", *(name for name in COLUMNS.names if name in rows.frame.columns)).rows()


def read(given, columns=COLUMNS, encoding=None, **scratch):
    """Return each row's line and cells. The job has no scratch folder unless one is given."""
    job = SimpleNamespace(runner=Runner(), protocol=SimpleNamespace(skip_bad_lines=False), **scratch)
    scans = [scan(job, file, columns, cells) for file in unpack(find([given], "", (), encoding), lambda: job.scratch)]
    return [(before + line, *rest) for done in scans for before, rows in done.results for line, *rest in rows]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Read, in small blocks, a folder with these files beside any that are in it already."""
    monkeypatch.setattr(files, "BLOCK", 7)
    monkeypatch.setattr(delimited, "BLOCK", 7)
    (folder := tmp_path / "raw").mkdir()

    def saved(contents=None, **options):
        for name, content in (contents or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(folder, scratch=tmp_path, **options)

    return saved


@pytest.mark.parametrize(
    "frame",
    [
        TABLE,
        TABLE.lazy(),
        TABLE.to_arrow(),
        TABLE.cast({"User": pl.Categorical}),
        TABLE.to_pandas(use_pyarrow_extension_array=True).set_index("time"),
        TABLE.to_pandas().assign(parent=pd.Series([None, 2**62 + 1, "7"], dtype=object)).set_axis([5, 3, 9]),
    ],
    ids=["polars", "lazy", "arrow", "categories", "pandas with an index", "pandas with mixed types"],
)
def test_a_frame_is_read_as_its_file_is(frame, tmp_path, monkeypatch):
    TABLE.write_parquet(tmp_path / "table")
    expected = read(tmp_path / "table", scratch=tmp_path)
    assert [row[:3] for row in expected] == [(1, "ann", None), (2, "bo", str(2**62 + 1)), (3, "007", "7")]
    monkeypatch.setattr(columnar, "BLOCK_ROWS", 2)
    assert read(frame) == expected


def test_a_frames_digest_follows_its_content():
    others = [TABLE.reverse(), TABLE[:2], TABLE.rename({"User": "who"}), TABLE.with_columns(parent=1), pl.DataFrame()]
    digests = [file.digest for file in find([TABLE, TABLE.lazy(), *others], "")]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 1 + len(others)


def test_a_frame_is_named_in_messages():
    with pytest.raises(InputError, match="data frame 1: there is no column 'user'"):
        read(TABLE.drop("User"))
    with pytest.raises(InputError, match="data frame 1 cannot be read by this source"):
        find([TABLE], "")[0].head(1)


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_another_encoding_is_asked_for_and_read(saved, encoding):
    with pytest.raises(InputError, match="--encoding"):
        saved({"a.csv": CSV.encode(encoding)})
    assert saved({"b.csv.gz": gzip.compress(("标题\n" + CSV).encode(encoding))}, encoding=encoding) == ROWS + [
        (line + 1, *rest) for line, *rest in ROWS
    ]


@pytest.mark.parametrize(("encoding", "message"), [("hex", "an encoding's name"), ("utf-16", "not utf-16 text")])
def test_a_wrong_encoding_is_named(saved, encoding, message):
    with pytest.raises(InputError, match=message):
        saved({"a.csv": CSV}, encoding=encoding)


def test_a_header_in_another_encoding_is_not_called_a_missing_column(saved):
    with pytest.raises(InputError, match=r"the header is not UTF-8.*--encoding"):
        saved({"a.csv": "用户,time\n1,2\n".encode("gbk")})


def test_parquet_has_no_encoding(saved, tmp_path):
    pl.read_csv(CSV.encode()).write_parquet(tmp_path / "raw/a")
    assert [row[1:] for row in saved(encoding="gbk")] == [row[1:] for row in ROWS]


def test_names_may_be_given_for_a_file_with_no_header(saved):
    columns = replace(COLUMNS, header=("time", "user"))
    contents = {"a": '"1";"ann";"x,y,z,w"\n2;bo\n', "b": "user,time\ncy,3\n"}
    assert saved(contents, columns=columns) == [(1, "ann", "1"), (2, "bo", "2"), (2, "cy", "3")]


def workbook(path, *rows):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 1, row)


def test_a_workbook_is_read_beside_its_lock_file(saved, tmp_path):
    rows = [7, datetime.fromisoformat("2024-01-31 09:20")], ["1234567890123456789", "2"]
    workbook(tmp_path / "raw/a.xlsx", ["Export"], [], ["User", "Time"], *rows)
    assert saved({"~$a.xlsx": b"\5lock"}) == [(4, "7", "2024-01-31 09:20:00"), (5, "1234567890123456789", "2")]


@pytest.mark.parametrize("user", [3500000000000001, 1234567890123456789])
def test_a_long_id_that_a_workbook_holds_as_a_number_is_refused(saved, tmp_path, user):
    workbook(tmp_path / "raw/a.xlsx", ["user", "time"], [user, 1])
    with pytest.raises(InputError, match=r"line 2: .*rounded"):
        saved()


def test_a_workbook_that_is_too_large_or_is_none_is_refused(saved, tmp_path, monkeypatch):
    workbook(tmp_path / "raw/a.xlsx", ["user", "time"], [7, 1])
    monkeypatch.setattr(files, "LARGEST_WORKBOOK", 1000)
    with pytest.raises(InputError, match="save its sheet as CSV"):
        saved()
    with pytest.raises(InputError, match=r"is not an \.xlsx workbook"):
        saved({"a.xlsx": CSV})


def test_what_crawlers_and_snapshots_keep_beside_their_data_is_left_out(saved):
    assert saved({"a.csv": CSV, "images/1.JPG": b"\xff\xd8\0", "merged_ids/works/a.csv": "junk"}) == ROWS


def test_an_archive_inside_another_is_named(saved, tmp_path):
    with zipfile.ZipFile(tmp_path / "raw/all.zip", "w") as archive:
        archive.writestr("2020.zip", b"PK\3\4\0")
    with pytest.raises(InputError, match=r"2020\.zip is an archive inside another"):
        saved()


def test_a_spark_folder_gives_its_partitions_and_none_of_its_markers(saved):
    markers = ["_SUCCESS", "_committed_81", "_started_81", "user=a/.part-0.csv.crc", "_temporary/0/user=c/part-0.csv"]
    parts = {
        "time=9/user=a%2Fb/part-0.csv": "time\n1\n",
        "time=9/user=a%2Fb/part-1.csv": "",
        "time=9/user=a%2Fb/part-2.csv": "time\n",
        "time=99/user=__HIVE_DEFAULT_PARTITION__/part-0.json": '{"time": 2}',
    }
    assert saved(dict.fromkeys(markers, "junk") | parts) == [(2, "a/b", "1"), (1, None, "2")]


@pytest.mark.parametrize("largest", [0, 1000])
@pytest.mark.parametrize("name", ["all.tar", "all.tgz", "all.zip"])
def test_an_archive_may_hold_several_parts(saved, tmp_path, monkeypatch, name, largest):
    monkeypatch.setattr(files, "LARGEST_COPY", largest)
    parts = {"b.csv.gz": gzip.compress(b"user,time\ncy,3\n"), "README": b"junk", "a.csv": CSV.encode()}
    path = tmp_path / "raw" / name
    with zipfile.ZipFile(path, "w") if "zip" in name else tarfile.open(path, "w:gz" if "z" in name else "w") as archive:
        for part, content in parts.items():
            (tmp_path / part).write_bytes(content)
            (archive.write if "zip" in name else archive.add)(tmp_path / part, f"dump/{part}")
    assert saved() == [*ROWS, (2, "cy", "3")]


NESTED = Columns(
    {"user": ("author.ID",), "parent": ("reply.to", "quotes.id"), "time": ("created.at",)}, ("user", "time"), "Name it"
)
MESSAGES = [
    {"author": {"id": 2**63 + 1}, "created.at": 1.5, "reply": None},
    {"author": {"id": " é "}, "created.at": "2", "quotes": [{"id": 5}, {"id": 6}]},
    {"author": {"id": "cy", "more": [1]}, "created.at": 3, "reply": {"to": "7"}, "quotes": [{"id": 8}]},
]


@pytest.mark.parametrize("odd", [{}, {"score": float("nan")}, {"quotes": False}])
@pytest.mark.parametrize("seen", [1, 3])
def test_json_lines_have_dotted_names_and_each_record_uses_the_first_it_has(saved, monkeypatch, odd, seen):
    monkeypatch.setattr(json_lines, "HEAD_RECORDS", seen)
    text = "\ufeff" + "\r\n\n".join(json.dumps(odd | message) for message in MESSAGES)
    expected = [(1, str(2**63 + 1), None, "1.5"), (3, "é", "5", "2"), (5, "cy", "7", "3")]
    assert saved({"a": text}, columns=NESTED) == expected


def test_a_required_field_may_first_appear_far_down(saved, monkeypatch):
    monkeypatch.setattr(json_lines, "HEAD_RECORDS", 1)
    rows = saved({"a": "\n".join(map(json.dumps, MESSAGES))}, columns=replace(NESTED, required=tuple(NESTED.names)))
    assert [row[2] for row in rows] == [None, "5", "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"user": 1, "time": 2}\n\n{"user": 1, "ti', "line 3: it is not one whole, valid JSON record"),
        (b'{"user": 1, "time": 2}\n[1]', "line 2: it is not one whole"),
        pytest.param(b'{"time": 2, "user": %b1%b}' % (b"[" * 2000, b"]" * 2000), "line 1: it is not", id="deep"),
        (b'{"user": "\xe9", "time": 2}', "line 1: its user .* --encoding"),
        (b'{"by": {"name": 1}, "time": 2}', "no column 'user' among 'time', 'by.name'"),
        (b'[\n {"user": 1, "time": 2}]', "is a JSON array"),
        (b'{\n "user": 1,\n "time": 2\n}', "one record a line"),
    ],
)
def test_bad_json_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        saved({"a": text})


def test_dropping_is_advised_only_for_a_few_lines(tmp_path):
    for bad, advised in ((1, True), (5, True), (50, False)):
        (tmp_path / "a").write_text("user,time\n" + "1,2\n" * 1000 + "1,2,3\n" * bad)
        with pytest.raises(InputError, match="line 1002") as error:
            read(tmp_path / "a", scratch=tmp_path)
        assert ("--skip-bad-lines" in str(error.value)) == advised
