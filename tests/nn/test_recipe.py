"""An encoder is used as its makers saved it."""

import json
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file
from tiny_models import FILLERS, LABELS, make_texts, save_tiny_encoder

import hypclf
from hypclf._saving.encoder_fields import fingerprint
from hypclf.serving import OnnxClassifier

X, y = make_texts(16)
NEW = [*X[:4], "", "so very glad today " * 20, "SO [SEP] Sad"]
# As EmbeddingGemma ends.
PROJECTIONS = [
    ("Dense", 16, 24, False, None),
    ("Dense", 24, 6, False, None),
    ("Normalize",),
]
WITH_RESIDUAL = (True, torch.nn.GELU(), None, None, "sentence_embedding", None, True)
EVERY_STEP = [
    ("Dense", 16, 16, *WITH_RESIDUAL),
    ("Normalize",),
    ("Dropout",),
    ("Dense", 16, 12, *WITH_RESIDUAL),
    ("LayerNorm", 12),
    ("Dense", 12, 10),
    ("Normalize",),
]
RECIPES = {
    "plain": {},
    "cls": {"pooling": "cls", "more": [("Normalize",)], "length": 12},
    "prompt": {
        "pooling": "max",
        "prompts": {"q": "i feel "},
        "default_prompt_name": "q",
    },
    "last": {"pooling": "lasttoken"},
    "every step": {"more": EVERY_STEP, "truncate_dim": 7},
    "gemma": {"model_type": "gemma3_text", "more": PROJECTIONS},
    "narrow output": {"model_type": "opt"},
    "t5": {"model_type": "t5", "more": [("Dense", 16, 4)]},
}

pytestmark = pytest.mark.filterwarnings("ignore:.*(were truncated|unknown tokens)")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def make_folder(
    tmp_path, pooling="mean", more=(), length=99, model_type="bert", **settings
):
    st = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules

    first = modules.Transformer(save_tiny_encoder(tmp_path / "plain", model_type))
    first.max_seq_length = length
    steps = [first, modules.Pooling(first.get_embedding_dimension(), pooling)]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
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


@pytest.mark.parametrize("recipe", RECIPES)
def test_vectors_are_those_of_sentence_transformers(tmp_path, recipe):
    assert_encodes_alike(make_folder(tmp_path, **RECIPES[recipe]), tmp_path)


def test_a_length_in_processing_kwargs_is_followed(tmp_path):
    folder = make_folder(tmp_path)
    processing = {"text": {"max_length": 7, "truncation": True, "padding": True}}
    edit(folder / "sentence_bert_config.json", processing_kwargs=processing)
    assert_encodes_alike(folder, tmp_path)


def test_older_files_and_the_tokenizers_settings_are_followed(tmp_path):
    folder = make_folder(tmp_path, more=[("Dense", 16, 4)])
    dense = folder / "2_Dense" / "model.safetensors"
    torch.save(load_file(dense), dense.with_name("pytorch_model.bin"))
    dense.unlink()
    old = {"word_embedding_dimension": 16, "pooling_mode_cls_token": True}
    old["pooling_mode_mean_tokens"] = False
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(old))
    (folder / "sentence_bert_config.json").unlink()
    settings = json.dumps({"max_seq_length": 9, "do_lower_case": True})
    (folder / "sentence_roberta_config.json").write_text(settings)
    edit(folder / "tokenizer.json", normalizer=None)
    edit(folder / "tokenizer_config.json", truncation_side="left")
    assert_encodes_alike(folder, tmp_path)


