"""What one run remembers for the next. A cache keeps only what its last run asked for, which bounds it."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cassubts.pipeline.storage.store import Store, digest


class Cache:
    """JSON values by key, in one file of a shard folder. If that is missing or damaged, they are computed again."""

    def __init__(self, store: Store, name: str = "", forget: bool = True) -> None:
        self.store, self.name = store, name
        self.saved: dict[str, Any] = {}
        self.used: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError, TypeError, RecursionError):
            if not forget:
                checksum, saved = json.loads((store.root / name).read_bytes())
                self.saved = saved if checksum == digest(saved) else {}

    def holds(self, key: Any) -> bool:
        key = digest(key)
        if key not in self.used and key in self.saved and self.store.whole(self.saved[key]):
            self.used[key] = self.saved[key]
        return key in self.used

    def get(self, key: Any, compute: Callable[[], Any]) -> Any:
        if not self.holds(key):
            self.used[digest(key)] = compute()
        return json.loads(json.dumps(self.used[digest(key)]))  # a copy, with the same types whether computed or read

    def save(self) -> None:
        used = json.loads(json.dumps(self.used))
        if used != self.saved:
            with suppress(OSError):  # the run has succeeded, and all that is lost is time in the next
                self.store.replace(self.name, json.dumps([digest(used), used]).encode())
