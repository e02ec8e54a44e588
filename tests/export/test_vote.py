"""The fast searches behind the vote give what plain computations give."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from drawn import tags
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize
from tiny_models import make_texts

from hypclf._model.answering import voters_of
from hypclf.serving import ExampleIndex, Sets, examples, ngrams
from hypclf.serving.ngrams import NgramIndex

N_LABELS = 6
ODD_TEXTS = [
    "",
    "a",
    "ab",
    "Roof  REPAIR\n",
    "крыша",
    "屋根の修理",
    "so 🙂 so",
    "x y " * 200,
]
TEXTS = [*make_texts(60)[0], *ODD_TEXTS]
QUERIES = [*make_texts(20, seed=1)[0], *ODD_TEXTS, "roof", "never seen", "gladly"]


def make_index(vectors, seed=0):
    """Return an index with unequal weights, and its flags: none, one or more a row."""
    rng, n = np.random.default_rng(seed), len(vectors)
    flags = rng.random((n, N_LABELS)) < 0.25
    index = ExampleIndex(
        vectors=vectors.astype(np.float16),
        labels=Sets.of_pairs(*flags.nonzero(), n),
        is_exact=np.ones(n, dtype=bool),
        weights=rng.choice(np.float32([0, 0.1, 1, 1, 30]), n),
        texts=[None] * n,
        indices=np.arange(n),
        n_phrases=0,
        n_labels=N_LABELS,
    )
    return index, flags


def directions(index, vectors):
    centre = index.vectors.astype(float).mean(axis=0)
    return normalize(vectors.astype(float) - centre)


def kernel_ridge_votes(index, flags, queries):
    """Fit scikit-learn's regression to the nearest examples of each query in turn."""
    own, votes = directions(index, index.vectors), []
    for query in directions(index, queries):
        cosines = own @ query
        nearest, rest = np.split(np.argsort(-cosines), [examples._N_NEIGHBOURS])
        margins = cosines[nearest] - cosines[rest].max(initial=-np.inf)
        weights = index.weights[nearest] * np.minimum(margins / examples._FADE, 1)
        # Between unit vectors, the squared distance is 2 (1 - cos).
        model = KernelRidge(examples._RIDGE, kernel="rbf", gamma=examples._GAMMA / 2)
        model.fit(own[nearest], flags[nearest].astype(float), weights)
        votes.append(model.predict([query])[0])
    return np.array(votes)


def dense_cosines(texts, queries, max_postings=np.inf):
    def padded(text):
        return f" {' '.join(text[: ngrams._MAX_CHARACTERS].lower().split())} "

    tfidf = TfidfVectorizer(
        analyzer="char", ngram_range=(4, 4), binary=True, preprocessor=padded
    )
    own = tfidf.fit_transform(texts).toarray()
    is_rare = np.count_nonzero(own, axis=0) <= max_postings
    return tfidf.transform(queries).toarray() @ (own * is_rare).T


@pytest.fixture(params=[2**20, 100], ids=["one run", "many runs"])
def runs(request, monkeypatch):
    monkeypatch.setattr(examples, "_PAIRS_PER_RUN", request.param)


@pytest.mark.usefixtures("runs")
@pytest.mark.parametrize("n_examples", [2, 20, 21, 32, 33, 300])
def test_the_vote_is_kernel_ridge_regression_on_the_nearest_examples(n_examples):
    vectors = 3 + np.random.default_rng(n_examples).normal(size=(n_examples + 10, 12))
    (index, flags), queries = make_index(vectors[10:]), vectors[:12]
    expected = kernel_ridge_votes(index, flags, queries)
    assert expected.max() > 0.1
    np.testing.assert_allclose(index.votes(queries), expected, atol=1e-3)
    assert index.votes(queries[:0]).shape == (0, N_LABELS)


def test_the_vote_does_not_jump_where_examples_change_places():
    vectors = np.random.default_rng(0).normal(size=(302, 12))
    index, _ = make_index(vectors[2:])
    # A jump would be as large however short the steps are.
    coarse, fine = (
        np.abs(np.diff(index.votes(np.linspace(*vectors[:2], n)), axis=0)).max()
        for n in (1000, 16000)
    )
    assert fine < coarse / 2


