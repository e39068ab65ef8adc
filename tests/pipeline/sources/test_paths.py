import bz2
import csv
import gzip
import lzma
import random
import re
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from benchmarks.simulate import simulate
from benchmarks.yardsticks import labels
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw import files

LINES = simulate(30)
TEXT = "".join(LINES)
GOOD = "1\t7\t1000\t3\t7:0 7/8:5 7/8/9:4000\n"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + TEXT, id="byte-order mark"),
        pytest.param(TEXT.replace("\n", "\r\n"), id="CRLF"),
        pytest.param("\n" + TEXT.replace("\n", "\n \n\t\t\r\n\n"), id="blank lines"),
        pytest.param(TEXT.replace("\n", "  \n"), id="trailing spaces"),
        pytest.param(TEXT.replace("\n", "\t \r\n"), id="trailing tabs"),
        pytest.param(TEXT.replace(" ", "  ").replace("\t", " \t "), id="extra spaces"),
        pytest.param(TEXT.rstrip(), id="no final newline"),
        pytest.param("".join(random.Random(0).sample(LINES, len(LINES))), id="line order"),
        pytest.param(TEXT.replace("\n", "\r"), id="CR"),
        pytest.param(re.sub(r"\t(\d+)\t(14\d{8})\t", r"\t\1.0\t\2.0\t", TEXT), id="through pandas"),
        pytest.param(re.sub(r"(?<=\t)14\d{8}", lambda m: str(datetime.fromtimestamp(int(m[0]), UTC)), TEXT), id="ISO"),
        pytest.param(TEXT + TEXT, id="identical lines"),
        pytest.param(re.sub(r"\t(14\d{8})\t", r"\t\g<1>250\t", TEXT), id="milliseconds"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_shards(prep, content_of, monkeypatch, text):
    clean = content_of(prep(TEXT))
    monkeypatch.setattr(files, "BLOCK", 9000)
    assert content_of(prep(text)) == clean


def test_compressed_split_and_oddly_named_files_give_the_same_shards(prep, content_of, tmp_path, monkeypatch):
    clean, parts = content_of(prep(TEXT)), tmp_path / "部分 [1]"
    monkeypatch.setattr(files, "BLOCK", 9000)
    parts.mkdir()
    (parts / "a*.txt").write_text("".join(LINES[20:]))
    (parts / "微博 (2).GZ").write_bytes(gzip.compress("".join(LINES[:20]).encode()))
    for ignored in ("README.md", ".DS_Store", "desktop.ini", "next.txt.part"):
        (parts / ignored).write_text("not data")
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dump/1.txt", "".join(LINES[:7]))
        archive.writestr("dump/2.txt", "".join(LINES[7:]))
        archive.writestr("__MACOSX/._1.txt", "not data")
    (tmp_path / "all.bz2").write_bytes(bz2.compress(TEXT.encode()))
    (tmp_path / "all.xz").write_bytes(lzma.compress(TEXT.encode()))
    with xopen(tmp_path / "all.zst", "w") as file:
        file.write(TEXT)
    (tmp_path / "whole.txt").write_text(TEXT)
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as archive:
        archive.add(parts / "README.md", "README.md")
        archive.add(tmp_path / "whole.txt", "./dump/whole.txt")
    for raw in (parts, *tmp_path.glob("all.*")):
        assert content_of(prep(raw=raw)) == clean


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"2\t7\t1000\t3\t7:0 7/8:5", "fewer events than its count, '3'"),
        (b"2\t7\t1000\t2\t7:0 7/8", "event '7/8'"),
        (b"2\t7\t1000\t2\t7:0 7/8:", "event '7/8:'"),
        (b"2\t7\t1000\t2\t7:0 7/8:-" + b"9" * 12, "event '7/8:-999"),
        (b"2\t7\t1000\t2\t7:0 7/8:1.5", "event '7/8:1.5'"),
        (b"2\t7\t1000\t2\t7:0 7/8:5:6", "event '7/8:5:6'"),
        (b"2\t7\t1000\t2\t7:0 7//8:9999", "event '7//8:9999'"),
        (b"2\t7\t1000\t2\t7:0 7/:5", "event '7/:5'"),
        (b"2\t7\t1000\t2\t/7:0 7/8:5", "event '/7:0'"),
        (b"2\t7\t1000\t2\t7:0 :5", "event ':5'"),
        (b"2\t7\t1000\t2\t7:0 7/8:" + b"9" * 30, "event '7/8:999"),
        (b"2\t7\t1000\t1\t7:03\t7\t1000\t1\t7:0", "event '7:03\\t7"),
        (b"4.12345E+15\t7\t1000\t1\t7:0", "rounded"),
        ("2\t7\t1000\t1\t7:0".encode("utf-16"), "not UTF-8"),
        (b"2\t7\t1000", "five fields"),
        (b"2,7,1000,1,7:0", "five fields"),
        (b"2\t7\t01/02/2016\t1\t7:0", "post time '01/02/2016'"),
        (b"2\t7\t1000\tmany\t7:0", "fourth field"),
        (b"2\t7\t1000\t2\t7:0 7/\xff:5", "not UTF-8"),
    ],
)
def test_a_bad_line_is_named_or_dropped(prep, monkeypatch, bad, cause):
    monkeypatch.setattr(files, "BLOCK", 9000)
    content = TEXT.encode() + b"\n" + bad + b"\n"
    with pytest.raises(InputError, match=rf"lines\.txt, line 32: .*{re.escape(cause)}.*--skip-bad-lines"):
        prep(content)
    counts = prep(content, skip_bad_lines=True).manifest["counts"]
    assert (counts["kept"], counts["dropped"]) == (30, {"bad_line": 1})


