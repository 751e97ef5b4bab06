import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gridrun.data.simulated import simulate


@pytest.fixture(scope="module")
def screen():
    return simulate()


def test_correlation_variance_and_components_find_the_signal(screen):
    varied = set(screen.expression.var().nlargest(25).index)
    centred = screen.expression - screen.expression.mean()
    components = np.linalg.svd(centred, full_matrices=False)[0][:, :10]
    for drug, markers in screen.markers.items():
        response = screen.ln_ic50[drug]
        assert set(markers) <= set(screen.expression.corrwith(response).abs().nlargest(5).index)
        assert set(markers) <= varied
        y = (response - response.mean()).fillna(0)
        assert np.sum((components.T @ y) ** 2) > 0.3 * np.sum(y**2)


def test_the_seed_decides_the_screen():
    first, again, other = (simulate(20, 30, 2, seed).ln_ic50 for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_everything_written_loads_with_what_was_planted(screen, load, tmp_path):
    panel = load(**screen.write(tmp_path, everything=True))
    known = json.loads(json.dumps(panel.annotations))
    assert_array_equal(panel.matrix[:, panel.columns("expression")], screen.expression)
    assert_array_equal(panel.responses.T, screen.ln_ic50)
    assert np.isnan(panel.responses).any()
    assert panel.line_details["tissue"] == screen.tissues.tolist()
    assert (known["pathways"], known["segments"]) == (screen.pathways, screen.segments)
    assert known["compounds"] == screen.targets
    assert screen.targets[screen.untargeted_drug] not in panel.features
    assert list(known["thresholds"]) == panel.drug_ids
    markers = {gene for genes in screen.markers.values() for gene in genes}
    assert set(known["drivers"]["genes"][: len(markers)]) == markers
    assert markers <= {gene for genes in known["signatures"].values() for gene in genes}

    drug = screen.mutation_drug
    mutated = panel.matrix[:, panel.features.index(f"{screen.targets[drug]}_mut")] == 1
    assert np.nanmean(panel.response(drug)[mutated]) < np.nanmean(panel.response(drug)) - 1
