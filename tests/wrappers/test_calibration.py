"""Every row that is given to calibrate on counts."""

import drawn
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from hypclf import BackoffClassifier, HypEmoClassifier, SelectiveClassifier

pytestmark = pytest.mark.filterwarnings("ignore:No threshold can be certified")

TREE = {"left": list("abc"), "right": list("def")}
OWN = {"hierarchy": TREE, "encoder": "precomputed", "random_state": 0}
MODELS = {
    "another's": lambda: LogisticRegression(),
    "seen": lambda: HypEmoClassifier(**OWN),
    "leaves": lambda: HypEmoClassifier(classes="leaves", **OWN),
}
WRAPPERS = {
    "selective": SelectiveClassifier,
    "backoff": lambda model: BackoffClassifier(model, hierarchy=TREE, coverage=0.95),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    rows = drawn.classes(30, 0, names="abcdef")
    return FrozenEstimator(MODELS[request.param]().fit(*rows))


@pytest.fixture(params=WRAPPERS)
def wrap(request):
    return WRAPPERS[request.param]


def traffic(seed, label):
    """Return rows of which a seventh belong to no class, and have this label."""
    X, y = drawn.classes(150, seed, noise=1.2, names="abcdefg")
    return X, np.where(y == "g", label, y)


def share_wrong(wrapper):
    X, y = traffic(2, "other")
    answers = wrapper.predict(X)
    branches = np.where(np.isin(y, TREE["left"]), "left", "right")
    is_right = (answers == y) | ((answers == branches) & (y != "other"))
    return np.mean(~is_right & (answers != "abstain"))


def test_a_text_of_no_class_counts_against_any_answer(model, wrap):
    X, y = traffic(1, "other")
    assert share_wrong(wrap(model).fit(X, y)) < 0.07  # 0.05 and two standard errors
    in_scope = y != "other"  # the control
    assert share_wrong(wrap(model).fit(X[in_scope], y[in_scope])) > 0.1


def test_an_answer_to_such_a_text_lowers_the_score(model, wrap):
    X, y = traffic(1, "other")
    wrapper, in_scope = wrap(model).fit(X, y), y != "other"
    wrapper.threshold_ = 0.0
    assert wrapper.score(X, y) < wrapper.score(X[in_scope], y[in_scope])


def test_a_back_off_refuses_labels_of_which_none_is_a_node(model):
    X, y = traffic(1, "other")
    with pytest.raises(ValueError, match="not in the hierarchy"):
        WRAPPERS["backoff"](model).fit(X, "class " + y)


@pytest.mark.parametrize("blank", [None, np.nan, " "])
def test_a_row_with_no_label_is_refused_and_not_skipped(model, wrap, blank):
    for estimator in model, clone(model.estimator):
        with pytest.raises(ValueError, match=r"in row 6,.*give each a label") as caught:
            wrap(estimator).fit(*traffic(1, blank))
        assert "drop" not in str(caught.value).lower()


@pytest.mark.filterwarnings("ignore:The rows without a class")
@pytest.mark.parametrize("label", ["left", "-1"])
def test_what_only_training_forgives_is_refused(wrap, label):
    clf = MODELS["leaves"]().fit(*traffic(0, label))
    for estimator in FrozenEstimator(clf), clone(clf):
        with pytest.raises(ValueError, match=r"in row 6,.*give each a label"):
            wrap(estimator).fit(*traffic(1, label))


def test_a_misspelt_class_is_not_taken_for_such_a_text(model, wrap):
    with pytest.raises(ValueError, match="did you mean 'a'"):
        wrap(model).fit(*traffic(1, "A "))
