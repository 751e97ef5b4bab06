# Do models trained on GDSC2 hold on GDSC1, which used another assay, and do they know more than
# tissue? The first run downloads GDSC's files, whose terms allow research and teaching only.
# To test on unseen tissues as well, run it with --set split.by=tissue and another --out.
data:
  expression: gdsc-expression@v17
  genes: cmp-genes@20191101
  tissues: gdsc-features@v17
  response: gdsc2@27Oct23
  external_response: gdsc1@27Oct23
  measure: ln_ic50

grid:
  drugs: [
    Afatinib, Bortezomib, Dabrafenib, Dasatinib, Erlotinib, Lapatinib, Navitoclax, Nutlin-3a (-),
    Olaparib, Paclitaxel, Trametinib, Vorinostat,
  ]
  reducers: [correlation, pca]
  k: [10, 50, 200]
  learners: [elastic_net]

split: {repeats: 2}
