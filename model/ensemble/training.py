"""Fitting the networks, all at once. Each leaves out a share of the cascades, on which their spread is then set.

Each feature passes a gate with a lasso penalty, so that a network with few cascades to learn from shuts most of them.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from cassubts.model.ensemble.network import COMPONENTS, Network, forward
from cassubts.model.interface import Fitting
from cassubts.model.ridge import fit_scale
from cassubts.model.target import to_log
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.protocol import Target

_NETWORKS = 5
_SMALL, _LARGE, _LARGE_FROM = (48, 256), (64, 512), 5000  # the width and the batch size, by the number of cascades
_STEPS = 200, 3000  # the least and the most
_LEARNING_RATE, _GATE_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.04, 1.0
_LASSO, _FEW = (2, 32), 500  # the least and the most, over the number of cascades; it rises steeply below `_FEW`
_EARLIER = 0.5  # the share of examples that end before the last mark
_DISCOUNT = 0.4  # each of the n queries of a cascade is drawn n**-0.4 times as often as a lone one
_STRETCHES = np.geomspace(1, 8, 61)
_MOST_FOR_STRETCH = 10_000  # queries


def fit_network(
    x: Array, spans: Array, growth: Array, cascade: Array, target: Target, epochs: int, fitting: Fitting
) -> Network:
    """Learn `growth`, [queries, marks] in counts. `cascade` numbers each query's cascade from 0."""
    rng, (queries, marks) = np.random.default_rng(fitting.seed), growth.shape
    parts = fit_scale(x, 0.02), fit_scale(spans.reshape(-1, spans.shape[-1]), 0.02)
    scale = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    features, ends = (
        _tensor((each - part["shift"]) * part["scale"]) for each, part in zip((x, spans), parts, strict=True)
    )
    logs = to_log(growth, target)
    labels = _tensor(np.stack([logs, to_log(growth - 0.5, target), to_log(growth + 0.5, target), growth > 0], -1))
    cascades = cascade[-1] + 1
    width, batch = _LARGE if cascades >= _LARGE_FROM else _SMALL
    lasso = min(_LASSO[0] * (1 + (_FEW / cascades) ** 3), _LASSO[1]) / cascades
    weights = _initial(len(scale["shift"]), width, logs[:, -1], rng)
    gates = torch.ones(_NETWORKS, len(scale["shift"]), 1, requires_grad=True)

    def gated() -> dict[str, Tensor]:
        return weights | {name: gates * weights[name] for name in ("first", "line")}

    def outputs(rows: Array, mark: Array) -> tuple[Tensor, ...]:
        flat = rows * marks + mark
        logits, centres, scales = forward(gated(), torch.cat([_take(features, rows), _take(ends, flat)], -1), torch)
        by_component = (each.transpose(1, 2).contiguous() for each in (logits, centres, scales, _take(labels, flat)))
        logits, centres, scales, wanted = by_component
        return logits.log_softmax(1), centres, scales, wanted

    held = [cascade % _NETWORKS == number % cascades for number in range(_NETWORKS)]
    steps = int(np.clip(epochs * max(cascades, queries / 4) / _SMALL[1], min(_STEPS[0], 10 * epochs), _STEPS[1]))
    discounted = np.bincount(cascade)[cascade] ** -_DISCOUNT
    chances = [discounted * (~out | out.all()) for out in held]
    drawn = np.stack([rng.choice(queries, (steps, batch), p=each / each.sum()) for each in chances], 1)
    drawn_marks = np.where(rng.random(drawn.shape) < _EARLIER, rng.integers(marks, size=drawn.shape), marks - 1)
    learned = {name: each for name, each in weights.items() if each.requires_grad}
    matrices, biases = ([each for name, each in learned.items() if ("bias" in name) == kind] for kind in (False, True))
    groups = [
        {"params": matrices, "peak": _LEARNING_RATE, "weight_decay": _WEIGHT_DECAY},
        {"params": biases, "peak": _LEARNING_RATE, "weight_decay": 0},
        {"params": [gates], "peak": _GATE_LEARNING_RATE, "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step, (rows, mark) in enumerate(zip(drawn, drawn_marks, strict=True)):
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min(20 * (step + 1) / steps, 1 - step / steps)
        shares, centres, scales, wanted = outputs(rows, mark)
        error = (shares.exp() * scales * softplus(centres / scales)).sum(1) - wanted[:, 0]
        optimizer.zero_grad()
        penalty = lasso * gates[:, : x.shape[1]].abs().sum() / _NETWORKS
        loss = _surprise(shares, centres, scales, wanted) + (error / weights["spread"]).square().mean()
        torch.autograd.backward(loss + penalty)
        optimizer.step()
        if step % 50 == 0:
            fitting.progress("Networks", step / steps)

    with torch.no_grad():
        rows = np.stack([rng.choice(np.flatnonzero(out), min(queries, _MOST_FOR_STRETCH)) for out in held])
        shares, centres, scales, wanted = outputs(rows, np.full(rows.shape, marks - 1))
        middle = (shares.exp() * centres).sum(1, keepdim=True)
        losses = [_surprise(shares, middle + each * (centres - middle), each * scales, wanted) for each in _STRETCHES]
    stretch = float(_STRETCHES[np.argmin(losses)])
    return Network(scale, {name: each.detach().double().numpy() for name, each in gated().items()}, stretch)


def _surprise(shares: Tensor, centres: Tensor, scales: Tensor, wanted: Tensor) -> Tensor:
    """Return the mean negative log chance of the true counts. Components are on axis 1, as log `shares`."""
    _, lower, upper, grew = wanted.split(1, 1)
    lower, upper = (lower - centres) / scales, (upper - centres) / scales
    inside = logsigmoid(-lower) + torch.log(1e-12 - torch.expm1(lower - upper))
    return -(shares + logsigmoid(upper) + grew * inside).logsumexp(1).mean()


def _initial(inputs: int, width: int, logs: Array, rng: np.random.Generator) -> dict[str, Tensor]:
    layers = {"first": (inputs, width, 0.5), "second": (width, width, 1), "last": (width, 3 * COMPONENTS, 0.1)}
    weights = {"line": np.zeros((_NETWORKS, inputs, 1))}
    for name, (before, after, gain) in layers.items():
        weights[name] = rng.normal(0, gain / np.sqrt(before), (_NETWORKS, before, after))
        weights[f"{name}_bias"] = np.zeros((_NETWORKS, 1, after))
    weights["last_bias"][..., COMPONENTS:] = np.append(np.linspace(-0.5, 0.5, COMPONENTS), [-1] * COMPONENTS)
    fixed = {"mean": _tensor(np.array([logs.mean()])), "spread": _tensor(np.array([max(logs.std(), 0.5)]))}
    return {name: _tensor(each).requires_grad_() for name, each in weights.items()} | fixed


def _take(table: Tensor, rows: Array) -> Tensor:
    """Return rows of the last axis, numbered over all the others."""
    return torch.nn.functional.embedding(torch.from_numpy(rows), table.flatten(0, -2))


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))
