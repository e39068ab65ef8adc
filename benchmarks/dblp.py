"""`cascade-prep dblp` on 600,000 simulated papers: against the yardstick, and layout against layout."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.citations import openalex_snapshot, rewritten, text, v13
from benchmarks.harness import Cost, Row, against, generated, measure, prepare_afresh

UNTIL = ("--until", 2017)


def dump(papers: int) -> Path:
    return generated(f"dblp-{papers}.json", "make_dblp_dump.py", "--papers", papers)


def prepare(raw: Path, repeat: int = 1) -> Cost:
    return prepare_afresh("dblp", raw, *UNTIL, repeat=repeat)


def yardstick(raw: Path) -> Cost:
    return measure("yardstick.py", "labels", "dblp", raw, "--window", 5, "--horizon", 8, *UNTIL)


def per_byte(what: str, raw: Path, cost: Cost, base_raw: Path, base: Cost, target: str) -> Row:
    """Compare a time with that of another input, scaled to the same size."""
    scaled = base._replace(seconds=base.seconds * raw.stat().st_size / base_raw.stat().st_size)
    return against(what, cost, scaled, target)


def run(papers: int = 600_000) -> Iterator[Row]:
    lines = dump(papers)
    ours = prepare(lines, repeat=2)
    yield against(f"dblp, {papers:,} papers as JSON lines", ours, yardstick(lines), "0.15")
    for name, layout, target in (("V13", v13, "3"), ("tagged text", text, "3"), ("OpenAlex", openalex_snapshot, "2")):
        raw = rewritten(lines, layout)
        yield per_byte(f"dblp, {name} against as many bytes of JSON lines", raw, prepare(raw, 2), lines, ours, target)
