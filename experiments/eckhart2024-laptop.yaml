# Every reducer and learner of Eckhart et al. 2024, in about an hour on two cores.
# Against eckhart2024.yaml: fewer drugs, values of k and random draws; one split for all drugs; the
# default search; and gridrun's quicker recipes for the network and the autoencoder.
data:
  expression: gdsc-expression@v17
  genes: cmp-genes@20191101
  response: gdsc2@25Feb20
  measure: ln_ic50
  drivers: intogen@20200201
  pathways: [msigdb-kegg@7.1, msigdb-reactome@7.1, msigdb-biocarta@7.1]

grid:
  drugs: {min_lines: 600, top: 50}
  reducers:
    - random: {draws: 2}
    - intogen
    - variance
    - correlation
    - enrichment
    - mrmr
    - pca
    - pasl
    - autoencoder
  k: [1, 5, 10, 25, 100, 300]
  learners: [elastic_net, random_forest, boosting, neural_net]
