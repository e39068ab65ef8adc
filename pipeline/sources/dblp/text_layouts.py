"""The layouts that are plain lines of text: AMiner's tagged fields, and SNAP's pairs."""

import re
from dataclasses import dataclass
from typing import Self

import polars as pl

from cassubts.pipeline.raw.files import LINE_END
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.sources.dblp.network import LONGEST_ID

_YEAR = r"^#(?:t|year)[^A-Za-z]"  # not a hashtag that starts a line of an abstract
_PAIR = r'^"?(?<first>[^\s,;"\x{fffd}]+)"?[ \t,;]+"?(?<second>[^\s,;"\x{fffd}]+)"?$'
_DATED = re.compile(rb'^[^#\s,;]+[ \t,;]+"?[0-9]{4}([-/])[0-9]{1,2}(\1[0-9]{1,2})?"?\s*?$', re.MULTILINE)
_TEXT = pl.col("text")


@dataclass(frozen=True)
class TaggedLayout:
    """AMiner's dumps up to V9: a line a field, such as `#t1998`, `#index793168` and `#%588451`."""

    opener: str
    """The tag that starts a record, as a blank line also does: the title's or the id's."""
    boundary: re.Pattern[bytes]

    @classmethod
    def of(cls, head: bytes) -> Self:
        first = re.search(rb"^[ \t]*(#[^ \r\n]*)", head, re.MULTILINE)
        opener = "#index" if first and first[1].startswith(b"#index") else "#*"
        return cls(opener, re.compile(rb"\n[ \t\r]*\n|\n(?=" + re.escape(opener.encode()) + rb")"))

    def parse(self, data: bytes) -> Rows:
        rows, tag, name = Rows.of_lines(data), _TEXT.str.starts_with, pl.col("id")
        rows.frame = (
            rows.frame.with_columns(_TEXT.str.strip_chars(" \t\r"))
            .with_columns(record=((_TEXT == "") | tag(self.opener)).cum_sum())
            .filter(tag("#*") | tag("#%") | tag("#index") | _TEXT.str.contains(_YEAR))
            .with_columns(id=_value("#index"), year=pl.coalesce(_value("#year"), _value("#t")), cited=_value("#%"))
            .with_columns(title=_value("#*"))
            .group_by("record", maintain_order=True)
            .agg(
                pl.col("line", "id", "year", "title").first(ignore_nulls=True),
                twice=(name.count() > 1) | (pl.col("year").count() > 1),
                references=pl.col("cited").drop_nulls(),
            )
        )
        rows.refuse(name.is_null(), "id", "the record has no #index line with an id")
        rows.refuse(pl.col("twice"), "id", "the record has two ids or two years, so a line that starts one is missing")
        rows.refuse(name.str.contains("\ufffd", literal=True), "id", "the record's id is not UTF-8 text")
        rows.refuse(name.str.len_chars() > LONGEST_ID, "id", f"the record's id is over {LONGEST_ID} characters long")
        return rows


def _value(tag: str) -> pl.Expr:
    """Return what follows `tag` on the lines that start with it, or null if that is nothing."""
    value = pl.when(_TEXT.str.starts_with(tag)).then(_TEXT).str.strip_prefix(tag).str.strip_chars_start()
    return pl.when(value != "").then(value)


@dataclass(frozen=True)
class SnapLayout:
    """Lines of `citer cited` in one file, and of `paper date` in another."""

    dates: bool
    cross_listed: bool
    """SNAP's files of dates put 11 before the id of a cross-listed paper, and say so in a comment."""
    boundary: re.Pattern[bytes] = LINE_END

    @classmethod
    def of(cls, head: bytes, name: str) -> Self:
        """A bare year looks like an id, so a file that has only those needs `dates` or `years` in its name."""
        dates = _DATED.search(head) or re.search(r"(?<![a-z])(date|year)s?(?![a-z])", name.lower())
        return cls(bool(dates), b"11<true_id>" in head)

    def parse(self, data: bytes) -> Rows:
        rows, first, second = Rows.of_lines(data), pl.col("first"), pl.col("second")
        lines = rows.frame.with_columns(_TEXT.str.strip_chars(" \t\r")).filter(_TEXT.str.contains("^[^#%]"))
        rows.frame = lines.with_columns(_TEXT.str.extract_groups(_PAIR)).unnest("text")
        fields = "a paper and its date" if self.dates else "a citer and what it cites"
        unread = first.is_null() | (first.str.len_chars() > LONGEST_ID)
        rows.refuse(unread, "first", f"it does not have two short fields: {fields}")
        if self.dates:
            paper = first.str.replace(r"^11([0-9]{7})$", "$1") if self.cross_listed else first
            rows.frame = rows.frame.select(id=paper, key=_key(paper), year=second)
        else:
            runs = rows.frame.group_by(run=first.rle_id(), maintain_order=True)
            rows.frame = runs.agg(key=_key(first.first()), references=_key(second))
        return rows


def _key(paper: pl.Expr) -> pl.Expr:
    """SNAP's edge lists drop the leading zeros that its files of dates keep."""
    return paper.str.strip_chars_start("0")
