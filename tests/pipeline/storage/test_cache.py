"""Only what changed is done again, and nothing stale is served."""

import json
import os
import shutil
import time
from functools import partial

import pytest

from benchmarks.simulate import simulate
from cassubts.pipeline import prepare as preparing
from cassubts.pipeline.raw import files
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.sources import paths
from cassubts.pipeline.storage import folder


@pytest.fixture
def raw(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    (raw / "a.txt").write_text("".join(simulate(40, seed=1, cut=7200)))
    (raw / "b.txt").write_text("".join(simulate(40, seed=2)))
    return raw


@pytest.fixture
def prepare(raw, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 20_000)
    monkeypatch.setattr(folder, "_SETTLED_NS", 0)  # trust the stamps of files that were only just written
    return partial(preparing.prepare, "weibo", raw=raw, out=tmp_path / "out", until="2020-01-01")


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that are parsed."""
    names, read = set(), paths.read
    monkeypatch.setattr(paths, "read", lambda protocol, span: names.add(span.path.name) or read(protocol, span))
    return names


@pytest.fixture
def assert_fresh(prepare, tmp_path):
    """Check that the next run does something, and leaves the very files that a build from nothing does."""

    def assert_fresh(**options):
        again, fresh = prepare(**options), prepare(**options, out=tmp_path / "fresh")
        assert not again.up_to_date
        assert again.manifest == fresh.manifest
        assert listing(again.path) == listing(fresh.path)
        Shards(again.path).verify()
        shutil.rmtree(fresh.path)

    return assert_fresh


def listing(root):
    return sorted(path.relative_to(root) for path in root.rglob("*"))


def test_an_unchanged_input_is_neither_parsed_nor_read_and_nothing_is_written(prepare, parsed, monkeypatch):
    first = prepare()
    stamps = {path: files.stamp_from(path.stat()) for path in first.path.rglob("*") if path.is_file()}
    parsed.clear()
    monkeypatch.setattr(folder, "large_digest", lambda path: pytest.fail(f"{path} was read"))
    again = prepare()
    assert again.up_to_date and again.manifest == first.manifest and not parsed
    assert {path: files.stamp_from(path.stat()) for path in first.path.rglob("*") if path.is_file()} == stamps


def test_touching_or_moving_the_input_changes_nothing_and_keeps_the_cache(prepare, raw, parsed):
    prepare()
    (raw / "a.txt").touch()
    assert prepare().up_to_date
    moved = raw.rename(raw.with_name("moved"))
    assert prepare(raw=moved).up_to_date
    parsed.clear()
    (moved / "c.txt").write_text("".join(simulate(5, seed=3)))
    assert not prepare(raw=moved).up_to_date and parsed == {"c.txt"}


def test_force_parses_everything_again(prepare, parsed):
    first = prepare()
    parsed.clear()
    forced = prepare(force=True)
    assert not forced.up_to_date and forced.manifest == first.manifest and parsed == {"a.txt", "b.txt"}


@pytest.mark.parametrize(
    "change",
    [
        {"window": "30m"},
        {"horizon": "2h"},
        {"hours": "0-24"},
        {"min_observed": 20},
        {"max_observed": 30},
        {"until": "2016-06-06"},
        {"split": "random"},
        {"seed": 1},
        {"sampling": "cumulative"},
        {"step": "5m"},
        {"protocol": "casflow"},
        {"later_edges": True},
    ],
    ids=str,
)
def test_a_changed_setting_is_never_served_stale(prepare, assert_fresh, change):
    prepare()
    assert_fresh(**change)


def test_a_new_split_parses_nothing(prepare, parsed):
    prepare()
    parsed.clear()
    assert not prepare(split="random", seed=4).up_to_date and not parsed


def test_new_content_of_the_same_size_and_date_is_seen(prepare, raw, assert_fresh):
    prepare()
    path = raw / "a.txt"
    stat, stamp = path.stat(), files.stamp_from(path.stat())
    path.write_text(path.read_text().replace("\n1000", "\n7000"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert files.stamp_from(path.stat())[:-1] == stamp[:-1]
    assert_fresh()


def test_a_file_written_within_one_tick_of_the_clock_is_read_again(prepare, raw, monkeypatch):
    monkeypatch.setattr(folder, "_SETTLED_NS", 10**15)
    for module in (files, preparing):
        monkeypatch.setattr(module, "stamp_from", lambda status: (status.st_ino, time.time_ns() // 10**15 * 10**15))
    prepare()
    (raw / "a.txt").write_text((raw / "a.txt").read_text().replace("\n1000", "\n7000"))
    assert not prepare().up_to_date


def test_a_removed_or_renamed_file_is_seen(prepare, raw, assert_fresh):
    prepare()
    (raw / "b.txt").unlink()
    assert_fresh(horizon="2h")
    (raw / "a.txt").rename(raw / "c.txt")
    assert_fresh(horizon="2h")


def test_another_release_or_format_is_rebuilt(prepare, parsed, monkeypatch):
    path = prepare().path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 0}))
    assert not prepare().up_to_date
    parsed.clear()
    monkeypatch.setattr(preparing, "_release", lambda: "a later one")
    assert not prepare().up_to_date and parsed == {"a.txt", "b.txt"}


@pytest.mark.parametrize("options", [{}, {"until": None}, {"split": "random"}, {"protocol": "casflow"}], ids=str)
def test_a_new_file_of_grown_cascades_costs_only_itself(prepare, raw, parsed, assert_fresh, tmp_path, options):
    before = Shards(prepare(**options).path).cascades
    (raw / "ab.txt").write_text("".join(simulate(20, seed=1) + simulate(20, seed=3)))
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    parsed.clear()
    after = Shards(prepare(**options, out=tmp_path / "copy").path).cascades
    assert parsed == {"ab.txt"}
    both = before.join(after, on="cascade_id")
    cut_short = options != {"until": None}  # without --until, the file that stops at 2h gave no labels
    assert (both["growth_right"] > both["growth"]).any() == cut_short and len(after) > len(before)
    assert_fresh(**options)


def test_many_nights_of_changes_leave_nothing_behind(prepare, raw, assert_fresh):
    for night in range(8):
        (raw / f"night-{night % 3}.txt").write_text("".join(simulate(10, seed=10 + night)))
        prepare(window=f"{40 + night % 2}m")
    assert_fresh()


@pytest.mark.parametrize("damage", [b"", b"[1, 2]", b"7", b"\xff" * 99, None], ids=repr)
@pytest.mark.parametrize("files", ["cache/*.json", "cache/*.arrow", "shards/graphs-*", "leases/*", "manifest.json"])
def test_damage_is_repaired_by_the_next_run(prepare, raw, assert_fresh, files, damage):
    paths = list(prepare().path.glob(files))
    assert paths
    for path in paths:
        path.unlink() if damage is None else path.write_bytes(damage)
    (raw / "c.txt").write_text("".join(simulate(5, seed=3)))
    assert_fresh()


def test_a_damaged_shard_is_not_up_to_date_and_costs_only_its_file(prepare, parsed):
    first = prepare()
    path = first.path / first.manifest["files"]["later"][-1]
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    parsed.clear()
    assert not prepare().up_to_date and parsed == {"b.txt"}
    Shards(first.path).verify()


def test_a_cache_with_one_figure_altered_is_not_believed(prepare, assert_fresh):
    path = prepare().path / "cache" / "results.json"
    path.write_text(path.read_text().replace('"problem": null', '"problem": [1, "made up"]'))
    assert_fresh(seed=1)
