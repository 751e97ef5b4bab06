"""Figures on prior knowledge against the whole genome."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from gridrun import analysis
from gridrun.analysis.feature_sets import GENOME_WIDE, RESTRICTED, class_scores, classed
from gridrun.analysis.picks import constants_note
from gridrun.analysis.run import require
from gridrun.data.findings import count
from gridrun.report import plots
from gridrun.report.cards import Chart, Section, Tabs
from gridrun.report.method_figures import basis
from gridrun.report.source import Source
from gridrun.report.style import PICKS, Look, label

KNOWLEDGE = Section("knowledge", "Drug targets against the whole genome")
CLASSES = {GENOME_WIDE: Look(GENOME_WIDE, "#332288"), RESTRICTED: Look(RESTRICTED, "#44AA99", "s")}
PAPER_PATHWAYS = ("DNA replication", "RTK signaling")


@KNOWLEDGE.figure("r of each model", "Koras 4a")
def model_correlations(source: Source) -> Tabs:
    """Test r across drugs. Boxes are quartiles, and whiskers reach the 5th and 95th percentile."""
    trials = classed(source.run)

    def chart(found: analysis.Comparison) -> Chart:
        table = analysis.scores(found.trials, ["model"])
        require(table.dropna(subset="test_pearson"), "a prediction that is not constant")
        order = table.groupby("model").test_pearson.transform("median")
        return Chart(
            table.loc[order.sort_values(ascending=False).index],
            partial(plots.boxes, row="model", x="test_pearson"),
            "test r",
            note=basis(found) + constants_note(table),
        )

    usual, fullest = analysis.compare(trials, "model"), analysis.compare(trials, "model", 0)
    more = {"More models": partial(chart, fullest)} if fullest.methods != usual.methods else {}
    return {"Most drugs": partial(chart, usual), **more}


@KNOWLEDGE.figure("Which feature set wins", "Koras 4b, 4c, 4d")
def feature_set_wins(source: Source) -> Tabs:
    """Restricted features come from a drug's targets and their pathways. Wins count the drugs for
    which some model beats the baseline on the test lines, as in the paper."""
    trials = classed(source.run)
    models = analysis.compare(trials, "model").methods
    won = analysis.side_by_side(partial(analysis.koras_wins, trials, models), "test_r")

    def wins(complete: bool) -> Chart:
        needed = "a drug with every model" if complete else "a drug that lacks a model"
        table = require(won[won.complete == complete], needed)
        table = table.sort_values(["pick", "wins"], ascending=[True, False])
        drugs = count(round(table.wins[table.pick == "cv"].sum()), "drug")
        note = f"{drugs} {'with all' if complete else 'without all'} {len(models)} models."
        draw = partial(plots.bars, row="model", x="wins", hue=("pick", PICKS))
        return Chart(table, draw, "drugs won", note=note)

    def gaps() -> Chart:
        table = analysis.side_by_side(partial(analysis.class_gaps, source.run), "test_r")
        draw = partial(plots.boxes, row="winner", x="gap", hue=("pick", PICKS))
        note = constants_note(class_scores(source.run))
        return Chart(table, draw, "gap in test r", "the higher test r", note)

    others = {} if won.complete.all() else {"The other drugs": partial(wins, False)}
    return {"Drugs with all models": partial(wins, True), **others, "By how much": gaps}


@KNOWLEDGE.figure("By target pathway", "Koras 5a, 2c")
def pathways(source: Source) -> Tabs:
    """The paper tests each pathway with one point for each drug and model, and halves the p. The
    paired test has one pair for each drug, and is corrected for the number of pathways."""

    def papers() -> Chart:
        table = analysis.pathway_scores(source.run)
        table = table.merge(analysis.pathway_tests(table)[["target_pathway", "p", "p_paper"]])

        def draw(ax: Axes, table: pd.DataFrame) -> None:
            stars = (table.p_paper < 0.05).map({True: " *", False: ""})
            named = table.assign(row=table.target_pathway.map(partial(label, limit=30)) + stars)
            order = table.groupby("target_pathway").test_pearson.transform("median")
            named = named.loc[order.sort_values(ascending=False).index]
            plots.boxes(ax, named, "row", "test_pearson", ("feature_class", CLASSES))

        note = (
            "Only the drugs for which some model beats the baseline on the test lines, which "
            f"flatters r. * The paper's Mann-Whitney p is below 0.05.{constants_note(table)}"
        )
        return Chart(table, draw, "test r", note=note)

    def paired() -> Chart:
        table = analysis.pathway_paired_tests(source.run).sort_values("lead", ascending=False)

        def draw(ax: Axes, table: pd.DataFrame) -> None:
            rows = [
                f"{label(row.target_pathway, 26)} ({row.n_drugs}){' *' * (row.p_holm < 0.05)}"
                for row in table.itertuples()
            ]
            plots.dots(ax, table.assign(row=rows), "row", "lead")
            plots.rule(ax, x=0)

        note = "In brackets, the drugs. * Wilcoxon's p is below 0.05 after Holm's correction."
        note += constants_note(class_scores(source.run))
        return Chart(table, draw, "r, genome-wide - restricted", note=note)

    def responses() -> Chart:
        draw = partial(plots.quantile_boxes, row="target_pathway")
        return Chart(analysis.responses_by_pathway(source.run), draw, "response")

    return {"As in the paper": papers, "Paired by drug": paired, "Responses": responses}


@KNOWLEDGE.figure("Every model, drug by drug", "Koras 7, 5b, 5c")
def drug_models(source: Source) -> Tabs:
    """A dot for each model, marked by its reducer. Drugs are in order of their highest test r,
    which flatters; in brackets, the number of features of that model."""
    every = analysis.scores(classed(source.run), ["model"])
    table = every.dropna(subset="test_pearson")
    table = table.merge(source.run.drugs[["drug_id", "target_pathway"]])
    table = table.sort_values("test_pearson", ascending=False)
    require(table, "a prediction that is not constant")

    def draw(ax: Axes, table: pd.DataFrame) -> None:
        top = table.drop_duplicates("drug_id").set_index("drug_id")
        names = top.drug.where(~top.drug.duplicated(keep=False), top.index + " " + top.drug)
        rows = names.map(partial(label, limit=24)) + top.n_features.map(" ({:,.0f})".format)
        named = table.assign(row=table.drug_id.map(rows))
        plots.dots(ax, named, "row", "test_pearson", ("reducer", source.looks["reducer"]))

    def chart(rows: pd.DataFrame, n: int) -> Chart:
        shown = rows.drug_id.unique()[:n]
        note = constants_note(every[every.drug_id.isin(shown)])
        return Chart(rows[rows.drug_id.isin(shown)], draw, "test r", note=note)

    sizes = table.groupby("target_pathway").drug_id.nunique().sort_values(ascending=False)
    chosen = sorted(sizes.index[sizes > 1], key=lambda name: name not in PAPER_PATHWAYS)[:2]
    return {"The first ten": partial(chart, table, 10)} | {
        name: partial(chart, table[table.target_pathway == name], 30) for name in chosen if name
    }


@KNOWLEDGE.figure("Sizes of the feature sets", "Koras 2a, 2b")
def feature_set_sizes(source: Source) -> Tabs:
    """Across drugs. Each tissue counts as a feature; the paper counts them as one."""
    table = analysis.scores(classed(source.run), ["reducer"])
    table = table.assign(n_lines=table.n_train + table.n_test)
    table = table.loc[table.groupby("reducer").n_features.transform("median").sort_values().index]
    draw = partial(plots.boxes, row="reducer")
    return {
        "Features": lambda: Chart(table, partial(draw, x="n_features", log=True), "features"),
        "Cell lines": lambda: Chart(table, partial(draw, x="n_lines"), "cell lines"),
    }


@KNOWLEDGE.figure("Few features beside all of them", "Koras 8")
def showcase(source: Source) -> Tabs:
    """Test lines of one split: the genome-wide elastic net beside the best restricted model. The
    drugs are the paper's, or else those for which cross-validation favours restricted most."""
    trials = analysis.showcase(source.run)
    columns = ["trial_id", "drug_id", "model", "feature_class", "test_pearson"]
    lines = source.run.rows_of("predictions", ["cell_line", "observed", "predicted"], trials)
    top = analysis.top_features(source.run, trials, 5)
    hue = ("feature_class", CLASSES)
    draw = partial(plots.scatter, x="observed", y="predicted", hue=hue, square=True)

    def chart(pair: pd.DataFrame) -> Chart:
        leading = top.merge(pair[["drug_id"]].head(1)).groupby("model").feature.agg(", ".join)
        note = "\n".join(
            f"{row.model}: r = {row.test_pearson:.2f}, led by {leading.get(row.model, 'nothing')}."
            for row in pair.itertuples()
        )
        return Chart(pair[columns].merge(lines), draw, "observed", "predicted", note)

    pairs = trials.groupby(["drug", "drug_id"], sort=False)
    return {f"{drug} ({id_})": partial(chart, pair) for (drug, id_), pair in pairs}
