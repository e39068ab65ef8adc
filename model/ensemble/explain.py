"""What moved a forecast: the features are revealed a group at a time, and each group gets the change that it makes.

A group that is still hidden takes the values that a linear model expects from those revealed. So "recent pace" is
the pace for a cascade of that age and size, and the changes add up to the distance from a usual cascade of that age.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from cassubts.pipeline.ragged import Array

_WORDS = {
    "age": "age",
    "size": "size so far",
    "dynamics.observed": "size so far",
    "context": "time and context",
    "pace": "recent pace",
    "dynamics": "recent pace",
    "replies": "shape of the spread",
    "repost": "shape of the spread",
    "platform": "activity elsewhere",
    "following": "poster's followers",
    "content": "content of the post",
    "poster": "poster's history",
    "references": "its references",
    "users": "participants' history",
}
_FOR_PAPERS = {
    "size": "citations so far",
    "poster": "its references",
    "users": "its citers",
}


class Explainer(NamedTuple):
    groups: dict[str, int]
    """How many features are revealed once each group is."""
    order: Array
    mean: Array
    factor: Array
    """The Cholesky factor of the covariance of the features in that order."""

    @classmethod
    def fit(cls, names: tuple[str, ...], x: Array, papers: bool) -> Self:
        words = _WORDS | (_FOR_PAPERS | {"dynamics.observed": _FOR_PAPERS["size"]} if papers else {})
        phrases = list(dict.fromkeys(words.values()))
        group = np.array([phrases.index(words.get(name) or words[name.partition(".")[0]]) for name in names])
        order = np.argsort(group, kind="stable")
        sample = x[:: 1 + len(x) // 20_000, order].astype(np.float64)
        factor = np.linalg.cholesky(np.cov(sample.T, bias=True) + 0.01 * np.eye(len(order)))
        groups = {phrases[each]: int((group <= each).sum()) for each in np.unique(group)}
        return cls(groups, order, sample.mean(0), factor)

    def moves(self, x: Array, forecast: Callable[[Array], Array]) -> dict[str, Array]:
        """Return how far each group but the age moved `forecast`, a function of the features."""
        news = (x[:, self.order] - self.mean) @ np.linalg.inv(self.factor).T

        def knowing(count: int) -> Array:
            expected = self.mean + news[:, :count] @ self.factor[:, :count].T
            return forecast(expected[:, np.argsort(self.order)].astype(np.float32))

        groups = {"age": 0} | self.groups
        return dict(zip(list(groups)[1:], np.diff([knowing(count) for count in groups.values()], axis=0), strict=True))
