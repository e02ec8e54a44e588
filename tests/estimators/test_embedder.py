import pickle
import random
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from hypclf import LabelHierarchy, PoincareLabelEmbedder
from hypclf._estimators import embedder as embedder_module
from hypclf._nn import ball

pytestmark = pytest.mark.filterwarnings("ignore:.*reversed")


def quick(n_components=3, **params):
    return PoincareLabelEmbedder(
        n_components, **{"max_iter": 10, "random_state": 0, **params}
    )


def assert_well_placed(embedder):
    """Finite, inside the ball, all distinct, and children beyond their parents."""
    norms = dict(
        zip(embedder.nodes_, np.linalg.norm(embedder.embedding_, axis=1), strict=True)
    )
    assert all(norm < 1 for norm in norms.values())
    assert pdist(embedder.embedding_).min() > 0
    assert all(norms[up] < norms[down] for up, down in embedder.hierarchy_.edges)
    assert np.isfinite(embedder.loss_curve_).all()


@pytest.fixture(scope="module")
def fitted(tree):
    return PoincareLabelEmbedder(3, random_state=0).fit(tree)


@pytest.fixture(scope="module")
def mammals(data_dir):
    table = pd.read_csv(data_dir / "wordnet" / "mammal_closure.csv")
    return LabelHierarchy(table[["id2", "id1"]])


@st.composite
def hierarchies(draw):
    """Chains, stars, forests and graphs with several parents, of up to 60 nodes."""
    reach = draw(st.sampled_from([1, 3, 60]))
    is_wide = draw(st.booleans())
    edges = [(0, 1)]
    for child in range(2, draw(st.integers(2, 60))):
        choices = range(child)[:reach] if is_wide else range(child)[-reach:]
        parents = draw(st.sets(st.sampled_from(choices), max_size=3))
        edges += [(parent, child) for parent in parents]
    return edges


@given(hierarchies(), st.sampled_from([2, 3, 20]), st.sampled_from([0.01, 0.1, 1]))
def test_any_hierarchy_is_well_placed(edges, n_components, learning_rate):
    assert_well_placed(quick(n_components, learning_rate=learning_rate).fit(edges))


@pytest.mark.parametrize("n_components", [2, 5])
@pytest.mark.parametrize(
    "edges",
    [
        [(level, level + 1) for level in range(200)],
        [("root", leaf) for leaf in range(2000)],
        [(f"{a}{i}", f"{b}{i + 1}") for i in range(80) for a in "xy" for b in "xy"],
    ],
    ids=["deep", "wide", "ladder"],
)
def test_extreme_shapes_are_well_placed(edges, n_components):
    assert_well_placed(quick(n_components).fit(edges))


@pytest.mark.parametrize("seed", range(10))
def test_tree_in_a_plane_grows_outwards_from_the_origin(tree, seed):
    embedder = PoincareLabelEmbedder(2, random_state=seed).fit(tree)
    assert_array_equal(embedder.transform(["root"]), [[0, 0]])
    assert_well_placed(embedder)


@pytest.mark.parametrize(
    "edges",
    [
        [("a", "b")],
        {"root": list("abcdefghijklmnopqrstuvwxyz")},
        {"joy": ["glad", "proud"], "fear": ["afraid"], "anger": ["cross"]},
        {"root": ["pet", "cat"], "pet": ["tabby", "dog"], "cat": ["tabby", "lion"]},
        "goemotions",
    ],
    ids=["two nodes", "flat", "forest", "two parents", "built in"],
)
def test_defaults_give_back_a_small_hierarchy_with_siblings_apart(edges):
    embedder = PoincareLabelEmbedder(random_state=0).fit(edges)
    n_nodes = len(embedder.nodes_)
    assert embedder.score(edges) == 1
    assert embedder.distances()[np.triu_indices(n_nodes, 1)].min() > 0.5
    # Near enough to the origin for a classifier that works in float32.
    assert np.linalg.norm(embedder.embedding_, axis=1).max() < np.tanh(6 / 2)


def test_learning_rate_of_the_paper_is_enough():
    embedder = PoincareLabelEmbedder(learning_rate=0.01, random_state=0)
    assert embedder.fit("empathetic_dialogues").score("empathetic_dialogues") > 0.99


