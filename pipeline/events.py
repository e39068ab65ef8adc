"""What every reader yields, and all that the later steps know of a source."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl


def own_names(events: pl.DataFrame) -> pl.DataFrame:
    """Return the events' own columns `user` and, if they have one, `parent`."""
    return events.select("user", parent="parent" if "parent" in events.columns else pl.lit(None, pl.String))


@dataclass(frozen=True)
class Events:
    """A block of whole cascades.

    cascades: a row a cascade, with `cascade_id` and `root` (text) and `posted` (Int64 ticks). Optional:
              `line`, its line in the block; `digest` (UInt64), which settles a tie between two copies of it;
              `problem`, why the line is bad; `excluded`, a reason of the source's own to leave it out of the
              cohort; and numbers named `context_*`, known by the end of the window, which models may use.
    events:   a row an event, the post included, grouped by `cascade` (UInt32, the row in `cascades`) in rising
              order, with `time` (Int64 ticks since the post, 0 or more).
    names:    gives `user` and `parent`, as text, for rows of `events`. It is asked only for the rows that are kept.
              An event with no parent hangs off the root.
    hashes:   gives `hash_ids` of those two, if the reader has a quicker way to them.
    links:    edges that are not counted, with `cascade`, `time`, `parent` and `user`.
    lines:    how many lines of the file the block covers; 0 if `line` already counts from the start of the input.
    skipped:  the rows that the reader left out of this block, by reason.
    counts:   whatever else its capture's `judge` needs to know of the block.
    """

    cascades: pl.DataFrame
    events: pl.DataFrame
    names: Callable[[pl.DataFrame], pl.DataFrame] = own_names
    hashes: Callable[[pl.DataFrame], list[Any]] | None = None
    links: pl.DataFrame | None = None
    lines: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Capture:
    """Input that ends at one moment and is cached as one: a file of path lines, or a whole citation dump."""

    name: str
    key: str
    """Changes whenever the content does."""
    blocks: Callable[[], Iterable[Any]]
    """Not called if the capture's shards are cached."""
    read: Callable[[Any], Events]
    """Runs on a worker, perhaps on another machine: it and each block must pickle small."""
    end: int | None = None
    """The first tick that the data does not cover. None: inferred from the events."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Cascades that the reader left out itself, by reason."""
    skipped: dict[str, int] = field(default_factory=dict)
    """Whatever else it left out, such as rows or references, by reason."""
    notes: tuple[str, ...] = ()
    """Sentences for the summary."""
    judge: Callable[[Counter[str]], list[str]] = lambda counts: []
    """Given the sums of the blocks' `counts`, returns further notes or refuses the input."""
