"""One self-contained HTML page, from sections of plain blocks. Every string is text: none is read as markup."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined


@dataclass(frozen=True)
class Note:
    """A paragraph set apart: a caveat, or something that was left out."""

    text: str


@dataclass(frozen=True)
class Finding:
    """A sentence with a short verdict beside it. `tone` is `good`, `bad` or `neutral`."""

    verdict: str
    tone: str
    claim: str
    evidence: str


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""
    """Shown smaller, such as an interval."""
    strong: bool = False


@dataclass(frozen=True)
class Grid:
    """A table. Its first `labels` columns are set as words, and the rest as numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    labels: int = 1


@dataclass(frozen=True)
class Facts:
    pairs: Mapping[str, str]


@dataclass(frozen=True)
class Picture:
    uri: str
    caption: str


@dataclass(frozen=True)
class Card:
    """One item of a ranking: a small picture, a few figures by name, and a remark."""

    title: str
    uri: str
    figures: Mapping[str, str]
    remark: str


Block = str | Note | Finding | Grid | Facts | Picture | Card
"""A plain string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    loader = PackageLoader("cassubts.model.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters["kind"] = lambda block: type(block).__name__
    page = templates.get_template("page.jinja")
    return page.render(title=title, subtitle=subtitle, sections=sections, version=version("cassubts"))


def number(value: float) -> str:
    """Return about three significant figures, and never an exponent."""
    if not math.isfinite(value):
        return "n/a"
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def percent(share: float) -> str:
    return f"{share:z.0%}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
