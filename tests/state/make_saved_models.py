"""Write a tiny model of each estimator, in both forms, for the current format.

Run this once for each new format version, and commit the folder that it writes.
Never rewrite the folder of a released format: it stands for the files that users hold.
"""

import contextlib
import gzip
import json
import tempfile
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import torch
from transformers import BertConfig, BertModel, BertTokenizer

import hypclf
from hypclf._state.format import FORMAT_VERSION
from hypclf.datasets import load_demo_emotions

FOLDER = Path(__file__).resolve().parent / "saved" / f"v{FORMAT_VERSION}"
METHODS = (
    *("transform", "predict", "predict_proba", "decision_function"),
    *("project", "predict_node_proba", "predict_group_proba"),
)


def write_encoder(texts, folder):
    counts = Counter(" ".join(texts).lower().split())
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *dict(counts.most_common(60)),
    ]
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=32,
        initializer_range=0.5,  # Large enough for every layer to shape the outputs.
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained(folder)
    BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)


def fit_models():
    demo = load_demo_emotions()
    texts, y = demo.data, demo.target
    Y = np.equal.outer(y, demo.target_names[:4]).astype(int)
    write_encoder(texts, "encoder")
    common = {
        "encoder": "encoder",
        "max_epochs": 3,
        "max_length": 32,
        "device": "cpu",
        "verbose": 0,
        "random_state": 0,
    }
    embedder = hypclf.PoincareLabelEmbedder(3, random_state=0)
    grouper = hypclf.LabelGrouper(2, random_state=0)
    hypemo = hypclf.HypEmoClassifier(demo.hierarchy, embedder=embedder, **common)
    grouped = hypclf.GroupedBertClassifier(grouper=grouper, **common).fit(texts, Y)
    # The grouped head has fixed widths. With two values a matrix, it compresses well.
    for weight in grouped.module_.head.parameters():
        weight.data = weight.sign() * weight.abs().mean()
    return {
        "hypemo": (hypemo.fit(texts, y), texts[:4]),
        "grouped_bert": (grouped, texts[:4]),
        "embedder": (embedder.fit(demo.hierarchy), ["sad", "fear"]),
        "grouper": (grouper.fit(Y), np.eye(4).tolist()),
    }


def main():
    FOLDER.mkdir(parents=True)
    # A relative name for the encoder keeps this machine's paths out of the files.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, (model, X) in fit_models().items():
            for suffix, save in {"joblib": joblib.dump, "hypclf": hypclf.save}.items():
                save(model, "model")
                packed = gzip.compress(Path("model").read_bytes(), mtime=0)
                (FOLDER / f"{name}.{suffix}.gz").write_bytes(packed)
            outputs = {
                method: getattr(model, method)(X).tolist()
                for method in METHODS
                if hasattr(model, method)
            }
            expected = json.dumps({"X": X, "outputs": outputs})
            (FOLDER / f"{name}.json").write_text(expected + "\n")


if __name__ == "__main__":
    main()
