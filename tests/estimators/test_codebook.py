"""A label may have many phrases: its title, synonyms, index entries and definitions."""

import copy
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize
from tiny_models import LABELS, make_texts

import hypclf
from hypclf import HypEmoClassifier
from hypclf._inputs.descriptions import read_descriptions
from hypclf._label_model.posterior import Prior

X, y = make_texts(200)
# Each label's last phrase is another label's name, twice, which misleads the head.
BOOK = {
    "cross": ["cross", "so cross", "very cross today", "sad sad"],
    "glad": ["glad", "so glad", "very glad today", "cross cross"],
    "proud": ["proud", "so proud", "very proud today", "glad glad"],
    "sad": ["sad", "so sad", "very sad today", "proud proud"],
}
PAIRS = [(label, phrase) for label, phrases in BOOK.items() for phrase in phrases]
TABLE = pd.DataFrame(PAIRS, columns=["label", "phrase"])
NAMES = {label: [label] for label in LABELS}


def deep_book(n_each):
    """Return a codebook with this many phrases a label, each with the label's name."""
    book = {label: {label: None} for label in LABELS}
    for text, label in zip(*make_texts(8 * n_each, seed=7), strict=True):
        book[label][text] = None
    return {label: list(phrases)[:n_each] for label, phrases in book.items()}


@pytest.fixture(params=[False, True], ids=["one", "several"])
def multilabel(request):
    return request.param


@pytest.fixture
def clf(classifier):
    return classifier.set_params(classes=LABELS, label_descriptions=BOOK)


@pytest.fixture
def hypemo(tiny_encoder):
    return HypEmoClassifier(encoder=tiny_encoder, classes=LABELS, random_state=0)


def fit(clf, multilabel, texts=(), labels=(), **params):
    """Fit on rows of one label each, which are given as a table for several labels."""
    target = list(labels)
    if multilabel:
        flags = np.equal.outer(np.array(target, object), LABELS).astype(int)
        target = pd.DataFrame(flags, columns=LABELS)
    return clf.set_params(**params).fit(list(texts), target)


def labels_of(clf, text):
    (answer,) = clf.predict([text])
    return {answer} if isinstance(answer, str) else set(clf.label_names_[answer == 1])


def phrases_of(clf):
    table = clf.examples_.query("kind == 'phrase'").explode("label")
    return list(zip(table["label"], table["text"], strict=True))


def reloaded(clf, folder):
    hypclf.save(clf, folder / "model")
    return hypclf.load(folder / "model")


def test_every_form_of_a_codebook_gives_the_same_model(clf, multilabel):
    interleaved = TABLE.iloc[np.arange(16).reshape(4, 4).T.ravel()]
    gaps = pd.DataFrame(
        {"label": ["sad", "glad", None], "phrase": [None, " ", "a note"]}
    )
    forms = {
        "table": TABLE,
        "interleaved table": interleaved,
        "untidy table": pd.concat([gaps, TABLE, TABLE[::-1]]),
        "categories": TABLE.astype("category"),
        "pairs": PAIRS,
        "array": np.array(PAIRS),
        "Series of phrases": TABLE.set_index("label")["phrase"],
        "Series of lists": TABLE.groupby("label")["phrase"].agg(list),
        "Series of arrays": TABLE.groupby("label")["phrase"].unique(),
        "tuples, in another order": {key: tuple(BOOK[key]) for key in LABELS[::-1]},
        "untidy lists": {
            label: [None, "", *(f" {text}\t\n" for text in own), np.nan, pd.NA, *own]
            for label, own in BOOK.items()
        },
    }
    expected = fit(clf, multilabel).predict_proba(X[:40])
    for name, form in forms.items():
        other = fit(clone(clf), multilabel, label_descriptions=form)
        assert phrases_of(other) == PAIRS, name
        np.testing.assert_array_equal(other.predict_proba(X[:40]), expected, name)


