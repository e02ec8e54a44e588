"""The parameters that both text classifiers take."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar

import joblib
import numpy as np
import torch

from hypclf._inputs.iterators import KeepsIterators
from hypclf._model.prediction import Runtime
from hypclf._nn.devices import resolve_device, resolve_precision
from hypclf._sklearn import Interval, RealNotInt, StrOptions
from hypclf._targets.fit_labels import are_given
from hypclf._targets.space import LabelSpace

PARAMETERS_DOC = """\
    encoder : str or path-like, default="auto"
        A Hugging Face Hub name or a local folder, for any encoder that ``AutoModel``
        loads. ``"auto"`` is sentence-transformers' all-MiniLM-L6-v2, or their
        paraphrase-multilingual-MiniLM-L12-v2 where a fair share of the first fit's
        texts or phrases are not English. With ``"precomputed"``, X is a numeric matrix,
        dense or sparse.
    label_descriptions : mapping or table of two columns, default=None
        What the codebook says of each label, in place of its name: one phrase, or a
        list with the title first and then synonyms, index entries and definitions. A
        table has a label and a phrase on each line. Listed phrases vote.
    label_names : sequence or mapping, default=None
        The names of the integer codes or columns 0..K-1, or a mapping from any codes
        to their names.
    classes : "seen", "leaves" or sequence, default="seen"
        The classes: the values in y, every leaf of the hierarchy, or those listed.
        With the last two, a class needs no rows if it has a readable name, and a
        single label may be a node above the classes, or be missing.
    warm_start : bool, default=False
        Whether ``fit`` updates the fitted model, which keeps what it has learned.
        Give it only the new rows.
    keep_rows : {"auto", "vectors", "texts"} or None, default="auto"
        What the model, and so its file, holds of each row. With ``"vectors"`` the
        nearest rows vote on each answer, and ``"texts"`` keeps their texts too.
        ``"auto"`` keeps nothing, or with ``warm_start`` vectors for later updates. A
        kept text gets its latest label. A vector lets its holder confirm a guessed
        text, and often recover its gist.
    fix_spelling : bool, default=False
        Whether a word that neither the training texts, the phrases nor the tokenizer
        has is read as the commonest of their words that is one slip away. The model,
        its file and its export then hold a list of those words, names included.
    n_trainable_layers : int, default=None
        None trains the whole encoder, and k its top k layers. With 0 it is frozen, and
        each distinct text is encoded once.
    random_state : int, RandomState or None, default=None
        Fixes the split, the order of the rows, the initial weights and the dropout."""

OTHER_PARAMETERS_DOC = """\
    max_epochs : int or "auto", default="auto"
        The passes over the training rows. ``"auto"`` is 4 up to 10,000 rows, 3 up to
        100,000 and then 2, or as many as 30 where that would be too few steps. With
        ``n_layers=0`` it is twice as many.
    learning_rate : float or "auto", default="auto"
        The peak rate of the encoder, or of the head where that is frozen or
        precomputed. ``"auto"`` is 1e-4 for all-MiniLM-L6-v2, more with fewer layers,
        and less for a larger encoder unless the training is short.
    head_learning_rate : float, "auto" or None, default="auto"
        The peak rate of the head, unless the encoder is frozen or precomputed. None is
        ``learning_rate``.
    batch_size : int, default=32
        The rows in each step.
    class_weight : "balanced" or mapping, default=None
        The weight of each class's rows, or of each label's positive cases.
    adversarial_epsilon : float, default=0.0
        Above 0, each batch is also trained on with its tokens' embeddings moved to
        raise the loss, by this share of their length. Try 0.05. It doubles the time
        of training, but not of predicting, and a frozen encoder ignores it.
    weight_decay : float, default=0.01
        AdamW's decay, for all weights but biases, norms and embeddings.
    warmup_fraction : float, default=0.1
        The share of the steps over which the rates rise from 0.
    lr_schedule : {"linear", "cosine", "constant"}, default="linear"
        How the rates fall to 0 after the warm-up, if they do.
    threshold : float, array-like, mapping, "auto" or "micro", default="auto"
        For multi-label y, the probability above which a label is predicted: one for
        all, or one a label. ``"auto"`` chooses them for macro F1, and ``"micro"``
        for micro F1. With those two, every text gets a label if every training row
        has one.
    early_stopping : bool or "auto", default="auto"
        Whether to keep the best epoch, and to stop when none is better for a while.
        ``"auto"`` holds rows out of more than 10,000, and stops early where there are
        at least 1,000 validation rows.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out, where early stopping or threshold tuning
        needs them and ``X_val`` is not given. None holds out no row, and does neither.
    scoring : str, callable or None, default=None
        The validation score: None for that of `score`, ``"loss"``, or any scorer. A
        scorer is called with a stand-in classifier whose X is the rows' logits.
    n_iter_no_change : int, default=3
        The epochs without a better score after which training stops.
    tol : float, default=1e-4
        The gain in score that counts as better.
    max_length : int or "auto", default="auto"
        The tokens kept of each row, which its columns share, within the encoder's own
        limit. ``"auto"`` is what a sentence-transformers encoder declares, or else 256.
    n_layers : int, default=None
        Keep only this many of the encoder's lowest layers, for speed. With 0 the model
        is a table of token vectors. None keeps all.
    pooling : {"auto", "mean", "cls", "max", "last"}, default="auto"
        A text's vector is the mean over its tokens, the first token's, their maximum
        or the last token's. ``"auto"`` follows a sentence-transformers encoder's
        pooling and later steps, and is otherwise the mean. Any other value replaces
        those steps.
    segment_ids : bool, default=True
        Whether an encoder that has segment embeddings, as BERT does, is told which
        text of a pair each token is from.
    dropout : float, default=0.1
        The dropout between the encoder and the head.
    head_init : {"prototypes", "random"}, default="prototypes"
        With ``"prototypes"``, the features are standardised, and each label's weights
        start from its texts, its name or description, and its relatives.
    device : str, default="auto"
        A torch device name. ``"auto"`` is a CUDA GPU where there is one. A fitted
        model whose device is absent runs on the CPU.
    precision : {"auto", "float32", "bfloat16", "float16"}, default="auto"
        The type of the encoder's products in training. ``"auto"`` is the fastest that
        the hardware does natively. ``"float16"`` needs a GPU.
    inference_precision : {"auto", "float32", "bfloat16", "float16"}, default="float32"
        The same for prediction, and for a frozen encoder. In float32 a text's
        probabilities depend on neither its batch nor the machine.
    micro_batch_size : int, default=None
        The rows that go through the encoder at once, with their gradients added up.
        It saves memory and leaves the batch as it is. None is ``batch_size``.
    memory : str, path-like or joblib.Memory, default=None
        Where a frozen encoder's vectors are cached, for all folds and candidates.
    checkpoint_dir : str or path-like, default=None
        Where a fit saves its progress, after each epoch and every ten minutes. Run
        again with the same data and parameters, it resumes, and on a CPU ends as an
        unbroken fit does. Folds and candidates can share a folder. The file is three
        to four times the size of the trained weights, and is removed when its fit
        ends. Of your callbacks, only an ``LRScheduler``'s state is saved. With
        ``random_state=None``, the seed is a hash of the data and the parameters.
    skorch_callbacks : list, default=None
        More skorch callbacks, copied for each fit. Those that watch ``valid_loss`` need
        ``X_val`` or ``early_stopping=True``.

        - With ``load_best=True``, ``EarlyStopping`` and ``Checkpoint`` choose the epoch
          in place of ``early_stopping``.
        - Scoring callbacks see the classes' positions, and uncalibrated probabilities.
        - ``LRScheduler`` replaces ``warmup_fraction`` and ``lr_schedule``.
        - ``Freezer`` and its like take the names of ``module_.named_parameters()``.
          ``Unfreezer`` needs ``n_trainable_layers`` above 0.
        - ``InputShapeSetter`` and a checkpoint's ``f_pickle`` do not apply.
        - Your own can end training after this epoch, with ``net.stopped_ = True``.
    verbose : int, default=1
        0 is silent, 1 shows a progress bar in a terminal or notebook, and 2 also
        prints a line for each epoch, and for what an update does."""

ATTRIBUTES_DOC = """\
    classes_ : ndarray of shape (n_labels,)
        The classes, sorted, or 0..K-1 for multi-label y.
    label_names_ : ndarray of shape (n_labels,) or None
        The name of each class, where y or ``label_names`` gave them.
    encoder_ : str
        The name or folder of the encoder that the first fit took, or ``"precomputed"``.
    threshold_ : ndarray of shape (n_labels,)
        For multi-label y, each label's threshold. It is 1 for a label with neither a
        positive row nor a readable name.
    temperature_ : float
        What the logits are divided by. For single-label y with 50 validation rows or
        more it is fitted to them, which calibrates the probabilities.
    examples_ : DataFrame
        The phrases and the kept rows: ``label``, ``kind``, ``text``, ``weight``,
        ``update`` (0 for the first fit) and ``index`` (in that call's X).
    history_ : list of dict
        For each epoch of the last training: ``epoch``, ``train_loss``,
        ``learning_rate``, ``dur`` in seconds, and with validation rows ``valid_loss``
        and ``valid_score``. ``update`` says when it ran, and ``trained`` whether on the
        ``"encoder"`` or the ``"head"`` alone. If that head was corrected since, the
        last epoch has ``corrected_in_update``.
    best_epoch_ : int
        The epoch, counted from 1, whose weights were kept.
    module_ : torch.nn.Module
        The encoder and the head.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, where X had them."""

_AUTO = StrOptions({"auto"})
_COUNT = Interval(Integral, 1, None, closed="left")
_RATE = Interval(Real, 0, None, closed="neither")
_PRECISION = StrOptions({"auto", "float32", "bfloat16", "float16"})


@dataclass(kw_only=True, eq=False, repr=False)
class TextParameters(KeepsIterators):
    """The shared part of the classifiers' constructors."""

    # What most users set
    encoder: str | os.PathLike[str] = "auto"
    label_descriptions: Any = None
    label_names: Any = None
    classes: Any = "seen"
    warm_start: bool = False
    keep_rows: str | None = "auto"
    fix_spelling: bool = False
    n_trainable_layers: int | None = None
    random_state: int | np.random.RandomState | None = None

    # Training
    max_epochs: int | str = "auto"
    learning_rate: float | str = "auto"
    head_learning_rate: float | str | None = "auto"
    batch_size: int = 32
    class_weight: str | Mapping[Any, float] | None = None
    adversarial_epsilon: float = 0.0
    weight_decay: float = 0.01
    warmup_fraction: float = 0.1
    lr_schedule: str = "linear"

    # Validation and thresholds
    threshold: Any = "auto"
    early_stopping: bool | str = "auto"
    validation_fraction: float | None = 0.1
    scoring: str | Callable[..., float] | None = None
    n_iter_no_change: int = 3
    tol: float = 1e-4

    # The network
    max_length: int | str = "auto"
    n_layers: int | None = None
    pooling: str = "auto"
    segment_ids: bool = True
    dropout: float = 0.1
    head_init: str = "prototypes"

    # Hardware and files
    device: str | torch.device = "auto"
    precision: str = "auto"
    inference_precision: str = "float32"
    micro_batch_size: int | None = None
    memory: str | os.PathLike[str] | joblib.Memory | None = None
    checkpoint_dir: str | os.PathLike[str] | None = None
    skorch_callbacks: Sequence[Any] | None = None
    verbose: int = 1

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "encoder": [str, os.PathLike],
        "label_descriptions": [Mapping, "array-like", None],
        "label_names": ["array-like", Mapping, None],
        "classes": [StrOptions({"seen", "leaves"}), "array-like"],
        "warm_start": ["boolean"],
        "keep_rows": [StrOptions({"auto", "vectors", "texts"}), None],
        "fix_spelling": ["boolean"],
        "n_trainable_layers": [Interval(Integral, 0, None, closed="left"), None],
        "random_state": ["random_state"],
        "max_epochs": [_COUNT, _AUTO],
        "learning_rate": [_RATE, _AUTO],
        "head_learning_rate": [_RATE, _AUTO, None],
        "batch_size": [_COUNT],
        "class_weight": [StrOptions({"balanced"}), Mapping, None],
        "adversarial_epsilon": [Interval(Real, 0, 1, closed="both")],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "warmup_fraction": [Interval(Real, 0, 1, closed="both")],
        "lr_schedule": [StrOptions({"linear", "cosine", "constant"})],
        "threshold": [
            Interval(Real, 0, 1, closed="both"),
            StrOptions({"auto", "micro"}),
            "array-like",
            Mapping,
        ],
        "early_stopping": ["boolean", _AUTO],
        "validation_fraction": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            _COUNT,
            None,
        ],
        "scoring": [str, callable, None],
        "n_iter_no_change": [_COUNT],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_length": [_COUNT, _AUTO],
        "n_layers": [Interval(Integral, 0, None, closed="left"), None],
        "pooling": [StrOptions({"auto", "mean", "cls", "max", "last"})],
        "segment_ids": ["boolean"],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "head_init": [StrOptions({"prototypes", "random"})],
        "device": [str, torch.device],
        "precision": [_PRECISION],
        "inference_precision": [_PRECISION],
        "micro_batch_size": [_COUNT, None],
        "memory": [str, os.PathLike, joblib.Memory, None],
        "checkpoint_dir": [str, os.PathLike, None],
        "skorch_callbacks": [list, tuple, None],
        "verbose": ["verbose"],
    }

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.encoder, str) and self.encoder == "precomputed"

    @property
    def _is_frozen(self) -> bool:
        return self._precomputed or self.n_trainable_layers == 0

    @property
    def _starts_from_names(self) -> bool:
        return self.head_init == "prototypes" and not self._precomputed

    @property
    def _classes_are_given(self) -> bool:
        return are_given(self.classes)

    def _require_titles(self, labels: LabelSpace, purpose: str) -> None:
        """Refuse a setting that embeds the labels' words, where that cannot be done."""
        if self._precomputed:
            raise ValueError(
                f"{purpose} embeds the labels' names, which encoder='precomputed' "
                "cannot do. Choose another setting, or a text encoder."
            )
        if labels.titles(self.label_descriptions) is None:
            labels.require_names(purpose)

    def _training_device(self) -> torch.device:
        device = resolve_device(str(self.device))
        for precision in (self.precision, self.inference_precision):
            resolve_precision(precision, device)
        return device

    def _runtime(self, device: torch.device, fingerprint: str | None) -> Runtime:
        """Say how the encoder predicts, with any cache that ``fit`` made."""
        precision = self.inference_precision
        if precision == "float16" and device.type == "cpu":  # Its GPU is absent.
            precision = "float32"
        dtype = resolve_precision(precision, device)
        root, cache = self._cache_root(), None
        if root and fingerprint and (root / fingerprint).is_dir():
            cache = root / fingerprint / str(dtype)
        return Runtime(device, dtype, cache)

    def _cache_root(self) -> Path | None:
        """Return a folder that ``Memory.clear`` empties, without creating it."""
        if isinstance(self.memory, joblib.Memory):
            store = self.memory.store_backend
            return store and Path(store.location, "hypclf")
        if self.memory is None:
            return None
        return Path(self.memory, "joblib", "hypclf").expanduser()
