"""PCA beside scikit-learn's, on one core: python -m benchmarks.pca

Both sides standardise 640 x 17,419 simulated genes and return their first 500 components.
"""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.common import cpu_seconds
from gridrun.data.simulated import simulate
from gridrun.reducers.pca import ScaledPCA

K = 500


def main() -> None:
    X = np.ascontiguousarray(simulate(n_lines=640, n_genes=17_419).expression)
    ours = cpu_seconds(lambda: ScaledPCA(K).fit_transform(X), repeats=5)
    print(f"gridrun: {ours:.3f} s")
    for solver in ("auto", "full"):
        peer = make_pipeline(StandardScaler(), PCA(K, svd_solver=solver))
        theirs = cpu_seconds(lambda peer=peer: peer.fit_transform(X), repeats=2)
        print(f"scikit-learn, svd_solver={solver}: {theirs:.2f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
