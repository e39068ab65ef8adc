"""AMiner's JSON: a record a line (V10, V11, V15 on) or one array (V12, V13, V14), pretty-printed or not."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Annotated, Any, Self

import msgspec
import numpy as np
import polars as pl

from cassubts.pipeline.ragged import offsets_of
from cassubts.pipeline.raw.files import LINE_END
from cassubts.pipeline.raw.rows import Rows, line_ends
from cassubts.pipeline.sources.dblp.network import LONGEST_ID, as_lists

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_ID)] | int
_SPACE = b" \t\r\n"
_NOWHERE = re.compile(rb"\A(?!)")
_MONGO_NUMBER = re.compile(rb"Number(?:Int|Long)\((-?[0-9]{1,20})\)")
_HALF_CHARACTER = re.compile(rb"(?i)\\ud(?:[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w\\ud)[c-f]\w\w)")
_ENOUGH = 1000  # bad records, to show that the file is of no use
_MALFORMED = (ValueError, RecursionError)  # msgspec's errors are ValueErrors


class _Paper(msgspec.Struct, gc=False):
    """The fields that we need. msgspec passes over the others without building them."""

    id: _Id | None = None
    mongo_id: _Id | None = msgspec.field(default=None, name="_id")
    year: int | float | str | None = None
    references: list[str | int | None] | None = None

    def __post_init__(self) -> None:
        if self.id is None:
            if self.mongo_id is None:
                raise ValueError("it has no `id` or `_id`")
            self.id = self.mongo_id


_LINES, _ARRAY = msgspec.json.Decoder(_Paper), msgspec.json.Decoder(list[_Paper])


@dataclass(frozen=True)
class JsonLayout:
    array: bool
    boundary: re.Pattern[bytes]
    """Where a record ends. JSON allows no line end inside a string, so no title or abstract can imitate one."""
    skip_bad: bool

    @classmethod
    def of(cls, head: bytes, skip_bad: bool) -> Self:
        before, _, record = head.partition(b"{")
        line = before.rpartition(b"\n")[2]
        indent = line.removesuffix(line.lstrip(b" \t"))
        if not re.match(rb"[ \t\r]*\n", record):
            boundary = LINE_END
        else:  # with no indentation, a record ends as an author does
            boundary = _NOWHERE if b"\n" + indent + b'"' in record else re.compile(rb"\n" + indent + rb"\}")
        return cls(head.lstrip().startswith(b"["), boundary, skip_bad)

    def parse(self, data: bytes) -> Rows:
        rows = Rows(pl.DataFrame(), line_ends(data))
        try:
            papers = self._decode(data)
        except _MALFORMED:
            papers = self._decode_each(data, rows)
        lists = [paper.references or () for paper in papers]
        cited = as_lists(offsets_of(np.fromiter(map(len, lists), np.int64)), _text(list(chain.from_iterable(lists))))
        ids, years = _text([paper.id for paper in papers]), _text([paper.year or 0 for paper in papers])
        rows.frame = pl.DataFrame({"id": ids, "year": years, "references": pl.Series(cited)})
        return rows

    def _decode(self, data: bytes) -> list[_Paper]:
        if self.array:
            data = b"".join((b"[", data.lstrip(_SPACE + b"[],").rstrip(_SPACE + b"[],"), b"]"))
        decode = _ARRAY.decode if self.array else _LINES.decode_lines
        with suppress(msgspec.DecodeError):
            return decode(data)
        # Where the changes below fall within a string, that is text which we pass over.
        data = b"".join(_MONGO_NUMBER.split(data))
        with suppress(msgspec.DecodeError):
            return decode(data)
        return decode(_HALF_CHARACTER.sub(rb"\\ufffd", data).replace(b": NaN", b": null"))  # Python writes both

    def _decode_each(self, data: bytes, rows: Rows) -> list[_Paper]:
        """Decode record by record, to find the malformed ones."""
        papers, line = [], 1
        for start, stop in pairwise([0, *(match.end() for match in self.boundary.finditer(data)), len(data)]):
            record = data[start:stop]
            try:
                papers += self._decode(record)
            except _MALFORMED as error:
                rows.blame(line + record.removesuffix(record.lstrip(_SPACE + b"[,")).count(b"\n"), _cause(error))
                if rows.bad > _ENOUGH and not self.skip_bad:
                    break
            line += record.count(b"\n")
        return papers


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the record is nested over 500 deep"
    detail = re.sub(r"^JSON is malformed: | \(byte \d+\)|\$(\[\d+\])?\.| - at `\$\[\d+\]`", "", str(error))
    kind = "a paper" if isinstance(error, msgspec.ValidationError) else "whole, valid JSON"
    return f"the record is not {kind} ({detail})"


def _text(values: list[Any]) -> pl.Series:
    text = pl.Series(values, dtype=pl.String, strict=False)
    return pl.Series(list(map(str, values))) if text.has_nulls() else text  # polars drops numbers past 128 bits
