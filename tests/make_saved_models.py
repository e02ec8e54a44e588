"""Write a tiny model of each estimator, in both forms, for the current format.

Run this once for each new format version, and commit the folder that it writes.
It never rewrites a model: those of a released format stand for the files users hold.
"""

import contextlib
import copy
import gzip
import json
import tempfile
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn
import torch
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from transformers import BertConfig, BertModel, BertTokenizer

import hypclf
from hypclf._saving.format import FORMAT_VERSION
from hypclf.datasets import load_demo_emotions

FOLDER = Path(__file__).resolve().parent / "saving" / "saved" / f"v{FORMAT_VERSION}"
METHODS = (
    *("transform", "predict", "predict_proba", "decision_function"),
    *("project", "predict_node_proba", "predict_group_proba", "score_samples"),
)
ATTRIBUTES = (
    *("classes_", "label_names_", "threshold_", "temperature_", "history_"),
    *("best_epoch_", "n_features_in_", "feature_names_in_", "label_groups_"),
)
JOBLIB_ONLY = ("hypemo_hooks", "backoff", "pipeline", "search")
COMMON = {
    "encoder": "encoder",
    "max_epochs": 3,
    "max_length": 32,
    "device": "cpu",
    "verbose": 0,
    "random_state": 0,
}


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


def compressible(model):
    """Give each matrix of a grouped head, whose widths are fixed, only two values."""
    for weight in model.module_.head.parameters():
        weight.data = weight.sign() * weight.abs().mean()
    return model


def fit_models():
    """Yield the name of each model, the model, and some input for it."""
    demo = load_demo_emotions()
    texts, y, tree = demo.data, demo.target, demo.hierarchy
    Y = np.equal.outer(y, demo.target_names[:4]).astype(int)
    write_encoder(texts, "encoder")
    embedder = hypclf.PoincareLabelEmbedder(3, random_state=0)
    grouper = hypclf.LabelGrouper(2, random_state=0)
    hypemo = hypclf.HypEmoClassifier(tree, embedder=embedder, **COMMON)
    grouped = hypclf.GroupedBertClassifier(grouper=grouper, **COMMON)

    yield "hypemo", clone(hypemo).fit(texts, y), texts[:4]
    yield "grouped_bert", compressible(clone(grouped).fit(texts, Y)), texts[:4]
    yield "embedder", clone(embedder).fit(tree), ["sad", "fear"]
    yield "grouper", clone(grouper).fit(Y), np.eye(4).tolist()

    features = np.random.default_rng(0).normal(size=(len(y), 4)) + 2 * Y
    named = pd.DataFrame(Y, columns=demo.target_names[:4])
    for form, settings, X in [
        ("frozen", {"n_trainable_layers": 0, "early_stopping": True}, texts),
        ("precomputed", {"encoder": "precomputed"}, features.round(2).tolist()),
    ]:
        for loss in ("hierarchical", "hypemo", "euclidean", "cross_entropy"):
            if (form, loss) != ("precomputed", "euclidean"):  # It embeds the names.
                model = clone(hypemo).set_params(loss=loss, **settings)
                yield f"hypemo_{form}_{loss}", model.fit(X, y), X[:4]
        for loss, target in [("reweighted", named), ("cross_entropy", Y[:, 0])]:
            model = clone(grouped).set_params(loss=loss, **settings).fit(X, target)
            yield f"grouped_bert_{form}_{loss}", compressible(model), X[:4]

    pairs = pd.DataFrame({"title": texts[::-1], "body": texts})
    fixed = FrozenEstimator(clone(embedder).fit(tree))
    model = clone(hypemo).set_params(embedder=fixed, pooling="cls", max_length=16)
    yield "hypemo_pairs", model.fit(pairs, named), pairs[:4].to_dict("list")

    names, codes = np.unique(y, return_inverse=True)
    model = clone(hypemo).set_params(hierarchy="auto", label_names=names.tolist())
    yield "hypemo_codes", model.fit(texts, codes), texts[:4]

    model = clone(hypemo).set_params(scoring=make_scorer(accuracy_score))
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(groups=True).set_output(transform="default")
    yield "hypemo_hooks", model.fit(texts, y), texts[:4]

    backoff = hypclf.BackoffClassifier(hypemo, coverage=0.5, random_state=0)
    yield "backoff", backoff.fit(texts, y), texts[::20]
    careful = clone(backoff).set_params(reject_fraction=0.2)
    yield "backoff_unknown", careful.fit(texts, y), texts[::20]
    yield (
        "hypemo_names",
        clone(hypemo).set_params(classes="leaves").fit([], []),
        texts[:4],
    )
    nested = [[label, *tree.parents(label)] for label in y]
    yield "hypemo_ancestors", clone(hypemo).fit(texts, nested), texts[:4]
    on_counts = clone(hypemo).set_params(encoder="precomputed")
    pipeline = make_pipeline(HashingVectorizer(n_features=16), on_counts)
    yield "pipeline", pipeline.fit(texts, y), texts[:4]
    search = GridSearchCV(hypemo, {"embedder__n_components": [2, 3]}, cv=2)
    yield "search", search.fit(texts, y), texts[:4]

    model = clone(hypemo).set_params(max_length=16)
    table = long_columns(texts)
    yield "hypemo_columns", model.fit(table, y), table[:4].to_dict("list")
    edges = pd.DataFrame(tree.edges, columns=["parent", "child"]).assign(note="a note")
    yield (
        "hypemo_table",
        clone(hypemo).set_params(hierarchy=edges).fit(texts, y),
        texts[:4],
    )
    model = clone(hypemo).set_params(head_init="random", loss="cross_entropy")
    yield "hypemo_random_head", model.fit(texts, y), texts[:4]
    for name, settings in [
        ("grouped_bert_no_group_loss", {"group_loss_weight": 0.0}),
        ("grouped_bert_no_skip", {"skip_connection": False}),
    ]:
        model = clone(grouped).set_params(encoder="precomputed", **settings)
        yield name, compressible(model.fit(features, named)), features[:4].tolist()
    fitted = FrozenEstimator(clone(hypemo).fit(texts[::2], y[::2]))
    backoff = hypclf.BackoffClassifier(fitted, coverage=0.5, abstain_label="pass")
    yield "backoff_frozen", backoff.fit(texts[1::2], y[1::2]), texts[::20]

    # A merge and some corrections each add a layer to the head.
    model = clone(hypemo).set_params(hierarchy="auto", warm_start=True).fit(texts, y)
    model.fit(texts[:2], [y[-1], y[-1]], crosswalk={"afraid": "terrified"})
    yield "hypemo_updated", model, texts[:4]

    yield "selective_cascade", selective_cascade(fitted.estimator, texts), texts[::20]


