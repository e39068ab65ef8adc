"""OpenCitations' table: a row a citation, with the citer's date and the time since the cited paper."""

import polars as pl

from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.sources.dblp.network import LONGEST_ID

_NAMES = ("citing", "cited", "creation", "timespan")
COLUMNS = Columns({name: (name,) for name in _NAMES}, _NAMES, "Give OpenCitations' table as downloaded")
_DATE = r"^(?<year>[0-9]{4})(?:[-/](?<month>[0-9]{1,2})(?:[-/](?<day>[0-9]{1,2}))?)?(?:$|[T ])"
_SPAN = r"^(?<sign>-)?P(?:(?<years>[0-9]{1,4})Y)?(?:(?<months>[0-9]{1,4})M)?(?:(?<days>[0-9]{1,6})D)?$"


def records(rows: Rows) -> pl.DataFrame:
    """Return each paper that the rows mention, and each citer's references. A date or a span may be empty."""
    citing, cited, creation, timespan = map(pl.col, _NAMES)
    rows.require("citing", "cited")
    rows.frame = rows.frame.cast(dict.fromkeys(_NAMES, pl.String))
    for name in ("citing", "cited"):
        rows.refuse(pl.col(name).str.len_chars() > LONGEST_ID, name, f"an id is over {LONGEST_ID} characters long")
    rows.refuse(~creation.str.contains(_DATE), "creation", "its creation {} is not a date such as 2019-06-30 or 2019")
    rows.refuse(~timespan.str.contains(_SPAN), "timespan", "its timespan {} is not one such as P2Y0M5D")
    parts = rows.frame.select(creation.str.extract_groups(_DATE), timespan.str.extract_groups(_SPAN))
    year = parts.unnest("creation", "timespan").select(_cited_year().cast(pl.String)).to_series()
    papers = [
        rows.frame.select(id=citing, year=creation.str.head(4)),
        rows.frame.select(id=cited, year=pl.when(timespan.is_not_null()).then(year)),
    ]
    mentions = pl.concat(papers).unique(maintain_order=True).with_columns(mention=True)
    references = rows.frame.group_by(key=citing, maintain_order=True).agg(references=cited)
    return pl.concat([mentions, references], how="diagonal")


def _cited_year() -> pl.Expr:
    """A span is whole months from the cited paper and then days, so going back takes the days first."""
    year, month, day, years, months, days = (
        pl.col(name).cast(pl.Int32) for name in ("year", "month", "day", "years", "months", "days")
    )
    sign = pl.when(pl.col("sign").is_null()).then(1).otherwise(-1)
    first = pl.date(year, month.fill_null(1).clip(1, 12), 1)
    reached = first + pl.duration(days=day.fill_null(1) - 1 - sign * days.fill_null(0))
    return reached.dt.year() - sign * years.fill_null(0) + (reached.dt.month() - 1 - sign * months.fill_null(0)) // 12
