"""SNAP's citation form: lines of `citer cited` in one file, and of `paper date` in another."""

import re
from dataclasses import dataclass
from typing import Self

import polars as pl

from cassubts.pipeline.raw.files import LINE_END
from cassubts.pipeline.sources.dblp.records import LONGEST_ID, Problem, Records, lines_of

_PAIR = r'^"?(?<first>[^\s,;"\x{fffd}]+)"?[ \t,;]+"?(?<second>[^\s,;"\x{fffd}]+)"?$'
_DATED = re.compile(rb'^[^#\s,;]+[ \t,;]+"?[0-9]{4}([-/])[0-9]{1,2}(\1[0-9]{1,2})?"?\s*?$', re.MULTILINE)


@dataclass(frozen=True)
class SnapLayout:
    dates: bool
    cross_listed: bool
    """SNAP's files of dates put 11 before the id of a cross-listed paper, and say so in a comment."""
    boundary: re.Pattern[bytes] = LINE_END

    @classmethod
    def of(cls, head: bytes, name: str) -> Self:
        """A bare year looks like an id, so a file that has only those needs `dates` or `years` in its name."""
        dates = _DATED.search(head) or re.search(r"(?<![a-z])(date|year)s?(?![a-z])", name.lower())
        return cls(bool(dates), b"11<true_id>" in head)

    def parse(self, data: bytes, skip_bad: bool) -> Records:
        text, first, second = pl.col("text"), pl.col("first"), pl.col("second")
        pairs = (
            lines_of(data)
            .filter(text != "", ~text.str.starts_with("#"), ~text.str.starts_with("%"))
            .select("line", text.str.extract_groups(_PAIR).struct.unnest())
            .collect(engine="in-memory")
        )
        sound = (first.str.len_chars() <= LONGEST_ID).fill_null(False)
        bad, pairs = pairs.filter(~sound)["line"], pairs.filter(sound)
        fields = "a paper and its date" if self.dates else "a citer and what it cites"
        problem = Problem(bad[0], f"it does not have two short fields: {fields}") if len(bad) else None
        if self.dates:
            paper = first.str.replace(r"^11([0-9]{7})$", "$1") if self.cross_listed else first
            table = pairs.select(id=paper, key=_key(paper), year=second).with_columns(count=0)
            return Records(table, pl.Series(dtype=pl.String), len(bad), problem)
        nothing = pl.lit(None, pl.String)
        table = pairs.group_by(first.rle_id().alias("run"), maintain_order=True).agg(first.first(), count=pl.len())
        table = table.with_columns(id=nothing, key=_key(first), year=nothing)
        return Records(table, pairs.select(_key(second)).to_series(), len(bad), problem)


def _key(paper: pl.Expr) -> pl.Expr:
    """SNAP's edge lists drop the leading zeros that its files of dates keep."""
    return paper.str.strip_chars_start("0")
