import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tiny_models import make_texts

from hypclf import (
    BackoffClassifier,
    GroupedBertClassifier,
    HypEmoClassifier,
)
from hypclf._nn.encoder import Encoder
from hypclf._view import view
from hypclf.inspection import confused_pairs, label_issues, top_labels
from hypclf.metrics import hierarchical_report, mistake_severity

NAMES = np.array(["cross", "glad", "proud", "sad"], dtype=object)
CODES = np.arange(80) % 4
X = np.eye(4)[CODES] + np.random.default_rng(0).normal(scale=0.1, size=(80, 4))
Y = NAMES[CODES]
SETS = pd.DataFrame(np.eye(4, dtype=int)[CODES], columns=NAMES)
SETS.loc[CODES == 1, "proud"] = 1
SETS.loc[CODES == 3, "sad"] = 0
SETS.loc[CODES == 0, "sad"] = 1
QUICK = {"encoder": "precomputed", "max_epochs": 3, "random_state": 0, "verbose": 0}

WRAPPERS = {
    "alone": lambda clf: clf,
    "pipeline": lambda clf: make_pipeline(StandardScaler(), clf),
    "search": lambda clf: GridSearchCV(clf, {"max_epochs": [2]}, cv=2),
    "backoff": lambda clf: BackoffClassifier(clf, coverage=0.5, random_state=0),
}
MULTILABEL = [
    GroupedBertClassifier(**QUICK | {"max_epochs": "auto"}),
    OneVsRestClassifier(LogisticRegression(C=100)),
    RandomForestClassifier(10, random_state=0),
]


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_top_labels_are_named_and_keep_the_index(tree, wrap):
    clf = wrap(HypEmoClassifier(tree, label_names=list(NAMES), **QUICK))
    table = pd.DataFrame(X, index=np.arange(80) // 2 + 100)
    proba = clf.fit(table, CODES).predict_proba(table)
    top = top_labels(clf, table, k=9)
    assert top.index.equals(table.index)
    assert_array_equal(top.filter(like="label"), NAMES[(-proba).argsort(axis=1)])
    assert_allclose(top.filter(like="proba"), -np.sort(-proba))
    branches = top_labels(clf, table, k=1, depth=1)
    is_warm = np.isin(CODES, [1, 2])
    assert_array_equal(branches["label_1"], np.where(is_warm, "warm", "cold"))
    assert_allclose(branches["proba_1"][is_warm], proba[is_warm, 1:3].sum(1), 1e-6)


def test_a_class_above_the_depth_stands_for_itself():
    clf = LogisticRegression().fit(X, Y)
    tree = {"all": ["cross", "sad", "warm"], "warm": ["happy"], "happy": NAMES[1:3]}
    top = top_labels(clf, X, depth=2, hierarchy=tree)
    assert set(top["label_1"]) == {"cross", "happy", "sad"}
    assert_allclose(top.filter(like="proba").sum(axis=1), 1)
    with pytest.raises(ValueError, match="depths 0 to 3"):
        top_labels(clf, X, depth=4, hierarchy=tree)
    with pytest.raises(ValueError, match="Pass hierarchy="):
        top_labels(clf, X, depth=1)


@pytest.mark.parametrize("clf", MULTILABEL)
def test_no_k_lists_the_predicted_labels(clf, monkeypatch):
    whole = top_labels(clf.fit(X, SETS), X, k=None)
    names = getattr(clf, "label_names_", range(4))
    for row, flags in zip(
        whole.filter(like="label").values, clf.predict(X), strict=True
    ):
        assert set(row[pd.notna(row)]) == set(np.array(names)[flags == 1])
    monkeypatch.setattr(view, "CELLS_PER_CHUNK", 1)
    pd.testing.assert_frame_equal(
        top_labels(clf, X, k=None).filter(like="proba"), whole.filter(like="proba")
    )


def test_a_multilabel_node_has_the_probability_of_predict_node_proba(tree):
    clf = HypEmoClassifier(tree, **QUICK).fit(X, SETS)
    top = top_labels(clf, X[1:2], k=None, depth=1)
    warm = clf.predict_node_proba(X[1:2])[0, clf.hierarchy_.nodes.index("warm")]
    assert top.iloc[0].tolist() == ["warm", pytest.approx(warm)]
    assert warm > clf.predict_proba(X[1:2]).max()


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_swapped_labels_come_first(tree, wrap):
    codes = CODES.copy()
    codes[[1, 6]] = 2, 3
    table = pd.DataFrame(X, index=[f"row {i}" for i in range(80)])
    clf = wrap(HypEmoClassifier(tree, label_names=list(NAMES), **QUICK))
    issues = label_issues(clf, table, codes, cv=3)
    assert sorted(issues["row"]) == list(range(80))
    assert issues["score"].is_monotonic_decreasing
    assert issues.head(2).drop(columns="score").sort_index().T.to_dict("list") == {
        "row 1": [1, "proud", "glad", 2],
        "row 6": [6, "sad", "proud", 4],
    }


def test_the_score_is_the_held_out_probability_of_another_class(monkeypatch):
    monkeypatch.setattr(view, "CELLS_PER_CHUNK", 20)
    clf, cv = LogisticRegression(), KFold(4, shuffle=True, random_state=0)
    proba = cross_val_predict(clf, X, Y, cv=cv, method="predict_proba")
    issues = label_issues(clf, X, Y, cv=cv).sort_index()
    assert_allclose(issues["score"], 1 - proba[np.arange(80), CODES])
    assert issues["distance"].isna().all()
    assert not hasattr(clf, "classes_")


@pytest.mark.parametrize("clf", [LogisticRegression(), HypEmoClassifier(**QUICK)])
def test_a_class_with_one_row_is_not_judged(clf):
    issues = label_issues(clf, X[:9], [*Y[:8], "rare"])
    assert issues["score"].isna().tolist() == [False] * 8 + [True]
    assert issues.iloc[-1][["label", "suggested"]].tolist() == ["rare", "cross"]


def test_branches_are_judged_and_blanks_are_not(tree):
    y = Y.copy()
    y[:3] = "warm", "warm", None
    issues = label_issues(HypEmoClassifier(tree, classes="leaves", **QUICK), X, y)
    assert issues["row"].iloc[[0, -1]].tolist() == [0, 2]
    assert issues["score"][1] < 0.5 < issues["score"][0]
    assert issues["suggested"][2] == "proud"


@pytest.mark.parametrize("clf", MULTILABEL)
def test_multilabel_issues_are_lists_of_names(tree, clf):
    y = SETS.copy()
    y.loc[5, "glad"] = 0
    first = label_issues(clf, X, y, hierarchy=tree).iloc[0]
    assert first.drop("score").tolist() == [5, ["proud"], ["glad", "proud"], 2]


def test_lists_of_names_may_have_a_label_that_one_fold_lacks():
    y = [list(NAMES[row == 1]) for row in SETS.to_numpy()]
    y[5], y[8] = ["proud"], ["angry", "cross", "sad"]
    issues = label_issues(GroupedBertClassifier(**QUICK), X, y)
    assert issues["label"].sort_index().tolist() == y
    assert issues["suggested"][5] == ["glad", "proud"]


def test_a_frozen_encoder_sees_each_text_once(tiny_encoder, texts, labels, monkeypatch):
    seen, forward = [], Encoder.forward

    def count(self, *args, **kwargs):
        vectors = forward(self, *args, **kwargs)
        seen.append(len(vectors))
        return vectors

    monkeypatch.setattr(Encoder, "forward", count)
    clf = HypEmoClassifier(encoder=tiny_encoder, n_trainable_layers=0, verbose=0)
    label_issues(make_pipeline(clf), texts, labels)
    assert len(set(texts)) <= sum(seen) < 1.5 * len(texts)
    assert clf.memory is None


def test_bad_folds_are_refused():
    with pytest.raises(ValueError, match="every row exactly once"):
        label_issues(LogisticRegression(), X, Y, cv=ShuffleSplit())
    with pytest.raises(ValueError, match="cv=5 needs as many rows"):
        label_issues(LogisticRegression(), X[:4], Y[:4])


def test_confused_pairs_count_both_ways(tree):
    true, predicted = [1, 1, 2, 2, 2, 3, 0], [2, 1, 1, 1, 2, 1, 0]
    pairs = confused_pairs(true, predicted, hierarchy=tree, label_names=list(NAMES))
    assert pairs.to_numpy().tolist() == [
        ["glad", "proud", 3, 3 / 5, 2],
        ["glad", "sad", 1, 1 / 3, 4],
    ]
    assert confused_pairs(true, predicted)["first"].tolist() == [1, 1]
    assert list(confused_pairs(Y, Y)) == list(pairs)
    with pytest.raises(ValueError, match="one label a row"):
        confused_pairs(SETS, SETS)
    with pytest.raises(ValueError, match="names, and the other codes"):
        confused_pairs(Y, CODES)


def test_the_report_scores_each_node_as_scikit_learn_would(tree):
    true, predicted = np.random.default_rng(0).choice(NAMES, (2, 50))
    report = hierarchical_report(true, predicted, hierarchy=tree)
    assert list(report.index) == [
        "root",
        "cold",
        "cross",
        "sad",
        "warm",
        "glad",
        "proud",
    ]
    assert report["depth"].tolist() == [0, 1, 2, 2, 1, 2, 2]
    expected = precision_recall_fscore_support(true, predicted)
    assert_allclose(report.loc[NAMES].drop(columns="depth").T, expected)
    warm = precision_recall_fscore_support(*np.isin([true, predicted], NAMES[1:3]))
    assert_allclose(report.loc["warm"].drop("depth"), np.array(warm)[:, 1])
    sets = hierarchical_report(SETS, SETS.to_numpy(), hierarchy=tree)
    assert sets.loc["warm", ["f1", "support"]].tolist() == [1, 40]


@pytest.mark.filterwarnings("ignore:.*unknown tokens")  # the tiny vocabulary has no "."
def test_the_manuals_shap_recipe_finds_the_telling_word(tiny_encoder, texts, labels):
    pytest.importorskip("shap")
    page = (Path(__file__).parents[1] / "docs" / "inspection.md").read_text()
    [recipe] = re.findall(r"```python\n(import shap\n.*?)```", page, re.DOTALL)
    clf = HypEmoClassifier(encoder=tiny_encoder, learning_rate=1e-2, random_state=0)
    scope = {"clf": clf.fit(texts, labels), "text": texts[0]}
    exec(recipe, scope)
    assert scope["words"].idxmax().strip() == labels[0]


@pytest.mark.parametrize("as_lists", [False, True])
@pytest.mark.parametrize("classes", ["seen", [*NAMES, "odd", "rare"]])
def test_a_tag_that_occurs_once_does_not_lead_the_list(as_lists, classes):
    y = SETS.assign(odd=0, rare=0).sort_index(axis=1)
    y.loc[5, "glad"], y.loc[8, "odd"], y.loc[20, "rare"] = 0, 1, 1
    if as_lists:
        y = [list(y.columns[row == 1]) for row in y.to_numpy()]
    clf = clone(MULTILABEL[0]).set_params(classes=classes)
    scores = label_issues(clf, X, y)["score"]
    assert scores.index[0] == 5
    assert scores[[8, 20]].max() < 0.5


def test_a_listed_class_with_one_row_is_not_judged(tiny_encoder, texts, labels):
    clf = HypEmoClassifier(classes=[*NAMES, "so"], encoder=tiny_encoder)
    clf.set_params(n_trainable_layers=0, max_epochs=1)
    issues = label_issues(clf, texts[:21], [*labels[:20], "so"], cv=KFold(2))
    assert issues["row"][issues["score"].isna()].tolist() == [20]


@pytest.mark.parametrize("word", ["abstain", "unknown", "?"])
@pytest.mark.parametrize(
    "tool", [confused_pairs, hierarchical_report, mistake_severity]
)
def test_abstentions_are_asked_for_by_name_and_are_no_mistakes(tree, tool, word):
    true, answers = ["glad", "glad", "sad"], ["proud", word, "sad"]
    with pytest.raises(ValueError, match=re.escape(f"pass abstain_label=['{word}']")):
        tool(true, answers, hierarchy=tree)
    found = tool(true, answers, hierarchy=tree, abstain_label=[word])
    if tool is confused_pairs:
        assert found.to_numpy().tolist() == [["glad", "proud", 1, 0.5, 2]]
    elif tool is hierarchical_report:
        assert found.loc["warm", ["precision", "recall"]].tolist() == [1, 0.5]
    else:
        assert found == 2


@pytest.mark.parametrize("true", [[1, 1, 2], ["1", "1", "2"]])
def test_confused_pairs_need_no_hierarchy_to_notice_abstentions(true):
    answers = [true[2], "abstain", true[2]]
    with pytest.raises(ValueError, match="pass abstain_label"):
        confused_pairs(true, answers)
    pairs = confused_pairs(true, answers, abstain_label="abstain")
    assert pairs[["first", "second", "count"]].to_numpy().tolist() == [[*true[1:], 1]]
    assert confused_pairs(true, ["abstain"] * 3, abstain_label="abstain").empty


def test_a_node_with_nothing_to_count_has_no_score(tree):
    report = hierarchical_report(["glad", "sad"], ["glad", "cross"], hierarchy=tree)
    assert report.index[report["f1"].isna()].tolist() == ["proud"]
    assert report.loc[["sad", "cross"], "f1"].tolist() == [0, 0]


@pytest.mark.filterwarnings("ignore:.*has less labels")
def test_the_manuals_mapie_recipe_holds_the_truth(tiny_encoder, texts, labels):
    pytest.importorskip("mapie")
    page = (Path(__file__).parents[1] / "docs" / "inspection.md").read_text()
    [recipe] = re.findall(r"```python\n(from types.*?)```", page, re.DOTALL)
    clf = HypEmoClassifier(encoder=tiny_encoder, learning_rate=1e-2, random_state=0)

    def draw(seed):
        """Of these labels, a tenth are drawn at random, and a few are new."""
        (X, y), rng = make_texts(2000, seed=seed), np.random.default_rng(seed)
        noise = rng.choice([*NAMES, "new"], len(y))
        return X, np.where(rng.random(len(y)) < 0.1, noise, y)

    scope = {"clf": clf.fit(texts, labels)}
    (scope["X_held_out"], scope["y_held_out"]), (scope["texts"], y) = draw(1), draw(2)
    exec(recipe, scope)
    holds = [label in row for label, row in zip(y, scope["shortlists"], strict=True)]
    assert np.mean(holds) == pytest.approx(0.95, abs=0.015)
    assert 1 < np.mean([len(row) for row in scope["shortlists"]]) < 3.5
