"""Whole commands: how soon they answer, and what exporting, the study and the ensemble's training take."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.harness import WORK, Row, against, measure, real, trained, weibo_shards
from benchmarks.real_sets import real_splits

AS_THE_PAPER = ("--window", "1h", "--horizon", "4380m", "--hours", "0-24", "--later-edges")


def run() -> Iterator[Row]:
    commands = distribution("cassubts").entry_points.select(group="console_scripts").names
    slowest = max(measure(name, "--help", repeat=3).seconds for name in commands)
    yield Row("`--help`, the slowest command", f"{slowest:.2f} s", target="0.4 s")
    shards = weibo_shards()
    yield _refusal("an error in an option", "cascade-prep", "weibo", "--window", 2)
    with TemporaryDirectory(dir=WORK) as out:
        yield _refusal("a wrong name after `--set`", "cascade-train", "--shards", shards, "--out", out, "--set", "a=1")
    for program in ("casflow", "ctcp", "deephawkes"):
        yield _writing(f"`cascade-export --format {program}`", "", "cascade-export", shards, "--format", program)


def run_study() -> Iterator[Row]:
    yield _writing("`cascade-study` on the Weibo dump", "300 s, 4 GiB", "cascade-study", weibo_shards())
    raw = "--raw", real("weibo-ced/dataset_weibo.txt.gz"), "--posts", real("weibo-ced/posts.csv")
    with TemporaryDirectory() as shards:
        measure("cascade-prep", "weibo", *raw, *AS_THE_PAPER, "--out", shards)
        yield _writing("on weibo-ced, with its texts", "120 s", "cascade-study", Path(shards))


def run_ensemble_slow() -> Iterator[Row]:
    def row(name: str, shards: Path, target: str) -> Row:
        ours, alone = trained(shards, "--model", "ensemble")[0], trained(shards)[0]
        return against(f"training the ensemble on {name} at 1h, beside CasSubTS", ours, alone, target)

    yield row("the Weibo dump", weibo_shards(), "1,800 s, 4 GiB")
    for shards, _ in real_splits("weibo-ced", "time"):
        yield row("weibo-ced", shards, "300 s, 4 GiB")


def _refusal(what: str, *command: object) -> Row:
    began = perf_counter()
    with suppress(RuntimeError):
        measure(*command)
    return Row(what, f"{perf_counter() - began:.2f} s", target="0.4 s")


def _writing(what: str, target: str, command: str, shards: Path, *options: object) -> Row:
    with TemporaryDirectory(dir=WORK) as out:
        return Row(what, str(measure(command, "--shards", shards, "--out", out, *options)), target=target)
