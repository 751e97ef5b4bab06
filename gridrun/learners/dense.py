"""The parts of a fully connected network that need no torch.

Weights start and end as NumPy arrays. So every random draw comes from a NumPy generator and is
the same on any device, and a fitted model predicts, and pickles, without torch.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from gridrun.arrays import Floats, Indices, Singles
from gridrun.errors import CannotExist
from gridrun.reducers.base import centre

Initialiser = Literal["glorot_uniform", "he_normal", "he_uniform"]
ProperShare = Annotated[float, Field(gt=0, lt=1)]

# The multiplications in one step's forward pass from which a GPU is used. Such a step takes a CPU
# thread a few milliseconds, several times what launching its kernels takes (benchmarks/gpu.py).
GPU_FROM = 100_000_000

ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "elu": lambda z: np.maximum(z, np.expm1(np.minimum(z, 0))),
    "relu": lambda z: np.maximum(z, 0),
}


class Layer(NamedTuple):
    """Weights of shape (n_outputs, n_inputs), and a bias for each output."""

    weights: Singles
    bias: Singles


def initial_layers(
    rng: np.random.Generator, widths: Sequence[int], scheme: Initialiser, bias: float = 0.0
) -> list[Layer]:
    """A layer between each pair of neighbours in `widths`, which starts with the input's."""
    layers = []
    for n_inputs, n_outputs in itertools.pairwise(widths):
        shape = (n_outputs, n_inputs)
        variance = 2 / (n_inputs + n_outputs if scheme == "glorot_uniform" else n_inputs)
        if scheme == "he_normal":
            weights = rng.standard_normal(shape, dtype=np.float32) * variance**0.5
        else:
            weights = (rng.random(shape, dtype=np.float32) - 0.5) * (12 * variance) ** 0.5
        layers.append(Layer(weights, np.full(n_outputs, bias, dtype=np.float32)))
    return layers


def suits_gpu(widths: Sequence[int], n_rows: int) -> bool:
    """Whether steps that take `n_rows` through layers of these widths belong on a GPU."""
    return n_rows * n_weights(widths) >= GPU_FROM


def n_weights(widths: Sequence[int]) -> int:
    return sum(a * b for a, b in itertools.pairwise(widths))


def autoencoder_widths(
    n_samples: int, n_features: int, hidden: Sequence[int], standardise: bool
) -> list[int]:
    """Of every layer, given the encoder's. `LineSpace` has no more inputs than lines."""
    widths = [min(n_samples, n_features) if standardise else n_features, *hidden]
    return widths + widths[-2::-1]


def autoencoder_memory(widths: Sequence[int], n_samples: int) -> int:
    """Bytes, as measured: weights with their gradients, moments and best copy, and the data."""
    data = 16 * n_samples * widths[0] + 24 * n_samples * min(n_samples, widths[0])
    return 22 * n_weights(widths) + data + 8 * n_samples * max(widths[1:-1])


def apply_layers(layers: Sequence[Layer], X: Floats, activation: str = "relu") -> Floats:
    """Pass the rows of `X` through the layers. The last layer is linear."""
    for weights, bias in layers[:-1]:
        X = ACTIVATIONS[activation](X @ weights.T + bias)
    return X @ layers[-1].weights.T + layers[-1].bias


def hold_out(rng: np.random.Generator, n_rows: int, fraction: float) -> tuple[Indices, Indices]:
    """Shuffle the rows, and part them into training and validation rows, at least one of each."""
    if n_rows < 2:
        raise CannotExist(f"A network needs 2 lines, to train and to validate, but has {n_rows}.")
    rows = rng.permutation(n_rows)
    n_training = min(max(int(n_rows * (1 - fraction)), 1), n_rows - 1)
    return rows[:n_training], rows[n_training:]


@dataclass(frozen=True)
class Scaling:
    """Centres each column, and divides all by one number that makes their mean variance 1.

    A scale for each column would lift the last principal components, which are noise, to the
    level of the first.
    """

    mean: Floats | float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, values: Floats) -> "Scaling":
        """Learn from one column of shape (n_rows,), or several of shape (n_rows, n_columns)."""
        mean, squares = centre(values.reshape(len(values), -1).copy())
        return cls(mean, float(np.sqrt(squares.mean() / len(values))))

    def apply(self, values: Floats) -> Floats:
        return (values - self.mean) / (self.scale or 1.0)

    def undo(self, values: Floats) -> Floats:
        return values * self.scale + self.mean


@dataclass(frozen=True)
class Schedule:
    """How Adam runs. It stops after `patience` epochs that fail to gain `min_gain` on the best."""

    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int = 0
    min_gain: float = 0.0


class EarlyStopping:
    """Follows one network's validation loss, as the Keras callback does."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.best_loss = np.inf
        self.epochs = self.best_epoch = 0

    def improved(self, loss: float) -> bool:
        """Record an epoch, and say whether its weights are the ones to keep."""
        self.epochs += 1
        if loss < self.best_loss - self.schedule.min_gain:
            self.best_loss, self.best_epoch = loss, self.epochs
        return self.best_epoch == self.epochs

    @property
    def finished(self) -> bool:
        stale = self.epochs - self.best_epoch
        return stale >= self.schedule.patience or self.epochs >= self.schedule.max_epochs
