"""A wrapper notices that someone else's frozen classifier has been fitted again."""

import pickle

import drawn
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from hypclf import BackoffClassifier, HypEmoClassifier, SelectiveClassifier

pytestmark = pytest.mark.filterwarnings("error", "ignore:No threshold can be certified")

X, Y = drawn.classes(30, 0, noise=1, names="abcd")
X = X + 1000  # far from where rows that ignore the data would lie
TEXTS = [f"word{label} other{row % 7}" for row, label in enumerate(Y)]
WORDS = {"a": "my bill", "b": "call me", "c": "not here", "d": "too much"}
SECRETS = [f"{text} confidential{row}" for row, text in enumerate(TEXTS)]
TABLE = pd.DataFrame({"text": TEXTS, "kind": Y, "size": X[:, 0]})
FOREST = RandomForestClassifier(5, random_state=0)
COLUMNS = make_column_transformer(
    (TfidfVectorizer(), "text"), (OneHotEncoder(), ["kind"]), remainder="passthrough"
)
MODELS = {
    "forest": (FOREST, X),
    "named columns": (FOREST, pd.DataFrame(X).add_prefix("x")),
    "missing values": (FOREST, np.where(X > 1002, np.nan, X)),
    "sparse": (FOREST, csr_array(X - 1000)),
    "boosting": (HistGradientBoostingClassifier(max_iter=3), X),
    "neighbours": (KNeighborsClassifier(), X.tolist()),
    "texts": (make_pipeline(TfidfVectorizer(), DecisionTreeClassifier()), TEXTS),
    "hidden pipeline": (
        CalibratedClassifierCV(make_pipeline(TfidfVectorizer(), LinearSVC()), cv=2),
        [f"{WORDS[label]} {text}" for label, text in zip(Y, TEXTS, strict=True)],
    ),
    "categories": (make_pipeline(COLUMNS, FOREST), TABLE),
}


def selective(model):
    return SelectiveClassifier(FrozenEstimator(model))


def backoff(model):
    return BackoffClassifier(FrozenEstimator(model), hierarchy={"all": list("abcd")})


@pytest.mark.parametrize("wrap", [selective, backoff])
@pytest.mark.parametrize("name", MODELS)
def test_a_refit_is_noticed_even_after_pickling(name, wrap):
    model, rows = clone(MODELS[name][0]), MODELS[name][1]
    wrapper = wrap(model.fit(rows, Y)).fit(rows, Y)
    expected = wrapper.predict(rows).tolist()
    for own, around in (model, wrapper), pickle.loads(pickle.dumps((model, wrapper))):
        assert around.predict(rows).tolist() == expected
        own.fit(rows, np.roll(Y, 1))
        with pytest.raises(ValueError, match="Calibrate it again"):
            around.predict(rows)
        assert len(around.fit(rows, Y).predict(rows)) == len(Y)


def test_a_refit_is_noticed_of_a_model_that_takes_no_made_up_row():
    model = OneVsRestClassifier(make_pipeline(OneHotEncoder(), FOREST))
    rows = Y[:, None]
    coder = selective(model.fit(rows, Y)).fit(rows, Y)
    model.fit(rows, np.roll(Y, 1))
    with pytest.raises(ValueError, match="Calibrate it again"):
        coder.predict(rows)


def test_a_refit_is_noticed_on_other_columns_and_not_if_it_changes_nothing():
    model = clone(FOREST).fit(X, Y)
    coder = selective(model).fit(X, Y)
    model.fit(X, Y)
    assert len(coder.predict(X)) == len(Y)
    model.fit(X[:, :5], Y)
    with pytest.raises(ValueError, match="Calibrate it again"):
        coder.predict(X[:, :5])


@pytest.mark.parametrize("last", [FOREST, HypEmoClassifier(encoder="precomputed")])
def test_a_refit_of_an_earlier_step_is_noticed(last):
    model = make_pipeline(StandardScaler(), clone(last)).fit(X, Y)
    coder = selective(model).fit(X, Y)
    model[0].fit(X + 1)
    with pytest.raises(ValueError, match="Calibrate it again"):
        coder.predict(X)


def test_a_classifier_that_answers_at_random_is_not_taken_for_changed():
    coder = selective(DummyClassifier(strategy="stratified").fit(X, Y)).fit(X, Y)
    assert set(coder.predict(X)) == {"abstain"}


def test_a_pickle_holds_no_calibration_row():
    model = make_pipeline(TfidfVectorizer(), clone(FOREST)).fit(TEXTS, Y)
    assert b"confidential" not in pickle.dumps(selective(model).fit(SECRETS, Y))
    pickled = pickle.dumps(selective(clone(FOREST).fit(X + 0.1, Y)).fit(X, Y))
    assert not any(value.tobytes() in pickled for value in X.ravel())
