"""The training loop for one network.

Importing this loads torch, so estimators import it only when they fit.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from gridrun.arrays import Floats, Indices
from gridrun.learners.dense import EarlyStopping, Schedule
from gridrun.learners.torch_adam import Adam
from gridrun.learners.torch_device import to_device
from gridrun.learners.torch_layers import Stack

# From row numbers and the output for them: a new tensor of errors, and how many of them count.
Target = Callable[[Tensor, Tensor], tuple[Tensor, Tensor | int]]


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
    With the latter, training stops early and each layer goes back to its best `state`. Returns
    how many epochs were run.
    """
    training, validation = rows
    for X, encoder in branches:
        encoder.sleep_as_encoder(X, schedule.learning_rate)
    layers = [*(layer for _, encoder in branches for layer in encoder.parts), *head.parts]
    parameters = [part for layer in layers for part in layer.parameters]
    gradients = [part for layer in layers for part in layer.gradients]
    state = [part for layer in layers for part in layer.state]
    adam, stopping = Adam(parameters, schedule.learning_rate), EarlyStopping(schedule)

    def forward(batch: Tensor) -> tuple[list[list[Tensor]], list[Tensor]]:
        encoded = [encoder.forward(X.index_select(0, batch)) for X, encoder in branches]
        return encoded, head.forward(torch.cat([values[-1] for values in encoded], dim=1))

    def step(batch: Tensor) -> None:
        encoded, of_head = forward(batch)
        errors, count = target(batch, of_head[-1])
        slope = head.learn(of_head, errors.mul_(2 / count), to_input=True)
        slopes = slope.split([values[-1].shape[1] for values in encoded], dim=1)
        for (_, encoder), values, part in zip(branches, encoded, slopes, strict=True):
            encoder.learn(values, part, to_input=False)
        adam.step(gradients)

    best = state if validation is None else [part.clone() for part in state]
    for _ in range(schedule.max_epochs):
        for batch in to_device(rng.permutation(training), head.device).split(schedule.batch_size):
            step(batch)
        if validation is None:
            continue
        held = to_device(validation, head.device)
        errors, count = target(held, forward(held)[1][-1])
        if stopping.improved((errors.square_().sum() / count).item()):
            _copy(state, best)
        if stopping.finished:
            _copy(best, state)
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
    """Train the pair to reproduce `X`, and return how many epochs were run. Keep the encoder."""
    inputs = to_device(X, decoder.device)
    decoder.sleep_as_decoder(schedule.learning_rate)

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