def plain_reading(line):
    """Return (id, observed, growth) by the documented grammar, or None if the line breaks it."""
    user = r"[^ \t\r:/\ufffd]+"
    entry = rf"{user}(?:/{user})*:[0-9]+"
    match = re.fullmatch(
        rf"([^\t\ufffd]+)\t([^\t\ufffd]+)\t *([0-9]+(?:,[0-9]+)?) *\t *([0-9]+) *\t *((?:{entry}(?: +|$))+)", line
    )
    if not match or not match[1].strip() or not match[2].strip():
        return None
    times = [int(each.split(":")[1]) for each in match[5].split()]
    if len(times) < int(match[4]):
        return None
    return match[1].strip(), sum(t < 3600 for t in times), sum(3600 <= t < 86400 for t in times)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3), st.text('\t /:"#a0,\x00é', max_size=2)), max_size=3))
def test_a_mangled_line_is_read_rightly_or_refused(prep, edits):
    line = GOOD.rstrip()
    for place, removed, added in edits:
        line = line[:place] + added + line[place + removed :]
    try:
        read = prep(line + "\n").cascades.select("cascade_id", "observed", "growth").row(0)
    except InputError:
        read = None
    expected = plain_reading(line.rstrip(" \t"))
    assert read == (expected if expected and expected[1] else None)


@pytest.mark.parametrize("name", ["dump.gz", "dump.zip", "dump.xz", "dump.bz2", "dump.tgz"])
def test_a_damaged_archive_is_named(prep, tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(TEXT.encode())[:-200])
    with pytest.raises(InputError, match=f"{name} cannot be decompressed"):
        prep(raw=tmp_path / name)


def test_links_are_followed_and_a_dead_one_is_an_error(prep, tmp_path):
    for name, lines in (("raw", LINES[:10]), ("disk", LINES[10:])):
        (tmp_path / name).mkdir()
        (tmp_path / name / "part.txt").write_text("".join(lines))
    (tmp_path / "raw/more").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/loop").symlink_to(tmp_path / "raw")
    shutil.copytree(prep(TEXT).path, tmp_path / "raw/old-shards")
    assert len(prep(raw=tmp_path / "raw")) == 30
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    with pytest.raises(InputError, match="more is a link to something that is not there"):
        prep(raw=tmp_path / "raw")


@pytest.mark.parametrize("odd", ["r/a\u3000b:5", "r/a:-0", "r/a:0000000000005"])
def test_a_line_is_judged_alike_beside_a_bad_one(prep, odd):
    line = f"1\tr\t1000\t2\tr:0 {odd}\n"
    assert prep(line).nodes().equals(prep([line, "2\tr\t1000\t1\tr:"], skip_bad_lines=True).nodes())


@pytest.mark.parametrize("posted", ["2018", "20161230"])
def test_a_year_or_undashed_day_is_not_read_as_seconds(prep, posted):
    with pytest.raises(InputError, match="looks like a year or a day"):
        prep(f"1\tr\t{posted}\t1\tr:0", "paths", time_unit="d", window="2d", horizon="30d")


def test_a_tar_may_hold_several_files(prep, content_of, tmp_path):
    with tarfile.open(tmp_path / "two.tar.gz", "w:gz") as archive:
        for name, lines in (("one.txt", LINES[:10]), ("two.txt", LINES[10:])):
            (tmp_path / name).write_text("".join(lines))
            archive.add(tmp_path / name, name)
    assert content_of(prep(raw=tmp_path / "two.tar.gz")) == content_of(prep(TEXT))


def test_another_encoding_is_asked_for_and_read(prep, content_of):
    with pytest.raises(InputError, match="--encoding"):
        prep(TEXT.encode("utf-16"))
    assert content_of(prep(TEXT.encode("utf-16"), encoding="utf-16")) == content_of(prep(TEXT))


def test_null_is_nobody_and_not_one_very_active_user(prep):
    shards = prep("p1\tnull\t0.5\t4\tnull/null:0 null/null:20 null/null:900 null/null:7200\n")
    assert shards.cascades.select("root", "observed", "growth", "nodes").row(0) == (None, 3, 1, 3)
    assert shards.nodes()["user"].to_list() == [None] * 3
    assert "has no users" in shards.manifest["notes"][0]
    assert "has no users" not in str(prep("p1\t7\t0\t2\t7:0 7/null:20\n").manifest["notes"])


