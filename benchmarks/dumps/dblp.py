"""Write JSON lines of the size and layout of DBLP V10: 3.08 M papers, 4.6 GB.

A paper cites recent and appealing papers, and then some of their references, which gives cascades inner edges.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

PAPERS, FIRST_YEAR, LAST_YEAR = 3_079_007, 1936, 2017
GROWTH = 0.1  # of the literature, in a year
REFERENCES, THEIR_AGE, FOLLOWED = 6, 6, 0.45  # the mean number, the mean years, and the share that lead to another
ABSTRACT = 'This "simulated" abstract says nothing, and has the length that a real one has. ' * 12
AT_ONCE = 100_000


def citations(rng: np.random.Generator, papers: int) -> pl.DataFrame:
    """Return `citing` and `cited`, which number the papers in order of age."""
    appeal = rng.lognormal(sigma=1.4, size=papers).cumsum()
    sizes = rng.geometric(1 / (REFERENCES + 1), papers) - 1
    citing, bounds = np.arange(papers).repeat(sizes), np.append(0, sizes.cumsum())
    cited = appeal.searchsorted(appeal[citing] * rng.power(1 / (THEIR_AGE * GROWTH), len(citing)))
    followed = (rng.random(len(cited)) < FOLLOWED) & (sizes[cited] > 0)
    further = cited[rng.integers(bounds[cited[followed]], bounds[cited[followed] + 1])]
    pairs = np.unique(np.append(citing * papers + cited, citing[followed] * papers + further))
    return pl.DataFrame({"citing": pairs // papers, "cited": pairs % papers})


def papers(rng: np.random.Generator, count: int) -> pl.DataFrame:
    ids = pl.Series(np.frombuffer(rng.bytes(18 * count).hex().encode(), "S36")).cast(pl.String)
    years_ago = -np.log((np.arange(count) + 0.5) / count) / GROWTH
    table = pl.DataFrame({"id": ids, "year": (LAST_YEAR - years_ago.astype(int)).clip(FIRST_YEAR)})
    references = citations(rng, count).select("citing", references=pl.lit(ids).gather("cited")).group_by("citing").all()
    table = table.with_columns(citing=np.arange(count)).join(references, "citing", "left", maintain_order="left")
    return table.with_columns(pl.col("references").fill_null([]))[rng.permutation(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--papers", type=int, default=PAPERS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    record = {
        "abstract": pl.lit(ABSTRACT),
        "authors": pl.lit(["An Author", "A Student", "A Friend"]),
        "n_citation": 0,
        "references": "references",
        "title": pl.format("Paper number {}", "citing"),
        "venue": pl.lit("Some journal"),
        "year": "year",
        "id": "id",
    }
    with args.out.open("wb") as out:
        for some in papers(np.random.default_rng(args.seed), args.papers).iter_slices(AT_ONCE):
            some.select(**record).write_ndjson(out)


if __name__ == "__main__":
    main()
