"""The experiments that quality.py can run, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from unittest import mock

import numpy as np
import torch
from peers import SetFitClassifier
from tasks import Task
from torch.nn import functional as F

from hypclf import GroupedBertClassifier, HypEmoClassifier, LabelHierarchy
from hypclf._labels.lookup import lineage_matrix, locate
from hypclf._nn.losses import SeveralLabels
from hypclf._training.batches import OrderedBatches, ShuffledBatches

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
    trains_on_validation: bool = False
    mix: tuple[int, str | None] | None = None  # the arguments of Task.mixed

    def select(self, task: Task, seed: int) -> Task:
        task = task.merged() if self.trains_on_validation else task
        task = task.mixed(*self.mix, seed) if self.mix else task
        task = task.only(self.classes) if self.classes else task
        return task.few_shot(self.rows_per_class, seed) if self.rows_per_class else task


class PaddedClassifier(HypEmoClassifier):
    """Train through transformers' padded forward pass, with its attention dropout."""

    def _load_encoder(self, *args):
        with mock.patch("hypclf._nn.encoder.PACKED_MODELS", ()):
            return super()._load_encoder(*args)


class OtherMarginsClassifier(HypEmoClassifier):
    """The default model, with margins that do not come from the ball."""

    def _build_method(self, data, structure, prototypes, **head):
        head, loss, relations = super()._build_method(
            data, structure, prototypes, **head
        )
        rows = locate(structure, data.labels.display_names)
        distances = self.distances(lineage_matrix(structure)[rows].astype(np.float32))
        table = torch.from_numpy(3 * distances / distances.mean())
        loss.margins = lambda codes: table[codes]
        return head, loss, relations


class TreeMarginsClassifier(OtherMarginsClassifier):
    def distances(self, lineage):
        shared = (lineage @ lineage.T).toarray()
        return shared.diagonal() + shared.diagonal()[:, None] - 2 * shared


class OneMarginClassifier(OtherMarginsClassifier):
    def distances(self, lineage):
        return 1 - np.eye(lineage.shape[0], dtype=np.float32)


class NotebookClassifier(GroupedBertClassifier):
    """Train as Grouped BERT's code does: softmax cross-entropy on sigmoid outputs."""

    def fit(self, X, y, **validation):
        def softmax_loss(targets, logits, weights=None):
            return F.cross_entropy(logits.sigmoid(), targets.flags, reduction="none")

        with mock.patch.object(SeveralLabels, "cross_entropy", softmax_loss):
            return super().fit(X, y, **validation)


class LiteralNotebookClassifier(NotebookClassifier):
    """Also keep that code's fixed batches, and its mismatched group targets."""

    def fit(self, X, y, **validation):
        def fixed_batches(self):
            batches = list(OrderedBatches(self.examples, self.batch_size))
            order = np.random.default_rng(self.seed).permutation(len(batches))
            return (batches[index] for index in order)

        with mock.patch.object(ShuffledBatches, "__iter__", fixed_batches):
            return super().fit(X, y, **validation)

    def _build_method(self, *args, **head):
        head, loss, relations = super()._build_method(*args, **head)
        # Four of the five groups' layers are trained to detect another group.
        loss.groups = torch.tensor([2, 0, 3, 1, 4])[loss.groups]
        return head, loss, relations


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
PLAIN_GRID = (3e-5, 1e-4, 3e-4), (1e-3, 1e-2, 3e-2, 1e-1), (3, 6, 12, 24)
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
    "groups/flat": Experiment("valueeval", hypemo(**FLAT)),
}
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
    for rate, head_rate, n_epochs in product(*PLAIN_GRID):
        make = hypemo(
            **PLAIN,
            head_init="random",
            learning_rate=rate,
            head_learning_rate=head_rate,
            max_epochs=n_epochs,
        )
        name = f"few/{task}/plain/{rate}_{head_rate}_{n_epochs}"
        EXPERIMENTS[name] = Experiment(task, make, 10)
    for n_pairs, rate in product((1, 5, 20), (2e-5, 1e-4)):
        make = setfit(n_pairs=n_pairs, learning_rate=rate)
        EXPERIMENTS[f"few/{task}/setfit/{n_pairs}_{rate}"] = Experiment(task, make, 10)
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
