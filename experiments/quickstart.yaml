# A first look at real data: five well-known drugs, in a few minutes.
# The first run downloads GDSC's files, whose terms allow research and teaching only.
data:
  expression: gdsc-expression@v17
  genes: cmp-genes@20191101
  response: gdsc2@25Feb20
  measure: ln_ic50

grid:
  drugs: [Camptothecin, Trametinib, Venetoclax, Nutlin-3a (-), Afatinib]
  reducers: [variance, correlation, pca]
  k: [1, 5, 25, 100]
  learners: [elastic_net, random_forest]
