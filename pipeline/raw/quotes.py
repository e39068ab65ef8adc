"""Moves the cuts between blocks out of quoted cells, which may hold line ends."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cassubts.pipeline.raw.files import Span

LONGEST_ROW = 16 << 20

_ODD_QUOTES = re.compile(rb'"(?<!"")(?:"")*+(?!") *+(.?)', re.DOTALL)


def whole_rows(spans: Iterable[Span], separator: bytes) -> Iterator[Span]:
    """Yield these blocks of whole lines, each lengthened to the end of its last row at the cost of the next."""
    cell = rb'(?: *+"(?:[^"]++|"")*+"|(?! *+"))[^\r\n%b]*+' % re.escape(separator)
    rest_of_row = re.compile(
        rb'(?:[^"]++|"")*+"[^\r\n%b]*+(?:%b%b)*+(?:\r\n?|\n|\Z)' % (*[re.escape(separator)] * 2, cell)
    )
    held, added = None, 0
    for span in spans:
        data = span.read()
        if held:
            rest = rest_of_row.match(data)
            cut = rest.end() if rest else len(data)
            if rest or added + cut <= LONGEST_ROW:
                held, added = _lengthen(held, data[:cut]), added + cut
                span, data = replace(span, start=span.start + cut), data[cut:]
            if rest or data:  # a quote that is never closed is left for the parser to report
                yield held
                held = None
        if _ends_in_quotes(data, separator):
            held, added = span, 0
        else:
            yield span
    if held:
        yield held


def _lengthen(span: Span, data: bytes) -> Span:
    if span.scratch:
        with span.path.open("ab") as file:
            file.write(data)
    return replace(span, stop=span.stop + len(data))


def _ends_in_quotes(data: bytes, separator: bytes) -> bool:
    """Tell whether data that starts outside quotes ends inside them, by reading it backwards.

    An even run of quotes changes nothing. An odd run after a separator or a line end opens or closes. Any other odd
    run closes or is plain text, so what comes before it does not matter.
    """
    inside = False
    if b'"' in data:
        backwards = data[::-1]
        for run in _ODD_QUOTES.finditer(backwards):
            if run[1] not in (b"", b"\r", b"\n", separator):
                break
            inside = not inside
    return inside
