"""The models. Each is a line here and a subclass of `Model`, which is imported only when it is used.

A user's own is named as `module:Class`, as `path/to/file.py:Class`, by its entry point, or, in Python, by its class.
"""

import re
from collections.abc import Iterable, Mapping
from inspect import isabstract
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cassubts.model.defaults import DEFAULTS
from cassubts.model.own.loading import NO_FILE, load, source_hash, subclasses
from cassubts.pipeline.errors import InputError

if TYPE_CHECKING:
    from cassubts.model.interface import Model
    from cassubts.model.settings import Settings

type Given = str | type[Model]

DEFAULT_MODEL = "cassubts"
OWN = "or your own as file.py:Class"

MODELS = {
    "cassubts": "cassubts:CasSubTS",
    "cassubts-no-gat": "cassubts:NoGat",
    "cassubts-no-gru": "cassubts:NoGru",
    "cassubts-no-se": "cassubts:NoSe",
    "cassubts-no-node-attention": "cassubts:NoNodeAttention",
    "cassubts-plus": "cassubts:Plus",
    "mean": "rivals.simple:Mean",
    "szabo-huberman": "rivals.classic:SzaboHuberman",
    "hawkes": "rivals.classic:Hawkes",
    "feature-linear": "rivals.simple:FeatureLinear",
    "feature-deep": "rivals.feature_deep:FeatureDeep",
    "xgboost": "rivals.xgboost:XGBoost",
    "deepcas": "rivals.deepcas:DeepCas",
    "deephawkes": "rivals.deephawkes:DeepHawkes",
    "cascn": "rivals.cascn:CasCN",
    "casseqgcn": "rivals.casseqgcn:CasSeqGCN",
    "casflow": "rivals.casflow:CasFlow",
    "ctcp": "rivals.ctcp:CTCP",
    "ensemble": "ensemble.model:Ensemble",
}
_NETWORKS = "CasSubTS", "DeepCas", "DeepHawkes", "CasCN", "CasSeqGCN", "CasFlow", "CTCP"
_BASELINES = "Feature-linear", "Feature-deep", "XGBoost", "Szabo-Huberman", "Hawkes", "Ensemble"
TITLES = {
    **{title.lower(): title for title in (*_NETWORKS, *_BASELINES)},
    "cassubts-plus": "CasSubTS+",
    "cassubts-no-gat": "A1: no graph attention",
    "cassubts-no-gru": "A2: no Bi-GRU",
    "cassubts-no-se": "A3: no SE fusion",
    "cassubts-no-node-attention": "A4: no node attention",
    "mean": "Training mean",
}
"""What a paper would call each."""

CLASSES: dict[str, type[Model]] = {}
"""Those that were given as classes, by the name that `name_of` gave each."""


def name_of(model: Given) -> str:
    """Return a model's name, once it is sure to have the form of one. Nothing is imported."""
    if isinstance(model, type):
        CLASSES[name := f"{model.__module__}:{model.__name__}"] = model
        return name
    if not isinstance(model, str) or not (
        model in MODELS or re.fullmatch(r"\w.*:\w+|.*\.py:\w+", model) or model in _installed()
    ):
        raise InputError(f"Unknown model {model!r}: choose from {', '.join({**MODELS, **_installed()})}, {OWN}.")
    return model


def label(name: str) -> str:
    """Return what folders and tables call a model: for a user's own, its class."""
    return name.rpartition(":")[2]


def from_folder(name: str, folder: Path) -> str:
    """Let the file in a name count from `folder`, as paths do in a TOML file."""
    file, _, kind = name.rpartition(":")
    return f"{folder / Path(file).expanduser()}:{kind}" if file.endswith(".py") else name


def model_names(given: Given | Iterable[Given]) -> list[str]:
    """Return the models of `--models`, each once: "a,b", or a list of such texts and of classes."""
    names = []
    for each in [given] if isinstance(given, str | type) else given:
        parts = (
            [part.strip() for part in re.split("," if ":" in each else "[, ]", each)]
            if isinstance(each, str)
            else [each]
        )
        names += [name_of(part) for part in parts if part]
    if not (names := list(dict.fromkeys(names))):
        raise InputError(f"--models names no model: choose from {', '.join(MODELS)}.")
    if twice := [name for name in names if sum(label(name) == label(other) for other in names) > 1]:
        raise InputError(f"{twice[0]} and {twice[-1]} would have one name in the tables: rename a class.")
    return names


def by_model(changes: Mapping[Any, Mapping[str, Any]], models: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return the changes to each model's settings under its name. They may be given under its label or its class."""
    names, found = {label(name): name for name in models}, dict[str, dict[str, Any]]()
    for given, settings in changes.items():
        if (key := given.__name__ if isinstance(given, type) else label(given)) not in names:
            raise InputError(f"--set changes {key}, which does not take part: add it to --models.")
        found.setdefault(names[key], {}).update(settings)
    return found


def model_class(model: Given) -> type[Model]:
    from cassubts.model.interface import Model

    if (name := name_of(model)) in MODELS:
        return load(f"{__package__}.{MODELS[name]}")
    kind = CLASSES.get(name) or load(name if ":" in name else _installed()[name])
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise InputError(f"{name} is not a model: name a subclass of cassubts.GraphModel, Regressor or Model.")
    if isabstract(kind):
        raise InputError(f"{name} lacks a method: define {', '.join(sorted(kind.__abstractmethods__))}.")
    source_hash(kind)  # now, while its files are as they were read
    return kind


def identity(name: str) -> dict[str, str]:
    """Return what a run records to tell this model from any other, and from its own later versions."""
    return {"model": label(name)} | ({} if name in MODELS else {"source_hash": source_hash(model_class(name))})


def stored_class(record: Mapping[str, Any], run: Path) -> type[Model]:
    """Return a run's model. A run may come from anyone, so it imports only what is ours or has an entry point."""
    from cassubts.model.interface import Model

    name, wanted = record["model"], record.get("source_hash")
    if wanted is None and name in MODELS:
        return model_class(name)
    installed = [model_class(name)] if name in _installed() else []
    known = installed + [kind for kind in subclasses(Model) if kind.__name__ == name][::-1]
    for kind in known:
        if source_hash(kind) == wanted or str(wanted).startswith(NO_FILE):
            return kind
    if known:
        raise InputError(f"{name} has been edited since {run} was trained: train it again, or bring back its code.")
    raise InputError(
        f"{run} needs the model {record.get('source', name)!r}, and a run folder never imports code by itself. "
        "If you trust that code, name it with --model, or in Python import it."
    )


def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {each.name: each.value for each in entry_points(group="cassubts.models")}


def choose_settings(name: str, epochs: int | None = None, settings: Mapping[str, Any] | None = None) -> Settings:
    """Return a model's defaults with these changes. `epochs` means nothing to a model that has none."""
    defaults = DEFAULTS.get(name) or model_class(name).defaults
    limit = {"epochs": epochs} if epochs is not None and hasattr(defaults, "epochs") else {}
    return defaults.parse({**(settings or {}), **limit})
