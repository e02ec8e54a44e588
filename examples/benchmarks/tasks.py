"""The public data sets that the benchmarks use. docs/results.md lists their files."""

import json
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hypclf import LabelHierarchy
from hypclf.datasets import fetch_goemotions, fetch_valueeval

SUBSETS = ("train", "validation", "test")
# The data sets with several labels a text, and the score that each is known by.
SEVERAL_LABELS = {
    "goemotions_multilabel": "macro_f1",
    "valueeval": "official_f1",
    "tib": "micro_f1",
}


class Split(NamedTuple):
    """Texts, as an array or a table, and their classes or their table of 0 and 1."""

    X: Any
    y: Any

    def take(self, rows: np.ndarray) -> "Split":
        return Split(*(part.take(rows, axis=0) for part in self))

    def where(self, is_kept: np.ndarray) -> "Split":
        return self.take(np.flatnonzero(is_kept))


@dataclass(frozen=True)
class Task:
    train: Split
    validation: Split
    test: Split
    hierarchy: LabelHierarchy
    descriptions: dict[str, str] | None = None
    unknown: np.ndarray | None = None  # test texts that belong to no class
    published: dict[int, Split] = field(default_factory=dict)  # by rows a class

    @property
    def is_multilabel(self) -> bool:
        return self.train.y.ndim == 2

    def few_rows(self, n_rows: int, seed: int) -> Split:
        """Return so many training rows of each class, or with several labels in all."""
        if n_rows in self.published:
            return self.published[n_rows]
        if self.is_multilabel:
            order = np.random.default_rng(seed).permutation(len(self.train.y))
            return self.train.take(order[:n_rows])
        labels = pd.Series(self.train.y)
        if labels.value_counts().min() < n_rows:  # A small class gives all that it has.
            return self.train.where(self.turns(seed) < n_rows)
        drawn = labels.groupby(labels).sample(n_rows, random_state=seed)
        return self.train.take(drawn.index.to_numpy())

    def turns(self, seed: int) -> np.ndarray:
        """Return each training row's place among those of its class, once shuffled."""
        shuffled = pd.Series(self.train.y).sample(frac=1, random_state=seed)
        return shuffled.groupby(shuffled).cumcount().sort_index().to_numpy()

    def top_branches(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's root, or with a single root its node just below that."""
        tree, depth = self.hierarchy, int(len(self.hierarchy.roots) == 1)
        branches = {
            label: (*tree.ancestors(label), label)[depth] for label in {*labels}
        }
        return np.array([branches[label] for label in labels], dtype=object)

    def without(self, classes: list[str]) -> "Task":
        """Drop these classes, whose test texts then belong nowhere."""
        splits = {subset: getattr(self, subset) for subset in SUBSETS}
        kept = {
            name: rows.where(~np.isin(rows.y, classes)) for name, rows in splits.items()
        }
        unknown = self.test.X[np.isin(self.test.y, classes)]
        return replace(self, **kept, unknown=unknown, published={})


def _split(X: Any, y: Any) -> Split:
    return Split(np.array(X, dtype=object), np.array(y, dtype=object))


def _read(path: Path) -> Split:
    table = pd.read_csv(path, keep_default_na=False)
    return _split(table["text"], table["label"])


def _published_splits(folder: Path) -> dict[int, Split]:
    """Return the few rows on which the figures in print were trained."""
    return {n_rows: _read(folder / f"train_{n_rows}.csv") for n_rows in (5, 10)}


def empathetic_dialogues(folder: Path) -> Task:
    folder = folder / "empathetic_dialogues"
    names = np.array((folder / "labels.txt").read_text().split())
    tables = (
        pd.read_csv(folder / f"{name}.csv", keep_default_na=False)
        for name in ("train", "valid", "test")
    )
    splits = [_split(table["text"], names[table["label"]]) for table in tables]
    return Task(*splits, LabelHierarchy("empathetic_dialogues"))


def goemotions(folder: Path) -> Task:
    splits = [
        _split(
            *fetch_goemotions(
                subset=subset, single_label=True, data_home=folder, return_X_y=True
            )
        )
        for subset in SUBSETS
    ]
    return Task(*splits, LabelHierarchy("goemotions"))


def goemotions_multilabel(folder: Path) -> Task:
    bunches = [fetch_goemotions(subset=subset, data_home=folder) for subset in SUBSETS]
    splits = [Split(np.array(bunch.data, object), bunch.target) for bunch in bunches]
    return Task(*splits, LabelHierarchy("goemotions"))


def valueeval(folder: Path) -> Task:
    bunches = [fetch_valueeval(subset=subset, data_home=folder) for subset in SUBSETS]
    splits = [Split(bunch.data, bunch.target) for bunch in bunches]
    return Task(*splits, LabelHierarchy("schwartz"), bunches[0].label_descriptions)


def clinc150(folder: Path) -> Task:
    rows = json.loads((folder / "clinc150" / "data_full.json").read_text())
    domains = json.loads((folder / "clinc150" / "domains.json").read_text())
    splits = [
        _split(*zip(*rows[name], strict=True)) for name in ("train", "val", "test")
    ]
    # The prefix keeps a domain apart from an intent of the same name.
    hierarchy = LabelHierarchy({f"domain {k}": v for k, v in domains.items()})
    unknown = np.array([text for text, _ in rows["oos_test"]], dtype=object)
    published = _published_splits(folder / "clinc150")
    return Task(*splits, hierarchy, unknown=unknown, published=published)


def banking77(folder: Path) -> Task:
    folder = folder / "banking77"
    splits = [_read(folder / f"{name}.csv") for name in ("train", "valid", "test")]
    flat = LabelHierarchy({"root": set(splits[0].y)})
    return Task(*splits, flat, published=_published_splits(folder))


def naics(folder: Path) -> Task:
    phrases, titles = (
        pd.read_csv(folder / "naics" / f"{name}.csv", dtype=str, keep_default_na=False)
        for name in ("phrases", "titles")
    )
    # A code's prefixes are its ancestors, except that three sectors span several.
    spans = {"31-33": (31, 32, 33), "44-45": (44, 45), "48-49": (48, 49)}
    sector = {str(code): name for name, codes in spans.items() for code in codes}
    paths = [
        [sector.get(code[:2], code[:2]), *(code[:n] for n in range(3, 7))]
        for code in phrases["code"].unique()
    ]
    parts = (phrases[phrases["split"] == n] for n in ("train", "valid", "test"))
    splits = [_split(part["text"], part["code"]) for part in parts]
    descriptions = dict(zip(titles["code"], titles["title"], strict=True))
    return Task(*splits, LabelHierarchy.from_paths(paths), descriptions)


def tib(folder: Path) -> Task:
    records, taxonomy = (
        pd.read_csv(folder / "tib" / name, dtype=str, keep_default_na=False)
        for name in ("records.csv.xz", "taxonomy.csv")
    )
    codes = sorted(taxonomy.loc[taxonomy["is_label"] == "True", "code"])
    Y = records["labels"].str.get_dummies("|").reindex(columns=codes, fill_value=0)
    X = (records["title"] + " " + records["abstract"]).to_numpy(object)
    parts = (records["split"] == name for name in ("train", "valid", "test"))
    splits = [Split(X[rows], Y[rows]) for rows in parts]
    descriptions = dict(zip(taxonomy["code"], taxonomy["name"], strict=True))
    return Task(*splits, LabelHierarchy(taxonomy[["parent", "code"]]), descriptions)


def massive(languages: list[str], folder: Path) -> Task:
    """Return the requests, with the languages taking turns. The labels are English."""
    table = pd.read_csv(folder / "massive" / "requests.csv.xz", keep_default_na=False)
    rows = np.arange(len(table))
    X = table[languages].to_numpy()[rows, rows % len(languages)]
    parts = (table["split"] == name for name in ("train", "valid", "test"))
    splits = [_split(X[part], table.loc[part, "intent"]) for part in parts]
    return Task(
        *splits, LabelHierarchy(table[["scenario", "intent"]].drop_duplicates())
    )


READERS = {
    reader.__name__: reader
    for reader in (
        banking77,
        clinc150,
        naics,
        empathetic_dialogues,
        goemotions,
        goemotions_multilabel,
        valueeval,
        tib,
    )
}
READERS |= {f"massive_{code}": partial(massive, [code]) for code in ("en", "de", "fr")}
READERS["massive_mixed"] = partial(massive, ["en", "de", "fr"])
