import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import hypclf
from hypclf import BackoffClassifier, HypEmoClassifier, LabelHierarchy
from hypclf._view import view
from hypclf.metrics import hierarchical_f1_score

CLASSES = ["cross", "glad", "proud", "sad"]


class Echo(ClassifierMixin, BaseEstimator):
    """Its input is its probabilities."""

    def __init__(self, hierarchy=None, label_names=None):
        self.hierarchy = hierarchy
        self.label_names = label_names

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.hierarchy_, self.label_names_ = self.hierarchy, self.label_names
        return self

    def predict_proba(self, X):
        return np.asarray(X)

    def predict(self, X):
        return self.classes_[np.argmax(X, axis=1)]


def draw(n_rows, classes=CLASSES, seed=0):
    """Draw probabilities, and labels that follow them."""
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(np.full(len(classes), 1.5 / len(classes)), n_rows)
    return proba, np.array(classes)[rng.multinomial(1, proba).argmax(axis=1)]


def calibrate(hierarchy, X, y, classes=CLASSES, **params):
    frozen = FrozenEstimator(Echo().fit(None, classes))
    return BackoffClassifier(frozen, hierarchy=hierarchy, **params).fit(X, y)


def n_covered(model, X, y):
    return sum(
        answer in (label, "abstain", "unknown", *model.hierarchy_.ancestors(label))
        for answer, label in zip(model.predict(X), y, strict=True)
    )


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("name", ["empathetic_dialogues", "schwartz"])
@pytest.mark.parametrize("kind", ["leaves", "nodes"])
def test_coverage_is_what_was_asked_and_no_more(name, kind, coverage):
    classes = sorted(getattr(LabelHierarchy(name), kind))
    X, y = draw(1999, classes)
    model = calibrate(name, X, y, classes, coverage=coverage)
    assert n_covered(model, X, y) == round(2000 * coverage)
    fresh = n_covered(model, *draw(4000, classes, seed=1)) / 4000
    assert fresh == pytest.approx(coverage, abs=0.025)


def test_answers_climb_only_as_far_as_they_must(tree):
    model = calibrate(tree, *draw(500), abstain_label=None)
    proba = [[0, 1, 0, 0], [0, 0.5, 0.5, 0], [0.25] * 4]
    assert model.predict(proba).tolist() == ["glad", "warm", None]


def test_a_node_with_two_parents_climbs_to_the_likelier():
    classes = ["a", "b", "shared"]
    hierarchy = {"left": ["a", "shared"], "right": ["b", "shared"]}
    model = calibrate(hierarchy, *draw(500, classes), classes, coverage=0.95)
    answers = model.predict([[0.49, 0, 0.51], [0, 0.49, 0.51]])
    assert answers.tolist() == ["left", "right"]


def test_an_accurate_enough_estimator_never_backs_off(tree):
    X, y = draw(500)
    model = calibrate(tree, X, y, coverage=0.4)
    assert model.threshold_ == 0
    assert model.predict(X).tolist() == model.estimator_.predict(X).tolist()


def test_score_is_hierarchical_f1(tree):
    X, y = draw(300)
    model = calibrate(tree, X, y)
    options = {"hierarchy": tree, "abstain_label": "abstain", "sample_weight": X[:, 0]}
    expected = hierarchical_f1_score(y, model.predict(X), **options)
    assert model.score(X, y, sample_weight=X[:, 0]) == expected


def test_calibration_rows_do_not_train(tree):
    X, y = draw(200)
    y = y.astype(object)
    y[0] = "warm"  # a class of one row
    model = BackoffClassifier(MultinomialNB(), hierarchy=tree, calibration_fraction=0.3)
    model.fit(X, y, sample_weight=np.full(200, 2))
    assert model.estimator_.class_count_.sum() == 2 * 140
    assert "warm" in model.classes_
    assert not hasattr(model.estimator, "classes_")


