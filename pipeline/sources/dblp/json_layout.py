"""JSON from AMiner, OpenAlex or Semantic Scholar: records in a row, in one array or in an API's pages."""

import re
from collections.abc import Sequence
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
_Year = int | float | str | None
_SPACE = b" \t\r\n"
_NOWHERE = re.compile(rb"\A(?!)")
_MONGO_NUMBER = re.compile(rb"Number(?:Int|Long)\((-?[0-9]{1,20})\)")
_HALF_CHARACTER = re.compile(rb"(?i)\\ud(?:[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w\\ud)[c-f]\w\w)")
_ENOUGH = 1000  # bad records, to show that the file is of no use
_MALFORMED = (ValueError, RecursionError)  # msgspec's errors are ValueErrors


class _Cited(msgspec.Struct, gc=False, rename="camel"):
    paper_id: str | None = None


class _Record(msgspec.Struct, gc=False):
    """The fields that we need, under every owner's name. msgspec passes over the others without building them."""

    id: _Id | None = None
    year: _Year = None
    title: Any = None
    references: list[str | int | _Cited | None] | None = None
    mongo_id: _Id | None = msgspec.field(default=None, name="_id")
    # OpenAlex
    publication_year: _Year = None
    display_name: Any = None
    referenced_works: list[str] | None = None
    results: list[_Record] | None = None
    # Semantic Scholar: S2ORC, the Open Research Corpus, the API, and the data sets of papers and of citations
    paper_id: _Id | None = None
    outbound_citations: list[str | int] | None = None
    out_citations: list[str] | None = msgspec.field(default=None, name="outCitations")
    api_id: _Id | None = msgspec.field(default=None, name="paperId")
    data: list[_Record] | None = None
    corpusid: _Id | None = None
    citingcorpusid: _Id | None = None
    citedcorpusid: _Id | None = None

    def __post_init__(self) -> None:
        if self.id is None:
            names = self.mongo_id, self.paper_id, self.api_id, self.corpusid
            self.id = next((name for name in names if name is not None), None)
            if (self.id, self.citingcorpusid, self.citedcorpusid, self.results, self.data).count(None) == 5:
                raise ValueError("it has no `id`, `_id`, `paper_id`, `paperId` or `corpusid`")

    def unpaged(self) -> list[_Record]:
        is_page = self.id is None and self.citingcorpusid is None
        return self.results or self.data or [] if is_page else [self]

    def cited(self) -> Sequence[Any]:
        listed = self.references or self.referenced_works or self.outbound_citations or self.out_citations
        return listed or (() if self.citingcorpusid is None else (self.citedcorpusid,))


_LINES, _ARRAY = msgspec.json.Decoder(_Record), msgspec.json.Decoder(list[_Record | None])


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
        if any(paper.id is None for paper in papers):
            papers = [paper for each in papers for paper in each.unpaged()]
        lists = [paper.cited() for paper in papers]
        cited = as_lists(offsets_of(np.fromiter(map(len, lists), np.int64)), _text(list(chain.from_iterable(lists))))
        columns: dict[str, list[Any]] = {
            "id": [paper.id for paper in papers],
            "key": [paper.citingcorpusid for paper in papers],
            "year": [paper.year or paper.publication_year for paper in papers],
            "title": [paper.title or paper.display_name for paper in papers],
        }
        rows.frame = pl.DataFrame(
            {name: _text(each) for name, each in columns.items()} | {"references": pl.Series(cited)}
        )
        return rows

    def _decode(self, data: bytes) -> list[_Record]:
        if self.array:
            data = b"".join((b"[", data.lstrip(_SPACE + b"[],").rstrip(_SPACE + b"[],"), b"]"))
        decode = _decode_array if self.array else _LINES.decode_lines
        with suppress(msgspec.DecodeError, UnicodeError):
            return decode(data)
        data = b"".join(_MONGO_NUMBER.split(data))  # within a string, this and the next change at most a title
        with suppress(msgspec.DecodeError, UnicodeError):
            return decode(data)
        data = _HALF_CHARACTER.sub(rb"\\ufffd", data.decode(errors="replace").encode())
        return decode(data.replace(b": NaN", b": null"))  # Python writes NaN and half characters

    def _decode_each(self, data: bytes, rows: Rows) -> list[_Record]:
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


def _decode_array(data: bytes) -> list[_Record]:
    return [record for record in _ARRAY.decode(data) if record]  # Semantic Scholar gives null for an unknown id


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the record is nested too deeply"
    detail = re.sub(r"^JSON is malformed: | \(byte \d+\)|\$(\[\d+\])?\.| - at `\$\[\d+\]`", "", str(error))
    kind = "a paper" if isinstance(error, msgspec.ValidationError) else "whole, valid JSON"
    return f"the record is not {kind} ({detail})"


def _text(values: list[Any]) -> pl.Series:
    """Return numbers as text, and an API's references as their ids."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds == {int}:
        with suppress(TypeError, OverflowError):
            return pl.Series(values, dtype=pl.Int64 if int in kinds else pl.String).cast(pl.String)
    values = [value.paper_id if isinstance(value, _Cited) else value for value in values]
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def keys_in(head: bytes) -> list[str]:
    """Return the keys of the first record that are not nested deeper, or of its first item if it is a page."""
    head = re.sub(rb'(?s)\A[\s\[]*\{\s*"(?:meta|total|offset|results|data)".*?\[\s*(?=\{)', b"", head)
    keys, depth = [], 0
    for match in re.finditer(rb'"((?:[^"\\]|\\.)*+)"?\s*(:)?|[{}]', head):
        depth += {b"{": 1, b"}": -1}.get(match[0], 0)
        if depth == 0:
            break
        if depth == 1 and match[2]:
            keys.append(match[1].decode(errors="replace"))
    return keys
