"""Trains many small networks of one shape as one batched model.

A small network's time goes into calling torch, not into arithmetic, so each call here serves every
network, and the backward pass is written out. Tensors are (network, unit, row), which keeps the
long axis last. Networks with fewer rows are padded with rows of zero weight.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gridrun.learners.dense import Layer
from gridrun.learners.network_plan import Plan, Recipe
from gridrun.learners.torch_adam import Adam
from gridrun.learners.torch_device import affine, product, to_device, training_device

# On a CPU, a step's inputs are held to this many numbers, so that they stay in the cache.
MAX_STEP_INPUTS = 1 << 20


def train_together(plans: Sequence[Plan]) -> None:
    """Train each plan until it stops, leaving its best weights in `layers`."""
    alike: dict[tuple[Recipe, int], list[Plan]] = {}
    for plan in plans:
        # Adam counts steps for the whole batch, so its networks must take as many in an epoch.
        alike.setdefault((plan.recipe, plan.steps_per_epoch), []).append(plan)
    for (recipe, _), group in alike.items():
        started = time.perf_counter()
        with training_device(recipe.uses_gpu) as device:
            fitting = MAX_STEP_INPUTS // (recipe.schedule.batch_size * recipe.widths[0])
            size = max(1, fitting) if device.type == "cpu" else len(group)
            for start in range(0, len(group), size):
                _Batch(group[start : start + size], device).train()
        per_epoch = (time.perf_counter() - started) / sum(p.stopping.epochs for p in group)
        for plan in group:
            plan.seconds = per_epoch * plan.stopping.epochs


@dataclass
class _Rows:
    """What stays the same about one training step from epoch to epoch."""

    span: slice
    # The slope of the loss for each unit of error: 2 / the rows in this step, or 0 for padding.
    slope: Tensor
    masks: list[Tensor]


class _Batch:
    """The networks that are still training."""

    def __init__(self, plans: list[Plan], device: torch.device) -> None:
        self.plans, self.recipe = plans, plans[0].recipe
        self.load = partial(to_device, device=device)
        self.minus_one = self.load(np.array(-1.0))
        self._load_examples(device)
        self._load_steps()
        by_depth = list(zip(*(plan.layers for plan in plans), strict=True))
        weights = [self.load(np.stack([layer.weights for layer in same])) for same in by_depth]
        biases = [self.load(np.stack([layer.bias[:, None] for layer in same])) for same in by_depth]
        rate = self.recipe.schedule.learning_rate
        self.penalised = Adam(weights[:-1], rate, self.recipe.penalty)
        self.free = Adam([weights[-1], *biases], rate)
        self._name_parameters()
        self.best = [tensor.clone() for tensor in self.weights + self.biases]

    def _load_examples(self, device: torch.device) -> None:
        """Put each distinct data set once into one table, from which every network picks rows."""
        distinct = list(dict.fromkeys(plan.examples for plan in self.plans))
        starts = np.cumsum([0] + [len(examples.y) for examples in distinct])
        self.starts = np.array([[starts[distinct.index(plan.examples)]] for plan in self.plans])
        tables = [examples.X for examples in distinct]
        # It is only read, so a lone table needs no copy.
        self.X = torch.from_numpy(np.concatenate(tables) if tables[1:] else tables[0]).to(device)
        self.y = self.load(np.concatenate([examples.y for examples in distinct]))
        self.n_training = max(len(plan.training) for plan in self.plans)
        held = [plan.validation for plan in self.plans]
        self.X_held, self.y_held = self._pick(self.load(_padded(held) + self.starts))
        shares = [np.full((1, len(rows)), 1 / len(rows)) for rows in held]
        self.held_share = self.load(_padded(shares))

    def _load_steps(self) -> None:
        present = _padded([np.ones((1, len(plan.training))) for plan in self.plans])
        masks = [_padded(same) for same in zip(*(plan.masks for plan in self.plans), strict=True)]
        size = self.recipe.schedule.batch_size
        self.steps = []
        for span in (slice(start, start + size) for start in range(0, self.n_training, size)):
            slope = 2 * present[..., span] / present[..., span].sum(axis=2, keepdims=True)
            self.steps.append(
                _Rows(span, self.load(slope), [self.load(m[..., span]) for m in masks])
            )

    def _name_parameters(self) -> None:
        output_weights, *self.biases = self.free.parameters
        self.weights = [*self.penalised.parameters, output_weights]
        # Kept between steps, as large new tensors cost page faults.
        self.of_weights = [torch.empty_like(weights) for weights in self.weights]

    def _pick(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and responses at `rows`, of shape (n_networks, n_rows)."""
        flat, (n_networks, n_rows) = rows.reshape(-1), rows.shape
        X = self.X.index_select(0, flat).view(n_networks, n_rows, -1)
        return X.mT, self.y.index_select(0, flat).view(n_networks, 1, n_rows)

    def train(self) -> None:
        while self.plans:
            shuffled = _padded([plan.shuffled() for plan in self.plans], self.n_training)
            order = self.load(shuffled + self.starts)
            for step in self.steps:
                self._step(*self._pick(order[:, step.span]), step)
            self._review()

    def _step(self, X: Tensor, y: Tensor, rows: _Rows) -> None:
        inputs, activations = [X], []
        for depth, mask in enumerate(rows.masks):
            activations.append(self._hidden(depth, inputs[-1]))
            inputs.append(activations[-1] * mask)
        delta = self._errors(inputs[-1], y).mul_(rows.slope)

        of_biases: list[Tensor] = []
        for depth in reversed(range(len(inputs))):
            product(delta, inputs[depth].mT, out=self.of_weights[depth])
            of_biases.insert(0, delta.sum(2, keepdim=True))
            if depth:
                delta = product(self.weights[depth].mT, delta).mul_(rows.masks[depth - 1])
                delta = self._through_activation(delta, activations[depth - 1])
        self.penalised.step(self.of_weights[:-1])
        self.free.step([self.of_weights[-1], *of_biases])

    def _hidden(self, depth: int, X: Tensor) -> Tensor:
        weights, bias = self.weights[depth], self.biases[depth]
        if self.recipe.activation == "elu":
            return torch.nn.functional.elu_(affine(weights, X, bias))
        # tanh(z) = 2 sigmoid(2z) - 1, and torch's sigmoid is several times faster on a CPU.
        sigmoid = affine(weights, X, bias, scale=2).sigmoid_()
        return torch.add(self.minus_one, sigmoid, alpha=2, out=sigmoid)

    def _through_activation(self, delta: Tensor, output: Tensor) -> Tensor:
        """Multiply by the slope: 1 + min(output, 0) for ELU, and 1 - output^2 for tanh."""
        if self.recipe.activation == "elu":
            return delta.addcmul_(delta, output.clamp_max_(0))
        return delta.addcmul_(delta, output.mul_(output), value=-1)

    def _errors(self, X: Tensor, y: Tensor) -> Tensor:
        return torch.baddbmm(self.biases[-1], self.weights[-1], X).sub_(y)

    def _validation_losses(self) -> list[float]:
        X = self.X_held
        for depth in range(len(self.weights) - 1):
            X = self._hidden(depth, X)
        losses = self._errors(X, self.y_held).square_().mul_(self.held_share).sum((1, 2))
        if self.recipe.stop_on_penalty:
            for weights in self.weights[:-1]:
                losses.add_(weights.square().sum((1, 2)), alpha=self.recipe.penalty)
        return losses.tolist()

    def _review(self) -> None:
        """Remember the weights of networks that improved, and let finished networks go."""
        losses = zip(self.plans, self._validation_losses(), strict=True)
        improved = np.flatnonzero([plan.stopping.improved(loss) for plan, loss in losses])
        if len(improved):
            positions = self.load(improved)
            for best, now in zip(self.best, self.weights + self.biases, strict=True):
                best.index_copy_(0, positions, now.index_select(0, positions))
        finished = np.array([plan.stopping.finished for plan in self.plans])
        if finished.any():
            for position in np.flatnonzero(finished):
                self.plans[position].layers = self._best_layers(int(position))
            self._keep(np.flatnonzero(~finished))

    def _best_layers(self, position: int) -> list[Layer]:
        parts = [tensor[position].numpy(force=True).copy() for tensor in self.best]
        weights, biases = parts[: len(self.weights)], parts[len(self.weights) :]
        return [Layer(matrix, bias[:, 0]) for matrix, bias in zip(weights, biases, strict=True)]

    def _keep(self, kept: np.ndarray) -> None:
        self.plans, self.starts = [self.plans[position] for position in kept], self.starts[kept]
        positions = self.load(kept)

        def cut(*tensors: Tensor) -> list[Tensor]:
            return [tensor.index_select(0, positions) for tensor in tensors]

        self.penalised.keep(positions)
        self.free.keep(positions)
        self._name_parameters()
        self.best = cut(*self.best)
        X_held, self.y_held, self.held_share = cut(self.X_held.mT, self.y_held, self.held_share)
        self.X_held = X_held.mT
        for step in self.steps:
            step.slope, *step.masks = cut(step.slope, *step.masks)


def _padded(arrays: Sequence[np.ndarray], length: int | None = None) -> np.ndarray:
    """Stack arrays that differ in their last axis, filling it up with zeros."""
    length = length or max(array.shape[-1] for array in arrays)
    stacked = np.zeros((len(arrays), *arrays[0].shape[:-1], length), dtype=arrays[0].dtype)
    for target, array in zip(stacked, arrays, strict=True):
        target[..., : array.shape[-1]] = array
    return stacked
