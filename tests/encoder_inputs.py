"""An encoder and its batches, for tests that call it directly."""

from hypclf._nn.encoder import Encoder


def load(folder, pooling="mean"):
    return Encoder.from_pretrained(folder, pooling=pooling, max_length=256)


def batch_of(encoder, texts, **options):
    table = encoder.tokenizer(texts)
    order = table.longest_first()
    return table[order].pack(**options), [texts[row] for row in order]
