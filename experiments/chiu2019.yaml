# The multi-omics network of Chiu et al. 2019 beside per-drug models, as in Eckhart et al. 2024.
# Each network is fitted once per fold on all drugs, so all drugs must share one split.
data:
  expression: gdsc-expression@v17
  genes: cmp-genes@20191101
  response: gdsc2@25Feb20
  measure: ln_ic50
  mutations: gdsc-features@v17

grid:
  - drugs: &drugs {min_lines: 600}
    reducers:
      - both: {use: genome_wide, types: [expression, mutation]}
    learners:
      # The published recipe, pre-trained on the training lines instead of TCGA. Most of the time.
      - chiu: {use: multi_omics_net, widths: [1024, 256], standardise: false}
      - multi_omics_net
      - net_on_pca: {use: multi_omics_net, encoder: pca}
      - net_on_correlation: {use: multi_omics_net, encoder: correlation}
  - drugs: *drugs
    reducers:
      - expression: {use: genome_wide, types: expression}
      - mutations: {use: genome_wide, types: mutation}
    learners: [multi_omics_net]
  # As many features as the network's embedding has.
  - drugs: *drugs
    reducers: [correlation]
    k: 64
    learners: [elastic_net, random_forest]
