"""The experiments behind the docs' tables of quality, named data/rows/model.

The rows are "all", or a number: of each class, or with several labels in all. After
"+unlabelled" the other training texts come with no label, and after "+branches" with
their top branch.
"""

import time

import joblib
import numpy as np
from bench import Bench
from peers import FrozenLogistic, LinearPeer, SetFitClassifier, TfidfSvm
from scores import metric_of
from tasks import Split, Task

from hypclf import GroupedBertClassifier, HypEmoClassifier

ED = "empathetic_dialogues"
ROWS = {
    "banking77": ["5", "10", "all"],
    "clinc150": ["5", "10", "all"],
    "naics": ["2", "all"],
    ED: ["10", "all"],
    "goemotions": ["10", "all"],
    "goemotions_multilabel": ["300", "all"],
    "valueeval": ["300", "all"],
    "tib": ["300", "all"],
}
FEW_INTENTS = ["banking77/5", "banking77/10", "clinc150/5", "clinc150/10"]
# The papers choose their epoch on the validation split, and so do we on their data.
PAPERS_DATA = [f"{ED}/all", "goemotions/all", "valueeval/all"]
ENCODERS = {
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "roberta": "FacebookAI/roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
}
# Grouped BERT's notebook trains the encoder and keeps the best epoch, but of 300.
AS_THE_NOTEBOOK = {
    "n_trainable_layers": None,
    "lr_schedule": "constant",
    "warmup_fraction": 0,
    "early_stopping": True,
    "max_epochs": 8,
    "n_iter_no_change": 8,
}
KINDS_OF_LABEL = ["0", "0+unlabelled", "0+branches"]

# The baselines' best settings on validation rows. Those of the intents are from
# BANKING77 with five rows a class, where the plain fine-tune got 14 and SetFit 7.
PLAIN = {"loss": "cross_entropy", "head_init": "random"}
PLAIN_RATES = {
    "5": {"learning_rate": 3e-5, "head_learning_rate": 3e-3, "max_epochs": 48},
    "10": {"learning_rate": 3e-5, "head_learning_rate": 3e-3, "max_epochs": 24},
    ED: {"learning_rate": 1e-4, "head_learning_rate": 3e-3, "max_epochs": 12},
}
SETFIT_RATE, SETFIT_PAIRS, SETFIT_PAIRS_ON_ED = 2e-5, 2, 5

EXPERIMENTS = [
    *(
        f"{data}/{rows}/{model}"
        for data in ROWS
        for rows in ROWS[data]
        for model in ("hypclf", "logistic", "svm")
    ),
    *(
        f"{case}/{model}"
        for case in [*FEW_INTENTS, f"{ED}/10"]
        for model in ("plain", "setfit")
    ),
    *(f"{case}/{model}" for case in FEW_INTENTS for model in ("mpnet", "mpnet_kept")),
    *(f"{data}/{rows}/kept" for data in ROWS for rows in ROWS[data]),
    *(f"{case}/{model}" for case in PAPERS_DATA for model in ("roberta", "paper")),
    "valueeval/all/paper_thresholds",
    "valueeval/all/paper_fine_tuned",
    "banking77/5/roberta",
    "banking77/5/modernbert",
    *(
        f"{case}/flat"
        for case in ("clinc150/10", "naics/2", f"{ED}/10", "clinc150/all")
    ),
    "valueeval/300/flat",
    "valueeval/all/flat",
    *(f"{data}/{rows}/hypclf" for data in ("clinc150", ED) for rows in KINDS_OF_LABEL),
    *(
        f"tib/{rows}/{model}"
        for rows in ("0", "300", "1000", "all")
        for model in ("frozen", "frozen_tree")
    ),
]


def training_rows(task: Task, rows: str, seed: int) -> Split:
    if rows == "all":
        return task.train
    count, _, rest = rows.partition("+")
    if not rest:
        return task.few_rows(int(count), seed)
    X, y = task.train
    others = task.top_branches(y) if rest == "branches" else None
    return Split(X, np.where(task.turns(seed) < int(count), y, others))


