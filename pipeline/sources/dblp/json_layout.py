"""AMiner's JSON: a record a line (V10, V11, V15 on) or one array (V12, V13, V14), pretty-printed or not."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Self

import msgspec
import polars as pl

from cassubts.pipeline.raw.files import LINE_END
from cassubts.pipeline.sources.dblp.records import LONGEST_ID, Problem, Records

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_ID)] | int
_SPACE = b" \t\r\n"
_NOWHERE = re.compile(rb"\A(?!)")
_MONGO_NUMBER = re.compile(rb"Number(?:Int|Long)\((-?[0-9]{1,20})\)")
_HALF_CHARACTER = re.compile(rb"(?i)\\ud(?:[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w\\ud)[c-f]\w\w)")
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

    @classmethod
    def of(cls, head: bytes) -> Self:
        array = head.lstrip().startswith(b"[")
        before, _, record = head.partition(b"{")
        if not re.match(rb"[ \t\r]*\n", record):
            return cls(array, LINE_END)
        line = before.rpartition(b"\n")[2]
        indent = line.removesuffix(line.lstrip(b" \t"))
        if b"\n" + indent + b'"' in record:  # with no indentation, a record ends as an author does
            return cls(array, _NOWHERE)
        return cls(array, re.compile(rb"\n" + indent + rb"\}"))

    def parse(self, data: bytes, skip_bad: bool) -> Records:
        try:
            return _records(self._decode(data))
        except _MALFORMED:
            return self._parse_each(data, skip_bad)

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

    def _parse_each(self, data: bytes, skip_bad: bool) -> Records:
        """Decode record by record, to find the malformed ones."""
        papers, bad, problem = [], 0, None
        for start, record in self._cut(data):
            try:
                papers += self._decode(record)
            except _MALFORMED as error:
                bad += 1
                start += len(record) - len(record.lstrip(_SPACE + b"[,"))
                problem = problem or Problem(data.count(b"\n", 0, start) + 1, _cause(error))
                if not skip_bad:
                    break
        return _records(papers, bad, problem)

    def _cut(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        start = 0
        for stop in chain((match.end() for match in self.boundary.finditer(data)), [len(data)]):
            if not (record := data[start:stop]).isspace():
                yield start, record
            start = stop


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the record is nested over 500 deep"
    detail = re.sub(r"^JSON is malformed: | \(byte \d+\)|\$(\[\d+\])?\.| - at `\$\[\d+\]`", "", str(error))
    kind = "a paper" if isinstance(error, msgspec.ValidationError) else "whole, valid JSON"
    return f"the record is not {kind} ({detail})"


def _records(papers: list[_Paper], bad: int = 0, problem: Problem | None = None) -> Records:
    lists = [paper.references or () for paper in papers]
    columns = {
        "id": _text([paper.id for paper in papers]),
        "year": _text([paper.year or 0 for paper in papers]),
        "count": pl.Series(list(map(len, lists)), dtype=pl.UInt32),
    }
    return Records(pl.DataFrame(columns), _text(list(chain.from_iterable(lists))), bad, problem)


def _text(values: list[Any]) -> pl.Series:
    text = pl.Series(values, dtype=pl.String, strict=False)
    return pl.Series(list(map(str, values))) if text.has_nulls() else text  # polars drops numbers past 128 bits
