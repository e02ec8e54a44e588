"""The named fields in which examples are saved. docs/formats.md lists them."""

from dataclasses import fields as dataclass_fields
from typing import Any

import numpy as np
from scipy import sparse

from hypclf._label_model.covariance import Scatter
from hypclf._label_model.statistics import Statistics
from hypclf._model.baseline import Baseline
from hypclf._model.phrases import Phrases
from hypclf._model.rows import Rows
from hypclf._nn.correction import Correction
from hypclf._targets.targets import ClassSetTargets, MultiLabelTargets, Targets

from .encoder_fields import load_weights, weights_of
from .format import Fields


def matrix_fields(matrix: Any) -> np.ndarray | Fields:
    """Describe a sparse matrix by its CSR arrays. A dense one stands for itself."""
    if not sparse.issparse(matrix):
        return matrix
    matrix = sparse.csr_array(matrix)
    return Fields(
        data=matrix.data,
        indices=matrix.indices,
        indptr=matrix.indptr,
        shape=tuple(map(int, matrix.shape)),
    )


def build_matrix(fields: np.ndarray | Fields) -> Any:
    """Undo `matrix_fields`."""
    if not isinstance(fields, Fields):
        return fields
    arrays = (np.array(fields[name]) for name in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(tuple(arrays), shape=fields["shape"])
    matrix.check_format()  # SciPy's own code trusts the indices.
    return matrix


def phrase_fields(phrases: Phrases) -> Fields:
    """Describe some phrases."""
    return _attributes(phrases)


def row_fields(rows: Rows) -> Fields:
    """Describe the kept rows."""
    return Fields(
        _attributes(rows),
        targets=_target_fields(rows.targets),
        texts=rows.texts.tolist() if rows.has_text.any() else None,
        vectors=matrix_fields(rows.vectors),
    )


def build_rows(fields: Fields) -> Rows:
    """Undo `row_fields`."""
    n_rows = len(fields["digests"])
    values = Fields(
        fields,
        targets=_build_targets(fields["targets"]),
        texts=np.fromiter(fields["texts"] or [None] * n_rows, object, n_rows),
        vectors=build_matrix(fields["vectors"]),
    )
    return Rows(**values)


def _target_fields(targets: Targets) -> Fields:
    if isinstance(targets, MultiLabelTargets):
        return Fields(
            flags=matrix_fields(targets.flags),
            patterns=matrix_fields(targets.patterns),
            pattern_of_row=targets.pattern_of_row,
        )
    assert isinstance(targets, ClassSetTargets)
    return Fields(_attributes(targets), sets=matrix_fields(targets.sets))


def _build_targets(fields: Fields) -> Targets:
    values = {name: build_matrix(value) for name, value in fields.items()}
    return (
        MultiLabelTargets(**values) if "flags" in fields else ClassSetTargets(**values)
    )


def baseline_fields(baseline: Baseline) -> Fields:
    """Describe the head's last training."""
    correction, statistics = baseline.correction, baseline.statistics
    return Fields(
        _attributes(baseline),
        lineage=matrix_fields(baseline.lineage),
        statistics=statistics and _statistics_fields(statistics),
        correction=correction
        and Fields(
            settings=Fields(correction.settings), weights=weights_of(correction)
        ),
    )


def build_baseline(fields: Fields) -> Baseline:
    """Undo `baseline_fields`."""
    correction = None
    if (saved := fields["correction"]) is not None:
        correction = Correction(**saved["settings"]).float()
        load_weights(correction, saved["weights"])
    parts = {
        "lineage": build_matrix(fields["lineage"]),
        "statistics": fields["statistics"] and _build_statistics(fields["statistics"]),
        "correction": correction,
    }
    return Baseline(**fields | parts)


def _statistics_fields(statistics: Statistics) -> Fields:
    scatter = statistics.scatter
    return Fields(
        counts=statistics.counts,
        means=statistics.means,
        axes=scatter.axes,
        squares=scatter.squares,
        total=float(scatter.total),
        degrees_of_freedom=float(scatter.degrees_of_freedom),
    )


def _build_statistics(fields: Fields) -> Statistics:
    scatter = Scatter(
        fields["axes"], fields["squares"], fields["total"], fields["degrees_of_freedom"]
    )
    return Statistics(fields["counts"], fields["means"], scatter)


def _attributes(value: Any) -> Fields:
    """Take a dataclass's fields by their own names, which are thus the format's too."""
    return Fields({x.name: getattr(value, x.name) for x in dataclass_fields(value)})
