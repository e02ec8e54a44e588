"""Encoders and texts of realistic sizes, for timing on a machine with no network."""

import numpy as np
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

SHAPES = {
    "minilm-config": ("bert", 30522, 384, 6),
    "base-config": ("roberta", 50265, 768, 12),
}
SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]


def made_up_rows(n_rows=23_000, n_classes=27):
    """Return texts of Zipf's words, about as long as GoEmotions', and random labels."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 32, n_rows)
    X = [" ".join(f"w{word}" for word in rng.zipf(1.3, n) % 20_000) for n in lengths]
    return X, rng.integers(n_classes, size=n_rows).tolist()


def save_encoder(shape, texts, folder):
    """Write an encoder with random weights, and a token for each word of the texts."""
    model_type, n_tokens, width, n_layers = SHAPES[shape]
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=n_tokens,
        hidden_size=width,
        num_hidden_layers=n_layers,
        num_attention_heads=12,
        intermediate_size=4 * width,
        pad_token_id=1,
    )
    transformers.AutoModel.from_config(config).save_pretrained(folder)

    backend = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = backend.model.get_trainer()
    trainer.vocab_size, trainer.special_tokens = n_tokens, SPECIAL
    trainer.show_progress = False
    backend.train_from_iterator(texts, trainer)
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="[PAD]",
        model_max_length=256,
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(folder)
    return str(folder)
