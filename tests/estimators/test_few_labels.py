"""Learning from names, unlabelled rows and rows labelled by branch."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback
from tiny_models import LABELS, make_texts

import hypclf
from hypclf import GroupedBertClassifier, HypEmoClassifier

X, y = map(np.array, make_texts(240))
y = y.astype(object)
X_NEW, Y_NEW = make_texts(200, seed=1)
BRANCH = np.where(np.isin(y, ["glad", "proud"]), "warm", "cold").astype(object)
MIXED = np.concatenate([y[:40], BRANCH[40:140], [None] * 100])


@pytest.fixture
def clf(tiny_encoder, tree):
    clf = HypEmoClassifier(tree, classes="leaves", encoder=tiny_encoder, random_state=0)
    return clf.set_params(learning_rate=1e-2, max_epochs=3, embedder__max_iter=5)


def clusters(n_rows, sizes=(1, 1, 1, 1), seed=0):
    """Four classes in two close pairs, far from the origin."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(4, n_rows, p=np.divide(sizes, sum(sizes)))
    codes[:4] = range(4)
    centres = np.zeros((4, 30))
    centres[:, :3] = [[3, 2.5, 0], [-3, 0, 2.5], [-3, 0, -2.5], [3, -2.5, 0]]
    features = 5 + centres[codes] + rng.normal(size=(n_rows, 30))
    return features, np.array(LABELS, dtype=object)[codes]


def test_names_alone_make_a_classifier(clf, tmp_path):
    hypclf.save(clf.fit([], []), tmp_path / "model")
    loaded = hypclf.load(tmp_path / "model")
    assert loaded.classes_.tolist() == loaded.predict(LABELS).tolist() == LABELS
    assert loaded.score(X_NEW, Y_NEW) > 0.5
    assert loaded.history_ == []


def test_names_alone_leave_the_columns_to_the_first_rows(clf):
    table = pd.DataFrame({"title": X, "body": X})
    clf.set_params(warm_start=True).fit([], [])
    assert clf.score(table, y) > 0.5
    assert clf.fit(table[:8], y[:8]).feature_names_in_.tolist() == ["title", "body"]
    with pytest.raises(ValueError, match=r"1 column.*given 2"):
        clf.predict(X)


def test_names_alone_keep_an_empty_tables_columns(clf):
    table = pd.DataFrame({"title": X, "body": X})
    assert clf.fit(table[:0], []).score(table, y) > 0.5
    with pytest.raises(ValueError, match=r"1 column.*given 2"):
        clf.predict(X)


def test_label_names_name_the_listed_codes_of_a_tagger(clf):
    name_of = dict(zip(["a1", "a2", "b1", "b2"], LABELS, strict=True))
    code_of = {name: code for code, name in name_of.items()}
    clf.set_params(classes=list(name_of), label_names=name_of, warm_start=True)
    clf.fit([], pd.DataFrame(columns=list(name_of)))
    assert clf.label_names_.tolist() == LABELS
    assert clf.predict_proba(LABELS).argmax(axis=1).tolist() == [0, 1, 2, 3]

    clf.fit(X, [[code_of[label]] for label in y])
    assert clf.score(X_NEW, [[code_of[label]] for label in Y_NEW]) > 0.5
    with pytest.raises(ValueError, match=r"no name for these classes: 'c1'"):
        clf.set_params(classes=[*name_of, "c1"]).fit([], [])


def test_descriptions_stand_in_for_codes(clf):
    clf.set_params(hierarchy={"1": ["11", "12"], "2": ["21", "22"]})
    with pytest.raises(ValueError, match=r"neither rows nor a readable name: '11'"):
        clf.fit([], [])
    descriptions = dict(zip(["11", "12", "21", "22"], LABELS, strict=True))
    clf.set_params(label_descriptions=descriptions).fit([], [])
    assert clf.predict(LABELS).tolist() == list(descriptions)


