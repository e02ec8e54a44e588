"""New labels and new rows, given to a model that is already fitted."""

import copy
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from skorch.callbacks import Callback
from tiny_models import LABELS, make_texts

import hypclf
from hypclf import GroupedBertClassifier, HypEmoClassifier

X, y = map(np.array, make_texts(120))
X_NEW, Y_NEW = map(np.array, make_texts(200, seed=1))
OLD = y != "sad"


def agreement(after, before):
    """Return the share of texts whose likeliest of the earlier classes has stayed."""
    return np.mean(after[:, :-1].argmax(axis=1) == np.argmax(before, axis=1))


@pytest.mark.parametrize("params", [{}, {"n_trainable_layers": 0}])
def test_rows_of_one_new_class_add_it_and_keep_the_others(classifier, tmp_path, params):
    is_new, recalls = Y_NEW == "sad", []
    for seed in range(5):  # Where the tiny encoder puts an unseen word is luck.
        classifier.set_params(**params, random_state=seed).fit(X[OLD], y[OLD])
        hypclf.save(classifier, tmp_path / "model")
        loaded = hypclf.load(tmp_path / "model")
        loaded.set_params(warm_start=True, encoder="gone").fit(X[~OLD], y[~OLD])

        assert loaded.classes_.tolist() == LABELS
        after, before = (
            clf.predict_proba(X_NEW[~is_new]) for clf in (loaded, classifier)
        )
        assert agreement(after, before) > 0.97
        assert loaded.score(X_NEW, Y_NEW) > 0.8
        recalls.append(loaded.score(X_NEW[is_new], Y_NEW[is_new]))
    assert np.mean(recalls) > 0.55


def blobs(n_each, seed):
    centres = np.random.default_rng(0).normal(size=(12, 20))
    codes = np.tile(np.arange(12), n_each)
    noise = np.random.default_rng(seed).normal(size=(len(codes), 20))
    return centres[codes] + 1.3 * noise, np.char.add("c", codes.astype(str))


@pytest.mark.parametrize("cls", [HypEmoClassifier, GroupedBertClassifier])
def test_a_head_that_began_at_random_takes_a_new_class(cls):
    (features, labels), (unseen, truth) = blobs(20, 1), blobs(100, 2)
    clf = cls(
        encoder="precomputed", head_init="random", warm_start=True, keep_rows=None
    )
    old = labels != "c9"
    clf.set_params(random_state=0).fit(features[old], labels[old])
    before = clf.decision_function(unseen)
    clf.fit(features[~old], labels[~old])
    known = truth != "c9"
    assert agreement(clf.decision_function(unseen[known]), before[known]) > 0.97
    assert clf.score(unseen[truth == "c9"], truth[truth == "c9"]) > 0.6
    assert clf.score(unseen, truth) > 0.7


@pytest.mark.parametrize("cls", [HypEmoClassifier, GroupedBertClassifier])
@pytest.mark.parametrize("n_classes", [12, 6])
def test_new_rows_of_known_classes_improve_them(cls, n_classes):
    clf = cls(encoder="precomputed", random_state=0).fit(*blobs(2, 1))
    clf.set_params(warm_start=True)
    before, (features, labels) = clf.score(*blobs(200, 2)), blobs(20, 3)
    some = np.isin(labels, clf.classes_[:n_classes])
    assert clf.fit(features[some], labels[some]).score(*blobs(200, 2)) > before + 0.03


def test_a_new_hierarchy_or_classes_drop_and_add_by_name(tiny_encoder, tree):
    clf = HypEmoClassifier(tree, encoder=tiny_encoder, max_epochs=3, warm_start=True)
    clf.set_params(learning_rate=1e-2, random_state=0).fit(X[OLD], y[OLD])
    clf.set_params(hierarchy={"a": ["glad", "sad"], "b": ["proud"]})
    clf.fit(X[~OLD], y[~OLD], crosswalk={"cross": None})
    assert clf.classes_.tolist() == ["glad", "proud", "sad"]
    clf.set_params(hierarchy=tree, classes=["cross", "glad", "proud"])
    clf.fit(X[y == "cross"][:3], ["cross"] * 3, crosswalk={"sad": None})
    assert clf.predict(["so glad", "cross"]).tolist() == ["glad", "cross"]


