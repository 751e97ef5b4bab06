"""Simulated panels of any size, with every annotation that a reducer may need."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from gridrun.data.panel import Panel
from gridrun.learners.base import Floats

N_DRUGS, N_FACTORS, N_MARKERS, MODULE_SIZE, MISSING_SHARE = 20, 50, 10, 20, 0.08
# MSigDB 7.1's KEGG, Reactome and BioCarta: their number, their genes, and percentiles of size.
N_SETS, N_SET_GENES = 2007, 11_339
SET_SIZES = {0: 5, 5: 6, 25: 11, 50: 22, 75: 53, 90: 111, 95: 177, 99: 502, 100: 1470}
N_SIGNATURES, N_LISTED = 128, 500
# A gene is mutated in a share of the lines that is log-uniform between these.
RAREST, COMMONEST = 0.003, 0.2


def expression_panel(n_lines: int, n_genes: int, seed: int) -> Panel:
    """Genes that share broad factors and local modules, and responses on the scale of an AUC."""
    rng = np.random.default_rng([seed, n_lines, n_genes])
    factors = rng.normal(size=(n_lines, N_FACTORS)) / np.sqrt(np.arange(1, N_FACTORS + 1))
    X = factors @ rng.normal(0, 0.35, (N_FACTORS, n_genes))
    module, strength = np.arange(n_genes) // MODULE_SIZE, rng.uniform(0, 0.7, n_genes)
    for line in X:
        line += rng.normal(6, size=n_genes) + strength * rng.normal(size=module[-1] + 1)[module]
    genes = np.array([f"SIMG{gene:06}" for gene in range(n_genes)])
    drugs = [str(drug + 1) for drug in range(N_DRUGS)]
    return Panel(
        cell_lines=[f"{line:06}" for line in range(n_lines)],
        features=genes.tolist(),
        feature_types=["expression"] * n_genes,
        matrix=_read_only(X),
        drug_ids=drugs,
        drug_names=drugs,
        responses=_responses(rng, X, factors),
        measure="auc",
        annotations=_annotations(rng, genes, drugs),
    )


def mutation_panel(panel: Panel, seed: int) -> Panel:
    """A gene is mutated where its expression is highest, so the responses still depend on it."""
    n_lines, n_genes = panel.matrix.shape
    shares = np.exp(np.random.default_rng(seed).uniform(*np.log([RAREST, COMMONEST]), n_genes))
    some = panel.matrix[: min(n_lines, 200)]
    limits = some.mean(axis=0) - some.std(axis=0) * ndtri(shares)
    calls = (panel.matrix > limits).astype(np.float64)
    return replace(panel, matrix=_read_only(calls), feature_types=["mutation"] * n_genes)


def _read_only(X: Floats) -> Floats:
    """As a worker finds it in the object store."""
    X.flags.writeable = False
    return X


def _responses(rng: np.random.Generator, X: Floats, factors: Floats) -> Floats:
    """A general sensitivity, each drug's own markers and factors, and noise."""
    markers = rng.integers(X.shape[1], size=(N_DRUGS, N_MARKERS))
    effects = X[:, markers].sum(axis=2) + factors @ rng.normal(1, 1, (N_FACTORS, N_DRUGS))
    effects += rng.normal(0, 3, effects.shape)
    auc = 1 / (1 + np.exp(-1 - (effects - effects.mean(axis=0)) / effects.std(axis=0)))
    return np.where(rng.random(auc.shape) < MISSING_SHARE, np.nan, auc).T.copy()


def _annotations(rng: np.random.Generator, genes: np.ndarray, drugs: list[str]) -> dict:
    sets = [genes[members].tolist() for members in _gene_sets(rng, min(len(genes), N_SET_GENES))]
    listed = rng.permutation(genes)[:N_LISTED].tolist()
    return {
        "pathways": {f"SET_{number}": members for number, members in enumerate(sets)},
        "signatures": {f"SIGNATURE_{n}": members for n, members in enumerate(sets[:N_SIGNATURES])},
        "compounds": {drug: ", ".join(own[:2]) for drug, own in zip(drugs, sets, strict=False)},
        "drivers": {"genes": listed},
        "gene_lists": {"listed": listed},
    }


def _gene_sets(rng: np.random.Generator, n_genes: int) -> list[np.ndarray]:
    """Half of a set is neighbouring genes; the other half favours genes that are in many sets."""
    percentiles = np.linspace(0, 100, max(N_DRUGS, N_SETS * n_genes // N_SET_GENES))
    sizes = np.exp(np.interp(percentiles, list(SET_SIZES), np.log(list(SET_SIZES.values()))))
    popularity = rng.lognormal(sigma=1.3, size=n_genes)
    popularity /= popularity.sum()
    sets = []
    for size in rng.permutation(sizes.clip(max=n_genes // 4)).round().astype(int):
        near = rng.integers(n_genes - 2 * size) + rng.choice(2 * size, size // 2, replace=False)
        far = rng.choice(n_genes, size - size // 2, replace=False, p=popularity)
        sets.append(np.union1d(near, far))
    return sets
