"""Training in torch: Adam, and the loop for one network.

The backward pass is written out, because autograd cannot go through `product`. Importing this
loads torch, so estimators import it only when they fit.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from gridrun.arrays import Floats, Indices
from gridrun.learners.dense import EarlyStopping, Layer, Schedule
from gridrun.learners.torch_device import affine, product, to_device

# Keras's value; torch's is 1e-8.
ADAM_EPSILON = 1e-7
# Unused weights and their moments decay into denormal numbers, which many CPUs handle slowly.
# They are zeroed before they get there, as torch's own switch for this is global.
FLUSH_EVERY = 128
FLUSH_BELOW = 1e-24

# From row numbers and the output for them: a new tensor of errors, and how many of them count.
Target = Callable[[Tensor, Tensor], tuple[Tensor, Tensor | int]]


class Adam:
    """The kernel behind `torch.optim.Adam(fused=True)`, called directly.

    That class takes longer to prepare a step than a small network takes to make one, and its first
    use imports torch's compiler. `penalty` times the sum of squared parameters joins the loss.
    """

    def __init__(self, parameters: Sequence[Tensor], rate: float, penalty: float = 0.0) -> None:
        self.parameters = list(parameters)
        self.rate, self.penalty = rate, penalty
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = 0
        self.counter = parameters[0].new_zeros(())

    def step(self, gradients: Sequence[Tensor]) -> None:
        """Update the parameters in place. The gradients must be contiguous, as they are."""
        self.steps += 1
        counters = [self.counter.fill_(self.steps)] * len(self.parameters)
        torch._fused_adam_(
            self.parameters,
            list(gradients),
            self.means,
            self.squares,
            [],
            counters,
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=2 * self.penalty,
            eps=ADAM_EPSILON,
            amsgrad=False,
            maximize=False,
        )
        if self.steps % FLUSH_EVERY == 0 and self.counter.is_cpu:
            for values in self.parameters + self.means + self.squares:
                torch.hardshrink(values, FLUSH_BELOW, out=values)

    def keep(self, positions: Tensor) -> None:
        """Keep only these positions along the first axis of every parameter."""
        for tensors in (self.parameters, self.means, self.squares):
            tensors[:] = [tensor.index_select(0, positions) for tensor in tensors]


class Stack:
    """Trainable layers with ReLU between them, and after the last if `rectified`."""

    def __init__(self, layers: Sequence[Layer], device: torch.device, rectified: bool) -> None:
        self.weights = [to_device(layer.weights, device) for layer in layers]
        self.biases = [to_device(layer.bias, device) for layer in layers]
        self.parameters = self.weights + self.biases
        self.gradients = [torch.empty_like(parameter) for parameter in self.parameters]
        self.n_rectified = len(layers) if rectified else len(layers) - 1
        self.device = device

    def forward(self, X: Tensor) -> list[Tensor]:
        """`X`, then each layer's output."""
        values = [X]
        for depth, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            output = affine(values[-1], weights.T, bias)
            values.append(output.relu_() if depth < self.n_rectified else output)
        return values

    def backward(self, values: Sequence[Tensor], slope: Tensor, to_input: bool) -> Tensor:
        """Fill `gradients` from the loss's slope at the output of the pass that gave `values`.

        With `to_input`, the result is the slope at the input.
        """
        for depth in reversed(range(len(self.weights))):
            if depth < self.n_rectified:
                slope = torch.ops.aten.threshold_backward(slope, values[depth + 1], 0)
            product(slope.T, values[depth], out=self.gradients[depth])
            torch.sum(slope, 0, out=self.gradients[len(self.weights) + depth])
            if depth or to_input:
                slope = product(slope, self.weights[depth])
        return slope

    def layers(self) -> list[Layer]:
        pairs = zip(self.weights, self.biases, strict=True)
        return [Layer(weights.numpy(force=True), bias.numpy(force=True)) for weights, bias in pairs]


def train(
    branches: Sequence[tuple[Tensor, Stack]],
    head: Stack,
    target: Target,
    rows: tuple[Indices, Indices | None],
    schedule: Schedule,
    rng: np.random.Generator,
) -> int:
    """Lower the mean squared error of `head`, which reads the branches' joined outputs.

    A branch is an input table and its encoder. `rows` holds the training and the validation rows.
    With the latter, training stops early and the stacks end with their best weights. Returns how
    many epochs were run.
    """
    training, validation = rows
    stacks = [*(encoder for _, encoder in branches), head]
    parameters = [part for stack in stacks for part in stack.parameters]
    gradients = [part for stack in stacks for part in stack.gradients]
    adam, stopping = Adam(parameters, schedule.learning_rate), EarlyStopping(schedule)

    def forward(batch: Tensor) -> tuple[list[list[Tensor]], list[Tensor]]:
        encoded = [encoder.forward(X.index_select(0, batch)) for X, encoder in branches]
        return encoded, head.forward(torch.cat([values[-1] for values in encoded], dim=1))

    def step(batch: Tensor) -> None:
        encoded, of_head = forward(batch)
        errors, count = target(batch, of_head[-1])
        slope = head.backward(of_head, errors.mul_(2 / count), to_input=True)
        slopes = slope.split([values[-1].shape[1] for values in encoded], dim=1)
        for (_, encoder), values, part in zip(branches, encoded, slopes, strict=True):
            encoder.backward(values, part, to_input=False)
        adam.step(gradients)

    best = parameters if validation is None else [part.clone() for part in parameters]
    for _ in range(schedule.max_epochs):
        for batch in to_device(rng.permutation(training), head.device).split(schedule.batch_size):
            step(batch)
        if validation is None:
            continue
        held = to_device(validation, head.device)
        errors, count = target(held, forward(held)[1][-1])
        if stopping.improved((errors.square_().sum() / count).item()):
            _copy(parameters, best)
        if stopping.finished:
            _copy(best, parameters)
            return stopping.epochs
    return schedule.max_epochs


def train_autoencoder(
    X: Floats,
    encoder: Stack,
    decoder: Stack,
    rows: tuple[Indices, Indices | None],
    schedule: Schedule,
    rng: np.random.Generator,
) -> int:
    """Train the pair to reproduce `X`, and return how many epochs were run."""
    inputs = to_device(X, decoder.device)

    def target(rows: Tensor, output: Tensor) -> tuple[Tensor, int]:
        return output - inputs.index_select(0, rows), output.numel()

    return train([(inputs, encoder)], decoder, target, rows, schedule, rng)


def train_predictor(
    blocks: Sequence[Floats],
    Y: Floats,
    encoders: Sequence[Stack],
    head: Stack,
    rows: tuple[Indices, Indices],
    schedule: Schedule,
    rng: np.random.Generator,
) -> int:
    """Train an encoder for each block, and `head` on their joined outputs, to predict `Y`.

    The loss is the mean squared error of the responses that are not NaN, of which each of `rows`
    must have one. Returns how many epochs were run.
    """
    inputs = [to_device(block, head.device) for block in blocks]
    responses = to_device(np.nan_to_num(Y), head.device)
    measured = to_device(~np.isnan(Y), head.device)

    def target(rows: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
        counted = measured.index_select(0, rows)
        return (output - responses.index_select(0, rows)).mul_(counted), counted.sum()

    return train(list(zip(inputs, encoders, strict=True)), head, target, rows, schedule, rng)


def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