def test_a_new_label_joins_several(classifier):
    Y = pd.DataFrame({label: y == label for label in LABELS})
    classifier.set_params(warm_start=True, n_trainable_layers=0, max_epochs=8)
    classifier.fit(X[OLD], Y[OLD].iloc[:, :3])
    before = classifier.predict(X_NEW)
    after = classifier.fit(X[~OLD], [{"sad"}] * 30).predict(X_NEW)
    assert classifier.label_names_.tolist() == LABELS
    truth = Y_NEW[:, None] == LABELS[:3]
    old_f1, new_f1 = (
        f1_score(truth, x, average="macro") for x in (before, after[:, :3])
    )
    assert new_f1 >= old_f1
    assert f1_score(Y_NEW == "sad", after[:, 3]) > 0.5


def test_a_failed_warm_start_leaves_the_model_as_it_was(classifier):
    expected = classifier.set_params(warm_start=True).fit(X, y).predict_proba(X)
    examples = classifier.examples_
    with pytest.raises(FloatingPointError):
        classifier.set_params(learning_rate=1e30).fit(X_NEW, Y_NEW)
    pd.testing.assert_frame_equal(classifier.examples_, examples)
    np.testing.assert_array_equal(classifier.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("params", "new_y", "message"),
    [
        ({}, [0, 1], "matches them by name"),
        ({}, [[1, 0], [0, 1]], "cannot change between"),
        ({"encoder": "precomputed"}, ["sad", "sad"], "keeps the fitted encoder"),
    ],
)
def test_another_kind_of_input_is_refused(classifier, params, new_y, message):
    classifier.set_params(warm_start=True, max_epochs=1).fit(X, y)
    with pytest.raises(ValueError, match=message):
        classifier.set_params(**params).fit(X[:2], new_y)


@pytest.mark.filterwarnings("ignore:.*unknown tokens")
@pytest.mark.parametrize("name", ["hypemo", "hypemo_frozen_hypemo"])
def test_a_model_of_format_1_takes_a_new_class(tmp_path, name):
    saved = Path(__file__).parents[1] / "saving" / "saved" / "v1"
    path = tmp_path / "model"
    path.write_bytes(gzip.decompress((saved / f"{name}.hypclf.gz").read_bytes()))
    case, clf = json.loads((saved / f"{name}.json").read_text()), hypclf.load(path)

    hierarchy = [*clf.hierarchy_.edges, ("joy", "zany")]
    clf.set_params(warm_start=True, hierarchy=hierarchy).fit(["my a the"], ["zany"])
    assert clf.classes_[-1] == "zany"
    found = clf.predict_proba(case["X"])[:, :-1]
    found /= found.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found, case["outputs"]["predict_proba"], atol=0.03)


def test_classes_can_be_dropped_with_no_rows():
    features, labels = blobs(5, 1)
    clf = HypEmoClassifier(encoder="precomputed", warm_start=True).fit(features, labels)
    expected = clf.decision_function(features)[:, :3]
    dropped = dict.fromkeys(clf.classes_[3:])
    clf.set_params(classes=clf.classes_[:3]).fit([], [], crosswalk=dropped)
    np.testing.assert_allclose(clf.decision_function(features), expected, atol=1e-4)


def test_a_warm_start_resumes_from_its_checkpoint(classifier, tmp_path):
    class CtrlC(Callback):
        def on_epoch_begin(self, net, **kwargs):
            epochs.append(len(net.history))
            if epochs == [1, 2]:
                raise KeyboardInterrupt

    classifier.set_params(warm_start=True, max_epochs=2).fit(X[OLD], y[OLD])
    epochs, expected = [], copy.deepcopy(classifier).fit(X_NEW, Y_NEW).predict_proba(X)
    classifier.set_params(checkpoint_dir=tmp_path, skorch_callbacks=[CtrlC()])
    with pytest.raises(KeyboardInterrupt):
        classifier.fit(X_NEW, Y_NEW)
    classifier.fit(X_NEW, Y_NEW)
    np.testing.assert_array_equal(classifier.predict_proba(X), expected)
    assert epochs == [1, 2, 2]
