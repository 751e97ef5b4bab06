"""The inputs of a run, aligned on the same cell lines."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gridrun.arrays import Floats, Indices


@dataclass(frozen=True)
class Panel:
    """Features and responses of the same cell lines, in an order that no file's order affects.

    Every field but the two arrays is plain JSON data.

    Attributes
    ----------
    cell_lines : list of str
        Sorted ids.
    features, feature_types : list of str
        Each column's distinct name, and its type: expression, mutation, copy_number or tissue.
        Columns are grouped by type in that order, and sorted by name within a type.
    matrix : ndarray of shape (n_lines, n_features)
        C-ordered and finite.
    drug_ids, drug_names : list of str
        Every drug in the response file, sorted by id (numbers by value).
    responses : ndarray of shape (n_drugs, n_lines)
        NaN where a drug was not measured.
    measure : str
        What the responses are, such as "ln_ic50".
    line_details, drug_details : mapping
        Further columns for the `cell_lines` (name, tissue) and `drugs` (targets, target_pathway,
        external_drug_id) tables, None where unknown.
    annotations : mapping
        The content of each annotation file, by its key under `data`. A split file's is under
        "split": the fold of each cell line in order, 0 for the test set.
    external : mapping
        A second screen's value on each line, or None, for each drug that it has too. It is no
        annotation, because reducers are given those and this may only score.
    notes : list of str
        What was found, dropped and why, in sentences for the user.
    """

    cell_lines: list[str]
    features: list[str]
    feature_types: list[str]
    matrix: Floats
    drug_ids: list[str]
    drug_names: list[str]
    responses: Floats
    measure: str
    line_details: Mapping[str, list[str | None]] = field(default_factory=dict)
    drug_details: Mapping[str, list[str | None]] = field(default_factory=dict)
    annotations: Mapping[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    external: Mapping[str, list[float | None]] = field(default_factory=dict)

    @cached_property
    def drug_index(self) -> dict[str, int]:
        return {drug_id: index for index, drug_id in enumerate(self.drug_ids)}

    def response(self, drug_id: str) -> Floats:
        return self.responses[self.drug_index[drug_id]]

    @cached_property
    def tissue_names(self) -> list[str]:
        """The known tissues, whether or not they are features."""
        return sorted({name for name in self.line_details.get("tissue", ()) if name})

    @cached_property
    def tissue_codes(self) -> Indices:
        """Each line's place in `tissue_names`, or -1."""
        codes = {name: code for code, name in enumerate(self.tissue_names)}
        tissues = self.line_details.get("tissue", [None] * len(self.cell_lines))
        return np.array([codes.get(name or "", -1) for name in tissues], dtype=np.intp)

    @cached_property
    def external_responses(self) -> dict[str, Floats]:
        """`external` as arrays, with NaN where it has no value."""
        return {drug: np.array(values, dtype=np.float64) for drug, values in self.external.items()}

    def n_external(self, drug_id: str, lines: Indices) -> int | None:
        """On how many of `lines` the second screen measured the drug; None without that screen."""
        if drug_id not in self.external:
            return 0 if self.external else None
        return int(np.isfinite(self.external_responses[drug_id][lines]).sum())

    def columns(self, *types: str) -> Indices:
        """Positions of the features of these types."""
        return np.flatnonzero([kind in types for kind in self.feature_types])

    @cached_property
    def hashes(self) -> dict[str, str]:
        """SHA-256 of each input's content as read, so that saving a file anew changes none."""
        hashes = {
            "cell lines": _hash(self.cell_lines),
            "response": _hash(self.drug_ids, np.nan_to_num(self.responses, nan=np.inf)),
        }
        for kind in dict.fromkeys(self.feature_types):
            span = slice(*(self.columns(kind)[[0, -1]] + [0, 1]))
            hashes[kind] = _hash(self.features[span], self.matrix[:, span])
        if self.tissue_names:
            hashes["tissue names"] = _hash(self.line_details["tissue"])
        if self.external:
            values = np.nan_to_num([*self.external_responses.values()], nan=np.inf)
            hashes["external_response"] = _hash(list(self.external), values)
        return hashes | {key: _hash(content) for key, content in self.annotations.items()}


def _hash(names: Any, values: Floats | None = None) -> str:
    digest = hashlib.sha256(json.dumps(names, sort_keys=True).encode())
    for row in () if values is None else values:
        digest.update(row.tobytes())
    return digest.hexdigest()
