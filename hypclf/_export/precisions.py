"""Which of an encoder's products can be done in int8, and in what form.

An answer changes when rounding moves the lead of the likeliest label past 0. The lead's
gradient says how far each product's rounding moves it, on a few trial texts. Products
then take a more exact form, the most gain for the cost first, until the lead is steady.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .quantize import INPUT_LEVELS, LEAST_SCALE, WEIGHT_LEVELS, Frame, key_of, rounded

# The standard deviation that rounding may give the lead, in logits.
_STEADY_LEAD = 0.2
# Where plain int8 gives it more than this, many forms are chosen on few texts, and
# other texts move further than those do. The limit then falls in proportion, but not
# so far that one ruinous product would keep all the others in float32 too.
_UNRULY_LEAD, _MOST_CAUTION = 0.3, 5
# The table of tokens may take this share of a steady lead's variance. Its other form,
# float16, costs only size.
_SHARE_OF_TABLE = 0.1
# The forms of a product, and their extra time as a share of what int8 saves.
_PLAIN, _STANDARDISED, _FLOAT32 = range(3)
_COSTS = np.array([0, 0.2, 1])
_LEAST_PROBABILITY = 1e-30


class _Call(NamedTuple):
    """One run of a layer, at the tokens that are not padding."""

    layer: Any  # linear, or the table of tokens
    source: Tensor  # the input itself, which several layers may share
    inputs: np.ndarray  # (n_tokens, n_in), or the tokens' ids
    gradients: np.ndarray  # (n_tokens, n_out): of the lead, by the layer's outputs


@dataclass(frozen=True)
class _Group:
    """Products that share their input, as query, key and value do."""

    matrices: list[np.ndarray]  # each (n_in, n_out)
    inputs: np.ndarray  # (n_tokens, n_in)
    gradients: np.ndarray  # (n_tokens, the sum of n_out): of the lead, by the outputs
    owners: np.ndarray  # (n_tokens,) the text of each

    def frame(self) -> Frame:
        """Centre the inputs, and even out their ranges (Xiao et al. 2023)."""
        centre = np.median(self.inputs, axis=0)
        of_inputs = np.abs(self.inputs - centre).max(axis=0)
        of_weights = np.abs(np.hstack(self.matrices)).max(axis=1)
        # An input that was quiet on these few texts may not be so on others.
        of_inputs, of_weights = (
            sizes.clip(min=max(np.median(sizes), LEAST_SCALE))
            for sizes in (of_inputs, of_weights)
        )
        return Frame(centre, np.sqrt(of_inputs / of_weights))

    def variance(self, frame: Frame | None) -> float:
        """Return the mean square of what int8 adds to a text's lead."""
        inputs, weights = self.inputs, np.hstack(self.matrices)
        if frame is not None:
            inputs = (inputs - frame.centre) / frame.spread
            weights = weights * frame.spread[:, None]
        short_inputs = np.multiply(*rounded(inputs, INPUT_LEVELS, axis=1))
        short_weights = np.multiply(*rounded(weights, WEIGHT_LEVELS, axis=0))
        errors = short_inputs @ short_weights - inputs @ weights
        return _variance(errors, self.gradients, self.owners)


def _variance(errors: np.ndarray, gradients: np.ndarray, owners: np.ndarray) -> float:
    moves = np.bincount(owners, (errors * gradients).sum(axis=1))
    return float(np.mean(moves**2))


def choose_forms(
    model: nn.Module, encoder: Any, trial: tuple[Tensor, ...]
) -> dict[bytes, Frame | None]:
    """Return the frame of each of the encoder's matrices that is to be int8.

    ``model(*trial)`` gives probabilities first, from token ids, a mask and types.
    """
    calls, owners = _calls(model, encoder, trial), trial[1].nonzero()[:, 0].numpy()
    forms = _forms_of_products(_groups(calls, owners))
    for call in calls:
        if isinstance(call.layer, nn.Embedding):
            table = call.layer.weight.detach().numpy()
            rows = table[call.inputs]
            errors = np.multiply(*rounded(rows, INPUT_LEVELS, axis=1)) - rows
            variance = _variance(errors, call.gradients, owners)
            if variance <= _SHARE_OF_TABLE * _STEADY_LEAD**2:
                forms[key_of(table)] = None
    return forms


