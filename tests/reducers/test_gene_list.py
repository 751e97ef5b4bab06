import pytest

import gridrun

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture
def run(tmp_path, data):
    def run(*reducers, k="all", **more):
        grid = {"drugs": 1, "reducers": list(reducers), "k": k, "learners": "elastic_net"}
        return gridrun.run({"data": data | more, "grid": grid}, tmp_path / "run", quiet=True)

    return run


@pytest.fixture
def file(tmp_path):
    def file(name, *genes):
        (tmp_path / name).write_text("\n".join(genes))
        return str(tmp_path / name)

    return file


def features(results):
    return results.features.groupby("reducer").feature.agg(list).to_dict()


@pytest.mark.parametrize(
    "genes", [["SIMG009", "NOPE", "simg002", "SIMG009", "SIMG005"], "SIMG009, NOPE simg002 SIMG005"]
)
def test_k_takes_the_first_measured_genes_and_the_unknown_one_is_named(run, genes):
    results = run({"gene_list": {"genes": genes}}, k=[2, 4, "all"])
    assert features(results) == {"gene_list": ["SIMG009", "SIMG002", "SIMG005"]}
    assert results.trials.n_features.tolist() == [2, 3]
    assert "above the 3 features" in results.failures.message.item()
    assert "gene_list: 3 of the 4 genes are measured; left out: NOPE." in results.manifest.notes


def test_a_gene_brings_its_features_of_the_types_asked_for(run, all_data, simulation):
    target = simulation.targets[simulation.mutation_drug]
    options = {
        "genes": [target, "tissue_sim_tissue_2"],
        "types": ["expression", "mutation", "tissue"],
    }
    results = run({"gene_list": options}, **all_data)
    assert features(results)["gene_list"] == [target, f"{target}_mut", "tissue_sim_tissue_2"]


def test_lists_may_be_added_but_not_changed_and_resuming_needs_no_file(run, file, tmp_path):
    first, second = file("a.txt", "SIMG003", "SIMG001"), file("b.csv", "gene", "SIMG007")
    run("gene_list", gene_lists=first)
    other = {"other": {"use": "gene_list", "name": "b"}}
    results = run("gene_list", other, gene_lists=[first, second])
    with pytest.raises(gridrun.InputError, match='list of gene_list was "SIMG003, SIMG001'):
        run("gene_list", gene_lists=file("a.txt", "SIMG001", "SIMG003"))

    for path in tmp_path / "a.txt", tmp_path / "b.csv", *(tmp_path / "run/trials").iterdir():
        path.unlink()
    results = gridrun.resume(results.folder, quiet=True)
    assert features(results) == {"gene_list": ["SIMG003", "SIMG001"], "other": ["SIMG007"]}


@pytest.mark.parametrize(
    ("options", "with_file", "message"),
    [
        ({}, False, "gene_list: A gene list needs its genes"),
        ({"genes": "panel.txt"}, False, "a file of genes goes under data.gene_lists"),
        ({"genes": []}, True, "it is empty"),
        ({"name": "pannel"}, True, "no list named 'pannel'. Did you mean 'panel'"),
        ({"name": "panel", "genes": "SIMG001"}, True, "Keep one"),
    ],
)
def test_a_list_that_gives_no_gene_is_refused(run, file, options, with_file, message):
    more = {"gene_lists": file("panel.txt", "SIMG001")} if with_file else {}
    with pytest.raises(gridrun.InputError, match=message):
        run({"gene_list": options}, **more)
