import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_fscore_support
from sklearn.pipeline import make_pipeline

from hypclf import HypEmoClassifier
from hypclf.plot import LabelScoreDisplay, TextEmbeddingDisplay, TrainingCurveDisplay


def test_each_row_shows_its_own_labels_scores(grouped, rows, indicators):
    display = LabelScoreDisplay.from_estimator(grouped, rows[0], indicators)
    predicted = grouped.predict(rows[0])
    scores = precision_recall_fscore_support(indicators, predicted, average=None)
    expected = pd.DataFrame(
        {"precision": scores[0], "recall": scores[1], "threshold": grouped.threshold_},
        index=indicators.columns,
    ).iloc[np.argsort(-scores[2], stable=True)]
    shown = [text.get_text() for text in display.ax_.get_yticklabels()]
    assert shown == expected.index.tolist()
    for name, values in expected.items():
        np.testing.assert_allclose(display.lines_[name].get_xdata(), values)


@pytest.mark.filterwarnings("error")
def test_a_class_never_predicted_has_no_precision():
    display = LabelScoreDisplay.from_predictions([10, 2, 2], [2, 2, 2])
    assert display.display_labels.tolist() == ["2", "10"]
    np.testing.assert_allclose(display.precision, [2 / 3, np.nan])
    assert list(display.lines_) == ["precision", "recall"]


def test_scores_refuse_columns_and_thresholds_that_do_not_match(
    grouped, rows, indicators
):
    reordered = indicators.iloc[:, ::-1]
    one, other = (
        LabelScoreDisplay.from_estimator(grouped, rows[0], table)
        for table in (indicators, reordered)
    )
    np.testing.assert_array_equal(one.precision, other.precision)  # Names decide.
    with pytest.raises(ValueError, match="same order"):
        LabelScoreDisplay.from_predictions(indicators, reordered)
    with pytest.raises(ValueError, match="thresholds has 2 entries, but there are 4"):
        LabelScoreDisplay.from_predictions(
            indicators, indicators, thresholds=[0.1, 0.2]
        )


def test_the_curves_are_the_history(classifier):
    display = TrainingCurveDisplay.from_estimator(classifier)
    history = pd.DataFrame(classifier.history_)
    for key in "train_loss", "valid_loss", "valid_score":
        np.testing.assert_allclose(
            display.lines_[key].get_xydata(), history[["epoch", key]]
        )
    assert display.lines_["valid_score"].axes is display.score_ax_
    assert display.lines_["best_epoch"].get_xdata()[0] == classifier.best_epoch_


def test_a_fit_with_no_validation_rows_has_one_curve(classifier, rows):
    model = clone(classifier).set_params(early_stopping=False).fit(*rows)
    display = TrainingCurveDisplay.from_estimator(model)
    assert list(display.lines_) == ["train_loss", "best_epoch"]
    assert display.score_ax_ is None


def test_curves_need_a_history(rows):
    with pytest.raises(TypeError, match="LogisticRegression, which has no history_"):
        TrainingCurveDisplay.from_estimator(LogisticRegression().fit(*rows))


def test_sampled_texts_keep_their_classes(rows):
    X, y = rows
    clean = (y[:, None] == np.unique(y)) + 0.05 * X
    series = pd.Series(y, index=np.arange(len(y))[::-1])
    display = TextEmbeddingDisplay.from_embeddings(clean, series, max_samples=40)
    _, nearest = KDTree(display.points).query(display.points, k=[2])
    assert len(display.points) == 40
    assert (display.labels[nearest[:, 0]] == display.labels).all()
    assert len(np.unique(display.scatter_.get_facecolors(), axis=0)) == 4


def test_the_vectors_drawn_are_the_encoders(tiny_encoder, tree, texts, labels):
    model = HypEmoClassifier(tree, encoder=tiny_encoder, max_epochs=1, verbose=0)
    X, y = texts[:24], labels[:24]
    display = TextEmbeddingDisplay.from_estimator(model.fit(X, y), X, y)
    expected = TextEmbeddingDisplay.from_embeddings(model.transform(X), y)
    np.testing.assert_allclose(display.points, expected.points)


def test_a_pipeline_with_no_transform_shows_its_features(texts, labels):
    X, y = texts[:24], labels[:24]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(X, y)
    display = TextEmbeddingDisplay.from_estimator(model, X, y)
    expected = TextEmbeddingDisplay.from_embeddings(model[0].transform(X), y)
    np.testing.assert_allclose(display.points, expected.points)


def test_crowded_classes_names_do_not_overlap(overlaps):
    points = np.random.default_rng(0).normal(size=(300, 2))
    labels = np.resize([f"class number {i}" for i in range(60)], 300)
    names = TextEmbeddingDisplay(points, labels).plot().names_
    assert len(names) > 30
    assert overlaps(names.values()) == []
