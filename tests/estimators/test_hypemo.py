import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_predict
from skorch.callbacks import Callback
from tiny_models import LABELS

from hypclf import HypEmoClassifier, LabelHierarchy, PoincareLabelEmbedder

LOSSES = ["hierarchical", "hypemo", "euclidean", "cross_entropy"]


@pytest.fixture
def clf(tiny_encoder, tree):
    return HypEmoClassifier(
        tree,
        embedder=PoincareLabelEmbedder(5, max_iter=10),
        encoder=tiny_encoder,
        max_epochs=5,
        batch_size=16,
        learning_rate=1e-2,
        device="cpu",
        random_state=0,
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_learns_and_projects_into_the_ball(clf, texts, labels, loss):
    clf.set_params(loss=loss).fit(texts, labels)
    points = clf.project(texts)
    assert clf.score(texts, labels) > 0.9
    assert points.shape == (96, 5)
    assert (np.linalg.norm(points, axis=1) < 1).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_takes_a_matrix_and_stays_positive(clf, texts, indicator, loss):
    clf.set_params(loss=loss).fit(texts, indicator[["glad", "sad", "cross"]])
    assert all(0 < row["train_loss"] < np.inf for row in clf.history_)
    assert clf.history_[-1]["train_loss"] < clf.history_[0]["train_loss"]


def test_texts_are_projected_into_their_own_branch(clf, texts, labels):
    nearest = clf.fit(texts, labels).embedder_.inverse_transform(clf.project(texts))
    right = [
        node == label or node in clf.hierarchy_.parents(label)
        for node, label in zip(nearest, labels, strict=True)
    ]
    assert np.mean(right) > 0.8


def test_a_node_has_the_probability_of_all_that_is_below_it(clf, tree, texts, labels):
    both = [*tree, ("cold", "proud")]
    y = [{"cross": "cold"}.get(label, label) for label in labels]
    with pytest.warns(UserWarning, match="other classes below them"):
        clf.set_params(hierarchy=both, max_epochs=1).fit(texts, y)
    own = pd.DataFrame(clf.predict_proba(texts), columns=clf.classes_)
    nodes = pd.DataFrame(clf.predict_node_proba(texts), columns=clf.hierarchy_.nodes)

    np.testing.assert_allclose(nodes["root"], 1, atol=1e-6)
    np.testing.assert_allclose(nodes["warm"], own["glad"] + own["proud"], atol=1e-6)
    np.testing.assert_allclose(nodes["cold"], 1 - own["glad"], atol=1e-6)
    assert (nodes["cross"] == 0).all()


def test_multilabel_nodes_combine_their_labels(clf, texts, indicator):
    clf.set_params(max_epochs=1).fit(texts, indicator[["glad", "proud"]])
    glad, proud = clf.predict_proba(texts).T
    warm = clf.predict_node_proba(texts)[:, clf.hierarchy_.nodes.index("warm")]
    np.testing.assert_allclose(warm, glad + proud - glad * proud, atol=1e-6)


def test_auto_finds_the_classes_that_look_alike():
    rng = np.random.default_rng(0)
    y = np.repeat([f"{family}{i}" for family in "abc" for i in range(3)], 10)
    X = np.repeat(np.eye(3), 30, axis=0) + rng.normal(scale=0.1, size=(90, 3))
    found = HypEmoClassifier(encoder="precomputed", max_epochs=1).fit(X, y).hierarchy_
    families = {found.parents(label)[0] for label in found.leaves}
    assert sorted({c[0] for c in found.children(f)}.pop() for f in families) == [
        "a",
        "b",
        "c",
    ]
    assert all(len({child[0] for child in found.children(f)}) == 1 for f in families)


def test_the_margins_follow_the_distances_in_the_ball(clf, texts, labels):
    class NoteMargins(Callback):
        def on_train_begin(self, net, **kwargs):
            found.append(net.criterion_.margins(torch.arange(4)).numpy())

    found = []
    clf.set_params(skorch_callbacks=[NoteMargins()], max_epochs=1).fit(texts, labels)
    distances, others = clf.embedder_.distances(LABELS), ~np.eye(4, dtype=bool)
    mean = distances[others].mean()
    nearest = distances[others].reshape(4, 3).min(axis=1).mean()
    expected = 3 + 2 * (distances - mean) / max(mean - nearest, 0.5)
    np.testing.assert_allclose(found[0], expected.clip(0, 6) * others, atol=1e-3)


def test_the_embedders_settings_change_the_default_model_alone(clf, texts, labels):
    def change(loss):
        clf.set_params(loss=loss, max_epochs=1)
        first, second = (
            clf.set_params(embedder__n_components=n)
            .fit(texts, labels)
            .predict_proba(texts)
            for n in (2, 20)
        )
        return np.abs(first - second).max()

    assert change("hierarchical") > 1e-3
    assert change("cross_entropy") == 0


def test_none_is_flat(clf, texts, labels):
    clf.set_params(hierarchy=None, max_epochs=1).fit(texts, labels)
    assert sorted(clf.hierarchy_.children(clf.hierarchy_.roots[0])) == LABELS


@pytest.mark.parametrize("given", [True, False])
def test_a_frozen_embedder_is_used_as_it_is(clf, tree, texts, labels, given):
    embedder = PoincareLabelEmbedder(3, max_iter=2).fit(tree)
    clf.set_params(
        embedder=FrozenEstimator(embedder), hierarchy=tree if given else "auto"
    )
    fitted = clone(clf).set_params(max_epochs=1).fit(texts, labels)
    np.testing.assert_array_equal(fitted.embedder_.embedding_, embedder.embedding_)
    assert fitted.hierarchy_ == LabelHierarchy(tree)


def test_integer_codes_need_names_and_then_follow_them(clf, texts, labels):
    names = ["sad", "glad", "cross", "proud"]
    codes = [names.index(label) for label in labels]
    with pytest.raises(ValueError, match="label_names"):
        clf.fit(texts, codes)
    nodes = (
        clf.set_params(label_names=names).fit(texts, codes).predict_node_proba(texts)
    )
    assert clf.classes_.tolist() == [0, 1, 2, 3]
    sad = nodes[:, clf.hierarchy_.nodes.index("sad")]
    np.testing.assert_allclose(sad, clf.predict_proba(texts)[:, 0], atol=1e-6)


def test_cross_val_predict_needs_the_sorted_names(clf, texts, labels):
    options = {"cv": 2, "method": "predict_proba"}
    with pytest.raises(ValueError, match="label_names"):
        cross_val_predict(clf, texts, labels, **options)
    clf.set_params(label_names=LABELS, max_epochs=1)
    assert cross_val_predict(clf, texts, labels, **options).shape == (96, 4)


def test_a_fold_may_lack_a_class(clf, texts, labels):
    keep = np.array(labels) != "sad"
    clf.set_params(max_epochs=1).fit(np.array(texts)[keep], np.array(labels)[keep])
    assert clf.classes_.tolist() == ["cross", "glad", "proud"]


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, ["Glad", "sad "], "(?s)'Glad'.*'glad'.*'sad '.*'sad'"),
        ({"hierarchy": [("a", "b"), ("b", "a")]}, ["a", "b"], "cycle"),
        ({"hierarchy": "auto"}, ["a ", "b "], "Strip them"),
        ({"hierarchy": "parrot"}, ["a", "b"], "parrott"),
        ({"hierarchy": None, "loss": "euclidean"}, [0, 1], "label_names"),
        ({"embedder__n_components": 0}, ["glad", "sad"], "n_components"),
        (
            {"embedder": FrozenEstimator(PoincareLabelEmbedder())},
            ["glad", "sad"],
            "not fitted",
        ),
    ],
)
def test_a_bad_structure_is_refused_before_loading(clf, tmp_path, params, y, message):
    clf.set_params(encoder=str(tmp_path / "absent"), **params)
    with pytest.raises(ValueError, match=message):
        clf.fit(["i am", "so very"], y)


