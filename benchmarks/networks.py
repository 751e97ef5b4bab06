"""The torch methods on GDSC2, in CPU seconds on one core.

    python -m benchmarks.networks [batching] [seeds] [trials] [autoencoder] [multi_omics]

batching     The 5 folds x 12 networks of a trial, batched and one at a time in plain torch. The
             paper's recipe gets one drug and one seed, and its error varies much with the seed.
seeds        That recipe's error over many seeds. A batched run's networks share one seed, while
             each plain one draws its own, so the batched runs scatter more.
trials       A whole trial, the refit included, with the defaults and with the paper's recipe.
autoencoder  One fit for each recipe and k, scored by ridge regression for every large drug.
multi_omics  One fit to expression and mutations for each recipe, scored on every large drug.

An error is the MSE of held-out lines over that of the fitting lines' mean, averaged over drugs.
The paper's recipes take nearly all of the time, which is about 20 minutes.
"""

import copy
import itertools
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits
from torch import nn

from benchmarks.common import real_data, real_folds
from gridrun.data.loading import load_panel
from gridrun.data.spec import DataSpec
from gridrun.learners import multi_omics_net, neural_net
from gridrun.learners.base import Floats, Fold
from gridrun.learners.multi_omics_net import MultiOmicsNet
from gridrun.learners.neural_net import NeuralNet
from gridrun.learners.space import Params, Problem
from gridrun.reducers import autoencoder
from gridrun.reducers.autoencoder import Autoencoder
from gridrun.reducers.pca import ScaledPCA

# The defaults were chosen on other drugs.
CASES = (("1005", "correlation"), ("1006", "pca"), ("1032", "correlation"), ("1909", "pca"))
SPACE: Params = NeuralNet.default_space(Problem(n_features=1, response_sd=1, exhaustive=True))
GRID = [dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values())]
RECIPES: dict[str, Params] = {"default": {}, "paper": neural_net.PAPER_RECIPE}
LARGE_DRUG = 600
BATCHED_SEEDS, PLAIN_SEEDS = 30, 5


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def error(predicted: Floats, held: Floats, fitting: Floats) -> float:
    baseline = np.nanmean((np.nanmean(fitting, axis=0) - held) ** 2, axis=0)
    return float(np.mean(np.nanmean((predicted - held) ** 2, axis=0) / baseline))


def cv_errors(predictions: Sequence[Floats], folds: Sequence[tuple[Fold, Floats]]) -> Floats:
    held = np.hstack([y for _, y in folds])
    return np.array([error(row, held, folds[0][0].y_fit) for row in predictions])


def plain_layers(model: NeuralNet, k: int) -> nn.Sequential:
    top = k if model.width == "k" else model.width
    widths = [k, *np.linspace(top, 1, model.layers + 2)[1:].astype(int).tolist()]
    tanh, modules = model.activation == "tanh", list[nn.Module]()
    for n_inputs, n_outputs in itertools.pairwise(widths):
        linear = nn.Linear(n_inputs, n_outputs)
        (nn.init.xavier_uniform_ if tanh else nn.init.kaiming_normal_)(linear.weight)
        nn.init.constant_(linear.bias, model.initial_bias)
        modules += [linear, nn.Tanh() if tanh else nn.ELU(), nn.Dropout(model.dropout)]
    return nn.Sequential(*modules[:-2])


