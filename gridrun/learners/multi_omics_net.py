"""One network for every drug, on several kinds of features (Chiu et al. 2019)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrun.arrays import Floats, Indices
from gridrun.errors import CannotExist
from gridrun.learners.base import Learner, column_types, validate_screen
from gridrun.learners.dense import (
    Layer,
    ProperShare,
    Scaling,
    Schedule,
    apply_layers,
    autoencoder_memory,
    autoencoder_widths,
    hold_out,
    initial_layers,
    suits_gpu,
)
from gridrun.learners.space import Params, Problem, Space
from gridrun.options import Count, Positive, Seed, check_options
from gridrun.reducers.base import centre, descending
from gridrun.reducers.line_space import LineSpace
from gridrun.reducers.pca import ScaledPCA
from gridrun.reducers.submatrix import Submatrix

if TYPE_CHECKING:
    import torch

# The options that differ from the defaults in the paper's recipe.
PAPER_RECIPE: Params = {"widths": (1024, 256), "standardise": False}
# Two lines always correlate perfectly.
MIN_LINES_TO_CORRELATE = 3


@dataclass
class _Branch:
    """The way from one type's columns to its embedding: fixed steps, then any trained layers."""

    columns: Indices
    project: Callable[[Submatrix], Floats] = Submatrix.take
    scaling: Scaling = field(default_factory=Scaling)
    encoder: list[Layer] = field(default_factory=list)

    def select(self, X: Floats) -> Submatrix:
        return Submatrix.whole(X).narrowed(self.columns)

    def embed(self, X: Floats) -> Floats:
        inputs = self.scaling.apply(self.project(self.select(X)))
        return np.maximum(apply_layers(self.encoder, inputs), 0) if self.encoder else inputs


class MultiOmicsNet(Learner):
    """An encoder for each type of feature, then shared ReLU layers and an output for each drug.

    Lines without any response serve only the steps that need none. A drug without any is predicted
    as the mean of all responses. `MultiOmicsNet(**PAPER_RECIPE)` is the paper's recipe, with
    pre-training on the fitting lines; benchmarks/networks.py compares the defaults with it.

    Parameters
    ----------
    feature_types : sequence of str, optional
        Each column's type, such as "expression" or "mutation". By default all are of one type.
    encoder : {"autoencoder", "pca", "correlation"}
        An autoencoder's first half, which goes on learning with the rest of the network; principal
        components; or the features with the highest mean |r| over the drugs.
    embedding : int
        Each encoder's number of outputs. PCA and correlation give fewer when a type has no more.
    widths, head_widths : sequence of int
        The layers before the embedding in an autoencoder, and the layers after the encoders.
    standardise : bool
        Scale the inputs and each drug's response. Autoencoders then work in `LineSpace` and have a
        linear output, which makes their cost independent of the number of genes.
    pretraining_epochs, pretraining_batch_size : int
        For the autoencoders, which do not stop early.
    batch_size, max_epochs, patience, validation_fraction
        For the whole network, which stops early and goes back to its best weights.
    """

    gpu = True
    multi_drug = True
    shared_only = True
    supplied: ClassVar[tuple[str, ...]] = ("feature_types",)

    def __init__(
        self,
        feature_types: Sequence[str] | None = None,
        encoder: Literal["autoencoder", "pca", "correlation"] = "autoencoder",
        embedding: Count = 64,
        widths: Sequence[Count] = (256, 128),
        head_widths: Sequence[Count] = (128, 128, 128),
        standardise: bool = True,
        pretraining_epochs: Annotated[int, Field(ge=0)] = 100,
        pretraining_batch_size: Count = 64,
        learning_rate: Positive = 0.001,
        batch_size: Count = 16,
        max_epochs: Count = 50,
        patience: Count = 3,
        validation_fraction: ProperShare = 1 / 9,
        random_state: Seed = 0,
    ) -> None:
        self.feature_types = feature_types
        self.encoder = encoder
        self.embedding = embedding
        self.widths = widths
        self.head_widths = head_widths
        self.standardise = standardise
        self.pretraining_epochs = pretraining_epochs
        self.pretraining_batch_size = pretraining_batch_size
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        return {}

    def uses_gpu(self, n_samples: int, n_features: int) -> bool:
        if self.encoder != "autoencoder":
            return suits_gpu([self.embedding, *self.head_widths], self.batch_size)
        return suits_gpu(self._all_widths(n_samples, n_features), self.pretraining_batch_size)

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        one_round = super().working_memory(n_samples, n_features, 0)
        return one_round + autoencoder_memory(self._all_widths(n_samples, n_features), n_samples)

    def _all_widths(self, n_samples: int, n_features: int) -> list[int]:
        hidden = [*self.widths, self.embedding]
        return autoencoder_widths(n_samples, n_features, hidden, self.standardise)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from responses of shape (n_lines, n_drugs) or (n_lines,), NaN where unmeasured."""
        from gridrun.learners.torch_device import training_device

        check_options(self)
        features, Y = validate_screen(self, X, y)
        self.response_shape_ = Y.shape[1:]
        with training_device(self.uses_gpu(*features.shape)) as device:
            self._train(features, Y.reshape(len(Y), -1), device)
        return self

    def _train(self, features: Floats, Y: Floats, device: "torch.device") -> None:
        from gridrun.learners.torch_layers import Stack
        from gridrun.learners.torch_training import train_predictor

        rng = np.random.default_rng(self.random_state)
        rows = self._split(Y, rng)
        self.branches_, blocks = [], []
        for columns in self._columns_by_type(features):
            branch, block = self._prepare(features, columns, Y)
            if self.encoder == "autoencoder":
                branch.encoder = self._pretrain(block, rng, device)
            self.branches_.append(branch)
            blocks.append(block)

        pretrained = self.encoder == "autoencoder"
        n_codes = sum(self.embedding if pretrained else block.shape[1] for block in blocks)
        layers = initial_layers(rng, [n_codes, *self.head_widths, Y.shape[1]], "he_uniform")
        if self.standardise:
            # Start from each drug's mean, not from noise as large as the signal.
            layers[-1].weights[:] = 0
        head = Stack(layers, device, rectified=False)
        encoders = [Stack(branch.encoder, device, rectified=True) for branch in self.branches_]
        schedule = Schedule(self.learning_rate, self.batch_size, self.max_epochs, self.patience)
        self.offset_, self.scale_ = _response_scales(Y, rows[0], self.standardise)
        scaled = (Y - self.offset_) / np.where(self.scale_ > 0, self.scale_, 1)
        self.n_epochs_ = train_predictor(blocks, scaled, encoders, head, rows, schedule, rng)
        self.head_ = head.finish()
        for branch, encoder in zip(self.branches_, encoders, strict=True):
            branch.encoder = encoder.finish()

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        codes = np.hstack([branch.embed(features) for branch in self.branches_])
        predictions = apply_layers(self.head_, codes) * self.scale_ + self.offset_
        return predictions.reshape(len(features), *self.response_shape_)

    def _split(self, Y: Floats, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """Training and validation rows, among the lines that have a response."""
        measured = np.flatnonzero(~np.isnan(Y).all(axis=1))
        training, validation = hold_out(rng, len(measured), self.validation_fraction)
        return measured[training], measured[validation]

    def _columns_by_type(self, X: Floats) -> list[Indices]:
        """Each type's columns. A type in which nothing varies has nothing to encode."""
        varies, labels = (X[0] != X).any(axis=0), column_types(self.feature_types, X.shape[1])
        if not varies.any():
            raise CannotExist("No feature varies across the fitting lines.")
        return [np.flatnonzero(labels == name) for name in dict.fromkeys(labels[varies])]

    def _prepare(self, X: Floats, columns: Indices, Y: Floats) -> tuple[_Branch, Floats]:
        """Learn a type's fixed steps, and return them with what they make of the fitting lines."""
        branch = _Branch(columns)
        if self.encoder == "autoencoder" and self.standardise:
            space = LineSpace(branch.select(X))
            branch.project = space.transform
            return branch, space.transform(branch.select(X))
        if self.encoder == "pca":
            branch.project = partial(_leading, ScaledPCA().fit(branch.select(X)), self.embedding)
        elif self.encoder == "correlation":
            strength = mean_correlation(branch.select(X), Y)
            branch.columns = columns[descending(strength)[: self.embedding]]
        block = branch.project(branch.select(X))
        if self.standardise:
            branch.scaling = Scaling.of(block)
        return branch, branch.scaling.apply(block)

    def _pretrain(
        self, block: Floats, rng: np.random.Generator, device: "torch.device"
    ) -> list[Layer]:
        from gridrun.learners.torch_layers import Stack
        from gridrun.learners.torch_training import train_autoencoder

        widths = [block.shape[1], *self.widths, self.embedding]
        encoder = Stack(initial_layers(rng, widths, "he_uniform"), device, rectified=True)
        decoder = Stack(
            initial_layers(rng, widths[::-1], "he_uniform"), device, not self.standardise
        )
        schedule = Schedule(
            self.learning_rate, self.pretraining_batch_size, self.pretraining_epochs
        )
        train_autoencoder(block, encoder, decoder, (np.arange(len(block)), None), schedule, rng)
        return encoder.finish()


