"""Models that were saved in each format so far still give the same answers."""

import gzip
import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import hypclf
from hypclf._state.format import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
FILES = sorted(SAVED.glob("v*/*.gz"))


def test_every_format_has_saved_models():
    assert {path.parent.name for path in FILES} == {
        f"v{version}" for version in range(1, FORMAT_VERSION + 1)
    }, "Run tests/make_saved_models.py, and commit the folder that it writes."


@pytest.mark.filterwarnings(
    "ignore:.*were truncated", "ignore::sklearn.exceptions.InconsistentVersionWarning"
)
@pytest.mark.parametrize("file", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_a_saved_model_opens_whole_and_answers_the_same(file, tmp_path):
    from make_saved_models import public_attributes

    name, suffix = file.stem.split(".")
    path = tmp_path / "model"
    path.write_bytes(gzip.decompress(file.read_bytes()))
    model = joblib.load(path) if suffix == "joblib" else hypclf.load(path)

    case = json.loads(file.with_name(f"{name}.json").read_text())
    X = pd.DataFrame(case["X"]) if isinstance(case["X"], dict) else case["X"]
    assert case["outputs"]
    for method, expected in case["outputs"].items():
        found = getattr(model, method)(X)
        if method == "predict":
            assert found.tolist() == expected
        else:
            np.testing.assert_allclose(found, expected, 1e-5, 1e-5, err_msg=method)
    if "attributes" in case:
        assert public_attributes(model) == case["attributes"]
