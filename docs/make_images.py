"""Draw the pictures in docs/images/, from the built-in trees and synthetic features.

Run: python docs/make_images.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL import Image
from sklearn.model_selection import train_test_split

from hypclf import GroupedBertClassifier, HypEmoClassifier, LabelGrouper
from hypclf.datasets import load_demo_emotions
from hypclf.plot import (
    HierarchicalConfusionDisplay,
    LabelGroupDisplay,
    LabelScoreDisplay,
    PoincareDiskDisplay,
)

FOLDER = Path(__file__).parent / "images"
N_ROWS = 2400
SETTINGS = {"encoder": "precomputed", "random_state": 0, "verbose": 0}
TREE = load_demo_emotions().hierarchy
# At [i, j], 1 if leaves i and j are the same or siblings.
RELATED = np.array(
    [[TREE.parents(a) == TREE.parents(b) for a in TREE.leaves] for b in TREE.leaves]
).astype(float)


def save(name: str) -> None:
    """Write the current figure as a PNG with a palette, which keeps it small."""
    plt.savefig(FOLDER / name, dpi=130)
    Image.open(FOLDER / name).convert("RGB").quantize().save(FOLDER / name)


def two_panels() -> list[Axes]:
    """Open a figure whose halves are laid out apart."""
    figure = plt.figure(figsize=(10, 4.4), layout="constrained")
    return [half.subplots() for half in figure.subfigures(1, 2)]


def draw_mistakes(rng: np.random.Generator) -> None:
    """Draw a single-label model whose features tell families better than siblings."""
    codes = rng.integers(len(RELATED), size=N_ROWS)
    means = 1.1 * (RELATED + np.eye(len(RELATED)))
    X, X_test, y, y_test = train_test_split(
        rng.normal(means[codes], 0.8), np.array(TREE.leaves)[codes], random_state=0
    )
    model = HypEmoClassifier(TREE, **SETTINGS).fit(X, y)
    left, right = two_panels()
    PoincareDiskDisplay.from_estimator(model, X_test, y_test, ax=left)
    HierarchicalConfusionDisplay.from_estimator(model, X_test, y_test, ax=right)


def draw_multilabel(rng: np.random.Generator) -> None:
    """Draw a multi-label model of labels that tend to come with their siblings."""
    means = np.linspace(-0.3, -1.8, len(RELATED))
    strengths = rng.multivariate_normal(means, RELATED + np.eye(len(means)), N_ROWS)
    X, X_test, Y, Y_test = train_test_split(
        rng.normal(strengths),
        pd.DataFrame(strengths > 0, columns=TREE.leaves),
        random_state=0,
    )
    model = GroupedBertClassifier(grouper=LabelGrouper(2), **SETTINGS).fit(X, Y)
    left, right = two_panels()
    LabelGroupDisplay.from_estimator(model, Y, ax=left)
    LabelScoreDisplay.from_estimator(model, X_test, Y_test, ax=right)


if __name__ == "__main__":
    PoincareDiskDisplay.from_hierarchy("empathetic_dialogues")
    save("disk.png")
    draw_mistakes(np.random.default_rng(0))
    save("mistakes.png")
    draw_multilabel(np.random.default_rng(0))
    save("multilabel.png")
