"""The public data sets that the benchmarks use, read from one folder.

The folder holds ``goemotions/`` and ``valueeval/`` (downloaded if absent),
``empathetic_dialogues/`` as HypEmo's authors released it, ``clinc150/``,
``banking77/``, ``naics/`` and ``tib/``.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hypclf import LabelHierarchy
from hypclf._labels.lookup import locate, top_branches
from hypclf.datasets import fetch_goemotions, fetch_valueeval

SUBSETS = ("train", "validation", "test")


class Split(NamedTuple):
    X: Any
    y: Any


@dataclass(frozen=True)
class Task:
    train: Split
    validation: Split | None
    test: Split
    hierarchy: LabelHierarchy
    descriptions: dict[str, str] | None = None

    def few_shot(self, n_rows: int, seed: int) -> "Task":
        """Keep a random ``n_rows`` training rows of each class, or all that it has."""
        X, y = self.train
        if pd.Series(y).value_counts().min() >= n_rows:
            rows = pd.Series(y).groupby(y).sample(n_rows, random_state=seed).index
        else:
            shuffled = pd.Series(y).sample(frac=1, random_state=seed)
            rows = shuffled.groupby(shuffled).head(n_rows).index
        return replace(self, train=Split(X[rows], y[rows]))

    def mixed(self, n_rows: int, rest: str | None, seed: int) -> "Task":
        """Label ``n_rows`` of each class, and give the rest "branch", "blank" or None.

        With None they are dropped.
        """
        X, y = self.train
        shuffled = pd.Series(y).sample(frac=1, random_state=seed)
        exact = shuffled.groupby(shuffled).cumcount().sort_index().to_numpy() < n_rows
        if rest is None:
            return replace(self, train=Split(X[exact], y[exact]))
        nodes = np.array(self.hierarchy.nodes, dtype=object)
        branches = nodes[top_branches(self.hierarchy)[locate(self.hierarchy, y)]]
        y = np.where(exact, y, branches if rest == "branch" else None)
        return replace(self, train=Split(X, y))

    def zipf(self) -> "Task":
        """Thin out every split, so that past the eighth, classes follow Zipf's law."""
        rng, classes = np.random.default_rng(0), self.hierarchy.leaves
        share = dict(zip(classes, 8 / (1 + rng.permutation(len(classes))), strict=True))
        splits = {}
        for subset in SUBSETS:
            X, y = getattr(self, subset)
            kept = rng.random(len(y)) < [share[label] for label in y]
            splits[subset] = Split(X[kept], y[kept])
        return replace(self, **splits)

    def merged(self) -> "Task":
        """Add the validation rows of a table to its training rows."""
        pairs = zip(self.train, self.validation, strict=True)
        train = Split(*(pd.concat(pair, ignore_index=True) for pair in pairs))
        return replace(self, train=train, validation=None)

    def only(self, classes: list[str]) -> "Task":
        """Keep the rows of these classes."""
        splits = {subset: getattr(self, subset) for subset in SUBSETS}
        return replace(
            self,
            **{
                subset: Split(X[np.isin(y, classes)], y[np.isin(y, classes)])
                for subset, (X, y) in splits.items()
            },
        )


def _split(X: Any, y: Any) -> Split:
    return Split(np.array(X, dtype=object), np.array(y, dtype=object))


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
    splits = [
        Split(*fetch_goemotions(subset=subset, data_home=folder, return_X_y=True))
        for subset in SUBSETS
    ]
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
    return Task(*splits, hierarchy)


def clinc150_zipf(folder: Path) -> Task:
    return clinc150(folder).zipf()


def banking77(folder: Path) -> Task:
    names = ("train", "valid", "test")
    tables = [pd.read_csv(folder / "banking77" / f"{name}.csv") for name in names]
    splits = [_split(table["text"], table["label"]) for table in tables]
    return Task(*splits, LabelHierarchy({"root": set(tables[0]["label"])}))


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


def published_few_shot(task: Callable, n_rows: int, folder: Path) -> Task:
    """Return the few rows on which the figures in print were trained."""
    table = pd.read_csv(folder / task.__name__ / f"train_{n_rows}.csv")
    return replace(task(folder), train=_split(table["text"], table["label"]))


TASKS = {
    task.__name__: task
    for task in (
        empathetic_dialogues,
        goemotions,
        goemotions_multilabel,
        valueeval,
        clinc150,
        clinc150_zipf,
        banking77,
        naics,
        tib,
    )
}
TASKS |= {
    f"{task.__name__}_{n_rows}": partial(published_few_shot, task, n_rows)
    for task in (banking77, clinc150)
    for n_rows in (5, 10)
}
