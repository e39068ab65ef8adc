"""Calendar days as people write them: 2024-01-31, 31/1/24, Wed Jan 31 2024, 2024年1月31日."""

import re
from datetime import date
from typing import Literal, NamedTuple

Order = Literal["dmy", "mdy"]

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, len(name))}
_FILLER = re.compile(
    r"\b(?:mon|tues?|wed|wednes|thu|thurs?|fri|sat|satur|sun)(?:day)?\b|(?<=\d)(?:st|nd|rd|th)\b|\bof\b"
)
_EPOCH = date(1970, 1, 1)
_YEARS = range(1600, 2287)


class Day(NamedTuple):
    number: int | None = None
    """Days since 1970. None if it is no date, or is in doubt."""
    proves: Order | None = None
    """The order of day and month, if only one fits."""
    doubtful: bool = False


def parse_day(text: str, order: Order | None) -> Day:
    """Read a day. Without `order`, 01/02/2024 is in doubt, and so is 13/02/24, which may begin with its year."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text.strip())
    if len(text) > 60 or text.endswith("-"):  # the dash is what is left of an offset
        return Day()
    match re.sub(r"[-/.,年月日]", " ", _FILLER.sub("", text.lower())).split():
        case [year, month, day] if len(year) == 4 and year.isdecimal():
            return Day(_number(year, month, day))
        case [month, day, year] if month in _MONTH:
            return Day(_number(year, month, day))
        case [day, month, year] if month in _MONTH:
            return Day(_number(year, month, day))
        case [first, second, year]:
            dmy, mdy = _number(year, second, first), _number(year, first, second)
            if order:
                return Day(dmy if order == "dmy" else mdy)
            if dmy is None:
                return Day() if mdy is None else Day(mdy, "mdy")
            if len(year) == 4 and mdy in (None, dmy):
                return Day(dmy, "dmy" if mdy is None else None)
            return Day(doubtful=True)
    return Day()


def _number(year: str, month: str, day: str) -> int | None:
    try:
        century = {2: 1900 if int(year) >= 69 else 2000, 4: 0}[len(year)]  # as POSIX has it
        found = date(century + int(year), _MONTH.get(month) or int(month), int(day))
    except ValueError, KeyError, OverflowError:
        return None
    return (found - _EPOCH).days if found.year in _YEARS else None
