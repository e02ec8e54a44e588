"""A trained head's logits, in terms of labels that have changed since."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import sparse
from scipy.special import logsumexp
from sklearn.preprocessing import normalize

from hypclf._label_model.linear import Linear
from hypclf._label_model.model import LabelModel
from hypclf._label_model.vectors import row_chunks
from hypclf._nn.correction import Correction
from hypclf._nn.heads import Head

from .scaler import read_layer, trained_layer, write_layer

# A new label's logit is set relative to those of this many trained labels, its nearest.
_N_NEIGHBOURS = 5
# The parts of a label that is split are balanced on this many draws of its rows.
_DRAWS_PER_SPLIT = 32


@dataclass(frozen=True, eq=False)
class Terms:
    """What a `Correction` holds, from scaled vectors to calibrated logits."""

    references: np.ndarray  # (n_terms, _N_NEIGHBOURS)
    labels: np.ndarray  # (n_terms,)
    linear: Linear

    @classmethod
    def read(
        cls, head: Head, correction: Correction | None, temperature: float
    ) -> Self:
        """Return a correction's terms. With none, each label stands for itself."""
        if correction is None:
            labels = np.arange(head.settings["n_labels"])
            references = labels[:, None]
            linear = Linear.zeros(len(labels), len(head.center))
        else:
            labels = correction.labels.cpu().numpy()
            references = correction.references.cpu().numpy()
            linear = read_layer(correction.linear, temperature)
        shape = len(labels), _N_NEIGHBOURS
        return cls(np.broadcast_to(references, shape), labels, linear)

    def write_to(self, head: Head, temperature: float) -> None:
        """Make these the head's correction, unless they would change nothing."""
        terms = self[self.labels.argsort(stable=True)]
        references = terms.references
        if terms.refers_to_one.all():
            references = references[:, :1]
        trained = np.arange(head.settings["n_labels"])
        is_same = all(
            np.array_equal(x, trained) for x in (terms.labels, references.ravel())
        )
        if is_same and not (terms.linear.weights.any() or terms.linear.biases.any()):
            head.set_correction(None)
            return
        n_labels = int(terms.labels[-1]) + 1
        correction = Correction(len(head.center), n_labels, *references.shape)
        write_layer(correction.linear, terms.linear, temperature)
        correction.references.copy_(torch.tensor(references))
        correction.labels.copy_(torch.tensor(terms.labels))
        correction.temperature.fill_(temperature)
        head.set_correction(correction.to(head.center.device).eval())

    def __getitem__(self, terms: np.ndarray) -> Self:
        return type(self)(
            self.references[terms], self.labels[terms], self.linear[terms]
        )

    @property
    def refers_to_one(self) -> np.ndarray:
        """Which terms are of a trained label, and not placed among several."""
        return (self.references == self.references[:, :1]).all(axis=1)

    def carried(self, lineage: sparse.csr_array) -> tuple[Self, np.ndarray]:
        """Give each term to all that its label became. Return their old labels too."""
        terms, labels = lineage[self.labels].nonzero()
        return replace(self[terms], labels=labels), self.labels[terms]

    def shared_out(
        self,
        wholes: np.ndarray,
        lineage: sparse.csr_array,
        likelihood: Linear,
        model: LabelModel,
        rng: np.random.Generator,
    ) -> Self:
        """Share the odds of each label that was split, as the label model would.

        The parts' shares add up to 1 on average over the whole's own rows.
        """
        shares = Linear.zeros(*self.linear.weights.shape)
        centred = replace(model.statistics, means=np.zeros_like(model.means[:1]))
        noise = centred.draw(np.zeros(_DRAWS_PER_SPLIT, int), rng)
        for whole in np.flatnonzero(np.diff(lineage.indptr) > 1):
            parts, own = lineage[[whole]].indices, np.flatnonzero(wholes == whole)
            common = likelihood.weights[parts].mean(axis=0)
            drawn = model.means[parts].mean(axis=0) + noise
            logits = (
                drawn @ (likelihood.weights[parts] - common).T
                + likelihood.biases[parts]
            )
            labels = self.labels[own]
            shares.weights[own] = likelihood.weights[labels] - common
            shares.biases[own] = likelihood.biases[labels] - logsumexp(logits, 1).mean()
        return replace(self, linear=self.linear + shares)

    def with_new_labels(self, likelihood: Linear, model: LabelModel) -> Self:
        """Give each label that has no term one, which differs from its neighbours'.

        It differs as in the label model. Training moves all logits in ways of its own,
        which cancel between neighbours.
        """
        new = np.setdiff1d(np.arange(len(likelihood.biases)), self.labels)
        if not len(new):
            return self
        neighbours = self._neighbours(new, model)
        cells = np.arange(len(new)).repeat(_N_NEIGHBOURS), neighbours.ravel()
        mean_of = sparse.csr_array(
            (np.full(neighbours.size, 1 / _N_NEIGHBOURS), cells),
            shape=(len(new), len(self.labels)),
        )
        linear = likelihood[new] + self.linear.combined(mean_of)
        linear += likelihood[self.labels].combined(-mean_of)
        return type(self)(
            np.vstack([self.references, self.references[neighbours, 0]]),
            np.append(self.labels, new),
            self.linear.concatenate(linear),
        )

    def _neighbours(self, labels: np.ndarray, model: LabelModel) -> np.ndarray:
        """Return the terms that are nearest each label, of those that rows trained."""
        is_trained = self.refers_to_one & (model.statistics.counts[self.labels] > 0)
        candidates = np.flatnonzero(is_trained | ~is_trained.any())
        n_nearest = min(_N_NEIGHBOURS, len(candidates))
        directions, nearest = normalize(model.means), []
        of_candidates = directions[self.labels[candidates]]
        for part in row_chunks(len(labels), len(candidates)):
            cosines = directions[labels[part]] @ of_candidates.T
            order = np.argpartition(-cosines, n_nearest - 1)
            nearest.append(order[:, :n_nearest].copy())  # A view would keep it all.
        return candidates[np.vstack(nearest)[:, np.arange(_N_NEIGHBOURS) % n_nearest]]


def label_directions(head: Head) -> np.ndarray:
    """Return, for each of a head's labels, the way in which its logit rises fastest."""
    terms = Terms.read(head, head.correction, 1)
    trained = trained_layer(head, 1).weights
    weights = terms.linear.weights + sum(
        trained[x] / _N_NEIGHBOURS for x in terms.references.T
    )
    weights = weights[np.unique(terms.labels, return_index=True)[1]]
    return weights - weights.mean(axis=0)
