"""What an encoder makes of the labels' names, as the label model's prior."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hypclf._inputs.label_names import are_codes
from hypclf._label_model.posterior import Prior
from hypclf._model.prediction import Runtime, encode_texts
from hypclf._nn.encoder import Encoder

from .data import Data


@dataclass(frozen=True, eq=False)
class Families:
    """The nodes of a hierarchy that are above several labels, but not above all."""

    members: sparse.csr_array  # (n_labels, n_families)
    phrases: list[str]  # each node's description or name


@dataclass(frozen=True, eq=False)
class Names:
    """The labels' phrases and families, and the encoder to read them, if any."""

    data: Data
    families: Families | None
    encoder: Encoder | None
    runtime: Runtime

    def vectors(self) -> np.ndarray | None:
        """Encode each label's description or name."""
        if self.encoder is None or self.data.phrases is None:
            return None
        return encode_texts(self.encoder, self.data.phrases, self.runtime)[0]

    def readable_vectors(self) -> np.ndarray | None:
        """Do as `vectors`, with zeros for the names that are only codes."""
        if self.data.is_unreadable.all() or (vectors := self.vectors()) is None:
            return None
        return vectors * ~self.data.is_unreadable[:, None]

    def prior(self, width: int, vectors: np.ndarray | None) -> Prior:
        """Return the prior, given `readable_vectors`."""
        if self.families is None:
            return Prior.build(
                sparse.csr_array((len(self.data.labels), 0)), width, vectors
            )
        members, phrases = self.families.members, self.families.phrases
        if self.encoder is None or vectors is None or not phrases:
            return Prior.build(members, width, vectors)
        of_families = encode_texts(self.encoder, phrases, self.runtime)[0]
        of_families *= ~are_codes(phrases, [False] * len(phrases))[:, None]
        return Prior.build(members, width, vectors, of_families)
