"""What every output needs: a place that is tried before the work begins, and files that appear only once whole."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from cassubts.pipeline.errors import InputError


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


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Put these files in `folder`, in order, once all are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        for name in files:
            Path(scratch, name).replace(folder / name)
