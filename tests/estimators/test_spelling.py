"""With fix_spelling, a slip is read as the training word that it is nearest to."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from tiny_models import LABELS, make_texts

import hypclf
from hypclf.serving import OnnxClassifier, Speller

TEXTS = pd.Series(dict(zip(*make_texts(120), strict=True)))  # labels, by distinct text
X, y = TEXTS.index.tolist(), TEXTS.tolist()
CLEAN = ["so glad today", "very proud now", "really cross", "i feel sad"]
SLIPS = ["so gald tday", "verry prout now", "realy  corss", "i fele sadd"]
SECRET = "feel sad zbigniew"
WORDS = st.text("abc", min_size=3, max_size=5)

pytestmark = pytest.mark.filterwarnings("ignore:.*(unknown tokens|truncated)")


@pytest.fixture
def clf(classifier):
    return classifier.set_params(fix_spelling=True, max_epochs=1, warm_start=True)


@pytest.fixture
def frozen(clf):
    return clf.set_params(n_trainable_layers=0)


def slips_of(word):
    for i in range(len(word) + 1):
        start, end = word[:i], word[i:]
        yield start + end[1:]
        yield start + end[1:2] + end[:1] + end[2:]
        yield from (start + x + rest for x in "abc" for rest in (end, end[1:]))


@settings(max_examples=300)
@given(st.lists(WORDS, unique=True), st.sets(WORDS), st.lists(WORDS, min_size=1))
def test_the_speller_does_as_a_plain_search(listed, tokens, typed):
    def plain(word):
        if word in listed or word in tokens:
            return word
        return next((x for x in listed if word in slips_of(x)), word)

    found = Speller(listed, tokens.__contains__)([" ".join(typed)])
    assert found == [" ".join(map(plain, typed))]


def test_case_spaces_codes_and_other_scripts_stay():
    speller = Speller(["roof", "größe", "крыша", "我的包裹"], lambda word: False)
    same = "rof2 rof-12 rof_a rof@a.org http://rof.org ro 我的包子"
    rows = [("ROFF,\n (Rof)  rof's", "Gröse крыща"), (same, "")]
    assert speller(rows) == [("ROOF,\n (Roof)  roof's", "Größe крыша"), (same, "")]


def test_every_method_reads_the_corrected_text(clf):
    plain = clone(clf).set_params(fix_spelling=False, keep_rows="texts").fit(X, y)
    clf = pickle.loads(pickle.dumps(clf.set_params(keep_rows="texts").fit(X, y)))
    slips, clean = ([f"a a {text}" for text in some] for some in (SLIPS, CLEAN))
    for method in "predict_proba", "transform", "score_samples":
        expected = getattr(plain, method)(clean)
        np.testing.assert_allclose(getattr(clf, method)(slips), expected, atol=1e-4)
        assert not np.allclose(getattr(plain, method)(slips), expected, atol=1e-2)


def test_the_commonest_word_wins_and_the_tokenizers_words_stay(frozen):
    frozen.fit([*X, "glan", "unuser"], [*y, "sad", "sad"])
    found = frozen.transform(["glaz", "unused"])
    np.testing.assert_allclose(found[0], frozen.transform(["glad"])[0], atol=1e-5)
    assert not np.allclose(found[1], frozen.transform(["unuser"])[0], atol=1e-2)


def test_names_alone_give_words(clf):
    clf.set_params(classes=LABELS).fit([], [])
    np.testing.assert_allclose(*clf.transform(["prouud", "proud"]), atol=1e-5)


def test_x_val_is_corrected(frozen):
    labels = ["glad", "proud", "cross", "glad"] * 15
    found, expected = (
        clone(frozen).fit(X, y, X_val=texts * 15, y_val=labels).temperature_
        for texts in (SLIPS, CLEAN)
    )
    assert found == pytest.approx(expected, rel=1e-4) != 1


def test_a_text_is_known_as_it_was_given(frozen):
    frozen.fit([*X, "so very glad glad"], [*y, "sad"])
    assert frozen._are_known(["so very glad glad", "so very gald glad"]).tolist() == [
        True,
        False,
    ]
    known, other = frozen.predict_proba(["so very glad glad", "so very gald glad"])
    assert known[-1] == known.max() > other[-1]


@pytest.mark.parametrize("keep_rows", ["auto", "texts"])
def test_any_history_ends_as_one_fit_would(frozen, keep_rows):
    frozen.set_params(keep_rows=keep_rows, classes=LABELS)
    expected = clone(frozen).fit([*X, "so gald"], [*y, "glad"])
    frozen.fit([], []).fit([*X[50:], SECRET, SECRET], [*y[50:], "sad", "sad"])
    frozen.fit(["so gald", "prout"], ["sad", "sad"], [1, 0])
    frozen.fit([*X[:70], "So  gald"], [*y[:70], "glad"]).forget([SECRET.upper()] * 2)
    assert frozen._model_.words == expected._model_.words
    found = frozen.predict_proba(SLIPS)
    np.testing.assert_allclose(found, expected.predict_proba(SLIPS), atol=2e-4)


def test_a_dropped_labels_words_go_once_at_the_next_refit(frozen):
    frozen.set_params(keep_rows="texts").fit([*X, SECRET], [*y, "other"])
    frozen.fit([], [], crosswalk={"other": None}).fit(X[:1], y[:1])
    assert frozen._model_.words == clone(frozen).fit(X, y)._model_.words


@pytest.mark.parametrize("forgotten", [[SECRET], None])
def test_forgetting_takes_the_words_out_of_the_file(clf, forgotten):
    assert b"zbigniew" in pickle.dumps(clf.fit([*X, SECRET], [*y, "sad"]))
    assert b"zbigniew" not in pickle.dumps(clf.forget(forgotten))
    np.testing.assert_allclose(*clf.transform(["prouud", "proud"]), atol=1e-5)


def test_words_add_up_where_no_rows_are_kept(frozen):
    frozen.set_params(keep_rows=None).fit(["today", "now"], y[:2]).fit(["very"], y[:1])
    found, expected = map(frozen.transform, (["tday vrey"], ["today very"]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_it_is_refused_without_texts(frozen):
    frozen.set_params(fix_spelling=False).fit(X, y).set_params(fix_spelling=True)
    with pytest.raises(ValueError, match="has not kept their texts"):
        frozen.fit(X[:1], y[:1])
    with pytest.raises(ValueError, match="fix_spelling needs texts"):
        clone(frozen).set_params(encoder="precomputed").fit(np.eye(4), y[:4])


def test_a_cascade_and_its_export_correct_as_the_model_does(tiny_encoder, tmp_path):
    clf = hypclf.HypEmoClassifier(
        None, encoder=tiny_encoder, fix_spelling=True, keep_rows="texts", random_state=0
    )
    clf.set_params(learning_rate=1e-2, max_epochs=3)
    clf.fit([*X, "so very glad glad"], [*y, "sad"])
    cascade = hypclf.CascadeClassifier(FrozenEstimator(clf), agreement=0.7)
    cascade.set_params(random_state=0).fit(make_texts(300, seed=1)[0])
    found, expected = map(cascade.shallow_.predict_proba, (SLIPS, CLEAN))
    np.testing.assert_allclose(found, expected, atol=1e-5)

    texts = [*SLIPS, "so very gald glad", "so very glad glad"]
    for name, model in {"alone": clf, "cascade": cascade}.items():
        hypclf.export_onnx(model, tmp_path / name)
        found = OnnxClassifier(tmp_path / name).predict_proba(texts)
        np.testing.assert_allclose(found, model.predict_proba(texts), atol=1e-4)
