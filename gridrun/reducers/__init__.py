"""Feature reducers: scikit-learn transformers that return their columns best first."""

# By import path, so that a run loads only the libraries that its methods need.
REDUCERS = {
    "random": "gridrun.reducers.random:RandomFeatures",
    "intogen": "gridrun.reducers.intogen:DriverGenes",
    "variance": "gridrun.reducers.variance:TopVariance",
    "correlation": "gridrun.reducers.correlation:TopCorrelation",
    "enrichment": "gridrun.reducers.enrichment:Enrichment",
    "mrmr": "gridrun.reducers.mrmr:MRMR",
    "pca": "gridrun.reducers.pca:ScaledPCA",
    "pasl": "gridrun.reducers.pasl:PASL",
    "autoencoder": "gridrun.reducers.autoencoder:Autoencoder",
    "genome_wide": "gridrun.reducers.genome_wide:GenomeWide",
}
