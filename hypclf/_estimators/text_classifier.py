"""The ``fit`` that both text classifiers share."""

import copy
from abc import ABCMeta, abstractmethod
from functools import partial
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import torch
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state
from torch import nn

from hypclf._inputs.split import hold_out
from hypclf._inputs.targets import read_targets
from hypclf._inputs.weights import training_weights
from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import Head
from hypclf._nn.module import TextModule
from hypclf._sklearn import fit_context, num_samples
from hypclf._training.batches import Examples
from hypclf._training.callbacks import EpochTasks, Validation
from hypclf._training.inference import Vectorizer, fingerprint
from hypclf._training.net import Plan
from hypclf._training.run import run_training
from hypclf._training.runtime import (
    explain_out_of_memory,
    resolve_device,
    resolve_precision,
    seeded,
)

from .decisions import Decider
from .fitted import FittedTextClassifier
from .lifecycle import all_or_nothing
from .prototypes import Prototypes
from .rows import Rows, join, read_inputs, tabulate
from .thresholds import read_thresholds

# Above this, early_stopping="auto" holds rows out, as scikit-learn's boosting does.
_MANY_ROWS = 10_000
# With fewer, the best epoch is mostly luck, and the last is the safer choice.
_ENOUGH_VALIDATION_ROWS = 1000
# A fit resumes from its checkpoint even if these have changed.
_INCIDENTAL = {"checkpoint_dir", "memory", "skorch_callbacks", "verbose"}