def plain_network(model: NeuralNet, fold: Fold) -> Floats:
    """The usual torch loop, with the model's settings and torch's own random draws."""
    centre, spread, offset, scale = 0.0, 1.0, 0.0, 1.0
    if model.standardise:
        centre, spread = fold.X_fit.mean(axis=0), np.sqrt(fold.X_fit.var(axis=0).mean())
        offset, scale = fold.y_fit.mean(), fold.y_fit.std()
    X, X_held = (torch.tensor((x - centre) / spread).float() for x in (fold.X_fit, fold.X_held))
    y = torch.tensor((fold.y_fit[:, None] - offset) / scale).float()
    net = plain_layers(model, X.shape[1])
    hidden = [layer.weight for layer in list(net)[:-1] if isinstance(layer, nn.Linear)]
    others = [part for part in net.parameters() if all(part is not weight for weight in hidden)]
    groups: list[Params] = [
        {"params": hidden, "weight_decay": 2 * model.penalty},
        {"params": others},
    ]
    adam = torch.optim.Adam(groups, lr=model.learning_rate, eps=1e-7)
    n_training = int(len(y) * (1 - model.validation_fraction))
    training, validation = torch.randperm(len(y)).tensor_split([n_training])
    best, waited = np.inf, 0
    for _ in range(model.max_epochs):
        net.train()
        for rows in training[torch.randperm(n_training)].split(model.batch_size):
            adam.zero_grad()
            nn.functional.mse_loss(net(X[rows]), y[rows]).backward()
            adam.step()
        with torch.no_grad():
            loss = nn.functional.mse_loss(net.eval()(X[validation]), y[validation]).item()
            if model.stop_on_penalty:
                loss += model.penalty * sum(weight.square().sum().item() for weight in hidden)
        waited += 1
        if loss < best - model.min_gain:
            best, waited, kept = loss, 0, copy.deepcopy(net.state_dict())
        if waited == model.patience:
            break
    net.load_state_dict(kept)
    return net(X_held).detach().numpy()[:, 0] * scale + offset


def one_at_a_time(options: Params, folds: Sequence[Fold]) -> list[Floats]:
    models = [NeuralNet(**options, **candidate) for candidate in GRID]
    return [np.hstack([plain_network(model, fold) for fold in folds]) for model in models]


def batched(options: Params, folds: Sequence[Fold]) -> list[Floats]:
    return [held.predictions[0] for held in NeuralNet(**options).scorer(folds).predict(GRID, 0)]


def batching() -> pd.DataFrame:
    rows = []
    for (recipe, options), k in itertools.product(RECIPES.items(), (1, 5, 25)):
        for seed, (drug_id, reducer) in enumerate(CASES if recipe == "default" else CASES[:1]):
            folds = real_folds(drug_id, reducer, k)[:5]
            row: dict[str, Any] = {"recipe": recipe, "k": k}
            for name, method in (("plain", one_at_a_time), ("batched", batched)):
                predictions, row[f"{name}_seconds"] = timed(
                    method, options | {"random_state": seed}, [fold for fold, _ in folds]
                )
                row[f"{name}_error"] = cv_errors(predictions, folds).mean()
            rows.append(row)
    table = pd.DataFrame(rows).groupby(["recipe", "k"]).mean()
    return table.assign(speed_up=table.plain_seconds / table.batched_seconds)


def seeds() -> pd.DataFrame:
    rows = []
    for k in (1, 5, 25):
        folds = real_folds(*CASES[0], k)[:5]
        for method, n_seeds in ((one_at_a_time, PLAIN_SEEDS), (batched, BATCHED_SEEDS)):
            for seed in range(n_seeds):
                torch.manual_seed(seed)
                options = RECIPES["paper"] | {"random_state": seed}
                predictions, seconds = timed(method, options, [fold for fold, _ in folds])
                rows.append((k, method.__name__, cv_errors(predictions, folds).mean(), seconds))
    runs = pd.DataFrame(rows, columns=["k", "method", "error", "seconds"]).groupby(["k", "method"])
    return runs.error.agg(["mean", "sem", "min", "max"]).assign(seconds=runs.seconds.mean())


def trial(options: Params, folds: Sequence[tuple[Fold, Floats]]) -> dict[str, float]:
    *inner, (final, y_test) = folds
    errors = cv_errors(batched(options, [fold for fold, _ in inner]), inner)
    winner = NeuralNet(**options, **GRID[errors.argmin()]).fit(final.X_fit, final.y_fit)
    test_error = error(winner.predict(final.X_held), y_test, final.y_fit)
    return {"cv_error": errors.min(), "test_error": test_error}


