"""A model's phrases and kept rows: as voters, as known texts, and as a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hypclf._label_model.vectors import Matrix
from hypclf._nn.encoder import Encoder
from hypclf._targets.revise import relabel
from hypclf._targets.space import LabelSpace
from hypclf._targets.targets import ClassSetTargets, MultiLabelTargets, Targets
from hypclf.serving import ExampleIndex, KnownTexts, Sets, Text, text_digests

from .model import Model
from .phrases import Phrases
from .rows import Rows, feature_digests

# Precomputed features are folded to this width before they are compared.
_MAX_WIDTH = 2048


def digests_of(inputs: list[Text] | Matrix, encoder: Encoder | None) -> np.ndarray:
    """Return the digest of each text, or of each row of features."""
    if encoder is None:
        return feature_digests(inputs)
    return text_digests(inputs, ignores_case=encoder.tokenizer.ignores_case)


def narrowed(vectors: Matrix) -> np.ndarray:
    """Return dense vectors with about the same cosines, by feature hashing if wide."""
    width = vectors.shape[1]
    if width > _MAX_WIDTH:
        columns = np.arange(width)
        signs = np.float32(1) - 2 * (np.bitwise_count(columns * 2654435761) % 2)
        vectors = vectors @ sparse.csr_array((signs, (columns, columns % _MAX_WIDTH)))
    return vectors if isinstance(vectors, np.ndarray) else vectors.toarray()


def successors(lineage: sparse.csr_array) -> np.ndarray:
    """Return the one label that each became, or -1 if it was split or dropped."""
    is_whole = np.diff(lineage.indptr) == 1
    return np.where(is_whole, lineage.argmax(axis=1), -1).astype(np.int32)


def relabelled(rows: Rows, old: LabelSpace, lineage: sparse.csr_array) -> Rows:
    """Return the rows in terms of what the old labels became."""
    targets, is_left = relabel(rows.targets, old, lineage, rows.is_list)
    # An earlier answer of -1 takes the last entry.
    earlier = np.append(successors(lineage), np.int32(-1))[rows.earlier_classes]
    rows = replace(rows, targets=targets, earlier_classes=earlier)
    return rows[np.flatnonzero(is_left)]


def present_rows(model: Model) -> Rows | None:
    """Return the kept rows, by the model's present labels."""
    if model.rows is None or model.remapping is None:
        return model.rows
    return relabelled(model.rows, model.fitted_labels, model.lineage)


def index_examples(phrases: Phrases, rows: Rows | None) -> ExampleIndex:
    """Gather the phrases that have vectors, and the rows that have labels."""
    n_phrases = 0 if phrases.vectors is None else len(phrases)
    ones = np.ones(n_phrases, np.float32)
    cells = ones, (np.arange(n_phrases), phrases.labels[:n_phrases])
    labels = sparse.csr_array(cells, shape=(n_phrases, phrases.n_labels))
    vectors = [] if phrases.vectors is None else [phrases.vectors]
    texts: list[Any] = phrases.texts[:n_phrases]
    weights, indices = ones, np.zeros(n_phrases, np.int64)
    is_exact = np.ones(n_phrases, dtype=bool)
    if rows is not None:
        rows = rows.distinct()
        sets = rows.targets.possible_labels
        says_something = (sets.sum(axis=1) > 0) | rows.targets.has_no_label
        kept = np.flatnonzero(says_something & rows.has_vector)
        rows, labels = rows[kept], sparse.vstack([labels, sets[kept]], "csr")
        vectors.append(narrowed(rows.vectors[rows.slots]))
        is_exact = np.append(is_exact, rows.targets.is_exact)
        texts += rows.texts.tolist()
        if len(rows):  # A usual row weighs as much as a phrase.
            own = rows.weights / np.median(rows.weights)
            # A vote for some tags counts against all others, even those not judged.
            weights = np.append(weights, np.where(rows.targets.has_gaps, 0, own))
        indices = np.append(indices, rows.indices)
    return ExampleIndex(
        vectors=np.concatenate(vectors) if vectors else np.empty((0, 1), np.float16),
        labels=Sets(labels.indptr, labels.indices),
        is_exact=is_exact,
        weights=weights,
        texts=texts,
        indices=indices,
        n_phrases=n_phrases,
        n_labels=phrases.n_labels,
    )


