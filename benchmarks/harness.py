"""What the benchmarks share: where things are, generated dumps, and timing a whole command."""

import json
import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("CASSUBTS_SHARED", ROOT.parent / "shared")).resolve()
WORK = Path(os.environ.get("CASSUBTS_BENCH", ROOT / "data" / "bench")).resolve()
COMPLETE = ("--until", "2020-01-01")  # the yardstick takes every line as complete

# A command's peak memory includes that of the process that starts it, so a small one does.
_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print("", f"{time.perf_counter() - began} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", sep="\\n", end="")
sys.exit(code)
"""


class Cost(NamedTuple):
    seconds: float
    gib: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gib:.2f} GiB"


class Row(NamedTuple):
    """A line of the table. A benchmark yields these."""

    what: str
    measured: str
    yardstick: str = ""
    ratio: str = ""
    target: str = ""


class NeedsRealData(Exception):
    """The benchmark is skipped, and its row says why."""


def real(name: str) -> Path:
    """Return a file of the real data, which is no part of the repository."""
    if not (path := SHARED / "data" / name).exists():
        raise NeedsRealData(f"needs the real data in {path}")
    return path


def measure(*command: object, repeat: int = 1) -> Cost:
    """Run a command of this environment, and return the cost of its quickest run."""
    name, *arguments = map(str, command)
    return min(_measure([Path(sys.executable).parent / name, *arguments]) for _ in range(repeat))


def script(module: str, *arguments: object, repeat: int = 1) -> Cost:
    """Measure a program of this folder, such as `yardsticks.labels`."""
    return measure("python", "-m", f"benchmarks.{module}", *arguments, repeat=repeat)


def _measure(command: list[Path | str]) -> Cost:
    timed = [sys.executable, "-S", "-c", _TIMER, *command]
    done = subprocess.run(timed, stdout=PIPE, stderr=STDOUT, text=True, cwd=ROOT)
    output, _, usage = done.stdout.rpartition("\n")
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{output[-2000:]}")
    seconds, kib = map(float, usage.split())
    return Cost(seconds, kib / 2**20, output)


def prepare_afresh(source: str, raw: Path, *options: object, repeat: int = 1) -> Cost:
    """Return the quickest of `repeat` preparations, each into an empty folder."""

    def once() -> Cost:
        with TemporaryDirectory(dir=WORK) as out:
            return measure("cascade-prep", source, "--raw", raw, "--out", out, *options)

    return min(once() for _ in range(repeat))


def trained(shards: Path, *options: object) -> tuple[Cost, dict[str, Any]]:
    """Return the cost of a whole `cascade-train`, and its metrics."""
    with TemporaryDirectory() as out:
        cost = measure("cascade-train", "--shards", shards, "--out", out, *options)
        return cost, json.loads(Path(out, "metrics.json").read_text())


def generated(name: str, source: str, *arguments: object) -> Path:
    """Return a simulated dump, making it only the first time."""
    path = WORK / name
    if not path.exists():
        script(f"dumps.{source}", draft := path.with_suffix(".tmp"), *arguments)
        draft.rename(path)
    return path


def weibo_dump() -> Path:
    return generated("weibo.txt", "weibo")


def tenfold_dump() -> Path:
    return generated("weibo-tenfold.txt", "weibo", "--cascades", 1_193_130, "--seed", 1)


def weibo_shards(window: str = "1h") -> Path:
    out = WORK / f"weibo-{window}"
    measure("cascade-prep", "weibo", "--raw", weibo_dump(), "--out", out, "--window", window, *COMPLETE)
    return out


def against(what: str, ours: Cost, yardstick: Cost, target: str = "") -> Row:
    return Row(what, str(ours), f"{yardstick.seconds:.2f} s", f"{ours.seconds / yardstick.seconds:.2f}", target)
