"""The experiments that quality.py can run, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from controls import (
    LastingMarginsClassifier,
    LiteralNotebookClassifier,
    NotebookClassifier,
    OneMarginClassifier,
    PaddedClassifier,
    TreeMarginsClassifier,
)
from peers import SetFitClassifier
from tasks import Task

from hypclf import GroupedBertClassifier, HypEmoClassifier, LabelHierarchy, load, save

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
BASE = "FacebookAI/roberta-base"
ED = "empathetic_dialogues"
INTENTS = ("banking77_5", "banking77_10", "clinc150_5", "clinc150_10")
# Section 4.4 of the HypEmo paper.
HARD_SUBSETS = {
    "a": ["anxious", "apprehensive", "afraid", "terrified"],
    "b": ["devastated", "nostalgic", "sad", "sentimental"],
    "c": ["angry", "ashamed", "furious", "guilty"],
    "d": ["anticipating", "excited", "hopeful", "guilty"],
}


@dataclass(frozen=True)
class Experiment:
    task: str
    make: Callable  # from the task and the seed to an unfitted classifier
    rows_per_class: int | None = None
    classes: list[str] | None = None
    trains_on_validation: bool = False
    mix: tuple[int, str | None] | None = None  # the arguments of Task.mixed
    is_few_shot: bool = False  # whether the task itself has few rows

    @property
    def validates(self) -> bool:
        """With a few rows a class, nobody has thousands more to validate on."""
        return not (self.rows_per_class or self.mix or self.is_few_shot)

    def select(self, task: Task, seed: int) -> Task:
        task = task.merged() if self.trains_on_validation else task
        task = task.mixed(*self.mix, seed) if self.mix else task
        task = task.only(self.classes) if self.classes else task
        return task.few_shot(self.rows_per_class, seed) if self.rows_per_class else task


def hypemo(constructor=HypEmoClassifier, **settings):
    """Return a maker of classifiers. A setting may be a function of task and seed."""
    return _maker(constructor, {"hierarchy": lambda task, _: task.hierarchy} | settings)


def grouped(constructor=GroupedBertClassifier, **settings):
    return _maker(constructor, settings)


def grouped_paper(cls=GroupedBertClassifier, **settings):
    return grouped(cls.from_paper, label_groups="valueeval", **settings)


def setfit(**settings):
    return lambda task, seed: SetFitClassifier(SMALL, **settings)


def _maker(constructor, settings):
    def make(task, seed):
        values = {k: v(task, seed) if callable(v) else v for k, v in settings.items()}
        return constructor(label_descriptions=task.descriptions).set_params(**values)

    return make


def shuffled_hierarchy(task, seed):
    leaves = task.hierarchy.leaves
    moved = dict(
        zip(leaves, np.random.default_rng(seed).permutation(leaves), strict=True)
    )
    return LabelHierarchy(
        [(up, moved.get(down, down)) for up, down in task.hierarchy.edges]
    )


def random_groups(task, seed):
    return (
        np.random.default_rng(seed)
        .permutation(list(task.train.y))
        .reshape(-1, 4)
        .tolist()
    )


def root_odds(task, seed):
    """Give a flat head the weights that the grouped head's default loss uses."""
    share = task.train.y.mean()
    return dict(((1 - share) / share) ** 0.5)


