import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

from hypclf import BackoffClassifier, HypEmoClassifier, SelectiveClassifier
from hypclf.metrics import level_report
from hypclf.plot import LevelReportDisplay


@pytest.mark.parametrize("by", [None, 1])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: SelectiveClassifier(model, max_error=0.05, abstain_label=-1),
        lambda model: BackoffClassifier(model, coverage=0.97, abstain_label="?"),
    ],
)
def test_it_draws_the_report_on_a_wrappers_answers(tree, rows, wrap, by):
    X, (names, codes) = rows[0], np.unique(rows[1], return_inverse=True)
    model = HypEmoClassifier(tree, encoder="precomputed", label_names=list(names))
    model.set_params(random_state=0).fit(X, codes)
    clf = wrap(FrozenEstimator(model)).fit(X, codes)
    options = {"label_names": names, "abstain_label": clf.abstain_label, "by": by}
    report = level_report(codes, clf.predict(X), hierarchy=tree, **options)
    assert 0 < report["answered"].min() < 1

    display = LevelReportDisplay.from_estimator(clf, X, codes, by=by)
    dots, _, (intervals,) = display.errorbar_
    assert [bar.get_width() for bar in display.bars_] == report["answered"].tolist()
    assert list(dots.get_xdata()) == report["accuracy"].tolist()
    ends = np.array(intervals.get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, report[["low", "high"]])


def test_a_branch_with_no_answer_keeps_its_line(tree):
    display = LevelReportDisplay.from_predictions(
        ["sad"], ["sad"], hierarchy=tree, by=1
    )
    display.figure_.draw_without_rendering()
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == [
        "cold",
        "warm",
    ]
