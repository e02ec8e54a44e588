"""What updates add to a trained head: its present labels, and a linear correction."""

import torch
from torch import Tensor, nn

# Keeps the log finite for a label whose odds underflow.
_LEAST_ODDS = 1e-37


class Correction(nn.Module):
    """Turn the scores of the labels that a head was trained on into today's.

    A *term* is the mean of some of those scores, plus a linear function of the
    features. Most labels have one term, which refers to their own score. A new label's
    refers to its neighbours' scores. A merged label has a term for each of its parts,
    since their texts need not lie near each other, and their odds add up.
    """

    references: Tensor  # (n_terms, n_references)
    labels: Tensor  # (n_terms,), ascending
    temperature: Tensor  # under which the odds add up

    def __init__(
        self, n_features: int, n_labels: int, n_terms: int, n_references: int
    ) -> None:
        super().__init__()
        self.settings = {
            "n_features": n_features,
            "n_labels": n_labels,
            "n_terms": n_terms,
            "n_references": n_references,
        }
        self.n_labels = n_labels
        self.linear = nn.Linear(n_features, n_terms)
        references = torch.zeros(n_terms, n_references, dtype=torch.int64)
        self.register_buffer("references", references)
        self.register_buffer("labels", torch.zeros(n_terms, dtype=torch.int64))
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, features: Tensor, scores: Tensor) -> Tensor:
        """Return (n_texts, n_labels), given scaled features."""
        terms = self.linear(features)
        for column in self.references.unbind(dim=1):
            terms = terms + scores.index_select(1, column) / self.references.shape[1]
        if len(self.labels) == self.n_labels:
            return terms
        top = terms.amax(dim=1, keepdim=True)
        odds = ((terms - top) / self.temperature).exp()
        sums = torch.zeros_like(odds[:, : self.n_labels]).scatter_add(
            1, self.labels.expand_as(odds), odds
        )
        return top + self.temperature * sums.clamp(min=_LEAST_ODDS).log()
