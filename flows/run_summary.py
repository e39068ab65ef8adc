"""What a training did, in words."""

from cassubts.flows.text_table import aligned
from cassubts.model.evaluate.metrics import SCORES
from cassubts.model.run import Run


def run_summary(run: Run) -> str:
    metrics, facts = run.metrics, run.metrics["facts"]

    def scores(of: dict[str, float | None]) -> list[str]:
        return ["-" if of[key] is None else f"{of[key]:z.3f}" for key in SCORES]

    test, epochs = metrics["test"], ""
    if "best_epoch" in facts:
        epochs = f", and kept epoch {facts['best_epoch']} of {facts['epochs']}"
    table = [
        ["", "cascades", *SCORES.values()],
        *([name, f"{metrics[name]['cascades']:,}", *scores(metrics[name])] for name in ("train", "val", "test")),
        ["test, training mean", "", *scores(test["training_mean"])],
    ]
    lines = [
        f"{run.name} on {run.protocol}",
        f"{'Interrupted after' if metrics['interrupted'] else 'Trained in'} {metrics['seconds']:.1f} s{epochs}. "
        f"The log scale is {metrics['target']}.",
        *aligned(table),
    ]
    if test.get("coverage") is not None:
        lines.append(
            f"The {metrics['level']:.0%} ranges hold {test['coverage']:.1%} of test cascades, "
            f"and are {test['width_log']:.2f} wide on the log scale."
        )
    if facts.get("capped"):
        lines.append(f"The model's cap on size touched {facts['capped']:,} cascades.")
    return "\n".join([*lines, f"The run is in {run.path}"])
