"""The small fully connected network of Eckhart et al. 2024."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrun.arrays import Floats
from gridrun.learners.base import Fold, HeldOut, Learner, Scorer
from gridrun.learners.dense import ProperShare, Schedule
from gridrun.learners.network_plan import Examples, Plan, Recipe
from gridrun.learners.space import Params, Problem, Space
from gridrun.options import Count, NonNegative, Positive, Seed, check_options

# The options that differ from the defaults in the paper's recipe.
PAPER_RECIPE: Params = {
    "width": "k",
    "standardise": False,
    "learning_rate": 0.001,
    "penalty": 0.01,
    "stop_on_penalty": True,
    "batch_size": 128,
    "patience": 15,
    "min_gain": 0.0,
}


class NeuralNet(Learner):
    """Hidden layers with dropout and one linear output, trained with Adam and stopped early.

    The defaults take far fewer epochs than the paper's recipe, and predict better
    (benchmarks/networks.py). `NeuralNet(**PAPER_RECIPE)` is the paper's.

    Parameters
    ----------
    layers, activation, dropout
        The number of hidden layers, and what follows each.
    width : int or "k"
        The hidden widths fall evenly from this number to 1, both ends left out. "k" is the number
        of features.
    standardise : bool
        Centre the features and give them a mean variance of 1, and likewise the response. The
        features keep their relative scales, so they should share a unit.
    penalty : float
        This times the sum of the squared hidden-layer weights is added to the mean squared error.
    stop_on_penalty : bool
        Whether the validation loss includes the penalty, as in Keras. Training then goes on for as
        long as the weights shrink.
    patience, min_gain
        Stop after `patience` epochs in which the validation loss is not `min_gain` below its best,
        and go back to the best weights. With `standardise`, the response's variance is 1.
    validation_fraction : float
        The share of the fitting lines that is set aside to decide when to stop.
    """

    gpu = True

    def __init__(
        self,
        layers: Count = 1,
        activation: Literal["tanh", "elu"] = "elu",
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        width: Count | Literal["k"] = 32,
        standardise: bool = True,
        learning_rate: Positive = 0.01,
        penalty: NonNegative = 0.03,
        stop_on_penalty: bool = False,
        batch_size: Count = 64,
        max_epochs: Count = 4000,
        patience: Count = 5,
        min_gain: NonNegative = 0.001,
        validation_fraction: ProperShare = 0.2,
        initial_bias: float = 0.01,
        random_state: Seed = 0,
    ) -> None:
        self.layers = layers
        self.activation = activation
        self.dropout = dropout
        self.width = width
        self.standardise = standardise
        self.learning_rate = learning_rate
        self.penalty = penalty
        self.stop_on_penalty = stop_on_penalty
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.min_gain = min_gain
        self.validation_fraction = validation_fraction
        self.initial_bias = initial_bias
        self.random_state = random_state

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        return {"layers": (1, 2, 3), "activation": ("tanh", "elu"), "dropout": (0.1, 0.3)}

    def uses_gpu(self, n_samples: int, n_features: int) -> bool:
        return self._recipe(n_features).uses_gpu

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        # Fitted to the measured peaks of twelve candidates trained together.
        n, k, w = n_samples, n_features, n_features if self.width == "k" else self.width
        networks = n_folds * (4 * n * k + 45 * n * w + 85 * k * w + 55 * w * w)
        return super().working_memory(n_samples, n_features, n_folds) + networks

    def _recipe(self, n_features: int) -> Recipe:
        top = n_features if self.width == "k" else self.width
        hidden = np.linspace(top, 1, self.layers + 2)[1:-1].astype(int).tolist()
        schedule = Schedule(
            self.learning_rate, self.batch_size, self.max_epochs, self.patience, self.min_gain
        )
        return Recipe(
            (n_features, *hidden, 1), self.activation, self.penalty, self.stop_on_penalty, schedule
        )

    def plan(self, examples: Examples) -> Plan:
        """This network, ready to be trained on `examples`."""
        return Plan(
            examples,
            self._recipe(examples.X.shape[1]),
            self.dropout,
            self.validation_fraction,
            self.initial_bias,
            self.random_state,
        )

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        from gridrun.learners.network_batch import train_together

        check_options(self)
        inputs, response = validate_data(
            self, X, y, dtype=np.float64, ensure_min_samples=2, y_numeric=True
        )
        plan = self.plan(Examples(inputs, response.astype(np.float64), self.standardise))
        train_together([plan])
        self.network_, self.n_epochs_ = plan.network(), plan.stopping.epochs
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.network_.predict(validate_data(self, X, dtype=np.float64, reset=False))

    def scorer(self, folds: Sequence[Fold]) -> Scorer:
        return NetworkScorer(self, folds)


class NetworkScorer(Scorer):
    """Trains the networks of all folds and candidates together."""

    def predict(self, candidates: Sequence[Params], stage: int) -> list[HeldOut]:
        from gridrun.learners.network_batch import train_together

        @cache
        def examples(standardise: bool) -> list[Examples]:
            return [Examples(fold.X_fit, fold.y_fit, standardise) for fold in self.folds]

        models = [clone(self.learner).set_params(**candidate) for candidate in candidates]
        plans = [[model.plan(fold) for fold in examples(model.standardise)] for model in models]
        train_together([plan for of_folds in plans for plan in of_folds])
        return [self._held_out(of_folds) for of_folds in plans]

    def _held_out(self, plans: Sequence[Plan]) -> HeldOut:
        pairs = zip(plans, self.folds, strict=True)
        predictions = np.hstack([plan.network().predict(fold.X_held) for plan, fold in pairs])
        return HeldOut(predictions[None], seconds=sum(plan.seconds for plan in plans))
