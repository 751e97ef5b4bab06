"""One network that is about to be trained: its data, its settings and all its random draws."""

import math
from dataclasses import dataclass

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.learners.dense import (
    EarlyStopping,
    Initialiser,
    Layer,
    Scaling,
    Schedule,
    apply_layers,
    hold_out,
    initial_layers,
    suits_gpu,
)

INITIALISERS: dict[str, Initialiser] = {"tanh": "glorot_uniform", "elu": "he_normal"}
# Five folds with two dropout rates. The real number must not choose a network's device, or its
# result would depend on its batch mates.
USUAL_BATCH_MATES = 10


class Examples:
    """Fitting lines as a network sees them."""

    def __init__(self, X: Floats, y: Floats, standardise: bool) -> None:
        self.inputs = Scaling.of(X) if standardise else Scaling()
        self.response = Scaling.of(y) if standardise else Scaling()
        self.X = self.inputs.apply(X).astype(np.float32, order="C")
        self.y = self.response.apply(y).astype(np.float32)


@dataclass(frozen=True)
class Recipe:
    """The settings that networks must share to be trained in one batch."""

    # Of the input, the hidden layers and the output.
    widths: tuple[int, ...]
    activation: str
    penalty: float
    stop_on_penalty: bool
    schedule: Schedule

    @property
    def uses_gpu(self) -> bool:
        return suits_gpu(self.widths, USUAL_BATCH_MATES * self.schedule.batch_size)


@dataclass(frozen=True)
class Network:
    """A trained network, without the lines that it learned from."""

    layers: list[Layer]
    activation: str
    inputs: Scaling
    response: Scaling

    def predict(self, X: Floats) -> Floats:
        outputs = apply_layers(self.layers, self.inputs.apply(X), self.activation)
        return self.response.undo(outputs[:, 0])


class Plan:
    """A network with a generator of its own, so that its batch mates cannot affect it.

    Attributes
    ----------
    layers : list of Layer
        The starting weights, which training replaces with the best.
    masks : list of ndarray of shape (n_units, n_training)
        For each hidden layer, a dropout mask for each place in an epoch. They are drawn once:
        shuffling the rows deals them out afresh.
    seconds : float
        Its share of the time that its batch has trained for.
    """

    def __init__(
        self,
        examples: Examples,
        recipe: Recipe,
        dropout: float,
        validation_fraction: float,
        initial_bias: float,
        seed: int | None,
    ) -> None:
        self.examples, self.recipe = examples, recipe
        self.rng = rng = np.random.default_rng(seed)
        self.training, self.validation = hold_out(rng, len(examples.y), validation_fraction)
        self.layers = initial_layers(
            rng, recipe.widths, INITIALISERS[recipe.activation], initial_bias
        )
        self.masks = [
            (rng.random((width, len(self.training)), dtype=np.float32) >= dropout)
            * np.float32(1 / (1 - dropout))
            for width in recipe.widths[1:-1]
        ]
        self.steps_per_epoch = math.ceil(len(self.training) / recipe.schedule.batch_size)
        self.stopping = EarlyStopping(recipe.schedule)
        self.seconds = 0.0

    def shuffled(self) -> Indices:
        """The training rows in the next epoch's order."""
        return self.rng.permutation(self.training)

    def network(self) -> Network:
        scalings = self.examples.inputs, self.examples.response
        return Network(self.layers, self.recipe.activation, *scalings)
