"""Bring a classifier's fitted fields from format 3 up to format 4.

Such a model kept no rows, so its head is the baseline of any update. Its phrases are
taken from its parameters. Nothing votes, so it answers as it did.
"""

from typing import Any

import numpy as np
from scipy import sparse

from hypclf._model.decision import NO_PAIRS
from hypclf._model.phrases import Phrases
from hypclf._targets.space import LabelSpace

from .example_fields import matrix_fields, phrase_fields
from .format import Fields
from .schema import build_label_space

# The rows of each label that a model is taken to have had, if it has no record of them.
_USUAL_SUPPORT = 10


def upgrade(classifier: Any, fields: Fields) -> Fields:
    """Complete the fields, given the classifier with its parameters already set."""
    fields["labels"].update(retired={}, crosswalk_fingerprint=None)
    labels = build_label_space(fields["labels"], fields["hierarchy"])
    phrases = _phrases(classifier, labels)
    return Fields(
        fields,
        rule=_rule(classifier, fields),
        head_predicts_groups=fields["head"]["settings"].pop("trains_groups", False),
        phrases=phrase_fields(phrases),
        ancestor_phrases=phrase_fields(Phrases.of([])),
        lists_phrases=False,
        rows=None,
        rows_vote=False,
        blend=None,
        baseline=_baseline(classifier, fields, phrases.fingerprints(labels.keys)),
        remapping=None,
        seed=None,
        n_updates=0,
        encoder_name=_encoder_name(classifier, fields),
        words=None,
    )


def _encoder_name(classifier: Any, fields: Fields) -> str | None:
    if fields["encoder"] is None:
        return "precomputed"
    # A cascade's copy has the default parameter, whatever encoder it was cut from.
    is_copy = classifier.n_layers is not None and not fields["history"]
    return None if is_copy and fields["statistics"] is None else str(classifier.encoder)


def _phrases(classifier: Any, labels: LabelSpace) -> Phrases:
    try:
        return Phrases.of(labels.phrases(classifier.label_descriptions))
    except (TypeError, ValueError):  # The parameter was changed after the fit.
        return Phrases.of(labels.phrases(None))


def _rule(classifier: Any, fields: Fields) -> Fields:
    rule = Fields(
        labels=fields["labels"],
        temperature=fields["temperature"],
        keeps_temperature=False,
        tags=None,
    )
    if fields["thresholds"] is None:
        return rule
    n_labels, setting = len(fields["labels"]["classes"]), classifier.threshold
    thresholds = np.full(n_labels, fields["thresholds"], np.float64)
    has_rows = _support(fields) > 0
    rule["tags"] = Fields(
        thresholds=thresholds,
        tuned_for=setting if isinstance(setting, str) else None,
        fitted=thresholds.copy(),
        is_kept=(thresholds == 1) & has_rows,  # Only a user rules out such a label.
        implied=NO_PAIRS if fields["implied"] is None else fields["implied"],
        at_least_one=fields["at_least_one"],
    )
    return rule


def _baseline(classifier: Any, fields: Fields, phrases: np.ndarray) -> Fields | None:
    statistics, support = fields["statistics"], _support(fields)
    if statistics is not None and not statistics["counts"].any():
        return None  # It is from names alone.
    n_rows = int(support.sum())
    is_fine_tuned = bool(fields["encoder"] and fields["history"])
    is_fine_tuned &= classifier.n_trainable_layers != 0
    return Fields(
        lineage=matrix_fields(sparse.eye_array(len(support), dtype=bool)),
        # The labels that had no rows were placed in the head itself.
        is_trained=np.ones(len(support), dtype=bool),
        counts=support.astype(np.float64),
        n_rows=n_rows,
        mean_weight=1.0,
        statistics=statistics,
        phrases=phrases,
        n_fine_tuned=max(n_rows, 1) if is_fine_tuned else 0,
        correction=None,
    )


def _support(fields: Fields) -> np.ndarray:
    if fields["support"] is None:
        return np.full(len(fields["labels"]["classes"]), _USUAL_SUPPORT)
    return fields["support"]
