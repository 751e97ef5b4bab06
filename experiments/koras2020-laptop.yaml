# Koras et al. 2020 in about half a CPU-hour. koras2020.yaml lists where gridrun differs from the
# paper, such as the hallmark and oncogenic collections in place of its 128 signatures. Beyond that:
# - One split instead of five, so a single drug's r is noisy. To add the other four for some drugs,
#   run again into the same folder with --set split.repeats=5 --set 'grid.drugs=[1373, 277]'.
# - The elastic nets have the paper's grids, and the forests a few of its points.
# - The two data-driven selections run on a sample of the drugs, with less effort.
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
        random_forest:
          trees: 100
          mtry: [all, sqrt]
          min_samples_split: 35
          min_samples_leaf: [2, 13]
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
      - random_forest_genome_wide:
          use: random_forest
          trees: 100
          mtry: sqrt
          min_samples_split: 13
          min_samples_leaf: 2
  # GW SEL EN
  - drugs: &sample [
      # The paper's ten best drugs,
      1373, 277, 1372, 281, 52, 1378, 1008, 1494, 1377, 254,
      # and in order of id every seventh of the others with a measured target.
      1, 29, 45, 60, 94, 140, 155, 171, 182, 197, 206, 228, 249, 262, 275, 292, 301, 309, 333,
      1009, 1018, 1025, 1033, 1047, 1058, 1091, 1158, 1218, 1259, 1502,
    ]
    reducers:
      - stability: {halves: 50, cutoffs: [0.1, 0.3, 0.5]}
    k: all
    learners: [*genome_wide_net]
  # GW SEL RF
  - drugs: *sample
    reducers:
      - forest_importance: {trees: 200, mtry: sqrt, min_samples_split: 13, min_samples_leaf: 2}
    k: [20, 70, 200]
    learners: [*forest]

split: {test_fraction: 0.3, folds: 3, repeats: 1, per_drug: true}
search: {method: random, trials: 30}
