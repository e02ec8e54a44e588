"""Every kind of value that an estimator can hold comes back as it was."""

import pickle
from collections import OrderedDict
from pathlib import Path

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator

from hypclf._saving.state import PlainStateMixin, from_plain, to_plain


class Holder(PlainStateMixin, BaseEstimator):
    def __init__(self, value=None):
        self.value = value


def round_trip(value):
    state = to_plain(Holder(value))
    assert not state["objects"]
    return from_plain(state, into=Holder()).value


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
keys = st.integers() | st.text() | st.tuples(st.booleans(), st.text())
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner),
    max_leaves=10,
)


@given(values)
def test_nested_builtins_come_back(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        [float("nan"), float("inf"), -float("inf"), -0.0, 10**30, "\ud800"],
        {"tuple": [1], 2: {"array": "0"}, None: 1.0},
        [{3}, frozenset({"a"}), range(2, 20, 3), Path("some/folder")],
        [np.float32(0.1), np.float64("nan"), np.int8(-3), np.True_, np.str_("é")],
        np.uint64(2**64 - 1),
    ],
    ids=ascii,
)
def test_values_keep_their_types(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12, dtype=np.float32).reshape(3, 4).T,
        np.arange(10)[::2],
        np.array(2.5),
        np.empty((0, 3), dtype=bool),
        np.array([["glad", ""], ["😀", "sad"]], dtype="U9").T,
        np.array("one"),
        np.array([], dtype=str),
        np.array([["a", None], [3, 2.5]], dtype=object).T,
        np.fromiter([["a", "b"], ["c", "d"]], dtype=object),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays_come_back_as_copies(array):
    result = round_trip(array)
    np.testing.assert_array_equal(result, array, strict=True)
    assert not np.shares_memory(result, array)


@pytest.mark.parametrize("dtype", [object, "str", "string", "category"])
def test_pandas_text_comes_back(dtype):
    series = pd.Series(["a", None, "b"], index=[7, 3, 3], dtype=dtype, name="parent")
    frame = pd.DataFrame({"parent": series, 1: [1.5, np.nan, 2]}).rename_axis("row")
    pd.testing.assert_series_equal(round_trip(series), series)
    pd.testing.assert_frame_equal(round_trip(frame), frame)
    index = pd.Index(series, dtype=series.dtype)
    pd.testing.assert_index_equal(round_trip(index), index)


def test_a_frame_with_repeated_columns_comes_back():
    frame = pd.DataFrame([[1, 2], [3, None]], columns=["a", "a"], dtype="Int64")
    pd.testing.assert_frame_equal(round_trip(frame), frame)


def test_a_random_state_goes_on_where_it_was():
    random_state = np.random.RandomState(3)
    random_state.normal()  # Leaves a second draw cached.
    restored = round_trip(random_state)
    np.testing.assert_array_equal(restored.normal(size=3), random_state.normal(size=3))


def test_equal_sets_hash_alike():
    assert list({0, 8}) != list({8, 0})
    assert joblib.hash(Holder({0, 8})) == joblib.hash(Holder({8, 0}))


@pytest.mark.parametrize(
    "value",
    [
        len,
        OrderedDict(a=1),
        [np.arange(3), 1j],
        np.array(["2020-01-01"], dtype="datetime64[D]"),
        np.random.RandomState(np.random.PCG64(0)),
        nx.DiGraph([("a", "b")]),
        joblib.Memory(None),
        Holder(3),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_values_travel_beside_the_plain_data(value):
    state = to_plain(Holder(value))
    assert state["objects"][".value"] is value
    assert not state["arrays"]
    assert type(pickle.loads(pickle.dumps(Holder(value))).value) is type(value)


def test_a_list_that_holds_itself_is_pickled():
    cycle = []
    cycle.append(cycle)
    restored = pickle.loads(pickle.dumps(Holder(cycle))).value
    assert restored[0] is restored