@pytest.mark.parametrize("form", [TABLE, TABLE.set_index("label")["phrase"], PAIRS])
def test_a_saved_model_keeps_its_codebook_for_the_next_fit(hypemo, tmp_path, form):
    hypemo.set_params(label_descriptions=form).fit([], [])
    again = reloaded(hypemo, tmp_path).fit([], [])
    np.testing.assert_array_equal(again.predict_proba(X), hypemo.predict_proba(X))


@pytest.mark.parametrize("n_rows", [0, 40])
def test_a_phrase_gets_its_label(clf, multilabel, tmp_path, n_rows):
    fit(clf, multilabel, X[:n_rows], y[:n_rows], max_epochs=1)
    assert "glad" not in labels_of(clf, "cross cross now")  # This is no phrase.
    for model in clf, reloaded(clf, tmp_path):
        for label, phrase in PAIRS:
            assert label in labels_of(model, phrase)
        assert "glad" in labels_of(model, " Cross  CROSS")


def test_a_phrase_clears_no_other_tag(clf):
    fit(clf, True, X, y, n_trainable_layers=0)
    assert labels_of(clf, "cross cross") == {"glad", "cross"}


@pytest.mark.parametrize("keep_rows", [None, "auto", "texts"])
def test_a_row_overrules_a_phrase(clf, multilabel, tmp_path, keep_rows):
    clf.set_params(warm_start=True, keep_rows=keep_rows, n_trainable_layers=0)
    fit(clf, multilabel, [*X, "cross cross"], [*y, "cross"])

    def check(model):
        assert labels_of(model, "cross cross") == {"cross"}
        assert "cross" in labels_of(model, "sad sad")

    check(clf)
    check(reloaded(clf, tmp_path))
    if keep_rows:
        assert "glad" in labels_of(
            copy.deepcopy(clf).forget(["cross cross"]), "cross cross"
        )
        check(clf.forget())
    check(fit(reloaded(clf, tmp_path), multilabel, ["i am so sad"], ["sad"]))


def test_a_phrase_of_two_labels_is_left_to_the_head_and_the_vote(clf, multilabel):
    book = BOOK | {key: [*BOOK[key], "glad glad glad"] for key in ("cross", "sad")}
    fit(clf, multilabel, X, y, label_descriptions=book, n_trainable_layers=0)
    assert labels_of(clf, "glad glad glad") == {"glad"}


@pytest.mark.parametrize("label", LABELS)
def test_more_phrases_of_one_meaning_do_not_make_a_label_more_common(
    hypemo, multilabel, label
):
    def share(n_phrases):
        # The tokenizer knows no number, so a label's phrases all have one vector.
        book = {
            key: [f"{key} {n}" for n in range(n_phrases if key == label else 2)]
            for key in LABELS
        }
        proba = fit(hypemo, multilabel, label_descriptions=book).predict_proba(X)
        return proba[:, LABELS.index(label)].sum() / proba.sum()

    assert share(40) < 1.05 * share(2)


def test_an_inner_nodes_phrases_speak_for_the_classes_below(hypemo, tree, multilabel):
    def log_odds_of_warm(warm, cold):
        book = NAMES | {"warm": ["glad proud", warm], "cold": ["sad cross", cold]}
        fit(hypemo, multilabel, hierarchy=tree, label_descriptions=book)
        proba = hypemo.predict_proba(["today", "really"])
        return np.log(proba[:, [1, 2]].sum(axis=1) / proba[:, [0, 3]].sum(axis=1))

    gains = log_odds_of_warm("today", "really") - log_odds_of_warm("really", "today")
    assert gains[0] > 1
    assert gains[1] < -1


