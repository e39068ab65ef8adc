"""A user's own table of events or messages, in any order and any number of files.

Each file is parsed once into cached pieces, whose rows are put in buckets by a hash of the cascade's id. A block is a
few buckets, read from every piece, so it holds whole cascades and the table is never in memory at once.
"""

import math
from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture
from cassubts.pipeline.raw.rows import quoted
from cassubts.pipeline.sources import EventOptions
from cassubts.pipeline.sources.events.assemble import assemble
from cassubts.pipeline.sources.events.chains import link
from cassubts.pipeline.sources.events.files import File, parse_files
from cassubts.pipeline.sources.events.pieces import BUCKETS, EITHER, POST, REPLY, Piece
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.store import digest
from cassubts.pipeline.task.durations import DAY

BLOCK_ROWS = 600_000
_FEW_ROWS = 2  # so few prove nothing about a column
_LEAST_FOUND = 0.05  # the share of parents that must be a user or a message


def captures(job: Job) -> list[Capture]:
    if job.protocol.reader["offsets"] and not job.protocol.reader["time_unit"]:
        raise InputError("--offsets needs the unit of the times: give --time-unit too, such as s, ms or m.")
    parsed, old = parse_files(job)
    skipped = dict(sum((Counter(file["skipped"]) for file in parsed), Counter[str]()))
    files = [file for file in parsed if file["rows"]]
    if not files and job.labelled:
        raise InputError(f"{_name(parsed)} has no usable row below the header: export it again.")
    if not files:
        return []
    _check_columns(job, files)
    _check_days(job, files)
    blocks = _blocks(sum(file["rows"] for file in files))
    key = digest([file["key"] for file in files])
    roles = _roles(files)
    pieces = _pieces(job, files, roles, key, blocks)
    by_parents = any("chain" in file["traits"] for file in files)
    first_post = min((file["earliest"] for file in files if "real time" in file["traits"]), default=None)
    read = partial(assemble, pieces, by_parents, first_post, job.store.source(old) if old else None)
    judge = partial(_judge, job, files, roles, by_parents, first_post is None)
    return [Capture(_name(files), key + old, lambda: blocks, read, skipped=skipped, notes=_notes(files), judge=judge)]


def _blocks(rows: int) -> list[range]:
    """Share out the buckets evenly."""
    count = min(math.ceil(rows / BLOCK_ROWS), BUCKETS)
    return [range(start, stop) for start, stop in pairwise(BUCKETS * block // count for block in range(count + 1))]


def _pieces(job: Job, files: list[File], roles: list[int], key: str, blocks: list[range]) -> list[Piece]:
    """Return every file's pieces, with each row in its cascade's bucket."""
    stored = [(name, is_loose) for file in files for _, name, is_loose in file["pieces"]]
    loose, linked = [name for name, is_loose in stored if is_loose], []
    if loose:
        linked = job.cache.get(["chains", key], partial(link, job, [name for name, _ in stored], loose, blocks))
    pieces, lines, renamed = [], 0, dict(zip(loose, linked, strict=True))
    places = np.argsort(np.argsort([file["latest"] for file in files], kind="stable")).tolist()
    for place, file, role in zip(places, files, roles, strict=True):
        precision = file["precision"] if file["rows"] > 1 else 1  # one time may lack seconds by chance
        for before, name, _ in file["pieces"]:
            source = job.store.source(renamed.get(name, name))
            pieces.append(Piece(source, place, lines + before, precision, role))
        lines += file["lines"]
    return pieces


def _roles(files: list[File]) -> list[int]:
    """A file of posts has a row a cascade, and other columns than any file of replies."""
    layouts = [str(file["columns"]).lower() for file in files]
    of_replies = {layout for layout, file in zip(layouts, files, strict=True) if _has_replies(file)}
    if not of_replies or of_replies.issuperset(layouts):
        return [EITHER] * len(files)
    return [
        POST if layout not in of_replies else EITHER if "parent" in file["columns"] else REPLY
        for layout, file in zip(layouts, files, strict=True)
    ]


def _has_replies(file: File) -> bool:
    return "reply" in file["traits"] or "parentless reply" in file["traits"]


def _check_columns(job: Job, files: list[File]) -> None:
    """A file may lack a column that others have. In a forecast, all may be posts that have no reply yet."""
    has = {column for file in files for column in file["columns"]}
    typed = {column: job.protocol.reader[f"{column}_column"] for column in ("cascade", "parent", "id")}
    needed = [column for column, name in typed.items() if name != getattr(EventOptions, f"{column}_column")]
    needed += [] if {"id", "parent"} <= has else ["cascade"]
    only_posts = not job.labelled and not any(map(_has_replies, files))
    if (missing := [column for column in needed if column not in has]) and not only_posts:
        raise InputError(
            f"{_name(files)}: there is no column {quoted(typed[missing[0]])} among "
            f"{files[0]['header']}. Name yours with --{missing[0]}-column."
        )


def _check_days(job: Job, files: list[File]) -> None:
    """With dates alone, a window that ends inside a day would observe all of that day."""
    dated = [file for file in files if file["days_only"] and file["rows"] > _FEW_ROWS]
    name, length = ("horizon", job.protocol.horizon) if job.protocol.any_age else ("window", job.protocol.window)
    if dated and job.labelled and (length % DAY or job.protocol.horizon <= DAY):
        raise InputError(
            f"{_name(dated)}: the dates have no time of day, so a {name} of {job.protocol.duration(length)} cannot be "
            f"measured. Export the times too, or give --{name} in whole days{', two or more' * job.protocol.any_age}."
        )


def _judge(
    job: Job, files: list[File], roles: list[int], by_parents: bool, timeless: bool, counts: Counter[str]
) -> list[str]:
    """Say how parents and posts were read, now that every block has been, or refuse parents that mean nothing."""
    column = next((quoted(file["columns"]["parent"]) for file in files if "parent" in file["columns"]), None)
    old_posts = by_parents and not job.labelled  # the latest part of a stream mostly answers what came before it
    if counts["tried"] > _FEW_ROWS and counts["found"] < _LEAST_FOUND * counts["tried"] and not old_posts:
        raise InputError(
            f"{_name(files)}: almost no parent in {column} is a user or a message of its cascade. If parents are "
            "messages, name each row's own id with --id-column, and give the posts' file to --raw too. If they are "
            "users, --user-column must hold the same kind of id, and --cascade-column is needed."
        )
    if column is None:
        parents = "There is no parent column, so every row answers the post; --parent-column names one."
    else:
        parents = f"Parents in {column} are read as {'messages' if counts['messages'] else 'users'}"
        parents += f"; {counts['unknown']:,} are not in the data, so the post stands in." if counts["unknown"] else "."
    if timeless:
        posts = "Every post is put at time 0 and has no date, so the split is not by time."
    elif POST in roles:
        posts = f"Posts are read from {_name([file for file, role in zip(files, roles, strict=True) if role == POST])}."
    elif by_parents:
        posts = "A row with no parent is a post, and the other rows find theirs by following their parents."
    elif column:
        posts = "A cascade's post is its earliest row with no parent."
    else:
        posts = "A cascade's post is its earliest row."
    return [f"{parents} {posts}"]


def _notes(files: list[File]) -> tuple[str, ...]:
    """Say each thing once, however many files it holds for."""
    notes = dict.fromkeys(note for file in files for note in file["notes"])
    return tuple(f"{_name([file for file in files if note in file['notes']])}: {note}" for note in notes)


def _name(files: list[File]) -> str:
    more = f" (and {len(files) - 1:,} more)" if len(files) > 1 else ""
    return f"{files[0]['name']}{more}"
