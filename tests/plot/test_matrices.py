import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import confusion_matrix

from hypclf import BackoffClassifier, LabelGrouper, LabelHierarchy
from hypclf.plot import HierarchicalConfusionDisplay, LabelGroupDisplay

ORDER = ["cross", "sad", "glad", "proud"]


def extent(block):
    return block.get_x() + 0.5, block.get_x() + 0.5 + block.get_width()


def test_confusions_are_ordered_and_blocked_by_the_tree(classifier, rows):
    X, y = rows
    display = HierarchicalConfusionDisplay.from_estimator(classifier, X, y)
    shares = confusion_matrix(y, classifier.predict(X), labels=ORDER, normalize="true")
    np.testing.assert_allclose(display.im_.get_array(), shares)
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ORDER
    blocks = {name: extent(block) for name, block in display.blocks_.items()}
    assert blocks == {"cold": (0, 2), "warm": (2, 4)}


def test_counts_are_shown_on_request_and_inner_nodes_join_their_block(tree):
    display = HierarchicalConfusionDisplay.from_predictions(
        ["glad", "glad", "sad"],
        ["warm", "warm", "sad"],
        hierarchy=tree,
        normalize=False,
    )
    assert display.display_labels.tolist() == ["sad", "warm", "glad"]
    assert "".join(text.get_text() for text in display.text_) == "100000020"
    assert extent(display.blocks_["warm"]) == (1, 3)
    with pytest.raises(TypeError, match="True, for shares of each row"):
        display.plot(normalize="pred")


def test_integer_codes_take_the_estimators_names(classifier, rows):
    X, y = rows
    code_of = {"sad": 3, "proud": 7, "glad": 8, "cross": 40}
    codes = [code_of[label] for label in y]
    model = clone(classifier).set_params(label_names={v: k for k, v in code_of.items()})
    display = HierarchicalConfusionDisplay.from_estimator(model.fit(X, codes), X, codes)
    expected = confusion_matrix(codes, model.predict(X), labels=[40, 3, 8, 7])
    assert display.display_labels.tolist() == ORDER
    np.testing.assert_array_equal(display.confusion_matrix, expected)


@pytest.mark.parametrize("n_cut", [0, 2], ids=["one root", "two roots"])
def test_every_answer_of_a_backoff_has_a_column(classifier, rows, tree, n_cut):
    X, y = rows
    model = BackoffClassifier(
        FrozenEstimator(classifier), hierarchy=tree[n_cut:], coverage=0.99
    )
    answers = model.fit(X, y).predict(X).tolist()
    display = HierarchicalConfusionDisplay.from_estimator(model, X, y)
    totals = display.confusion_matrix.sum(axis=0).tolist()
    assert "abstain" in answers
    assert totals == [answers.count(label) for label in display.display_labels]
    assert sum(totals) == len(y)


@pytest.mark.parametrize("name", ["empathetic_dialogues", "schwartz"])
def test_the_names_round_a_matrix_do_not_overlap(name, overlaps):
    y = LabelHierarchy(name).leaves
    ax = HierarchicalConfusionDisplay.from_predictions(y, y, hierarchy=name).ax_
    families = [text for child in ax.child_axes for text in child.get_xticklabels()]
    assert overlaps([*ax.get_xticklabels(), *ax.get_yticklabels(), *families]) == []


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["Glad", "sad"], "did you mean 'glad'"),
        ([0, 1], "not in the hierarchy"),
        ([[0, 1], [1, 0]], "one class a row"),
        (["glad"], "inconsistent numbers"),
    ],
)
def test_unusable_labels_are_refused(tree, y, message):
    with pytest.raises(ValueError, match=message):
        HierarchicalConfusionDisplay.from_predictions(y, ["sad", "sad"], hierarchy=tree)


def test_too_many_labels_are_refused():
    y = [f"label {i}" for i in range(501)]
    with pytest.raises(ValueError, match="at most 500 labels; got 501"):
        HierarchicalConfusionDisplay.from_predictions(y, y, hierarchy={"all": y})


def test_correlations_are_ordered_and_blocked_by_group(grouped, indicators):
    display = LabelGroupDisplay.from_estimator(grouped, indicators)
    order = ["glad", "proud", "cross", "sad"]
    expected = indicators[order].corr().mask(np.eye(4, dtype=bool))
    np.testing.assert_allclose(display.im_.get_array().filled(np.nan), expected)
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == order
    assert [extent(block) for block in display.blocks_] == [(0, 2), (2, 4)]


@pytest.mark.filterwarnings("error")
def test_a_label_that_never_occurs_has_no_correlation():
    Y = sparse.csr_array([[1, 1, 0], [0, 0, 0], [1, 1, 0]])
    display = LabelGroupDisplay.from_estimator(LabelGrouper().fit(Y), Y)
    assert display.correlations[0, 1] == pytest.approx(1)
    assert np.isnan(display.correlations[2]).all()


def test_columns_in_another_order_are_not_mixed_up(grouped, indicators):
    reordered = indicators.iloc[:, ::-1]
    display = LabelGroupDisplay.from_estimator(grouped, reordered)
    np.testing.assert_allclose(display.correlations, indicators.corr())
    with pytest.raises(ValueError, match="same order"):
        LabelGroupDisplay.from_estimator(LabelGrouper().fit(indicators), reordered)


def test_groups_need_a_multi_label_model_that_has_them(classifier, grouped, rows):
    with pytest.raises(TypeError, match="GroupedBertClassifier or a LabelGrouper"):
        LabelGroupDisplay.from_estimator(classifier, rows[1])
    with pytest.raises(ValueError, match="never occur together"):
        LabelGroupDisplay.from_estimator(clone(grouped).fit(*rows), rows[1])
