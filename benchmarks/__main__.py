"""Print the benchmark table: `python -m benchmarks [NAME ...]`. A name may be a pattern, such as `*_scale`.

The function `run` of weibo.py is the benchmark `weibo`, and `run_scale` is `weibo_scale`. Those that end in `_scale` or
`_slow` run only when they are named.
"""

import sys
import traceback
from collections.abc import Callable, Iterator
from fnmatch import filter as matching
from importlib import import_module
from pkgutil import iter_modules
from time import perf_counter

import benchmarks
from benchmarks.harness import WORK, NeedsRealData, Row


def found() -> dict[str, Callable[[], Iterator[Row]]]:
    modules = [each.name for each in iter_modules(benchmarks.__path__) if not each.name.startswith("_")]
    return {
        module + name.removeprefix("run"): function
        for module in modules
        for name, function in vars(import_module(f"benchmarks.{module}")).items()
        if name.partition("_")[0] == "run"
    }


def show(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main(patterns: list[str]) -> None:
    runs, failed = found(), []
    if unknown := [pattern for pattern in patterns if not matching(runs, pattern)]:
        sys.exit(f"Unknown benchmark {', '.join(unknown)}: choose from {', '.join(runs)}.")
    named = dict.fromkeys(name for pattern in patterns for name in matching(runs, pattern))
    WORK.mkdir(parents=True, exist_ok=True)
    show("Name", *map(str.capitalize, Row._fields))
    show("---", *["---"] * len(Row._fields))
    for name in named or [name for name in runs if not name.endswith(("_scale", "_slow"))]:
        began = perf_counter()
        try:
            for row in runs[name]():
                show(name, *row)
        except NeedsRealData as missing:
            show(name, *Row(str(missing), "skipped"))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"({name} took {perf_counter() - began:.0f} s)", file=sys.stderr)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