PLAIN = {"loss": "cross_entropy"}
FLAT = {**PLAIN, "class_weight": root_odds}
ADVERSARIAL = {"adversarial_epsilon": 0.05}
DEFAULTS = {
    ED: hypemo,
    "goemotions": hypemo,
    "clinc150": hypemo,
    "valueeval": grouped,
    "goemotions_multilabel": grouped,
}
HYPEMO_ABLATIONS = {
    "hypemo": {},
    "euclidean": {"loss": "euclidean"},
    "cross_entropy": PLAIN,
    "shuffled": {"hierarchy": shuffled_hierarchy},
    "no_hierarchy": {"hierarchy": None},
    "auto": {"hierarchy": "auto"},
    "2_dimensions": {"embedder__n_components": 2},
    "10_dimensions": {"embedder__n_components": 10},
}
EQ_7 = {"loss": "hypemo", "head_init": "random"}
# Each changes one thing in the default classifier.
HIERARCHY_VARIANTS = {
    "default": {},
    "cross_entropy": PLAIN,
    "shuffled": {"hierarchy": shuffled_hierarchy},
    "no_hierarchy": {"hierarchy": None},
    "auto": {"hierarchy": "auto"},
}
# The encoder's rates, the head's rates and the epochs of a plain fine-tune.
PLAIN_GRID = (1e-5, 3e-5, 1e-4, 3e-4), (1e-3, 3e-3, 1e-2, 3e-2), (6, 12, 24, 48, 96)
# SetFit's pairs for each text, and its rates.
SETFIT_GRID = (1, 2, 5, 10, 20), (1e-6, 5e-6, 2e-5, 1e-4, 3e-4)
BASELINES = {
    f"plain/{rate}_{head_rate}_{n_epochs}": hypemo(
        **PLAIN,
        head_init="random",
        learning_rate=rate,
        head_learning_rate=head_rate,
        max_epochs=n_epochs,
    )
    for rate, head_rate, n_epochs in product(*PLAIN_GRID)
} | {
    f"setfit/{n_pairs}_{rate}": setfit(n_pairs=n_pairs, learning_rate=rate)
    for n_pairs, rate in product(*SETFIT_GRID)
}
RATES = 3.5e-5, 1e-4, 2e-4, 4e-4
INTENT_VARIANTS = {
    "default": hypemo(hierarchy="auto"),
    **{f"rate/{rate}": hypemo(hierarchy="auto", learning_rate=rate) for rate in RATES},
    "adversarial": hypemo(hierarchy="auto", **ADVERSARIAL),
}
GROUP_VARIANTS = {
    "learned": {},
    "paper": {"label_groups": "valueeval"},
    "random": {"label_groups": random_groups},
    "no_skip": {"skip_connection": False},
    "weight_0": {"group_loss_weight": 0.0},
    "weight_1": {"group_loss_weight": 1.0},
    "cross_entropy": PLAIN,
    "random_head": {"head_init": "random"},
    "rate_2e-4": {"learning_rate": 2e-4},
    "rate_5e-5": {"learning_rate": 5e-5},
    "adversarial": ADVERSARIAL,
}

# The notebook's softmax is over all the labels, and it keeps the best of its epochs.
NOTEBOOK = {
    "loss": "cross_entropy",
    "max_epochs": 300,
    "early_stopping": True,
    "n_iter_no_change": 300,
    "warmup_fraction": 0,
    "lr_schedule": "constant",
}

EXPERIMENTS = {
    f"paper/{ED}": Experiment(ED, hypemo(HypEmoClassifier.from_paper)),
    "paper/goemotions": Experiment("goemotions", hypemo(HypEmoClassifier.from_paper)),
    "paper/valueeval": Experiment("valueeval", grouped_paper()),
    "paper/valueeval/tuned": Experiment("valueeval", grouped_paper(threshold="auto")),
    "paper/valueeval/notebook": Experiment(
        "valueeval", grouped_paper(NotebookClassifier, **NOTEBOOK)
    ),
    "paper/valueeval/literal": Experiment(
        "valueeval", grouped_paper(LiteralNotebookClassifier, **NOTEBOOK)
    ),
    f"few/{ED}/padded": Experiment(ED, hypemo(PaddedClassifier), 10),
    f"few/{ED}/float32": Experiment(ED, hypemo(precision="float32"), 10),
    f"base/{ED}/plain": Experiment(
        ED, hypemo(encoder=BASE, head_init="random", **PLAIN)
    ),
    f"full/{ED}/adversarial": Experiment(ED, hypemo(**ADVERSARIAL)),
    f"full/{ED}/adversarial/4_epochs": Experiment(
        ED, hypemo(**ADVERSARIAL, max_epochs=4)
    ),
    "full/goemotions/lasting_margins": Experiment(
        "goemotions", hypemo(LastingMarginsClassifier)
    ),
    "full/goemotions/unnormalised": Experiment("goemotions", hypemo(pooling="mean")),
    # For comparing encoders by time too, so run it alone on an idle machine.
    "encoders": Experiment("banking77_5", INTENT_VARIANTS["default"], is_few_shot=True),
    "groups/flat": Experiment("valueeval", hypemo(**FLAT)),
}
for task in (ED, "goemotions"):
    make = hypemo(HypEmoClassifier.from_paper, detach_weight=False)
    EXPERIMENTS[f"paper/{task}/attached"] = Experiment(task, make)