def known_texts(model: Model, rows: Rows | None) -> KnownTexts | None:
    """Return the labels of these distinct rows, and of the phrases if they vote."""
    n_labels = len(model.labels)
    # The first sets are the single labels, then none of them, and then all.
    sets = [sparse.eye_array(n_labels + 1, n_labels), np.ones((1, n_labels))]
    tables = []
    if rows is not None:
        tables.append(_known_rows(rows, sets))
    if model.blend is not None and model.phrases.vectors is not None:
        tables.append(_known_phrases(model).assign(unjudged=n_labels + 1))
    tables = [table for table in tables if len(table)]
    if not tables:
        return None
    # A row comes before a phrase with its text.
    table = pd.concat(tables).drop_duplicates("digest").sort_values("digest")
    joined = sparse.vstack(list(map(sparse.csr_array, sets)), "csr")
    return KnownTexts(
        table["digest"].to_numpy(),
        Sets(joined.indptr, joined.indices),
        table["labels"].to_numpy(),
        table["unjudged"].to_numpy(),
    )


def _known_rows(rows: Rows, sets: list[Any]) -> pd.DataFrame:
    """Add the rows' sets of labels to ``sets``, and list each row's positions there."""
    targets = rows.targets
    n_sets = sum(part.shape[0] for part in sets)
    if isinstance(targets, MultiLabelTargets):
        sets += [targets.flags, targets.patterns]
        labels = n_sets + np.arange(len(rows))
        unjudged = n_sets + len(rows) + targets.pattern_of_row
    else:
        assert isinstance(targets, ClassSetTargets)
        sets.append(targets.sets)
        shift = n_sets - targets.n_labels
        labels = targets.codes + shift * (targets.codes >= targets.n_labels)
        unjudged = np.full(len(rows), targets.n_labels)
    return pd.DataFrame(
        {"digest": rows.digests, "labels": labels, "unjudged": unjudged}
    )


def _known_phrases(model: Model) -> pd.DataFrame:
    """List the phrases that just one label has, and that no row has overruled."""
    phrases = model.phrases
    places, labels = model.lineage[phrases.labels].nonzero()
    digests = digests_of(phrases.texts, model.network.encoder)
    table = pd.DataFrame({"digest": digests[places], "labels": labels})
    table = table[~phrases.is_overruled[places]].drop_duplicates()
    return table.drop_duplicates("digest", keep=False)


def examples_table(model: Model) -> pd.DataFrame:
    """Return the table that users see as ``examples_``."""
    phrases, labels = model.phrases, model.labels
    places, owners = model.lineage[phrases.labels].nonzero()
    names = _label_values(labels)[owners].tolist()
    table = pd.DataFrame(
        {
            "label": _objects(
                [[name] for name in names] if labels.multilabel else names
            ),
            "kind": "phrase",
            "text": _objects([phrases.texts[place] for place in places]),
            "weight": 1.0,
        }
    )
    table[["update", "index"]] = pd.NA
    if rows := present_rows(model):
        of_rows = pd.DataFrame(
            {
                "label": _objects(_row_labels(rows.targets, labels)),
                "kind": "row",
                "text": _objects(rows.texts.tolist()),
                "weight": rows.weights.astype(float),
                "update": rows.updates.astype(object),
                "index": rows.indices.astype(object),
            }
        ).sort_values(["update", "index"], kind="stable")
        table = (
            pd.concat([table, of_rows], ignore_index=True) if len(table) else of_rows
        )
    return table.reset_index(drop=True).astype({"update": "Int64", "index": "Int64"})


def _objects(values: list[Any]) -> pd.Series:
    return pd.Series(values, dtype=object)


def _label_values(labels: LabelSpace) -> np.ndarray:
    """Return each label as y writes it."""
    if labels.multilabel and labels.names is not None:
        return np.array(labels.names, object)
    return labels.classes.astype(object)


def _row_labels(targets: Targets, labels: LabelSpace) -> list[Any]:
    values = _label_values(labels)
    if isinstance(targets, MultiLabelTargets):
        flags = targets.flags.sorted_indices()
        return [
            own.tolist() for own in np.split(values[flags.indices], flags.indptr[1:-1])
        ]
    sets = targets.as_sets()  # type: ignore[attr-defined]
    # A row with no label has the code -1, and so takes the last entry.
    return np.concatenate([values, sets.set_labels, [None]])[sets.codes].tolist()