def fit_updated_models():
    """Yield the name of each model that was updated, the model, and what to record."""
    demo = load_demo_emotions()
    texts, y, tree = list(demo.data), demo.target, demo.hierarchy
    Y = pd.DataFrame({name: (y == name).astype(int) for name in demo.target_names[:4]})
    features = np.random.default_rng(0).normal(size=(len(y), 8)) + np.tile(Y, 2)
    common = COMMON | {"max_length": 16, "warm_start": True}
    embedder = hypclf.PoincareLabelEmbedder(3, random_state=0)
    hypemo = hypclf.HypEmoClassifier(tree, embedder=embedder, **common)
    grouper = hypclf.LabelGrouper(2, random_state=0)
    grouped = hypclf.GroupedBertClassifier(grouper=grouper, **common)
    write_encoder(texts, "encoder")

    for kind, target in {"one_label": y, "several_labels": Y}.items():
        for form, settings, X in [
            ("fine_tuned", {}, texts),
            ("frozen", {"n_trainable_layers": 0}, texts),
            ("precomputed", {"encoder": "precomputed"}, features.round(2).tolist()),
        ]:
            model = clone(hypemo).set_params(**settings).fit(X, target)
            yield f"corrected_{form}_{kind}", model, correct(model, X)
        model = compressible(clone(grouped).fit(texts, target))
        yield f"corrected_grouped_bert_{kind}", model, correct(model, texts)

        model = clone(hypemo).set_params(hierarchy="auto").fit(texts, target)
        crosswalk = {demo.target_names[0]: demo.target_names[1]}
        model.fit([], [], crosswalk=crosswalk)
        yield f"merged_{kind}", model, {"X": texts[::20], "crosswalk": crosswalk}

    # The first corrected text's label is merged into another.
    model = clone(hypemo).set_params(hierarchy="auto").fit(texts, y)
    case = correct(model, texts)
    labels = case["corrections"]["y"]
    crosswalk = {labels[0]: min(set(y.tolist()) - set(labels))}
    model.fit([], [], crosswalk=crosswalk)
    labels[:] = [crosswalk.get(label, label) for label in labels]
    yield "corrected_then_merged", model, case | {"crosswalk": crosswalk}

    model = clone(hypemo).set_params(classes="leaves").fit([], [])
    yield "names_alone", model, {"X": texts[::20]}
    model = copy.deepcopy(model)
    yield "corrected_names_alone", model, correct(model, texts)

    model = clone(hypemo).set_params(fix_spelling=True).fit(texts, y)
    case = correct(model, texts)
    case["X"] += [text.replace("the", "teh") for text in texts[::20]]
    yield "corrected_fix_spelling", model, case

    for name, keep_rows, target in [
        ("kept_texts", "texts", y[::4]),
        ("kept_vectors_several_labels", "vectors", Y[::4]),
    ]:
        model = clone(hypemo).set_params(keep_rows=keep_rows).fit(texts[::4], target)
        yield name, model, with_neighbours(correct(model, texts), texts)

    book = {label: [label] for label in demo.target_names}
    for text, label in zip(texts[::8], y[::8].tolist(), strict=True):
        book[label].append(text)
    model = clone(hypemo).set_params(classes="leaves", label_descriptions=book)
    yield "codebook", model.fit([], []), with_neighbours({"X": texts[::40]}, texts)

    model = clone(hypemo).set_params(hierarchy="auto", keep_rows="vectors")
    crosswalk = {demo.target_names[0]: "renamed"}
    model.fit(texts[::4], y[::4]).fit([], [], crosswalk=crosswalk)
    case = {"X": texts[::40], "crosswalk": crosswalk}
    yield "renamed", model, with_neighbours(case, texts)

    model = clone(hypemo).fit(texts[::2], y[::2])
    case, frozen = correct(model, texts), FrozenEstimator(model)
    backoff = hypclf.BackoffClassifier(frozen, coverage=0.5)
    yield "corrected_backoff", backoff.fit(texts[1::2], y[1::2]), case
    yield "corrected_selective", selective(model, texts), case
    yield "corrected_cascade", cascade(model, texts), case
    yield "corrected_selective_cascade", selective_cascade(model, texts), case


