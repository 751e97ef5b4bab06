# The most accurate learner, beside ridge and the winner of Eckhart et al. 2024. See docs/accuracy.md.
data:
  expression: gdsc-expression@v17
  genes: cmp-genes@20191101
  response: gdsc2@25Feb20
  measure: ln_ic50
  mutations: gdsc-features@v17
  copy_number: gdsc-features@v17
  tissues: gdsc-features@v17

grid:
  - drugs: &drugs {min_lines: 600}
    reducers: [genome_wide]
    learners: [ensemble, ridge, kernel_ridge]
  # Above, the ensemble gets every feature type, and the ridges get expression.
  - drugs: *drugs
    reducers:
      - expression: {use: genome_wide, types: expression}
    learners: [ensemble]
  - drugs: *drugs
    reducers: [pca]
    k: [1..25, 50, 100..500 by 100]
    learners: [elastic_net]
