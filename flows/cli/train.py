"""`cascade-train`: shards to a run."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Option

from cassubts.flows.cli.shell import (
    Version,
    as_override,
    new_app,
    on_interrupt,
    plain_errors,
    read_changes,
    shown_progress,
    with_flags,
)
from cassubts.model.settings import option
from cassubts.model.train_options import SHORTHANDS, TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.manifest import read_manifest

app = new_app()


@dataclass(frozen=True)
class _Config(TrainOptions):
    shards: Path | None = option(None, "A folder that cascade-prep wrote.")


_FLAGS = sorted((each for each in fields(_Config) if each.metadata), key=lambda each: each.name != "shards")


@app.command(no_args_is_help=True)
@plain_errors
@with_flags(map(as_override, _FLAGS))
@on_interrupt("Nothing was saved.")
def main(
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting of the model; repeat for more.")
    ] = None,
    config: Annotated[Path | None, Option(help="A TOML file of these options and settings. Flags beat it.")] = None,
    version: Version = False,
    **flags: Any,
) -> None:
    """Train a model on a folder of shards.

    Once a neural model has finished an epoch, Ctrl-C keeps its best so far. Otherwise, and for the ensemble, it saves
    nothing.
    """
    options = asdict(_read_config(config) if config else _Config())
    changed = _as_fields(read_changes(changes, "patience=20"))
    options["settings"] |= changed
    options |= dict.fromkeys(changed.keys() & SHORTHANDS)  # --set beats the file too
    options |= {name: value for name, value in flags.items() if value is not None}
    shards = options.pop("shards")
    TrainOptions(**options).check()
    if shards is None:
        raise InputError("Give --shards, a folder that cascade-prep wrote.")
    read_manifest(shards)

    from cassubts.flows.run_summary import run_summary
    from cassubts.model.run import train

    with shown_progress() as progress:
        run = train(shards, **options, progress=progress, keep_interrupted=True)
    print(run_summary(run))


def _as_fields(values: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("-", "_"): value for name, value in values.items()}


def _read_config(path: Path) -> _Config:
    """Keys that are not options of the command are settings, as are those under `[settings]`."""

    def beside(_: type, text: str) -> Path:
        return path.parent / Path(text).expanduser()

    try:
        content = _as_fields(msgspec.toml.decode(path.read_text("utf-8-sig")))
        config = msgspec.convert(content, _Config, dec_hook=beside)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}. Mend it: it should be TOML, in UTF-8.") from None
    loose = {name: value for name, value in content.items() if name not in vars(config)}
    return replace(config, settings=loose | _as_fields(config.settings))
