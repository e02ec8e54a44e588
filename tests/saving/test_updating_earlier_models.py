"""The corrections in files of format 3 go on answering through updates."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hypclf
from hypclf.datasets import load_demo_emotions

FOLDER = Path(__file__).parent / "saved" / "v3"
FORMS = ["fine_tuned", "frozen", "precomputed", "grouped_bert"]
NAMES = [f"corrected_{x}_{y}" for x in FORMS for y in ("one_label", "several_labels")]

pytestmark = pytest.mark.filterwarnings("ignore:.*(unknown tokens|truncated)")


def labels_of(clf, X):
    found = clf.predict(X)
    if found.ndim == 1:
        return found.tolist()
    return [clf.label_names_[row == 1].tolist() for row in found]


@pytest.mark.parametrize("name", [*NAMES, "corrected_then_merged"])
def test_a_correction_holds_until_a_row_relabels_its_text(name, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.hypclf.gz").read_bytes()))
    clf = hypclf.load(path)
    corrections = json.loads((FOLDER / f"{name}.json").read_text())["corrections"]
    texts, expected = corrections["X"], labels_of(clf, corrections["X"])
    n_stored = len(clf.module_.head.exceptions.labels)

    # Other rows, with one label, pull the head away from the corrections.
    others = [text for text in load_demo_emotions().data[5::9] if text not in texts]
    if "precomputed" in name:
        others = np.random.default_rng(0).normal(size=(len(others), 8))
    label = clf.label_names_[-1]
    several = "several" in name
    clf.fit(others, [[label] if several else label] * len(others))
    hypclf.save(clf, path)
    clf = hypclf.load(path)
    if several:  # Only the cells that were wrong have a correction.
        layer = clf.module_.head.exceptions
        assert len(layer.labels) == n_stored
        found, wanted = (
            pd.Series(own)
            .str.join("|")
            .str.get_dummies()
            .reindex(columns=clf.label_names_, fill_value=0)
            for own in (labels_of(clf, texts), expected)
        )
        assert (found == wanted).to_numpy().sum() >= n_stored
    else:
        assert labels_of(clf, texts) == expected

    new = [[label]] if several else [next(x for x in clf.classes_ if x != expected[0])]
    assert labels_of(clf.fit(texts[:1], new), texts[:1]) == new
    assert len(clf.module_.head.exceptions.labels) < n_stored
