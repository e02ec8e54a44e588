from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from hypclf import GroupedBertClassifier, HypEmoClassifier

NAMES = np.array(["cross", "glad", "proud", "sad"], dtype=object)
QUICK = {"encoder": "precomputed", "max_epochs": 3, "random_state": 0, "verbose": 0}


@pytest.fixture(autouse=True)
def _close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def rows():
    """Features of the four labels of the `tree`, noisy enough for some mistakes."""
    codes = np.arange(120) % 4
    noise = np.random.default_rng(0).normal(scale=0.4, size=(120, 4))
    return np.eye(4)[codes] + noise, NAMES[codes]


@pytest.fixture(scope="session")
def classifier(tree, rows):
    return HypEmoClassifier(tree, early_stopping=True, **QUICK).fit(*rows)


@pytest.fixture(scope="session")
def indicators(rows):
    return pd.DataFrame((rows[0] > 0.3).astype(int), columns=NAMES)


@pytest.fixture(scope="session")
def grouped(rows, indicators):
    groups = [["glad", "proud"], ["cross", "sad"]]
    return GroupedBertClassifier(groups, **QUICK).fit(rows[0], indicators)


@pytest.fixture(scope="session")
def overlaps():
    """Give the pairs of texts whose boxes, turned as they are drawn, meet."""

    def outline(text):
        turned, angle = text.get_window_extent(), text.get_rotation()
        text.set_rotation(0)
        half = text.get_window_extent().size / 2
        text.set_rotation(angle)
        place = Affine2D().scale(*half).rotate_deg(angle)
        place.translate(*turned.get_points().mean(axis=0))
        square = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
        return Path(place.transform(square), closed=True)

    def find(texts):
        texts = list(texts)
        texts[0].figure.figure.draw_without_rendering()
        boxes = [(text.get_text(), outline(text)) for text in texts]
        return [
            (a, b) for (a, p), (b, q) in combinations(boxes, 2) if p.intersects_path(q)
        ]

    return find
