import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, make_scorer, precision_score, recall_score
from sklearn.neighbors import KNeighborsClassifier

from hypclf import LabelHierarchy, metrics
from hypclf._targets.groups import VALUEEVAL_GROUPS

SCORES = [
    (metrics.hierarchical_precision_score, precision_score),
    (metrics.hierarchical_recall_score, recall_score),
    (metrics.hierarchical_f1_score, f1_score),
]
SCHWARTZ = LabelHierarchy("schwartz")
NODES = np.array(SCHWARTZ.nodes)


def extend(label_sets):
    """Mark the labels and their ancestors one by one, without the root."""
    return [
        [
            any(node in (label, *SCHWARTZ.ancestors(label)) for label in labels)
            for node in NODES[1:]
        ]
        for labels in label_sets
    ]


@pytest.mark.parametrize(("score", "flat_score"), SCORES)
def test_scores_are_micro_averages_over_labels_and_ancestors(score, flat_score):
    rng = np.random.default_rng(0)
    weights = rng.random(30)
    true, predicted = rng.choice(NODES, (2, 30))
    expected = flat_score(
        extend(true[:, None]),
        extend(predicted[:, None]),
        average="micro",
        sample_weight=weights,
    )
    found = score(true, predicted, hierarchy="schwartz", sample_weight=weights)
    assert found == pytest.approx(expected)

    names = rng.permutation(NODES)
    true, predicted = rng.random((2, 30, len(names))) < 0.1
    expected = flat_score(
        *(extend(names[row] for row in Y) for Y in (true, predicted)), average="micro"
    )
    named = score(pd.DataFrame(true, columns=names), predicted, hierarchy=SCHWARTZ)
    unnamed = score(
        sparse.csr_array(true), predicted, hierarchy=SCHWARTZ, label_names=names
    )
    assert named == unnamed == pytest.approx(expected)


@pytest.mark.parametrize("start", [0, 2], ids=["one root", "two roots"])
def test_an_abstention_costs_recall_alone(tree, start):
    options = {"hierarchy": tree[start:], "abstain_label": "?"}
    found = [score(["glad", "sad"], ["glad", "?"], **options) for score, _ in SCORES]
    assert found == pytest.approx([1, 1 / 2, 2 / 3])
    assert [score(["sad"], ["?"], **options) for score, _ in SCORES] == [0, 0, 0]


@pytest.mark.parametrize("y_pred", [[7, 7], ["glad", "glad"]])
def test_codes_are_read_through_label_names(tree, y_pred):
    options = {"hierarchy": tree, "label_names": {3: "proud", 7: "glad"}}
    assert metrics.hierarchical_f1_score([3, 7], y_pred, **options) == 0.75


def test_numbers_that_name_nodes_need_no_label_names():
    assert metrics.mistake_severity([11], [12.0], hierarchy={1: [11, 12]}) == 2


