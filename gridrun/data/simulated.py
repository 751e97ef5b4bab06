"""A simulated drug screen with known answers, written in GDSC's layouts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridrun.arrays import Floats
from gridrun.errors import InputError

N_MARKERS = 3
N_TISSUES = 4
N_PATHWAYS = 8
N_SEGMENTS = 6
MISSING_SHARE = 0.08
NO_TARGET = "Simulated cytotoxic (no gene)"


@dataclass(frozen=True)
class Simulation:
    """A simulated screen and what was planted in it.

    Attributes
    ----------
    expression : DataFrame of shape (n_lines, n_genes)
    mutations, copy_number : DataFrame
        Calls of 0 or 1 for each line, under GDSC's feature names.
    tissues : Series
    ln_ic50 : DataFrame of shape (n_lines, n_drugs)
        NaN where a drug was not measured.
    second_screen : DataFrame
        `ln_ic50` measured again, with noise and on most lines. It lacks `untargeted_drug`.
    markers : dict
        The genes whose expression drives each drug's response, strongest first.
    targets : dict
        Each drug's target text: its strongest marker, except for `untargeted_drug`.
    pathways, segments : dict
        The genes of each. A pathway's genes rise and fall together, and hold a drug's markers.
    mutation_drug : str
        The drug to which a mutation of its target makes a line sensitive.
    untargeted_drug : str or None
        The last drug, whose target text names no gene. None in a screen of one drug.
    """

    expression: pd.DataFrame
    mutations: pd.DataFrame
    copy_number: pd.DataFrame
    tissues: pd.Series
    ln_ic50: pd.DataFrame
    second_screen: pd.DataFrame
    markers: dict[str, list[str]]
    targets: dict[str, str]
    pathways: dict[str, list[str]]
    segments: dict[str, list[str]]
    mutation_drug: str
    untargeted_drug: str | None

    def write(self, folder: str | Path, everything: bool = False) -> dict[str, Any]:
        """Write the files, and return the `data` mapping that names them relative to `folder`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        matrix = self.expression.T.add_prefix("DATA.").rename_axis(columns=None)
        matrix = pd.concat(
            [pd.Series("simulated", matrix.index, name="GENE_title"), matrix], axis=1
        )
        matrix.to_csv(folder / "expression.txt", sep="\t", index_label="GENE_SYMBOLS")
        self._response_table().to_csv(folder / "response.csv", index=False)
        data = {"expression": "expression.txt", "response": "response.csv", "measure": "ln_ic50"}
        return data | self._write_annotations(folder) if everything else data

    def _compound_table(self) -> pd.DataFrame:
        pathway_of = {gene: name for name, genes in self.pathways.items() for gene in genes}
        return pd.DataFrame(
            (
                (drug, f"Simudrug-{drug}", target, pathway_of.get(target, "Other"))
                for drug, target in self.targets.items()
            ),
            columns=["DRUG_ID", "DRUG_NAME", "TARGET", "TARGET_PATHWAY"],
        )

    def _response_table(self) -> pd.DataFrame:
        table = _long(self.ln_ic50).merge(self._compound_table(), on="DRUG_ID")
        table = table.assign(
            DATASET="SIMULATED",
            CELL_LINE_NAME=lambda rows: "SIMLINE-" + rows["COSMIC_ID"],
            PUTATIVE_TARGET=lambda rows: rows["TARGET"],
            PATHWAY_NAME=lambda rows: rows["TARGET_PATHWAY"],
        )
        lines = ["DATASET", "COSMIC_ID", "CELL_LINE_NAME"]
        drugs = ["DRUG_ID", "DRUG_NAME", "PUTATIVE_TARGET", "PATHWAY_NAME"]
        return table[[*lines, *drugs, "MAX_CONC", "LN_IC50", "AUC"]]

    def _write_annotations(self, folder: Path) -> dict[str, Any]:
        markers = list(dict.fromkeys(gene for genes in self.markers.values() for gene in genes))
        passengers = [gene for gene in self.expression.columns[::5] if gene not in markers]
        cohorts = dict.fromkeys(markers, 3) | dict.fromkeys(passengers, 1)
        tables = {
            "genomic_features.csv": pd.concat(
                [self.tissues, self.mutations, self.copy_number], axis=1
            ).reset_index(),
            "compounds.csv": self._compound_table(),
            "segments.csv": pd.DataFrame(
                ((name, ",".join(genes)) for name, genes in self.segments.items()),
                columns=["segment", "GenesInSegment"],
            ),
            "drivers.csv": pd.DataFrame(
                (
                    (gene, f"SIM_COHORT_{n}")
                    for gene, count in cohorts.items()
                    for n in range(count)
                ),
                columns=["SYMBOL", "COHORT"],
            ),
            "thresholds.csv": self.ln_ic50.quantile(0.2).rename("LN_IC50_THRESHOLD").reset_index(),
            "second_screen.csv": _long(self.second_screen).assign(DATASET="SIMULATED-2"),
            "my_genes.txt": pd.DataFrame({"gene": [*markers, *passengers[:10]]}),
        }
        for name, table in tables.items():
            table.to_csv(folder / name, index=False)
        signatures = {
            name.replace("PATHWAY", "SIGNATURE"): list(
                dict.fromkeys([gene for gene in genes if gene in markers] + genes[:10])
            )
            for name, genes in self.pathways.items()
        }
        _write_gmt(folder / "pathways.gmt", self.pathways)
        _write_gmt(folder / "signatures.gmt", signatures)
        return (
            dict.fromkeys(("mutations", "copy_number", "tissues"), "genomic_features.csv")
            | {key: f"{key}.csv" for key in ("compounds", "segments", "drivers", "thresholds")}
            | {key: f"{key}.gmt" for key in ("pathways", "signatures")}
            | {"external_response": "second_screen.csv", "gene_lists": "my_genes.txt"}
        )


