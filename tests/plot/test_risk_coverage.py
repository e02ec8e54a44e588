import drawn
import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from hypclf import SelectiveClassifier
from hypclf.plot import RiskCoverageDisplay


def test_each_curve_is_the_error_among_the_surest_rows():
    X, y = drawn.classes(50, 1)
    models = [LogisticRegression().fit(*drawn.classes(n, 0)) for n in (2, 50)]
    display = RiskCoverageDisplay.from_estimator(models, X, y)
    assert list(display.lines_) == ["LogisticRegression 1", "LogisticRegression 2"]
    for model, line in zip(models, display.lines_.values(), strict=True):
        order = np.argsort(-model.predict_proba(X).max(axis=1))
        counts = 1 + np.arange(len(y))
        errors = np.cumsum(model.predict(X[order]) != y[order]) / counts
        np.testing.assert_allclose(line.get_data(), [counts / len(y), errors])


def test_a_dot_marks_where_a_selective_classifier_stops():
    X, y = drawn.classes(200, 1)
    model = FrozenEstimator(LogisticRegression().fit(*drawn.classes(50, 0)))
    clf = SelectiveClassifier(model).fit(X, y)
    assert 0 < clf.answer_rate_ < 1
    display = RiskCoverageDisplay.from_estimator({"ours": clf}, X, y)
    (dot,) = [line for line in display.ax_.lines if line.get_marker() == "o"]
    assert dot.get_xdata()[0] == pytest.approx(clf.answer_rate_)
