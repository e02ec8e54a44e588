"""What both exports take from an estimator."""

from dataclasses import dataclass
from typing import Any

from hypclf._backoff import BackoffClassifier
from hypclf._cascade import CascadeClassifier
from hypclf._estimators.classifier import TextClassifier
from hypclf._model.model import Model
from hypclf._nn.encoder import Encoder
from hypclf._nn.pretrained import rebuild
from hypclf._selective import SelectiveClassifier
from hypclf._view.view import view_of


@dataclass(frozen=True)
class Parts:
    """A text classifier, and those of the wrappers around it that decide its answers.

    A back-off or a selective classifier passes probabilities on unchanged, so it counts
    only where it is the outermost.
    """

    classifier: TextClassifier
    encoder: Encoder
    cascade: CascadeClassifier | None
    backoff: BackoffClassifier | None
    selective: SelectiveClassifier | None

    @property
    def model(self) -> Model:
        """The classifier's fitted value."""
        return self.classifier._model_


def find_parts(estimator: Any) -> Parts:
    """Look inside an estimator, or say why it cannot be exported."""
    view = view_of(estimator)
    if not isinstance(view.core, TextClassifier):
        raise TypeError(
            "Only a HypEmoClassifier or a GroupedBertClassifier can be exported, alone "
            f"or in this package's wrappers; got a {type(view.core).__name__}."
        )
    if (encoder := view.core._model_.network.encoder) is None:
        raise ValueError(
            "An export starts from texts, and a model with encoder='precomputed' has "
            "no encoder. Save it with joblib, beside what makes its features."
        )
    if view.steps:
        raise TypeError(
            f"The Pipeline's {type(view.steps[0]).__name__} is Python code, which an "
            "export cannot hold. Export the last step, and prepare the texts where you "
            "serve."
        )
    wrappers: list[Any] = view.wrappers
    for wrapper in wrappers:
        wrapper._check_calibration()
    return Parts(
        view.core,
        encoder,
        cascade=_first(wrappers, CascadeClassifier),
        backoff=_first(wrappers[:1], BackoffClassifier),
        selective=_first(wrappers[:1], SelectiveClassifier),
    )


def _first(wrappers: list[Any], kind: type) -> Any:
    return next((one for one in wrappers if isinstance(one, kind)), None)


def plain_model(encoder: Encoder) -> Any:
    """Return the encoder's model as transformers builds it, on the CPU."""
    weights = {name: x.cpu() for name, x in encoder.model.state_dict().items()}
    model = rebuild(encoder.config, len(weights))
    model.load_state_dict(weights, assign=True)
    return model.eval()
