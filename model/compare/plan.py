"""What a comparison is asked to do, checked before anything heavy is imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cassubts.model.devices import check_device
from cassubts.model.registry import MODELS, check_changes, model_names
from cassubts.model.report.folder import check_out
from cassubts.model.settings import TrainerSettings
from cassubts.pipeline.errors import InputError

COMMAND = "cascade-compare"
RESULTS, TABLES, REPORT = FILES = "results.csv", "results.tex", "report.html"
DEFAULT_MODELS = tuple(name for name in MODELS if name != "ensemble")
MOST_SEEDS = 1000


@dataclass(frozen=True)
class Plan:
    shards: Sequence[str | Path]
    out: str | Path
    models: Sequence[str] = DEFAULT_MODELS
    seeds: int = 3
    """How many: they count from 0."""
    epochs: int | None = None
    device: str = "auto"
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Changes to the default settings, by model."""

    def __post_init__(self) -> None:
        if not self.shards or isinstance(self.shards, str):
            raise InputError("Give a list of one or more folders that cascade-prep wrote.")
        object.__setattr__(self, "models", model_names(self.models))
        check_changes(self.settings, self.models)
        if not 1 <= self.seeds <= MOST_SEEDS:
            raise InputError(f"--seeds {self.seeds}: give how many seeds to run, from 1 to {MOST_SEEDS}.")
        if self.epochs is not None:
            TrainerSettings().parse({"epochs": self.epochs})
        check_device(self.device)
        check_out(Path(self.out), COMMAND, FILES)

    def named_shards(self) -> dict[str, Path]:
        """Return each folder once, under its own name, or under its whole path if another has that name."""
        folders = list({Path(path).resolve(): Path(path) for path in self.shards}.values())
        names = [folder.name.strip(".") or folder.resolve().name for folder in folders]
        names = [str(folder) if names.count(name) > 1 else name for name, folder in zip(names, folders, strict=True)]
        return {
            name.encode(errors="backslashreplace").decode(): path for name, path in zip(names, folders, strict=True)
        }
