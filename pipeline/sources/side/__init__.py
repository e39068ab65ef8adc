"""What is known of a cascade besides its events: the tables of `--posts` and `--follows`."""

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.rows import quoted
from cassubts.pipeline.sources.side.follows import read_follows
from cassubts.pipeline.sources.side.posts import read_posts
from cassubts.pipeline.stages.job import Job

_TABLES = {"posts": (read_posts, "cascade_id", "id"), "follows": (read_follows, "root", "poster")}


def add_context(job: Job, cascades: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return `cascades`, in order, with the columns that the tables give, null where unknown; and notes on the join."""
    notes = []
    for flag, files in job.side.items():
        read, key, noun = _TABLES[flag]
        found, bad = read(job, files, cascades[key].unique())
        matched = int(cascades[key].is_in(found[key].implode()).sum())
        if not matched and job.labelled:  # in a forecast, no cascade may depend on which others come with it
            raise InputError(
                f"--{flag} {files[0]} matches no cascade: it lacks the {noun} of each, such as "
                f"{quoted(cascades[key][0])}. Give a table that spells ids as the raw input does."
            )
        if matched < len(cascades):
            notes.append(f"--{flag} has the {noun} of {matched:,} of {len(cascades):,} cascades; the rest are unknown.")
        if bad:
            notes.append(f"--{flag}: malformed or clashing lines skipped: {bad:,}.")
        cascades = cascades.join(found, on=key, how="left", maintain_order="left")
    return cascades, notes