def test_a_node_above_one_class_gives_it_its_phrases(hypemo, multilabel):
    tree = {"warm": ["glad", "proud"], "low": ["sad"], "hot": ["cross"]}
    book = NAMES | {"low": ["feel a bit", "glad glad"]}
    fit(hypemo, multilabel, hierarchy=tree, label_descriptions=book)
    assert ("sad", "feel a bit") in phrases_of(hypemo)
    assert "sad" in labels_of(hypemo, "glad glad")


@pytest.mark.parametrize("n_rows", [0, 40])
def test_an_edited_phrase_acts_at_the_next_fit(clf, multilabel, n_rows):
    book = copy.deepcopy(BOOK)
    clf.set_params(label_descriptions=book, warm_start=True, max_epochs=2)
    before = fit(clf, multilabel, X[:n_rows], y[:n_rows]).predict_proba(X)
    book["proud"].append(book["glad"].pop())
    np.testing.assert_array_equal(clf.predict_proba(X), before)

    found = labels_of(fit(clf, multilabel), "cross cross")
    assert "proud" in found
    assert "glad" not in found
    if not n_rows:
        expected = fit(clone(clf), multilabel).predict_proba(X)
        np.testing.assert_allclose(clf.predict_proba(X), expected, atol=1e-5)


def test_phrases_alone_do_not_fine_tune(clf, multilabel):
    frozen = fit(clone(clf), multilabel, n_trainable_layers=0).transform(X)
    fit(clf, multilabel, label_descriptions=deep_book(30))
    assert clf.history_ == []
    np.testing.assert_array_equal(clf.transform(X), frozen)


def test_a_few_unlabelled_texts_a_class_are_not_trained_on(clf):
    clf.set_params(label_descriptions=NAMES)
    assert clf.fit(X[:20]).history_ == []
    assert clf.fit(X[:100]).history_


def test_beside_a_deep_codebook_unlabelled_texts_only_set_the_sizes(clf):
    clf.set_params(label_descriptions=deep_book(6)).fit([], [])
    vectors, scores = clf.transform(X), []
    for place in range(len(LABELS)):
        texts = X[:24] + X[place::4]
        logits = clf.fit(texts).decision_function(X).mean(axis=0)
        scores.append(logits - logits.mean())
    # Each label is likeliest after the texts among which it is common.
    gains = np.array(scores) - np.mean(scores, axis=0)
    np.testing.assert_array_equal(gains.argmax(axis=0), range(len(LABELS)))
    assert gains.diagonal().mean() > 0.3
    assert clf.history_ == []
    np.testing.assert_array_equal(clf.transform(X), vectors)
    # Beside names alone, they do fine-tune.
    assert clf.set_params(label_descriptions=NAMES).fit(texts).history_


def test_ngrams_vote_only_where_the_codebook_is_large(hypemo, multilabel):
    def gain(book):
        """Return what a spelling adds, of which the tokenizer knows nothing."""
        proba = fit(hypemo, multilabel, label_descriptions=book).predict_proba(
            ["so prouder", "so xxxxxxx"]
        )
        odds = proba[:, 2] / (1 - proba[:, 2])
        return np.log(odds[0] / odds[1])

    of_names = gain(None)
    assert 0 < of_names < 0.05
    assert gain(deep_book(250)) > 20 * of_names


class TestNamesOfInnerNodes:
    """Sixty classes in six families, whose names lie about their family's centre."""

    FAMILIES = sparse.csr_array(np.eye(6).repeat(10, axis=0))
    CENTRES, OFFSETS, CODES = np.split(
        np.random.default_rng(0).normal(size=(72, 384)), [6, 66]
    )

    def summaries(self, family_names):
        names = self.FAMILIES @ self.CENTRES + self.OFFSETS
        return Prior.build(self.FAMILIES, 384, names, family_names).names[1]

    @pytest.mark.parametrize(
        "names", [CODES, np.roll(CENTRES, 1, axis=0)], ids=["terse", "misleading"]
    )
    def test_one_that_is_unlike_its_members_is_hardly_heard(self, names):
        plain = self.summaries(None)
        assert np.linalg.norm(self.summaries(names) - plain) < 0.1 * np.linalg.norm(
            plain
        )

    def test_an_apt_one_brings_its_family_nearer_the_truth(self):
        truth = normalize(self.FAMILIES @ (self.CENTRES - self.CENTRES.mean(axis=0)))
        plain, named = (
            np.linalg.norm(normalize(self.summaries(names)) - truth)
            for names in (None, self.CENTRES)
        )
        assert named < 0.7 * plain


