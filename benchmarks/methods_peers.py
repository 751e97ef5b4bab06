"""What other software takes for a cell of methods.py.

A peer gets its matrices ready-made. It returns CPU seconds, or `Work` for peers.py to time. One
that would take long does a part of the job, which its docstring names, and is scaled to the whole.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unittest import mock

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import r_regression
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale
from torch import nn

from benchmarks.common import cpu_seconds
from benchmarks.peers import Work
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.search import PATH_POINTS
from gridrun.evaluation.study import Study
from gridrun.learners.base import Floats, Fold
from gridrun.learners.multi_omics_net import MultiOmicsNet
from gridrun.learners.space import Params
from gridrun.reducers.pasl_kernel import Queue
from gridrun.reducers.submatrix import Indices, Submatrix
from tests.reducers import literal

# R gets no more genes than this.
R_GENES = 17_700


@dataclass(frozen=True)
class Job:
    """A cell: the `rows` and `columns` of the round that a peer fits, and what gridrun tried."""

    study: Study
    key: TrialKey
    held: int
    rows: Indices
    columns: Indices
    tried: list[Params]

    @cached_property
    def X(self) -> Floats:
        return self.take(self.rows)

    @property
    def y(self) -> Floats:
        return self.study.panel.response(self.key.drug_id)[self.rows]

    @property
    def reducer(self) -> Any:
        return self.study.reducer(self.key)

    @property
    def n_folds(self) -> int:
        return self.study.splitter.folds

    def take(self, rows: Indices, most: int | None = None) -> Floats:
        return Submatrix(self.study.panel.matrix, rows, self.columns[:most]).take()

    def fold(self, most: int | None = None) -> Fold:
        """On the first `most` features."""
        held = self.study.split(self.key.drug_id, 0).held(self.held)
        return Fold(self.take(self.rows, most), self.y, self.take(held, most))

    def scale_from(self, most: int) -> float:
        return max(1, len(self.columns) / most)

    def values(self, name: str) -> list[Any]:
        return list(dict.fromkeys(params[name] for params in self.tried))

    def work(self, candidates: list[Params], n_fits: float, most: int = R_GENES) -> Work:
        """`candidates` stand for `n_fits` in each fold, and for the final fit."""
        times = (n_fits * self.n_folds + 1) / len(candidates)
        return Work(self.key.learner, candidates, times, self.fold(most))


Peer = Callable[[Job], float | Work]


def variance(job: Job) -> float:
    X = job.X
    return cpu_seconds(lambda: X.var(axis=0).argsort())


def correlation(job: Job) -> float:
    X, y = job.X, job.y
    return cpu_seconds(lambda: np.abs(r_regression(X, y)).argsort())


def enrichment(job: Job) -> float:
    """On 100 genes."""
    X = job.take(job.rows, 100)
    return cpu_seconds(lambda: literal.enrichment(X, job.y)) * job.scale_from(100)


def mrmr(job: Job) -> float:
    """The relevance of 1,000 genes, and 20 of the steps that order as many."""
    X, y = job.take(job.rows, 1000), job.y
    first, later = (cpu_seconds(lambda k=k: literal.mrmr(X, y, k)) for k in (1, 21))
    # On average, half of the candidates are left at a step.
    return first * job.scale_from(1000) + (later - first) / 20 * X.shape[1] / 2


def _components(X: Floats, others: Floats) -> tuple[Floats, Floats]:
    mean, deviation = X.mean(axis=0), X.std(axis=0) + 1e-12
    Z, held = (X - mean) / deviation, (others - mean) / deviation
    if Z.shape[1] < len(Z):
        axes = np.linalg.eigh(Z.T @ Z).eigenvectors
        return Z @ axes, held @ axes
    values, vectors = np.linalg.eigh(Z @ Z.T)
    lengths = np.sqrt(values.clip(1e-9))
    return vectors * lengths, held @ Z.T @ (vectors / lengths)


def pca(job: Job) -> float:
    """Through the smaller Gram matrix."""
    fold = job.fold()
    return cpu_seconds(lambda: _components(fold.X_fit, fold.X_held))


def sklearn_pca(job: Job) -> float:
    """500 components, of the fitting lines only."""
    X = job.X
    return cpu_seconds(lambda: PCA(500).fit_transform(scale(X)))


def pasl(job: Job) -> float:
    """The queue of every 20th set by size, once for each time that the method builds it."""
    reducer = job.reducer
    with mock.patch.object(Queue, "rebuild", autospec=True, side_effect=Queue.rebuild) as rebuild:
        reducer.fit(Submatrix(job.study.panel.matrix, job.rows, job.columns))
    sets = sorted(reducer.gene_sets.values(), key=len)[10::20]
    X = np.asfortranarray(literal.z_scores(job.take(job.rows, 1 + max(map(max, sets)))))
    once = cpu_seconds(lambda: literal.pasl_queue(X, sets, reducer.atoms, reducer.box_cox))
    return once * 20 * (1 + rebuild.call_count)


def _epoch_seconds(X: Floats, widths: Sequence[int], batch_size: int) -> float:
    """Of the usual torch loop, with fused Adam, for a network whose input is its target."""
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise([X.shape[1], *widths])]
    net = nn.Sequential(*itertools.chain(*layers), nn.Linear(widths[-1], X.shape[1]))
    adam, inputs = torch.optim.Adam(net.parameters(), fused=True), torch.tensor(X).float()

    def epoch() -> None:
        for batch in inputs[torch.randperm(len(X))].split(batch_size):
            adam.zero_grad()
            nn.functional.mse_loss(net(batch), batch).backward()
            adam.step()

    return cpu_seconds(epoch, repeats=3)


def _scores(job: Job) -> Floats:
    """Stands for the principal components, whose time is counted apart."""
    return np.random.default_rng(0).normal(size=(len(job.rows), min(job.X.shape)))


def autoencoder(job: Job) -> float:
    """The same recipe on NumPy's components: one epoch, times as many as gridrun trained for."""
    model = job.reducer.fit(Submatrix(job.study.panel.matrix, job.rows, job.columns))
    hidden = [len(layer.bias) for layer in model.encoder_]
    training = _scores(job)[: int(len(job.rows) * (1 - model.validation_fraction))]
    epoch = _epoch_seconds(training, hidden + hidden[-2::-1], model.batch_size)
    return pca(job) + model.n_epochs_ * epoch


