"""Tables as text: finds the header and the separator, and parses blocks of rows."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import NOT_UTF8, Boundary, RawFile, Span
from cassubts.pipeline.raw.rows import Rows, line_ends

BLOCK = LONGEST_ROW = 16 << 20
HEAD, HEAD_LINES, MOST_COLUMNS = 1 << 20, 50, 2000
_SEPARATORS = ",\t;|"
_ODD_QUOTES = re.compile(rb'"(?<!"")(?:"")*+(?!") *+(.?)', re.DOTALL)


@dataclass(frozen=True)
class Delimited:
    header: list[str]
    places: dict[str, int]
    separator: str
    line_end: bytes
    first_line: int
    """The lines up to the end of the header."""
    unit = "line"

    def read(self, span: Span) -> Rows:
        data, damaged = span.read(), False
        if self.line_end == b"\r":
            data = data.replace(b"\r", b"\n")
        if not (is_ascii := data.isascii()):
            sound = data.decode(errors="replace").encode()
            data, damaged = sound.replace(BOM_UTF8, b""), sound != data
        rows = self._parse(data) or self._parse_with_care(data.decode())
        if not is_ascii or any(mark in data for mark in {b" ", b"\t", b"\r", b'"'} - {self.separator.encode()}):
            rows.trim()
        rows.plain = not any(mark in data for mark in b".eE#nN")
        for column in self.places if damaged or b"\0" in data else ():
            unread = pl.col(column).str.contains("[\0\ufffd]" if damaged else "\0")
            rows.refuse(unread, column, f"its {column} {{}} {NOT_UTF8}")
        header_again = [pl.col(name).eq_missing(self.header[place].strip()) for name, place in self.places.items()]
        if rows.frame.select(header_again[0].any()).item():
            rows.frame = rows.frame.remove(*header_again)
        return rows

    def _parse(self, data: bytes) -> Rows | None:
        """Parse well-formed rows quickly. Return None unless every line is accounted for."""
        lines = line_ends(data) + (not data.endswith(b"\n"))
        mostly_missing = lines * len(self.header) > 2 * len(data)  # polars would set aside memory for every cell
        if mostly_missing or (b'"' in data and f'{self.separator} "'.encode() in data):
            return None
        schema = {f"column_{place}": pl.String for place in range(len(self.header))}
        try:
            frame = pl.read_csv(data, has_header=False, separator=self.separator, schema=schema, infer_schema_length=0)
        except pl.exceptions.PolarsError:
            return None
        line = pl.int_range(1, len(frame) + 1, dtype=pl.UInt32)
        if len(frame) != lines:
            inner = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
            if len(frame) + inner.sum() != lines:
                return None
            line += inner.cum_sum() - inner
        return Rows(frame.select(line=line, **{name: pl.nth(place) for name, place in self.places.items()}), lines)

    def _parse_with_care(self, text: str) -> Rows:
        """Parse a row at a time, to pass stray quotes and spare separators, and to name the lines that are bad."""
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=self.separator, skipinitialspace=True, strict=True)
        rows, width = Rows(pl.DataFrame(), 0), len(self.header)
        kept: list[list[int | str | None]] = []
        while True:
            line = reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                break
            except csv.Error:
                rows.blame(line, "a quoted cell is not closed where it should be", reader.line_num + 1 - line)
                continue
            if "".join(cells[width:]).strip():
                rows.blame(line, f"it has {len(cells)} cells and the header has {width}")
            elif cells:
                kept.append([line, *(cells[at] or None if at < len(cells) else None for at in self.places.values())])
        schema = {"line": pl.UInt32(), **dict.fromkeys(self.places, pl.String())}
        return replace(rows, frame=pl.DataFrame(kept, schema, orient="row"), lines=reader.line_num)


def open_delimited(file: RawFile, head: bytes, scratch: Path, columns: Columns) -> tuple[Delimited, Iterator[Span]]:
    """Take as the header the first line of `head` that names the columns."""
    if b"\0" in head[:1024]:
        raise InputError(f"{file} {NOT_UTF8}. If it is a workbook, save it as .xlsx or CSV.")
    lines = head.splitlines(keepends=True)[:HEAD_LINES]
    tries = [(_cells(line, mark), mark, number) for number, line in enumerate(lines, 1) for mark in _SEPARATORS]
    header, separator, number = max(tries, key=lambda each: columns.merit(each[0]))
    if columns.header and not columns.fit(header):
        widths = {mark: [len(cells) for cells, each, _ in tries if each == mark] for mark in _SEPARATORS}
        separator = max(widths, key=lambda mark: sum(min(width, len(columns.header)) for width in widths[mark]))
        header, number = [*columns.header, *[""] * (max(widths[separator]) - len(columns.header))], 0
    elif "\ufffd" in "".join(header) and not columns.fit(header):
        raise InputError(f"{file}, line {number}: the header {NOT_UTF8}.")
    places = columns.locate(header, f"{file}, line {number}" if number else "--columns")
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{file} has over {MOST_COLUMNS:,} columns: export only those that are needed.")
    line_end = b"\r" if b"\n" not in head and b"\r" in head else b"\n"
    start, go_on = sum(map(len, lines[:number])), partial(_rest_of_row, file, separator.encode())
    blocks = file.spans(scratch, re.compile(line_end), BLOCK, start, go_on)
    return Delimited(header, places, separator, line_end, number), blocks


def _cells(line: bytes, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line.decode("utf-8-sig", "replace")], delimiter=separator, skipinitialspace=True))
    return []


def _rest_of_row(file: RawFile, separator: bytes, block: bytes) -> Boundary | None:
    """If a block of whole lines ends inside a quoted cell, return what matches the rest of that row.

    The block is read backwards. An even run of quotes changes nothing. An odd run after a separator or a line end opens
    or closes. Any other odd run closes or is plain text, so what comes before it does not matter.
    """
    if len(block) > BLOCK + LONGEST_ROW:
        raise InputError(f"{file} has a line of over {LONGEST_ROW >> 20} MiB: check that it is a table.")
    runs = _ODD_QUOTES.finditer(block[::-1]) if b'"' in block else ()
    if sum(1 for _ in takewhile(lambda run: run[1] in (b"", b"\r", b"\n", separator), runs)) % 2 == 0:
        return None
    closing, text = rb'(?:[^"]++|"")*+"', rb"[^\r\n%b]*+" % re.escape(separator)
    cell = rb'%b(?: *+"%b|(?! *+"))%b' % (re.escape(separator), closing, text)
    never_closed = rb"(?s:(?=.{%d}))" % LONGEST_ROW  # the parser reports it
    return re.compile(rb"\A(?:%b%b(?:%b)*+(?:\r?\n|\r(?=[^\n]))|%b)" % (closing, text, cell, never_closed))
