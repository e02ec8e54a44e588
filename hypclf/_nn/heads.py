"""The layers that turn a text's vector into scores for the labels."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from . import ball
from .correction import Correction
from .format3 import Merges, StoredCorrections

Outputs = dict[str, Tensor]

# The widths of the Grouped BERT paper's head.
SHARED_UNITS, GROUP_UNITS, LABEL_UNITS = 512, 64, 32
# In float32, expmap0 loses its radial gradient beyond about this norm.
_MAX_TANGENT_NORM = 3.0
# Below any real score, and yet finite, for sums and for JSON.
_LEAST_FAMILIAR = -1e9


class Head(nn.Module):
    """A linear layer, which the other heads extend.

    ``scaling`` is ``"rows"`` to centre the features and give each row a root mean
    square of 1, ``"overall"`` to centre them and divide by one number, or ``"none"``.
    One learning rate then suits any encoder and any precomputed features.

    With ``competes``, a multi-label head lowers each logit by a share of the
    log-sum-exp of all.

    With ``rejects_zeros``, a row of zeros is as unfamiliar as can be. A vectorizer
    gives one for a text with no known word, and it lies near the centre of all others.
    """

    center: Tensor
    spread: Tensor

    def __init__(
        self,
        n_features: int,
        n_labels: int,
        dropout: float,
        scaling: str,
        rejects_zeros: bool = False,
        competes: bool = False,
        correction: dict[str, Any] | None = None,
        merges: dict[str, Any] | None = None,
        exceptions: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        super().__init__()
        self.settings = dict(
            n_features=n_features,
            n_labels=n_labels,
            dropout=dropout,
            scaling=scaling,
            rejects_zeros=rejects_zeros,
            competes=competes,
            merges=merges,
            **more,
        )
        self.scaling, self.rejects_zeros = scaling, rejects_zeros
        self.register_buffer("center", torch.zeros(n_features))
        self.register_buffer("spread", torch.ones(()))
        self.dropout = nn.Dropout(dropout)
        self.linear: nn.Linear | None = nn.Linear(n_features, n_labels)
        # Its strength and its offset.
        self.competition = nn.Parameter(torch.zeros(2)) if competes else None
        self.merges = Merges(n_features, **merges) if merges else None
        self.set_correction(Correction(**correction) if correction else None)
        self.set_stored_corrections(
            StoredCorrections(n_features, **exceptions) if exceptions else None
        )

    @property
    def n_labels(self) -> int:
        """The number of logits, which updates may have changed since the training."""
        return (self.correction or self).settings["n_labels"]

    def set_correction(self, correction: Correction | None) -> None:
        """Replace what updates have added."""
        self.correction = correction
        self.settings["correction"] = correction and correction.settings

    def set_stored_corrections(self, corrections: StoredCorrections | None) -> None:
        """Replace the corrections of single texts that a file of format 3 had."""
        self.exceptions = corrections  # The file's name for them.
        self.settings["exceptions"] = corrections and corrections.settings

    def clear_linear_layer(self) -> None:
        """Set the linear layer's weights to zero."""
        if self.linear is not None:
            nn.init.zeros_(self.linear.weight)
            nn.init.zeros_(self.linear.bias)

    def start_at_priors(self, log_priors: Tensor) -> None:
        """Start any further outputs at what the labels' prior logits imply."""

    def forward(self, features: Tensor) -> Outputs:
        """Return ``"logits"``, (n_texts, n_labels), with whatever the loss needs."""
        features = self.scale(features)
        outputs = self.score_labels(self.dropout(features))
        if self.exceptions is not None:
            outputs["logits"] = self.exceptions(features, outputs["logits"])
        return outputs

    def score_labels(self, features: Tensor) -> Outputs:
        """Add to `score` the present labels' ``"scores"``, and make logits of those."""
        outputs = self.score(features)
        scores = trained = outputs["logits"]
        if self.merges is not None:
            scores = trained = self.merges(features, trained)
        if self.correction is not None:
            scores = self.correction(features, trained)
        outputs["logits"] = outputs["scores"] = scores
        if self.competition is not None:
            # The trained labels compete, so that one that comes or goes moves no other.
            strength, offset = self.competition
            outputs["logits"] = scores - strength * trained.logsumexp(1, True) + offset
        return outputs

    def scale(self, features: Tensor) -> Tensor:
        """Return the features as the layers see them."""
        features = (features - self.center) / self.spread
        if self.scaling == "rows":
            return nn.functional.normalize(features) * math.sqrt(len(self.center))
        return features

    def familiarity(self, features: Tensor, logits: Tensor) -> Tensor:
        """Return a score that is higher for features more like those of training.

        It is the logsumexp of the logits, before any competition.
        Precomputed features can be large, and their logits with them, so their squared
        length is taken off. That makes it the log density of a Gaussian around each
        label's direction.
        """
        scores = logits.logsumexp(dim=1)
        if self.rejects_zeros:
            scores = scores.where(features.any(dim=1), _LEAST_FAMILIAR)
        if self.scaling != "overall" or self.linear is None:
            return scores
        width = len(self.center)
        logit_scale = self.linear.weight.norm(dim=1).mean() * math.sqrt(width)
        squares = ((features - self.center) / self.spread).square().mean(dim=1)
        return scores - logit_scale * squares / 2

    def score(self, features: Tensor) -> Outputs:
        """Score features that are already scaled."""
        assert self.linear is not None
        return {"logits": self.linear(features)}


