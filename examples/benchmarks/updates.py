"""Update a model with a frozen encoder, beside what it was and beside a refit.

python examples/benchmarks/updates.py --data-dir DATA --seeds 3
"""

import copy

import numpy as np
import pandas as pd
from bench import make_parser, parse
from experiments import default_classifier
from sklearn.base import clone
from tasks import Split

from hypclf import LabelHierarchy

N_FIRST_ROWS, N_ROUNDS, N_MISTAKES, N_LATER_ROUNDS = 10, 10, 100, 5


class Trial:
    """A task's training rows in a random order, of which the first have been fitted."""

    def __init__(self, bench, data, seed):
        self.task, self.seed = bench.task(data), seed
        self.test = getattr(self.task, bench.split)
        order = np.random.default_rng(seed).permutation(len(self.task.train.y))
        self.X, self.y = self.task.train.take(order)
        # A row's turn among those of its class. The first fit has the negative ones.
        turns = pd.Series(self.y).groupby(self.y).cumcount().to_numpy()
        self.turns = turns - N_FIRST_ROWS
        self.template = default_classifier(self.task, bench, seed)
        self.template.set_params(n_trainable_layers=0, warm_start=True)
        self._first = None

    def rows(self, chosen):
        return Split(self.X[chosen], self.y[chosen])

    def first(self):
        """Return a copy of the first fit."""
        if self._first is None:
            self._first = clone(self.template).fit(*self.rows(self.turns < 0))
        return copy.deepcopy(self._first)

    def score(self, clf):
        return clf.score(*self.test)

    def some_classes(self, n_classes):
        rng = np.random.default_rng(self.seed)
        return rng.permutation(np.unique(self.y))[:n_classes]


def rounds(trial):
    """Ten updates of one row a class."""
    clf = trial.first()
    before = trial.score(clf)
    for turn in range(N_ROUNDS):
        clf.fit(*trial.rows(trial.turns == turn))
    refit = clone(trial.template).fit(*trial.rows(trial.turns < N_ROUNDS))
    return {"before": before, "after": trial.score(clf), "refit": trial.score(refit)}


def mistakes(trial):
    """Update with the model's own mistakes, then five times with a row a class."""
    clf = trial.first()
    X, y = trial.rows(np.flatnonzero(trial.turns >= N_LATER_ROUNDS)[:3000])
    wrong = np.flatnonzero(clf.predict(X) != y)[:N_MISTAKES]
    found = {"before": trial.score(clf)}
    clf.fit(X[wrong], y[wrong])
    found["after"] = trial.score(clf)
    for turn in range(N_LATER_ROUNDS):
        clf.fit(*trial.rows(trial.turns == turn))
    return found | {"corrected_later": clf.score(X[wrong], y[wrong])}


def some_classes(trial):
    """Up to fifty more rows for each of ten classes, a class at a time."""
    clf = trial.first()
    before, is_new = trial.score(clf), (trial.turns >= 0) & (trial.turns < 50)
    for label in trial.some_classes(10):
        if (rows := is_new & (trial.y == label)).any():
            clf.fit(*trial.rows(rows))
    return {"before": before, "after": trial.score(clf)}


def new_classes(trial):
    """Leave a tenth of the classes out of the first fit, and then add them."""
    new = trial.some_classes(len(set(trial.y)) // 10)
    is_first, is_new = trial.turns < 0, np.isin(trial.y, new)
    clf = clone(trial.template).fit(*trial.rows(is_first & ~is_new))
    clf.fit(*trial.rows(is_first & is_new))
    return {"after": trial.score(clf), "refit": trial.score(trial.first())}


def split(trial):
    """Fit the leaves' parents, and then split them into the leaves."""
    tree = trial.task.hierarchy
    parent_of = {leaf: tree.parents(leaf)[0] for leaf in tree.leaves}
    first_child = {parent: tree.children(parent)[0] for parent in parent_of.values()}
    upper = LabelHierarchy([edge for edge in tree.edges if edge[1] not in parent_of])
    turns = trial.turns - trial.turns.min()
    new, old = trial.rows(turns < 5), trial.rows(turns >= 5)
    old = Split(old.X, np.array([parent_of[label] for label in old.y], dtype=object))

    template = clone(trial.template).set_params(classes="leaves")
    clf = clone(template).set_params(hierarchy=upper).fit(*old)
    guessed = [first_child[parent] for parent in clf.predict(trial.test.X)]
    found = {"first_child": np.mean(trial.test.y == guessed)}
    found["no_rows"] = trial.score(clf.set_params(hierarchy=tree).fit([], []))
    found["five_rows"] = trial.score(clf.fit(*new))
    refit = template.fit(*map(np.concatenate, zip(old, new, strict=True)))
    return found | {"refit": trial.score(refit)}


SCENARIOS = {
    "clinc150": [rounds, mistakes, some_classes, new_classes],
    "naics": [split],
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    bench, args = parse(parser)
    for data, scenarios in SCENARIOS.items():
        for seed in range(args.seeds):
            trial = Trial(bench, data, seed)
            for scenario in scenarios:
                bench.record(f"updates/{scenario.__name__}", seed, scenario(trial))


if __name__ == "__main__":
    main()