@pytest.mark.parametrize(("rank", "least_share"), [(128, 1), (192, 0.95)])
def test_principal_components_find_the_vote_of_an_exact_search(
    monkeypatch, rank, least_share
):
    # As with an encoder, the variances fall off, and lie along no coordinate's axis.
    rng = np.random.default_rng(0)
    rotation, _ = np.linalg.qr(rng.normal(size=(192, 192)))
    axes = rotation[:rank] * np.arange(1, rank + 1)[:, None] ** -0.5
    vectors = rng.normal(size=(examples._MANY_EXAMPLES + 200, rank)) @ axes
    (index, _), queries = make_index(vectors[200:]), vectors[:200]
    found = index.votes(queries)
    assert index._principal_components[0] is not None

    monkeypatch.setattr(examples, "_MANY_EXAMPLES", np.inf)
    expected = replace(index).votes(queries)
    assert np.mean(np.abs(found - expected).max(axis=1) < 0.05) >= least_share


@pytest.mark.usefixtures("runs")
def test_each_labels_nearest_example_is_that_of_a_plain_search():
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(230, 12)), rng.integers(0, N_LABELS, (30, 3))
    (index, flags), queries = make_index(vectors[30:]), vectors[:30]
    # The rows of a branch are cited for no label, which leaves the first with none.
    index = replace(index, is_exact=~flags[:, 0])
    cosines = directions(index, queries) @ directions(index, index.vectors).T
    own = np.where((flags.T & index.is_exact)[labels], cosines[:, None], -np.inf)

    found, similarities = index.nearest(queries, labels)
    np.testing.assert_array_equal(found, np.where(labels, own.argmax(axis=2), -1))
    expected = np.where(labels, own.max(axis=2), np.nan)
    np.testing.assert_allclose(similarities, expected, atol=1e-5)


def test_ngram_cosines_are_those_of_tf_idf():
    found = NgramIndex(TEXTS).cosines(QUERIES)
    np.testing.assert_allclose(found, dense_cosines(TEXTS, QUERIES), atol=1e-9)


def test_a_common_ngram_counts_only_towards_a_texts_length(monkeypatch):
    monkeypatch.setattr(ngrams, "_MAX_POSTINGS", 15)
    found = NgramIndex(TEXTS).cosines(QUERIES)
    np.testing.assert_allclose(found, dense_cosines(TEXTS, QUERIES, 15), atol=1e-9)
    assert (dense_cosines(TEXTS, QUERIES) - found).max() > 0.1


@pytest.mark.usefixtures("runs")
def test_a_label_has_the_highest_cosine_of_its_texts():
    index, flags = make_index(np.zeros((len(TEXTS), 2)))
    has_text = ~flags[:, 2]  # So one label has no text at all.
    index = replace(index, texts=np.where(has_text, np.array(TEXTS, object), None))
    # A text counts once for each of its labels.
    rows, labels = (flags & has_text[:, None]).nonzero()
    cosines = dense_cosines([TEXTS[row] for row in rows], QUERIES)
    expected = (cosines[..., None] * np.eye(N_LABELS)[labels]).max(axis=1)
    np.testing.assert_allclose(index.ngram_cosines(QUERIES), expected, atol=1e-6)


def test_a_row_with_an_unjudged_tag_does_not_vote(on_vectors):
    X, Y = tags(120, seed=1)
    has_a = Y["a"].to_numpy() == 1
    on_vectors.set_params(keep_rows="vectors", warm_start=False)

    def votes_for_a(Y):
        return voters_of(on_vectors.fit(X, Y)._model_).votes(X[has_a])[:, 0]

    assert votes_for_a(Y).min() > 0.5
    assert not votes_for_a(Y.assign(b=Y["b"].mask(has_a))).any()


def test_the_vote_holds_no_table_of_texts_by_examples():
    vectors = np.random.default_rng(0).normal(size=(20_000, 4))
    (index, _), n_texts = make_index(vectors), 1000
    tracemalloc.start()
    index.votes(vectors[:n_texts])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * n_texts * len(index)
