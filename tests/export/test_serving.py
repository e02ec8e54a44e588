"""Many rows, many processes, and the tokenizer's short cut."""

import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import make_texts, save_tiny_encoder

import hypclf
from hypclf import HypEmoClassifier, serving
from hypclf.inspection import top_labels
from hypclf.serving import OnnxClassifier, RowTokenizer
from hypclf.serving.graph import Graph
from hypclf.serving.tokens import _TEXTS_TO_SHARE_WORDS

pytestmark = pytest.mark.filterwarnings("ignore:.*(truncated|unknown tokens)")

X, y = make_texts(96)
QUICK = {"loss": "cross_entropy", "max_epochs": 2, "device": "cpu", "random_state": 0}


@pytest.fixture(scope="module")
def exported(tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("router")
    clf = HypEmoClassifier(encoder=tiny_encoder, **QUICK).fit(X, y)
    hypclf.export_onnx(clf, folder, precision="int8")
    return folder


def test_a_repeated_text_is_encoded_once(exported, monkeypatch):
    served, counts, call = OnnxClassifier(exported), [], Graph.__call__
    expected = served.predict(X).tolist()

    def counted(graph, tokens):
        counts.append(len(tokens.lengths))
        return call(graph, tokens)

    monkeypatch.setattr(Graph, "__call__", counted)
    assert served.predict(X * 500).tolist() == expected * 500
    assert counts == [len(set(X))]


@pytest.mark.parametrize("empty", [[], pd.Series([], dtype=str), np.empty((0, 1))])
def test_an_empty_batch_gives_empty_answers(exported, empty):
    served = OnnxClassifier(exported)
    assert served.predict(empty).shape == served.score_samples(empty).shape == (0,)
    assert served.predict_proba(empty).shape == (0, 4)


def test_a_pickle_needs_no_folder(exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "router")
    served = OnnxClassifier(folder, n_threads=1)
    content = pickle.dumps(served)
    with (folder / serving.SETTINGS).open("a") as file:
        file.write("\n")
    with pytest.raises(ValueError, match="holds another export"):
        pickle.dumps(served)
    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(pickle.loads(content)))
    np.testing.assert_array_equal(copy.predict_proba(X), served.predict_proba(X))


def test_a_pickle_that_names_the_class_as_released_loads(exported):
    content = pickle.dumps(OnnxClassifier(exported), protocol=0)
    released = content.replace(b"hypclf.serving.classifier\n", b"hypclf.serving\n")
    assert released != content
    expected = OnnxClassifier(exported).predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(released).predict_proba(X), expected)


def test_top_labels_takes_it(exported):
    served = OnnxClassifier(exported)
    assert top_labels(served, X)["label_1"].tolist() == served.predict(X).tolist()


@pytest.mark.parametrize(
    ("quota", "n_threads", "expected", "has_pool"),
    [
        ("max 100000", None, 3, True),
        ("150000 100000", None, 2, True),
        ("max 100000", 1, 1, False),
        ("max 100000", 2, 2, False),
    ],
)
def test_threads_stay_within_the_allowance(
    exported, tmp_path, monkeypatch, quota, n_threads, expected, has_pool
):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(serving.graph, "_CPU_QUOTA_FILES", [[tmp_path / "cpu.max"]])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    served = OnnxClassifier(exported, n_threads=n_threads)
    assert served._graph._shared.get_session_options().intra_op_num_threads == expected
    assert served._parallel == has_pool


@pytest.mark.slow
def test_the_manuals_table_is_scored_in_partitions(
    exported, tmp_path, monkeypatch, request
):
    distributed = pytest.importorskip("distributed")
    page = (request.config.rootpath / "docs" / "deploying.md").read_text()
    (recipe,) = [code for code in page.split("```") if "map_partitions" in code]
    monkeypatch.chdir(tmp_path)
    shutil.copytree(exported, "router")
    table = pd.DataFrame({"text": X})
    (tmp_path / "tickets").mkdir()
    for number, rows in enumerate([table[:50], table[:0], table[50:]]):
        rows.to_parquet(f"tickets/{number}.parquet")

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**options):
        exec(recipe.removeprefix("python"), {})
    expected = OnnxClassifier(exported).predict(X).tolist()
    assert pd.read_parquet("routed")["label"].tolist() == expected


@pytest.mark.parametrize("model_type", ["bert", "modernbert"])
def test_long_texts_are_read_one_attention_head_at_a_time(tmp_path, model_type):
    folder = save_tiny_encoder(
        tmp_path / "in", model_type, max_position_embeddings=2048
    )
    clf = HypEmoClassifier(encoder=folder, max_length=2048, **QUICK).fit(X, y)
    texts = [*X[:20], " ".join(X[:5]), " ".join(X * 3)]
    report = hypclf.export_onnx(clf, tmp_path / "out", X_check=texts)
    assert report["max_difference"] < 1e-4
    graph = pytest.importorskip("onnx").load(tmp_path / "out" / serving.GRAPH).graph
    # Two layers of two heads, and the probabilities.
    assert [node.op_type for node in graph.node].count("Softmax") == 5


PIECES = ["a", "b", "A", "é", "\u0301", "Σ", "中", "[SEP]", ",", "\x00", *"   \t\n\xa0"]


def word_piece(side):
    names = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "e", "##a", "##b", "ab", ",", "中"]
    vocabulary = {name: number for number, name in enumerate(names)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary))
    backend.normalizer = tokenizers.normalizers.BertNormalizer()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.post_processor = tokenizers.processors.BertProcessing(
        ("[SEP]", 2), ("[CLS]", 1)
    )
    backend.add_special_tokens(["[SEP]"])
    backend.enable_truncation(7, direction=side)
    return backend


@given(
    texts=st.lists(
        st.lists(st.sampled_from(PIECES), max_size=30).map("".join), min_size=1
    ),
    side=st.sampled_from(["left", "right"]),
    prompt=st.sampled_from(["", "b, ", "a"]),
    parallel=st.booleans(),
)
def test_tokenising_each_word_once_changes_no_token(texts, side, prompt, parallel):
    tokenize = RowTokenizer(word_piece(side), prompt, 24, fair_columns=True)
    assert tokenize._shares_words
    texts = (texts * _TEXTS_TO_SHARE_WORDS)[:_TEXTS_TO_SHARE_WORDS]
    expected = tokenize._text_by_text(texts, parallel)
    for found, plain in zip(tokenize(texts, parallel=parallel), expected, strict=True):
        np.testing.assert_array_equal(found, plain, strict=True)


def test_words_are_not_read_alone_where_a_token_spans_a_space():
    backend = word_piece("right")
    backend.add_tokens(["a b"])
    tokens = RowTokenizer(backend, "", 24, fair_columns=True)(["a b"] * 500)
    assert set(tokens.lengths) == {3}
