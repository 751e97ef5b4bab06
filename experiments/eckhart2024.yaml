# The full protocol of Eckhart et al. 2024: every combination of the published grids, and the
# published recipes for the network and the autoencoder. This is work for a cluster; see
# eckhart2024-laptop.yaml, and docs/reproduction.md for what is unconfirmed.
data:
  expression: gdsc-expression@v17
  genes: cmp-genes@20191101
  response: gdsc2@25Feb20
  measure: ln_ic50
  drivers: intogen@20200201
  pathways: [msigdb-kegg@7.1, msigdb-reactome@7.1, msigdb-biocarta@7.1]

grid:
  - drugs: {min_lines: 600}
    reducers: &reducers
      - random
      - intogen
      - variance
      - correlation
      - enrichment
      - mrmr
      - pca
      - pasl
      # The greatest cost: a fit for each drug, k and fold.
      - autoencoder: {widths: paper, standardise: false}
    k: &k [1..25, 50, 100..500 by 100]
    learners: [elastic_net, random_forest, boosting]
  - drugs: {min_lines: 600, top: 50}
    reducers: *reducers
    k: *k
    learners:
      - neural_net:
          width: k
          standardise: false
          learning_rate: 0.001
          penalty: 0.01
          stop_on_penalty: true
          batch_size: 128
          patience: 15
          min_gain: 0

split: {test_fraction: 0.2, folds: 5, per_drug: true}
search: {method: grid}