@pytest.mark.parametrize(
    ("file", "changes", "named"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "by weightedmean"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "max"]}, "by cls and max"),
        ("1_Pooling/config.json", {"include_prompt": False}, "include_prompt=False"),
        ("2_Dense/config.json", {"activation_function": "own.Swish"}, "own.Swish"),
        ("2_Dense/config.json", {"scale": 2}, "Dense step that has scale=2"),
        ("3_Normalize/config.json", {"module_input_name": "tokens"}, "'tokens'"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        (
            "sentence_bert_config.json",
            {"modality_config": {"text": {"method": "own", "method_output_name": ""}}},
            "method='own'",
        ),
    ],
)
def test_a_later_step_that_is_not_followed_is_refused(tmp_path, file, changes, named):
    prompt = {"prompts": {"q": "i feel "}, "default_prompt_name": "q"}
    folder = make_folder(tmp_path, more=[("Dense", 16, 4), ("Normalize",)], **prompt)
    edit(folder / file, **changes)
    with pytest.raises(ValueError, match=f"{named}.*set pooling"):
        frozen(folder)
    expected = frozen(tmp_path / "plain").transform([f"i feel {text}" for text in X])
    found = frozen(folder, pooling="mean").transform(X)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("place", "kind", "named"),
    [
        (1, "sentence_transformers.models.WeightedLayerPooling", "WeightedLayer"),
        (2, "sentence_transformers.models.LSTM", "a LSTM step"),
        (2, "own.Normalize", "own.Normalize"),
        (0, "own.Transformer", "own.Transformer"),
    ],
)
def test_a_module_of_another_kind_is_named(tmp_path, place, kind, named):
    path = make_folder(tmp_path, more=[("Normalize",)]) / "modules.json"
    listed = json.loads(path.read_text())
    listed[place]["type"] = kind
    path.write_text(json.dumps(listed))
    with pytest.raises(ValueError, match=named):
        frozen(path.parent)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"processing_kwargs": {"text": {"add_special_tokens": False}}}, "add_special"),
        ({"processing_kwargs": {"common": {"truncation": False}}}, "truncation=False"),
        ({"config_args": {"num_hidden_layers": 1}}, "config_args"),
        ({"not_yet_invented": 1}, "not_yet_invented"),
    ],
)
def test_a_setting_of_the_transformer_is_refused_with_any_pooling(
    tmp_path, changes, named
):
    folder = make_folder(tmp_path)
    edit(folder / "sentence_bert_config.json", **changes)
    for pooling in "auto", "mean":
        with pytest.raises(ValueError, match=named):
            frozen(folder, pooling=pooling)


def test_a_chat_template_is_refused_only_where_it_is_applied(tmp_path):
    st = pytest.importorskip("sentence_transformers")
    plain = save_tiny_encoder(tmp_path / "plain", "bert")
    expected = frozen(plain).transform(X)
    template = "{% for m in messages %}really {{ m['content'] }}{% endfor %}"
    Path(plain, "chat_template.jinja").write_text(template)
    model = st.SentenceTransformer(plain, device="cpu")
    model.save(str(tmp_path / "st"), create_model_card=False)
    with pytest.raises(ValueError, match=r"a chat template.*save_pretrained"):
        frozen(tmp_path / "st")

    for auto in transformers.AutoModel, transformers.AutoTokenizer:
        auto.from_pretrained(tmp_path / "st").save_pretrained(tmp_path / "bare")
    np.testing.assert_allclose(frozen(tmp_path / "bare").transform(X), expected)
    # A folder from before version 6 may hold a template, which is never applied.
    (tmp_path / "st" / "sentence_bert_config.json").write_text("{}")
    assert_encodes_alike(tmp_path / "st", tmp_path)


@pytest.mark.parametrize("layout", ["StaticEmbedding", "Router"])
def test_an_encoder_that_is_not_one_transformer_is_named(tmp_path, layout):
    st = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules

    plain = modules.Transformer(save_tiny_encoder(tmp_path / "plain", "bert"))
    if layout == "Router":
        route = [plain, modules.Pooling(16)]
        first = modules.Router.for_query_document(route, route)
    else:
        first = modules.StaticEmbedding(plain.tokenizer, embedding_dim=8)
    model = st.SentenceTransformer(modules=[first], device="cpu")
    model.save(str(tmp_path / "st"), create_model_card=False)
    with pytest.raises(ValueError, match=f'a {layout} .*encoder="precomputed"'):
        frozen(tmp_path / "st")
    clf = hypclf.HypEmoClassifier(None, encoder="precomputed", max_epochs=1)
    clf.set_params(embedder__max_iter=1).fit(model.encode(X), y)
    assert clf.score(model.encode(X), y) > 0.25