def signatures(job: Job) -> float:
    matrix, rows, reducer = job.study.panel.matrix, job.rows, job.reducer
    known, members = reducer.columns, reducer.signatures.values()

    def score() -> None:
        matrix.take(known, axis=1)
        for columns in members:
            genes = matrix[:, columns]
            if np.corrcoef(genes[rows].T)[np.triu_indices(len(columns), 1)].mean() >= 0.1:
                literal.z_scores(genes, genes[rows]).mean(axis=1)

    return cpu_seconds(score)


def _half(job: Job) -> Fold:
    X = job.take(job.rows[::2], R_GENES)
    return Fold(X, job.y[::2], X[:2])


def stability(job: Job) -> Work:
    """One of the halves, on up to 17,700 genes."""
    times = job.reducer.halves * job.scale_from(R_GENES)
    return Work("elastic_net", [{"alpha": 1}], times, _half(job), penalties=job.reducer.alphas)


def sklearn_stability(job: Job) -> float:
    """One of the halves."""
    half, reducer = _half(job), job.reducer
    Z = scale(half.X_fit)
    fits = cpu_seconds(lambda: [Lasso(alpha).fit(Z, half.y_fit) for alpha in reducer.alphas])
    return fits * reducer.halves


def forest_importance(job: Job) -> Work:
    """The same `mtry` among up to 17,700 genes, without the importances."""
    mtry = math.isqrt(len(job.columns))
    return Work("random_forest", [{"mtry": mtry}], 1, job.fold(R_GENES))


def sklearn_forest(job: Job) -> float:
    """25 of the trees."""
    X, peer = job.X, RandomForestRegressor(25, max_features="sqrt", min_samples_split=6)
    return cpu_seconds(lambda: peer.fit(X, job.y)) * job.reducer.trees / 25


