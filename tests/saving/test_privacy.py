"""A file holds none of the texts that came along with a setting."""

import copy
import pickle
import warnings

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import hypclf
from hypclf import BackoffClassifier, HypEmoClassifier, LabelHierarchy

SECRET = "confidential"
WRITERS = pytest.mark.parametrize(
    ("save", "load"),
    [(hypclf.save, hypclf.load), (joblib.dump, joblib.load)],
    ids=["hypclf", "joblib"],
)


def graph_of(table):
    return nx.from_pandas_edgelist(table, "parent", "child", "text", nx.DiGraph)


def series_of(table):
    pairs = table[["parent", "child"]].apply(tuple, axis="columns")
    return pairs.rename(SECRET)


FORMS = {
    "frame": lambda table: table,
    "index": lambda table: table.set_index("text"),
    "series": series_of,
    "records": lambda table: table.to_dict("records"),
    "iterator": lambda table: table.itertuples(),
    "polars": lambda table: pytest.importorskip("polars").from_pandas(table),
    "arrow": lambda table: pytest.importorskip("pyarrow").table(table),
    "networkx": graph_of,
}


@pytest.fixture
def table(tree):
    rows = pd.DataFrame(tree * 10, columns=["parent", "child"])
    return rows.assign(text=[f"{SECRET} {number}" for number in range(len(rows))])


@pytest.fixture
def round_trip(save, load, tmp_path):
    def round_trip(estimator):
        save(estimator, tmp_path / "model")
        assert SECRET.encode() not in (tmp_path / "model").read_bytes()
        return load(tmp_path / "model")

    return round_trip


def on_features(hierarchy, **params):
    model = HypEmoClassifier(hierarchy, encoder="precomputed", max_epochs=1, verbose=0)
    return model.set_params(embedder__max_iter=1, random_state=0, **params)


def features(labels):
    flags = pd.get_dummies(labels).to_numpy(dtype=float)
    return np.random.default_rng(0).normal(flags, 0.01)


@WRITERS
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_a_hierarchy_is_saved_as_its_edges(form, table, tree, round_trip):
    inner = HypEmoClassifier(FORMS[form](table))
    backoff = BackoffClassifier(inner, hierarchy=FORMS[form](table))
    given = backoff.hierarchy
    loaded = round_trip(backoff)
    assert loaded.hierarchy == loaded.estimator.hierarchy == LabelHierarchy(tree)
    assert backoff.hierarchy is given


@WRITERS
@pytest.mark.parametrize("wrap", [clone, FrozenEstimator])
def test_a_fitted_model_keeps_no_table(table, labels, round_trip, wrap):
    X, model = features(labels), on_features(table)
    backoff = BackoffClassifier(wrap(model.fit(X, labels)), hierarchy=table)
    for estimator in model, backoff.fit(X, labels):
        loaded = round_trip(estimator)
        assert loaded.predict(X).tolist() == estimator.predict(X).tolist()
        assert loaded.hierarchy == estimator.hierarchy_


@WRITERS
@pytest.mark.parametrize("name", ["auto", None, "parrott"])
def test_a_name_stays_a_name(name, round_trip):
    assert round_trip(HypEmoClassifier(name)).hierarchy == name


@WRITERS
def test_classes_leave_their_index_behind(table, round_trip):
    classes = table.set_index("text")["child"].drop_duplicates()
    loaded = round_trip(HypEmoClassifier(classes=classes))
    assert loaded.classes.tolist() == classes.tolist()


def test_a_bad_hierarchy_is_refused_by_fit_and_leaks_nothing(table, labels, tmp_path):
    bad = table.rename(columns={"parent": "above"})
    for model in on_features(bad), BackoffClassifier(on_features(None), hierarchy=bad):
        with pytest.raises(ValueError, match="named parent and child") as expected:
            model.fit(features(labels), labels)
        pickled = pickle.dumps(copy.deepcopy(model))
        assert SECRET.encode() not in pickled
        with pytest.raises(ValueError, match="named parent and child") as found:
            clone(pickle.loads(pickled)).fit(features(labels), labels)
        assert str(found.value) == str(expected.value)
        with pytest.raises(ValueError, match="named parent and child"):
            hypclf.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_doubtful_hierarchy_is_doubted_by_fit_alone(table, labels):
    flipped = table.rename(columns={"parent": "child", "child": "parent"})
    with warnings.catch_warnings(action="error"):
        pickled = pickle.dumps(on_features(flipped))
    assert SECRET.encode() not in pickled
    with pytest.warns(UserWarning, match="reversed"):
        pickle.loads(pickled).fit(features(labels), labels)


class Snapshot:
    """A callback that holds texts, and pickles the step that is being fitted."""

    def __init__(self, step):
        self.texts, self.step, self.pickles = [SECRET], step, []

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_end = setup

    def on_fit_task_begin(self, estimator, context):
        self.pickles.append(pickle.dumps(self.step))


def test_a_pickle_does_not_lead_to_the_fit_around_it(tree, labels):
    pytest.importorskip("sklearn.callback")
    for step in (
        on_features(tree),
        BackoffClassifier(LogisticRegression(), hierarchy=tree),
    ):
        snapshot = Snapshot(step)
        make_pipeline(step).set_callbacks(snapshot).fit(features(labels), labels)
        assert snapshot.pickles
        assert SECRET.encode() not in b"".join(snapshot.pickles)


@pytest.mark.slow
def test_a_search_in_other_processes_scores_the_same(table, labels):
    backoff = BackoffClassifier(LogisticRegression(), hierarchy=table, random_state=0)
    search = GridSearchCV(backoff, {"coverage": [0.5, 0.8]}, cv=2, error_score="raise")
    serial, parallel = (
        clone(search).set_params(n_jobs=n_jobs).fit(features(labels), labels)
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(
        serial.cv_results_["mean_test_score"], parallel.cv_results_["mean_test_score"]
    )
