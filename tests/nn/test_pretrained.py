import io
import json
from pathlib import Path

import pytest
import sentencepiece
import transformers
from safetensors.torch import load_file, save_file
from tiny_models import make_texts, save_tiny_encoder

from hypclf._nn.pretrained import load_pretrained, rebuild


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ValueError, match="no such folder"):
        load_pretrained(str(tmp_path / "absent"))


def test_missing_weights_are_refused(tmp_path):
    path = Path(save_tiny_encoder(tmp_path, "bert"), "model.safetensors")
    weights = {k: x.clone() for k, x in load_file(path).items() if "layer.1" not in k}
    save_file(weights, path)
    with pytest.raises(ValueError, match="lacks 16 of its weights"):
        load_pretrained(str(tmp_path))


def test_a_missing_tokenizer_is_refused(tmp_path):
    for path in Path(save_tiny_encoder(tmp_path, "bert")).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ValueError, match="tokenizer"):
        load_pretrained(str(tmp_path))


def test_an_encoders_own_code_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    path = Path(save_tiny_encoder(tmp_path, "bert"), "config.json")
    settings = json.loads(path.read_text()) | {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"},
    }
    path.write_text(json.dumps(settings))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")

    with pytest.raises(ValueError, match="never runs"):
        load_pretrained(str(tmp_path))
    with pytest.raises(ValueError, match="custom"):
        rebuild(settings, n_weights=99)
    assert not (tmp_path / "ran").exists()


def test_a_half_precision_checkpoint_is_trained_in_float32(tmp_path):
    folder = save_tiny_encoder(tmp_path, "bert")
    transformers.AutoModel.from_pretrained(folder).half().save_pretrained(folder)
    assert str(load_pretrained(folder)[0].dtype) == "torch.float32"


def test_loading_leaves_transformers_logging_as_it_was(tiny_encoder):
    before = transformers.logging.get_verbosity()
    load_pretrained(tiny_encoder)
    assert transformers.logging.get_verbosity() == before


def without_tokenizer(folder, model_type, tokenizer_class, **settings):
    for path in Path(save_tiny_encoder(folder, model_type, **settings)).glob("token*"):
        path.unlink()
    config = json.dumps({"tokenizer_class": tokenizer_class})
    (folder / "tokenizer_config.json").write_text(config)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_sentencepiece_model_alone_is_enough(tmp_path):
    without_tokenizer(tmp_path, "deberta-v2", "DebertaV2Tokenizer", vocab_size=50)
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(make_texts()[0]), model_writer=model, vocab_size=30
    )
    (tmp_path / "spm.model").write_bytes(model.getvalue())
    assert len(load_pretrained(str(tmp_path))[1]) >= 30
    (tmp_path / "spm.model").write_bytes(b"damaged")
    with pytest.raises(ValueError, match=r"Cannot load encoder.*sentencepiece"):
        load_pretrained(str(tmp_path))


def test_a_tokenizer_that_exists_only_in_python_is_named(tmp_path):
    without_tokenizer(tmp_path, "roberta", "PhobertTokenizer")
    (tmp_path / "vocab.txt").write_text("so 1\nglad 1\n")
    (tmp_path / "bpe.codes").write_text("s o</w> 1\n")
    with pytest.raises(
        ValueError, match="PhobertTokenizer, that exists only in Python"
    ):
        load_pretrained(str(tmp_path))


def test_a_token_with_no_embedding_is_refused(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        save_tiny_encoder(tmp_path, "bert")
    )
    tokenizer.add_tokens(["<ticket>"])
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"'<ticket>'.*resize_token_embeddings"):
        load_pretrained(str(tmp_path))


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (transformers.BartConfig(), "encoder-decoder model of type 'bart'"),
        (transformers.CLIPConfig(), "'clip' model"),
        (
            transformers.LongT5Config(
                is_encoder_decoder=False, architectures=["LongT5EncoderModel"]
            ),
            "'longt5', or the encoder of one",
        ),
    ],
    ids=["bart", "clip", "longt5"],
)
def test_another_layout_is_named(tmp_path, config, named):
    config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=named):
        load_pretrained(str(tmp_path))


def test_damaged_weights_name_the_encoder(tmp_path):
    Path(save_tiny_encoder(tmp_path, "bert"), "model.safetensors").write_bytes(b"half")
    with pytest.raises(ValueError, match=r"Cannot load encoder=.*SafetensorError"):
        load_pretrained(str(tmp_path))


def test_a_folder_may_be_named_from_the_users_home(tmp_path, monkeypatch):
    save_tiny_encoder(tmp_path / "models" / "bert", "bert")
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    model, _, _ = load_pretrained("~/models/bert")
    assert model.config.hidden_size == 16
    with pytest.raises(ValueError, match="no such folder"):
        load_pretrained("~/models/absent")
