"""Print the test MSLE of scikit-learn's boosted trees on counts, times and fan-out in the window.

It takes the arguments of `labels`, and `--splits`, a CSV file of `cascade_id` and `split`.
"""

from collections import Counter

import numpy as np
import polars as pl
from sklearn.ensemble import GradientBoostingRegressor

from benchmarks.yardsticks.labels import Cascade, cohort, task_options

LATE = np.array([0.1, 0.25, 0.5, 0.66, 0.75, 0.9, 0.95])  # events are counted from these shares of the window on
PACE = np.array([0.1, 0.5, 0.9, 1])  # the times by which these shares of the events had come
TREES = {"n_estimators": 250, "learning_rate": 0.02, "subsample": 0.6, "max_features": 0.4, "min_samples_leaf": 10}


def describe(cascade: Cascade, window: int) -> np.ndarray:
    times, size = np.array(cascade.times), len(cascade.times)
    late = size - times.searchsorted(LATE * window)
    children = Counter(parent for parent, _ in cascade.edges)
    most, second = [*(count for _, count in children.most_common(2)), 0, 0][:2]
    counts = np.log2(1 + np.r_[size, late, most, second])
    shares = np.r_[late, most, len(children) + 2, len(cascade.edges)] / size
    pace = times[(PACE * (size - 1)).astype(int)] / window
    return np.r_[counts, shares, pace, len({user for _, user in cascade.edges}) / size, cascade.hour]


def main() -> None:
    parser = task_options(__doc__)
    parser.add_argument("--splits", required=True)
    task = parser.parse_args()
    splits, cascades = pl.read_csv(task.splits, infer_schema=False), list(cohort(task))

    def examples(split: str) -> tuple[np.ndarray, np.ndarray]:
        names = set(splits.filter(split=split)["cascade_id"])
        chosen = [each for each in cascades if each.name in names]
        return np.stack([describe(each, task.window) for each in chosen]), np.log2([each.growth + 1 for each in chosen])

    trees, (features, actual) = GradientBoostingRegressor(**TREES, random_state=0), examples("test")
    print(f"{np.square(trees.fit(*examples('train')).predict(features) - actual).mean():.4f}")


if __name__ == "__main__":
    main()
