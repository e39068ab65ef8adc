"""A user's own table of events: `cascade`, `user`, `time` and perhaps `parent`, in any order and any number of files.

Each file is parsed once into cached pieces, whose rows are put in buckets by a hash of the cascade's id. A block is a
few buckets, read from every piece, so it holds whole cascades and the table is never in memory at once.
"""

from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture
from cassubts.pipeline.sources.events.assemble import assemble
from cassubts.pipeline.sources.events.parse import parse
from cassubts.pipeline.sources.events.pieces import BUCKETS, Piece
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.store import digest

BLOCK_ROWS = 600_000


def captures(job: Job) -> list[Capture]:
    protocol = job.protocol
    settings = [job.release, protocol.reader, protocol.timezone, protocol.skip_bad_lines]
    files = [job.cache.get(["events", settings, file.digest], partial(parse, job, file)) for file in job.files]
    pieces, lines = [], 0
    places = np.argsort(np.argsort([file["latest"] for file in files], kind="stable")).tolist()
    for place, file in zip(places, files, strict=True):
        for before, stored in file["pieces"]:
            pieces.append(Piece(job.store.source(stored), place, file["precision"], lines + before))
        lines += file["lines"]
    name = _name(str(job.files[0]), len(files))
    if not pieces:
        raise InputError(f"{name} has no sound row below the header: export it again.")
    blocks = min(-(-sum(file["rows"] for file in files) // BLOCK_ROWS), BUCKETS)
    cuts = [BUCKETS * block // blocks for block in range(blocks + 1)]
    bad = sum(file["bad"] for file in files)
    notes = Counter(note for file in files for note in file["notes"])

    def named(note: str) -> str:
        first = next(raw for raw, file in zip(job.files, files, strict=True) if note in file["notes"])
        return f"{_name(str(first), notes[note])}: {note}"

    capture = Capture(
        name=name,
        key=digest([file.digest for file in job.files]),
        blocks=lambda: (range(start, stop) for start, stop in pairwise(cuts)),
        read=partial(assemble, pieces),
        skipped={"bad_line": bad} if bad else {},
        notes=tuple(map(named, notes)),
    )
    return [capture]


def _name(first: str, files: int) -> str:
    return first if files == 1 else f"{first} (with {files - 1:,} more)"
