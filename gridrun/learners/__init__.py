"""Learners: scikit-learn regressors with a search space."""

# By import path, so that a run loads only the libraries that its methods need.
LEARNERS = {
    "elastic_net": "gridrun.learners.elastic_net:ElasticNet",
    "random_forest": "gridrun.learners.random_forest:RandomForest",
    "boosting": "gridrun.learners.boosting:Boosting",
    "neural_net": "gridrun.learners.neural_net:NeuralNet",
    "multi_omics_net": "gridrun.learners.multi_omics_net:MultiOmicsNet",
    "ridge": "gridrun.learners.ridge:Ridge",
    "kernel_ridge": "gridrun.learners.ridge:KernelRidge",
    "ensemble": "gridrun.learners.ensemble:Ensemble",
}
