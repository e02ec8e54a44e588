"""Suggestions cite what a plain search of ``examples_`` finds, wherever they run."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawn import classes
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize
from tiny_models import make_texts

import hypclf
from hypclf.inspection import nearest_examples, top_labels
from hypclf.serving import OnnxClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*(unknown tokens|truncated)")

ROWS = pd.Series(dict(zip(*make_texts(200), strict=True)))  # labels, by distinct text
X, y = ROWS.index.tolist(), ROWS.tolist()
TAGS = [
    [label, "so"] if "so" in text.split() else [label] for text, label in ROWS.items()
]
NEW, Y_NEW = make_texts(300, seed=1)  # More than one chunk, with repeats.
TREE = {"warm": ["glad", "proud"], "cold": ["sad", "cross"]}
PHRASES = {"glad": ["really glad", "glad glad now"], "sad": ["a bit sad", "sad sad"]}
TITLES = {"glad": "really glad", "sad": "a bit sad"}
TESTS = Path(__file__).parent


def model(encoder, hierarchy=None, **params):
    clf = hypclf.HypEmoClassifier(hierarchy, encoder=encoder, n_trainable_layers=0)
    clf.set_params(keep_rows="texts", label_descriptions=PHRASES, warm_start=True)
    return clf.set_params(embedder__max_iter=2, device="cpu", random_state=0, **params)


@pytest.fixture(scope="module")
def clf(tiny_encoder):
    return model(tiny_encoder, TREE).fit(X, y)


def plain_search(clf, rows, texts, crosswalk=None):
    """Return the nearest example of each text and label: its cosine, kind and cell."""
    examples = clf.examples_
    inputs = [
        rows[line["index"]] if line["kind"] == "row" else line["text"]
        for _, line in examples.iterrows()
    ]
    vectors = clf.transform(inputs)
    centre = vectors.mean(axis=0)
    cosines = normalize(clf.transform(texts) - centre) @ normalize(vectors - centre).T
    nearest = {}
    for place, line in enumerate(examples.to_dict("records")):
        cell = line["index"] if line["text"] is None else line["text"]
        for old in np.atleast_1d(line["label"]).tolist():
            for row, cosine in enumerate(cosines[:, place]):
                key = row, (crosswalk or {}).get(old, old)
                nearest.setdefault(key, {})[line["kind"], cell] = cosine
    return nearest


def assert_cites_the_nearest(table, cosines):
    for line in table.itertuples():
        own = cosines[line.row, line.label]
        # The model's vectors are in float16, so a near tie may go either way.
        assert own[line.kind, line.example] > max(own.values()) - 5e-3
        assert abs(own[line.kind, line.example] - line.similarity) < 5e-3


def assert_ranks_as_top_labels(table, estimator, texts, k):
    top = top_labels(estimator, texts, k)
    assert table["row"].tolist() == np.arange(len(top)).repeat(k).tolist()
    assert table["label"].tolist() == top.iloc[:, ::2].to_numpy().ravel().tolist()
    np.testing.assert_allclose(table["proba"], top.iloc[:, 1::2].to_numpy().ravel())


def assert_same_lines(found, expected):
    """Check two tables, whose empty cells may be None or NaN."""
    found, expected = (
        pd.DataFrame(x).reset_index(drop=True) for x in (found, expected)
    )
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-3)


@pytest.mark.parametrize("target", [y, TAGS], ids=["one", "several"])
@pytest.mark.parametrize(
    "params",
    [
        {"keep_rows": "texts"},
        {"keep_rows": "vectors"},
        {"keep_rows": "auto"},
        {"keep_rows": None},
        {"n_trainable_layers": None, "max_epochs": 1, "learning_rate": 1e-2},
    ],
    ids=str,
)
def test_each_label_cites_its_nearest_example(tiny_encoder, target, params):
    clf = model(tiny_encoder, **params).fit(X, target)
    table = nearest_examples(clf, NEW)
    assert_ranks_as_top_labels(table, clf, NEW, 3)
    assert_cites_the_nearest(table, plain_search(clf, X, NEW))
    assert table["title"].tolist() == [TITLES.get(x, x) for x in table["label"]]
    assert ("row" in set(table["kind"])) == (clf.keep_rows is not None)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_precomputed_rows_are_cited_by_their_index(container, monkeypatch):
    monkeypatch.setattr("hypclf.serving.examples._PAIRS_PER_RUN", 50)
    (features, labels), (new, _) = classes(10, seed=0), classes(5, seed=1)
    clf = model("precomputed", label_descriptions=None, keep_rows="vectors")
    table = nearest_examples(clf.fit(container(features), labels), container(new))
    assert_ranks_as_top_labels(table, clf, container(new), 3)

    centre = features.mean(axis=0)
    cosines = normalize(new - centre) @ normalize(features - centre).T
    own = np.where(table[["label"]].to_numpy() == labels, cosines[table["row"]], -2)
    assert table["example"].tolist() == own.argmax(axis=1).tolist()
    np.testing.assert_allclose(table["similarity"], own.max(axis=1), atol=1e-3)


def test_row_is_a_position_and_the_index_is_that_of_the_texts(clf):
    table = nearest_examples(clf, pd.Series(NEW[:2], index=["b", "a"]), k=9)
    assert table.index.tolist() == ["b"] * 4 + ["a"] * 4
    assert table["row"].tolist() == [0] * 4 + [1] * 4
    assert " ".join(table) == "row label title proba example kind similarity"


def test_a_label_with_no_example_has_empty_cells(tiny_encoder, tmp_path):
    codes = pd.factorize(np.array(y))[0]
    clf = model(tiny_encoder, label_descriptions=None, keep_rows=None).fit(X, codes)
    table = nearest_examples(clf, NEW)
    assert_ranks_as_top_labels(table, clf, NEW, 3)
    assert table[["title", "example", "kind", "similarity"]].isna().all(axis=None)

    hypclf.export_onnx(clf, tmp_path)
    lines = OnnxClassifier(tmp_path).suggest(NEW[:1], k=1)
    (line,) = json.loads(json.dumps(lines, allow_nan=False))
    assert line["label"] == table["label"].iloc[0]
    assert line["example"] is line["kind"] is line["similarity"] is None


def test_only_a_label_without_examples_is_empty(tiny_encoder):
    names = ["17" if label == "cross" else label for label in y]
    table = nearest_examples(model(tiny_encoder, keep_rows=None).fit(X, names), NEW, 4)
    assert table["example"].isna().tolist() == (table["label"] == "17").tolist()


def test_neither_a_branch_nor_a_forgotten_row_is_cited(tiny_encoder):
    clf = model(tiny_encoder, TREE, classes="leaves").fit(X, ["cold", *y[1:]])
    assert X[0] not in set(nearest_examples(clf, X[:1], 4)["example"])
    assert X[1] in set(nearest_examples(clf, X[1:2], 4)["example"])
    assert X[1] not in set(nearest_examples(clf.forget(X[1:2]), X[1:2], 4)["example"])


@pytest.mark.parametrize("target", [y, TAGS], ids=["one", "several"])
@pytest.mark.parametrize(
    ("crosswalk", "titles"),
    [
        (
            {"cross": "very_angry", "sad": "low"},
            {"very_angry": "very angry", "low": "a bit sad"},
        ),
        ({"cross": "proud", "glad": "proud"}, {"proud": "proud"}),
        ({"cross": "bad", "sad": "bad", "proud": None}, {"bad": "a bit sad"}),
        ({"cross": "17"}, {"17": None}),
    ],
)
def test_examples_and_titles_follow_a_crosswalk(
    tiny_encoder, target, crosswalk, titles
):
    clf = model(tiny_encoder).fit(X, target)
    cosines = plain_search(clf, X, NEW[:30], crosswalk)
    clf.set_params(label_descriptions=None).fit([], [], crosswalk=crosswalk)
    table = nearest_examples(clf, NEW[:30], k=len(clf.classes_))
    assert_ranks_as_top_labels(table, clf, NEW[:30], len(clf.classes_))
    assert_cites_the_nearest(table, cosines)
    found = table.set_index("label")["title"].dropna().to_dict()
    assert {label: found.get(label) for label in titles} == titles


def test_it_looks_through_pipelines_searches_and_wrappers(clf, tiny_encoder):
    expected, frozen = nearest_examples(clf, NEW), FrozenEstimator(clf)
    column = FunctionTransformer(lambda table: table["text"]).fit(None)
    table = pd.DataFrame({"text": NEW, "other": 0})
    assert_same_lines(nearest_examples(make_pipeline(column, clf), table), expected)
    for outer in (
        frozen,
        GridSearchCV(model(tiny_encoder, TREE), {"max_epochs": ["auto"]}, cv=2).fit(
            X, y
        ),
        hypclf.SelectiveClassifier(frozen, max_error=0.5).fit(NEW, Y_NEW),
        hypclf.BackoffClassifier(frozen).fit(NEW, Y_NEW),
    ):
        assert_same_lines(nearest_examples(outer, NEW), expected)


def test_a_cascade_gives_its_own_probabilities(clf, tmp_path, monkeypatch):
    cascade = hypclf.CascadeClassifier(FrozenEstimator(clf), agreement=0.6)
    cascade.set_params(random_state=0).fit(NEW)
    assert np.abs(cascade.predict_proba(NEW) - clf.predict_proba(NEW)).max() > 0.05
    monkeypatch.setattr("hypclf._view.view.CELLS_PER_CHUNK", 4 * 280)
    table = nearest_examples(cascade, NEW)
    assert_ranks_as_top_labels(table, cascade, NEW, 3)
    assert_cites_the_nearest(table, plain_search(clf, X, NEW))

    hypclf.export_onnx(cascade, tmp_path)
    assert_same_lines(OnnxClassifier(tmp_path).suggest(NEW), table)


@pytest.mark.parametrize(
    ("target", "params"),
    [
        (y, {"keep_rows": "texts"}),
        (TAGS, {"keep_rows": "vectors"}),
        ([len(label) % 3 for label in y], {"label_names": ["sad", "glad", "proud"]}),
    ],
    ids=["texts", "several", "codes"],
)
def test_a_folder_suggests_what_its_model_does(tiny_encoder, tmp_path, target, params):
    clf = model(tiny_encoder, **params).fit(X, target)
    if "label_names" not in params:
        clf.fit([], [], crosswalk={"cross": "angry", "proud": "glad"})
    hypclf.export_onnx(clf, tmp_path)
    served, expected = OnnxClassifier(tmp_path), nearest_examples(clf, NEW)
    lines = json.loads(json.dumps(served.suggest(NEW), allow_nan=False))
    assert_same_lines(lines, expected)
    assert_same_lines(nearest_examples(served, NEW), expected)
    assert served.suggest([]) == []
    with pytest.raises(ValueError, match="k should be"):
        served.suggest(NEW, k=0)


@pytest.mark.parametrize("keep_rows", ["texts", "vectors", "auto", None])
def test_a_folder_holds_a_text_only_if_its_model_does(
    tiny_encoder, tmp_path, keep_rows
):
    secret = "glad Zebedee owes 4417"
    clf = model(tiny_encoder, keep_rows=keep_rows).fit([*X, secret], [*y, "glad"])
    hypclf.export_onnx(clf, tmp_path, X_check=[secret])
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"zebedee" in file.lower() for file in files) == (keep_rows == "texts")
    lines = OnnxClassifier(tmp_path).suggest([secret], k=4)
    (cited,) = (line["example"] for line in lines if line["label"] == "glad")
    expected = {"texts": [secret], "vectors": [len(X)]}.get(keep_rows, PHRASES["glad"])
    assert cited in expected


@pytest.mark.parametrize("in_backoff", [False, True])
def test_a_folder_has_the_hierarchy(clf, tiny_encoder, tmp_path, in_backoff):
    estimator = clf
    if in_backoff:  # Only the wrapper has it.
        inner = hypclf.GroupedBertClassifier(encoder=tiny_encoder, n_trainable_layers=0)
        frozen = FrozenEstimator(inner.set_params(random_state=0).fit(X, y))
        estimator = hypclf.BackoffClassifier(frozen, hierarchy=TREE).fit(NEW, Y_NEW)
    hypclf.export_onnx(estimator, tmp_path)
    for depth in 0, 1:
        found = top_labels(OnnxClassifier(tmp_path), NEW, depth=depth)
        assert_same_lines(found, top_labels(estimator, NEW, depth=depth))


def test_a_file_of_format_3_cites_its_phrases(tmp_path):
    saved = TESTS / "saving" / "saved" / "v3" / "hypemo.hypclf.gz"
    (tmp_path / "model").write_bytes(gzip.decompress(saved.read_bytes()))
    clf = hypclf.load(tmp_path / "model")
    table = nearest_examples(clf, NEW)
    assert_ranks_as_top_labels(table, clf, NEW, 3)
    assert_cites_the_nearest(table, plain_search(clf, [], NEW))


def test_what_has_no_examples_to_cite_is_refused(clf, tiny_encoder, tmp_path):
    with pytest.raises(TypeError, match="DummyClassifier, which has no examples"):
        nearest_examples(DummyClassifier().fit(X, y), NEW)
    with pytest.raises(ValueError, match="X has no rows"):
        nearest_examples(clf, [])
    shutil.unpack_archive(TESTS / "export/exported/v2/float32.zip", tmp_path)
    with pytest.raises(ValueError, match="Export the model again"):
        nearest_examples(OnnxClassifier(tmp_path), NEW)

    inner = model(tiny_encoder).fit(X, y)
    coder = hypclf.SelectiveClassifier(FrozenEstimator(inner), max_error=0.5)
    coder.fit(NEW, Y_NEW)
    inner.forget(X[:1])
    with pytest.raises(ValueError, match="Calibrate it again"):
        nearest_examples(coder, NEW)
