"""Train the ensemble and its rivals on one shard folder, and score them on `test`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cassubts.model.ensemble.gaussian_process import fit_process
from cassubts.model.ensemble.history import fit_history
from cassubts.model.ensemble.model import Ensemble
from cassubts.model.run import train
from cassubts.model.target import targets, to_log
from cassubts.pipeline.shards import Shards

GROUPS = 10


def with_finished_history(model: Ensemble, shards: Shards) -> float:
    """Return the test MSLE when only training cascades past their horizon leave a history. All else stays as fitted.

    Test cascades go in groups by post time, each knowing what had finished when its first window closed.
    """
    protocol, members, growth = shards.protocol, model.members, targets(shards)
    posted, rows, test = shards.cascades["posted"].to_numpy(), shards.rows("train"), shards.rows("test")
    inputs, errors = model.reader.read(shards.view(rows)), []
    assert members.process
    starts = np.unique(np.searchsorted(posted[test], posted[test][:: len(test) // GROUPS + 1]))
    for group in np.split(test, starts[1:]):
        finished = posted[rows, None] + protocol.horizon <= posted[group[0]] + protocol.window
        incidence = {role: matrix.multiply(finished).tocsr() for role, matrix in inputs.incidence.items()}
        known = replace(inputs, incidence=incidence)
        boosting = replace(members.boosting, history=fit_history(known, growth[rows]))
        process = fit_process(known, growth[rows], 0, members.process.kernel)
        model.members = replace(members, boosting=boosting, process=process)
        errors.append(model.predict(shards.view(group), [protocol.horizon]).mean[:, 0] - growth[group])
    model.members = members
    return float(np.mean(np.concatenate(errors) ** 2))


def scores(folder: Path) -> dict[str, float]:
    shards = Shards(folder)
    with TemporaryDirectory() as out:
        runs = {name: train(shards, name, out=Path(out, name)) for name in ("cassubts", "xgboost", "ensemble")}
    ours = runs["ensemble"]
    assert isinstance(ours.model, Ensemble)
    tested, ranges = ours.predictions.filter(split="test"), ours.metrics["test"]
    actual, predicted = (to_log(tested[name].to_numpy(), shards.protocol.target) for name in ("growth", "predicted"))
    return {name: each.metrics["test"]["msle"] for name, each in runs.items()} | {
        "ensemble, finished history": with_finished_history(ours.model, shards),
        "coverage": ranges["coverage"],
        "width": ranges["width_log"],
        "fixed width": 2 * float(np.quantile(np.abs(predicted - actual), ranges["coverage"])),
    }
