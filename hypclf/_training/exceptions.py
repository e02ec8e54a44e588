"""Make each correction hold for its own text, and for texts that are nearly the same.

A linear layer cannot always do that. To give a hundred mistakes among three classes
their labels, it has to move the boundaries for every other text too.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import euclidean_distances

from hypclf._label_model.vectors import Vectors
from hypclf._model.model import Model
from hypclf._nn.exceptions import KEY_WIDTH, Exceptions
from hypclf._nn.heads import Head
from hypclf._targets.targets import Targets

from .rehearsal import N_DRAWS, Memory

# A head keeps this many, the newest. An update that would need more gets none: its rows
# are a training set, and no list of corrections.
MAX_EXCEPTIONS = 2048
# The logit of a label that a corrected row has, and of one that it lacks.
_LEVELS = (4.0, -10.0)
# An exception reaches this share of the squared distance to the nearest draw, or to the
# nearest new row that disagrees with it.
_REACH = 0.25
# Two keys are one text's if their squared distance is this share of their squared size.
_SAME = 1e-4


@dataclass(frozen=True, eq=False)
class ExceptionTable:
    """A head's exceptions, a row each, with keys of vectors in the head's frame."""

    keys: np.ndarray
    squared_radii: np.ndarray
    labels: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, head: Head) -> Self:
        """Read a head's exceptions, of which it may have none."""
        layer = head.exceptions or Exceptions(1, 0, compete=True)
        return cls(*(getattr(layer, f.name).cpu().numpy() for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def followed_by(self, other: Self) -> Self:
        """Return these exceptions, and then the other's."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def carried(self, lineage: sparse.csr_array) -> Self:
        """Give each exception to all that its label has become."""
        rows, labels = lineage[self.labels].nonzero()
        return replace(self[rows], labels=labels)


def wrong_cells(memory: Memory, vectors: Vectors, targets: Targets) -> sparse.csr_array:
    """Mark, for rows with exact labels, each label that the head gets wrong."""
    rule = memory.model.rule
    parts = [sparse.csr_array((0, len(rule.labels)), dtype=bool)]
    for part in memory.chunks(len(vectors)):
        logits = memory.logits(vectors[part].to_array())
        wanted = targets[part].wanted_proba(logits)
        if memory.competition is not None:
            logits = memory.competition.logits(logits)
        parts.append(sparse.csr_array(rule.misses(rule.temperature * logits, wanted)))
    return sparse.vstack(parts, format="csr")


def keep_corrections(
    memory: Memory,
    old_head: Head,
    lineage: sparse.csr_array,
    vectors: Vectors,
    targets: Targets,
    was_wrong: sparse.csr_array,
) -> None:
    """Give the head the earlier exceptions, and one for each correction that needs it.

    ``vectors`` and ``targets`` are the new rows with exact labels, and ``was_wrong``
    is from `wrong_cells`, before the update.
    """
    projection = _projection(old_head, memory.rng)
    keys = vectors.dot(projection.T)
    table = ExceptionTable.of(old_head).carried(lineage)
    if len(table) and len(
        keys
    ):  # A text that is labelled again needs its old one no more.
        is_same = _same_texts(table.keys, keys)
        table = table[np.flatnonzero(~is_same.any(axis=1))]

    # What the linear layer has put right, a later update might undo.
    rows, labels = (was_wrong + wrong_cells(memory, vectors, targets)).nonzero()
    if 0 < len(rows) <= MAX_EXCEPTIONS:
        levels = np.where(targets.memberships[rows, labels], *_LEVELS).astype(
            np.float32
        )
        squared_radii = _REACH * np.minimum(
            _to_nearest_draw(memory, projection, keys[rows], labels),
            _to_nearest_dissent(keys, rows, labels, targets),
        )
        new = ExceptionTable(keys[rows], squared_radii, labels, levels)
        # Where one text has two labels, neither is a correction. A repeat needs one.
        is_clear = squared_radii > _SAME * np.square(new.keys).sum(axis=1)
        is_repeat = np.tril(
            _same_texts(new.keys, new.keys) & (labels == labels[:, None]), -1
        )
        table = table.followed_by(new[is_clear & ~is_repeat.any(axis=1)])
    if len(table):
        _give(memory.model, projection, table[-MAX_EXCEPTIONS:])


def _projection(head: Head, rng: np.random.Generator) -> np.ndarray:
    """Return the matrix from vectors in the head's frame to keys."""
    width = len(head.center)
    if head.exceptions is not None:
        return head.exceptions.projection.cpu().numpy() * np.float32(math.sqrt(width))
    return rng.standard_normal((width, KEY_WIDTH), np.float32) / np.float32(
        KEY_WIDTH**0.5
    )


def _give(model: Model, projection: np.ndarray, table: ExceptionTable) -> None:
    head = model.network.head
    width = len(head.center)
    values = {"projection": projection / math.sqrt(width), **vars(table)}
    layer = Exceptions(width, len(table), compete=not model.labels.multilabel)
    layer.load_state_dict({name: torch.tensor(x) for name, x in values.items()})
    head.set_exceptions(layer.to(head.center.device))


def _same_texts(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = euclidean_distances(keys, others, squared=True)
    return squares <= _SAME * np.square(keys).sum(axis=1, keepdims=True)


def _to_nearest_draw(
    memory: Memory, projection: np.ndarray, keys: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    groups, _ = memory.sources(np.unique(labels))
    groups = memory.rng.choice(groups, N_DRAWS // 4)
    drawn = np.vstack([vectors @ projection for vectors in memory.draws(groups)])
    return euclidean_distances(keys, drawn, squared=True).min(axis=1)


def _to_nearest_dissent(
    keys: np.ndarray, rows: np.ndarray, labels: np.ndarray, targets: Targets
) -> np.ndarray:
    """Give each row's squared distance to the nearest that differs on its label."""
    members = targets.memberships.tocsc()
    nearest = np.empty(len(rows))
    for index, (row, label) in enumerate(zip(rows, labels, strict=True)):
        has_label = members[:, [label]].toarray()[:, 0]
        gaps = keys[has_label != has_label[row]] - keys[row]
        nearest[index] = np.square(gaps).sum(axis=1).min(initial=np.inf)
    return nearest
