import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

from hypclf import LabelGrouper
from hypclf._estimators import grouper as module

NAMES = ["glad", "sad", "proud", "cross"]
FRAME = pd.DataFrame(np.eye(4, dtype=int), columns=NAMES)
VECTORS = {"cross": [9, 1], "sad": [9, 0], "glad": [0, 0], "proud": [0, 1], "x": [5, 5]}


def fit(Y, **params):
    return LabelGrouper(random_state=0, **params).fit(Y)


def planted(n_labels):
    """Shuffled groups of four, and a vector for each label near its group's."""
    rng = np.random.RandomState(0)
    groups = pd.factorize(rng.permutation(n_labels) // 4)[0]
    return groups, rng.randn(n_labels, 32)[groups] + 0.05 * rng.randn(n_labels, 32)


@parametrize_with_checks([LabelGrouper(group_size=2, n_init=1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(
    arrays(
        np.float64,
        st.tuples(st.integers(1, 8), st.integers(1, 24)),
        elements=st.sampled_from([0, 1]) | st.floats(-1e300, 1e300),
    ),
    st.integers(1, 9),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("source", ["dense", "sparse", "vectors"])
def test_any_matrix_gives_even_groups_and_their_maxima(source, Y, group_size):
    X = sparse.csr_array(Y) if source == "sparse" else Y
    vectors = Y.T if source == "vectors" else None
    grouper = fit(X, group_size=group_size, label_vectors=vectors, n_init=1)
    sizes = np.bincount(grouper.labels_)
    assert len(sizes) == math.ceil(Y.shape[1] / group_size)
    assert max(sizes.max() - 1, 1) <= sizes.min() <= sizes.max() <= group_size
    pooled = grouper.transform(X)
    assert_array_equal(pooled.T, [Y[:, group].max(axis=1) for group in grouper.groups_])
    assert (grouper.inverse_transform(pooled) >= Y).all()
    assert_array_equal(grouper.transform(grouper.inverse_transform(pooled)), pooled)


@pytest.mark.parametrize(
    ("n_labels", "params", "sizes"),
    [
        (10, {}, [3, 3, 4]),
        (3, {}, [3]),
        (10, {"label_vectors": np.ones((10, 3))}, [3, 3, 4]),
        (11, {"n_groups": 2}, [5, 6]),
    ],
)
def test_sizes_differ_by_one_at_most(n_labels, params, sizes):
    assert sorted(map(len, fit(np.eye(n_labels), **params).groups_)) == sizes


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
def test_labels_that_occur_together_are_grouped(container):
    groups, _ = planted(20)
    rng = np.random.RandomState(0)
    chances = np.where(rng.randint(5, size=(1000, 1)) == groups, 1, 0.05)
    Y = rng.rand(1000, 20) < chances * rng.uniform(0.2, 0.9, size=20)
    assert_array_equal(fit(container(Y)).labels_, groups)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_vectors_of_columns_reproduce_their_correlations(container):
    Y = np.random.RandomState(0).poisson(1, size=(50, 6)) * np.logspace(-30, 30, 6)
    vectors = module._correlation_vectors(module._scaled_columns(container(Y)))
    expected = np.corrcoef(Y.T) + module.RIDGE * np.eye(6)
    assert_allclose(vectors @ vectors.T, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e-4, 1), (1e7, 0), (1e200, 0)]
)
def test_the_scale_of_the_vectors_does_not_matter(scale, shift):
    groups, vectors = planted(20)
    grouper = fit(np.eye(20), label_vectors=vectors * scale + shift)
    assert_array_equal(grouper.labels_, groups)


def test_blocks_find_the_groups_that_one_run_finds(monkeypatch):
    groups, vectors = planted(80)
    assert_array_equal(fit(np.eye(80), label_vectors=vectors).labels_, groups)
    monkeypatch.setattr(module, "MAX_ARCS", 100)
    assert_array_equal(fit(np.eye(80), label_vectors=vectors).labels_, groups)


@pytest.mark.parametrize("source", ["dense", "sparse", "vectors"])
def test_halving_keeps_most_groups_whole(source, monkeypatch):
    groups, vectors = planted(400)
    monkeypatch.setattr(module, "MAX_COMPARED", 100)
    if source == "vectors":
        found = fit(np.eye(400), label_vectors=vectors, n_init=1).labels_
    elif source == "dense":
        found = fit(vectors.T, n_init=1).labels_
    else:
        found = fit(sparse.csr_array(np.eye(100)[:, groups]), n_init=1).labels_
    assert (pd.Series(found).groupby(groups).nunique() == 1).mean() > 0.8


@given(st.integers(2, 60), st.data())
def test_blocks_keep_the_sizes_even(n_labels, data):
    n_groups = data.draw(st.integers(1, n_labels))
    Y = np.random.RandomState(0).rand(9, n_labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "MAX_ARCS", 30)
        patch.setattr(module, "MAX_COMPARED", data.draw(st.integers(1, 60)))
        sizes = np.bincount(fit(Y, n_groups=n_groups, n_init=1).labels_)
    assert len(sizes) == n_groups
    assert np.ptp(sizes) <= 1


@pytest.mark.parametrize(
    "label_vectors",
    [
        VECTORS,
        pd.DataFrame(VECTORS).T,
        {index: VECTORS[name] for index, name in enumerate(NAMES)},
        [VECTORS[name] for name in NAMES],
    ],
)
def test_vectors_are_paired_with_their_labels(label_vectors):
    grouper = fit(FRAME, group_size=2, label_vectors=label_vectors)
    assert grouper.groups_ == [["glad", "proud"], ["sad", "cross"]]


def test_pandas_output_survives_pickling():
    grouper = fit(FRAME, group_size=2, label_vectors=VECTORS)
    loaded = pickle.loads(pickle.dumps(grouper.set_output(transform="pandas")))
    expected = {"labelgrouper0": [1, 0, 1, 0], "labelgrouper1": [0, 1, 0, 1]}
    pd.testing.assert_frame_equal(loaded.transform(FRAME), pd.DataFrame(expected))
    assert loaded.groups_ == grouper.groups_


@pytest.mark.parametrize(
    ("Y", "params", "message"),
    [
        (FRAME, {"label_vectors": "encoder"}, "only inside GroupedBertClassifier"),
        (FRAME, {"label_vectors": np.eye(3)}, "3 rows, but there are 4 labels"),
        (FRAME, {"label_vectors": {"glad": [1], "Sad": [2]}}, "no vector for 'sad'"),
        (FRAME, {"label_vectors": VECTORS | {"sad": [1]}}, "same length"),
        (FRAME, {"label_vectors": VECTORS | {"sad": [1, np.nan]}}, "contains NaN"),
        (np.eye(4), {"label_vectors": VECTORS}, "the labels have no names"),
        (FRAME, {"n_groups": 5}, "Ask for 4 or fewer"),
    ],
)
def test_a_refused_fit_says_why_and_leaves_no_trace(Y, params, message):
    grouper = LabelGrouper(**params)
    with pytest.raises(ValueError, match=message):
        grouper.fit(Y)
    with pytest.raises(NotFittedError):
        check_is_fitted(grouper)


def test_inverse_transform_wants_one_column_a_group():
    with pytest.raises(ValueError, match="4 columns, but there are 2 groups"):
        fit(FRAME, group_size=2).inverse_transform(FRAME)


@pytest.mark.slow
def test_importing_loads_neither_torch_nor_the_solver():
    code = "from hypclf import LabelGrouper; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "ortools"} & set(loaded)


def test_parameters_set_after_fit_change_no_answer():
    grouper = fit(FRAME, group_size=2, label_vectors=VECTORS)
    pooled, names = grouper.transform(FRAME), grouper.get_feature_names_out()
    grouper.set_params(
        group_size=1, n_groups=4, label_vectors=None, n_init=1, random_state=1
    )
    for changed in grouper, pickle.loads(pickle.dumps(grouper)):
        assert_array_equal(changed.transform(FRAME), pooled)
        assert_array_equal(changed.get_feature_names_out(), names)
        assert changed.inverse_transform([[1, 0]]).tolist() == [[1, 0, 1, 0]]


def test_the_advice_of_each_refusal_gives_the_groups():
    with pytest.raises(ValueError, match="Ask for 4 or fewer"):
        fit(FRAME, n_groups=5)
    grouper = fit(FRAME, n_groups=4)
    assert grouper.groups_ == [[name] for name in NAMES]
    with pytest.raises(ValueError, match="as transform returns them"):
        grouper.inverse_transform([[1, 0]])
    assert_array_equal(grouper.inverse_transform(grouper.transform(FRAME)), FRAME)
