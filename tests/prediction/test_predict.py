import io
import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline

import gridrun
from gridrun.data.simulated import simulate
from gridrun.errors import InputError
from gridrun.learners import LEARNERS
from gridrun.learners.elastic_net import ElasticNet
from gridrun.prediction import predict, refit
from gridrun.prediction.scale import Scale
from gridrun.reducers import REDUCERS
from gridrun.reducers.correlation import TopCorrelation
from gridrun.reducers.pca import ScaledPCA
from gridrun.store.inputs import stored_panel
from gridrun.store.location import locate
from tests.cluster.namespaces import run_isolated
from tests.cluster.test_s3 import command, start_s3
from tests.support import run_in_process

GRID = {"drugs": "all", "reducers": ["correlation", "pca"], "k": [3, 8], "learners": "elastic_net"}


def sweep(folder, data, grid=GRID, **sections):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gridrun.sweep.driver.run_trials", run_in_process)
        return gridrun.run({"data": data, "grid": grid, **sections}, folder, quiet=True)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A run on 200 simulated lines. `new` is the expression of 200 more, with genes in rows."""
    folder = tmp_path_factory.mktemp("world")
    simulation = simulate(n_lines=400, n_genes=300, n_drugs=4)
    names = simulation.write(folder, everything=True)
    files = {key: name if key == "measure" else str(folder / name) for key, name in names.items()}
    panel = stored_panel(sweep(folder / "all", files, GRID | {"drugs": 1, "k": 1}).folder)
    genes = panel.columns("expression")
    expression = pd.DataFrame(
        panel.matrix[:, genes].T, np.array(panel.features)[genes], panel.cell_lines
    ).rename_axis("gene")
    expression.iloc[:, ::2].to_csv(folder / "known.csv")
    files["expression"] = str(folder / "known.csv")
    data = {key: files[key] for key in ("expression", "response")}
    observed = pd.DataFrame(panel.responses, panel.drug_ids, panel.cell_lines).stack().dropna()
    run = sweep(folder / "run", data)
    return SimpleNamespace(
        run=run, data=data, files=files, new=expression.iloc[:, 1::2], observed=observed
    )


@pytest.fixture
def save(tmp_path):
    def write(frame, name="new.csv"):
        frame.to_csv(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def expected(world, tmp_path_factory):
    path = tmp_path_factory.mktemp("new") / "new.csv"
    world.new.to_csv(path)
    return predict(world.run, path, quiet=True)


def test_predictions_are_those_of_the_best_setting_refitted_on_all_lines(world, expected):
    panel = stored_panel(world.run.folder)
    for best in world.run.best.itertuples():
        params, y = json.loads(best.params), panel.response(best.drug_id)
        known, X = ~np.isnan(y), world.new.T.to_numpy()
        net = ElasticNet(params["alpha"], params["lambda"])
        if best.reducer == "pca":
            pca = ScaledPCA(best.k).fit(panel.matrix)
            own = net.fit(pca.transform(panel.matrix[known]), y[known]).predict(pca.transform(X))
        else:
            model = make_pipeline(TopCorrelation(best.k), net)
            own = model.fit(panel.matrix[known], y[known]).predict(X)
        assert_allclose(expected.predicted[expected.drug_id == best.drug_id], own, atol=1e-6)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_share_of_new_lines(world, save, level):
    frame = predict(world.run, save(world.new), level=level, quiet=True)
    frame = frame.set_index(["drug_id", "cell_line"]).loc[:, "lower":]
    frame = frame.assign(observed=world.observed).dropna()
    assert frame.observed.between(frame.lower, frame.upper).mean() == pytest.approx(level, abs=0.05)


@pytest.mark.parametrize("prefix", ["", "DATA.", "X"])
def test_samples_that_the_models_were_fitted_on_are_named(world, save, expected, prefix):
    known = pd.read_csv(world.data["expression"], index_col=0).add_prefix(prefix)
    seen = predict(world.run, save(known), drugs=1, quiet=True)
    assert "fitted on lines with the ids of 200 samples" in seen.attrs["notes"][-1]
    assert not any("fitted on" in note for note in expected.attrs["notes"])


def test_a_drug_may_be_a_number_out_of_a_table(world, save):
    assert set(predict(world.run, save(world.new), drugs=np.int64(2), quiet=True).drug_id) == {"2"}


def test_the_margin_is_the_conformal_quantile():
    fitted = refit.Refit(np.empty(0), np.arange(19.0, 0, -1), [])
    assert [fitted.margin(level) for level in (0.5, 0.9, 0.95, 0.96)] == [10, 18, 19, np.inf]


@pytest.mark.parametrize(
    "form", ["again", "shuffled", "transposed", "one thread", "more genes", "lower case"]
)
def test_the_numbers_do_not_depend_on_the_form_of_the_file(world, save, expected, form):
    new = {
        "shuffled": world.new.sample(frac=1, random_state=0),
        "lower case": world.new.rename(index=str.lower).T,
        "transposed": world.new.T.rename_axis(columns=None),
        "more genes": pd.concat([world.new.head().add_prefix("X", axis=0) * 100, world.new]),
    }.get(form, world.new)
    frame = predict(world.run, save(new), cpus=1 if form == "one thread" else 3, quiet=True)
    assert_frame_equal(frame, expected, check_exact=True)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("harmonise", [None, "sample"])
def test_a_sample_is_predicted_alone_as_among_others(world, save, transposed, harmonise):
    new = world.new.iloc[:, :20].copy()
    new.iloc[:2, 0] = np.nan
    options = {"harmonise": harmonise, "if_missing": "fill", "quiet": True}
    among = predict(world.run, save(new), **options)
    one = new.iloc[:, [5]]
    alone = predict(world.run, save(one.T if transposed else one), **options)
    assert_frame_equal(alone, among[20:24].reset_index(drop=True), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_csv_keeps_ids_as_written_and_safe(cli, world, save, tmp_path, transposed):
    ids = ["007", "1.0", "X1234567", "=1+1", "a,b", "2024-01-02", "DATA.906826", "Mäx", "data_2"]
    new = world.new.iloc[:, : len(ids)].set_axis(ids, axis=1)
    path, out = save(new.T if transposed else new), tmp_path / "out.csv"
    status, printed, _ = cli("predict", world.run.folder, path, "--drug", "simudrug-2")
    assert cli("predict", world.run.folder, path, "--drug", 2, "--out", out)[:2] == (status, "")
    assert (status, printed) == (0, out.read_text())
    frame = pd.read_csv(io.StringIO(printed), dtype=str)
    assert list(frame) == ["cell_line", "drug_id", "drug", "predicted", "lower", "upper"]
    assert frame.cell_line.tolist() == [*ids[:3], "'=1+1", *ids[4:6], "906826", *ids[7:]]


@pytest.mark.parametrize(
    ("reshape", "words"),
    [
        (lambda x: x.T.set_index(x.index[0]), "no ids of samples"),
        (lambda x: x.rename_axis(columns="sample").stack(), "a row for each line and gene"),
        (lambda x: x.add_prefix("other", axis=0), "none of the run's 300 features"),
        (lambda x: x.mask(x == x.iloc[7, 1], 71.2), "highest value|standard deviation"),
    ],
    ids=["no ids", "long", "other genes", "wild value"],
)
def test_a_file_that_would_be_misread_is_refused(world, save, reshape, words):
    with pytest.raises(InputError, match=words):
        predict(world.run, save(reshape(world.new.iloc[:, :3])))


def test_a_sample_may_be_called_sample(world, save, expected):
    frame = predict(world.run, save(world.new.iloc[:, :1].set_axis(["Sample"], axis=1)), quiet=True)
    assert set(frame.cell_line) == {"Sample"}
    assert_allclose(frame.predicted, expected.predicted[: len(frame)])


def test_a_file_without_a_header_is_refused(world, tmp_path):
    world.new.iloc[:, :2].to_csv(tmp_path / "bare.csv", header=False)
    with pytest.raises(InputError, match="not with a header"):
        predict(world.run, tmp_path / "bare.csv")


def test_a_run_on_some_tissues_says_so(world, save, tmp_path):
    tissue = stored_panel(world.run.folder.parent / "all").tissue_names[0]
    run = sweep(tmp_path / "run", world.files | {"keep_tissues": tissue}, GRID | {"drugs": 1})
    frame = predict(run, save(world.new), harmonise="off", quiet=True)
    assert f"The models know only these tissues: {tissue}." in frame.attrs["notes"]


def test_ensembl_ids_are_mapped_by_a_table(world, save, expected):
    ids = [f"ENSG{number:011}" for number in range(len(world.new))]
    table = save(
        pd.DataFrame({"symbol": world.new.index}, pd.Index(ids, name="ensembl_id")), "g.csv"
    )
    path = save(world.new.set_axis([f"{name}.4" for name in ids]))
    with pytest.raises(InputError, match=r"none of the run's 300 features.*--set data.genes="):
        predict(world.run, path)
    assert_frame_equal(predict(world.run, path, overrides=[f"data.genes={table}"]), expected)


@pytest.fixture(scope="module")
def narrow_and_wide(world, tmp_path_factory):
    """Drug 1 by two genes, which are returned, and drug 2 by all of them."""
    grid = [
        GRID | {"drugs": 1, "reducers": "correlation", "k": 2},
        GRID | {"drugs": 2, "reducers": "pca", "k": 8},
    ]
    run = sweep(tmp_path_factory.mktemp("two") / "run", world.data, grid)
    panel = stored_panel(run.folder)
    known = ~np.isnan(panel.response("1"))
    top = TopCorrelation(2).fit(panel.matrix[known], panel.response("1")[known])
    return run, top.get_feature_names_out(panel.features).tolist()


def test_too_many_missing_genes_depends_on_the_model(world, save, narrow_and_wide):
    run, used = narrow_and_wide
    whole = predict(run, save(world.new), quiet=True)
    assert_frame_equal(
        predict(run, save(world.new.loc[used]), drugs=1), whole[::2].reset_index(drop=True)
    )
    with pytest.raises(InputError, match=r"1 drug \(2\).*298 features"):
        predict(run, save(world.new.loc[used]))

    path = save(world.new.drop(used[0]))
    with pytest.raises(InputError, match=rf"1 drug \(1\).*\({used[0]}\).*--if-missing skip"):
        predict(run, path)
    skipped = predict(run, path, if_missing="skip", quiet=True)
    assert any(f"of the run's 300: {used[0]}." in note for note in skipped.attrs["notes"])
    assert skipped.loc[::2, "predicted":].isna().all(axis=None)
    assert_allclose(skipped.predicted[1::2], whole.predicted[1::2], atol=0.2)
    assert predict(run, path, if_missing="fill", quiet=True).predicted.notna().all()


def test_an_empty_cell_counts_against_its_own_sample(world, save, narrow_and_wide):
    run, used = narrow_and_wide
    new = world.new.copy()
    new.loc[used[0], new.columns[3]] = np.nan
    frame = predict(run, save(new), if_missing="skip", quiet=True)
    assert frame[frame.predicted.isna()].values[:, :2].tolist() == [[new.columns[3], "1"]]


def z_scores(x):
    return x.sub(x.mean(axis=1), axis=0).div(x.std(axis=1), axis=0)


def batch(x):
    return x.add(np.random.default_rng(0).normal(size=len(x)) * x.std(axis=1), axis=0)


@pytest.mark.parametrize(
    ("distort", "option"),
    [
        (lambda x: (2**x).round(), "sample"),
        (lambda x: x * np.log(2), "sample"),
        (lambda x: x + 1, "sample"),
        (z_scores, "cohort"),
        (batch, "cohort"),
    ],
    ids=["counts", "ln", "shift", "z-scores", "batch"],
)
def test_another_scale_is_refused_with_the_option_that_mends_it(
    world, save, expected, distort, option
):
    path = save(distort(world.new))
    with pytest.raises(InputError, match=f"not on the training.*Add --harmonise {option},"):
        predict(world.run, path)
    frame = predict(world.run, path, harmonise=option, quiet=True)
    assert "not guaranteed" in frame.attrs["notes"][-1]
    forced = predict(world.run, path, harmonise="off", quiet=True)
    assert "far off" in forced.attrs["notes"][-1]
    left, whole = ((f.predicted - expected.predicted).abs().mean() for f in (frame, forced))
    assert left < min(whole / 2, 0.15 * (expected.upper - expected.lower).mean())


def test_a_cohort_of_one_tissue_keeps_what_sets_it_apart(world):
    panel = stored_panel(world.run.folder)
    tissues = stored_panel(world.run.folder.parent / "all").line_details["tissue"][1::2]
    cohort = world.new.loc[:, np.array(tissues) == Counter(tissues).most_common(1)[0][0]]
    own = cohort.mean(axis=1).to_numpy() - panel.matrix.mean(axis=0)
    mended = Scale(panel.matrix).by_cohort(batch(cohort).T.to_numpy())
    assert np.corrcoef(own, mended.mean(axis=0) - panel.matrix.mean(axis=0))[0, 1] > 0.4


def test_what_cannot_be_harmonised_is_refused(world, save):
    path = save(z_scores(world.new).iloc[:, :1])
    for harmonise, words in (None, "not as z-scores"), ("sample", "rank"), ("cohort", "needs 10"):
        with pytest.raises(InputError, match=words):
            predict(world.run, path, harmonise=harmonise)


def test_replicates_of_one_line_are_no_batch(world, save):
    line = world.new.iloc[:, [0]].to_numpy()
    noise = np.random.default_rng(0).normal(0, 0.05, (len(line), 30))
    replicates = pd.DataFrame(line + noise, world.new.index).add_prefix("r")
    assert len(predict(world.run, save(replicates), quiet=True)) == 4 * 30


def test_other_data_types_are_given_or_passed_over(world, save, tmp_path):
    types = ["mutation", "copy_number", "tissue"]
    rich = {"rich": {"use": "genome_wide", "types": ["expression", *types]}}
    grid = [
        GRID | {"drugs": [1, 2], "reducers": rich},
        GRID | {"drugs": 1, "reducers": "random", "k": 1},
    ]
    run, path = sweep(tmp_path / "run", world.files, grid), save(world.new)
    files = {key: world.files[key] for key in ("mutations", "copy_number", "tissues")}
    full, plain = predict(run, path, quiet=True, **files), predict(run, path, quiet=True)
    assert [s["reducer"] for s in full.attrs["settings"].values()] == ["rich", "rich"]
    assert not any("Missing" in note for note in full.attrs["notes"])
    assert [s["reducer"] for s in plain.attrs["settings"].values()] == ["random"]
    assert [("--mutations, --copy-number, --tissues" in n) for n in plain.attrs["notes"][:2]] == [
        True
    ] * 2
    with pytest.raises(InputError, match=r"No setting .* give --copy-number, --tissues"):
        predict(run, path, drugs=2, mutations=files["mutations"])

    panel = stored_panel(run.folder)
    calls = [panel.features[column] for column in panel.columns("copy_number")]
    copies = save(pd.DataFrame(2, world.new.columns.rename("cell_line"), calls), "copies.csv")
    with pytest.raises(InputError, match="values such as 2, but the run's are from 0 to 1"):
        predict(run, path, **files | {"copy_number": copies})


def test_the_ensemble_is_refitted_on_the_types_that_are_given(world, save, tmp_path):
    grid = {"drugs": 1, "reducers": "genome_wide", "learners": "ensemble"}
    mutations, path = world.files["mutations"], save(world.new)
    rich = sweep(tmp_path / "rich", world.data | {"mutations": mutations}, grid)
    plain = predict(sweep(tmp_path / "plain", world.data, grid), path, quiet=True)
    without = predict(rich, path, quiet=True)
    assert_frame_equal(without, plain)
    assert "give --mutations" in without.attrs["notes"][0]
    assert (predict(rich, path, mutations=mutations, quiet=True).predicted != plain.predicted).all()


def test_a_file_of_other_samples_is_compared_with_the_expression_file(world, save, tmp_path):
    grid = GRID | {"drugs": 1, "reducers": {"genome_wide": {"types": "mutation"}}}
    run, path = sweep(tmp_path / "run", world.files, grid), save(world.new.add_prefix("new"))
    with pytest.raises(InputError, match=r"with the expression file.* Set data.columns.cell_line"):
        predict(run, path, mutations=world.files["mutations"])


@pytest.mark.parametrize("replaced", [True, False], ids=["replaced", "dropped"])
def test_an_earlier_gene_list_is_not_refitted_on_other_genes(world, save, tmp_path, replaced):
    first, second = tmp_path / "first.txt", tmp_path / "second.txt"
    first.write_text("\n".join(world.new.index[:5]))
    second.write_text("\n".join(world.new.index[5:10]))
    grid = GRID | {"drugs": 1, "reducers": "gene_list", "k": 5}
    sweep(tmp_path / "run", world.data | {"gene_lists": first}, grid)
    later = world.data | {"gene_lists": [second] * replaced}
    run = sweep(tmp_path / "run", later, GRID | {"drugs": 2})
    frame = predict(run, save(world.new), quiet=True)
    assert set(frame.drug_id) == {"2"}
    assert "no longer holds the code or inputs of gene_list" in frame.attrs["notes"][0]


def test_a_list_of_mutations_means_no_others(world, save, tmp_path):
    grid = GRID | {"drugs": 1, "reducers": {"genome_wide": {"types": "mutation"}}}
    run, new = sweep(tmp_path / "run", world.files, grid), world.new.iloc[:, :1]
    panel = stored_panel(run.folder)
    names = [panel.features[column] for column in panel.columns("mutation")]
    matrix = pd.DataFrame([np.arange(len(names)) == 0], new.columns.rename("cell_line"), names)
    listed = pd.DataFrame({"gene": names[0].removesuffix("_mut")}, matrix.index)
    frames = (
        predict(run, save(new), mutations=save(table, "m.csv"), quiet=True)
        for table in (matrix.astype(int), listed)
    )
    assert_frame_equal(*frames)


QUICK = {"random_forest": {"trees": 20}, "random": {"draws": 2}, "stability": {"halves": 5}}


@pytest.mark.parametrize(
    ("reducer", "learner"),
    [(name, "elastic_net") for name in REDUCERS]
    + [("variance", name) for name in LEARNERS]
    + [("correlation", "ridge"), ("genome_wide", "ensemble")],
)
def test_every_method_predicts_alike_on_any_number_of_threads(all_data, tmp_path, reducer, learner):
    grid = {
        "drugs": [1, 2],
        "reducers": {reducer: QUICK.get(reducer)},
        "k": "all" if reducer == "stability" else 4,
        "learners": {learner: QUICK.get(learner)},
    }
    run = sweep(tmp_path / "run", all_data, grid, split={"folds": 2}, search={"trials": 2})
    files = {key: all_data[key] for key in ("expression", "mutations", "copy_number", "tissues")}
    first, second = (predict(run, **files, cpus=cpus, quiet=True) for cpus in (1, 2))
    assert_frame_equal(first, second, check_exact=True)
    assert set(first.drug_id) == set(run.trials.drug_id)
    assert np.isfinite(first.loc[:, "predicted":]).all(axis=None)


def test_shared_fits_are_made_once_and_dropped(world, save, monkeypatch, tmp_path):
    run = sweep(tmp_path / "run", world.data, GRID | {"reducers": "pca"})
    fits, books = Counter(), []
    fit, start = ScaledPCA._fit, refit._ThreadFits.__init__
    monkeypatch.setattr(
        ScaledPCA, "_fit", lambda s, X, y: fits.update([len(X.matrix)]) or fit(s, X, y)
    )
    monkeypatch.setattr(refit._ThreadFits, "__init__", lambda s, r: books.append(s) or start(s, r))
    predict(run, save(world.new), cpus=3, quiet=True)
    assert fits[len(stored_panel(run.folder).matrix) + world.new.shape[1]] == 5 + 1
    assert [shared.groups for shared in books] == [{}]


def test_the_mean_is_over_settings_with_every_repeat(world, save, tmp_path):
    weak = GRID | {"drugs": 1, "reducers": ["variance", "random"], "k": 1}
    sweep(tmp_path / "run", world.data, weak, split={"repeats": 3})
    run = sweep(tmp_path / "run", world.data, GRID | {"drugs": 1})
    means = run.trials.groupby(["reducer", "k"]).cv_mse.mean()
    assert means.idxmin()[1] > 1
    [setting] = predict(run, save(world.new), quiet=True).attrs["settings"].values()
    assert setting["reducer"] == means[:, 1].idxmin()


def test_an_unfinished_run_predicts_what_it_can(world, save, tmp_path, monkeypatch):
    experiment = {"data": world.data, "grid": GRID}
    for n_trials in (0, 5):
        monkeypatch.setattr(
            "gridrun.sweep.driver.run_trials",
            lambda study, keys, *rest, n=n_trials: run_in_process(study, keys[:n], *rest),
        )
        run = gridrun.run(experiment, tmp_path / "run", quiet=True)
        if not n_trials:
            with pytest.raises(InputError, match=r"no finished trial.*gridrun resume"):
                predict(run, save(world.new))
    frame = predict(run, save(world.new), quiet=True)
    assert set(frame.drug_id) == {"1", "2"}
    assert "11 of the run's trials" in frame.attrs["notes"][0]
    assert "2 drugs with no finished trial (3, 4)" in frame.attrs["notes"][1]
    with pytest.raises(InputError, match="no finished trial of 3"):
        predict(run, save(world.new), drugs=[1, 3])


def test_a_drug_with_few_lines_gets_folds_of_its_own(world, save, tmp_path):
    response = pd.read_csv(world.data["response"])
    known = response.COSMIC_ID.astype(str).isin(stored_panel(world.run.folder).cell_lines)
    few = response[known].groupby("DRUG_ID").sample(13, random_state=0)
    path = save(pd.concat([few[few.DRUG_ID > 1], response[response.DRUG_ID == 1]]), "response.csv")
    data = world.data | {"response": str(path)}
    run = sweep(tmp_path / "run", data, GRID | {"k": 2}, split={"per_drug": True})
    frame = predict(run, save(world.new), level=0.95, quiet=True)
    assert frame.predicted.notna().sum() == 4 * world.new.shape[1]
    assert (np.isinf(frame.upper) == (frame.drug_id != "1")).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--out", "new.csv"], "one of the input files"),
        (["--out", "link.csv"], "one of the input files"),
        (["--out", "{response}"], "one of the input files"),
        (["--out", "run/manifest.json"], "the run's own files"),
        (["--out", "run/trials/x.csv"], "the run's own files"),
        (["--out", "nowhere/x.csv"], "There is no folder"),
        (["--out", "."], "is a folder"),
        (["--out", "x.xlsx"], "written as CSV"),
        (["--out", "old.csv", "--level", "90"], "between 0 and 1"),
        (["--out", "old.csv", "--drug", "Simudrag-1"], "Did you mean 'Simudrug-1'"),
        (["--harmonise", "samples"], "Did you mean 'sample'"),
        (["--set", "split.seed=1"], "only data.genes"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(
    cli, world, save, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(world.run.folder, "run")
    (tmp_path / "link.csv").symlink_to(save(world.new))
    (tmp_path / "old.csv").write_text("kept")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    status, out, error = cli(
        "predict", "run", "new.csv", *(a.format(**world.data) for a in arguments)
    )
    assert (status, out, len(error.splitlines())) == (2, "", 1)
    assert words in error
    assert files() == before


def predict_on_s3(data):
    start_s3()
    sweep("s3://results/run", data)
    out = "s3://results/run/predicted.csv"
    command("predict", "s3://results/run", data["expression"], "--out", out)
    return locate(out).read_bytes().decode()


@pytest.mark.slow
def test_a_folder_on_s3_predicts_the_same(cli, world):
    local = cli("predict", world.run.folder, world.data["expression"])[1]
    assert run_isolated(predict_on_s3, world.data) == local
