"""Made-up texts and random encoders, for running with no data and no network."""

import numpy as np
import pandas as pd
import transformers
from tasks import SEVERAL_LABELS, Split, Task
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from hypclf import LabelHierarchy

# The type of model, the rows of its token table, its width and its layers.
SHAPES = {
    "tiny-config": ("bert", 2000, 48, 2),
    "minilm-config": ("bert", 30522, 384, 6),
    "base-config": ("roberta", 50265, 768, 12),
}
SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]


def rows_like_goemotions(n_rows=23_000, n_classes=27) -> Split:
    """Return texts of Zipf's words, about as long as GoEmotions', and random labels."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 32, n_rows)
    X = [" ".join(f"w{word}" for word in rng.zipf(1.3, n) % 20_000) for n in lengths]
    return Split(np.array(X, dtype=object), rng.integers(n_classes, size=n_rows))


def tiny_task(name: str) -> Task:
    """Return a small stand-in for a data set, in which a text holds its labels."""
    rng = np.random.default_rng(0)
    paths = [[f"w{100 + n // 4}", f"w{50 + n // 2}", f"w{n}"] for n in range(20)]
    labels = np.array([path[-1] for path in paths], dtype=object)

    def rows(n_each):
        y = np.tile(labels, n_each)
        others = rng.choice(labels, len(y))  # Second labels, or else distractions.
        noise = rng.integers(200, 1000, len(y))
        X = y + " " + others + [f" w{word}" for word in noise]
        if name not in SEVERAL_LABELS:
            return Split(X + " " + y, y)
        flags = (y[:, None] == labels) | (others[:, None] == labels)
        return Split(X, pd.DataFrame(flags.astype(int), columns=labels))

    unknown = np.array([f"w{word} w{word + 1}" for word in range(1000, 1050)], object)
    hierarchy = LabelHierarchy.from_paths(paths)
    descriptions = {node: f"about {node}" for node in hierarchy.nodes}
    return Task(rows(25), rows(10), rows(10), hierarchy, descriptions, unknown)


def save_encoder(shape: str, folder) -> None:
    """Write an encoder with random weights, whose tokens are the made-up words."""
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
    transformers.set_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)

    tokens = SPECIAL + [f"w{word}" for word in range(n_tokens - len(SPECIAL))]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="[PAD]",
        unk_token="[UNK]",
        model_max_length=256,
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(folder)
