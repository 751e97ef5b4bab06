# Koras et al. 2020, "Feature selection strategies for drug sensitivity prediction": twelve models
# for each drug. This is work for a cluster; koras2020-laptop.yaml is the small version.
#
# Where it differs from the paper:
# - The paper's 128 signatures are not public. MSigDB's hallmark and oncogenic collections stand in
#   for them, behind the paper's coherence filter.
# - Targets are GDSC's alone, without DrugBank's, but aliases and families are resolved.
# - The public feature table has 27 tissues, 270 variants and 407 segments, against 13, 310 and 425,
#   and n_features counts every tissue. Drugs that share a name are all kept.
# - The splits are drawn afresh, and their folds are shuffled.
# - All feature sets of a drug share its lines and splits.
# - Signatures and gene rankings are learned inside each fold, and the stability cut-off is picked
#   within each split. The trial with the lowest cv_mse gives forest_importance's k.
# - One search trial scores a whole lambda path, so 30 trials cover the elastic net's whole grid of
#   7 x 10, of which the paper draws 30 points.
# - A row that the bootstrap draws twice counts twice towards the forest's node sizes.
data:
  expression: gdsc-expression@v17
  genes: cmp-genes@20191101
  response: gdsc1@v17          # The paper's v17.3 has no pinned address; name the file if you have it.
  measure: auc
  mutations: gdsc-features@v17
  copy_number: gdsc-features@v17
  tissues: gdsc-features@v17
  segments: gdsc-features@v17  # Only each segment's driver genes; a table of segments gives them all.
  compounds: gdsc-compounds@8.5
  pathways: reactome@98
  signatures: [msigdb-hallmark@7.1, msigdb-oncogenic@7.1]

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
