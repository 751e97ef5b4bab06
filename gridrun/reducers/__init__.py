"""Feature reducers: scikit-learn transformers that return their columns best first."""

# By import path, so that a run loads only the libraries that its methods need.
REDUCERS = {
    "random": "gridrun.reducers.random:RandomFeatures",
    "variance": "gridrun.reducers.variance:TopVariance",
    "correlation": "gridrun.reducers.correlation:TopCorrelation",
    "pca": "gridrun.reducers.pca:ScaledPCA",
}
