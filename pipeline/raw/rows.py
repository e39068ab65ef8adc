"""A block of a table's rows, and the checks that take the bad ones out of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

NO_VALUE = ("NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan", "<NA>", "\\N")
"""What R, pandas and databases write in an empty cell."""
PLACEHOLDERS = (*NO_VALUE, "[deleted]", "[removed]")
"""What stands for a user who is not known."""

ROUNDED = r"^-?(?:[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+|[0-9]\.[0-9]+[eE][0-9]+|[0-9]{16,}\.0)$"
_FORMULA_ERROR = r"^#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)$"
_WITH_POINT = r"^(-?[0-9]+)\.0$"
_GROUPED = r"^[1-9][0-9]{0,2}(?:[,.'’\s][0-9]{3})+$"


@dataclass
class Rows:
    frame: pl.DataFrame
    """`line`, from 1 at the block's start, and the wanted columns that the file has. Text but for Parquet's dates."""
    lines: int
    """How many lines the block covers."""
    plain: bool = False
    """True if no cell can hold a decimal point, an exponent, a formula's error or a word of `PLACEHOLDERS`."""
    bad: int = 0
    problem: tuple[int, str] | None = None
    """The first bad line, and what is wrong with it."""

    @classmethod
    def of_lines(cls, data: bytes) -> Self:
        """Return a row with `text` for each line. U+FFFD stands for bytes that are not UTF-8."""
        if not data.isascii():
            data = data.decode(errors="replace").replace("\ufeff", "").encode()
        text = pl.read_lines(data if b"\n" in data else data.replace(b"\r", b"\n"), name="text")
        return cls(text.with_row_index("line", 1), len(text))

    def blame(self, line: int, problem: str, lines: int = 1) -> None:
        self.bad += lines
        if self.problem is None or line < self.problem[0]:
            self.problem = (line, problem)

    def refuse(self, where: pl.Expr, column: str, problem: str) -> None:
        """Take out the rows `where` something is wrong. A `{}` in `problem` stands for the cell in `column`."""
        wrong = self.frame.select(where.fill_null(False)).to_series()
        if wrong.any():
            line, cell = self.frame.select("line", column).row(wrong.arg_true()[0])
            self.blame(line, problem.format(quoted(cell)), int(wrong.sum()))
            self.frame = self.frame.filter(~wrong)

    def with_bad(self) -> pl.DataFrame:
        """Return the rows, and for each bad line one more that has only a `problem`."""
        bad = pl.DataFrame([self.problem] * self.bad, {"line": pl.UInt32, "problem": pl.String}, orient="row")
        return pl.concat([self.frame, bad], how="diagonal")

    def trim(self) -> None:
        """Remove the space around text, empty the cells that hold nothing else, and spell accents one way."""
        for cells in self.frame.select(pl.col(pl.String)):
            text = cells.str.strip_chars()
            size = text.str.len_bytes()
            if size.sum() != text.str.len_chars().sum():
                text = text.str.normalize("NFC")
            self.frame = self.frame.with_columns(text if size.min() else text.replace("", None))

    def require(self, *columns: str) -> None:
        for column in columns:
            self.refuse(pl.col(column).is_null(), column, f"its {column} is empty")

    def check_ids(self, *columns: str) -> None:
        """Refuse ids that were damaged as numbers. pandas writes 12 as 12.0 in a column with gaps: that is undone."""
        self.frame = self.frame.cast(dict.fromkeys(columns, pl.String))
        for column in () if self.plain else columns:
            cell = pl.col(column)
            if self.frame[column].str.contains(f"{ROUNDED}|{_FORMULA_ERROR}|{_WITH_POINT}").any():
                lost = f"its {column} {{}} is an id that was rounded as a number, so export that column again as text"
                self.refuse(cell.str.contains(ROUNDED), column, lost)
                self.refuse(cell.str.contains(_FORMULA_ERROR), column, f"its {column} {{}} is a spreadsheet's error")
                self.frame = self.frame.with_columns(cell.str.replace(_WITH_POINT, "$1"))

    def parse_counts(self, column: str) -> None:
        """Turn a column into whole numbers. They may have thousands separators, or be true and false."""
        cell = pl.col(column).cast(pl.String)
        text = cell.str.to_lowercase().replace({"true": "1", "false": "0"})
        number = (
            pl.when(cell.str.contains(r"^[0-9]{1,3}\.000$"))  # a thousand times more in half the world
            .then(None)
            .when(cell.str.contains(_GROUPED))
            .then(cell.str.replace_all(r"\D", ""))
            .otherwise(text.str.replace(",", ".", literal=True))
            .cast(pl.Float64, strict=False)
        )
        count = pl.when(number.is_between(0, 2**53) & (number % 1 == 0)).then(number).cast(pl.Int64)
        unread = count.is_null() & ~cell.is_in(NO_VALUE)
        self.refuse(unread, column, f"its {column} {{}} is not a plain whole number of 0 or more")
        self.frame = self.frame.with_columns(count.alias(column))

    def tidy_values(self, column: str) -> None:
        """Spell a column of numbers or categories one way, whatever program wrote it. It stays text."""
        cell = pl.col(column).cast(pl.String)
        value = (
            pl.when(cell.str.contains(r"^-?[1-9][0-9]{0,2}(?:[,'’\s][0-9]{3})+(?:\.[0-9]+)?$"))
            .then(cell.str.replace_all(r"[,'’\s]", ""))
            .when(cell.str.contains(r"^-?[0-9]+(?:[.'’\s][0-9]{3})*,[0-9]+$"))
            .then(cell.str.replace_all(r"[.'’\s]", "").str.replace(",", "."))
            .otherwise(cell)
            .str.replace(_WITH_POINT, "$1")
            .str.replace("(?i)^true$", "1")
            .str.replace("(?i)^false$", "0")
        )
        self.frame = self.frame.with_columns(pl.when(~cell.is_in(NO_VALUE)).then(value).alias(column))


def line_ends(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # several times as fast as bytes.count


def quoted(cell: object) -> str:
    """Return a cell as a message may show it: short, and on one line."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:40] + "…")
