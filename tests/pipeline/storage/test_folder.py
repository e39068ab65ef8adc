"""A shard folder is the whole old version or the whole new one, whatever happens to the run that writes it."""

import errno
import gc
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial, partialmethod
from itertools import count
from pathlib import Path
from threading import Event

import pytest

from benchmarks.simulate import simulate
from cassubts.pipeline import prepare as preparing
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw import files
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.storage import manifest
from cassubts.pipeline.task.options import PrepOptions

BLOCK, PATIENCE = 20_000, 300
OLD, NEW = {"window": "1h"}, {"window": "2h"}

# Counts what a run does to its folder, and sends itself a real SIGKILL just before the step with the given number.
KILLED_RUN = f"""
import itertools, os, sys
from cassubts.pipeline.raw import files
from cassubts.pipeline.prepare import prepare

raw, out, fatal = sys.argv[1:]
files.BLOCK, steps = {BLOCK}, itertools.count()

def hook(event, arguments):
    changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir") or (event == "open" and arguments[1] == "w")
    if changes and str(arguments[0]).startswith(out) and next(steps) == int(fatal):
        os.kill(os.getpid(), 9)

sys.addaudithook(hook)
prepare("weibo", raw=raw, out=out, until="2020-01-01", **{NEW})
print(next(steps))
"""


