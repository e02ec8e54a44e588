"""The steps that follow pooling in a sentence-transformers encoder.

Their kinds, settings and weights have the names that they have in its files.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# The activations that have no weights, by their full names.
ACTIVATIONS = {
    f"{cls.__module__}.{cls.__name__}": cls
    for cls in (
        *(nn.Identity, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Softsign),
        *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish),
    )
}


class Step(nn.Module):
    """A function of each text's vector, which its kind, settings and weights define."""

    def __init__(self, **settings: int | str) -> None:
        super().__init__()
        self.kind = type(self).__name__
        self.settings = settings


class Dense(Step):
    """A linear layer and an activation, to which the input may be added."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        activation_function: str = "torch.nn.modules.activation.Tanh",
        use_residual: bool = False,
    ) -> None:
        super().__init__(
            in_features=in_features,
            out_features=out_features,
            bias=bias,
            activation_function=activation_function,
        )
        self.linear = nn.Linear(in_features, out_features, bias)
        self.activation = ACTIVATIONS[activation_function]()
        self.residual: nn.Module | None = None
        if use_residual:
            # Older releases of sentence-transformers fail on this key, even if false.
            self.settings["use_residual"] = True
            self.residual = nn.Identity()
            if in_features != out_features:
                self.residual = nn.Linear(in_features, out_features, bias=False)

    def forward(self, vectors: Tensor) -> Tensor:
        output = self.activation(self.linear(vectors))
        if self.residual is None:
            return output
        return output + self.residual(vectors)


class LayerNorm(Step):
    """Layer normalisation."""

    def __init__(self, dimension: int) -> None:
        super().__init__(dimension=dimension)
        self.norm = nn.LayerNorm(dimension)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.norm(vectors)


class Normalize(Step):
    """Scaling to a length of 1."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors)


STEPS: dict[str, type[Step]] = {
    cls.__name__: cls for cls in (Dense, LayerNorm, Normalize)
}


def build_step(
    kind: str, settings: Mapping[str, Any], weights: Mapping[str, Tensor | np.ndarray]
) -> Step:
    """Return a step with these weights, in float32."""
    with torch.device("meta"):  # It takes no memory, and draws no random numbers.
        step = STEPS[kind](**settings)
    tensors = {name: torch.as_tensor(x).float() for name, x in weights.items()}
    step.load_state_dict(tensors, assign=True)
    return step


class Finish(nn.Module):
    """What follows pooling: the steps, normalising, and keeping the first values."""

    def __init__(
        self,
        steps: Sequence[Step] = (),
        normalize: bool = False,
        truncate_dim: int | None = None,
    ) -> None:
        super().__init__()
        self.steps = list(steps)
        self.layers = nn.Sequential(*steps)
        self.normalize = normalize
        self.truncate_dim = truncate_dim

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = self.layers(vectors)
        if self.normalize:
            vectors = nn.functional.normalize(vectors)
        if self.truncate_dim is not None:
            vectors = vectors[:, : self.truncate_dim].contiguous()
        return vectors
