import csv
import gzip
import io
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cassubts.pipeline.raw import delimited
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import RawFile

COLUMNS = Columns({name: (name,) for name in "abc"}, ("a", "b"), "")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Return the rows that hold anything, each with its line, and the first bad line."""
    folder = tmp_path_factory.mktemp("tables")

    def read(text, block=1 << 20, compressed=False):
        path = folder / ("table.gz" if compressed else "table")
        size = path.write_bytes(gzip.compress(text.encode()) if compressed else text.encode())
        with patch.object(delimited, "BLOCK", block):
            table, blocks = delimited.open_delimited(RawFile(path, size), text.encode(), folder, COLUMNS)
            found, before = [], table.first_line
            for rows in map(table.read, blocks):
                if rows.problem:
                    return None, before + rows.problem[0]
                found += [(before + line, *cells) for line, *cells in rows.frame.rows() if any(cells)]
                before += rows.lines
        return found, None

    return read


def by_the_csv_module(text):
    reader, found, line = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True), [], 1
    try:
        for cells in reader:
            cells = [cell.strip() or None for cell in cells] + [None] * 3
            if any(cells[3:]):
                return None, line
            found += [(line, *cells[:3])] if any(cells) and line > 1 else []
            line = reader.line_num + 1
    except csv.Error:
        return None, line
    return found, None


@settings(max_examples=150)
@given(st.lists(st.tuples(*[st.text('x,"\n é', max_size=5)] * 3), max_size=8), st.integers(1, 40), st.booleans())
def test_quoted_cells_survive_any_cut(read, rows, block, compressed):
    text = io.StringIO()
    csv.writer(text).writerows(["abc", *rows])
    assert read(text.getvalue(), block, compressed) == by_the_csv_module(text.getvalue())


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["x", ",", ",", '"', '"', "\n", "\n", " ", "\r\n"]), max_size=25), st.integers(1, 40))
def test_any_text_is_read_as_the_csv_module_reads_it(read, parts, block):
    text = "a,b,c\n" + "".join(parts)
    assert read(text, block) == by_the_csv_module(text)


def test_stray_quotes_are_text(read):
    assert read('a\tb\tc\n1\t5" disk\t\n2\tsay "hi\t3\n') == (
        [(2, "1", '5" disk', None), (3, "2", 'say "hi', "3")],
        None,
    )
