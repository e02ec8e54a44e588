import pickle
import re

import drawn
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import hypclf
from hypclf import SelectiveClassifier


@pytest.fixture(scope="module")
def model():
    return LogisticRegression(C=0.05).fit(*drawn.classes(50, 0))


def calibrated(model, X, y, **settings):
    return SelectiveClassifier(FrozenEstimator(model), **settings).fit(X, y)


def error_and_rate(clf, X, y):
    answers = clf.predict(X)
    given = answers != "abstain"
    return np.sum(answers[given] != y[given]) / max(given.sum(), 1), given.mean()


def test_it_gives_the_likeliest_class_above_its_threshold(model):
    X, y = drawn.classes(100, 1)
    clf = calibrated(model, X, y)
    is_sure = model.predict_proba(X).max(axis=1) > clf.threshold_
    assert clf.answer_rate_ == is_sure.mean()
    assert 0.3 < clf.answer_rate_ < 0.9
    assert (clf.predict(X) == np.where(is_sure, model.predict(X), "abstain")).all()
    assert clf.score(X, y) == np.mean(is_sure & (model.predict(X) == y))
    assert clf.score(X, y, sample_weight=~is_sure) == 0
    error, _ = error_and_rate(clf, *drawn.classes(1000, 2))
    assert 0.025 < error < 0.05


def test_repeats_in_any_order_never_make_it_bolder(model):
    X, y = drawn.classes(40, 1)
    rng, once = np.random.default_rng(0), calibrated(model, X, y)

    def repeated(counts):
        rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
        return calibrated(model, X[rows], y[rows])

    assert repeated(7).threshold_ == pytest.approx(once.threshold_)
    assert repeated(7).answer_rate_ == pytest.approx(once.answer_rate_)
    unequal = repeated(rng.zipf(1.5, len(y)).clip(0, 99))
    assert once.threshold_ < unequal.threshold_ + 1e-9 < 1


@pytest.mark.filterwarnings("ignore:No threshold can be certified")
def test_the_bound_holds_on_a_long_tail_of_classes_that_training_lacks():
    centres = np.random.default_rng(0).normal(size=(400, 8))
    shares = 1 / np.arange(1, 401) ** 1.4

    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        y = rng.choice(400, n_rows, p=shares / shares.sum())
        return centres[y] + 0.4 * rng.normal(size=(n_rows, 8)), y

    clf = SelectiveClassifier(GaussianNB(var_smoothing=0.1), calibration_fraction=0.5)
    new, results = draw(3000, 99), []
    for seed in range(30):
        clf.set_params(random_state=seed).fit(*draw(1000, seed))
        results.append(error_and_rate(clf, *new))
    errors, rates = np.transpose(results)
    assert np.sum(errors > 0.05) <= 5
    assert rates.mean() > 0.4


def test_with_too_few_rows_it_abstains_and_says_how_many_would_do(model):
    X, y = drawn.classes(10, 1, noise=0.5)
    with pytest.warns(UserWarning, match="always abstain.*about 45 distinct.*has 30"):
        clf = calibrated(model, np.tile(X[:30], (9, 1)), np.tile(y[:30], 9))
    assert set(clf.predict(X)) == {"abstain"}
    assert (clf.threshold_, clf.answer_rate_, clf.score(X, y)) == (np.inf, 0, 0)
    assert calibrated(model, X[:45], y[:45]).answer_rate_ == 1


def test_a_useless_model_is_told_so(model):
    X, y = drawn.classes(100, 1)
    with pytest.warns(UserWarning, match="at least 45.*wrong too often"):
        assert calibrated(model, X, np.roll(y, 1)).answer_rate_ == 0


def test_a_groups_rows_count_as_one(model):
    X, y = drawn.classes(10, 1, noise=0.5)
    with pytest.warns(UserWarning, match="has 12"):
        SelectiveClassifier(FrozenEstimator(model)).fit(X, y, groups=y)


@pytest.mark.parametrize(
    ("label", "dtype"), [(-1, np.int64), (None, object), (pd.NA, object), ("?", object)]
)
def test_codes_stay_codes(label, dtype):
    X, y = drawn.classes(200, 0)
    codes = 10 * np.unique(y, return_inverse=True)[1]
    clf = SelectiveClassifier(GaussianNB(), abstain_label=label, random_state=0)
    answers = clf.fit(X, codes).set_params(abstain_label="later").predict(X)
    assert answers.dtype == dtype
    assert set(answers) == {*codes, label}


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        (
            {"abstain_label": "a"},
            drawn.NAMES,
            "abstain_label='a' is one of the classes",
        ),
        ({"max_error": 5}, drawn.NAMES, "max_error"),
        ({}, np.eye(12, dtype=int), "one class a row"),
    ],
)
def test_bad_input_is_refused_before_any_training(settings, y, message):
    untrainable = LogisticRegression(C=-1)
    with pytest.raises(ValueError, match=re.escape(message)):
        SelectiveClassifier(untrainable, **settings).fit(drawn.CENTRES, y)


@pytest.mark.filterwarnings("ignore:No threshold can be certified")
def test_a_search_finds_the_model_that_answers_more():
    X, y = drawn.classes(150, 0, noise=2)
    clf = SelectiveClassifier(GaussianNB(), random_state=0)
    grid = {"max_error": [0.05, 0.2]}
    assert GridSearchCV(clf, grid, cv=2).fit(X, y).best_params_ == {"max_error": 0.2}


def test_it_survives_saving_and_notices_an_update(on_vectors, tmp_path):
    on_vectors.fit(*drawn.classes(30, 0))
    X, y = drawn.classes(60, 1)
    clf = calibrated(on_vectors, X, y)
    assert 0 < clf.answer_rate_ < 1
    hypclf.save(clf, tmp_path / "file")
    for copy in hypclf.load(tmp_path / "file"), pickle.loads(pickle.dumps(clf)):
        assert (copy.predict(X) == clf.predict(X)).all()
        assert (copy.score_samples(X) == on_vectors.score_samples(X)).all()
        assert clone(copy).fit(X, y).threshold_ == clf.threshold_

    on_vectors.fit(*drawn.classes(1, 2))
    with pytest.raises(ValueError, match="Calibrate it again"):
        clf.predict(X)


def test_the_manuals_recipe_finds_drift(on_vectors, request):
    page = (request.config.rootpath / "docs" / "selective.md").read_text()
    (recipe,) = [code for code in page.split("```") if "def has_drifted" in code]
    known = {"noise": 1.0, "names": "abcdefghij"}
    model = on_vectors.fit(*drawn.classes(30, 0, **known))
    names = {"coder": model, "X_held_out": drawn.classes(50, 1, **known)[0]}
    exec(recipe.removeprefix("python"), names)

    assert not names["has_drifted"](drawn.classes(50, 2, **known)[0])
    with_two_new_classes, _ = drawn.classes(50, 2, noise=1.0)
    assert names["has_drifted"](with_two_new_classes)
