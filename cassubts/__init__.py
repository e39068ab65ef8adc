"""Raw dumps in, cascade forecasts out. Each name is imported when it is first used, so `import cassubts` is quick."""

from importlib import import_module
from typing import Any

_HOMES = {
    "prepare": "pipeline.prepare",
    "Shards": "pipeline.shards",
    "train": "model.run",
    "Run": "model.run",
    "forecast": "flows.forecast",
    "score": "flows.score",
    "backtest": "model.evaluate.backtest",
    "Model": "model.interface",
    "GraphModel": "model.own.geometric",
    "Regressor": "model.own.regressor",
    "check_model": "flows.checks",
    "compare": "model.compare.comparison",
    "export": "flows.export",
    "study": "model.study.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"cassubts has no {name!r}: it has {', '.join(_HOMES)}.")
    return getattr(import_module(f"cassubts.{_HOMES[name]}"), name)