def mean_correlation(X: Submatrix, Y: Floats) -> Floats:
    """Each feature's mean |r| with the drugs, each drug on the lines where it was measured.

    An r that does not exist counts as 0.
    """
    counts = (~np.isnan(Y)).sum(axis=0)
    usable = counts >= MIN_LINES_TO_CORRELATE
    strength = np.zeros(X.shape[1])
    if not usable.any():
        return strength
    measured = (~np.isnan(Y[:, usable])).astype(np.float64)
    deviations = np.nan_to_num(Y[:, usable] - np.nanmean(Y[:, usable], axis=0))
    of_drugs = (deviations**2).sum(axis=0)
    for span, block in X.blocks():
        centre(block)
        uncentred = (block**2).T @ measured
        squares = uncentred - (block.T @ measured) ** 2 / counts[usable]
        # A feature that is constant on one drug's lines leaves only rounding error.
        exists = (squares > 1e-10 * uncentred) & (of_drugs > 0)
        spread = np.sqrt(np.where(exists, squares * of_drugs, np.inf))
        strength[span] = (np.abs(block.T @ deviations) / spread).mean(axis=1)
    return strength


def _leading(pca: ScaledPCA, count: int, X: Submatrix) -> Floats:
    return pca.transform(X)[:, :count]


def _response_scales(Y: Floats, training: Indices, standardise: bool) -> tuple[Floats, Floats]:
    """The offset and scale that turn each drug's output into its response.

    The output of a drug without a training response is never trained, so its scale is 0.
    """
    responses = np.ma.masked_invalid(Y)
    trained = responses[training].count(axis=0) > 0
    means = responses.mean(axis=0).filled(responses.mean())
    if not standardise:
        return np.where(trained, 0, means), trained.astype(np.float64)
    return means, responses.std(axis=0).filled(0) * trained
