"""Write a tiny exported folder of each kind, for the current format.

Run this once for each new format version, and commit the folder that it writes.
It never rewrites an export: those of a released format stand for the ones users hold.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from make_saved_models import (
    fit_updated_models,
    long_columns,
    selective_cascade,
    write_encoder,
)
from sklearn.base import clone

import hypclf
from hypclf.datasets import load_demo_emotions
from hypclf.serving import FORMAT_VERSION, OnnxClassifier

FOLDER = Path(__file__).resolve().parent / "export" / "exported" / f"v{FORMAT_VERSION}"
METHODS = ("predict", "predict_proba", "score_samples")


def fit_models():
    """Yield the name of each export, its model, its precision and some input."""
    demo = load_demo_emotions()
    texts, y, tree = demo.data, demo.target, demo.hierarchy
    write_encoder(texts, "encoder")
    hypemo = hypclf.HypEmoClassifier(
        tree,
        embedder=hypclf.PoincareLabelEmbedder(3, random_state=0),
        encoder="encoder",
        max_epochs=3,
        max_length=16,
        device="cpu",
        verbose=0,
        random_state=0,
    )
    some = list(texts[::20])

    plain = clone(hypemo).fit(texts, y)
    yield "float32", plain, "float32", some
    yield "int8", plain, "int8", some

    nested = [[label, *tree.parents(label)] for label in y]
    yield "several_labels", clone(hypemo).fit(texts, nested), "float32", some

    table = long_columns(texts)
    yield "columns", clone(hypemo).fit(table, y), "float32", table[::40].to_dict("list")

    backoff = hypclf.BackoffClassifier(
        hypemo, coverage=0.5, reject_fraction=0.2, random_state=0
    )
    yield "backoff", backoff.fit(texts, y), "float32", some
    yield "selective_cascade", selective_cascade(plain, texts), "float32", some


def write(name, model, precision, case):
    if (FOLDER / f"{name}.json").exists():
        return
    table = pd.DataFrame(case["X"]) if isinstance(case["X"], dict) else case["X"]
    hypclf.export_onnx(model, name, precision=precision)
    shutil.make_archive(FOLDER / name, "zip", name)
    served = OnnxClassifier(name)
    outputs = {m: np.asarray(getattr(served, m)(table)).tolist() for m in METHODS}
    case = case | {"outputs": outputs}
    (FOLDER / f"{name}.json").write_text(json.dumps(case) + "\n")


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    # A relative name for the encoder keeps this machine's paths out of the files.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, model, precision, X in fit_models():
            write(name, model, precision, {"X": X})
        for name, model, case in fit_updated_models():
            if "precomputed" not in name:  # An export starts from texts.
                write(name, model, "float32", case)


if __name__ == "__main__":
    main()
