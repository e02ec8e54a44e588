"""The experiments that quality.py can run, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import numpy as np
from tasks import Task

from hypclf import GroupedBertClassifier, HypEmoClassifier, LabelHierarchy

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
BASE = "FacebookAI/roberta-base"
ED = "empathetic_dialogues"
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

    def select(self, task: Task, seed: int) -> Task:
        task = task.only(self.classes) if self.classes else task
        return task.few_shot(self.rows_per_class, seed) if self.rows_per_class else task


class PaddedClassifier(HypEmoClassifier):
    """Train through transformers' padded forward pass, with its attention dropout."""

    def _load_encoder(self, device):
        with mock.patch("hypclf._nn.encoder.PACKED_MODELS", ()):
            return super()._load_encoder(device)


def hypemo(constructor=HypEmoClassifier, **settings):
    """Return a maker of classifiers. A setting may be a function of task and seed."""
    return _maker(constructor, {"hierarchy": lambda task, _: task.hierarchy} | settings)


def grouped(constructor=GroupedBertClassifier, **settings):
    return _maker(constructor, settings)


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
    "second_encoder": {"encoder": "sentence-transformers/all-MiniLM-L12-v2"},
}
EQ_7 = {"loss": "hypemo", "head_init": "random"}

EXPERIMENTS = {
    f"paper/{ED}": Experiment(ED, hypemo(HypEmoClassifier.from_paper)),
    "paper/goemotions": Experiment("goemotions", hypemo(HypEmoClassifier.from_paper)),
    "paper/valueeval": Experiment(
        "valueeval", grouped(GroupedBertClassifier.from_paper, label_groups="valueeval")
    ),
    f"few/{ED}/padded": Experiment(ED, hypemo(PaddedClassifier), 10),
    "groups/flat": Experiment("valueeval", hypemo(**FLAT)),
    "groups/paper": Experiment("valueeval", grouped(label_groups="valueeval")),
    "groups/random": Experiment("valueeval", grouped(label_groups=random_groups)),
}
for task, maker in DEFAULTS.items():
    EXPERIMENTS[f"default/{task}"] = Experiment(task, maker(encoder=SMALL))
    EXPERIMENTS[f"base/{task}"] = Experiment(task, maker(encoder=BASE))
for task in (ED, "clinc150"):
    EXPERIMENTS[f"plain/{task}"] = Experiment(task, hypemo(**PLAIN))
    for name, settings in {
        "default": {},
        "cross_entropy": PLAIN,
        "random_head": {**PLAIN, "head_init": "random"},
    }.items():
        EXPERIMENTS[f"few/{task}/{name}"] = Experiment(task, hypemo(**settings), 10)
for name, settings in HYPEMO_ABLATIONS.items():
    EXPERIMENTS[f"ablation/{name}"] = Experiment(ED, hypemo(**EQ_7 | settings))
for name, classes in HARD_SUBSETS.items():
    for loss in ("hypemo", "cross_entropy"):
        make = hypemo(**EQ_7 | {"loss": loss})
        EXPERIMENTS[f"hard/{name}/{loss}"] = Experiment(ED, make, classes=classes)
