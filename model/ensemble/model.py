"""The ensemble: read the queries, fit the members on growth as far as it was followed, and forecast a distribution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cassubts.model.defaults import EnsembleSettings
from cassubts.model.ensemble.boosting import Boosting
from cassubts.model.ensemble.curve import SHARES, between_marks, marks_of, rising
from cassubts.model.ensemble.drift import Drift
from cassubts.model.ensemble.explain import Explainer
from cassubts.model.ensemble.history import History
from cassubts.model.ensemble.inputs import AnyAgeReader, Inputs
from cassubts.model.ensemble.members import Members
from cassubts.model.ensemble.mixture import Mixture
from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.pipeline.ragged import Array, run_starts
from cassubts.pipeline.shards.view import Labels, View
from cassubts.pipeline.task.protocol import SIDE_COLUMNS

if TYPE_CHECKING:
    from cassubts.model.ensemble.window import WindowReader

_TREES_WEIGHT = np.log([700, 5000]), (0.55, 0.25)  # by the log number of cascades; the networks have the rest
_WEIGHTS_WITH_PROCESS = {"trees": 0.27, "network": 0.18, "process": 0.55}
_USERS_WEIGHT = 0.65  # the process's user effects are a correction, and not a forecast


class Ensemble(Model):
    """docs/ensemble.md describes each part and what it gains. Only fitting imports torch and xgboost."""

    defaults = EnsembleSettings()
    settings: EnsembleSettings
    gives_ranges = any_age = True

    reader: AnyAgeReader | WindowReader
    drift: Drift | None

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        """The queries of one cascade come together, and cascades by post time."""
        from cassubts.model.ensemble.training import fit_network

        settings, train = self.settings, labels.train
        cascade = np.cumsum(run_starts(view.rows[train])) - 1
        capped = max(int(cascade[-1]) + 1 - settings.most_cascades, 0)
        train, cascade, known = train[cascade >= capped], cascade[cascade >= capped] - capped, view.cascades
        view, labels = view.take(train), labels.take(train)
        growth = self.log(labels.growth)

        fitting.progress("Making features", None)
        process, self.drift = None, None
        if self.protocol.any_age:
            assert known is not None
            self.reader, inputs = AnyAgeReader.fit(view, History.fit(known) if settings.history else None)
            self.drift = Drift.fit(known) if settings.drift else None
        else:
            from cassubts.model.ensemble.gaussian_process import fit_process
            from cassubts.model.ensemble.window import WindowReader

            self.reader, inputs = WindowReader.fit(view, growth, settings.history, fitting.seed)
            if settings.process:
                fitting.progress("Gaussian process", None)
                process = fit_process(self.reader.for_process(inputs, view), growth, fitting.seed)

        fitting.progress("Trees", None)
        self.shares = SHARES if settings.curve else SHARES[-1:]
        marks = marks_of(inputs.ages, labels.followed, self.shares)
        spans, target = inputs.spans(marks, self.protocol.horizon), self.protocol.target
        trees = Boosting.fit(np.hstack([inputs.x, spans[:, -1]]), growth, cascade[-1] + 1, fitting.seed)
        network = fit_network(inputs.x, spans, labels.growth_by(marks), cascade, target, settings.epochs, fitting)

        of_trees = float(np.interp(np.log(cascade[-1] + 1), *_TREES_WEIGHT))
        usual = _WEIGHTS_WITH_PROCESS if process else {"trees": of_trees, "network": 1 - of_trees}
        usual = {name: weight for name, weight in usual.items() if settings.network or name != "network"}
        weights: dict[str, Any] = {name: weight / sum(usual.values()) for name, weight in usual.items()}
        weights |= {"users": _USERS_WEIGHT} if process and process.effects else {}
        self.members = Members(weights, trees, process, network, {})
        self.explainer: Explainer | None = Explainer.fit(inputs.names, inputs.x, self.protocol.of_papers)
        parts = {"reader": self.reader.state(), "members": self.members.state()}
        self.fitted = {**parts, "shares": self.shares, "explainer": self.explainer, "drift": self.drift}
        self.facts = {"capped": capped, "queries": len(view), "weights": weights, "stretch": network.stretch}

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        if review := self.drift and self.drift.review(view):
            reading, earlier = self.reader.read(view, review.view)
            seen = earlier.map(lambda inputs, part: (self._at_horizon(inputs, part)[:, None], inputs.x))
            slopes = review.slopes(*map(np.concatenate, zip(*seen, strict=True)))
            parts = reading.map(
                lambda inputs, part: self._forecast(inputs, part, horizons, slopes[review.renewal(part)])
            )
        else:
            parts = self.reader.read(view)[0].map(lambda inputs, part: self._forecast(inputs, part, horizons))
        return parts[0] if len(parts) == 1 else Forecast.concat(parts)

    def _at_horizon(self, inputs: Inputs, view: View, slopes: Array | None = None) -> Array:
        marks = np.full((len(view), 1), self.protocol.horizon)
        return self.members.distribution(inputs, view, marks, slopes).mean[:, 0]

    def _forecast(self, inputs: Inputs, view: View, horizons: Sequence[int], slopes: Array | None = None) -> Forecast:
        ages, horizon, explainer = inputs.ages, self.protocol.horizon, self.explainer
        marks = marks_of(ages, horizon, self.shares[-1:] if explainer and len(horizons) == 1 else self.shares)
        at_horizon = partial(self._at_horizon, view=view, slopes=slopes)
        if inputs.uncited:  # a citation never lowers a forecast
            inputs = inputs.where(at_horizon(inputs) >= at_horizon(inputs.uncited), inputs.uncited)
        distribution = self.members.distribution(inputs, view, marks, slopes)
        mean = rising(distribution.mean)

        def quantile(level: float) -> Array:
            curve = rising(distribution.quantile(level))
            if level >= 0.5:
                return between_marks(curve, marks, ages, horizons, np.maximum(curve[:, 0] - mean[:, 0], 0))
            low = between_marks(curve, marks, ages, horizons)
            whole = np.log2(np.floor(np.exp2(low) + 1e-9))  # just after the moment, a fraction would shut out a true 0
            whole *= 1 - 1e-15  # so that no rounding lifts the count above the whole number
            return np.where(np.less(horizons, horizon), whole, low)

        forecast = Forecast(
            between_marks(mean, marks, ages, horizons), lambda levels: np.stack([*map(quantile, levels)], -1)
        )
        if not (explainer and isinstance(distribution, Mixture)):
            return forecast
        return forecast._replace(
            above=lambda counts: distribution.above(counts[:, None])[:, -1],
            moves=lambda: explainer.moves(inputs.x, lambda x: at_horizon(replace(inputs, x=x))),
        )

    @property
    def needs(self) -> Sequence[str]:
        inputs = self.reader.features.inputs
        return [table for table, start in SIDE_COLUMNS.items() if any(name.startswith(start) for name in inputs)]

    def restore(self, fitted: dict[str, Any]) -> Self:
        if "blend" in fitted:
            from cassubts.model.ensemble.migration import migrate

            fitted = migrate(fitted, self.protocol)
        if self.protocol.any_age:
            self.reader = AnyAgeReader.from_state(fitted["reader"])
        else:
            from cassubts.model.ensemble.window import WindowReader

            self.reader = WindowReader.from_state(fitted["reader"])
        self.members, self.shares = Members.from_state(fitted["members"], self), fitted["shares"]
        self.explainer = fitted["explainer"] and Explainer(*fitted["explainer"])
        self.drift = Drift(*fitted["drift"]) if fitted.get("drift") else None
        return super().restore(fitted)