def elastic_net(job: Job) -> Work:
    """The same paths, on one fold and up to 17,700 genes."""
    alphas = [{"alpha": alpha} for alpha in job.values("alpha")]
    work = job.work(alphas, len(alphas))
    times = work.times * job.scale_from(R_GENES)
    return replace(work, times=times, penalties=job.values("lambda"))


def random_forest(job: Job) -> Work:
    """Every `mtry` tried, unpruned, from one fold and their mean. Time is linear in `mtry`."""
    tried = job.values("mtry")
    return job.work([{"mtry": round(np.mean(tried))}], len(tried))


def boosting(job: Job) -> Work:
    """The same sizes of tree, on one fold and up to 500 genes."""
    sizes = [{"splits": splits} for splits in job.values("splits")]
    work = job.work(sizes, len(sizes), most=500)
    return replace(work, times=work.times * job.scale_from(500))


def neural_net(job: Job) -> Work:
    """One network with two layers, on one fold."""
    return job.work([{"layers": 2}], len(job.tried), most=len(job.columns))


def multi_omics_net(job: Job) -> float:
    """Only the components and the pre-training, from one epoch on one fold."""
    model = MultiOmicsNet()
    widths = [*model.widths, model.embedding, *model.widths[::-1]]
    epoch = _epoch_seconds(_scores(job), widths, model.pretraining_batch_size)
    return (pca(job) + model.pretraining_epochs * epoch) * (job.n_folds + 1)


def _spectral(job: Job, gammas: Sequence[float | None]) -> float:
    fold, penalties = job.fold(), np.geomspace(0.01, 100, PATH_POINTS)

    def solve() -> None:
        X, y = fold.X_fit, fold.y_fit - fold.y_fit.mean()
        mean, deviation = X.mean(axis=0), X.std(axis=0) + 1e-12
        Z, held = (X - mean) / deviation, (fold.X_held - mean) / deviation
        primal = gammas == [None] and Z.shape[1] < len(Z)
        inner, cross, side = (Z.T @ Z, held, y @ Z) if primal else (Z @ Z.T, held @ Z.T, y)
        for gamma in gammas:
            kernel, rows = inner, cross
            if gamma:
                own, rate = inner.diagonal(), gamma / (2 * Z.shape[1])
                kernel = np.exp(rate * (2 * inner - own - own[:, None]))
                rows = np.exp(rate * (2 * cross - own - (held**2).sum(axis=1, keepdims=True)))
            values, vectors = np.linalg.eigh(kernel)
            rows @ (vectors @ (side @ vectors / np.add.outer(penalties, values)).T)

    return cpu_seconds(solve) * (job.n_folds + 1)


def ridge(job: Job) -> float:
    """One eigendecomposition for all penalties, on one fold."""
    return _spectral(job, [None])


def kernel_ridge(job: Job) -> float:
    """One eigendecomposition for each `gamma`, on one fold."""
    return _spectral(job, job.values("gamma"))


# A reducer that is not here only looks up columns, and nothing else does the ensemble's job.
PEERS: dict[str, tuple[str, Peer]] = {
    "variance": ("NumPy", variance),
    "correlation": ("sklearn", correlation),
    "enrichment": ("SciPy*", enrichment),
    "mrmr": ("NumPy*", mrmr),
    "pca": ("NumPy", pca),
    "pasl": ("NumPy*", pasl),
    "autoencoder": ("torch*", autoencoder),
    "targets_signatures": ("NumPy", signatures),
    "pathway_signatures": ("NumPy", signatures),
    "stability": ("glmnet*", stability),
    "forest_importance": ("ranger*", forest_importance),
    "elastic_net": ("glmnet*", elastic_net),
    "random_forest": ("ranger*", random_forest),
    "boosting": ("gbm*", boosting),
    "neural_net": ("torch*", neural_net),
    "multi_omics_net": ("torch*", multi_omics_net),
    "ridge": ("NumPy*", ridge),
    "kernel_ridge": ("NumPy*", kernel_ridge),
}
# What most people would use instead. These are timed at GDSC's size, on expression.
SKLEARN_PEERS: dict[str, Callable[[Job], float]] = {
    "pca": sklearn_pca,
    "stability": sklearn_stability,
    "forest_importance": sklearn_forest,
}
