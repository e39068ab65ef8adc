"""What the commands share: one-line errors, `--version`, flags made from a dataclass, `--set`, progress and tables."""

import ctypes
import inspect
import os
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import Field
from functools import wraps
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.stages.runner import Progress, silent

Command = Callable[..., None]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cassubts {version('cassubts')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
]


def new_app(**settings: Any) -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, **settings)


def keep_freed_memory() -> None:
    """Set the process's allocators to reuse large blocks. Call it before polars is imported.

    Each block or batch allocates and frees arrays of several MiB. By default those go back to the system at once, and
    faulting them in again takes up to a sixth of the time.
    """
    os.environ.setdefault("_RJEM_MALLOC_CONF", "oversize_threshold:0,dirty_decay_ms:3000")  # polars' jemalloc
    bytes(31 << 20)  # glibc pools blocks up to the largest that it has freed: see M_MMAP_THRESHOLD in mallopt(3)
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).mallopt(-2, 64 << 20)  # M_TOP_PAD: a thread keeps its heaps when they fall empty


def plain_errors(command: Command) -> Command:
    """Turn bad input and faults of the disk into one line on standard error, and exit code 1."""

    @wraps(command)
    def guarded(*args: Any, **options: Any) -> None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack the letters of an id
        try:
            command(*args, **options)
        except (InputError, OSError) as error:
            message = str(error)
            if isinstance(error, OSError) and error.strerror:
                message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
            warn(f"Error: {message}")
            raise typer.Exit(1) from None

    return guarded


@contextmanager
def on_interrupt(outcome: str) -> Iterator[None]:
    """Answer Ctrl-C with what became of the work, and exit code 130."""
    try:
        yield
    except KeyboardInterrupt:
        warn(f"Interrupted. {outcome}")
        raise typer.Exit(130) from None


def read_changes(changes: Iterable[str] | None, example: str, dots: int = 0, several: bool = False) -> dict[str, str]:
    """Return the value of each `--set NAME=VALUE` by its name, which must hold at least so many `dots`.

    The values of a name that is given twice are joined with commas if there may be `several`.
    """
    values: dict[str, str] = {}
    for change in changes or ():
        name, equals, value = map(str.strip, change.partition("="))
        if not equals or name.count(".") < dots:
            raise InputError(f"--set {change}: give a name and a value, such as --set {example}.")
        model, dot, setting = name.rpartition(".")
        if (name := model + dot + setting.replace("-", "_")) in values and not several:
            raise InputError(f"--set gives {name} twice: keep one. Only cascade-compare tries several values.")
        values[name] = f"{values[name]},{value}" if name in values else value
    return values


def as_override(declared: Field[Any], default: str = "") -> Field[Any]:
    """Return the field as a flag that is None unless given. `default`, if given, is what its help then names."""
    override: Any = copy(declared)
    override.type, override.default = override.type | None, None
    if default:
        override.metadata = {"help": f"{declared.metadata['help'].partition(' Default:')[0]} Default: {default}."}
    return override


def with_flags(declared: Iterable[Field[Any]], hidden: bool = False) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each dataclass field, with the `help` in its metadata."""

    def flag(field: Field[Any]) -> inspect.Parameter:
        name, metavar = "--" + field.name.replace("_", "-"), "<path>" if field.type == list[Path] | None else None
        option = typer.Option(name, help=field.metadata["help"], metavar=metavar, hidden=hidden)
        kind = Annotated[field.type, option]  # type: ignore[name-defined]
        return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=kind)

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        parameters = [*map(flag, declared), *(each.replace(kind=each.KEYWORD_ONLY) for each in own)]
        parameters.sort(key=lambda each: each.default is not each.empty)  # what is required comes first in the help
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Yield a progress bar, which shows on a terminal only and leaves nothing behind."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as rich
    from rich.console import Console

    what = rich.TextColumn("{task.description}", markup=False)
    columns = what, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Loading", total=None)
        yield lambda what, share: bar.update(task, description=what, completed=share, total=1 if share else None)


def text_table(rows: Iterable[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Return a line for each row, however long. The columns numbered in `left` are set left, and the rest right."""
    from rich.console import Console
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(cell if cell.isprintable() else repr(cell) for cell in row))
    for number, column in enumerate(table.columns):
        column.justify = "left" if number in left else "right"
    lines = Console(width=sys.maxsize, markup=False, emoji=False).render_lines(table, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)


def warn(message: str) -> None:
    print(message, file=sys.stderr)
