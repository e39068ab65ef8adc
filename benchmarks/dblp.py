"""`cascade-prep dblp` against the yardstick, and layout against layout."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.citations import openalex_snapshot, rewritten, text, v12, v13
from benchmarks.harness import Cost, Row, against, generated, prepare_afresh, real, script

UNTIL = ("--until", 2017)


def dump(papers: int) -> Path:
    return generated(f"dblp-{papers}.json", "dblp", "--papers", papers)


def prepare(raw: Path, repeat: int = 1) -> Cost:
    return prepare_afresh("dblp", raw, *UNTIL, repeat=repeat)


def yardstick(raw: Path) -> Cost:
    return script("yardsticks.labels", "dblp", raw, "--window", 5, "--horizon", 8, *UNTIL)


def per_byte(what: str, raw: Path, cost: Cost, base_raw: Path, base: Cost, target: str) -> Row:
    """Compare a time with that of another input, scaled to the same size."""
    scaled = base._replace(seconds=base.seconds * raw.stat().st_size / base_raw.stat().st_size)
    return against(what, cost, scaled, target)


def run(papers: int = 600_000) -> Iterator[Row]:
    lines = dump(papers)
    ours = prepare(lines, repeat=2)
    yield against(f"dblp, {papers:,} papers as JSON lines", ours, yardstick(lines), "0.3")
    for name, layout, target in (("V13", v13, "3"), ("tagged text", text, "3"), ("OpenAlex", openalex_snapshot, "2")):
        raw = rewritten(lines, layout)
        yield per_byte(f"dblp, {name} against as many bytes of JSON lines", raw, prepare(raw, 2), lines, ours, target)


def run_real() -> Iterator[Row]:
    raw = real("hep-ph-whole/papers.json.gz")
    plain = script("yardsticks.labels", "dblp", raw, "--window", 3, "--horizon", 5, "--until", 2002, repeat=2)
    for window in ("3y", "any"):
        ours = prepare_afresh("dblp", raw, "--window", window, "--horizon", "5y", "--until", 2002, repeat=2)
        yield against(f"hep-ph-whole, 34,546 papers, `--window {window}`", ours, plain)


def run_scale(papers: int = 3_079_007, array_papers: int = 8_100_000) -> Iterator[Row]:
    """At the size of V10 and of V12. It needs 30 GB of disk, and the yardstick several GB of memory."""
    lines = dump(papers)
    yield against(f"dblp, {papers:,} papers as JSON lines", prepare(lines, 2), yardstick(lines), "0.2, 4 GiB")
    small, large = (rewritten(dump(size), v12) for size in (array_papers // 10, array_papers))
    what = f"dblp, an array of {large.stat().st_size / 1e9:.1f} GB against a tenth of it, per byte"
    yield per_byte(what, large, prepare(large, 2), small, prepare(small, 2), "1.2, 8 GiB")