@pytest.mark.parametrize("n_layers", [None, 1, 0])
def test_a_dense_layer_is_trained_with_the_encoder(tmp_path, n_layers):
    folder = make_folder(tmp_path, more=[("Dense", 16, 4)])
    clf = frozen(folder, n_trainable_layers=n_layers, learning_rate=1e-2)
    hypclf.export_encoder(clf, tmp_path / "tuned")
    before, after = (
        load_file(root / "2_Dense" / "model.safetensors")["linear.weight"]
        for root in (folder, tmp_path / "tuned")
    )
    assert torch.equal(before, after) == (n_layers == 0)


def test_the_cache_tells_encoders_apart_by_their_later_steps(tmp_path):
    encoder = frozen(make_folder(tmp_path, more=PROJECTIONS))._model_.network.encoder
    names = {fingerprint(encoder)}
    encoder.finish.steps[1].linear.weight.data += 1
    names.add(fingerprint(encoder))
    encoder.finish.truncate_dim = 3
    assert len({*names, fingerprint(encoder)}) == 3


def test_the_users_own_settings_come_first(tmp_path):
    folder = make_folder(tmp_path, "cls", [("Normalize",)], length=99)
    found = frozen(folder, pooling="mean").transform(X)
    plain = frozen(Path(tmp_path / "plain")).transform(X)
    np.testing.assert_allclose(found, plain, atol=1e-6)


def test_texts_of_unknown_tokens_are_counted(tiny_encoder):
    clf = frozen(tiny_encoder)
    with pytest.warns(UserWarning, match="2 of 5 texts .*unknown.*multilingual"):
        clf.predict(["สวัสดี ครับ", "ሰላም ነው", "😀", "so glad xyz", ""])


@pytest.mark.parametrize("recipe", RECIPES)
def test_an_exported_encoder_gives_the_estimators_vectors(tmp_path, recipe):
    folder = make_folder(tmp_path, **RECIPES[recipe])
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


@pytest.mark.parametrize("recipe", ["every step", "t5"])
def test_an_onnx_export_has_the_later_steps(tmp_path, recipe):
    folder = make_folder(tmp_path, **RECIPES[recipe])
    clf = frozen(folder, n_trainable_layers=None, learning_rate=1e-2)
    hypclf.export_onnx(clf, tmp_path / "out")
    found = OnnxClassifier(tmp_path / "out").predict_proba(NEW)
    np.testing.assert_allclose(found, clf.predict_proba(NEW), atol=1e-4)


@pytest.mark.filterwarnings("error:.*duplicate parameters")
def test_a_t5_trains_one_table_of_tokens_also_after_loading(tmp_path):
    folder = make_folder(tmp_path, model_type="t5")
    clf = frozen(folder, n_trainable_layers=None, adversarial_epsilon=0.05)
    hypclf.save(clf, tmp_path / "model")
    model = hypclf.load(tmp_path / "model")._model_.network.encoder.model
    assert model.shared.weight is model.encoder.embed_tokens.weight
    pretrained = load_file(folder / "model.safetensors")["shared.weight"]
    assert not torch.equal(model.shared.weight, pretrained)


@pytest.mark.parametrize(
    ("special", "expected"),
    [
        ({"pad_token": "[SEP]", "unk_token": "[PAD]"}, "[SEP]"),
        ({"unk_token": "[UNK]"}, "[UNK]"),
        ({}, "!"),
    ],
)
def test_an_exported_tokenizer_splits_texts_as_before(tmp_path, special, expected):
    folder = save_tiny_encoder(tmp_path / "plain", "bert", pad_token_id=None)
    words = {"!": 0, "!!!": 1, "[SEP]": 2, "[PAD]": 3, "[UNK]": 4}
    words |= {word: 5 + i for i, word in enumerate(LABELS + FILLERS)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    own = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
    own.save_pretrained(folder)

    hypclf.save(frozen(folder), tmp_path / "model")
    hypclf.export_encoder(hypclf.load(tmp_path / "model"), tmp_path / "tuned")
    exported = transformers.AutoTokenizer.from_pretrained(tmp_path / "tuned")
    assert exported.pad_token == expected
    assert exported("glad !!!").input_ids == own("glad !!!").input_ids == [6, 1]
