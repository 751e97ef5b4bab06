"""The reducers' definitions, followed step by step in plain NumPy and SciPy.

The tests compare the fast versions with these, and the benchmark times them.
"""

import math

import numpy as np
from scipy.stats import false_discovery_control, ks_2samp


def z_scores(X, fitting=None):
    fitting = X if fitting is None else fitting
    deviation = np.where(np.ptp(fitting, axis=0) > 0, fitting.std(axis=0, ddof=1), np.inf)
    return (X - fitting.mean(axis=0)) / deviation


def cut(values, bins):
    width = np.ptp(values) or 1
    return np.minimum(((values - values.min()) * bins / width).astype(int), bins - 1)


def entropy(codes):
    shares = np.bincount(codes) / len(codes)
    shares = shares[shares > 0]
    return -(shares * np.log(shares)).sum()


def mrmr(X, y, k=None, bins=6, candidates=1000, beta=1.0):
    """The chosen columns. Entropies and redundancy sums are kept, so no pair is counted twice."""
    codes, response = [cut(gene, bins) for gene in X.T], cut(y, bins)
    H, H_response = [entropy(gene) for gene in codes], entropy(response)
    relevance = [H[f] + H_response - entropy(c * bins + response) for f, c in enumerate(codes)]
    best = sorted(range(len(codes)), key=lambda f: (H[f] == 0, -round(relevance[f], 10)))
    scores = {f: relevance[f] for f in sorted(best[:candidates]) if H[f] > 0}
    chosen = []
    while scores and len(chosen) != k:
        top = max(scores.values())
        s = next(f for f, score in scores.items() if score >= top - 1e-10)
        chosen.append(s)
        del scores[s]
        for f in scores:
            shared = H[f] + H[s] - entropy(codes[f] * bins + codes[s])
            scores[f] -= beta * relevance[s] / H[s] * shared
    return (chosen + [f for f in best[:candidates] if H[f] == 0])[:k]


def running_sum_score(members):
    n, m = len(members), members.sum()
    walk = np.where(members, n - m, -m).cumsum()
    return int(walk[np.abs(walk).argmax()])


def counted_log_p(members, score):
    """Count, in whole numbers, the orders whose running sum never gets as far as `score`."""
    n, m = len(members), int(members.sum())
    paths = [1] + [0] * (n - m)
    for inside in range(m + 1):
        for outside in range(n - m + 1):
            if (inside * (n - m) - outside * m) * np.sign(score) >= abs(score):
                paths[outside] = 0
            elif outside:
                paths[outside] += paths[outside - 1]
    return math.log(math.comb(n, m) - paths[-1]) - math.log(math.comb(n, m))


def scipy_log_p(members, score):
    inside, outside = np.flatnonzero(members), np.flatnonzero(~members)
    direction = "greater" if score > 0 else "less"
    return np.log(ks_2samp(inside, outside, direction, method="exact").pvalue)


def scipy_adjust(log_p):
    return np.log(false_discovery_control(np.exp(log_p)))


def log_adjust(log_p):
    """Benjamini-Hochberg by its definition, for p-values that a float cannot hold."""
    ordered = sorted(log_p)
    scaled = [(p, p + math.log(len(ordered) / rank)) for rank, p in enumerate(ordered, 1)]
    return [min(value for other, value in scaled if other >= p) for p in log_p]


def enrichment(X, y, z=1.65, log_p=scipy_log_p, adjust=scipy_adjust):
    """All the columns, best first."""
    Z = z_scores(X)[np.argsort(y, kind="stable")]
    lists = []
    for sets in (z < Z, -z > Z):
        genes = [gene for gene in range(X.shape[1]) if sets[:, gene].any()]
        scores = [running_sum_score(sets[:, gene]) for gene in genes]
        raw = [log_p(sets[:, gene], score) for gene, score in zip(genes, scores, strict=True)]
        tests = list(zip(np.round(adjust(raw), 8), genes, scores, strict=True))
        lists.append(sorted((p, gene) for p, gene, score in tests if score > 0))
        lists.append(sorted((p, gene) for p, gene, score in tests if score < 0))
    best = {}
    for number, entries in enumerate(lists):
        for rank, (p, gene) in enumerate(entries):
            best[gene] = min(best.get(gene, (np.inf,)), (rank, p, number))
    merged = []
    for number, entries in enumerate(lists):
        kept = [(p, gene) for p, gene in entries if best[gene][2] == number]
        merged += [(rank, p, gene) for rank, (p, gene) in enumerate(kept)]
    return [gene for *_, gene in sorted(merged)] + sorted(set(range(X.shape[1])) - set(best))


def pasl_queue(X, sets, n_atoms, box_cox):
    """(normalised eigenvalue, set, eigenvalue) for every component of every set, best last."""
    queue = []
    for owner, members in enumerate(sets):
        values = np.linalg.svd(X[:, members], compute_uv=False) ** 2 / (len(X) - 1)
        weight = box_cox / (len(members) ** box_cox - 1)
        queue += [(weight * v, owner, v) for v in values[: min(n_atoms, len(X) - 1)] if v > 1e-9]
    return sorted(queue, key=lambda entry: (float(f"{entry[0]:.9e}"), -entry[1]))


def pasl_component(X, members):
    _, singular, loadings = np.linalg.svd(X[:, members], full_matrices=False)
    sizes = np.abs(loadings[0])
    sign = np.sign(loadings[0][np.argmax(sizes >= sizes.max() * (1 - 1e-6))])
    return singular[0] ** 2 / (len(X) - 1), sign * loadings[0]


def pasl(X, sets, n_atoms=500, threshold=0.9, box_cox=1 / 3):
    """The dictionary D, and the set of each of its rows."""
    X = np.asfortranarray(z_scores(X))
    D, owners = np.zeros((n_atoms, X.shape[1])), []
    queue = pasl_queue(X, sets, n_atoms, box_cox)
    while len(owners) < n_atoms:
        stale = True
        if queue:
            _, owner, queued = queue.pop()
            value, loadings = pasl_component(X, sets[owner])
            stale = value / queued <= threshold or value <= 1e-9
        if stale:
            queue = pasl_queue(X, sets, n_atoms, box_cox)
            if not queue:
                break
            _, owner, _ = queue.pop()
            _, loadings = pasl_component(X, sets[owner])
        # The atom is zero outside its set, so the other columns stay as they are.
        X[:, sets[owner]] -= np.outer(X[:, sets[owner]] @ loadings, loadings)
        D[len(owners), sets[owner]] = loadings
        owners.append(owner)
    return D[: len(owners)], owners


def pasl_features(X, fitting, D):
    return z_scores(X, fitting) @ np.linalg.pinv(D, rtol=1e-5)
