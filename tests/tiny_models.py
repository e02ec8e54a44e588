"""Tiny encoders with random weights, and texts that they can learn."""

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

LABELS = ["cross", "glad", "proud", "sad"]
FILLERS = ["i", "am", "so", "very", "today", "feel", "a", "bit", "now", "really"]
SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
VOCABULARY = [*SPECIAL, *LABELS, *FILLERS, "unused"]

COMMON = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 130,
    "pad_token_id": 1,
    "initializer_range": 0.2,
}
PARTICULAR = {
    "distilbert": {"hidden_dim": 32},
    "electra": {"intermediate_size": 32, "embedding_size": 8},
    "gemma3_text": {"intermediate_size": 32, "head_dim": 8, "num_key_value_heads": 1},
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 8},
    "t5": {"d_ff": 32, "d_kv": 8},
    "modernbert": {
        "intermediate_size": 32,
        "local_attention": 8,
        "bos_token_id": 0,
        "cls_token_id": 0,
        "eos_token_id": 2,
        "sep_token_id": 2,
    },
}


def save_tiny_encoder(folder, model_type, **overrides):
    """Write a model of this type, with a word-level tokenizer, and return its path."""
    settings = COMMON | PARTICULAR.get(model_type, {"intermediate_size": 32})
    config = transformers.AutoConfig.for_model(model_type, **settings | overrides)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        model = transformers.AutoModel.from_config(config)
    model.get_input_embeddings().weight.data *= 3  # Words outweigh their positions.
    model.save_pretrained(folder)

    ids = {word: index for index, word in enumerate(VOCABULARY)}
    backend = Tokenizer(models.WordLevel(ids, unk_token="[UNK]"))
    backend.normalizer = normalizers.Lowercase()
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[("[CLS]", 0), ("[SEP]", 2)],
    )
    types = ["token_type_ids"] if model_type in ("bert", "electra") else []
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="[PAD]",
        unk_token="[UNK]",
        model_input_names=["input_ids", "attention_mask", *types],
    ).save_pretrained(folder)
    return str(folder)


def make_texts(n_rows=96, seed=0):
    """Return texts of varied length, and the label word that each holds."""
    rng = np.random.default_rng(seed)
    labels = np.resize(LABELS, n_rows).tolist()
    texts = [
        " ".join(rng.permutation([label, *rng.choice(FILLERS, rng.integers(1, 6))]))
        for label in labels
    ]
    return texts, labels