for size, encoder in {"default": SMALL, "base": BASE}.items():
    for task, maker in DEFAULTS.items():
        EXPERIMENTS[f"{size}/{task}"] = Experiment(task, maker(encoder=encoder))
    EXPERIMENTS[f"{size}/valueeval/merged"] = Experiment(
        "valueeval", grouped(encoder=encoder), trains_on_validation=True
    )
for task in (ED, "clinc150", "goemotions"):
    for name, settings in HIERARCHY_VARIANTS.items():
        EXPERIMENTS[f"full/{task}/{name}"] = Experiment(task, hypemo(**settings))
        EXPERIMENTS[f"few/{task}/{name}"] = Experiment(task, hypemo(**settings), 10)
    del EXPERIMENTS[f"full/{task}/default"]
    for name, make in BASELINES.items():
        EXPERIMENTS[f"few/{task}/{name}"] = Experiment(task, make, 10)
for rate in RATES:
    make = hypemo(learning_rate=rate)
    EXPERIMENTS[f"few/{ED}/rate/{rate}"] = Experiment(ED, make, 10)
for task in INTENTS:
    for name, make in (INTENT_VARIANTS | BASELINES).items():
        EXPERIMENTS[f"intents/{task}/{name}"] = Experiment(task, make, is_few_shot=True)
for task, n_rows in {ED: 10, "clinc150": 10, "naics": 2}.items():
    for name, make in {
        "default": hypemo(),
        "cross_entropy": hypemo(**PLAIN),
        "shuffled": hypemo(hierarchy=shuffled_hierarchy),
        "tree_margins": hypemo(TreeMarginsClassifier),
        "one_margin": hypemo(OneMarginClassifier),
    }.items():
        EXPERIMENTS[f"few/{task}/{name}"] = Experiment(task, make, n_rows)
for task, n_rows, rest in product(
    (ED, "clinc150", "clinc150_zipf", "naics", "banking77"),
    (0, 1, 2, 5, 10),
    (None, "blank", "branch"),
):
    make, name = hypemo(classes="leaves"), f"mix/{task}/{n_rows}/{rest or 'alone'}"
    EXPERIMENTS[name] = Experiment(task, make, mix=(n_rows, rest))
for name, settings in GROUP_VARIANTS.items():
    EXPERIMENTS[f"groups/{name}"] = Experiment("valueeval", grouped(**settings))
for name, settings in HYPEMO_ABLATIONS.items():
    EXPERIMENTS[f"ablation/{name}"] = Experiment(ED, hypemo(**EQ_7 | settings))
for name, classes in HARD_SUBSETS.items():
    for loss in ("hypemo", "cross_entropy"):
        make = hypemo(**EQ_7 | {"loss": loss})
        EXPERIMENTS[f"hard/{name}/{loss}"] = Experiment(ED, make, classes=classes)
for name, make in {
    "default": hypemo(max_epochs=3),
    "eq_7": hypemo(**EQ_7, max_epochs=3),
    "eq_7_detached": hypemo(**EQ_7, detach_weight=True, max_epochs=3),
}.items():
    EXPERIMENTS[f"candidates/{name}"] = Experiment(ED, make, 150)
for epsilon in (0.025, 0.05, 0.1, 0.2):
    make = hypemo(adversarial_epsilon=epsilon, max_epochs=3)
    EXPERIMENTS[f"candidates/adversarial/{epsilon}"] = Experiment(ED, make, 150)


def full_model(task: Task, path: Path, **settings) -> HypEmoClassifier:
    """Fit the defaults on all the training rows, unless the file has that model."""
    if not path.exists():
        clf = hypemo(random_state=0, **settings)(task, 0).fit(*task.train)
        path.parent.mkdir(parents=True, exist_ok=True)
        save(clf, path)
    return load(path)
