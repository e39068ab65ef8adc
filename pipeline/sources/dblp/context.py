"""Where each paper stands in the network at the end of its window. No later paper has any effect on it."""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, Ragged
from cassubts.pipeline.sources.dblp.network import Network


def context(network: Network, roots: Array, window: int) -> pl.DataFrame:
    """Return the `context_*` columns of `roots`, which must rise.

    Papers are numbered by year, so the past is a run of numbers from 0, and one sweep counts citations for all roots.
    """
    year, citers = network.year, network.citers
    references = np.bincount(citers["paper"], minlength=len(year))  # those to later papers are not among these
    cited, counted, tables = np.zeros(len(year), np.int64), 0, []
    for cohort in np.split(roots, np.flatnonzero(np.diff(year[roots])) + 1):
        posted = np.int64(year[cohort[0]])
        last_year, future = np.searchsorted(year, [posted + window - 1, posted + window])
        lately = np.zeros(len(year), np.int64)
        np.add.at(cited, _cited_by(network, counted, last_year), 1)
        np.add.at(lately, _cited_by(network, last_year, future), 1)
        counted = last_year

        back, forth = network.references.take(cohort), citers.take(cohort)
        back = back.where(year[back["paper"]] <= posted)
        forth = forth.where(forth["paper"] < future)
        reference, citer = back["paper"], forth["paper"]
        columns = {
            "references": back.sizes,
            "reference_age": _mean(back, posted - year[reference]),
            "reference_citations": _mean(back, np.log2(1 + cited[reference] + lately[reference])),
            "reference_recent_citations": _mean(back, np.log2(1 + lately[reference])),
            "citer_citations": _mean(forth, np.log2(1 + cited[citer] + lately[citer])),
            "citer_recent_citations": _mean(forth, np.log2(1 + lately[citer])),
            "citer_references": _mean(forth, np.log2(references[citer])),
        }
        tables.append(pl.DataFrame(columns).cast(pl.Float32).select(pl.all().name.prefix("context_")))
    return pl.concat(tables)


def _cited_by(network: Network, start: int, stop: int) -> Array:
    """Return the references of papers `start` to `stop`, less those to later papers."""
    references, year = network.references, network.year
    cited = references["paper"][references.offsets[start] : references.offsets[stop]]
    citer_year = np.repeat(year[start:stop], references.sizes[start:stop])
    return cited[year[cited] <= citer_year]


def _mean(papers: Ragged, values: Array) -> Array:
    """Return the mean of each list, or 0 if it is empty."""
    return np.bincount(papers.owner, values, len(papers)) / np.maximum(papers.sizes, 1)