@pytest.fixture
def raw(tmp_path):
    (raw := tmp_path / "dump.txt").write_text("".join(simulate(40)))
    return raw


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def prepare(raw, out, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", BLOCK)
    return partial(preparing.prepare, "weibo", raw=raw, out=out, until="2020-01-01")


def opened(out):
    shards = Shards(out)
    shards.verify()
    return shards.manifest


def listing(root):
    return sorted(path.relative_to(root) for path in root.rglob("*") if path.name != "inputs.json")


def killed_run(raw, out, step):
    return subprocess.run([sys.executable, "-c", KILLED_RUN, raw, out, str(step)], capture_output=True, text=True)


def test_twenty_kills_at_random_moments(prepare, raw, out):
    old = prepare(**OLD).manifest
    steps = int(killed_run(raw, out, -1).stdout)
    new, tidy, survivors = opened(out), listing(out), []
    for step in random.Random(0).sample(range(steps - 2), 20):  # saving the inputs' checksums may take two steps
        prepare(**OLD)
        assert killed_run(raw, out, step).returncode == -signal.SIGKILL
        survivors.append(opened(out))
        assert prepare(**NEW).manifest == new
        prepare(**NEW, force=True)  # a kill just after publishing leaves the old cache until the next build
        assert listing(out) == tidy
    assert old in survivors and new in survivors and all(each in (old, new) for each in survivors)


def test_a_killed_first_build_needs_no_tidying(prepare, raw, out, tmp_path):
    assert killed_run(raw, out, 15).returncode == -signal.SIGKILL
    assert any((out / "shards").iterdir())
    assert listing(prepare(**OLD).path) == listing(prepare(**OLD, out=tmp_path / "fresh").path)


def test_a_disk_that_fills_at_any_write(prepare, out, monkeypatch):
    old, before, write = prepare(**OLD).manifest, listing(out), Path.write_bytes

    def until_full(path, room, writes, content):
        if next(writes) < room:
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    for room in count():
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", partialmethod(until_full, room, count()))
            try:
                new = prepare(**NEW).manifest
                break
            except OSError as error:
                assert "Free some space" in error.strerror and error.filename == str(out)
        assert opened(out) == old and listing(out) == before
    assert room > 10 and opened(out) == new != old


def test_a_second_run_waits_for_the_first(raw, out):
    inside, waiting = Event(), Event()

    class First(Runner):
        def stage(self, name, work):
            inside.set()
            assert waiting.wait(PATIENCE)
            return work()

    def say(message):
        assert "Waiting for another run" in message
        waiting.set()

    options = PrepOptions("weibo", [raw], out)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(preparing.run, options, First())
        assert inside.wait(PATIENCE)
        second = preparing.run(options, Runner(say=say))
    assert second.up_to_date and second.manifest == first.result().manifest


def test_simultaneous_commands_never_show_a_reader_half_a_version(prepare, raw, out):
    versions = {prepare(window=window).manifest["fingerprint"] for window in ("1h", "2h", "3h")}
    command = [Path(sys.executable).with_name("cascade-prep"), "weibo", "--raw", raw, "--out", out, "--force"]
    runs = [subprocess.Popen([*command, "--until", "2020-01-01", "--window", window]) for window in ("1h", "2h", "3h")]
    while any(run.poll() is None for run in runs):
        assert opened(out)["fingerprint"] in versions
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert opened(out)["fingerprint"] in versions


def test_a_run_that_waited_for_a_failed_first_build_succeeds(raw, out):
    waiting, second = Event(), []

    patient = Runner(say=lambda message: waiting.set())

    class Failing(Runner):
        def stage(self, name, work):
            second.append(threads.submit(preparing.run, PrepOptions("weibo", [raw], out), patient))
            assert waiting.wait(PATIENCE)
            raise InputError("bad")

    with ThreadPoolExecutor() as threads, pytest.raises(InputError):
        preparing.run(PrepOptions("weibo", [raw], out), Failing())
    assert second[0].result().manifest == opened(out)


def test_a_reader_finishes_on_its_version_which_is_then_tidied_away(prepare, out, tmp_path, content_of):
    prepare(**OLD)
    reader = Shards(out)
    shutil.rmtree(out / "cache")
    (out / manifest.lease_name(reader.manifest)).write_text("damaged")
    for options in (NEW, {"window": "3h"}, {**NEW, "force": True}):
        prepare(**options)
    assert content_of(reader) == content_of(Shards(prepare(**OLD, out=tmp_path / "old").path))
    del reader
    gc.collect()
    assert prepare(**NEW).up_to_date
    assert listing(out) == listing(prepare(**NEW, out=tmp_path / "new").path)


def test_a_reader_that_is_overtaken_while_opening_gets_the_new_version(prepare, out, monkeypatch):
    prepare(**OLD)
    lock, new = manifest.lock, []
    monkeypatch.setattr(manifest, "lock", lambda *args: new.append(prepare(**NEW)) or lock(*args))
    assert opened(out) == new[0].manifest


def test_a_failed_run_leaves_the_last_good_shards_and_a_failed_first_one_nothing(prepare, raw, out, tmp_path):
    old, before = prepare(**OLD).manifest, listing(out)
    raw.write_text("".join(simulate(40, seed=1)) + "not a path line\n")
    for folder in (out, tmp_path / "first"):
        with pytest.raises(InputError, match="line 41"):
            prepare(out=folder)
    assert opened(out) == old and listing(out) == before and not (tmp_path / "first").exists()


def test_an_input_that_changes_during_the_run_is_not_published(raw, out):
    class Appending(Runner):
        def stage(self, name, work):
            if name == "Split":
                raw.write_text("".join(simulate(41)))
            return work()

    with pytest.raises(preparing.InputChanged, match="changed while"):
        preparing.run(PrepOptions("weibo", [raw], out), Appending())
    assert not out.exists()


def test_the_users_own_files_stay(prepare, out):
    prepare(**OLD)
    own = [out / name for name in ("notes.txt", "shards/mine.parquet", "cache/mine.json", "leases/mine.json", "a/b")]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    prepare(**NEW, force=True)
    assert [path.read_text() for path in own] == ["mine"] * len(own)


@pytest.mark.parametrize("name", ["", "thesis.tex", "manifest.json", "shards/graphs-0123456789abcdef.safetensors"])
def test_a_foreign_out_is_left_alone_even_by_force(prepare, out, name):
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    (out / name).write_text("{}")
    before = listing(out)
    with pytest.raises(InputError, match="not a shard folder"):
        prepare(force=True)
    assert listing(out) == before and (out / name).read_text() == "{}"


def test_a_mount_point_or_a_folder_kept_in_git_counts_as_empty(prepare, out):
    (out / "lost+found").mkdir(parents=True)
    (out / ".gitkeep").touch()
    assert prepare().manifest == opened(out) and (out / ".gitkeep").exists()


def test_a_copy_of_only_the_manifest_and_the_shards_is_ours(prepare, out, tmp_path):
    old = prepare(**OLD).manifest
    copy = shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "cache", "leases"))
    assert opened(copy) == old and prepare(**OLD, out=copy).up_to_date
    assert listing(prepare(**NEW, out=copy).path) == listing(prepare(**NEW).path)