def trials() -> pd.DataFrame:
    rows = []
    for k, (recipe, options) in itertools.product((5, 25, 100, 500), RECIPES.items()):
        for seed, (drug_id, reducer) in enumerate(CASES if k < 500 else CASES[:2]):
            folds = real_folds(drug_id, reducer, k)
            errors, seconds = timed(trial, options | {"random_state": seed}, folds)
            rows.append({"k": k, "recipe": recipe, "seconds": seconds, **errors})
    return pd.DataFrame(rows).groupby(["k", "recipe"]).mean()


@cache
def screen() -> tuple[pd.DataFrame, Floats, np.ndarray]:
    """Expression by cell line, the large drugs' responses, and which lines are for training."""
    gdsc = real_data() / "data/gdsc"
    spec = DataSpec(
        expression=gdsc / "Cell_line_RMA_proc_basalExp.subset.txt.gz",
        response=gdsc / "GDSC2_25Feb20_ln_ic50.csv.gz",
    )
    panel = load_panel(spec, real_data() / "reference/split.csv")
    large = (~np.isnan(panel.responses)).sum(axis=1) >= LARGE_DRUG
    training = np.array(panel.annotations["split"]) != 0
    return pd.DataFrame(panel.matrix, panel.cell_lines), panel.responses[large].T, training


def ridge_error(features: Floats, Y: Floats, training: np.ndarray) -> float:
    spread = features[training].std(axis=0)
    Z = features / np.where(spread > 0, spread, 1)
    predicted = []
    for y in Y.T:
        rows = training & ~np.isnan(y)
        ridge = RidgeCV(np.geomspace(0.01, 1e5, 15)).fit(Z[rows], y[rows])
        predicted.append(ridge.predict(Z[~training]))
    return error(np.transpose(predicted), Y[~training], Y[training])


def autoencoders() -> pd.DataFrame:
    expression, Y, training = screen()
    X, rows = expression.to_numpy(), []
    for k in (10, 100):
        reducers = {
            "paper": Autoencoder(k, **autoencoder.PAPER_RECIPE),
            "default": Autoencoder(k),
            "widths [128]": Autoencoder(k, widths=[128]),
            "widths [64]": Autoencoder(k, widths=[64]),
            "PCA": ScaledPCA(k),
        }
        for recipe, reducer in reducers.items():
            _, seconds = timed(reducer.fit, X[training])
            test_error = ridge_error(reducer.transform(X), Y, training)
            rows.append({"k": k, "recipe": recipe, "seconds": seconds, "test_error": test_error})
    return pd.DataFrame(rows).set_index(["k", "recipe"])


def multi_omics() -> pd.DataFrame:
    expression, Y, training = screen()
    calls = pd.read_csv(real_data() / "data/gdsc/genomic_features_v17.csv.gz", index_col=0)
    mutations = calls.filter(regex="_mut$").rename(index=str)
    known = expression.index.isin(mutations.index)
    X = np.hstack([expression[known], mutations.loc[expression.index[known]]])
    Y, training = Y[known], training[known]
    types = ["expression"] * expression.shape[1] + ["mutation"] * mutations.shape[1]
    recipes: dict[str, Params] = {
        "paper": multi_omics_net.PAPER_RECIPE,
        "default": {},
        "widths [1024, 256]": {"widths": (1024, 256)},
        "encoder pca": {"encoder": "pca"},
        "encoder correlation": {"encoder": "correlation"},
    }
    rows = []
    for recipe, options in recipes.items():
        model, seconds = timed(MultiOmicsNet(types, **options).fit, X[training], Y[training])
        test_error = error(model.predict(X[~training]), Y[~training], Y[training])
        rows.append({"recipe": recipe, "seconds": seconds, "test_error": test_error})
    return pd.DataFrame(rows).set_index("recipe")


def main() -> None:
    parts = {
        "batching": batching,
        "seeds": seeds,
        "trials": trials,
        "autoencoder": autoencoders,
        "multi_omics": multi_omics,
    }
    torch.set_num_threads(1)
    torch.manual_seed(0)
    # Both sides load code when first used, which should not be timed.
    fold = Fold(np.eye(4), np.arange(4.0), np.eye(4))
    plain_network(NeuralNet(), fold)
    batched({}, [fold])
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            print(name, parts[name]().round(3).to_string(), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