def test_input_past_a_limit_is_refused(prep, tmp_path, monkeypatch):
    for name in ("BLOCK", "LONGEST_RECORD", "MOST_DECOMPRESSED"):
        monkeypatch.setattr(files, name, 1 << 16)
    with pytest.raises(InputError, match="has line ends"):
        prep("7" * (1 << 18))
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"\n" * (1 << 20)))
    with pytest.raises(InputError, match="200 times its size"):
        prep(raw=tmp_path / "bomb.gz")


@pytest.mark.parametrize(
    ("protocol", "observed", "skipped"),
    [("cassubts", 4, {"before_post": 1}), ("casflow", 5, {}), ("ctcp", 5, {}), ("deephawkes", 3, {"unknown_user": 2})],
)
def test_a_negative_time_or_the_user_minus_one_stops_nothing(prep, protocol, observed, skipped):
    shards = prep("1\t7\t1464739201\t6\t7:0 7/8:-5 7/-1:9 7/-1/6:12 7/-12:20 7/9:4000\n", protocol=protocol)
    assert shards.cascades.select("observed", "growth").row(0) == (observed, 1)
    assert shards.manifest["counts"]["skipped"] == skipped


def test_ids_stay_text(prep):
    shards = prep("007\t9223372036854775808\t1000\t2\t9223372036854775808:0 9223372036854775808/01:5")
    assert shards.nodes().select("cascade_id", "user").rows() == [("007", "9223372036854775808"), ("007", "01")]


def test_aps_lines_have_dates_days_and_a_count_without_the_root(prep):
    lines = "1\t1\t1961-10-01\t2\t1:0 1/2:364 1/2/3:365\n2\t2\t1961-10-02\t0\t2:0\n"
    shards = prep(lines, "paths", time_unit="d", window="1y", horizon="20y")
    assert shards.cascades.select("posted", "observed", "growth").rows() == [(-260409600, 2, 1), (-260323200, 1, 0)]


def test_the_made_up_root_of_twitter_is_no_entry_and_nobody(prep):
    shards = prep("0\t-1\t1000\t2\t -1/5:0 -1/5/6:9\n", "paths", window="1d", horizon="2d")
    assert shards.cascades["observed"].item() == 2
    assert shards.nodes()["user"].to_list() == [None, "5", "6"]
    assert shards.cascades["root"].item() is None


@pytest.mark.parametrize(
    ("file", "window", "zone"),
    [
        ("weibo-2016/daytime-30.txt", 1800, "America/Los_Angeles"),
        ("weibo-2016/daytime-30.txt", 10800, "Asia/Kolkata"),
        ("weibo-2016/midnight-50.txt", 3600, "UTC"),
        ("weibo-ced/dataset_weibo.txt.gz", 3600, "Pacific/Auckland"),
        ("weibo-ced/dataset_weibo.txt.gz", 7200, "UTC"),
    ],
)
def test_labels_equal_the_yardstick_in_any_time_zone(prep, shared, monkeypatch, file, window, zone):
    raw, hours = shared / "data" / file, "0-8" if "midnight" in file else "8-18"
    command = [sys.executable, labels.__file__, "weibo", raw, "--hours", hours]
    plain = subprocess.check_output([*command, "--window", str(window), "--horizon", "86400"], text=True)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        ours = prep(raw=raw, window=f"{window}s", hours=hours, min_observed=None).cascades
    time.tzset()
    expected = {(name, int(observed), int(growth)) for name, observed, growth in csv.reader(plain.split()[1:])}
    assert set(ours.select("cascade_id", "observed", "growth").rows()) == expected


def test_the_casflow_protocol_gives_casflows_own_rows(prep, shared):
    folder = shared / "data/weibo-ced"
    ours = prep(raw=folder / "dataset_weibo.txt.gz", protocol="casflow", hours=None, min_observed=None, until=None)
    theirs = pl.read_csv(folder / "casflow-1h.csv", schema_overrides={"cascade_id": pl.String})
    assert set(ours.cascades.select(theirs.columns).rows()) == set(theirs.rows())


@pytest.mark.parametrize(("file", "unit", "window"), [("aps.txt", "d", 1095), ("twitter.txt", "s", 86400)])
def test_casflows_other_files_are_read(prep, shared, file, unit, window):
    raw = shared / "data/other-path-files" / file
    shards = prep(raw=raw, source="paths", time_unit=unit, window=f"{window}{unit}", horizon=f"{5 * window}{unit}")
    times = {
        line.split("\t")[0]: [int(t) for t in re.findall(r":(\d+)", line)] for line in raw.read_text().splitlines()
    }
    expected = {name: sum(t < window for t in each) for name, each in times.items()}
    assert dict(shards.cascades.select("cascade_id", "observed").rows()) == expected