def test_training_lifts_mammals_from_the_start_to_above_the_published_map(mammals):
    start = quick(5, max_iter=1, learning_rate=1e-12).fit(mammals).score(mammals)
    trained = PoincareLabelEmbedder(5, random_state=0).fit(mammals)
    assert trained.score(mammals) > max(0.99, start + 0.03)
    assert trained.loss_curve_[-1] < trained.loss_curve_[0] / 4


def test_fitted_attributes(fitted, tree):
    assert fitted.hierarchy_ == LabelHierarchy(tree)
    assert tuple(fitted.nodes_) == fitted.hierarchy_.nodes
    assert fitted.embedding_.shape == (7, 3)
    assert fitted.embedding_.dtype == np.float64
    assert len(fitted.loss_curve_) == fitted.n_iter_ == 100


def test_seed_decides_the_points_and_edge_order_does_not(tree):
    points = quick().fit_transform(tree)
    assert_array_equal(quick().fit_transform(iter(tree[::-1])), points)
    assert not np.allclose(quick(random_state=1).fit_transform(tree), points)


@pytest.mark.parametrize("random_state", [None, 0])
def test_global_random_states_are_untouched(tree, random_state):
    def states():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return random.getstate(), numpy_state, torch.get_rng_state().tolist()

    before = states()
    quick(random_state=random_state).fit(tree)
    assert states() == before


def test_progress_is_shown_only_on_request(tree, capsys):
    quick().fit(tree)
    assert capsys.readouterr() == ("", "")
    quick(verbose=1).fit(tree)
    assert "10/10" in capsys.readouterr().err


@pytest.mark.slow
def test_import_and_fit_give_no_warning():
    code = "import hypclf; hypclf.PoincareLabelEmbedder(max_iter=3).fit('parrott')"
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    "container", [list, tuple, iter, np.array, pd.Series, pd.DataFrame, pd.Categorical]
)
def test_transform_gives_one_row_for_each_label(fitted, container):
    labels = ["sad", "root", "sad"]
    rows = [list(fitted.nodes_).index(label) for label in labels]
    assert_array_equal(fitted.transform(container(labels)), fitted.embedding_[rows])


@pytest.mark.parametrize(
    "container", [list, iter, np.array, pd.DataFrame, nx.DiGraph, LabelHierarchy]
)
def test_transform_gives_one_row_for_each_node_of_edges(fitted, tree, container):
    assert_array_equal(fitted.transform(container(tree)), fitted.embedding_)


def test_transform_takes_part_of_the_hierarchy(fitted):
    expected = fitted.transform(["warm", "glad"])
    assert_array_equal(fitted.transform({"warm": ["glad"]}), expected)


def test_transform_refuses_unknown_labels_and_a_bare_one(fitted):
    with pytest.raises(ValueError, match=r"'Glad' \(did you mean 'glad'"):
        fitted.transform(["Glad"])
    with pytest.raises(TypeError, match="pass a list"):
        fitted.transform("glad")


def test_pandas_output_is_indexed_by_node(tree):
    embedder = quick().set_output(transform="pandas")
    frame = embedder.fit_transform(pd.DataFrame(tree, columns=["parent", "child"]))
    assert list(frame.index) == list(embedder.nodes_)
    assert list(frame.columns) == list(embedder.get_feature_names_out())
    assert_array_equal(frame, embedder.embedding_)
    assert list(embedder.transform(pd.Series(["sad"], index=[9])).index) == ["sad"]


def test_distances_follow_equation_6(fitted):
    x, y = fitted.transform(["glad", "cold"])
    d = np.arccosh(1 + 2 * (x - y) @ (x - y) / ((1 - x @ x) * (1 - y @ y)))
    assert_allclose(fitted.distances(["glad", "cold"]), [[0, d], [d, 0]])
    assert_array_equal(fitted.distances(), fitted.distances(fitted.nodes_).T)


def test_distances_refuses_a_table_past_the_limit(fitted):
    with pytest.raises(ValueError, match="at most 10,000 labels; got 10,001"):
        fitted.distances(["glad"] * (embedder_module.MAX_DISTANCE_LABELS + 1))


def test_inverse_transform_goes_by_the_poincare_distance():
    embedder = quick(2).fit([("root", "leaf")])
    embedder.embedding_ = np.array([[0, 0], [0.8, 0]])  # The midpoint is at 0.5.
    assert list(embedder.inverse_transform([[0.49, 0], [0.51, 0]])) == ["root", "leaf"]


