"""The models. Each is a line here and a subclass of `Model`, which is imported only when it is used."""

from collections.abc import Container, Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cassubts.pipeline.errors import InputError

if TYPE_CHECKING:
    from cassubts.model.interface import Model
    from cassubts.model.settings import Settings

DEFAULT_MODEL = "cassubts"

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
TITLES = {
    **{
        title.lower(): title for title in ("CasSubTS", "DeepCas", "DeepHawkes", "CasCN", "CasSeqGCN", "CasFlow", "CTCP")
    },
    **{title.lower(): title for title in ("Feature-linear", "Feature-deep", "XGBoost", "Szabo-Huberman", "Hawkes")},
    "cassubts-plus": "CasSubTS+",
    "cassubts-no-gat": "A1: no graph attention",
    "cassubts-no-gru": "A2: no Bi-GRU",
    "cassubts-no-se": "A3: no SE fusion",
    "cassubts-no-node-attention": "A4: no node attention",
    "mean": "Training mean",
    "ensemble": "Ensemble",
}
"""What a paper would call each."""


def check_name(name: str) -> None:
    if name not in MODELS:
        raise InputError(f"Unknown model {name!r}: choose from {', '.join(MODELS)}.")


def model_names(given: str | Iterable[str]) -> list[str]:
    """Return the models of `--models`, each once: "a,b", or a list of such texts."""
    names = list(dict.fromkeys(",".join([given] if isinstance(given, str) else given).replace(",", " ").split()))
    if not names:
        raise InputError(f"--models names no model: choose from {', '.join(MODELS)}.")
    for name in names:
        check_name(name)
    return names


def check_changes(changed: Iterable[str], models: Container[str]) -> None:
    """Refuse settings for a model that does not take part."""
    for name in changed:
        check_name(name)
        if name not in models:
            raise InputError(f"--set changes {name}, which does not take part: add it to --models.")


def model_class(name: str) -> "type[Model]":
    check_name(name)
    module, attribute = MODELS[name].split(":")
    return getattr(import_module(f"{__package__}.{module}"), attribute)


def choose_settings(name: str, epochs: int | None = None, settings: Mapping[str, Any] | None = None) -> "Settings":
    """Return a model's defaults with these changes. `epochs` means nothing to a model that has none."""
    defaults = model_class(name).defaults
    limit = {"epochs": epochs} if epochs is not None and hasattr(defaults, "epochs") else {}
    return defaults.parse({**(settings or {}), **limit})
