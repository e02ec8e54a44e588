"""Models that were saved in each format so far still give the same answers."""

import gzip
import json
from pathlib import Path

import joblib
import numpy as np
import pytest

import hypclf
from hypclf._state.format import FORMAT_VERSION


@pytest.mark.parametrize("suffix", ["joblib", "hypclf"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_model_still_answers_the_same(version, suffix, name, tmp_path):
    folder = Path(__file__).parent / "saved" / f"v{version}"
    assert folder.is_dir(), (
        f"Format {version} has no saved models. Run tests/state/make_saved_models.py "
        "and commit the folder that it writes."
    )
    path = tmp_path / "model"
    path.write_bytes(gzip.decompress((folder / f"{name}.{suffix}.gz").read_bytes()))
    model = joblib.load(path) if suffix == "joblib" else hypclf.load(path)

    case = json.loads((folder / f"{name}.json").read_text())
    assert "transform" in case["outputs"]
    for method, expected in case["outputs"].items():
        found = getattr(model, method)(case["X"])
        if method == "predict":
            assert found.tolist() == expected
        else:
            atol = 1e-5 if method.endswith("proba") else 1e-4  # Logits are larger.
            np.testing.assert_allclose(found, expected, atol=atol, err_msg=method)
