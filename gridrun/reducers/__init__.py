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
    "targets": "gridrun.reducers.targets:Targets",
    "pathway_genes": "gridrun.reducers.targets:PathwayGenes",
    "targets_signatures": "gridrun.reducers.signatures:TargetsSignatures",
    "pathway_signatures": "gridrun.reducers.signatures:PathwaySignatures",
    "genome_wide": "gridrun.reducers.genome_wide:GenomeWide",
    "stability": "gridrun.reducers.stability:StabilitySelection",
    "forest_importance": "gridrun.reducers.forest_importance:ForestImportance",
    "gene_list": "gridrun.reducers.gene_list:GeneList",
}
