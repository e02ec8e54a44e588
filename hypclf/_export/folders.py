"""What both exports share: finding the model, and replacing a folder's files safely."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hypclf._backoff import BackoffClassifier
from hypclf._estimators.classifier import TextClassifier
from hypclf._labels.wrappers import unwrap
from hypclf._nn.encoder import Encoder
from hypclf._nn.pretrained import rebuild


def find_classifier(estimator: Any) -> tuple[Any, Encoder, BackoffClassifier | None]:
    """Return the text classifier, its encoder, and any back-off around it."""
    steps, found = unwrap(estimator)
    backoff = found if isinstance(found, BackoffClassifier) else None
    if backoff is not None:
        more_steps, found = unwrap(backoff.estimator_)
        steps += more_steps
    if not isinstance(found, TextClassifier):
        raise TypeError(
            "Only a HypEmoClassifier or a GroupedBertClassifier can be exported, alone "
            f"or in a BackoffClassifier; got a {type(found).__name__}."
        )
    if (encoder := found._model_.network.encoder) is None:
        raise ValueError(
            "An export starts from texts, and a model with encoder='precomputed' has "
            "no encoder. Save it with joblib, beside what makes its features."
        )
    if steps:
        raise TypeError(
            f"The Pipeline's {type(steps[0]).__name__} is Python code, which an export "
            "cannot hold. Export the last step, and prepare the texts where you serve."
        )
    return found, encoder, backoff


def plain_model(encoder: Encoder) -> Any:
    """Return the encoder's model as transformers builds it, on the CPU."""
    weights = {name: x.cpu() for name, x in encoder.model.state_dict().items()}
    model = rebuild(encoder.config, len(weights))
    model.load_state_dict(weights, assign=True)
    return model.eval()


@contextmanager
def staged(folder: str | os.PathLike, marker: str) -> Iterator[Path]:
    """Yield a draft folder, whose files go into ``folder`` only if the block succeeds.

    Other files there are kept. A file is replaced only in a folder that holds
    ``marker``, and so is an earlier export.
    """
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"Expected the path of a folder, but {folder} is a file.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    home = folder if folder.exists() else folder.parent  # It may be a mount point.
    with TemporaryDirectory(dir=home, prefix=".hypclf-") as scratch:
        draft, replaced = Path(scratch, "new"), Path(scratch, "old")
        draft.mkdir()
        replaced.mkdir()
        yield draft

        names = sorted(path.name for path in draft.iterdir())
        clashes = [name for name in names if (folder / name).exists()]
        if clashes and marker not in clashes:
            raise ValueError(
                f"{folder} has its own {clashes[0]}, and is no earlier export. Choose "
                "a new folder, so that nothing of yours is overwritten."
            )
        folder.mkdir(exist_ok=True)
        moves = [(folder / name, replaced / name) for name in clashes]
        moves += [(draft / name, folder / name) for name in names]
        try:
            for source, target in moves:
                source.replace(target)
        except BaseException:
            for source, target in reversed(moves):
                if target.exists() and not source.exists():
                    target.replace(source)
            raise
