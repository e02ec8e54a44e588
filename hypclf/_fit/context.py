"""All that the steps of one fit share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from hypclf._inputs.texts import Columns
from hypclf._label_model.posterior import Prior
from hypclf._model.model import Model
from hypclf._model.phrases import Phrases
from hypclf._model.prediction import (
    Runtime,
    count_losses,
    encode_texts,
    warn_of_losses,
)
from hypclf._nn.encoder import Encoder
from hypclf._parameters import TextParameters
from hypclf._targets.space import LabelSpace
from hypclf._training.callbacks import progress_bar
from hypclf.serving import Text

from .arguments import Call, Keep
from .method import Ancestors, Method


class Mode(Enum):
    """What a fit does. It is decided once, from the table of rows."""

    REMAP = "Renaming, merging or dropping labels"
    TRAIN_HEAD = "Fitting a new head"
    FINE_TUNE = "Training the encoder and a new head"
    CORRECT = "Correcting the trained head"


@dataclass(frozen=True, eq=False)
class FitContext:
    """One fit's settings, labels and encoder."""

    params: TextParameters
    call: Call
    method: Method
    mode: Mode
    earlier: Model | None  # the model of a warm start
    encoder: Encoder | None
    runtime: Runtime
    seed: int
    phrases: Phrases
    ancestors: Ancestors
    # The weight that ``class_weight`` gives each class, or each label's positive cases.
    class_weights: np.ndarray
    checkpoint_stem: Path | None
    X_y: tuple[Any, Any]  # as they were given, for scikit-learn's callbacks

    @property
    def labels(self) -> LabelSpace:
        """The labels that the model is to have."""
        return self.call.labels

    @property
    def columns(self) -> Columns:
        """The layout of X."""
        return self.call.columns

    @property
    def width(self) -> int:
        """The length of a row's vector."""
        return self.columns.count if self.encoder is None else self.encoder.width

    @property
    def n_updates(self) -> int:
        """The number of this call, from 0 for a first fit."""
        return 0 if self.earlier is None else self.earlier.n_updates + 1

    @property
    def positive_weights(self) -> np.ndarray:
        """The weight of each tag's positive cases. A class's is in its rows'."""
        is_used = self.labels.multilabel
        return np.where(is_used, self.class_weights, 1).astype(np.float32)

    @property
    def kept_head(self) -> Model | None:
        """The earlier model if its head stays, so that its relations had best too."""
        return self.earlier if self.mode in (Mode.REMAP, Mode.CORRECT) else None

    @property
    def needs_row_vectors(self) -> bool:
        """Whether the rows are kept, or help to fit the vote of the phrases."""
        return self.call.keep is not Keep.NOTHING or self.call.lists_phrases

    @property
    def sources(self) -> np.ndarray:
        """For each label, the first earlier one that it comes from, or -1."""
        earlier, labels = self.call.lineage.nonzero()
        sources = np.full(len(self.labels), -1)
        sources[labels[::-1]] = earlier[::-1]
        return sources

    def encode(self, texts: Sequence[Text], *, are_rows: bool = False) -> np.ndarray:
        """Return the texts' vectors. Of rows, it warns if some are not read whole."""
        assert self.encoder is not None
        with progress_bar(self.params.verbose, desc="encoding", total=1) as bar:
            vectors, tokens = encode_texts(
                self.encoder, texts, self.runtime, bar.update
            )
        if are_rows:
            warn_of_losses(count_losses(tokens), self.encoder)
        return vectors

    def title_vectors(self) -> np.ndarray:
        """Encode each label's title or name, even if that is only a code."""
        return self.encode(self.labels.titles(self.params.label_descriptions) or [])

    def with_encoded_phrases(self) -> Self:
        """Encode the phrases, but for those that this very encoder has read before."""
        if self.encoder is None:
            return self
        known: list[Phrases | None] = [None, None]
        if self.earlier is not None and self.earlier.network.encoder is self.encoder:
            known = [self.earlier.phrases, self.earlier.ancestor_phrases]
        phrases = self.phrases.encoded(self.encode, known[0])
        above = self.ancestors.phrases.encoded(self.encode, known[1])
        return replace(
            self, phrases=phrases, ancestors=self.ancestors._replace(phrases=above)
        )

    def prior(self) -> Prior:
        """Return what the phrases and the hierarchy say of the labels."""
        return Prior.build(
            self.ancestors.members,
            self.width,
            self.phrases.label_vectors(),
            self.ancestors.phrases.label_vectors(),
        )


def no_ancestors(n_labels: int) -> Ancestors:
    """Return the ancestors of labels that share nothing."""
    return Ancestors(sparse.csr_array((n_labels, 0)), Phrases.of([]))
