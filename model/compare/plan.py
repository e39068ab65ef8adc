"""What a comparison is asked to do, checked before anything heavy is imported."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from math import prod
from pathlib import Path
from typing import Any

from cassubts.model.devices import check_device
from cassubts.model.registry import MODELS, by_model, choose_settings, label, model_names
from cassubts.model.report.folder import check_out
from cassubts.model.settings import TrainerSettings
from cassubts.pipeline.errors import InputError

COMMAND = "cascade-compare"
RESULTS, TABLES, REPORT = FILES = "results.csv", "results.tex", "report.html"
SEARCH = "search.csv"
DEFAULT_MODELS = tuple(name for name in MODELS if name != "ensemble")
MOST_SEEDS = MOST_TRIES = 1000


@dataclass(frozen=True)
class Plan:
    shards: Sequence[str | Path]
    out: str | Path
    models: Sequence[Any] = DEFAULT_MODELS
    seeds: int = 3
    """How many: they count from 0."""
    epochs: int | None = None
    device: str = "auto"
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Changes to the default settings, by model. Several values, as a list or with commas, are tried on `val`."""
    tune: int = 0
    """How many settings Optuna tries for each model."""
    jobs: int | None = None
    """How many models train at once. None: one for each core, up to four."""
    predictions: Mapping[str, Any] = field(default_factory=dict)
    """Forecasts made elsewhere, by name: a file or frame, or a list with one for each folder and then each seed."""

    def __post_init__(self) -> None:
        if not self.shards or isinstance(self.shards, str):
            raise InputError("Give a list of one or more folders that cascade-prep wrote.")
        object.__setattr__(self, "models", model_names(self.models))
        object.__setattr__(self, "settings", by_model(self.settings, self.models))
        if not 1 <= self.seeds <= MOST_SEEDS:
            raise InputError(f"--seeds {self.seeds}: give how many seeds to run, from 1 to {MOST_SEEDS}.")
        if self.epochs is not None:
            TrainerSettings().parse({"epochs": self.epochs})
        if not 0 <= self.tune <= MOST_TRIES:
            raise InputError(f"--tune {self.tune}: give how many settings to try, up to {MOST_TRIES}.")
        if self.tune and not find_spec("optuna"):
            raise InputError('--tune needs the tune extra: run pip install ".[tune]" in your copy of cassubts.')
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs {self.jobs}: give how many models may train at once, 1 or more.")
        for model in self.settings:
            if not 0 < prod(map(len, self.values(model).values())) <= MOST_TRIES:
                raise InputError(f"--set must give {model} from 1 to {MOST_TRIES} combinations of values.")
        for name in self.predictions:
            if name in map(label, self.models) or not (name.strip() and name.isprintable()):
                raise InputError(f"--predictions {name!r}: give it a name that no model of this comparison has.")
            if not (files := len(self.files(name))) or files % len(self.named_shards()):
                raise InputError(f"--predictions {name}: give it a file for each of --shards, in their order.")
        check_device(self.device)
        check_out(Path(self.out), COMMAND, [*FILES, SEARCH])
        for model in self.settings:
            for name, values in self.values(model).items():
                for value in values:
                    choose_settings(model, settings={name: value})

    @property
    def labels(self) -> list[str]:
        """The rows of the tables."""
        return [*map(label, self.models), *self.predictions]

    def files(self, name: str) -> list[Any]:
        return list(given) if isinstance(given := self.predictions[name], list | tuple) else [given]

    def values(self, model: str) -> dict[str, list[Any]]:
        """Return the values that were given for each of a model's settings."""
        values: dict[str, list[Any]] = {}
        for name, given in self.settings.get(model, {}).items():
            several = [each.strip() for each in given.split(",") if each.strip()] if isinstance(given, str) else given
            values.setdefault(name.replace("-", "_"), []).extend(several if isinstance(several, Iterable) else [given])
        if "epochs" in values and self.epochs is not None:
            raise InputError(f"--epochs and --set both give {model} its epochs: keep one.")
        return values

    def ranges(self, model: str) -> dict[str, tuple[float, float]]:
        """Return what `tune` searches: the model's own ranges, less any setting that was given."""
        ranges = choose_settings(model).ranges if self.tune else {}
        return {name: ends for name, ends in ranges.items() if name not in self.values(model)}

    def named_shards(self) -> dict[str, Path]:
        """Return each folder once, under its own name, or under its whole path if another has that name."""
        folders = list({Path(path).resolve(): Path(path) for path in self.shards}.values())
        names = [folder.name.strip(".") or folder.resolve().name for folder in folders]
        names = [str(folder) if names.count(name) > 1 else name for name, folder in zip(names, folders, strict=True)]
        return {
            name.encode(errors="backslashreplace").decode(): path for name, path in zip(names, folders, strict=True)
        }
