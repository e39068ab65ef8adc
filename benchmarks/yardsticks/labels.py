"""Print `cascade_id,observed,growth` for the cohort of a dump, with nothing but the standard library.

    python -m benchmarks.yardsticks.labels weibo FILE --window 7200 --horizon 86400
    python -m benchmarks.yardsticks.labels dblp FILE --window 3 --horizon 5 --until 1999

`weibo` reads path lines and counts seconds; `dblp` reads JSON lines and counts years. Both collect the edges of the
window, as any script that feeds a model must, but build no graphs and store nothing.
"""

import argparse
import gzip
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TextIO

FEWEST = 10
SILENCE = 3  # years with no citation that take a paper out of the cohort
BEIJING = 8 * 3600


class Cascade(NamedTuple):
    name: str
    hour: float
    times: list[int]
    """Of the events in the window, the post included."""
    edges: list[tuple[str, str]]
    growth: int


def weibo(dump: TextIO, task: argparse.Namespace) -> Iterator[Cascade]:
    window, horizon = task.window, task.horizon
    opens, closes = map(int, task.hours.split("-"))
    for line in dump:
        fields = line.split("\t")
        hour = (int(fields[2]) + BEIJING) % 86_400 / 3600
        if opens <= hour < closes:
            times, edges, growth = [], [], 0
            for event in fields[4].split():
                path, _, age = event.rpartition(":")
                if (age := int(age)) >= window:
                    growth += age < horizon
                    continue
                times.append(age)
                if "/" in path:
                    chain = path.split("/")
                    edges.append((chain[-2], chain[-1]))
            if len(times) >= FEWEST:
                yield Cascade(fields[0], hour, sorted(times), edges, growth)


def dblp(dump: TextIO, task: argparse.Namespace) -> Iterator[Cascade]:
    year, references = {}, {}
    for line in dump:
        paper = json.loads(line)
        year[paper["id"]], references[paper["id"]] = paper["year"], set(paper.get("references", []))
    cited_by: dict[str, list[str]] = {name: [] for name in year}
    for name, cited in references.items():
        cited.discard(name)
        for other in cited:
            if other in cited_by:
                cited_by[other].append(name)
    for name, citing in cited_by.items():
        if len(citing) + 1 < FEWEST or year[name] + task.horizon > task.until + 1:
            continue
        ages = {other: year[other] - year[name] for other in citing}
        early = {other for other, age in ages.items() if 0 <= age < task.window}
        times = sorted(ages[other] for other in early)
        longest_step = max(later - earlier for earlier, later in pairwise([-1, *times, task.window]))
        if len(early) + 1 >= FEWEST and longest_step <= SILENCE:
            edges = [(source, other) for other in early for source in (name, *(references[other] & early))]
            yield Cascade(name, 0, [0, *times], edges, sum(task.window <= age < task.horizon for age in ages.values()))


def task_options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", choices=("weibo", "dblp"))
    parser.add_argument("file")
    parser.add_argument("--window", type=int, required=True)
    parser.add_argument("--horizon", type=int, required=True)
    parser.add_argument("--hours", default="8-18", help="weibo: the hours of posting, in Beijing")
    parser.add_argument("--until", type=int, default=9999, help="dblp: the last whole year")
    return parser


def cohort(task: argparse.Namespace) -> Iterator[Cascade]:
    with (gzip.open if task.file.endswith(".gz") else open)(task.file, "rt") as dump:
        yield from (weibo if task.source == "weibo" else dblp)(dump, task)


if __name__ == "__main__":
    rows = [f"{each.name},{len(each.times)},{each.growth}" for each in cohort(task_options(__doc__).parse_args())]
    print("cascade_id,observed,growth", *rows, sep="\n")
