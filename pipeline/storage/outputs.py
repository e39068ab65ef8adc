"""What every output needs: a place that is tried before the work begins, and files that appear only once whole."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.locks import lock

Content = bytes | memoryview


def check_writable(folder: Path, option: str) -> None:
    """Refuse a folder that cannot be made or written in, and leave no trace. `option` is such as "--out runs/a"."""
    folder = Path(os.path.realpath(folder))
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise InputError(f"{option}: a file is in the way, at {nearest}. Give another place.")
    try:
        with TemporaryDirectory(prefix=".trial-", dir=nearest) as scratch:
            Path(scratch, folder.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{option}: cannot write in {nearest} ({error.strerror}). Give another place.") from None


def replace_file(path: Path, content: Content, scratch: Path | None = None, after: Sequence[Path] = ()) -> None:
    path = path.resolve()
    replace_files(path.parent, {path.name: content}, scratch, after)


def replace_files(
    folder: Path, files: Mapping[str, Content], scratch: Path | None = None, after: Sequence[Path] = ()
) -> None:
    """Put these files in `folder`, in order, once all are whole. They wait in `scratch`, or else beside their place.

    If `after` names files, those reach the disk first, and a power cut too leaves either an old file or a whole one.
    """
    with nullcontext(scratch) if scratch else drafting(folder) as waiting:
        drafts = {name: waiting / uuid4().hex for name in files}
        for name, draft in drafts.items():
            draft.write_bytes(files[name])
        if after:
            _sync(*after, *drafts.values())
        for name, draft in drafts.items():
            draft.replace(folder / name)
        if after:
            _sync(folder)


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Yield an empty, hidden folder inside `folder`, having removed those of writers that were killed."""
    folder.mkdir(parents=True, exist_ok=True)
    for left in (*folder.glob(".draft-*/draft"), *folder.glob(".run-*/draft")):
        with suppress(OSError), lock(left.with_name("lock"), "ab", wait=False):
            shutil.rmtree(left.parent)
    with TemporaryDirectory(prefix=".draft-", dir=folder) as scratch, lock(Path(scratch, "lock"), "ab"):
        (draft := Path(scratch, "draft")).mkdir()
        yield draft


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