def correct(model, X):
    """Update a model with other answers than its own, for a few rows of X.

    Return those rows with what they were corrected to: a class, or all of a row's
    labels. The "X" to record answers for begins with them.
    """
    rows = X[2::40]
    if not hasattr(model, "threshold_"):
        ranked = model.classes_[model.predict_proba(rows).argsort(axis=1)]
        labels = y = ranked[:, -3].tolist()
    else:  # Half the cells flip, so that labels are both added and taken away.
        flips = np.add.outer(range(len(rows)), range(len(model.classes_))) % 2
        y = pd.DataFrame(model.predict(rows) ^ flips, columns=model.label_names_)
        labels = [y.columns[row == 1].tolist() for row in y.to_numpy()]
    model.fit(rows, y)
    return {"X": rows + X[::20], "corrections": {"X": rows, "y": labels}}


def with_neighbours(case, texts):
    """Keep a few of a case's texts, and add some that only the vote can answer."""
    return case | {"X": case["X"][::3] + texts[1::60]}


def cascade(clf, texts):
    frozen = FrozenEstimator(clf)
    return hypclf.CascadeClassifier(frozen, agreement=0.7, random_state=0).fit(texts)


def selective(clf, texts):
    """Wrap a classifier, with labels that make its surer half right."""
    proba = clf.predict_proba(texts)
    is_sure = proba.max(axis=1) > np.median(proba.max(axis=1))
    y = clf.classes_[np.where(is_sure, proba.argmax(axis=1), proba.argmin(axis=1))]
    return hypclf.SelectiveClassifier(FrozenEstimator(clf)).fit(texts, y)


def selective_cascade(clf, texts):
    return selective(cascade(clf, texts), texts)


def long_columns(texts):
    """Return three columns, of which the second alone fills a short ``max_length``."""
    bodies = [f"{text} {text} {text}" for text in texts]
    return pd.DataFrame({"title": texts[::-1], "body": bodies, "tail": texts})


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    # A relative name for the encoder keeps this machine's paths out of the files.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, model, X in fit_models():
            write(name, model, {"X": X})
        for name, model, case in fit_updated_models():
            write(name, model, case)


def write(name, model, case):
    if (FOLDER / f"{name}.json").exists():
        return
    writers = {"joblib": joblib.dump, "hypclf": hypclf.save}
    for suffix in ["joblib"] if name in JOBLIB_ONLY else writers:
        writers[suffix](model, "model")
        packed = gzip.compress(Path("model").read_bytes(), mtime=0)
        (FOLDER / f"{name}.{suffix}.gz").write_bytes(packed)
    table = pd.DataFrame(case["X"]) if isinstance(case["X"], dict) else case["X"]
    outputs = {
        method: getattr(model, method)(table).tolist()
        for method in METHODS
        if hasattr(model, method)
    }
    case = case | {"outputs": outputs, "attributes": public_attributes(model)}
    (FOLDER / f"{name}.json").write_text(json.dumps(case) + "\n")


def public_attributes(model):
    """Return the fitted attributes that a user can read, as JSON values."""
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    if hasattr(model, "hierarchy_"):
        found["edges"] = model.hierarchy_.edges
    if hasattr(model, "embedder_"):
        found["embedding"] = model.embedder_.embedding_
    return json.loads(json.dumps(found, default=lambda value: value.tolist()))


if __name__ == "__main__":
    main()