class ProjectingHead(Head):
    """HypEmo's head: logits, and a point in the ball or in the labels' own space.

    With ``detached``, the points give the features no gradient. That changes no
    output, so it is not among the settings that are saved.
    """

    def __init__(
        self,
        *,
        n_components: int,
        hyperbolic: bool,
        detached: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(**common, n_components=n_components, hyperbolic=hyperbolic)
        self.hyperbolic, self.detached = hyperbolic, detached
        self.projection = nn.Linear(common["n_features"], n_components)

    def score(self, features: Tensor) -> Outputs:
        """Add ``"points"``, (n_texts, n_components)."""
        points = self.projection(features.detach() if self.detached else features)
        if self.hyperbolic:  # Eq. 1, after a smooth clip of the tangent vector
            norms = points.norm(dim=1, keepdim=True) / _MAX_TANGENT_NORM
            points = ball.expmap0(points * torch.rsqrt(1 + norms**2))
        return {**super().score(features), "points": points}


class GroupedHead(Head):
    """Grouped BERT's head: a shared layer, one for each group, one for each label.

    With ``skip``, the tree only corrects a linear layer, so that no label depends on
    what its group's narrow layer lets through. ``shared_relu`` puts a ReLU after the
    shared layer, where the paper's code has none.
    """

    groups: Tensor

    def __init__(
        self,
        *,
        groups: list[int],
        skip: bool,
        shared_relu: bool = True,
        **common: Any,
    ) -> None:
        super().__init__(
            **common,
            groups=groups,
            skip=skip,
            shared_relu=shared_relu,
        )
        self.shared_relu = shared_relu
        n_labels, n_groups = len(groups), max(groups) + 1
        self.register_buffer("groups", torch.tensor(groups), persistent=False)
        self.shared = nn.Linear(common["n_features"], SHARED_UNITS)
        self.group_hidden = nn.Linear(SHARED_UNITS, n_groups * GROUP_UNITS)
        self.group_output = _SideBySide(n_groups, GROUP_UNITS, 1)
        self.label_hidden = _SideBySide(n_labels, GROUP_UNITS, LABEL_UNITS)
        self.label_output = _SideBySide(n_labels, LABEL_UNITS, 1)
        if skip:
            nn.init.zeros_(self.label_output.weight)
            nn.init.zeros_(self.label_output.bias)
        else:
            self.linear = None

    def start_at_priors(self, log_priors: Tensor) -> None:
        """Give each group the sum of its labels' odds, whatever the text.

        At even odds, the loss of many rare groups would drown that of the labels, and
        drag every text's vector the same way.
        """
        odds = torch.zeros(len(self.group_output.bias)).index_add(
            0, self.groups, log_priors.float().exp()
        )
        self.group_output.bias.detach().copy_(odds.log().view(-1, 1, 1))
        nn.init.zeros_(self.group_output.weight)

    def score(self, features: Tensor) -> Outputs:
        """Add ``"group_logits"``, (n_texts, n_groups)."""
        shared = self.shared(features)
        hidden = self.group_hidden(shared.relu() if self.shared_relu else shared).relu()
        by_group = hidden.unflatten(1, (-1, GROUP_UNITS)).transpose(0, 1)
        by_label = self.label_hidden(by_group.index_select(0, self.groups)).relu()
        logits = self.label_output(by_label).squeeze(2).T
        if self.linear is not None:
            logits = logits + self.linear(features)
        return {
            "logits": logits,
            "group_logits": self.group_output(by_group).squeeze(2).T,
        }


class _SideBySide(nn.Module):
    """Many linear layers in one product: (n_layers, n_texts, n_in) to (..., n_out)."""

    def __init__(self, n_layers: int, n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(n_layers, n_in, n_out))
        self.bias = nn.Parameter(torch.empty(n_layers, 1, n_out))
        for parameter in self.parameters():  # as nn.Linear starts
            nn.init.uniform_(parameter, -(n_in**-0.5), n_in**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)
