"""Training in torch: the device, Adam, and the loop for one network.

Importing this loads torch, so estimators import it only when they fit.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from gridrun.learners.base import Floats
from gridrun.learners.dense import EarlyStopping, Layer, Schedule
from gridrun.reducers.submatrix import Indices

# Keras's value; torch's is 1e-8.
ADAM_EPSILON = 1e-7
# Unused weights and their moments decay into denormal numbers, which many CPUs handle slowly.
# They are zeroed before they get there, as torch's own switch for this is global.
FLUSH_EVERY = 128
FLUSH_BELOW = 1e-24


def to_device(array: NDArray[Any]) -> Tensor:
    """A copy on the GPU if torch sees one, else on the CPU. All but integers become float32."""
    dtype = np.int64 if array.dtype.kind == "i" else np.float32
    copy = torch.from_numpy(np.array(array, dtype=dtype, order="C"))
    return copy.cuda() if torch.cuda.is_available() else copy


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
        if self.steps % FLUSH_EVERY == 0:
            for values in self.parameters + self.means + self.squares:
                torch.hardshrink(values, FLUSH_BELOW, out=values)

    def keep(self, positions: Tensor) -> None:
        """Keep only these positions along the first axis of every parameter."""
        for tensors in (self.parameters, self.means, self.squares):
            tensors[:] = [tensor.index_select(0, positions) for tensor in tensors]


class Stack:
    """Trainable layers with ReLU between them, and after the last if `rectified`."""

    def __init__(self, layers: Sequence[Layer], rectified: bool) -> None:
        self.pairs = [[to_device(part).requires_grad_() for part in layer] for layer in layers]
        self.rectified = rectified

    def __call__(self, X: Tensor) -> Tensor:
        for number, (weights, bias) in enumerate(self.pairs, start=1):
            X = functional.linear(X, weights, bias)
            if self.rectified or number < len(self.pairs):
                X = X.relu_()
        return X

    def layers(self) -> list[Layer]:
        return [Layer(*(part.numpy(force=True) for part in pair)) for pair in self.pairs]


def train(
    stacks: Sequence[Stack],
    loss: Callable[[Tensor], Tensor],
    rows: tuple[Indices, Indices | None],
    schedule: Schedule,
    rng: np.random.Generator,
) -> int:
    """Lower `loss`, a function of row numbers, and return how many epochs were run.

    `rows` holds the training and the validation rows. With the latter, training stops early and
    the stacks end with their best weights.
    """
    training, validation = rows
    parameters = [part for stack in stacks for pair in stack.pairs for part in pair]
    # These share the parameters' memory, and autograd does not mind their being written to.
    values = [parameter.detach() for parameter in parameters]
    adam, stopping = Adam(values, schedule.learning_rate), EarlyStopping(schedule)
    best = values if validation is None else [value.clone() for value in values]
    for _ in range(schedule.max_epochs):
        for batch in to_device(rng.permutation(training)).split(schedule.batch_size):
            adam.step([part.contiguous() for part in torch.autograd.grad(loss(batch), parameters)])
        if validation is None:
            continue
        with torch.no_grad():
            if stopping.improved(loss(to_device(validation)).item()):
                _copy(values, best)
        if stopping.finished:
            _copy(best, values)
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
    inputs = to_device(X)

    def loss(batch: Tensor) -> Tensor:
        target = inputs.index_select(0, batch)
        return functional.mse_loss(decoder(encoder(target)), target)

    return train([encoder, decoder], loss, rows, schedule, rng)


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
    inputs = [to_device(block) for block in blocks]
    responses, measured = to_device(np.nan_to_num(Y)), to_device(~np.isnan(Y))

    def loss(batch: Tensor) -> Tensor:
        codes = [
            encoder(X.index_select(0, batch)) for encoder, X in zip(encoders, inputs, strict=True)
        ]
        errors = head(torch.cat(codes, dim=1)) - responses.index_select(0, batch)
        counted = measured.index_select(0, batch)
        return (errors.square() * counted).sum() / counted.sum()

    return train([*encoders, head], loss, rows, schedule, rng)


def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