class TextClassifier(CallbackSupportMixin, FittedTextClassifier, metaclass=ABCMeta):
    """A text classifier, less its label structure, its head and its loss."""

    @abstractmethod
    def _read_structure(self) -> Any:
        """Check the hierarchy or groups against the labels, before anything loads."""

    @abstractmethod
    def _build(
        self,
        structure: Any,
        prototypes: Prototypes,
        positive_weights: torch.Tensor,
        head_settings: dict[str, Any],
    ) -> tuple[Head, nn.Module]:
        """Fit the label structure, and return the head and the loss that use it."""

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train the classifier. If this fails, the classifier stays as it was.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts. Of a table, the first column is the first segment of a pair, and
            the others, joined by a space, are the second. With
            ``encoder="precomputed"``, the features.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            One class a row, or a 0/1 matrix with a column for each label.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        X_val : same form as X, default=None
            Validation rows, used in place of a split of X.
        y_val : same form as y, default=None
            Their labels.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay on one side of the validation split.

        Returns
        -------
        self
            The fitted classifier.
        """
        rows, rng, key = self._read_rows(X, y, sample_weight, X_val, y_val, groups)
        decider = self._open_decider(rows)
        phrases = self._labels_.phrases(self.label_descriptions)
        structure = self._read_structure()
        device = resolve_device(str(self.device))
        dtype = resolve_precision(self.precision, device)
        resolve_precision(self.inference_precision, device)
        seed = int(rng.randint(2**31))

        with explain_out_of_memory(), seeded(seed, device):
            vectorizer = self._load_encoder(device)
            frozen = self.n_trainable_layers == 0
            table = tabulate(
                rows.inputs, vectorizer, frozen=frozen, verbose=self.verbose
            )
            train, valid = rows.examples(table)
            prototypes = Prototypes(train, len(self.classes_), vectorizer, phrases, rng)
            module, loss = self._assemble(structure, prototypes, rows)
            plan = self._plan(module, len(train), device=device, dtype=dtype, seed=seed)
            monitor = self._monitor(decider, valid)
            self.history_ = run_training(
                module,
                loss,
                plan,
                train,
                valid,
                monitor=monitor,
                callbacks=self._callbacks(X, y, module, decider, plan),
                checkpoint=self._checkpoint_path(key, module, plan),
                verbose=self.verbose,
            )

        if valid is not None and monitor.logits_ is not None:
            decider = decider.tuned(
                monitor.logits_.numpy(), valid.targets, valid.weights
            )
        self.best_epoch_ = monitor.epoch_ or len(self.history_)
        self.__dict__.update(_predictive_attributes(module, decider))
        return self

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, groups: Any
    ) -> tuple[Rows, np.random.RandomState, str | None]:
        """Return the rows, the fit's random numbers, and the key of its checkpoint."""
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together. Pass both, or neither.")
        inputs = read_inputs(self, X, precomputed=self._precomputed, reset=True)
        labels, targets = read_targets(y, self.label_names, num_samples(inputs))
        weights, positives = training_weights(
            labels, targets, sample_weight, self.class_weight
        )
        self._labels_, self.classes_ = labels, labels.classes
        self.label_names_ = labels.names and np.array(labels.names, dtype=object)

        train, validation = np.arange(len(targets)), np.arange(0)
        if X_val is not None:
            more = read_inputs(
                self, X_val, precomputed=self._precomputed, reset=False, name="X_val"
            )
            n_more = num_samples(more)
            validation = len(train) + np.arange(n_more)
            inputs = join(inputs, more)
            targets = np.concatenate([targets, labels.encode(y_val, n_more)])
            weights = np.pad(weights, (0, n_more), constant_values=1)

        key = self._checkpoint_key(inputs, targets, weights, len(train), groups)
        rng = self._own_random_state(key)
        if X_val is None and (share := self._share_to_hold_out(len(train))):
            train, validation = hold_out(targets, share, groups, rng)
        return Rows(inputs, targets, weights, positives, train, validation), rng, key

    def _share_to_hold_out(self, n_rows: int) -> float | None:
        tunes = self._labels_.multilabel and isinstance(self.threshold, str)
        auto = self.early_stopping == "auto"
        stops = n_rows > _MANY_ROWS if auto else bool(self.early_stopping)
        return self.validation_fraction if tunes or stops else None

    def _checkpoint_key(self, *data: Any) -> str | None:
        if self.checkpoint_dir is None:
            return None
        Path(self.checkpoint_dir).expanduser().mkdir(parents=True, exist_ok=True)
        parameters = self.get_params(deep=False)
        decisive = {key: parameters[key] for key in parameters.keys() - _INCIDENTAL}
        if callable(self.scoring):  # A lambda cannot be hashed.
            decisive["scoring"] = getattr(self.scoring, "__qualname__", self.scoring)
        return joblib.hash([type(self).__name__, decisive, self._labels_, data])

    def _own_random_state(self, key: str | None) -> np.random.RandomState:
        """Return a generator other than NumPy's global one; on resuming, the same."""
        if self.random_state is not None:
            return check_random_state(self.random_state)
        return np.random.RandomState(int(key[:8], 16) if key else None)

    def _open_decider(self, rows: Rows) -> Decider:
        """Check the threshold and the scoring, and return a decider yet to be tuned."""
        if isinstance(self.scoring, str) and self.scoring != "loss":
            get_scorer(self.scoring)
        thresholds = read_thresholds(self.threshold, self._labels_)
        if thresholds is not None:
            thresholds[~rows.targets[rows.train].any(axis=0)] = 1.0
        return Decider(self._labels_, thresholds, self._default_temperature())

    def _default_temperature(self) -> float:
        """Return the divisor of the logits, for want of rows to calibrate on."""
        return 1.0

    def _require_phrases(self, purpose: str) -> None:
        """Refuse a setting that embeds the labels' words, where that cannot be done."""
        if self._precomputed:
            raise ValueError(
                f"{purpose} embeds the labels' names, which encoder='precomputed' "
                "cannot do. Choose another setting, or a text encoder."
            )
        if self._labels_.phrases(self.label_descriptions) is None:
            self._labels_.require_names(purpose)

    def _load_encoder(self, device: torch.device) -> Vectorizer | None:
        self._fingerprint_ = None
        if self._precomputed:
            return None
        encoder = Encoder.from_pretrained(
            str(self.encoder), pooling=self.pooling, max_length=int(self.max_length)
        )
        if self.n_trainable_layers is not None:
            encoder.train_only_top(self.n_trainable_layers)
        if self.n_trainable_layers == 0 and (root := self._cache_root()):
            self._fingerprint_ = fingerprint(encoder)
            (root / self._fingerprint_).mkdir(parents=True, exist_ok=True)
        return self._vectorizer(encoder.to(device), device)

    def _assemble(
        self, structure: Any, prototypes: Prototypes, rows: Rows
    ) -> tuple[TextModule, nn.Module]:
        from_prototypes = self.head_init == "prototypes"
        encoder = prototypes.vectorizer.encoder if prototypes.vectorizer else None
        settings = {
            "n_features": encoder.width if encoder else self.n_features_in_,
            "n_labels": len(self.classes_),
            "dropout": float(self.dropout),
            "scaling": prototypes.scaling if from_prototypes else "none",
        }
        positive_weights = torch.from_numpy(rows.positive_weights)
        head, loss = self._build(structure, prototypes, positive_weights, settings)
        if from_prototypes:
            prototypes.start(head)
        return TextModule(encoder, head), loss

    def _monitor(self, decider: Decider, valid: Examples | None) -> Validation:
        score = None
        if valid is not None and self.scoring != "loss":
            scorer = get_scorer(self.scoring) or Decider.score
            score = partial(decider.rate, scorer, valid.targets, valid.weights)
        stops = self.early_stopping
        if stops == "auto":
            stops = valid is not None and len(valid) >= _ENOUGH_VALIDATION_ROWS
        patience = self.n_iter_no_change if stops else None
        return Validation(score, patience=patience, tol=self.tol)

    def _callbacks(
        self, X: Any, y: Any, module: TextModule, decider: Decider, plan: Plan
    ) -> list[Any]:
        tasks = EpochTasks(
            self._init_callback_context(max_subtasks=plan.n_epochs),
            estimator=self,
            X=X,
            y=y,
            reconstruction_attributes=_predictive_attributes(module, decider),
        )
        return [*copy.deepcopy(self.skorch_callbacks or []), tasks]

    def _checkpoint_path(
        self, key: str | None, module: TextModule, plan: Plan
    ) -> Path | None:
        if self.checkpoint_dir is None:
            return None
        # When a fit resumes, the encoder's name and "auto" may mean other things.
        start = fingerprint(module.encoder) if module.encoder else "features"
        name = joblib.hash([key, start, plan.device.type, str(plan.dtype)])
        return Path(self.checkpoint_dir, f"{name}.checkpoint").expanduser()


def _predictive_attributes(module: TextModule, decider: Decider) -> dict[str, Any]:
    attributes = {"module_": module, "temperature_": decider.temperature}
    if decider.thresholds is not None:  # With no validation rows, none was tuned.
        attributes["threshold_"] = np.nan_to_num(decider.thresholds, nan=0.5)
    return attributes