def test_codes_and_hierarchy_are_found_inside_a_search_over_a_pipeline(tree):
    X, y = draw(300)
    codes = 10 * np.searchsorted(CLASSES, y)
    search = GridSearchCV(make_pipeline(Echo(tree, CLASSES)), {}, cv=2).fit(X, codes)
    model = BackoffClassifier(FrozenEstimator(search)).fit(X, codes)
    named = calibrate(tree, X, y)
    assert model.predict(X).tolist() == named.predict(X).tolist()
    assert model.score(X, codes) == named.score(X, y)
    with pytest.raises(ValueError, match="codes 11"):
        model.score(X[:1], [11])


def test_works_on_texts_in_a_search_and_survives_pickling(tree):
    y = pd.Series(CLASSES * 30, index=range(120, 0, -1))
    texts = y.replace({"glad": "fine", "proud": "fine"}) + " " + y.index.astype(str)
    base = make_pipeline(CountVectorizer(token_pattern="[a-z]+"), MultinomialNB())
    model = BackoffClassifier(base, hierarchy=tree, random_state=0)
    grid = {"estimator__multinomialnb__alpha": [0.1, 1]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(texts, y)
    loaded = pickle.loads(pickle.dumps(search))
    assert loaded.predict(["fine", "sad"]).tolist() == ["warm", "sad"]
    assert set(cross_val_predict(model, texts, y, cv=2)) == {"warm", "sad", "cross"}


def test_metadata_is_routed_to_the_estimator(tree):
    X, y = draw(100)
    with config_context(enable_metadata_routing=True):
        base = GaussianNB().set_fit_request(sample_weight="weight")
        pipeline = make_pipeline(BackoffClassifier(base, hierarchy=tree))
        pipeline.fit(X, y, weight=np.full(100, 3))
        assert pipeline.score(X, y) == pipeline[-1].score(X, y)
    assert pipeline[-1].estimator_.class_count_.sum() == 3 * 80


@pytest.mark.parametrize(("coverage", "n_rows"), [(0.8, 4), (0.9, 9), (0.95, 19)])
def test_too_few_calibration_rows_are_refused(tree, coverage, n_rows):
    X, y = draw(n_rows)
    assert n_covered(calibrate(tree, X, y, coverage=coverage), X, y) == n_rows
    with pytest.raises(ValueError, match=f"at least {n_rows} calibration rows"):
        calibrate(tree, X[1:], y[1:], coverage=coverage)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"hierarchy": None}, CLASSES, "no hierarchy_"),
        ({"abstain_label": "warm"}, CLASSES, "is a node"),
        ({"coverage": 90}, CLASSES, "'coverage' parameter"),
        ({"estimator": CountVectorizer()}, CLASSES, "predict_proba"),
        ({}, [0, 1, 2, 3], "label_names"),
        ({}, ["Glad", "sad"] * 2, "did you mean 'glad'"),
        ({}, np.eye(4).tolist(), "single-label"),
    ],
)
def test_bad_input_is_refused(tree, params, y, message):
    model = BackoffClassifier(DummyClassifier(), hierarchy=tree).set_params(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(100)[:, None], y * 25)
    assert not hasattr(model, "estimator_")


def test_coverage_holds_for_classes_that_training_lacks():
    names = np.array([f"c{i}" for i in range(150)], dtype=object)
    hierarchy = {f"d{d}": list(names[d::10]) for d in range(10)}
    shares = 1 / np.arange(1, 151)
    rng, covered = np.random.default_rng(0), []
    centres = rng.normal(size=(150, 8)) + rng.normal(size=(10, 8))[np.arange(150) % 10]
    for seed in range(30):
        codes = rng.choice(150, 800, p=shares / shares.sum())
        X, y = centres[codes] + 0.4 * rng.normal(size=(800, 8)), names[codes]
        model = BackoffClassifier(LogisticRegression(tol=1e-2), hierarchy=hierarchy)
        with warnings.catch_warnings(action="ignore"):  # of the many classes
            model.set_params(random_state=seed).fit(X[:300], y[:300])
        covered.append(n_covered(model, X[300:], y[300:]) / 500)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