@pytest.mark.parametrize("blank", [None, np.nan, "", " ", pd.NA])
def test_every_way_to_say_unlabelled_gives_one_model(clf, blank):
    expected = clone(clf).fit(X).predict_proba(X_NEW)
    for fitted in (
        clone(clf).fit(X, [blank] * len(X)),
        clone(clf).fit([], [], X_unlabeled=X),
    ):
        np.testing.assert_array_equal(fitted.predict_proba(X_NEW), expected)


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (8, 4, 2, 1)])
@pytest.mark.parametrize("container", [np.array, csr_array])
def test_unlabelled_rows_improve_on_one_row_a_class(tree, sizes, container):
    features, labels = clusters(600, sizes)
    features = container(features)
    clf = HypEmoClassifier(
        tree, classes="leaves", encoder="precomputed", random_state=0
    )
    new = clusters(1000, sizes, seed=1)
    alone = clf.fit(features[:4], labels[:4]).score(*new)
    more = clf.fit(features[:4], labels[:4], X_unlabeled=features[4:]).score(*new)
    assert more > max(alone + 0.02, 0.9)


def test_unlabelled_rows_that_are_mostly_of_one_class_cost_nothing():
    rng, sizes = np.random.default_rng(0), 1 / np.arange(1, 21) ** 2
    codes = np.r_[np.arange(20).repeat(5), rng.choice(20, 4000, p=sizes / sizes.sum())]
    features = rng.normal(size=(20, 30))[codes] + 1.5 * rng.normal(size=(4100, 30))
    few, new = (features[:100], codes[:100]), (features[2100:], codes[2100:])
    clf = HypEmoClassifier(encoder="precomputed", classes=list(range(20)))
    alone = clf.set_params(random_state=0).fit(*few).score(*new)
    assert clf.fit(*few, X_unlabeled=features[100:2100]).score(*new) > alone - 0.01


@pytest.mark.parametrize(
    "loss", ["hierarchical", "hypemo", "euclidean", "cross_entropy"]
)
def test_branches_are_no_classes_and_teach_their_branch(clf, loss):
    clf.set_params(loss=loss, max_epochs=10).fit(X, MIXED)
    assert clf.classes_.tolist() == LABELS
    assert clf.score(X_NEW, Y_NEW) > 0.85
    assert clf.score(X, BRANCH) > 0.9


def test_a_class_with_no_rows_is_still_predicted(clf):
    clf.set_params(n_trainable_layers=0).fit(X[y != "sad"], y[y != "sad"])
    assert (clf.predict(X[y == "sad"]) == "sad").mean() > 0.2
    assert clf.score(X[y != "sad"], y[y != "sad"]) > 0.85


def test_the_score_counts_a_branch_and_skips_a_blank(clf):
    clf.fit([], [])
    truth = ["glad", "warm", "warm", None, "root"]
    texts = ["glad", "proud", "sad", "sad", "cross"]
    assert clf.score(texts, truth) == 3 / 4
    assert clf.score(texts, truth, sample_weight=[1, 1, 5, 99, 1]) == 3 / 8


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_validation_scores_as_score_does(clf, scoring):
    clf.set_params(
        scoring=scoring, max_epochs=1, learning_rate=1e-4, precision="float32"
    )
    clf.fit(X[:8], y[:8], X_val=X, y_val=MIXED)
    assert clf.history_[0]["valid_score"] == pytest.approx(clf.score(X, MIXED))
    assert clf.score(X, MIXED) < 1


def test_a_leaf_counts_for_the_class_above_it(clf):
    clf.set_params(classes=["warm", "cold"]).fit(X, y)
    assert (clf.predict(X) == BRANCH).mean() > 0.95


def test_listed_classes_need_no_hierarchy(tiny_encoder):
    clf = GroupedBertClassifier(classes=LABELS[::-1], encoder=tiny_encoder)
    clf.set_params(learning_rate=1e-2, max_epochs=10, random_state=0)
    clf.fit(X, np.where(np.arange(240) < 40, y, None))
    assert clf.classes_.tolist() == LABELS
    assert clf.score(X_NEW, Y_NEW) > 0.8


