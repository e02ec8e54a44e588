import subprocess
import sys

import joblib
import pytest

import hypclf

SCRIPT = """
import sys
import hypclf
assert not {"sklearn", "torch"} & set(sys.modules)

from hypclf import BackoffClassifier, LabelGrouper, datasets, metrics, plot
assert "torch" not in sys.modules

import torch
state, n_threads = torch.get_rng_state(), torch.get_num_threads()
from hypclf import GroupedBertClassifier, HypEmoClassifier, PoincareLabelEmbedder
assert torch.equal(state, torch.get_rng_state())
assert n_threads == torch.get_num_threads()
assert "ortools" not in sys.modules
"""


@pytest.mark.slow
@pytest.mark.usefixtures("all_threads")
def test_importing_is_lazy_and_silent(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", hypclf.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(hypclf, name).__doc__


PREDICT = """
import sys, joblib, hypclf
for model in joblib.load("model.joblib"), hypclf.load("model.hypclf"):
    model.score(["so glad", "i am sad"], ["glad", "sad"])
loaded = [m for m in sys.modules if m.startswith(("skorch", "geoopt", "hypclf._train"))]
assert not loaded, loaded
"""


@pytest.mark.slow
@pytest.mark.usefixtures("all_threads")
def test_loading_and_predicting_import_no_training_code(
    tiny_encoder, texts, labels, tmp_path
):
    clf = hypclf.HypEmoClassifier(encoder=tiny_encoder, max_epochs=1).fit(texts, labels)
    joblib.dump(clf, tmp_path / "model.joblib")
    hypclf.save(clf, tmp_path / "model.hypclf")
    subprocess.run([sys.executable, "-c", PREDICT], cwd=tmp_path, check=True)