def _forms_of_products(groups: list[_Group]) -> dict[bytes, Frame | None]:
    if not groups:
        return {}
    frames = [group.frame() for group in groups]
    variances = np.array(
        [
            [group.variance(None), group.variance(frame), 0]
            for group, frame in zip(groups, frames, strict=True)
        ]
    )
    sizes = [sum(matrix.size for matrix in group.matrices) for group in groups]
    plain = variances[:, _PLAIN].sum()
    limit = _STEADY_LEAD**2 / np.clip(plain / _UNRULY_LEAD**2, 1, _MOST_CAUTION)
    forms = cheapest_forms(variances, np.outer(sizes, _COSTS), limit)
    return {
        key_of(matrix): frame if form == _STANDARDISED else None
        for group, frame, form in zip(groups, frames, forms, strict=True)
        for matrix in group.matrices
        if form != _FLOAT32
    }


def cheapest_forms(
    variances: np.ndarray, costs: np.ndarray, limit: float
) -> np.ndarray:
    """Choose a column for each row, so that the variances add up to at most ``limit``.

    Examples
    --------
    >>> variances = np.array([[9, 1, 0], [9, 8, 0], [1, 0.9, 0]])
    >>> cheapest_forms(variances, np.tile([0, 1, 5], (3, 1)), limit=2)
    array([1, 2, 0])
    """
    rows, forms = np.arange(len(costs)), np.zeros(len(costs), dtype=int)
    while variances[rows, forms].sum() > limit:
        gains = variances[rows, forms, None] - variances
        extra = costs - costs[rows, forms, None]
        merits = np.divide(gains, extra, out=np.zeros(gains.shape), where=extra > 0)
        row, form = np.unravel_index(merits.argmax(), merits.shape)
        forms[row] = form
    return forms


@torch.inference_mode(False)
@torch.enable_grad()
def _calls(model: nn.Module, encoder: Any, trial: tuple[Tensor, ...]) -> list[_Call]:
    """Run the model forward and backward, and note what passes each layer."""
    is_token, noted = trial[1] == 1, []

    def note(layer: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> Tensor:
        if outputs.shape[:-1] == is_token.shape:  # Others are not of the tokens.
            noted.append((layer, inputs[0], outputs))
        return outputs.clone()  # The model may go on to change it in place.

    layers = [layer for layer in encoder.modules() if isinstance(layer, nn.Linear)]
    layers.append(encoder.get_input_embeddings())
    hooks = [layer.register_forward_hook(note) for layer in layers]
    (proba,) = model(*trial)
    for hook in hooks:
        hook.remove()
    best = proba.topk(min(2, proba.shape[1])).values.clamp(min=_LEAST_PROBABILITY).log()
    leads = best[:, 0] - best[:, 1:].sum(dim=1)
    outputs = [outputs for *_, outputs in noted]
    gradients = torch.autograd.grad(leads.sum(), outputs, materialize_grads=True)
    return [
        _Call(layer, x, x.detach()[is_token].numpy(), gradient[is_token].numpy())
        for (layer, x, _), gradient in zip(noted, gradients, strict=True)
    ]


def _groups(calls: list[_Call], owners: np.ndarray) -> list[_Group]:
    """Gather the products by their input, and the runs of the same layers."""
    by_input = defaultdict(list)
    for call in calls:
        if isinstance(call.layer, nn.Linear):
            by_input[call.source].append(call)
    by_layers = defaultdict(list)  # ALBERT runs the same layers many times.
    for run in by_input.values():
        by_layers[tuple(call.layer for call in run)].append(run)
    return [
        _Group(
            matrices=[layer.weight.detach().numpy().T for layer in layers],
            inputs=np.vstack([run[0].inputs for run in runs]),
            gradients=np.block([[call.gradients for call in run] for run in runs]),
            owners=np.tile(owners, len(runs)),
        )
        for layers, runs in by_layers.items()
    ]