def test_chunks_give_the_answers_that_one_table_does(tree, monkeypatch):
    X, y = draw(300)
    whole = calibrate(tree, X, y)
    expected = whole.predict(X).tolist()
    monkeypatch.setattr(view, "CELLS_PER_CHUNK", 100)
    assert calibrate(tree, X, y).threshold_ == whole.threshold_
    assert whole.predict(X).tolist() == expected


@pytest.mark.parametrize("fraction", [0.05, 0.2])
def test_the_share_asked_for_is_unknown_and_coverage_holds(tree, fraction):
    rejected, covered = [], []
    for seed in range(20):
        model = calibrate(tree, *draw(400, seed=seed), reject_fraction=fraction)
        X, y = draw(500, seed=100 + seed)
        is_unknown = model.predict(X) == "unknown"
        assert X[is_unknown].max() < X[~is_unknown].max(axis=1).min()
        rejected.append(is_unknown.mean())
        covered.append(n_covered(model, X, y) / 500)
    assert np.mean(rejected) == pytest.approx(fraction, abs=0.02)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015)


def test_an_unknown_scores_as_an_abstention(tree):
    X, y = draw(300)
    model = calibrate(tree, X, y, reject_fraction=0.3, coverage=0.7)
    options = {"hierarchy": tree, "abstain_label": ["abstain", "unknown"]}
    assert model.score(X, y) == hierarchical_f1_score(y, model.predict(X), **options)
    np.testing.assert_array_equal(model.predict_proba(X), X)


def test_the_unknown_label_may_be_a_node_only_if_it_is_never_given(tree):
    model = calibrate(tree, *draw(100), unknown_label="warm")
    with pytest.raises(ValueError, match="unknown_label='warm' is a node"):
        model.set_params(reject_fraction=0.1).fit(*draw(100))
    with pytest.raises(ValueError, match="at least 500 calibration rows"):
        calibrate(tree, *draw(100), reject_fraction=0.001)


def test_features_far_from_every_class_are_unknown(tree):
    rng, y = np.random.default_rng(0), np.resize(CLASSES, 800)
    X = 6 * np.resize(np.eye(4, 8), (800, 8)) + rng.normal(size=(800, 8))
    inner = HypEmoClassifier(tree, encoder="precomputed", random_state=0)
    model = BackoffClassifier(inner, reject_fraction=0.05, random_state=0).fit(X, y)
    strange = [np.zeros(8), 6 * np.eye(8)[7], 60 * np.eye(8)[0]]
    assert model.predict([6 * np.eye(8)[0], *strange]).tolist() == [
        "cross",
        *["unknown"] * 3,
    ]


@pytest.mark.parametrize("frozen", [False, True])
def test_one_around_our_classifier_saves_without_pickle(
    tiny_encoder, tree, texts, labels, tmp_path, frozen
):
    inner = HypEmoClassifier(tree, encoder=tiny_encoder, max_epochs=1, memory=tmp_path)
    inner = FrozenEstimator(inner.fit(texts, labels)) if frozen else inner
    model = BackoffClassifier(inner, reject_fraction=0.2).fit(texts, labels)
    with pytest.warns(UserWarning, match=r"without the parameter\(s\) memory,"):
        hypclf.save(model, tmp_path / "model")
    loaded = hypclf.load(tmp_path / "model")
    assert "unknown" in loaded.predict(texts)
    assert loaded.predict(texts).tolist() == model.predict(texts).tolist()
    assert (loaded.estimator_ is loaded.estimator) == frozen
    assert loaded.estimator_.memory is None


def test_one_around_another_classifier_is_sent_to_joblib(tree, tmp_path):
    with pytest.raises(TypeError, match=r"estimator.*joblib\.dump"):
        hypclf.save(calibrate(tree, *draw(100)), tmp_path / "model")