def simulate(n_lines: int = 200, n_genes: int = 500, n_drugs: int = 6, seed: int = 0) -> Simulation:
    """Draw a screen in which variance, correlation and principal components all find signal.

    Half of the genes follow one of a few pathways, whose activity differs by tissue; the rest are
    quiet noise. A drug's response follows three genes of one pathway, which vary more than most.
    """
    if n_lines < 2 or n_genes < 2 * N_MARKERS or n_drugs < 1:
        raise InputError(f"A simulation needs 2 lines, {2 * N_MARKERS} genes and 1 drug, or more.")
    rng = np.random.default_rng(seed)
    lines = pd.Index([str(9_000_001 + line) for line in range(n_lines)], name="COSMIC_ID")
    genes = np.array([f"SIMG{gene + 1:0{len(str(n_genes))}}" for gene in range(n_genes)])
    drugs = pd.Index([str(drug + 1) for drug in range(n_drugs)], name="DRUG_ID")

    n_pathways = max(1, min(N_PATHWAYS, n_genes // 20))
    members = np.array_split(rng.permutation(n_genes)[: n_genes // 2], n_pathways)
    markers = np.array(
        [
            np.roll(members[drug % n_pathways], -N_MARKERS * (drug // n_pathways))[:N_MARKERS]
            for drug in range(n_drugs)
        ]
    )
    tissue = rng.integers(N_TISSUES, size=n_lines)
    expression = _expression(rng, tissue, n_genes, members, markers)

    mutated = list(dict.fromkeys([*genes[markers[:, 0]], *genes[::10][:20]]))
    mutations = (rng.random((n_lines, len(mutated))) < 0.2).astype(int)
    ln_ic50 = _responses(rng, expression, markers)
    ln_ic50[:, 0] -= 2.0 * mutations[:, 0]

    segments = {
        f"cnaPANCAN{number}": block[:10].tolist()
        for number, block in enumerate(np.array_split(genes, N_SEGMENTS), start=1)
    }
    calls = [
        f"{('gain', 'loss')[index % 2]}_{name}_({','.join(block[:2])})"
        for index, (name, block) in enumerate(segments.items())
    ]
    untargeted = drugs[-1] if n_drugs > 1 else None
    again = pd.DataFrame(_measured_again(ln_ic50, seed), lines, drugs)
    return Simulation(
        expression=pd.DataFrame(expression.round(4), lines, genes),
        mutations=pd.DataFrame(mutations, lines, [f"{gene}_mut" for gene in mutated]),
        copy_number=pd.DataFrame(rng.binomial(1, 0.15, (n_lines, len(calls))), lines, calls),
        tissues=pd.Series([f"sim_tissue_{n + 1}" for n in tissue], lines, name="TISSUE_FACTOR"),
        ln_ic50=pd.DataFrame(ln_ic50.round(4), lines, drugs),
        second_screen=again.loc[:, drugs != untargeted],
        markers=dict(zip(drugs, genes[markers].tolist(), strict=True)),
        targets={
            drug: NO_TARGET if drug == untargeted else str(gene)
            for drug, gene in zip(drugs, genes[markers[:, 0]], strict=True)
        },
        pathways={
            f"SIM_PATHWAY_{number}": sorted(genes[block].tolist())
            for number, block in enumerate(members, start=1)
        },
        segments=segments,
        mutation_drug=drugs[0],
        untargeted_drug=untargeted,
    )


def _expression(
    rng: np.random.Generator,
    tissue: NDArray[np.int64],
    n_genes: int,
    members: Sequence[NDArray[np.int64]],
    markers: NDArray[np.int64],
) -> Floats:
    noise = rng.uniform(0.5, 0.9, n_genes)
    loading = rng.uniform(0.3, 0.6, n_genes)
    noise[markers], loading[markers] = 1.2, 0.8
    expression = rng.uniform(4, 10, n_genes) + noise * rng.normal(size=(len(tissue), n_genes))
    for genes in members:
        activity = 0.5 * rng.normal(size=N_TISSUES)[tissue] + 0.8 * rng.normal(size=len(tissue))
        expression[:, genes] += np.outer(activity, loading[genes])
    return expression


def _responses(rng: np.random.Generator, expression: Floats, markers: NDArray[np.int64]) -> Floats:
    n_drugs = len(markers)
    effect = (expression - expression.mean(axis=0))[:, markers] @ np.array([0.55, 0.45, 0.45])
    ln_ic50 = rng.uniform(0, 3, n_drugs) + rng.choice([-1, 1], n_drugs) * effect
    ln_ic50 += 0.6 * rng.normal(size=ln_ic50.shape)
    missing = rng.random(ln_ic50.shape) < MISSING_SHARE
    missing[missing.all(axis=1)] = False  # Every line stays in the response file.
    return np.where(missing, np.nan, ln_ic50)


def _measured_again(ln_ic50: Floats, seed: int) -> Floats:
    rng = np.random.default_rng([seed, 2])
    again = 1 + 0.8 * ln_ic50 + 0.7 * rng.normal(size=ln_ic50.shape)
    return np.where(rng.random(again.shape) < MISSING_SHARE, np.nan, again).round(4)


def _long(ln_ic50: pd.DataFrame) -> pd.DataFrame:
    table = ln_ic50.stack().dropna().rename("LN_IC50").reset_index()
    return table.assign(MAX_CONC=30.0, AUC=(1 / (1 + np.exp(-table["LN_IC50"] / 3))).round(5))


def _write_gmt(path: Path, sets: Mapping[str, Sequence[str]]) -> None:
    rows = ("\t".join([name, "simulated", *genes]) + "\n" for name, genes in sets.items())
    path.write_text("".join(rows), encoding="utf-8")
