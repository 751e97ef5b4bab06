"""The bottleneck of an autoencoder."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gridrun.arrays import Floats
from gridrun.errors import CannotExist
from gridrun.learners.dense import (
    ProperShare,
    Schedule,
    apply_layers,
    autoencoder_memory,
    autoencoder_widths,
    hold_out,
    initial_layers,
    suits_gpu,
)
from gridrun.options import Count, NonNegative, Positive, Seed
from gridrun.reducers.base import Needs, Reducer
from gridrun.reducers.line_space import MAX_SHARED_BYTES, shared_line_space
from gridrun.reducers.submatrix import Submatrix

if TYPE_CHECKING:
    import torch

# The options that differ from the defaults in the paper's recipe.
PAPER_RECIPE: dict[str, Any] = {"widths": "paper", "standardise": False}
AUTO_WIDTH = 256
USUAL_ROUNDS = 6


class Autoencoder(Reducer):
    """Encode each line as the `k` linear units in the middle of an autoencoder.

    The other layers use ReLU, and the decoder mirrors the encoder. The units have no order, so each
    k has its own fit. `Autoencoder(k, **PAPER_RECIPE)` is the recipe of Eckhart et al. 2024;
    benchmarks/networks.py compares the defaults with it.

    Parameters
    ----------
    widths : sequence of int, "auto" or "paper"
        The layers between the input and the middle. "auto" is one of 256 units, or of k if that is
        more. The paper's are a 5th and a 25th of the number of features.
    standardise : bool
        Work in `LineSpace`, with a linear output. Otherwise the features are used as they are and
        the output has a ReLU, as in the paper, which suits only features that are never negative.
    patience, min_gain
        Stop after `patience` epochs in which the validation error is not `min_gain` below its best,
        and go back to the best weights.
    validation_fraction : float
        The share of the fitting lines that is set aside to decide when to stop.
    """

    needs = Needs(k=True)
    gpu = True

    def __init__(
        self,
        k: Count | None = 10,
        widths: Sequence[Count] | Literal["auto", "paper"] = "auto",
        standardise: bool = True,
        learning_rate: Positive = 0.001,
        batch_size: Count = 64,
        max_epochs: Count = 100,
        patience: Count = 5,
        min_gain: NonNegative = 0.01,
        validation_fraction: ProperShare = 0.2,
        random_state: Seed = 0,
    ) -> None:
        self.k = k
        self.widths = widths
        self.standardise = standardise
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.min_gain = min_gain
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def _hidden_widths(self, n_features: int) -> list[int]:
        if self.widths == "auto":
            return [max(AUTO_WIDTH, self._width())]
        if isinstance(self.widths, str):
            return [math.ceil(n_features / 5), math.ceil(n_features / 25)]
        return list(self.widths)

    def uses_gpu(self, n_samples: int, n_features: int) -> bool:
        return suits_gpu(self._all_widths(n_samples, n_features), self.batch_size)

    def working_memory(self, n_samples: int, n_features: int) -> int:
        # A worker also keeps each round's components.
        components = 16 * USUAL_ROUNDS * n_samples * min(n_samples, n_features)
        kept = min(components, MAX_SHARED_BYTES) if self.standardise else 0
        return autoencoder_memory(self._all_widths(n_samples, n_features), n_samples) + kept

    def _all_widths(self, n_samples: int, n_features: int) -> list[int]:
        hidden = [*self._hidden_widths(n_features), self._width()]
        return autoencoder_widths(n_samples, n_features, hidden, self.standardise)

    def depth(self, n_samples: int, n_features: int) -> int:
        return min(self._width(), n_features)

    def _width(self) -> int:
        if self.k is None:
            raise CannotExist("k=all, but an autoencoder needs a number as its bottleneck's width.")
        return self.k

    def _fit(self, X: Submatrix, y: Floats) -> int:
        k = self._width()
        if k > X.shape[1]:
            return X.shape[1]  # Too few, which `fit` reports.
        from gridrun.learners.torch_device import training_device

        self.space_ = shared_line_space(X) if self.standardise else None
        with training_device(self.uses_gpu(*X.shape)) as device:
            self._train(self._inputs(X), [*self._hidden_widths(X.shape[1]), k], device)
        return k

    def _train(self, inputs: Floats, hidden: list[int], device: "torch.device") -> None:
        from gridrun.learners.torch_layers import Stack
        from gridrun.learners.torch_training import train_autoencoder

        rng = np.random.default_rng(self.random_state)
        rows = hold_out(rng, len(inputs), self.validation_fraction)
        widths = [inputs.shape[1], *hidden]
        encoder = Stack(initial_layers(rng, widths, "glorot_uniform"), device, rectified=False)
        decoder = Stack(
            initial_layers(rng, widths[::-1], "glorot_uniform"), device, not self.standardise
        )
        schedule = Schedule(
            self.learning_rate, self.batch_size, self.max_epochs, self.patience, self.min_gain
        )
        self.n_epochs_ = train_autoencoder(inputs, encoder, decoder, rows, schedule, rng)
        self.encoder_ = encoder.finish()

    def _inputs(self, X: Submatrix) -> Floats:
        return self.space_.transform(X) if self.space_ else X.take()

    def _transform(self, X: Submatrix, k: int) -> Floats:
        return apply_layers(self.encoder_, self._inputs(X))

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        return [f"latent_{number}" for number in range(1, self.n_features_out_ + 1)]