@pytest.mark.parametrize(
    ("book", "error", "message"),
    [
        ({"glad": ["glad", 3]}, TypeError, "gives 3 for 'glad'"),
        ({"glad": [["glad", "so"]]}, TypeError, "list of strings.*for 'glad'"),
        ({"glad": b"so glad"}, TypeError, "list of strings.*for 'glad'"),
        (TABLE.assign(source="index"), ValueError, r"shape \(16, 3\).*two columns"),
        (TABLE[["phrase"]], ValueError, r"shape \(16, 1\).*two columns"),
        (["so cross", "so glad"], ValueError, "from each label to its phrases"),
        ([("so glad", "glad")], ValueError, "matches no label.*'so glad'"),
        ([("glad ", "so glad"), ("sad", "so")], ValueError, "'glad ' for 'glad'"),
        (TABLE["phrase"], ValueError, "label_descriptions"),
        ({"gald": ["so glad"]}, ValueError, "label_descriptions.*'gald'"),
        ("codebook.csv", ValueError, "label_descriptions"),
    ],
)
def test_a_bad_codebook_is_refused_and_nothing_is_lost(hypemo, book, error, message):
    hypemo.set_params(label_descriptions=BOOK, warm_start=True).fit([], [])
    with pytest.raises(error, match=message):
        hypemo.set_params(label_descriptions=book).fit([], [])
    assert phrases_of(hypemo) == PAIRS


@pytest.fixture
def recipes(request):
    page = (request.config.rootpath / "docs" / "codebook.md").read_text()
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)


def test_the_manuals_recipe_moves_an_exclusion_to_the_code_it_names(
    recipes, tiny_encoder
):
    def table(*lines):
        return pd.DataFrame(lines, columns=["code", "text"])

    scope = {
        "titles": table(("1", "today"), ("11", "glad"), ("12", "sad")),
        "synonyms": table(("11", "proud")),
        "definitions": table(("12", "very sad")),
        "notes": table(("11", "so cross--are classified in 12;")).assign(see="12"),
    }
    fit_line = "label_descriptions=phrases"
    exec(
        recipes[0].replace(fit_line, f"{fit_line}, encoder={str(tiny_encoder)!r}"),
        scope,
    )
    exec(recipes[1], scope)
    clf = scope["clf"].set_params(label_descriptions=scope["phrases"]).fit([], [])
    assert clf.predict(["proud", "so cross"]).tolist() == ["11", "12"]
    assert ("12", "so cross") in phrases_of(clf)


def test_the_manuals_recipes_read_alternative_labels(recipes):
    rdflib = pytest.importorskip("rdflib")
    columns = ["conceptUri", "preferredLabel", "altLabels"]
    esco = [("x:a", "glad", "proud\nso glad"), ("x:b", "sad", None)]
    turtle = f"""@prefix s: <{rdflib.SKOS}> .
        <x:a> s:altLabel "proud" ; s:prefLabel "glad" ; s:definition "so glad" .
        <x:b> s:prefLabel "sad"@en ."""
    scope = {"pd": pd, "esco": pd.DataFrame(esco, columns=columns)}
    scope["graph"] = rdflib.Graph().parse(data=turtle)
    for recipe in recipes[2:]:
        exec(recipe, scope)
        found = read_descriptions(scope.pop("phrases"))
        assert found == {"x:a": ["glad", "proud", "so glad"], "x:b": ["sad"]}