def test_codes_with_gaps_are_answered_as_codes(clf):
    names = ["sad", "glad", "warm", "cross", "proud", "cold"]
    codes = [np.nan if label is None else names.index(label) for label in MIXED]
    clf.set_params(label_names=names, max_epochs=10).fit(X, codes)
    assert clf.classes_.tolist() == [0, 1, 3, 4]
    assert clf.score(X_NEW, [names.index(label) for label in Y_NEW]) > 0.85


def test_a_frozen_search_over_a_pipeline_takes_unlabelled_rows(clf, tmp_path):
    clf.set_params(n_trainable_layers=0, memory=tmp_path, early_stopping=True)
    search = GridSearchCV(make_pipeline(clf), {"hypemoclassifier__dropout": [0, 0.1]})
    search.set_params(cv=2, error_score="raise")
    search.fit(X[:140], MIXED[:140], hypemoclassifier__X_unlabeled=X[140:])
    assert search.score(X_NEW, Y_NEW) > 0.8


def test_a_fit_on_mixed_labels_resumes(clf, tmp_path):
    class CtrlC(Callback):
        def on_epoch_begin(self, net, **kwargs):
            epochs.append(len(net.history))
            if epochs == [1, 2]:
                raise KeyboardInterrupt

    clf.set_params(device="cpu")  # On a GPU, a callback turns graphs off.
    epochs, expected = [], clone(clf).fit(X, MIXED).predict_proba(X_NEW)
    clf.set_params(checkpoint_dir=tmp_path, skorch_callbacks=[CtrlC()])
    with pytest.raises(KeyboardInterrupt):
        clf.fit(X, MIXED)
    np.testing.assert_array_equal(clf.fit(X, MIXED).predict_proba(X_NEW), expected)
    assert epochs == [1, 2, 2, 3]


def test_seen_warns_of_a_class_with_classes_below_it(clf):
    with pytest.warns(UserWarning, match=r"'cold', 'warm'.*'leaves'.*classes=\[") as w:
        clf.set_params(classes="seen", max_epochs=1).fit(X[:140], MIXED[:140])
    assert len(w) == 1


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"y": ["glad", "wram"]}, "'wram' .did you mean 'warm'"),
        ({}, {"y": [1, 2]}, "label_names"),
        ({}, {"y": [[1, 0], [0, 1]]}, "one class a row"),
        ({}, {"y": ["glad"]}, "2 rows of input, but 1"),
        (
            {"classes": ["glad", "proud"]},
            {"y": ["glad", "cold"]},
            "no class at.*'cold'",
        ),
        ({"classes": ["glad", "glad"]}, {}, "each once"),
        ({"classes": ["glad", "sadd"]}, {}, "did you mean 'sad'"),
        ({"hierarchy": "auto"}, {}, "needs a hierarchy"),
        ({"hierarchy": None, "classes": LABELS}, {"y": ["warm", ""]}, "not in classes"),
        ({"head_init": "random"}, {}, "no rows starts from its name"),
        ({"encoder": "precomputed"}, {"X": [[0], [1]]}, "cannot read a name"),
        ({"classes": "seen"}, {"y": LABELS[:2], "X_unlabeled": X}, "classes='leaves'"),
    ],
)
def test_bad_input_is_refused_before_loading(clf, params, arguments, message):
    clf.set_params(encoder="absent").set_params(**params)
    with pytest.raises(ValueError, match=message):
        clf.fit(**{"X": ["so glad", "so sad"]} | arguments)


def test_unlabelled_rows_that_skipped_a_scaler_are_left_out(tree):
    features, labels = clusters(600)
    clf = HypEmoClassifier(
        tree, classes="leaves", encoder="precomputed", random_state=0
    )
    scaled = features[:40] - features.mean(axis=0)
    expected = clf.fit(scaled, labels[:40]).predict_proba(scaled)
    with pytest.warns(UserWarning, match="transform_input"):
        clf.fit(scaled, labels[:40], X_unlabeled=features[40:])
    np.testing.assert_allclose(clf.predict_proba(scaled), expected, atol=0.02)
