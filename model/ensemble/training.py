"""Fitting the networks, all at once. Each leaves out a share of the cascades, on which their spread is then set."""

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

_NETWORKS, _WIDTH, _BATCH = 5, 48, 256
_STEPS = 200, 2000  # the least and the most
_LEARNING_RATE, _WEIGHT_DECAY = 0.006, 1.0
_EARLIER = 0.5  # the share of examples that end before the last mark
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
    weights = _initial(len(scale["shift"]), logs[:, -1], rng)

    def outputs(rows: Array, mark: Array) -> tuple[Tensor, ...]:
        logits, centres, scales = forward(weights, torch.cat([features[rows], ends[rows, mark]], -1), torch)
        by_component = (each.transpose(1, 2).contiguous() for each in (logits, centres, scales, labels[rows, mark]))
        logits, centres, scales, wanted = by_component
        return logits.log_softmax(1), centres, scales, wanted

    held = [cascade % _NETWORKS == number % (cascade[-1] + 1) for number in range(_NETWORKS)]
    steps = int(np.clip(epochs * max(cascade[-1] + 1, queries / 4) / _BATCH, min(_STEPS[0], 10 * epochs), _STEPS[1]))
    drawn = np.stack([rng.choice(np.flatnonzero(~out | out.all()), (steps, _BATCH)) for out in held], 1)
    drawn_marks = np.where(rng.random(drawn.shape) < _EARLIER, rng.integers(marks, size=drawn.shape), marks - 1)
    learned = {name: each for name, each in weights.items() if each.requires_grad}
    groups = [
        {"params": [each], "weight_decay": _WEIGHT_DECAY * ("bias" not in name)} for name, each in learned.items()
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step, (rows, mark) in enumerate(zip(drawn, drawn_marks, strict=True)):
        for group in optimizer.param_groups:
            group["lr"] = _LEARNING_RATE * min(20 * (step + 1) / steps, 1 - step / steps)
        shares, centres, scales, wanted = outputs(rows, mark)
        error = (shares.exp() * scales * softplus(centres / scales)).sum(1) - wanted[:, 0]
        optimizer.zero_grad()
        torch.autograd.backward(
            _surprise(shares, centres, scales, wanted) + (error / weights["spread"]).square().mean()
        )
        optimizer.step()
        if step % 50 == 0:
            fitting.progress("Networks", step / steps)

    with torch.no_grad():
        rows = np.stack([rng.choice(np.flatnonzero(out), min(queries, _MOST_FOR_STRETCH)) for out in held])
        shares, centres, scales, wanted = outputs(rows, np.full(rows.shape, marks - 1))
        middle = (shares.exp() * centres).sum(1, keepdim=True)
        losses = [_surprise(shares, middle + each * (centres - middle), each * scales, wanted) for each in _STRETCHES]
    stretch = float(_STRETCHES[np.argmin(losses)])
    return Network(scale, {name: each.detach().double().numpy() for name, each in weights.items()}, stretch)


def _surprise(shares: Tensor, centres: Tensor, scales: Tensor, wanted: Tensor) -> Tensor:
    """Return the mean negative log chance of the true counts. Components are on axis 1, as log `shares`."""
    _, lower, upper, grew = wanted.split(1, 1)
    lower, upper = (lower - centres) / scales, (upper - centres) / scales
    inside = logsigmoid(-lower) + torch.log(1e-12 - torch.expm1(lower - upper))
    return -(shares + logsigmoid(upper) + grew * inside).logsumexp(1).mean()


def _initial(inputs: int, logs: Array, rng: np.random.Generator) -> dict[str, Tensor]:
    layers = {"first": (inputs, _WIDTH, 0.5), "second": (_WIDTH, _WIDTH, 1), "last": (_WIDTH, 3 * COMPONENTS, 0.1)}
    weights = {"line": np.zeros((_NETWORKS, inputs, 1))}
    for name, (before, after, gain) in layers.items():
        weights[name] = rng.normal(0, gain / np.sqrt(before), (_NETWORKS, before, after))
        weights[f"{name}_bias"] = np.zeros((_NETWORKS, 1, after))
    weights["last_bias"][..., COMPONENTS:] = np.append(np.linspace(-0.5, 0.5, COMPONENTS), [-1] * COMPONENTS)
    fixed = {"mean": _tensor(np.array([logs.mean()])), "spread": _tensor(np.array([max(logs.std(), 0.5)]))}
    return {name: _tensor(each).requires_grad_() for name, each in weights.items()} | fixed


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