def test_inverse_transform_undoes_transform(fitted):
    assert_array_equal(fitted.inverse_transform(fitted.embedding_), fitted.nodes_)


@pytest.mark.parametrize(
    ("point", "message"),
    [([0, 0], "3 coordinates"), ([1, 0, 0], "inside"), ([np.nan, 0, 0], "NaN")],
)
def test_inverse_transform_refuses_bad_points(fitted, point, message):
    with pytest.raises(ValueError, match=message):
        fitted.inverse_transform([point])


def test_score_is_lower_for_another_hierarchy(fitted, tree):
    swap = {"glad": "sad", "sad": "glad"}
    other = [(parent, swap.get(child, child)) for parent, child in tree]
    assert fitted.score(other) < fitted.score(tree) == 1


@pytest.mark.parametrize(
    "params",
    [
        {"n_components": 1},
        {"max_iter": 0},
        {"learning_rate": 2},
        {"n_negatives": 0},
        {"device": "abacus"},
    ],
)
def test_bad_parameters_are_refused_by_name(tree, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        quick(**params).fit(tree)


@pytest.mark.parametrize(
    "method", ["transform", "inverse_transform", "distances", "score"]
)
def test_methods_need_a_fit(method, tree):
    with pytest.raises(NotFittedError):
        getattr(quick(), method)(tree)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learn_checks_that_need_no_features(check):
    check("PoincareLabelEmbedder", PoincareLabelEmbedder())


def test_pickle_keeps_the_fit_and_clone_repeats_it(fitted, tree):
    loaded = pickle.loads(pickle.dumps(fitted))
    assert not fitted.__getstate__()["objects"]
    assert_array_equal(loaded.transform(tree), fitted.embedding_)
    assert_array_equal(clone(loaded).fit_transform(tree), fitted.embedding_)


def test_leads_a_pipeline(tree):
    pipeline = make_pipeline(quick(5), PCA(2)).set_output(transform="pandas")
    frame = pipeline.fit_transform(pd.DataFrame(tree))
    assert_allclose(pipeline.transform(["sad"]), frame.loc[["sad"]])


def test_grid_with_one_split_picks_the_better_fit():
    edges = LabelHierarchy("goemotions").edges
    every = np.arange(len(edges))
    grid = GridSearchCV(quick(10), {"max_iter": [1, 50]}, cv=[(every, every)])
    assert grid.fit(edges).best_params_ == {"max_iter": 50}


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("n_components", [2, 10])
def test_fits_on_a_gpu(n_components):
    embedder = quick(n_components, max_iter=100, device="cuda").fit("parrott")
    assert_well_placed(embedder)
    assert embedder.score("parrott") > 0.95


def test_parameters_set_after_fit_change_no_answer(fitted, tree):
    changed = pickle.loads(pickle.dumps(fitted)).set_params(
        n_components=7, max_iter=1, learning_rate=1, n_negatives=1, random_state=1
    )
    for embedder in changed, pickle.loads(pickle.dumps(changed)):
        assert_array_equal(embedder.transform(tree), fitted.embedding_)
        assert_array_equal(embedder.inverse_transform(fitted.embedding_), fitted.nodes_)
        assert_array_equal(embedder.distances(), fitted.distances())
        assert embedder.score(tree) == fitted.score(tree)
        assert len(embedder.get_feature_names_out()) == 3


def test_the_advice_of_each_refusal_gives_the_answer(fitted, monkeypatch):
    with pytest.raises(TypeError, match=r"as in \['sad'\]"):
        fitted.transform("sad")
    assert_array_equal(fitted.transform(["sad"]), fitted.embedding_[-1:])
    whole = fitted.distances()
    monkeypatch.setattr(embedder_module, "MAX_DISTANCE_LABELS", 2)
    with pytest.raises(ValueError, match="Pass the ones that you need"):
        fitted.distances()
    assert_array_equal(fitted.distances(fitted.nodes_[:2]), whole[:2, :2])


def test_the_numpy_distance_is_the_one_that_the_fit_uses(fitted):
    points = torch.tensor(fitted.embedding_)
    assert_allclose(fitted.distances(), ball.distance(points[:, None], points))
