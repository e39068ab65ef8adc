"""`cascade-prep weibo` against the yardstick, at ten times the size, and on dumps of awkward shapes."""

import os
from collections.abc import Iterable, Iterator
from itertools import accumulate

from benchmarks.harness import COMPLETE, WORK, Row, against, prepare_afresh, real, script, tenfold_dump, weibo_dump
from benchmarks.simulate import FIRST_POST

TASK = ("--window", "2h", *COMPLETE)
ANY_AGE = ("--window", "any", *COMPLETE)
PLAIN_TASK = ("--window", 7200, "--horizon", 86400)


def run() -> Iterator[Row]:
    dump = weibo_dump()
    yardstick = script("yardsticks.labels", "weibo", dump, *PLAIN_TASK, repeat=3)
    for what, options, target, repeat in (
        ("`cascade-prep weibo --window 2h`", TASK, "0.53, 1.5 GiB", 5),
        ("`--sampling cumulative`", (*TASK, "--sampling", "cumulative"), "", 2),
        ("`--sampling count`", (*TASK, "--sampling", "count"), "", 2),
        ("`--window any`, which keeps all hours", ANY_AGE, "1.0, 1.5 GiB", 3),
    ):
        yield against(what, prepare_afresh("weibo", dump, *options, repeat=repeat), yardstick, target)


def run_real() -> Iterator[Row]:
    dump, hours = real("weibo-ced/dataset_weibo.txt.gz"), ("--hours", "0-24")
    yardstick = script("yardsticks.labels", "weibo", dump, *PLAIN_TASK, *hours, repeat=3)
    for options in (TASK, ANY_AGE):
        cost = prepare_afresh("weibo", dump, *options, *hours, repeat=3)
        yield against(f"weibo-ced, 3,387 cascades, `--window {options[1]}`", cost, yardstick)


def run_scale() -> Iterator[Row]:
    for options in (TASK, ANY_AGE):
        once = prepare_afresh("weibo", weibo_dump(), *options, repeat=2)
        tenfold = prepare_afresh("weibo", tenfold_dump(), *options)
        yield against(f"ten times the Weibo dump, against once, `--window {options[1]}`", tenfold, once, "12, 2 GiB")


def run_cores_scale() -> Iterator[Row]:
    """Ten times the dump on as many of 2, 4, 8 and 16 cores as there are."""
    dump, cores, costs = tenfold_dump(), sorted(os.sched_getaffinity(0)), []
    for count in (count for count in (2, 4, 8, 16) if count <= len(cores)):
        os.sched_setaffinity(0, cores[:count])
        try:
            costs.append(prepare_afresh("weibo", dump, *TASK))
        finally:
            os.sched_setaffinity(0, cores)
        yield against(f"ten times the Weibo dump on {count} cores, against 2", costs[-1], costs[0], "0.25 on 16")


def run_shapes() -> Iterator[Row]:
    raw = WORK / "shape.txt"
    for what, lines in _shapes().items():
        with raw.open("w") as file:
            file.writelines(lines)
        cost = prepare_afresh("weibo", raw, *COMPLETE, "--min-observed", 1, repeat=2)
        yield Row(f"{what} ({raw.stat().st_size / 1e6:.0f} MB)", str(cost))
    raw.unlink()


def _line(name: int, events: list[str]) -> str:
    return f"{name}\t0\t{FIRST_POST}\t{len(events) + 1}\t0:0 {' '.join(events)}\n"


def _shapes() -> dict[str, Iterable[str]]:
    chain = accumulate(range(1, 5001), lambda path, user: f"{path}/{user}", initial="0")
    next(chain)
    return {
        "one cascade of a million reposts": [_line(1, [f"0/{user}:{user % 3600}" for user in range(1, 10**6)])],
        "a chain 5,000 deep": [_line(1, [f"{path}:{depth // 2}" for depth, path in enumerate(chain)])],
        "a million tiny cascades": (_line(name, [f"0/{name}:9", "0/1:9000"]) for name in range(10**6)),
    }
