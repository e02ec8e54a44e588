"""An encoder is used as its makers saved it."""

import json
from pathlib import Path

import numpy as np
import pytest
from tiny_models import make_texts, save_tiny_encoder

import hypclf

X, y = make_texts(16)
NEW = [*X[:4], "", "so very glad today " * 20, "SO [SEP] Sad"]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def make_folder(tmp_path, pooling="mean", more=(), length=99, **settings):
    st = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules

    first = modules.Transformer(save_tiny_encoder(tmp_path / "plain", "bert"))
    first.max_seq_length = length
    steps = [first, modules.Pooling(16, pooling)]
    steps += [getattr(modules, name)(*args) for name, *args in more]
    st.SentenceTransformer(modules=steps, **settings).save(
        str(tmp_path / "st"), create_model_card=False
    )
    return tmp_path / "st"


def frozen(folder, **params):
    clf = hypclf.HypEmoClassifier(None, encoder=folder, n_trainable_layers=0)
    return clf.set_params(max_epochs=1, embedder__max_iter=1, **params).fit(X, y)


def assert_encodes_alike(folder, tmp_path):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(str(folder), device="cpu").encode(NEW)
    hypclf.save(frozen(folder), tmp_path / "model")
    found = hypclf.load(tmp_path / "model").transform(NEW)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*were truncated")
@pytest.mark.parametrize(
    "recipe",
    [
        {"pooling": "cls"},
        {"pooling": "max"},
        {"pooling": "lasttoken"},
        {"more": [("Normalize",)]},
        {"length": 12},
        {"prompts": {"query": "i feel "}, "default_prompt_name": "query"},
    ],
    ids=str,
)
def test_vectors_are_those_of_sentence_transformers(tmp_path, recipe):
    assert_encodes_alike(make_folder(tmp_path, **recipe), tmp_path)


@pytest.mark.filterwarnings("ignore:.*were truncated")
def test_older_files_and_the_tokenizers_settings_are_followed(tmp_path):
    folder = make_folder(tmp_path)
    old = {"word_embedding_dimension": 16, "pooling_mode_cls_token": True}
    old["pooling_mode_mean_tokens"] = False
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(old))
    edit(folder / "sentence_bert_config.json", max_seq_length=9, do_lower_case=True)
    edit(folder / "tokenizer.json", normalizer=None)
    edit(folder / "tokenizer_config.json", truncation_side="left")
    assert_encodes_alike(folder, tmp_path)


@pytest.mark.parametrize(
    ("recipe", "named"),
    [
        ({"more": [("Dense", 16, 4)]}, "a Dense layer"),
        ({"pooling": "weightedmean"}, "pooling by weightedmean"),
    ],
)
def test_a_step_that_is_not_followed_is_named(tmp_path, recipe, named):
    with pytest.warns(UserWarning, match=f"saved with {named}"):
        frozen(make_folder(tmp_path, **recipe))


def test_the_users_own_settings_come_first(tmp_path):
    folder = make_folder(tmp_path, "cls", [("Normalize",)], length=99)
    found = frozen(folder, pooling="mean").transform(X)
    plain = frozen(Path(tmp_path / "plain")).transform(X)
    np.testing.assert_allclose(found, plain, atol=1e-6)


def test_texts_of_unknown_tokens_are_counted(tiny_encoder):
    clf = frozen(tiny_encoder)
    with pytest.warns(UserWarning, match="2 of 5 texts .*unknown.*multilingual"):
        clf.predict(["สวัสดี ครับ", "ሰላም ነው", "😀", "so glad xyz", ""])


@pytest.mark.filterwarnings("ignore:.*were truncated")
@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"pooling": "cls", "more": [("Normalize",)], "length": 12},
        {"pooling": "max", "prompts": {"q": "i feel "}, "default_prompt_name": "q"},
    ],
    ids=str,
)
def test_an_exported_encoder_gives_the_estimators_vectors(tmp_path, recipe):
    folder = make_folder(tmp_path, **recipe)
    from sentence_transformers import SentenceTransformer

    clf = frozen(folder, n_trainable_layers=None, learning_rate=1e-2)
    for _ in range(2):  # The second replaces the first.
        hypclf.export_encoder(clf, tmp_path / "tuned")
    found = SentenceTransformer(str(tmp_path / "tuned"), device="cpu").encode(NEW)
    np.testing.assert_allclose(found, clf.transform(NEW), atol=1e-5)
    np.testing.assert_allclose(
        frozen(tmp_path / "tuned").transform(NEW), found, atol=1e-5
    )
    assert not np.allclose(found, frozen(folder).transform(NEW), atol=1e-3)
