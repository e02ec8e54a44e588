"""All that a fitted classifier is."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hypclf._inputs.label_names import readable
from hypclf._inputs.texts import Columns
from hypclf._nn.network import Network
from hypclf._targets.space import LabelSpace
from hypclf.serving import Blend

from .baseline import Baseline
from .decision import DecisionRule
from .phrases import Phrases
from .relations import Relations
from .rows import Rows


class Remapping(NamedTuple):
    """Labels that were renamed, merged or dropped, with no rows since.

    Until the next refit, the model answers for its fitted labels, and then remaps.
    """

    fitted_rule: DecisionRule
    lineage: sparse.csr_array  # (n_fitted_labels, n_labels)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted classifier.

    Attributes
    ----------
    columns : Columns
        The layout of the X that it takes.
    network : Network
        The tokenizer, the encoder and the head.
    rule : DecisionRule
        The labels, and how logits become answers.
    relations : Relations
        How the labels are related.
    phrases, ancestor_phrases : Phrases
        What the codebook says of the labels, and of the nodes above them.
    lists_phrases : bool
        Whether the user listed phrases, which then vote beside any rows.
    rows : Rows or None
        The rows that it has kept.
    rows_vote : bool
        Whether those rows vote, and are exported.
    blend : Blend or None
        How much the nearest examples' vote counts, if they do vote.
    baseline : Baseline or None
        What a refit goes on from. With None it starts afresh.
    remapping : Remapping or None
        If there is one, only the rule and the relations are by the present labels.
    seed : int or None
        That of the first fit, which every refit uses too.
    n_updates : int
        The number of calls of ``fit`` and ``forget`` since the first fit.
    encoder_name : str or None
        What its encoder was loaded by, or ``"precomputed"``.
    words : dict of str to int, or None
        With ``fix_spelling``, how many of its rows have each word.
    fingerprint : str or None
        The name under which a frozen encoder's vectors are cached.
    history : list of dict
        A row for each epoch. The last says which update has since corrected the head.
    best_epoch : int
        The epoch that the weights are from.
    """

    columns: Columns
    network: Network
    rule: DecisionRule
    relations: Relations
    phrases: Phrases
    ancestor_phrases: Phrases = field(default_factory=lambda: Phrases.of([]))
    lists_phrases: bool = False
    rows: Rows | None = None
    rows_vote: bool = False
    blend: Blend | None = None
    baseline: Baseline | None = None
    remapping: Remapping | None = None
    seed: int | None = None
    n_updates: int = 0
    encoder_name: str | None = None
    words: dict[str, int] | None = None
    fingerprint: str | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    # What is derived from the fields above when it is first needed.
    derived: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def labels(self) -> LabelSpace:
        """The classes and their names."""
        return self.rule.labels

    @property
    def fitted_labels(self) -> LabelSpace:
        """The labels of the head and the examples, before any remapping."""
        return self.remapping.fitted_rule.labels if self.remapping else self.labels

    @property
    def lineage(self) -> sparse.csr_array:
        """(n_fitted_labels, n_labels): what each fitted label now is."""
        if self.remapping is not None:
            return self.remapping.lineage
        return sparse.eye_array(len(self.labels), dtype=bool, format="csr")

    @property
    def label_counts(self) -> np.ndarray:
        """How many rows each label has had, whether or not they were kept."""
        counts = np.zeros(len(self.fitted_labels))
        if self.baseline is not None:
            counts += self.baseline.label_counts
        if self.rows is not None:
            counts += self.rows.targets.memberships.sum(axis=0)
        return counts @ self.lineage

    @property
    def n_labelled_rows(self) -> int:
        """How many labelled rows it has had, whether or not they were kept."""
        n_kept = (
            np.sum(self.rows.has_weight & self.rows.targets.is_labelled)
            if self.rows
            else 0
        )
        return int(n_kept) + (self.baseline.n_rows if self.baseline else 0)

    @cached_property
    def titles(self) -> list[str | None]:
        """Each label's first phrase.

        After a crosswalk, a new name has the title of a part that was described. A part
        whose only phrase was its old name has no title to hand on.
        """
        fitted = [own[0] if own else None for own in self.phrases.by_label()]
        if self.remapping is None:
            return fitted
        old_keys, keys = self.fitted_labels.keys, self.labels.keys
        titles = [own[0] if own else None for own in self.labels.phrases(None)]
        pairs = list(zip(*self.lineage.nonzero(), strict=True))
        for part, label in reversed(pairs):
            if fitted[part] not in (None, readable(old_keys[part])):
                titles[label] = fitted[part]
        for part, label in pairs:
            if old_keys[part] == keys[label]:
                titles[label] = fitted[part]
        return titles

    @property
    def is_fine_tuned(self) -> bool:
        """Whether its encoder has been trained."""
        return self.baseline is not None and self.baseline.n_fine_tuned > 0

    @property
    def fitted_fingerprints(self) -> np.ndarray:
        """A hash of each phrase with its label."""
        return self.phrases.fingerprints(self.fitted_labels.keys)

    @property
    def takes_any_columns(self) -> bool:
        """Whether it is from names alone, and has been shown no table's columns."""
        has_had_rows = bool(self.rows) or self.baseline is not None
        return not has_had_rows and self.columns.names is None

    @cached_property
    def fit_fingerprint(self) -> int:
        """A checksum that changes whenever the probabilities may have."""
        rule = self.rule
        checksum = zlib.crc32(
            repr((rule.temperature, rule.labels.display_names)).encode()
        )
        for weight in self.network.head.state_dict().values():
            checksum = zlib.crc32(weight.cpu().numpy().tobytes(), checksum)
        if self.n_updates or self.blend or self.rows:  # Formats 1 to 3 have none.
            checksum = zlib.crc32(repr((self.n_updates, self.blend)).encode(), checksum)
        if self.rows:
            checksum = zlib.crc32(self.rows.digests.tobytes(), checksum)
        if self.words is not None:
            checksum = zlib.crc32(repr(self.words).encode(), checksum)
        return checksum
