"""Folders that were exported in each format so far still give the same answers."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hypclf
from hypclf.serving import FORMAT_VERSION, OnnxClassifier

ARCHIVES = sorted((Path(__file__).parent / "exported").glob("v*/*.zip"))
SAVED = Path(__file__).parents[1] / "saving" / "saved"


def test_every_format_has_exported_folders():
    assert {path.parent.name for path in ARCHIVES} == {
        f"v{version}" for version in range(1, FORMAT_VERSION + 1)
    }, "Run tests/make_exported_folders.py, and commit the folder that it writes."


@pytest.mark.filterwarnings("ignore:.*were truncated")
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_an_exported_folder_opens_and_answers_the_same(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    served = OnnxClassifier(tmp_path)
    case = json.loads(archive.with_suffix(".json").read_text())
    X = pd.DataFrame(case["X"]) if isinstance(case["X"], dict) else case["X"]

    assert served.predict(X).tolist() == case["outputs"]["predict"]
    # Another processor may round an int8 activation the other way.
    tolerance = 2e-2 if archive.stem == "int8" else 1e-5
    for method in "predict_proba", "score_samples":
        found, expected = getattr(served, method)(X), case["outputs"][method]
        np.testing.assert_allclose(found, expected, tolerance, tolerance)


@pytest.mark.filterwarnings("ignore:.*were truncated")
def test_an_earlier_model_of_long_columns_is_exported_as_it_predicted(tmp_path):
    saved = SAVED / "v2" / "hypemo_columns"
    path = tmp_path / "model"
    path.write_bytes(gzip.decompress(saved.with_suffix(".hypclf.gz").read_bytes()))
    hypclf.save(hypclf.load(path), path)
    hypclf.export_onnx(hypclf.load(path), tmp_path / "out")
    case = json.loads(saved.with_suffix(".json").read_text())
    found = OnnxClassifier(tmp_path / "out").predict_proba(pd.DataFrame(case["X"]))
    np.testing.assert_allclose(found, case["outputs"]["predict_proba"], atol=1e-4)
