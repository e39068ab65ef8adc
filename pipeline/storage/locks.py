"""File locks. One ends with its file or its process, so a crash leaves nothing stale."""

import fcntl
import os
from pathlib import Path
from typing import IO


def lock(path: Path, mode: str, wait: bool = True) -> IO[bytes]:
    """Open and lock a file: shared if `mode` is "rb", and otherwise alone.

    Raises BlockingIOError rather than wait, if so told, and FileNotFoundError if the last holder deleted the file.
    """
    file = path.open(mode)
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if mode == "rb" else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise FileNotFoundError(path)
    except BaseException:
        file.close()
        raise
    return file
