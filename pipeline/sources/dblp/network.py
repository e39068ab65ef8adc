"""The citation network of a whole dump, in integers. Nothing in it depends on the order of the records."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from cassubts.pipeline.ragged import Array, Ragged, bounds_of, offsets_of, run_starts
from cassubts.pipeline.stages.runner import on_all_cores

LONGEST_ID = 500  # an id is copied once for each of its references
_AT_ONCE = 1 << 17  # keys


@dataclass(frozen=True)
class Network:
    """Papers are numbered by year, and each list of them rises.

    references: what each paper cites, in the dump, under `paper`.
    citers:     who cites each paper, under `paper`. A citer older than what it cites is left out here.
    """

    ids: pa.Array
    year: Array
    references: Ragged
    citers: Ragged

    def names(self, papers: Array) -> pl.Series:
        return pl.Series(self.ids.take(pl.Series(papers).to_arrow()))

    def save(self, path: Path) -> None:
        lists = [as_lists(each.offsets, pl.Series(each["paper"])) for each in (self.references, self.citers)]
        columns = [self.ids, pl.Series(self.year).to_arrow(), *lists]
        batch = pa.RecordBatch.from_arrays(columns, ["id", "year", "references", "citers"])
        with pa.ipc.new_file(str(path), batch.schema) as file:
            file.write(batch)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Map a saved network into memory, so that a worker reads only what its block needs."""
        ids, year, *lists = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0).columns
        references, citers = (Ragged(each.offsets.to_numpy(), {"paper": each.values.to_numpy()}) for each in lists)
        return cls(ids, year.to_numpy(), references, citers)


def choose_papers(records: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """Return one record a paper, by year, with `row`, its place in `records`; and the others' counts by reason.

    Of the records with one id, the earliest wins, so that no later paper changes the past; then the fullest.
    """
    records = records.with_row_index("row").drop_nulls("id")
    dated = records.drop_nulls("year")
    keys = dated["key"].sort()
    repeated = dated["key"].is_in(keys.filter(keys == keys.shift()).implode())  # faster than `is_duplicated`
    copies = dated.filter(repeated).sort("year", "count", "digest", "id", descending=[False, True, False, False])
    papers = pl.concat([dated.filter(~repeated), copies.unique("key", keep="first")]).sort("year", "key")
    undated = records.filter(pl.col("year").is_null())
    unknown = undated.filter("mention").select("key").unique().join(papers, on="key", how="anti")
    lesser = copies.filter(~pl.col("key").is_first_distinct(), ~pl.col("mention"))
    return papers, {"no_year": len(undated.remove("mention")) + len(unknown), "repeated_id": len(lesser)}


def connect(papers: pl.DataFrame, records: pl.DataFrame, references: pl.LazyFrame) -> tuple[Network, dict[str, int]]:
    """Return the network, and the counts by reason of the references that are not citations."""
    number, absent, year = _numbering(papers["key"].to_numpy()), len(papers), papers["year"].to_numpy()
    counts, loose = records["count"].to_numpy(), records["id"].is_null().to_numpy()
    owner = np.full(len(records), absent, np.uint32)
    owner[papers["row"].to_numpy()] = np.arange(len(papers))
    used = loose | (owner != absent)
    owner[loose] = number(records["key"].filter(loose))

    citer, cited = np.repeat(owner, counts), number(references.collect()["key"])
    inside = (citer != absent) & (cited != absent)
    skipped = {"outside_dump": int(counts[used].sum()) - int(inside.sum())}
    pairs = pair(citer, cited)[inside & (citer != cited)]
    skipped["self_citation"] = int(inside.sum()) - len(pairs)
    del citer, cited, inside, number

    pairs.sort()
    distinct = run_starts(pairs)
    citer, cited = _unpair(pairs[distinct])
    skipped["repeated_reference"] = len(pairs) - len(citer)
    cites = Ragged.group(citer, len(papers), paper=cited)

    pairs = pair(cited, citer)[cited < np.repeat(papers_by(year, 1), cites.sizes)]
    skipped["older_citer"] = len(citer) - len(pairs)
    pairs.sort()
    cited, citer = _unpair(pairs)
    citers = Ragged.group(cited, len(papers), paper=citer)
    return Network(papers["id"].rechunk().to_arrow(), year, cites, citers), skipped


def _numbering(keys: Array) -> Callable[[pl.Series], Array]:
    """Return a function from keys to their places among these, or to `len(keys)`. It is twice as fast as a join.

    Keys are hashes, so the first bits of one lead to within a few steps of it in their sorted list.
    """
    order, bits = np.argsort(keys), len(keys).bit_length() + 1
    rising, places = np.append(keys[order], ~np.uint64(0)), np.append(order, len(keys)).astype(np.uint32)
    first = bounds_of(rising >> 64 - bits, 2**bits).astype(np.uint32)

    def find(part: pl.Series) -> Array:
        wanted = part.to_numpy()
        at = first.take(wanted >> 64 - bits)
        short = np.flatnonzero(rising.take(at) < wanted)
        while len(short):
            at[short] += 1
            short = short[rising.take(at[short]) < wanted[short]]
        return np.where(rising.take(at) == wanted, places.take(at), len(keys))

    return lambda wanted: np.concatenate(
        on_all_cores(find, (wanted.slice(start, _AT_ONCE) for start in range(0, len(wanted) + 1, _AT_ONCE)))
    )


def papers_by(year: Array, later: int) -> Array:
    """Return for each paper how many came out before its year plus `later`, which is the number of the next one."""
    years, counts = np.unique(year, return_counts=True)
    before = offsets_of(counts)[np.searchsorted(years, years.astype(np.int64) + later)]
    return np.repeat(before.astype(np.uint32), counts)


def as_lists(offsets: Array, values: pl.Series) -> pa.Array:
    return pa.LargeListArray.from_arrays(pl.Series(offsets).to_arrow(), values.to_arrow())


def totals(values: Array, offsets: Array) -> Array:
    """Return the sum of each group of `values`, empty groups included."""
    return np.diff(offsets_of(values)[offsets])


def pair(first: Array, second: Array) -> Array:
    """Return one number for two, which sorts as they do."""
    pairs = first.astype(np.int64)
    pairs <<= 32
    pairs |= second
    return pairs


def _unpair(pairs: Array) -> tuple[Array, Array]:
    return (pairs >> 32).astype(np.uint32), pairs.astype(np.uint32)
