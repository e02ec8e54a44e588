"""A fitted model's answers depend on its fitted value alone."""

import copy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from tiny_models import LABELS

import hypclf
from hypclf import BackoffClassifier, HypEmoClassifier, PoincareLabelEmbedder

METHODS = (
    *("predict", "predict_proba", "decision_function", "score_samples", "transform"),
    *("project", "predict_node_proba", "predict_group_proba"),
)
# These say where a model runs, or hold the model itself.
LIVE = {"device", "inference_precision", "memory"}


class Unusable:
    """A parameter's value that fails whatever is done with it."""

    def __bool__(self):
        raise AssertionError("a parameter was read after fit")

    def __eq__(self, other):
        raise AssertionError("a parameter was read after fit")


def answers(model, X, y):
    found = [getattr(model, name)(X) for name in METHODS if hasattr(model, name)]
    return [*found, model.score(X, y)]


def assert_parameters_are_not_read(model, X, y):
    expected = answers(model, X, y)
    for name in model.get_params(deep=False).keys() - LIVE:
        setattr(model, name, Unusable())
    for found, wanted in zip(answers(model, X, y), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("kind", ["classes", "partial", "several"])
def test_no_parameter_changes_a_classifiers_answers(
    classifier, texts, labels, indicator, kind
):
    y = {"classes": labels, "partial": [None, *labels[1:]], "several": indicator}[kind]
    classifier.set_params(max_epochs=1, classes=LABELS if kind == "partial" else "seen")
    assert_parameters_are_not_read(classifier.fit(texts, y), texts, y)


def test_the_groups_outputs_follow_the_fit_even_through_a_file(
    tiny_encoder, texts, indicator, tmp_path
):
    clf = hypclf.GroupedBertClassifier(encoder=tiny_encoder, max_epochs=1)
    expected = clf.fit(texts, indicator).predict_group_proba(texts)
    hypclf.save(clf.set_params(group_loss_weight=0), tmp_path / "model")
    found = hypclf.load(tmp_path / "model").predict_group_proba(texts)
    np.testing.assert_array_equal(found, expected)


@pytest.fixture
def features(labels):
    codes = np.searchsorted(LABELS, labels)
    return np.eye(4)[codes] + np.random.default_rng(0).normal(0, 0.6, (len(codes), 4))


@pytest.fixture
def fitted(tree, features, labels):
    clf = HypEmoClassifier(tree, encoder="precomputed", max_epochs=1, random_state=0)
    return clf.fit(features, labels)


def test_no_parameter_changes_a_back_offs_answers(fitted, features, labels):
    backoff = BackoffClassifier(FrozenEstimator(fitted), reject_fraction=0.1)
    backoff.set_params(coverage=0.98).fit(features, labels)
    expected = answers(backoff, features, labels)
    assert {"abstain", "unknown"} < set(expected[0])
    backoff.set_params(abstain_label="a", unknown_label="b", reject_fraction=0)
    backoff.set_params(estimator=LogisticRegression(), hierarchy="parrott")
    for found, wanted in zip(answers(backoff, features, labels), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_fitting_a_frozen_embedder_again_changes_nothing(
    fitted, tree, features, labels
):
    embedder = PoincareLabelEmbedder(2, random_state=0).fit(tree)
    fitted.set_params(embedder=FrozenEstimator(embedder)).fit(features, labels)
    expected = fitted.project(features)
    embedder.set_params(random_state=1).fit(tree)
    np.testing.assert_array_equal(fitted.project(features), expected)


@pytest.mark.parametrize("own", [True, False])
def test_a_back_off_asks_to_be_calibrated_when_its_model_changes(
    fitted, tree, features, labels, own
):
    model = fitted if own else LogisticRegression().fit(features, labels)
    backoff = BackoffClassifier(FrozenEstimator(model), hierarchy=tree)
    expected = backoff.fit(features, labels).predict(features)
    np.testing.assert_array_equal(copy.deepcopy(backoff).predict(features), expected)

    model.set_params(warm_start=True).fit(features[:8], labels[:8])
    for stale in backoff, copy.deepcopy(backoff):
        for method in stale.predict, stale.predict_proba, stale.score_samples:
            with pytest.raises(ValueError, match="Calibrate it again"):
                method(features)
    assert len(backoff.fit(features, labels).predict(features)) == len(labels)


def test_a_back_off_refuses_to_forget_a_model_that_would_go_on(
    fitted, features, labels
):
    fitted.set_params(warm_start=True)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        BackoffClassifier(fitted).fit(features, labels)
    assert len(BackoffClassifier(clone(fitted)).fit(features, labels).classes_) == 4


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("classes_", ["a", "b", "c", "d"], AttributeError, "cannot be assigned"),
        ("threshold_", 0.3, ValueError, "for multi-label y"),
        ("temperature_", -1, ValueError, "above 0"),
    ],
)
def test_an_assignment_that_cannot_work_is_refused(fitted, name, value, error, message):
    with pytest.raises(error, match=message):
        setattr(fitted, name, value)


def test_an_assignment_before_fit_is_refused():
    with pytest.raises(AttributeError, match="before fit"):
        HypEmoClassifier().threshold_ = 0.3


def test_thresholds_apply_to_probabilities_at_any_temperature(features, indicator):
    clf = HypEmoClassifier(encoder="precomputed", max_epochs=1).fit(features, indicator)
    clf.temperature_, clf.threshold_ = 3, dict.fromkeys(indicator, 0.4)
    np.testing.assert_array_equal(
        clf.predict(features), clf.predict_proba(features) > 0.4
    )
