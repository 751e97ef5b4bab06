import csv
import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

import gridrun
from gridrun import analysis
from gridrun.report.figures import RECIPES, Figures
from gridrun.report.findings import findings, verdict
from tests.analysis.runs import demo_run
from tests.support import GRID, run_in_process

DRUG = '</script><img src=x onerror="document.title=1">$a^$'
FORMULA = "=HYPERLINK(1)+../x"
GENE = "@SUM(A1)<b>gene</b>"
BROWSER_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return demo_run(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def hostile(simulation, tmp_path_factory):
    """The figures of a run whose drugs and top gene are named like markup and formulas."""
    folder = tmp_path_factory.mktemp("hostile")
    data = {key: str(folder / name) for key, name in simulation.write(folder).items()}
    response = pd.read_csv(data["response"])
    response = response.replace({"Simudrug-2": DRUG, "Simudrug-1": FORMULA})
    response.to_csv(data["response"], index=False)
    expression = folder / "expression.txt"
    expression.write_text(expression.read_text().replace(simulation.markers["2"][0], GENE))
    experiment = {"data": data | {"measure": "ln_ic50"}, "grid": GRID | {"reducers": "correlation"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gridrun.sweep.driver.run_trials", run_in_process)
        return Figures(gridrun.run(experiment, folder / "run"))


@pytest.fixture
def browse():
    """Opens a file in Chromium. Afterwards, checks that it neither complained nor fetched."""
    from playwright.sync_api import sync_playwright

    path = os.environ.get("GRIDRUN_BROWSER") or shutil.which("chromium")
    if not path:
        pytest.skip("needs chromium on the PATH, or its path in GRIDRUN_BROWSER")
    complaints, requests, opened = [], [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS).new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))

        def browse(file):
            opened.append(file.as_uri())
            page.goto(file.as_uri())
            return page

        yield browse
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == opened


def test_a_reader_can_search_for_a_drug_and_open_it(demo, browse, tmp_path):
    page = browse(gridrun.write_report(demo, tmp_path))
    assert "Models beat the baseline for 6 of 6 drugs." in page.inner_text("#findings")
    assert "simulated" in page.inner_text("header")
    assert page.locator("figure").count() == len(RECIPES)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.locator("#figure-ranks").get_by_role("button", name="Learners").click()
    assert page.locator("#figure-ranks img:visible").get_attribute("alt").endswith("Learners")
    page.get_by_role("link", name="the best learner is elastic_net").click()
    assert page.locator("#figure-differences img:visible").get_attribute("alt").endswith("Learners")

    page.get_by_role("button", name="Drug", exact=True).click()
    assert page.locator(".drug button").first.inner_text() == "Simudrug-1"
    page.get_by_role("searchbox").fill("simudrug-3")
    assert page.locator(".drug").count() == 1
    page.get_by_role("button", name="Simudrug-3", exact=True).click()
    results, panels = gridrun.load(demo), page.locator(".panels")
    best = results.best.query("drug_id == '3'").iloc[0]
    assert panels.locator("circle").count() == best.n_test
    assert f"correlation, k = {best.k}: {best.test_mse:.4g}" in panels.text_content()
    top = results.features.query("drug_id == '3' and reducer == 'correlation' and rank == 1")
    assert top.feature.item() in panels.text_content()
    beside = results.best_vs_baselines.query("drug_id == '3'").iloc[0]
    row = page.locator(".drug").inner_text().split()
    assert row[-2:] == [f"{beside.within_tissue_pearson:.2f}", f"{beside.external_pearson:.2f}"]
    tissue_mean = panels.locator(".rivals tr", has_text="tissue mean").inner_text()
    assert f"{beside.tissue_mean_mse / beside.training_mean_mse:.2f}" in tissue_mean
    assert "A yardstick, not a model" in panels.inner_text()
    page.get_by_label("Learner", exact=True).select_option("boosting")
    assert panels.locator("polyline").count() == 4

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_findings_on_baselines_agree_with_the_view(demo):
    view = gridrun.load(demo).best_vs_baselines
    said = " ".join(" ".join(finding[:2]) for finding in findings(Figures(demo).source))
    assert f"the tissue mean for {(view.test_mse < view.tissue_mean_mse).sum()} of 6" in said
    assert f"has {(view.test_mse / view.general_sensitivity_mse).median():.0%} of its" in said
    assert f"{view.within_tissue_pearson.median():.2f} within tissue" in said
    assert f"On the second screen, the median r is {view.external_pearson.median():.2f}" in said
    assert f"at {view.screen_agreement.median():.2f}. Left out: 1 drug without" in said


@pytest.mark.usefixtures("without_ray")
def test_a_report_on_unseen_tissues_says_so_and_leaves_out_the_tissue_mean(all_data, tmp_path):
    data = all_data | {"exclude_tissues": "sim_tissue_4"}
    experiment = {"data": data, "grid": GRID, "split": {"by": "tissue", "folds": 2}}
    figures = Figures(gridrun.run(experiment, tmp_path))
    page = gridrun.write_report(figures.run).read_text()
    for text in "without sim_tissue_4", "no model has seen", "Whole tissues were held out":
        assert text in page
    assert "beat the tissue mean" not in page
    shown = figures["baselines"].charts["Across drugs"].table
    assert set(shown.predictor) == {"best_model", "general_sensitivity"}


@pytest.mark.usefixtures("without_ray")
def test_coefficients_are_told_from_shares_even_when_none_is_negative(data, simulation, tmp_path):
    ranked = simulation.expression.corrwith(simulation.ln_ic50["1"]).nlargest(2)
    reducers = {"gene_list": {"genes": list(ranked.index)}}
    learners = ["ridge", {"random_forest": {"trees": 10}}]
    grid = {"drugs": 1, "reducers": reducers, "k": 2, "learners": learners}
    run = analysis.Run(gridrun.run({"data": data, "grid": grid}, tmp_path))
    top = analysis.top_features(run, run.trials)
    assert (top.importance > 0).all()
    assert set(top.model[top.signed]) == {"gene_list + ridge"}


def test_names_like_markup_stay_text_in_the_page(hostile, browse):
    page = browse(gridrun.write_report(hostile.run))
    page.get_by_role("searchbox").fill(GENE)
    page.get_by_role("button", name=DRUG).click()
    assert GENE in page.locator(".panels").text_content()
    assert page.locator("b, img[src=x]").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator(".drugs thead th").count() == page.locator(".drug td").count()
    assert page.title() == "run: gridrun report"


def test_names_like_formulas_stay_text_in_the_exports(hostile, tmp_path):
    assert {path.parent for path in hostile.export(tmp_path, ["svg"])} == {tmp_path}
    cells = set()
    for path in tmp_path.glob("*.csv"):
        cells.update(cell for row in csv.reader(path.read_text().splitlines()) for cell in row)
    assert {DRUG, f"'{FORMULA}", f"'{GENE}"} <= cells
    assert not [cell for cell in cells if re.match(r"[=@+]|-\D|'-\d", cell)]
    drawn = ElementTree.parse(tmp_path / "best_models-gain-against-r.svg").getroot()
    assert DRUG[:17] in "".join(drawn.itertext())


@pytest.mark.usefixtures("without_ray")
def test_one_trial_gives_a_report_and_exports_that_say_what_is_missing(cli, data, tmp_path):
    grid = GRID | {"drugs": [1], "reducers": "pca", "k": [2, 500]}
    folder = gridrun.run({"data": data, "grid": grid}, tmp_path / "run").folder
    status, out, _ = cli("report", folder, "--export", tmp_path / "figures")
    assert (status, out) == (0, f"{folder / 'report.html'}\n")
    page = (folder / "report.html").read_text()
    assert "two values in grid.k" in page
    assert "Tissue is unknown" in page
    assert "Set data.tissues" in page
    assert "set data.external_response" in page
    assert "above the 75 features" in page
    starts = {"svg": b"<?xml", "pdf": b"%PDF", "png": b"\x89PNG", "csv": b"reducer,n_fits"}
    for suffix, start in starts.items():
        assert (tmp_path / "figures" / f"reducer_times.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize("n_trials", [0, 7])
def test_an_unfinished_run_gives_a_report(all_data, monkeypatch, browse, tmp_path, n_trials):
    def run_some(study, keys, writer, *_):
        run_in_process(study, keys[:n_trials], writer)
        writer.add_failure(keys[-1].columns(), "error", "it <broke>")

    monkeypatch.setattr("gridrun.sweep.driver.run_trials", run_some)
    grid = GRID | {"reducers": ["correlation", "pca", "targets", "genome_wide"]}
    page = browse(gridrun.write_report(gridrun.run({"data": all_data, "grid": grid}, tmp_path)))
    assert f"{n_trials} of 12 trials are done" in page.inner_text("header")
    assert "it <broke>" in page.inner_text("#failures")
    assert bool(page.locator(".drug").count()) == bool(n_trials)
    assert page.locator(".drug", has_text="so far").count() == bool(n_trials)


@pytest.mark.usefixtures("without_ray")
def test_constant_predictions_give_a_report(all_data, tmp_path):
    grid = {
        "drugs": [1, 2, 3],
        "reducers": ["correlation", "targets_signatures", "genome_wide"],
        "k": [2, 5],
        "learners": {"elastic_net": {"alpha": 1, "lambda": 1000}},
    }
    results = gridrun.run({"data": all_data, "grid": grid}, tmp_path / "run")
    page = gridrun.write_report(results).read_text()
    assert "Models beat the baseline for 0 of 3 drugs." in page
    assert len(results.no_gain) == 3
    assert "Left out: 3 constant predictions, which have no r." in page
    drugs = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["drugs"]
    assert [(drug["r"], drug["genes"]) for drug in drugs] == [(None, None)] * 3


@pytest.mark.usefixtures("without_ray")
@pytest.mark.parametrize("drugs", [[2, 3], "all"], ids=["only tiny drugs", "one whole drug"])
def test_drugs_with_no_one_or_four_lines_give_a_report(simulation, tmp_path, drugs):
    data = {key: str(tmp_path / name) for key, name in simulation.write(tmp_path).items()}
    response = pd.read_csv(data["response"])
    lines = response.DRUG_ID.map({1: 0, 2: 1, 3: 4, 4: len(response)})
    response.loc[response.groupby("DRUG_ID").cumcount() >= lines, "LN_IC50"] = None
    response.to_csv(data["response"], index=False)
    experiment = {"data": data | {"measure": "ln_ic50"}, "grid": GRID | {"drugs": drugs}}
    run = analysis.Run(gridrun.run(experiment, tmp_path / "run"))
    page = gridrun.write_report(run).read_text()
    assert "too few measured lines" in page
    listed = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["drugs"]
    assert [drug["id"] for drug in listed] == ["4"] * (drugs == "all")
    for claims in analysis.eckhart_claims(run), analysis.koras_claims(run):
        assert drugs == "all" or claims.by_cv.str.startswith("Not measured").all()


@pytest.mark.parametrize(
    ("gaps", "headline"),
    [
        ([1] * 20, "The best learner is a."),
        ([1] * 4, "On these 4 drugs, the best learner is a."),
        ([3, -1, 1, -1], "No learner is clearly the best."),
        # Wilcoxon's test is significant, but the interval of the mean covers zero.
        ([1] * 19 + [-15], "No learner is clearly the best."),
    ],
)
def test_a_method_is_named_best_only_if_its_interval_is_above_zero(gaps, headline):
    pairs = analysis.paired_differences(pd.DataFrame({"a": 0, "b": gaps}))
    assert verdict(pairs, "learner")[0] == headline


@pytest.mark.usefixtures("without_ray")
def test_findings_do_not_contradict_picks_that_change_between_repeats(data, tmp_path):
    experiment = {"data": data, "grid": GRID | {"k": 2}, "split": {"repeats": 2}}
    run = analysis.Run(gridrun.run(experiment, tmp_path))
    table = run.trials
    # Each reducer is picked in one repeat. That gains for drug 1, though neither does on average.
    picked = (table.reducer == "pca") == (table["repeat"] == 0)
    ratio = picked.map({True: 0.9, False: 1.5})
    ratio = ratio.where(table.drug_id == "1", picked.map({True: 1.2, False: 1.1}))
    run.trials = table.assign(cv_mse=2.0 - picked, test_mse=ratio, mse_ratio=ratio)
    said = " ".join(" ".join(finding[:2]) for finding in findings(Figures(run).source))
    assert "Not even the luckiest setting gains for Simudrug-2." in said
    assert "understate" not in said


def test_the_papers_pathway_chart_says_that_test_results_chose_its_drugs(demo):
    assert "on the test lines" in Figures(demo)["pathways"].charts["As in the paper"].note


@pytest.mark.usefixtures("without_ray")
def test_a_k_that_one_reducer_lacks_gets_a_tab_without_that_reducer(data, tmp_path):
    grid = [
        GRID | {"reducers": ["correlation", "pca"], "k": [2, 3, 9]},
        GRID | {"reducers": "variance", "k": [2, 3]},
    ]
    charts = Figures(gridrun.run({"data": data, "grid": grid}, tmp_path))["error_by_k"].charts
    assert set(charts["Reducers"].table.k) == {2, 3}
    assert "Without k = 9" in charts["Reducers"].note
    assert set(charts["Reducers with every k"].table.k) == {2, 3, 9}
    assert "variance" in charts["Reducers with every k"].note


@pytest.mark.parametrize("option", ["--out", "--export", "--loss"])
def test_a_bad_option_gets_one_line(cli, hostile, option):
    value = "7" if option == "--loss" else hostile.run.folder / "manifest.json" / "below"
    status, out, error = cli("report", hostile.run.folder, option, value)
    assert (status, out, len(error.splitlines())) == (2, "", 1)


def test_the_report_needs_no_sweep_library():
    script = (
        "import gridrun.report.html, sys;"
        "print({'ray', 'torch', 'numba', 'sklearn', 'optuna'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
