"""The ensemble: judge the members out of fold, weigh them, fit them on all of `train`, and size the ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from cassubts.model.ensemble.blend import Blend, fit_blend
from cassubts.model.ensemble.boosting import Boosting
from cassubts.model.ensemble.curve import MARKS, between_marks, marks_of, rising
from cassubts.model.ensemble.gaussian_process import fit_process
from cassubts.model.ensemble.inputs import Inputs, Reader
from cassubts.model.ensemble.members import Members, Networks, Votes
from cassubts.model.ensemble.ranges import Ranges, fit_ranges
from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.model.ridge import folds
from cassubts.model.settings import Count, Settings
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import Labels, View
from cassubts.pipeline.stages.runner import Progress
from cassubts.pipeline.task.protocol import SIDE_COLUMNS

_FOLDS = 5
_ENOUGH_HELD_OUT = 5000  # once so many cascades have been held out, the other folds are skipped
_CUTS = (0.85, 0.7, 0.5)  # shares of the window
_MOST_FOR_CUTS = 10_000  # training cascades
_LEAST_NETWORK_WEIGHT = 0.05  # below this, CasSubTS is not worth the time that it adds to a forecast
_AT_ONCE = 16_384


@dataclass(frozen=True)
class EnsembleSettings(Settings):
    """Each switch turns off one part, to show what it gains."""

    history: bool = True
    """Learn from who took part."""
    curve: bool = True
    """Learn the growth up to several moments, and not just up to the horizon."""
    cuts: bool = True
    """Show the trees each training cascade at earlier moments too."""
    process: bool = True
    network: bool = True
    epochs: Count = 60
    """The most that CasSubTS runs."""
    most_cascades: Annotated[int, msgspec.Meta(ge=10, le=10**9)] = 100_000
    """Of a larger training split, the latest are used."""


class Ensemble(Model):
    """docs/ensemble.md describes each part and what it gains."""

    defaults = EnsembleSettings()
    settings: EnsembleSettings
    gives_ranges = True

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        settings, seed, available = self.settings, fitting.seed, len(labels.train)
        used = np.union1d(labels.train[-settings.most_cascades :], labels.val[: settings.most_cascades])
        view, labels = view.take(used), labels.take(used)
        train, val = labels.train, labels.val
        fitting.progress("Making features", 0.0)
        self.reader, inputs = Reader.fit(view.take(train), settings.history, self._cuts(len(train)))
        marks = marks_of(self.protocol, MARKS if settings.curve else 1)
        curve = self.log(labels.growth_by(marks))
        networks = Networks(self, view, val, curve) if settings.network else None
        parts = self._folds(len(train), seed)

        def fit_members(chosen: Array, number: int) -> Members:
            report = _reporter(fitting, number, len(parts) + 1)
            report("Trees", 0.0)
            some, wanted = inputs.take(chosen), curve[train[chosen]]
            boosting = Boosting.fit(some, wanted, seed)
            report("Gaussian process", 0.0)
            process = fit_process(some, wanted[:, -1], seed) if settings.process else None
            network = networks.fit(train[chosen], Fitting(seed + number, report)) if networks else None
            return Members(boosting, process, network)

        cast = [
            fit_members(kept, number).vote(inputs.take(held), view.take(train[held]))
            for number, (kept, held) in enumerate(parts)
        ]
        held = np.concatenate([held for _, held in parts])
        votes, wanted = {name: np.concatenate([each[name] for each in cast]) for name in cast[0]}, curve[train[held]]
        blend = fit_blend(votes, wanted)
        if networks and blend.weights["network"][-1] < _LEAST_NETWORK_WEIGHT:
            networks, blend = None, fit_blend({name: votes[name] for name in votes if name != "network"}, wanted)
        self.members = fit_members(np.arange(len(train)), len(parts))
        self.fitted = {"reader": self.reader.state(), "members": self.members.state(), "blend": blend._asdict()}

        val_inputs = self.reader.read(view.take(val))
        predicted = np.vstack([rising(blend(votes)), self.at_marks(val_inputs, view.take(val))])
        ranges = fit_ranges(predicted, np.vstack([inputs.x[held], val_inputs.x]), np.vstack([wanted, curve[val]]), seed)
        self.fitted |= {"marks": marks, "ranges": ranges._asdict()}
        self.facts = {"capped": available - len(train), **_facts(blend, votes, wanted)}

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        ranges, marks, window = Ranges(**self.fitted["ranges"]), self.fitted["marks"], self.protocol.window
        parts = []
        for some in map(view.take, np.array_split(np.arange(len(view)), 1 + len(view) // _AT_ONCE)):
            inputs = self.reader.read(some)
            parts.append([predicted := self.at_marks(inputs, some), ranges.widths(predicted, inputs)])
        predicted, widths = np.concatenate(parts, 1)

        def quantile(level: float) -> Array:
            curve = rising(predicted + ranges.offset(level) * widths)
            if level >= 0.5:
                return between_marks(curve, marks, window, horizons, curve[:, 0] - predicted[:, 0])
            low = between_marks(curve, marks, window, horizons)
            whole = np.log2(np.floor(np.exp2(low) + 1e-9))  # just after the window, a fraction would shut out a true 0
            whole *= 1 - 1e-15  # so that no rounding lifts the count above the whole number
            return np.where(np.less(horizons, self.protocol.horizon), whole, low)

        mean = between_marks(predicted, marks, window, horizons)
        return Forecast(mean, lambda levels: np.stack([quantile(level) for level in levels], -1))

    def at_marks(self, inputs: Inputs, view: View) -> Array:
        """Return the log growth up to each mark. Past the training range, it follows recent size in proportion."""
        blended = Blend(**self.fitted["blend"])(self.members.vote(inputs, view))
        return rising(blended + inputs.beyond[:, 1:])

    @property
    def needs(self) -> Sequence[str]:
        inputs = self.fitted["reader"]["features"]["inputs"]
        return [table for table, start in SIDE_COLUMNS.items() if any(name.startswith(start) for name in inputs)]

    def restore(self, fitted: dict[str, Any]) -> Self:
        self.reader, self.members = Reader.from_state(fitted["reader"]), Members.from_state(fitted["members"], self)
        return super().restore(fitted)

    def _cuts(self, cascades: int) -> list[int]:
        wanted = _CUTS if self.settings.cuts and cascades <= _MOST_FOR_CUTS else ()
        return sorted({int(share * self.protocol.window) for share in wanted} - {0}, reverse=True)

    def _folds(self, cascades: int, seed: int) -> list[tuple[Array, Array]]:
        """Hold cascades out as the split does: at random, or by post time with the latest first."""
        by_time = self.protocol.split == "time"
        order = np.arange(cascades)[::-1] if by_time else np.random.default_rng(seed).permutation(cascades)
        return list(folds(order, _FOLDS))[: -(-_ENOUGH_HELD_OUT * _FOLDS // cascades)]


def _reporter(fitting: Fitting, number: int, fits: int) -> Progress:
    return lambda what, share: fitting.progress(f"Fit {number + 1} of {fits}: {what}", (number + (share or 0)) / fits)


def _facts(blend: Blend, votes: Votes, curve: Array) -> dict[str, dict[str, float]]:
    """Each member's weight and out-of-fold MSLE at the horizon."""
    alone = {name: vote for name, vote in votes.items() if name != "users"} | {"blend": blend(votes)}
    if "users" in votes:
        alone["process"] = votes["process"] + votes["users"]
    return {
        "weights": {name: float(weight[-1]) for name, weight in blend.weights.items()},
        "out_of_fold_msle": {name: float(np.mean((each[:, -1] - curve[:, -1]) ** 2)) for name, each in alone.items()},
    }
