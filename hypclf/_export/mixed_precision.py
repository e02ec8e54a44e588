"""Which of an encoder's matmuls can be done in int8, and in what form.

An answer changes when rounding moves the margin of the likeliest label past 0. The
margin's gradient says how far each matmul's rounding moves it, on a few trial texts.
Matmuls then take a more exact form, the most gain for the cost first, until the margin
is steady.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .quantize import INPUT_LEVELS, LEAST_SCALE, WEIGHT_LEVELS, Scaler, key_of, rounded

# The standard deviation that rounding may give the margin, in logits.
_STEADY_MARGIN = 0.2
# Where plain int8 gives it more than this, many forms are chosen on few texts, and
# other texts move further than those do. The limit then falls in proportion, but not
# so far that one ruinous matmul would keep all the others in float32 too.
_UNSTEADY_MARGIN, _MOST_CAUTION = 0.3, 5
# The table of tokens may take this share of a steady margin's variance. Its other form,
# float16, costs only size.
_SHARE_OF_TABLE = 0.1
# The forms of a matmul, and their extra time as a share of what int8 saves.
_PLAIN, _STANDARDISED, _FLOAT32 = range(3)
_COSTS = np.array([0, 0.2, 1])
_LEAST_PROBABILITY = 1e-30


class _Call(NamedTuple):
    """One run of a layer, at the tokens that are not padding."""

    layer: Any  # linear, or the table of tokens
    source: Tensor  # the input itself, which several layers may share
    inputs: np.ndarray  # (n_tokens, n_in), or the tokens' ids
    gradients: np.ndarray  # (n_tokens, n_out): of the margin, by the layer's outputs


@dataclass(frozen=True)
class _Group:
    """Matmuls that share their input, as query, key and value do."""

    matrices: list[np.ndarray]  # each (n_in, n_out)
    inputs: np.ndarray  # (n_tokens, n_in)
    gradients: np.ndarray  # (n_tokens, the sum of n_out): of the margin, by the outputs
    owners: np.ndarray  # (n_tokens,) the text of each

    def scaler(self) -> Scaler:
        """Centre the inputs, and even out their ranges (Xiao et al. 2023)."""
        centre = np.median(self.inputs, axis=0)
        of_inputs = np.abs(self.inputs - centre).max(axis=0)
        of_weights = np.abs(np.hstack(self.matrices)).max(axis=1)
        # An input that was quiet on these few texts may not be so on others.
        of_inputs, of_weights = (
            sizes.clip(min=max(np.median(sizes), LEAST_SCALE))
            for sizes in (of_inputs, of_weights)
        )
        return Scaler(centre, np.sqrt(of_inputs / of_weights))

    def variance(self, scaler: Scaler | None) -> float:
        """Return the mean square of what int8 adds to a text's margin."""
        inputs, weights = self.inputs, np.hstack(self.matrices)
        if scaler is not None:
            inputs = (inputs - scaler.centre) / scaler.spread
            weights = weights * scaler.spread[:, None]
        short_inputs = np.multiply(*rounded(inputs, INPUT_LEVELS, axis=1))
        short_weights = np.multiply(*rounded(weights, WEIGHT_LEVELS, axis=0))
        errors = short_inputs @ short_weights - inputs @ weights
        return _variance(errors, self.gradients, self.owners)


def _variance(errors: np.ndarray, gradients: np.ndarray, owners: np.ndarray) -> float:
    moves = np.bincount(owners, (errors * gradients).sum(axis=1))
    return float(np.mean(moves**2))


def choose_forms(
    model: nn.Module, encoder: Any, trial: tuple[Tensor, ...]
) -> dict[bytes, Scaler | None]:
    """Return the scaler of each of the encoder's matrices that is to be int8.

    ``model(*trial)`` gives probabilities first, from token ids, a mask and types.
    """
    calls, owners = _calls(model, encoder, trial), trial[1].nonzero()[:, 0].numpy()
    forms = _forms_of_matmuls(_groups(calls, owners))
    for call in calls:
        if isinstance(call.layer, nn.Embedding):
            table = call.layer.weight.detach().numpy()
            rows = table[call.inputs]
            errors = np.multiply(*rounded(rows, INPUT_LEVELS, axis=1)) - rows
            variance = _variance(errors, call.gradients, owners)
            if variance <= _SHARE_OF_TABLE * _STEADY_MARGIN**2:
                forms[key_of(table)] = None
    return forms


def _forms_of_matmuls(groups: list[_Group]) -> dict[bytes, Scaler | None]:
    if not groups:
        return {}
    scalers = [group.scaler() for group in groups]
    variances = np.array(
        [
            [group.variance(None), group.variance(scaler), 0]
            for group, scaler in zip(groups, scalers, strict=True)
        ]
    )
    sizes = [sum(matrix.size for matrix in group.matrices) for group in groups]
    plain = variances[:, _PLAIN].sum()
    limit = _STEADY_MARGIN**2 / np.clip(plain / _UNSTEADY_MARGIN**2, 1, _MOST_CAUTION)
    forms = cheapest_forms(variances, np.outer(sizes, _COSTS), limit)
    return {
        key_of(matrix): scaler if form == _STANDARDISED else None
        for group, scaler, form in zip(groups, scalers, forms, strict=True)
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
    margins = best[:, 0] - best[:, 1:].sum(dim=1)
    outputs = [outputs for *_, outputs in noted]
    gradients = torch.autograd.grad(margins.sum(), outputs, materialize_grads=True)
    return [
        _Call(layer, x, x.detach()[is_token].numpy(), gradient[is_token].numpy())
        for (layer, x, _), gradient in zip(noted, gradients, strict=True)
    ]


def _groups(calls: list[_Call], owners: np.ndarray) -> list[_Group]:
    """Gather the matmuls by their input, and the runs of the same layers."""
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
