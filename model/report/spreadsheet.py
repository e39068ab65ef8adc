"""CSV that is safe to open in a spreadsheet."""

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def csv_bytes(table: pl.DataFrame) -> bytes:
    """Return UTF-8 CSV. Text that would be run as a formula gets a leading apostrophe, and no other text changes."""
    return table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1")).write_csv().encode()
