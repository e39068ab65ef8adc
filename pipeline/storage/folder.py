"""Writing a shard folder: one writer at a time, an atomic switch to the new version, and tidying."""

import errno
import json
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.storage.cache import Cache
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.storage.manifest import MANIFEST, Manifest, lease_name, read_manifest
from cassubts.pipeline.storage.store import MARKER, NAME, Store, large_digest, names_in

_PARTS = ("shards", "cache", "leases")
_RESULTS, _CHECKSUMS = "cache/results.json", "cache/inputs.json"
_LEASE = re.compile(r"[0-9a-f]{32}\.json")
_SETTLED_NS = 2 * 10**9  # the coarsest file clocks tick every two seconds


class Folder:
    """A shard folder that this process has locked. Get one from `writing`."""

    def __init__(self, root: Path, force: bool) -> None:
        self.store = Store(root)
        self.results = Cache(self.store, _RESULTS, forget=force)
        self.checksums = Cache(self.store, _CHECKSUMS, forget=force)

    def current(self) -> Manifest | None:
        """Return the published manifest, if it is sound."""
        return _published(self.store.root)

    def whole(self, manifest: Manifest) -> bool:
        """Tell whether every file of a version is intact."""
        return self.store.whole(manifest["files"])

    def input_digests(self, files: Iterable[RawFile]) -> dict[tuple[int, ...], str]:
        """Return the checksum of each file by its stamp. A file is read again unless its stamp proves it unchanged."""
        known, settled = self.checksums.saved, time.time_ns() - _SETTLED_NS
        found = {}
        for stamp, path in {file.stamp: file.path for file in files if file.stamp}.items():
            found[stamp] = known.get(key := str(stamp)) or large_digest(path)
            if stamp[-1] < settled:
                self.checksums.used[key] = found[stamp]
        return found

    def publish(self, manifest: Manifest) -> None:
        """Switch to a new version. Where there is an old one to lose, the new one is forced to the disk first."""
        previous = self.current()
        for version in filter(None, (previous, manifest)):
            self._offer_lease(version)
        content = json.dumps(manifest, indent=1, ensure_ascii=False).encode(errors="backslashreplace")
        files = [*names_in(json.dumps(manifest["files"])), "shards"]
        self.store.replace(MANIFEST, content, after=files if previous else ())
        self.results.save()

    def _offer_lease(self, manifest: Manifest) -> None:
        path, content = self.store.root / lease_name(manifest), json.dumps(manifest["files"]).encode()
        if not path.exists() or path.read_bytes() != content:
            path.write_bytes(content)  # in place, since readers may hold this very file

    def sweep(self) -> None:
        """Delete our files that neither the current version, the cache nor a version being read names."""
        root, current = self.store.root, self.current()
        shutil.rmtree(self.store.scratch, ignore_errors=True)
        records = [root / MANIFEST, root / _RESULTS]
        for path in root.glob("leases/*"):
            if _LEASE.fullmatch(path.name) and not (current and path == root / lease_name(current)):
                try:
                    with lock(path, "r+b", wait=False):
                        path.unlink()
                except BlockingIOError:
                    records.append(path)
        wanted = names_in(" ".join(path.read_text("utf-8", "replace") for path in records if path.exists()))
        for path in (*root.glob("shards/*"), *root.glob("cache/*")):
            name = path.relative_to(root).as_posix()
            if NAME.fullmatch(name) and name not in wanted:
                path.unlink()


def refuse_foreign(root: Path) -> None:
    """Raise unless `root` is a shard folder, is empty but for the likes of .gitkeep, or does not exist."""
    names = {path.name for path in root.glob("*")}
    visible = [name for name in names if not name.startswith(".") and name != "lost+found"]
    if root.is_file() or (visible and MARKER not in names and _published(root) is None):
        raise InputError(f"{root} exists and is not a shard folder, so it is left alone: give another --out.")


@contextmanager
def writing(root: Path, force: bool = False, on_wait: Callable[[], None] = lambda: None) -> Iterator[Folder]:
    """Lock a shard folder, making it if need be. If the body fails, the folder is left as it was."""
    refuse_foreign(root)
    existed = root.exists()
    with _claim(root, on_wait):
        folder = Folder(root, force)
        try:
            folder.sweep()  # whatever a killed run left
            for path in (*(root / part for part in _PARTS), folder.store.scratch):
                path.mkdir(exist_ok=True)
            yield folder
            folder.checksums.save()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise OSError(error.errno, f"{error.strerror}. Free some space and run again", str(root)) from error
        finally:
            folder.sweep()
            if not (root / MANIFEST).exists():
                _remove(root, keep_root=existed)


def _published(root: Path) -> Manifest | None:
    with suppress(InputError):
        return read_manifest(root)
    return None


def _claim(root: Path, on_wait: Callable[[], None]) -> IO[bytes]:
    while True:
        root.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # the holder's first build failed, and it removed the folder
            try:
                return lock(root / MARKER, "ab", wait=False)
            except BlockingIOError:
                on_wait()
                return lock(root / MARKER, "ab")


def _remove(root: Path, keep_root: bool) -> None:
    """Undo a first build that failed. The marker goes last, so that whatever stays is still known as ours."""
    with suppress(OSError):
        for part in _PARTS:
            (root / part).rmdir()
        (root / MARKER).unlink()
        if not keep_root:
            root.rmdir()
