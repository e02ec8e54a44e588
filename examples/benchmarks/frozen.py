"""Measure what encoding each text once saves, with a frozen encoder.

python examples/benchmarks/frozen.py grid --data-dir DIR
python examples/benchmarks/frozen.py paper --data-dir DIR --rows 512
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from sklearn.model_selection import GridSearchCV
from tasks import goemotions, valueeval
from transformers import AutoModel, AutoTokenizer

from hypclf import GroupedBertClassifier, HypEmoClassifier


class CountingClassifier(HypEmoClassifier):
    """Note in the cache folder the size of each batch encoded, in any process."""

    def _vectorizer(self, encoder, device):
        def note(module, inputs):
            with Path(self.memory, "batches.txt").open("a") as file:
                print(inputs[0].n_texts, file=file)

        if not encoder._forward_pre_hooks:
            encoder.register_forward_pre_hook(note)
        return super()._vectorizer(encoder, device)


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def grid(args):
    X, y = (column[: args.rows] for column in goemotions(args.data_dir).train)
    settings = {"n_trainable_layers": 0, "max_epochs": 5, "device": args.device}
    fitted = HypEmoClassifier("goemotions", **settings).fit(X[:64], y[:64])
    one_pass = timed(fitted.transform, X)
    with tempfile.TemporaryDirectory() as cache:
        search = GridSearchCV(
            CountingClassifier("goemotions", memory=cache, **settings),
            {"learning_rate": [3e-4, 1e-3, 3e-3, 1e-2], "dropout": [0, 0.1, 0.3]},
            cv=3,
            n_jobs=2,
            refit=False,
            error_score="raise",
        )
        seconds = timed(search.fit, X, y)
        n_encoded = sum(map(int, Path(cache, "batches.txt").read_text().split()))
    print(f"{n_encoded} texts encoded, of {len({*X, *y})} distinct texts and names")
    print(f"36 fits: {seconds:.0f} s; one pass of the encoder: {one_pass:.1f} s")


def encode_one_epoch(name, X, device):
    """Do the encoding of one epoch in a plain loop, with no head to train."""
    tokenizer, model = (
        AutoTokenizer.from_pretrained(name),
        AutoModel.from_pretrained(name),
    )
    model.to(device)
    first, second = list(X["Premise"]), list(X["Stance"] + " " + X["Conclusion"])
    start = time.perf_counter()
    with torch.inference_mode():
        for i in range(0, len(X), 32):
            batch = tokenizer(
                first[i : i + 32], second[i : i + 32], padding=True, return_tensors="pt"
            )
            model(**batch.to(device)).last_hidden_state[:, 0].cpu()
    return time.perf_counter() - start


def paper(args):
    X, Y = valueeval(args.data_dir).train
    X = X.sample(args.rows or len(X), random_state=0)
    clf = GroupedBertClassifier.from_paper(device=args.device, verbose=0)
    ours = timed(clf.fit, X, Y.loc[X.index])
    epoch = encode_one_epoch(clf.encoder, X, args.device)
    print(f"from_paper(), {len(X)} rows, {clf.max_epochs} epochs: {ours:.0f} s")
    print(f"encoding one epoch: {epoch:.1f} s")
    print(f"encoding every epoch: {epoch * clf.max_epochs / ours:.0f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["grid", "paper"])
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", type=int, help="by default all")
    arguments = parser.parse_args()
    {"grid": grid, "paper": paper}[arguments.work](arguments)
