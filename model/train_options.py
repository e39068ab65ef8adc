"""What a user may ask of training, declared once for the command, its TOML file, the flows and Python."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from cassubts.model.devices import check_device
from cassubts.model.registry import DEFAULT_MODEL, MODELS, OWN, choose_settings, label, name_of
from cassubts.model.run_folder import check_run_out
from cassubts.model.settings import Settings, TrainerSettings, option
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.protocol import Protocol

RUNS = Path("runs")
SHORTHANDS = ("epochs", "learning_rate", "batch_size")
"""The settings that are also options. Given both ways, the option wins."""


@dataclass(frozen=True)
class TrainOptions:
    """The options of cascade-train."""

    model: str = option("", f"{', '.join(MODELS)}, {OWN}. Default: {DEFAULT_MODEL}, or ensemble for --window any.")
    out: Path | None = option(None, "The run folder. Default: a new one under runs/.")
    seed: int = option(0, "The same seed gives the same run. Default: 0.")
    epochs: int | None = option(None, "The most epochs to run. Default: the model's.")
    learning_rate: float | None = option(None, "Default: the model's.")
    batch_size: int | None = option(None, "Default: grows with the cohort.")
    device: str = option("auto", "auto, cpu, cuda or cuda:N. Default: a GPU, if the training would gain from it.")
    resume: bool = option(False, "Go on with the training that was interrupted in --out, if there is one.")
    settings: dict[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        """Refuse what can be refused without importing the model."""
        self.check_choices()
        check_run_out(Path(RUNS / "new" if self.out is None else self.out))

    def check_choices(self) -> None:
        name_of(self.model or DEFAULT_MODEL)
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**32):
            raise InputError(f"--seed {self.seed}: give a whole number from 0 to {2**32 - 1}.")
        check_device(self.device)
        if self.resume and self.out is None:
            raise InputError("--resume needs --out, the folder of the training to go on with.")
        shared = {name: value for name, value in (self.settings or {}).items() if hasattr(TrainerSettings, name)}
        TrainerSettings().parse(shared | self._shorthands())
        if self.model in MODELS:
            self.chosen_settings()

    def for_protocol(self, protocol: Protocol) -> Self:
        """Return the options with the model named, if it was left to the default."""
        return replace(self, model=self.model or ("ensemble" if protocol.any_age else DEFAULT_MODEL))

    def chosen_settings(self) -> Settings:
        shorthands = self._shorthands()
        return choose_settings(self.model, shorthands.pop("epochs", None), {**(self.settings or {}), **shorthands})

    def out_path(self, shards: Path) -> Path:
        """Where a flow trains. Each training replaces the last, so that `cascade-predict` has one place to look."""
        return Path(self.out or RUNS / f"{shards.name}-{label(self.model)}")

    def _shorthands(self) -> dict[str, Any]:
        return {name: value for name in SHORTHANDS if (value := getattr(self, name)) is not None}
