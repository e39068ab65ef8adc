"""A model's settings: the base of every model's own, those of the trainer, and reading them as users give them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Annotated, Any, ClassVar, Self

import msgspec

from cassubts.pipeline.errors import InputError

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Width = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Weight = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]


@dataclass(frozen=True)
class Settings:
    """Subclass this beside the model, and give every field a default."""

    ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    """What `cascade-compare --tune` searches, on a log scale: from a low to a high end, by name."""

    def parse(self, given: Mapping[str, Any]) -> Self:
        """Return these settings with these changes, which may be text as typed on a command line."""
        settings, known = self, [each.name for each in fields(self)]
        for typed, value in given.items():
            if (name := typed.replace("-", "_")) not in known:
                valid = f"choose from {', '.join(known)}" if known else "this model has none"
                raise InputError(f"Unknown setting {typed!r}: {valid}.")
            try:
                settings = msgspec.convert(asdict(settings) | {name: builtin(value)}, type(self), strict=False)
            except msgspec.ValidationError as error:
                expected = str(error).partition(" - at ")[0].replace("`", "")
                several = " Only cascade-compare tries several values." * ("," in str(value))
                raise InputError(f"Setting {name} = {value}: {expected[0].lower()}{expected[1:]}.{several}") from None
        return settings


@dataclass(frozen=True)
class TrainerSettings(Settings):
    """What the trainer reads. A neural model's settings extend these."""

    ranges: ClassVar = {"learning_rate": (3e-4, 0.1), "weight_decay": (1e-6, 0.01)}

    epochs: Count = 100
    """The most that are run."""
    patience: Count = 12
    """Stop after this many epochs with no better `val` score."""
    batch_size: Count | None = None
    """None: a fortieth of the training cascades, from 32 to 512."""
    learning_rate: Positive = 0.002
    weight_decay: Weight = 1e-4
    """The L2 penalty."""
    average: Weight = 2.0
    """The weights that are scored and kept are a moving average over about this many epochs. 0 turns that off."""


def option(default: Any, help: str) -> Any:
    """Declare a dataclass field that a command offers as a flag."""
    return field(default=default, metadata={"help": help})


def builtin(value: Any) -> Any:
    """Return a numpy scalar as Python's own, and anything else as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value
