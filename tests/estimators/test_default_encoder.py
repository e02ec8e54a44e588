"""Learning with the real default encoder, on the model-written demo sentences."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from hypclf import GroupedBertClassifier, HypEmoClassifier
from hypclf.datasets import load_demo_emotions

pytestmark = pytest.mark.slow

DEMO = load_demo_emotions()
X, y = np.array(DEMO.data, dtype=object), np.array(DEMO.target, dtype=object)
TURN = pd.Series(y).groupby(y).cumcount().to_numpy()
TEST = X[TURN >= 15], y[TURN >= 15]


def hypemo(**params):
    return HypEmoClassifier(DEMO.hierarchy, classes="leaves", random_state=0, **params)


def test_names_then_unlabelled_rows_then_branches_each_add():
    clf = hypemo(n_trainable_layers=0)
    branches = [DEMO.hierarchy.parents(label)[0] for label in y]
    names, blank, branch = (
        clf.fit(*data).score(X, y) for data in [([], []), (X,), (X, branches)]
    )
    assert 0.4 < names < blank < branch - 0.03


def test_a_fine_tuned_model_takes_corrections_and_predicts_a_class_with_no_rows():
    rows = (TURN < 8) & (y != "lonely")
    clf = hypemo(warm_start=True).fit(X[rows], y[rows])
    before = clf.score(*TEST)
    assert np.mean(clf.predict(X[y == "lonely"]) == "lonely") > 0.3

    wrong = (TURN < 15) & (clf.predict(X) != y)
    clf.fit(X[wrong], y[wrong])
    assert clf.score(X[wrong], y[wrong]) >= 0.9
    assert clf.score(*TEST) > before - 0.005


def test_tags_are_predicted_from_their_names_alone():
    Y = pd.get_dummies(y, dtype=int)
    predicted = GroupedBertClassifier(random_state=0).fit([], Y[:0]).predict(X)
    assert predicted.any(axis=1).all()
    assert f1_score(Y, predicted, average="macro") > 0.4


@pytest.fixture(scope="module")
def intents(data_dir, tmp_path_factory):
    """CLINC150's texts and domains, with a frozen classifier for its names."""
    rows, domains = (
        json.loads((data_dir / "clinc150" / f"{name}.json").read_text())
        for name in ("data_full", "domains")
    )
    clf = HypEmoClassifier(classes="leaves", n_trainable_layers=0, random_state=0)
    clf.set_params(memory=tmp_path_factory.mktemp("vectors"))
    train, rows = (
        pd.DataFrame(rows[split], columns=["text", "label"])
        for split in ("train", "val")
    )
    return clf, domains, train, rows


@pytest.mark.parametrize("n_texts", [300, 1500])
def test_unlabelled_texts_with_a_long_tail_cost_nothing(intents, n_texts):
    clf, domains, train, rows = intents
    clf.set_params(hierarchy={f"domain {name}": own for name, own in domains.items()})
    # Zipf's law, but for the three commonest, of which one text would move the score.
    shares = {
        name: min(3 / (1 + n), 1) for n, name in enumerate(rows["label"].unique())
    }
    weights = rows["label"].map(shares)
    turns = train.groupby("label").cumcount() / train["label"].map(shares)
    pool = train.loc[turns.nsmallest(n_texts).index, "text"]
    names, unlabelled = (
        clf.fit(*data).score(rows["text"], rows["label"], weights)
        for data in [([], []), (pool,)]
    )
    assert unlabelled > names - 0.005


def test_inner_nodes_with_terse_names_cost_nothing(intents):
    clf, domains, _, rows = intents
    terse = ["qa", "ops", "fin", "hr", "it", "misc", "svc", "gen", "biz", "adm"]
    leaves = [leaf for own in domains.values() for leaf in own]
    flat, tree = (
        clf.set_params(hierarchy=one).fit([], []).score(rows["text"], rows["label"])
        for one in ({"root": leaves}, dict(zip(terse, domains.values(), strict=True)))
    )
    assert tree > flat - 0.005


def test_the_readme_shows_what_its_example_gives(request):
    page = (request.config.rootpath / "README.md").read_text()
    code, shown = re.findall(r"```(?:python|text)\n(.*?)\n```", page, re.DOTALL)
    steps, _, last = code.rpartition("\n")
    exec(steps, scope := {})
    assert eval(last, scope).to_string() == shown
