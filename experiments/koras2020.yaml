# Koras et al. 2020, "Feature selection strategies for drug sensitivity prediction": twelve models
# for each drug. This is work for a cluster; koras2020-laptop.yaml is the small version.
#
# Where it differs from the paper:
# - The paper's 128 signatures are not public. MSigDB's hallmark and oncogenic collections stand in
#   for them, behind the paper's coherence filter.
# - Targets are GDSC's alone, without DrugBank's, but aliases and families are resolved.
# - All feature sets of a drug share its lines and splits.
# - Signatures and gene rankings are learned inside each fold, and the stability cut-off is picked
#   within each split. The trial with the lowest cv_mse gives forest_importance's k.
# - One search trial scores a whole lambda path, so 30 trials cover the elastic net's whole grid of
#   7 x 10, of which the paper draws 30 points.
# - A row that the bootstrap draws twice counts twice towards the forest's node sizes.
data:
  # Of the two expression subsets, this one holds BRAF.
  expression: ../data/gdsc/sanger1018_brainarray_ensemblgene_rma.subset.txt.gz
  genes: ../data/ids/gene_identifiers_20191101.csv.gz
  response: ../data/gdsc/GDSC1_v17_auc.csv.gz
  measure: auc
  mutations: ../data/gdsc/genomic_features_v17.csv.gz
  copy_number: ../data/gdsc/genomic_features_v17.csv.gz
  tissues: ../data/gdsc/genomic_features_v17.csv.gz
  segments: ../data/gdsc/cna_segments_pancan.csv
  compounds: ../data/gdsc/Screened_Compounds_v17.csv
  pathways: ../data/genesets/ReactomePathways.gmt
  signatures:
    - ../data/genesets/h.all.v7.1.symbols.gmt
    - ../data/genesets/c6.all.v7.1.symbols.gmt

grid:
  # OT, PG, OT+S and PG+S
  - drugs: all
    reducers: [targets, pathway_genes, targets_signatures, pathway_signatures]
    learners:
      # scikit-learn calls alpha `l1_ratio`, and lambda `alpha`.
      - elastic_net_restricted:
          use: elastic_net
          convention: sklearn
          alpha: &l1_ratios [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1]
          lambda: [0.0001, 0.001, 0.01, 0.1, 1, 5, 10, 30, 50, 100]
      - &forest
        random_forest: &forest_grid
          trees: [10, 20, 50, 100, 200, 500]
          mtry: [all, sqrt]
          max_depth: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, null]
          min_samples_split: &sizes [2, 13, 24, 35, 46, 57, 68, 79, 90, 101]
          min_samples_leaf: *sizes
  # GW
  - drugs: all
    reducers: [genome_wide]
    learners:
      - &genome_wide_net
        elastic_net_genome_wide:
          use: elastic_net
          convention: sklearn
          alpha: *l1_ratios
          lambda: [0.001, 0.01, 0.1, 1, 5, 10, 30, 50, 100, 300]
      - *forest
  # GW SEL EN
  - drugs: all
    reducers:
      - stability:
          halves: 100
          alphas: [0.0001, 0.001, 0.01]
          cutoffs: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
    k: all
    learners: [*genome_wide_net]
  # GW SEL RF. A k above the number of genes is skipped.
  - drugs: all
    reducers:
      - forest_importance: {<<: *forest_grid, trials: 40, folds: 5}
    k: [10..100 by 10, 200..1000 by 100, 2000..6000 by 1000, 8000, 10000]
    learners: [*forest]

split: {test_fraction: 0.3, folds: 3, repeats: 5, per_drug: true}
search: {method: random, trials: 30}