@pytest.mark.parametrize(
    ("y_true", "y_pred", "message"),
    [
        ([0, 1], [1, 0], "label_names"),
        (np.eye(2), np.eye(2), "label_names"),
        (["glad"], ["Sad"], "did you mean 'sad'"),
        (["glad"], ["glad", "sad"], "shape"),
        (["glad", "sad"], np.eye(2), "shape"),
        (["glad", None], ["glad", "sad"], "empty labels"),
        (
            pd.DataFrame(np.eye(2), columns=["glad", "sad"]),
            pd.DataFrame(np.eye(2), columns=["sad", "glad"]),
            "same order",
        ),
    ],
)
def test_labels_are_never_guessed(tree, y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        metrics.hierarchical_f1_score(y_true, y_pred, hierarchy=tree)


def test_severity_averages_over_mistakes_alone(tree):
    predicted = ["glad", "warm", "proud", "sad"]
    assert metrics.mistake_severity(["glad"] * 4, predicted, hierarchy=tree) == 7 / 3
    assert metrics.mistake_severity(predicted, predicted, hierarchy=tree) == 0


def test_multilabel_severity_takes_the_nearest_true_label(tree):
    true = pd.DataFrame({"glad": [1, 1, 0], "proud": 0, "sad": [1, 0, 0]})
    predicted = [[1, 1, 0], [0, 0, 1], [1, 1, 1]]
    assert metrics.mistake_severity(true, predicted, hierarchy=tree) == (2 + 4) / 2


def test_scores_work_as_scorers(tree):
    X = [[0], [1]]
    model = KNeighborsClassifier(1).fit(X, ["glad", "sad"])
    scorer = make_scorer(metrics.hierarchical_f1_score, hierarchy=tree)
    assert scorer(model, X, ["proud", "sad"]) == 0.75
    Y = pd.DataFrame({"glad": [1, 0], "proud": [0, 1], "sad": 0})
    assert scorer(model.fit(X, Y), X[::-1], Y) == 0.5
    assert make_scorer(metrics.valueeval_f1_score)(model, X, Y) == 1


def test_valueeval_f1_combines_macro_precision_and_recall():
    true, predicted = np.random.default_rng(0).random((2, 50, 6)) < 0.3
    true[:, 0] = predicted[:, 1] = False
    options = {"average": "macro", "labels": range(1, 6), "zero_division": 0}
    p, r = (f(true, predicted, **options) for f in (precision_score, recall_score))
    expected = 2 * p * r / (p + r)
    assert metrics.valueeval_f1_score(true, predicted) == pytest.approx(expected)
    assert metrics.valueeval_f1_score(true, ~true) == 0


def test_valueeval_figures_match_the_published_ones(data_dir):
    def read(split):
        path = data_dir / "valueeval" / f"labels-{split}.tsv"
        return pd.read_csv(path, sep="\t", index_col=0)

    test = read("test")
    assert round(metrics.valueeval_f1_score(test, np.ones(test.shape)), 3) == 0.263
    training = read("training")
    assert round(metrics.label_cardinality(training), 3) == 3.406
    assert round(metrics.label_density(training), 2) == 0.17
    groups = np.transpose([training[list(g)].max(axis=1) for g in VALUEEVAL_GROUPS])
    assert round(metrics.label_cardinality(groups), 2) == 2.54


@pytest.mark.parametrize("metric", [metrics.label_cardinality, metrics.label_density])
def test_label_statistics_need_an_indicator(metric):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        metric(["glad", "sad"])


def naive_reconstruction(points):
    def distance(a, b):
        u, v = points.loc[a].to_numpy(), points.loc[b].to_numpy()
        return np.arccosh(1 + 2 * (u - v) @ (u - v) / ((1 - u @ u) * (1 - v @ v)))

    ranks, precisions = [], []
    for node in NODES[1:]:
        far = {other: distance(node, other) for other in NODES if other != node}
        above = sorted(far.pop(ancestor) for ancestor in SCHWARTZ.ancestors(node))
        ahead = [sum(d <= limit for d in far.values()) for limit in above]
        ranks += [1 + count for count in ahead]
        precisions.append(np.mean([k / (k + n) for k, n in enumerate(ahead, 1)]))
    return np.mean(ranks), np.mean(precisions)


@pytest.mark.parametrize("radius", [0, 0.5, 1 - 1e-7])
def test_reconstruction_matches_the_textbook_formula(radius):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(len(NODES), 3))
    points *= radius ** rng.uniform(1, 3, (len(NODES), 1)) / np.linalg.norm(
        points, axis=1, keepdims=True
    )
    table = pd.DataFrame(points, index=NODES).sample(frac=1, random_state=0)
    expected = pytest.approx(naive_reconstruction(table))
    assert metrics.reconstruction_scores("schwartz", points) == expected
    assert metrics.reconstruction_scores("schwartz", table) == expected


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[0.0]], "2 nodes"),
        ([[0.0], [1.0]], "inside the unit ball"),
        ([[0.0], [np.nan]], "finite"),
        (pd.DataFrame([[0.0], [0.1]], index=["a", "a"]), "repeats 'a'"),
    ],
)
def test_reconstruction_refuses_bad_points(points, message):
    with pytest.raises(ValueError, match=message):
        metrics.reconstruction_scores([("a", "b")], points)