def test_the_papers_settings_survive_cloning(tiny_encoder, tree, texts, labels):
    clf = clone(HypEmoClassifier.from_paper(hierarchy=tree, embedder__n_components=4))
    assert (clf.loss, clf.learning_rate, clf.pooling) == ("hypemo", 1e-5, "cls")
    assert clf.detach_weight
    clf.set_params(encoder=tiny_encoder, max_epochs=2).fit(texts, labels)
    assert [row["learning_rate"] for row in clf.history_] == [1e-5, 1e-5]
    assert clf.project(texts).shape == (96, 4)


class PointGradients(Callback):
    """Note whether the points alone would train the encoder and the projection."""

    def on_train_begin(self, net, X, y):
        (part,) = X[:4].micro_batches(4, net.device, fill=False, multiple=1)
        network = net.module_
        network(part.inputs)["points"].sum().backward()
        self.reached_ = {
            name: any(p.grad is not None and p.grad.any() for p in layer.parameters())
            for name, layer in [
                ("encoder", network.encoder),
                ("projection", network.head.projection),
            ]
        }
        network.zero_grad()

    def on_epoch_end(self, net, **kwargs):
        for name, reached in self.reached_.items():
            net.history.record(name, reached)


@pytest.mark.parametrize("loss", ["hypemo", "euclidean"])
@pytest.mark.parametrize("detach", [False, True])
def test_a_detached_weight_trains_only_the_projection(clf, texts, labels, loss, detach):
    clf.set_params(loss=loss, detach_weight=detach, max_epochs=1)
    clf.set_params(skorch_callbacks=[PointGradients()]).fit(texts, labels)
    assert clf.history_[0]["projection"]
    assert clf.history_[0]["encoder"] == (not detach)
