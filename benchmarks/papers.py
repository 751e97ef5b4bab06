"""Run a file of experiments/ on the copies of the data in GRIDRUN_REAL_DATA, without downloads.

python -m benchmarks.papers eckhart2024-laptop runs/eckhart [KEY=VALUE]...
"""

import json
import sys
import time
from pathlib import Path

import yaml

import gridrun
from benchmarks.common import real_data

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
COPIES = {
    "gdsc-expression@v17": "gdsc/Cell_line_RMA_proc_basalExp.subset.txt.gz",
    "cmp-genes@20191101": "ids/gene_identifiers_20191101.csv.gz",
    "gdsc1@27Oct23": "gdsc/GDSC1_fitted_dose_response_27Oct23.rebuilt.csv.gz",
    "gdsc2@27Oct23": "gdsc/GDSC2_fitted_dose_response_27Oct23.rebuilt.csv.gz",
    "gdsc2@25Feb20": "gdsc/GDSC2_25Feb20_ln_ic50.csv.gz",
    "gdsc-features@v17": "gdsc/genomic_features_v17.csv.gz",
    "intogen@20200201": "genesets/Compendium_Cancer_Genes.tsv",
    "reactome@98": "genesets/ReactomePathways.gmt",
    "msigdb-kegg@7.1": "genesets/c2.cp.kegg.v7.1.symbols.gmt",
    "msigdb-reactome@7.1": "genesets/c2.cp.reactome.v7.1.symbols.gmt",
    "msigdb-biocarta@7.1": "genesets/c2.cp.biocarta.v7.1.symbols.gmt",
    "msigdb-hallmark@7.1": "genesets/h.all.v7.1.symbols.gmt",
    "msigdb-oncogenic@7.1": "genesets/c6.all.v7.1.symbols.gmt",
}
# Nearer to what Koras et al. used than the named releases are. This matrix holds BRAF.
KORAS = {
    "expression": "gdsc/sanger1018_brainarray_ensemblgene_rma.subset.txt.gz",
    "response": "gdsc/GDSC1_v17_auc.csv.gz",
    "segments": "gdsc/cna_segments_pancan.csv",
    "compounds": "gdsc/Screened_Compounds_v17.csv",
}


def local_data(name: str) -> list[str]:
    """Overrides that point the experiment at the copies."""
    data = yaml.safe_load((EXPERIMENTS / f"{name}.yaml").read_text())["data"]
    del data["measure"]
    overrides = []
    for key, given in data.items():
        own = KORAS.get(key) if name.startswith("koras") else None
        releases = given if isinstance(given, list) else [given]
        paths = [str(real_data() / "data" / (own or COPIES[release])) for release in releases]
        overrides.append(f"data.{key}={json.dumps(paths if isinstance(given, list) else paths[0])}")
    return overrides


if __name__ == "__main__":
    name, out, *changes = sys.argv[1:]
    started = time.perf_counter()
    results = gridrun.run(EXPERIMENTS / f"{name}.yaml", out, overrides=local_data(name) + changes)
    print(f"{results.status()} in {time.perf_counter() - started:.0f} s")