def shared_settings(task: Task, bench: Bench, seed: int) -> dict:
    return {"label_descriptions": task.descriptions, **bench.settings(seed)}


def default_classifier(task: Task, bench: Bench, seed: int):
    """Return what a user would make: the defaults, and what the data set knows."""
    settings = shared_settings(task, bench, seed)
    if task.is_multilabel:
        return GroupedBertClassifier(**settings)
    is_flat = len(task.hierarchy.nodes) == len(task.hierarchy.leaves) + 1
    return HypEmoClassifier("auto" if is_flat else task.hierarchy, **settings)


def paper_classifier(task: Task, bench: Bench, seed: int):
    if task.is_multilabel:
        groups = None if bench.tiny else "valueeval"
        clf = GroupedBertClassifier.from_paper(label_groups=groups)
    else:
        clf = HypEmoClassifier.from_paper(hierarchy=task.hierarchy)
    encoder = bench.encoder(clf.encoder)
    return clf.set_params(**shared_settings(task, bench, seed) | {"encoder": encoder})


def make_model(experiment: str, task: Task, bench: Bench, seed: int):
    data, rows, model = experiment.split("/")
    clf = default_classifier(task, bench, seed)
    settings = shared_settings(task, bench, seed)
    match model:
        case "hypclf" if rows in KINDS_OF_LABEL:
            return clf.set_params(classes="leaves")
        case "hypclf":
            return clf
        case "kept":
            return clf.set_params(keep_rows="vectors")
        case "mpnet_kept":
            encoder = bench.encoder(ENCODERS["mpnet"])
            return clf.set_params(encoder=encoder, keep_rows="vectors")
        case "mpnet" | "roberta" | "modernbert":
            return clf.set_params(encoder=bench.encoder(ENCODERS[model]))
        case "frozen":
            return clf.set_params(n_trainable_layers=0)
        case "frozen_tree":
            return HypEmoClassifier(task.hierarchy, n_trainable_layers=0, **settings)
        case "token_table":
            return clf.set_params(n_layers=0)
        case "flat":
            return HypEmoClassifier(None, loss="cross_entropy", **settings)
        case "paper":
            return paper_classifier(task, bench, seed)
        case "paper_thresholds":
            return paper_classifier(task, bench, seed).set_params(threshold="auto")
        case "paper_fine_tuned":
            return paper_classifier(task, bench, seed).set_params(**AS_THE_NOTEBOOK)
        case "plain":
            return clf.set_params(**PLAIN, **PLAIN_RATES[ED if data == ED else rows])
        case "setfit":
            n_pairs = SETFIT_PAIRS_ON_ED if data == ED else SETFIT_PAIRS
            return SetFitClassifier(clf.encoder, n_pairs, SETFIT_RATE, clf.device, seed)
        case "logistic":
            return FrozenLogistic(metric_of(data), bench.settings(seed))
        case "svm":
            return TfidfSvm(metric_of(data))
    raise ValueError(f"There is no model {model!r}.")


def fit(experiment: str, task: Task, bench: Bench, seed: int):
    """Return the experiment's fitted model, and the processor seconds that it took."""
    case, _, _ = experiment.rpartition("/")
    clf, validation = make_model(experiment, task, bench, seed), {}
    if case in PAPERS_DATA or isinstance(clf, LinearPeer):
        validation = {"X_val": task.validation.X, "y_val": task.validation.y}
    if case in PAPERS_DATA and hasattr(clf, "checkpoint_dir"):
        clf.set_params(checkpoint_dir=bench.work_dir / "checkpoints")
    X, y = training_rows(task, experiment.split("/")[1], seed)
    start = time.process_time()
    clf.fit(X, y, **validation)
    return clf, time.process_time() - start


def fitted(experiment: str, task: Task, bench: Bench, seed: int = 0):
    """Return what `fit` does, from the work folder if it has been run before."""
    path = bench.work_dir / "models" / f"{experiment}/{seed}.joblib"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(fit(experiment, task, bench, seed), path)
    return joblib.load(path)
