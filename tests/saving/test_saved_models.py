"""Models that were saved in each format so far still give the same answers."""

import gzip
import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from make_saved_models import public_attributes

import hypclf
from hypclf._saving.format import FORMAT_VERSION
from hypclf._saving.state import to_plain

SAVED = Path(__file__).parent / "saved"
FILES = sorted(SAVED.glob("v*/*.gz"))


def load(file, folder):
    path = folder / "model"
    path.write_bytes(gzip.decompress(file.read_bytes()))
    return joblib.load(path) if ".joblib" in file.name else hypclf.load(path)


def test_every_format_has_saved_models():
    assert {path.parent.name for path in FILES} == {
        f"v{version}" for version in range(1, FORMAT_VERSION + 1)
    }, "Run tests/make_saved_models.py, and commit the folder that it writes."


@pytest.mark.filterwarnings(
    "ignore:.*were truncated",
    "ignore:.*unknown tokens",
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
)
@pytest.mark.parametrize("file", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_a_saved_model_opens_whole_and_answers_the_same(file, tmp_path):
    name, model = file.name.split(".")[0], load(file, tmp_path)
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


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", sorted(SAVED.glob("v*/hypemo_hooks.joblib.gz")))
def test_a_scorer_and_scikit_learns_settings_come_back(file, tmp_path):
    model = load(file, tmp_path)
    assert "accuracy_score" in repr(model.scoring)
    assert model._sklearn_output_config == {"transform": "default"}
    with sklearn.config_context(enable_metadata_routing=True):
        assert model.get_metadata_routing().consumes("fit", ["groups"]) == {"groups"}


def test_the_manual_names_every_field_of_the_format(models):
    manual = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
    document = json.loads(to_plain(models["hypemo"][0])["document"])["estimator"]
    names = {*document, *document["fitted"]}
    for node in document["fitted"].values():
        names.update(node.get("fields", ()) if isinstance(node, dict) else ())
    assert {"fitted", "temperature", "pooling"} < names
    assert not [name for name in names if f"`{name}`" not in manual]
