import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

from hypclf import LabelHierarchy
from hypclf.metrics import level_report

pytestmark = pytest.mark.filterwarnings("error")

UNEVEN = LabelHierarchy({"a": {"b": ["c", "d"], "e": []}, "f": ["g", "h"]})


def plain_counts(true, predicted, hierarchy, depth):
    """Count the rows, the answers and the wrong answers one by one."""
    answers = wrong = 0
    for label, answer in zip(true, predicted, strict=True):
        if answer == "abstain":
            continue
        if hierarchy.depth(answer) >= depth or answer in (label, *hierarchy.leaves):
            above = [
                n for n in hierarchy.ancestors(answer) if hierarchy.depth(n) == depth
            ]
            answers += 1
            wrong += {label, *hierarchy.ancestors(label)}.isdisjoint(above or [answer])
    return [len(true), answers, wrong]


@pytest.mark.parametrize("hierarchy", [UNEVEN, LabelHierarchy("schwartz")])
def test_the_counts_are_those_of_a_plain_loop(hierarchy):
    rng, counts = np.random.default_rng(0), ["support", "answers", "wrong"]
    true = rng.choice(hierarchy.nodes, 400)
    predicted = rng.choice([*hierarchy.nodes, "abstain"], 400)
    report = level_report(true, predicted, hierarchy=hierarchy)
    assert report.index.tolist() == list(range(hierarchy.depth() + 1))
    for depth, line in report[counts].iterrows():
        assert line.tolist() == plain_counts(true, predicted, hierarchy, depth)

    by_node = level_report(true, predicted, hierarchy=hierarchy, by=1)
    assert {node for node in hierarchy.nodes if hierarchy.depth(node) <= 1} == {
        *by_node.index
    }
    for node, line in by_node[counts].iterrows():
        is_branch = hierarchy.depth(node) == 1
        rows = [
            t == node or (is_branch and node in hierarchy.ancestors(t)) for t in true
        ]
        expected = plain_counts(
            true[rows], predicted[rows], hierarchy, hierarchy.depth()
        )
        assert line.tolist() == expected


def test_three_wrong_of_fourteen_have_the_exact_interval():
    predicted = ["c"] * 11 + ["d"] * 3 + ["b", "abstain", "unknown"]
    report = level_report(["c"] * 17, predicted, hierarchy=UNEVEN, by=0, confidence=0.9)
    low, high = beta.ppf(0.05, 11, 4), beta.ppf(0.95, 12, 3)
    expected = [17, 14, 3, 14 / 17, 11 / 14, low, high]
    assert report.loc["a"].tolist() == pytest.approx(expected)
    assert report.loc["f"].isna().tolist() == [False] * 3 + [True] * 4


@pytest.mark.parametrize(
    ("abstention", "options"),
    [("abstain", {}), (None, {}), (pd.NA, {}), (-1, {"abstain_label": -1})],
)
def test_codes_are_read_beside_any_abstention(abstention, options):
    names = {"hierarchy": UNEVEN, "label_names": ["c", "d", "g"]}
    report = level_report([0, 1, 2], [0, 0, abstention], **names, **options)
    assert report.equals(
        level_report([*"cdg"], ["c", "c", "abstain"], hierarchy=UNEVEN)
    )
    silent = level_report([0, 1], [abstention] * 2, **names, **options)
    assert silent["answered"].tolist() == [0, 0, 0]


def test_any_answer_is_wrong_for_a_text_that_belongs_nowhere():
    options = {"hierarchy": UNEVEN, "abstain_label": ["abstain", "other"]}
    report = level_report(["other", "other", "c"], ["c", "abstain", "c"], **options)
    assert report[["answers", "wrong"]].drop_duplicates().to_numpy().tolist() == [
        [2, 1]
    ]


def test_a_class_called_unknown_is_an_answer():
    report = level_report(["unknown"], ["unknown"], hierarchy={"a": ["unknown", "b"]})
    assert report["accuracy"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["c"], {"by": 3}, "depths 0 to 2"),
        (["c"], {"confidence": 95}, "confidence"),
        (pd.DataFrame({"c": [1], "d": [0]}), {}, "one label a row"),
    ],
)
def test_bad_input_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        level_report(y, y, hierarchy=UNEVEN, **options)
