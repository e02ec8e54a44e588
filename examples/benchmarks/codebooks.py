"""Classify from a codebook: names, synonyms and definitions, with few rows or none.

python examples/benchmarks/codebooks.py --data-dir DATA
"""

import re
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bench import make_parser, parse
from experiments import default_classifier, training_rows
from scores import evaluate

from hypclf import GroupedBertClassifier, HypEmoClassifier, LabelHierarchy

N_RANKED = 5
SPLITS = {"validation": "valid", "test": "test"}


class Codebook(NamedTuple):
    """What an office has on its first day, and the texts that it is tested on."""

    names: pd.DataFrame  # label, phrase
    phrases: pd.DataFrame  # the same, with the synonyms and definitions
    texts: pd.DataFrame  # text, labels (a list), split, source
    hierarchy: Any = None
    ranked: Any = None  # the labels among which the published figure ranks


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def stacked(*tables):
    """Return one table of labels and phrases from several."""
    return pd.concat(table.set_axis(["label", "phrase"], axis=1) for table in tables)


def occupations(folder):
    taxonomy, synonyms, titles = (
        read(folder / "occupations" / f"{name}.csv.xz")
        for name in ("taxonomy", "synonyms", "titles")
    )
    names = stacked(taxonomy[["code", "name"]])
    others = synonyms[["label", "text"]], taxonomy[["code", "description"]]
    return Codebook(
        names,
        stacked(names, *others),
        titles.assign(labels=titles["label"].map(lambda label: [label]), source="all"),
        LabelHierarchy(taxonomy[["parent", "code"]]),
        taxonomy.query("is_label == '1'").set_index("code")["in_test"] == "1",
    )


def skills(folder):
    labels = read(folder / "skills" / "labels.csv.xz")
    sentences = read(folder / "skills" / "sentences.csv")
    names = stacked(labels[["name", "name"]])
    return Codebook(
        names,
        stacked(names, labels[["name", "description"]]),
        sentences.assign(labels=sentences["labels"].str.split("|")),
    )


def tiny_codebook(task):
    leaves = list(task.hierarchy.leaves)
    names = stacked(pd.DataFrame((leaf, task.descriptions[leaf]) for leaf in leaves))
    synonyms = pd.DataFrame({"label": task.train.y, "phrase": task.train.X})
    texts = pd.concat(
        pd.DataFrame({"text": X, "labels": y[:, None].tolist(), "split": split})
        for split, (X, y) in {"valid": task.validation, "test": task.test}.items()
    )
    texts["source"] = np.resize(["tech", "house"], len(texts))
    is_ranked = pd.Series(True, index=leaves)
    return Codebook(names, stacked(names, synonyms), texts, task.hierarchy, is_ranked)


def mean_reciprocal_rank(clf, book, texts):
    scores = pd.DataFrame(clf.decision_function(texts["text"]), columns=clf.classes_)
    places = scores.columns.get_indexer(texts["labels"].str[0])
    own = scores.to_numpy()[np.arange(len(scores)), places]
    rivals = scores.loc[:, book.ranked].to_numpy()
    return np.mean(1 / (1 + (rivals > own[:, None]).sum(axis=1)))


def r_precision(clf, texts):
    """Return the hits among the top five, as a share of as many as there could be."""
    order = np.argsort(-clf.decision_function(texts["text"]), axis=1)
    pairs = zip(clf.label_names_[order[:, :N_RANKED]], texts["labels"], strict=True)
    return np.mean(
        [len({*top} & {*own}) / min(len(own), N_RANKED) for top, own in pairs]
    )


def occupation_coder(bench):
    """Return the codebook of occupations, and an unfitted classifier for its labels."""
    book = tiny_codebook(bench.task("")) if bench.tiny else occupations(bench.data_dir)
    classes = list(book.ranked.index)
    return book, HypEmoClassifier(book.hierarchy, classes=classes, **bench.settings(0))


def code_occupations(bench):
    book, clf = occupation_coder(bench)
    texts = book.texts[book.texts["split"] == SPLITS[bench.split]]
    unlabelled = book.texts.loc[book.texts["split"] == "valid", "text"]
    for way, phrases, X in [
        ("names", book.names, []),
        ("codebook", book.phrases, []),
        ("unlabelled", book.phrases, unlabelled),
    ]:
        start = time.process_time()
        clf.set_params(label_descriptions=phrases).fit(X, [None] * len(X))
        seconds = time.process_time() - start
        score = mean_reciprocal_rank(clf, book, texts)
        yield way, {"score": score, "processor_seconds": round(seconds)}


def tag_skills(bench):
    book = tiny_codebook(bench.task("")) if bench.tiny else skills(bench.data_dir)
    texts = book.texts[book.texts["split"] == SPLITS[bench.split]]
    clf = GroupedBertClassifier(classes=list(book.names["label"]), **bench.settings(0))
    no_rows = pd.DataFrame(columns=clf.classes)
    for way, phrases in ("names", book.names), ("codebook", book.phrases):
        clf.set_params(label_descriptions=phrases).fit([], no_rows)
        yield (
            way,
            {name: r_precision(clf, own) for name, own in texts.groupby("source")},
        )


def naics_notes(folder):
    """Return the definitions, and each exclusion for the code that it points to."""
    notes = read(folder / "naics" / "notes.csv.xz")
    exclusions = notes.query("kind == 'exclusion' and see != ''")
    excluded = exclusions["text"].str.replace(r"\W*are classified in.*", "", regex=True)
    return stacked(
        notes.query("kind == 'definition'")[["code", "text"]],
        exclusions.assign(text=excluded)[["see", "text"]],
    )


def code_industries(bench):
    task = bench.task("naics")
    titles = stacked(pd.DataFrame(task.descriptions.items()))
    notes = tiny_codebook(task).phrases if bench.tiny else naics_notes(bench.data_dir)
    phrases = stacked(titles, notes[notes["label"].isin(task.hierarchy.nodes)])
    clf = default_classifier(task, bench, 0)
    clf.set_params(classes="leaves", n_trainable_layers=0, keep_rows="vectors")
    for way, descriptions in ("names", titles), ("codebook", phrases):
        clf.set_params(label_descriptions=descriptions)
        found = {}
        for rows in "0", "2", "all":
            clf.fit(*training_rows(task, rows, 0))
            found[rows] = evaluate(clf, task, getattr(task, bench.split))["accuracy"]
        yield way, found


JOBS = {"occupations": code_occupations, "skills": tag_skills, "naics": code_industries}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="a regular expression for names")
    bench, args = parse(parser)
    for data, job in JOBS.items():
        if re.search(args.only, data):
            for way, figures in job(bench):
                bench.record(f"codebooks/{data}/{way}", 0, figures)


if __name__ == "__main__":
    main()
